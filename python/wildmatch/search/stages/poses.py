"""Miniatures of the animal and of its best part, with the query at several sizes and angles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from wildmatch.features.extractors import Extractor
from wildmatch.features.miniatures import MiniatureKeypoints
from wildmatch.features.parts import Part
from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.models.sift import Sift
from wildmatch.ops import score_pairs
from wildmatch.ops.bank import Bank
from wildmatch.runs.ranking import Ranking
from wildmatch.search.angles import pose_scores
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import Stage, Validation, best_pairs

_TILTS = (-30.0, 0.0, 30.0)
_SCALES = (0.75, 1.0, 1.33)
_PHOTOS_TO_CLUSTER, _IMPOSTORS, _FINALISTS = 128, 40, 2
# Of the whole animal's merit: for a part to get a closer look, and to be used on every photo.
_PROMISING, _WORTH_IT = 0.7, 0.85
_SAVING = 0.05  # Of it too. A closer look at a part runs DINOv2 again, and so must gain this much.


@dataclass(frozen=True)
class Coarse(Stage):
    """The whole animal. It helps where the marks are broad, or the photos blurred."""

    best: int
    part: Part | None = None
    name = "coarse"
    cautious_weight = 0.25

    @property
    def extractors(self) -> Sequence[Extractor]:
        return [MiniatureKeypoints(self.part)]

    def score(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists, ranking: Ranking
    ) -> np.ndarray:
        wanted, angles = best_pairs(ranking, lists, self.best)
        lists = replace(lists, candidates=np.where(wanted, ranking.candidates[:, : self.best], -1))
        if queries.turned or queries.turning == "always":
            degrees = DEGREES
        else:
            queries, degrees = queries.at(angles[:, 0]), _TILTS
        scores, rows = np.zeros(wanted.shape, np.float32), np.flatnonzero(wanted.any(axis=1))
        asked = queries.take(rows), lists.of_queries(rows)
        scores[rows] = pose_scores(store, *asked, self.part, degrees, _SCALES).max(axis=1)
        return scores


@dataclass(frozen=True)
class BestPart(Coarse):
    """The part of the body that tells the gallery's individuals apart best."""

    name = "part"
    cautious_weight = 1.0  # It has shown its worth by being chosen.

    def choose(self, store: FeatureStore, trial: Validation) -> Any:
        if not trial.queries.subjects[0].patches:
            return None

        trial = trial.with_impostors(_IMPOSTORS)
        photos, (right, wrong) = trial.lists.photos, trial.truth(trial.lists.candidates)
        places = np.where(right | wrong, np.searchsorted(trial.rows, trial.lists.candidates), -1)
        how: Any = {"backend": store.backend.name, "threads": store.backend.threads}

        def merit_of(bank: Bank) -> float:
            scores = score_pairs(bank, bank, places, groups=trial.lists.groups[trial.rows], **how)
            own, others = ((scores * one).max(axis=1) for one in (right, wrong))
            return np.mean(own / np.maximum(own + others, 1e-12))

        @cache
        def merit(part: Part) -> float:
            return merit_of(store.bank(MiniatureKeypoints(part), trial.queries))

        sample = photos.subjects[np.argsort(photos.content)[:_PHOTOS_TO_CLUSTER]]
        rough = [replace(part, is_rough=True) for part in Part.all_in([s.patches for s in sample])]
        whole = merit_of(store.with_keypoints(trial.queries, {Sift.name: Sift()}).banks[Sift.name])
        finalists = [
            part
            for part in sorted(rough, key=merit)[-_FINALISTS:]
            if merit(part) >= _PROMISING * whole
        ]
        finalists += [replace(part, is_rough=False) for part in finalists]
        best = max(
            (part for part in finalists if merit(part) >= _WORTH_IT * whole),
            key=lambda part: merit(part) + part.is_rough * _SAVING * whole,
            default=None,
        )
        if not best:
            return None
        return [best.mean.tolist(), best.centres.tolist(), best.is_rough]

    def given(self, choice: Any) -> "BestPart | None":
        if not choice:
            return None
        mean, centres, *is_rough = choice
        part = Part(np.array(mean, np.float32), np.array(centres, np.float32), any(is_rough))
        return replace(self, part=part)
