"""An open-set validation split of the gallery, scored once, on which thresholds can be tried."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.openset.accuracy import open_set_metrics
from wildmatch.openset.paper.clustering import KNOWN, Similarities, decide
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.similarities import LEAST_INDIVIDUALS, Batch, Scored, score_batch
from wildmatch.ops.backends import Backend
from wildmatch.search.calibration import Fit
from wildmatch.search.ranker import Ranker

LEAST_SEEN_TWICE = LEAST_INDIVIDUALS
_PHOTOS_PER_INDIVIDUAL = 20


@dataclass(frozen=True)
class ValidationSplit:
    scored: Scored
    truth: np.ndarray  # Per query, as the gallery's individuals.
    backend: Backend
    seed: int

    @property
    def similarities(self) -> Similarities:
        return self.scored.similarities

    def of_photos(self, chosen: np.ndarray) -> "ValidationSplit":
        scored = replace(
            self.scored, similarities=self.similarities.of_photos(chosen), ranking=None
        )
        return replace(self, scored=scored, truth=self.truth[chosen])

    def metrics(self, thresholds: Thresholds) -> dict[str, Any]:
        answers = decide(self.similarities, thresholds, self.backend, self.seed)
        is_known, named = (
            np.isin(self.truth, self.similarities.individuals),
            answers.status == KNOWN,
        )
        is_right = np.where(is_known, named & (answers.label == self.truth), ~named)
        return open_set_metrics(self.truth, answers.clusters, is_known, is_right)


def sightings(ranker: Ranker) -> pd.DataFrame:
    """Each confirmed photo's `individual`, `burst`, `encounter`, and whether it is `unseen`."""
    labels, bursts = ranker.labels, ranker.embedder.groups.burst
    photos = pd.DataFrame({"individual": labels.individuals, "unseen": labels.unseen})
    # Frames of one burst are one encounter, whatever the table says.
    return photos.assign(burst=bursts, encounter=labels.encounters[bursts])[labels.certain]


def held_out(photos: pd.DataFrame, random: np.random.Generator, third: int = 0) -> pd.DataFrame:
    """Adds `is_held`, for a third of the individuals and a third of the others' encounters."""
    # Only photos that no model was trained on may be queries, so those are held out first.
    draw = random.random(photos["encounter"].max() + 1)[photos["encounter"]] + ~photos["unseen"]
    place = draw.groupby(photos["individual"]).rank(method="dense")
    encounters = place.groupby(photos["individual"]).transform("max")
    turn = random.permutation(photos["individual"].max() + 1)[photos["individual"]]
    is_held = (turn % 3 == third) | (place <= np.floor(encounters / 3).clip(1) * (encounters > 1))
    return photos.assign(draw=draw, turn=turn, is_held=is_held)


def seen_twice(photos: pd.DataFrame) -> int:
    twice = photos.groupby("individual")["encounter"].transform("nunique") > 1
    return photos["individual"][twice & photos["unseen"]].nunique()


def validation_split(ranker: Ranker, fit: Fit, k: int, most_queries: int) -> ValidationSplit | None:
    """None if too few individuals were seen twice. It keeps the whole gallery's calibration."""
    labels, seed = ranker.labels, ranker.cascade.options.seed
    if seen_twice(photos := sightings(ranker)) < LEAST_SEEN_TWICE:
        return None
    photos = held_out(photos, np.random.default_rng([seed, 4]))
    asked = photos[photos["is_held"] & photos["unseen"]]
    asked = (
        asked.sort_values(["turn", "draw"], kind="stable")
        .groupby("turn")
        .head(_PHOTOS_PER_INDIVIDUAL)
    )
    asked = asked[asked["turn"].isin(asked["turn"][:most_queries])]
    gone = photos["is_held"] & photos["individual"].isin(asked["individual"])
    kept = np.flatnonzero(labels.individuals == labels.confirmed)  # A guess is no truth.
    rows, smaller = np.sort(asked.index), ranker.take(np.setdiff1d(kept, photos.index[gone]))

    each = np.arange(len(rows))
    scored = score_batch(
        smaller, fit, Batch(ranker.as_queries(ranker.gallery.take(rows)), each, each), k
    )
    return ValidationSplit(scored, labels.individuals[rows], ranker.store.backend, seed)
