"""Comparing miniatures, with the query in many poses."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wildmatch.cache import Arrays, Job
from wildmatch.features.miniatures import Miniature, MiniatureKeypoints, in_poses
from wildmatch.features.parts import Part
from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Foreground
from wildmatch.ops import score_pairs
from wildmatch.ops.backends import Backend, host_backend
from wildmatch.ops.bank import MAX_KEYPOINTS, Bank, narrowed
from wildmatch.search.shortlist import Shortlists

# A query is clear if its best individual scores `CLEAR` times the next, and `NOISE` more, which a
# wrong candidate may reach even where the others score nothing.
CLEAR, NOISE = 5, 3
_FEW, _ROUGH_KEYPOINTS = 24, 64


def pose_scores(
    store: FeatureStore,
    queries: FeatureSet,
    lists: Shortlists,
    part: Part | None = None,
    degrees: tuple[float, ...] = DEGREES,
    scales: tuple[float, ...] = (1,),
    only_best: bool = False,
) -> np.ndarray:
    """(queries, poses, k) support scores of the miniatures, in the order of `in_poses`.

    With `only_best`, candidates that are unlikely to be a query's best are left at 0.
    """
    used, candidates = narrowed(lists.candidates)
    shape = len(queries), len(degrees) * len(scales), lists.width
    if not len(used):
        return np.zeros(shape, np.float32)
    with store.stopwatch.stage("miniatures"):
        own = store.get(Miniature(part), queries)
        theirs = store.bank(MiniatureKeypoints(part), lists.photos.take(used))

    def task(rows: np.ndarray) -> _Task:
        places = candidates[rows[0]]
        return _Task(
            own[rows[0]], theirs.take(places)._trimmed(), lists.groups[used[places]], places >= 0
        )

    job = _Posing(queries.foreground, Miniature(part), degrees, scales, only_best)
    with store.stopwatch.stage("poses"):
        return store.scores.stacked(job, lists.keys(queries), task).reshape(shape)


class _Task(NamedTuple):
    miniature: Arrays
    candidates: Bank
    groups: np.ndarray
    is_real: np.ndarray


@dataclass(frozen=True)
class _Posing(Job):
    foreground: Foreground
    miniature: Miniature
    degrees: tuple[float, ...]
    scales: tuple[float, ...]
    only_best: bool
    activity, revision = "Trying poses", MiniatureKeypoints.revision

    def __call__(self, task: _Task, backend: Backend) -> list[Arrays]:
        poses = in_poses(task.miniature, self.degrees, self.scales)
        how: Any = {"groups": task.groups, "backend": host_backend(backend.name, 1).name}

        def scored(places: np.ndarray, keypoints: int = MAX_KEYPOINTS) -> np.ndarray:
            found = np.zeros((len(poses), len(task.groups)), np.float32)
            own, theirs = poses._first(keypoints), task.candidates._first(keypoints)
            found[:, places] = score_pairs(own, theirs, [places] * len(poses), threads=1, **how)
            return found

        real = np.flatnonzero(task.is_real)
        if not self.only_best or len(real) <= 2 * _FEW:
            return [{"scores": scored(real)}]
        first, rest = real[:_FEW], real[_FEW:]
        best = (scores := scored(first)).max(axis=0)
        rival = best[task.groups != task.groups[best.argmax()]].max(initial=0)
        if best.max() <= CLEAR * rival + NOISE:
            rough = scored(real, _ROUGH_KEYPOINTS).max(axis=0)[rest]
            scores = scored(np.r_[first, rest[np.argsort(-rough, kind="stable")[:_FEW]]])
        return [{"scores": scores}]
