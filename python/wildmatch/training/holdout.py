"""Setting gallery photos aside, to judge a model on what it was not trained on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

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
