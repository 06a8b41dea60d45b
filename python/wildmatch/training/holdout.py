"""Setting gallery photos aside, to judge a model on what it was not trained on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wildmatch.errors import InputError

# Between VLAD embeddings. Lower than the shortlist's, since joining too much is harmless here.
_ALIKE = 0.45
_SHARE, _LARGEST_SHARE = 0.1, 0.25  # Of a species' photos.
_ENOUGH_PHOTOS, _MOST_PHOTOS, _ENOUGH_ENCOUNTERS = 40, 200, 12
_WARPED_SHARE = 0.2  # Of the individuals.
# Before any evidence, an even blend is expected to make up this share of what SIFT lacks. That
# counts as so many held-out photos.
_EXPECTED_GAIN, _PRIOR_PHOTOS = 0.1, 40
_WORTH_RUNNING = 0.005  # The least gain in the mean lead for which a network is run.


@dataclass(frozen=True)
class Holdout:
    held: np.ndarray  # Per photo.
    queries: np.ndarray  # The held-out rows that validation ranks.
    warped: bool = False  # Whether warps of the queries must stand in for later encounters.


def merge_near_duplicates(
    individuals: np.ndarray, encounters: np.ndarray, embeddings: np.ndarray
) -> np.ndarray:
    """An integer per photo, shared within an encounter and along chains of near-duplicates."""
    photos = np.arange(len(individuals))
    links = [np.stack([photos, len(photos) + encounters])]
    for own in pd.Series(photos).groupby(individuals).indices.values():
        links.append(own[np.array(np.nonzero(embeddings[own] @ embeddings[own].T > _ALIKE))])
    ends = np.hstack(links)
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (ends.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][photos]


def hold_out(
    individuals: np.ndarray, encounters: np.ndarray, species: np.ndarray, seed: int, open_set: bool
) -> Holdout:
    """About a tenth of each species, in whole encounters of individuals that have others.

    A model that could learn individuals by heart is judged as an `open_set`: some individuals are
    also held out whole. Any other may be judged on warps, if too few individuals were seen twice.
    """
    random, held = np.random.default_rng([seed, 1]), np.zeros(len(individuals), bool)
    seen_twice = _has_other_encounters(individuals, encounters)
    main_species = pd.Series(species).groupby(individuals).transform("max")
    for rows in main_species.groupby(main_species).indices.values():
        aim = _aim(len(rows))
        if open_set:
            candidates = rows[seen_twice[rows]]
            most = len(set(individuals[candidates])) // 4
            held[candidates] = _some_individuals(individuals[candidates], most, aim / 2, random)
            aim *= 1.5
        held[rows] = _add_encounters(held[rows], individuals[rows], encounters[rows], aim, random)
    # A frame's other animals go with it, or its background would be trained on.
    holdout = holding(np.isin(encounters, encounters[held]), individuals, encounters)

    if open_set and (len(holdout.queries) < 2 or len(set(individuals[~holdout.held])) < 2):
        raise InputError(
            "Too few individuals of the gallery were seen in two encounters, so training could not "
            "be checked. Add some, or use `wildmatch finetune descriptor`, which needs none."
        )
    if open_set or len(set(encounters[held])) >= _enough_encounters(individuals):
        return holdout
    most = max(2, round(_WARPED_SHARE * len(set(individuals))))
    held = _some_individuals(individuals, most, _MOST_PHOTOS, random)
    return Holdout(held, np.flatnonzero(held), warped=True)


def holding(held: np.ndarray, individuals: np.ndarray, encounters: np.ndarray) -> Holdout:
    """Of these photos, those whose individual has another encounter can be queries."""
    return Holdout(held, np.flatnonzero(held & _has_other_encounters(individuals, encounters)))


def _has_other_encounters(individuals: np.ndarray, encounters: np.ndarray) -> np.ndarray:
    return pd.Series(encounters).groupby(individuals).transform("nunique").to_numpy() > 1


def _aim(photos: int) -> float:
    """How many of these photos to hold out."""
    return min(max(_SHARE * photos, min(_ENOUGH_PHOTOS, _LARGEST_SHARE * photos)), _MOST_PHOTOS)


def _enough_encounters(individuals: np.ndarray) -> float:
    return min(_ENOUGH_ENCOUNTERS, max(4, len(set(individuals)) / 2))


def _some_individuals(
    individuals: np.ndarray, most: int, most_photos: float, random: np.random.Generator
) -> np.ndarray:
    """Per photo, whether it is of those that are drawn before either limit is reached."""
    drawn = random.permutation(np.unique(individuals))
    photos = pd.Series(individuals).value_counts()[drawn].to_numpy()
    return np.isin(individuals, drawn[photos.cumsum() - photos < most_photos][:most])


def _add_encounters(
    whole: np.ndarray,
    individuals: np.ndarray,
    encounters: np.ndarray,
    aim: float,
    random: np.random.Generator,
) -> np.ndarray:
    """Per photo. Every individual that is not held out `whole` keeps an encounter."""
    held, enough = whole, _enough_encounters(individuals)
    table = pd.DataFrame({"individual": individuals, "encounter": encounters})
    table = table[~whole].drop_duplicates("encounter")
    table = table.iloc[random.permutation(len(table))]
    # An encounter per individual before any gives a second, so that the test has many animals.
    turns = table.groupby("individual").cumcount().to_numpy()
    for chosen in table["encounter"].to_numpy()[np.argsort(turns, kind="stable")]:
        # Where encounters are long, a few of them reach the aim.
        is_varied = len(set(encounters[held])) >= enough or held.mean() > _LARGEST_SHARE
        if held.sum() >= aim and is_varied:
            break
        trial = held | (encounters == chosen)
        if np.isin(individuals[trial & ~whole], individuals[~trial]).all():
            held = trial
    return held


def surest_gain(
    ranks: Mapping[float, np.ndarray],
    individuals: np.ndarray,
    merit: Callable[[np.ndarray], np.ndarray],
) -> float:
    """The key whose gain over key 0, the start, is surest; 0 unless that is more than chance.

    The gain is in the `merit` of the ranks, less its standard error over individuals.
    """

    def sure_gain(key: float) -> float:
        gain = merit(ranks[key]) - merit(ranks[0])
        deviations = pd.Series(gain - gain.mean()).groupby(individuals).sum()
        return gain.mean() - np.sqrt((deviations**2).sum()) / len(gain)

    no_worse = [key for key in ranks if (ranks[key] == 1).sum() >= (ranks[0] == 1).sum()]
    return max(sorted(no_worse), key=sure_gain)


def best_blend(ranks: Mapping[float, np.ndarray], leads: Mapping[float, np.ndarray]) -> float:
    """The learned score's share that is expected to gain most over share 0, which is SIFT alone.

    A query's lead is its animal's score as a share of that and the best wrong one. Few held-out
    photos change their rank, but every one changes its lead. A share that loses more first places
    than chance explains is never chosen.
    """

    def expected_gain(share: float) -> float:
        right, was_right = ranks[share] == 1, ranks[0] == 1
        if was_right.sum() - right.sum() > np.sqrt((right != was_right).sum()):
            return -np.inf
        prior = _EXPECTED_GAIN * (1 - leads[0].mean()) * 4 * share * (1 - share)
        gains = leads[share] - leads[0]
        return (gains.sum() + _PRIOR_PHOTOS * prior) / (len(gains) + _PRIOR_PHOTOS)

    best = max(ranks, key=expected_gain)
    return best if expected_gain(best) >= _WORTH_RUNNING else 0.0
