"""Setting gallery photos aside, to judge a model on what it was not trained on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wildmatch.errors import InputError

# Between VLAD embeddings. Lower than the shortlist's, since joining too much is harmless here.
_ALIKE = 0.45
_SHARE, _AIM, _MOST, _LEAST = 0.1, 40, 200, 12
_INDIVIDUAL_SHARE = 0.2


@dataclass(frozen=True)
class Holdout:
    kind: str  # What is held out whole: "encounters" or "individuals".
    held: np.ndarray  # Per photo.


def sightings(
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


def hold_out(individuals: np.ndarray, sighting: np.ndarray, seed: int) -> Holdout:
    """Whole sightings of individuals that have others; if those are too few, whole individuals."""
    random = np.random.default_rng([seed, 1])
    count = len(individuals)
    aim = min(max(_SHARE * count, min(_AIM, count / 4)), _MOST)
    held = np.zeros(count, bool)
    # A sighting per individual before any gives a second, so that the test has many animals.
    table = pd.DataFrame({"individual": individuals, "sighting": sighting}).drop_duplicates(
        "sighting"
    )
    table = table.iloc[random.permutation(len(table))]
    turns = table.groupby("individual").cumcount().to_numpy()
    for chosen in table["sighting"].to_numpy()[np.argsort(turns, kind="stable")]:
        if held.sum() >= aim:
            break
        trial = held | (sighting == chosen)
        if np.isin(individuals[trial], individuals[~trial]).all():
            held = trial
    if len(set(sighting[held])) >= min(_LEAST, max(4, len(set(individuals)) / 2)):
        return Holdout("encounters", held)

    everyone = random.permutation(np.unique(individuals))
    place = pd.Series(np.arange(len(everyone)), everyone)[individuals].to_numpy()
    within_limit = np.searchsorted(np.bincount(place).cumsum(), _MOST) + 1
    number = max(2, min(round(_INDIVIDUAL_SHARE * len(everyone)), within_limit))
    return Holdout("individuals", place < number)


def open_set_holdout(
    individuals: np.ndarray, sighting: np.ndarray, species: np.ndarray, seed: int
) -> np.ndarray:
    """Per species, some individuals are held out whole, and some others give up one sighting."""
    random = np.random.default_rng([seed, 6])
    photos = pd.DataFrame({"individual": individuals, "sighting": sighting, "species": species})
    held = np.zeros(len(photos), bool)
    for _, rows in photos.groupby(photos.groupby("individual")["species"].transform("max")):
        own = [one for _, one in rows.groupby("individual") if one["sighting"].nunique() > 1]
        own = [own[index] for index in random.permutation(len(own))]
        aim = min(max(_SHARE * len(rows), min(_AIM, len(rows) / 4)), _MOST)
        count = 0
        for one in own[: len(own) // 4]:
            if count < aim / 2:
                held[one.index], count = True, count + len(one)
        for one in own:
            if count < 1.5 * aim and not held[one.index[0]]:
                chosen = one.index[one["sighting"] == random.choice(one["sighting"].unique())]
                held[chosen], count = True, count + len(chosen)
    # A frame's other animals go with it, or its background would be trained on.
    held = np.isin(sighting, sighting[held])
    if len(askable(individuals, sighting, held)) < 2 or len(set(individuals[~held])) < 2:
        raise InputError(
            "Too few individuals of the gallery were seen in two encounters, so training could not "
            "be checked. Add some, or use `wildmatch finetune descriptor`, which needs none."
        )
    return held


def askable(individuals: np.ndarray, sighting: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The held-out photos whose individual has another sighting."""
    sightings_of_own = pd.Series(sighting).groupby(individuals).transform("nunique").to_numpy()
    return np.flatnonzero(held & (sightings_of_own > 1))
