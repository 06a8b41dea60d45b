"""An open-set validation split of the gallery, scored once, on which thresholds can be tried."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wildmatch.openset.accuracy import open_set_metrics
from wildmatch.openset.gallery_split import held_out, seen_twice, sightings
from wildmatch.openset.method import KNOWN
from wildmatch.openset.paper.clustering import cluster_and_attach
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.similarities import (
    LEAST_INDIVIDUALS,
    Batch,
    ScoredBatch,
    Similarities,
    score_batch,
)
from wildmatch.ops.backends import Backend
from wildmatch.search.calibration import Fit
from wildmatch.search.index import Index

LEAST_SEEN_TWICE = LEAST_INDIVIDUALS
_PHOTOS_PER_INDIVIDUAL = 20


@dataclass(frozen=True)
class ValidationSplit:
    scored: ScoredBatch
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
        found = cluster_and_attach(self.similarities, thresholds, self.backend, self.seed)
        is_known = np.isin(self.truth, self.similarities.individuals)
        is_named = found.status == KNOWN
        is_right = np.where(is_known, is_named & (found.label == self.truth), ~is_named)
        return open_set_metrics(self.truth, found.clusters, is_known, is_right)


def validation_split(index: Index, fit: Fit, k: int, most_queries: int) -> ValidationSplit | None:
    """None if too few individuals were seen twice. It keeps the whole gallery's calibration."""
    labels, seed = index.labels, index.plan.seed
    if seen_twice(photos := sightings(index)) < LEAST_SEEN_TWICE:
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
    rows, smaller = np.sort(asked.index), index.take(np.setdiff1d(kept, photos.index[gone]))

    each = np.arange(len(rows))
    scored = score_batch(
        smaller, fit, Batch(index.as_queries(index.features.take(rows)), each, each), k
    )
    return ValidationSplit(scored, labels.individuals[rows], index.store.backend, seed)
