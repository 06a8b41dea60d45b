"""Setting gallery photos aside, to judge a model on what it was not trained on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wildmatch.errors import InputError

# Between VLAD embeddings. Lower than the shortlist's, since joining too much is harmless here.
_ALIKE = 0.45
_SHARE, _AIM, _MOST, _LEAST = 0.1, 40, 200, 12
_INDIVIDUAL_SHARE, _LARGEST_SHARE = 0.2, 0.25


@dataclass(frozen=True)
class Holdout:
    kind: str  # What is held out whole: "encounters" or "individuals".
    held: np.ndarray  # Per photo.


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


def hold_out(individuals: np.ndarray, encounters: np.ndarray, seed: int) -> Holdout:
    """Whole encounters of individuals that have others; if those are too few, whole individuals."""
    random = np.random.default_rng([seed, 1])
    count = len(individuals)
    aim = min(max(_SHARE * count, min(_AIM, count / 4)), _MOST)
    held, least = np.zeros(count, bool), min(_LEAST, max(4, len(set(individuals)) / 2))
    # An encounter per individual before any gives a second, so that the test has many animals.
    table = pd.DataFrame({"individual": individuals, "encounter": encounters}).drop_duplicates(
        "encounter"
    )
    table = table.iloc[random.permutation(len(table))]
    turns = table.groupby("individual").cumcount().to_numpy()
    for chosen in table["encounter"].to_numpy()[np.argsort(turns, kind="stable")]:
        # Where encounters are long, a few of them reach the aim.
        if held.sum() >= aim and (
            len(set(encounters[held])) >= least or held.mean() > _LARGEST_SHARE
        ):
            break
        trial = held | (encounters == chosen)
        if np.isin(individuals[trial], individuals[~trial]).all():
            held = trial
    if len(set(encounters[held])) >= least:
        return Holdout("encounters", held)

    everyone = random.permutation(np.unique(individuals))
    place = pd.Series(np.arange(len(everyone)), everyone)[individuals].to_numpy()
    within_limit = np.searchsorted(np.bincount(place).cumsum(), _MOST) + 1
    number = max(2, min(round(_INDIVIDUAL_SHARE * len(everyone)), within_limit))
    return Holdout("individuals", place < number)


def open_set_holdout(
    individuals: np.ndarray, encounters: np.ndarray, species: np.ndarray, seed: int
) -> np.ndarray:
    """Per species, some individuals are held out whole, and some others give up one encounter."""
    random = np.random.default_rng([seed, 6])
    photos = pd.DataFrame({"individual": individuals, "encounter": encounters, "species": species})
    held = np.zeros(len(photos), bool)
    for _, rows in photos.groupby(photos.groupby("individual")["species"].transform("max")):
        own = [one for _, one in rows.groupby("individual") if one["encounter"].nunique() > 1]
        own = [own[index] for index in random.permutation(len(own))]
        aim = min(max(_SHARE * len(rows), min(_AIM, len(rows) / 4)), _MOST)
        count = 0
        for one in own[: len(own) // 4]:
            if count < aim / 2:
                held[one.index], count = True, count + len(one)
        for one in own:
            if count < 1.5 * aim and not held[one.index[0]]:
                chosen = one.index[one["encounter"] == random.choice(one["encounter"].unique())]
                held[chosen], count = True, count + len(chosen)
    # A frame's other animals go with it, or its background would be trained on.
    held = np.isin(encounters, encounters[held])
    if (
        len(validation_queries(individuals, encounters, held)) < 2
        or len(set(individuals[~held])) < 2
    ):
        raise InputError(
            "Too few individuals of the gallery were seen in two encounters, so training could not "
            "be checked. Add some, or use `wildmatch finetune descriptor`, which needs none."
        )
    return held


def validation_queries(
    individuals: np.ndarray, encounters: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """The held-out photos whose individual has another encounter."""
    encounters_of_own = pd.Series(encounters).groupby(individuals).transform("nunique").to_numpy()
    return np.flatnonzero(held & (encounters_of_own > 1))


def surest_gain(
    ranks: Mapping[Any, np.ndarray],
    individuals: np.ndarray,
    merit: Callable[[np.ndarray], np.ndarray] = lambda ranks: 1 / ranks,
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
