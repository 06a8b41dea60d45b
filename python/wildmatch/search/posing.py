"""Comparing miniatures, with the query in many poses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildmatch.cache import Arrays, Job
from wildmatch.features.miniatures import Miniature, MiniatureKeypoints, in_poses
from wildmatch.features.parts import Part
from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Foreground
from wildmatch.ops import score_pairs
from wildmatch.ops.backends import Backend, host_backend
from wildmatch.ops.bank import Bank, narrowed
from wildmatch.search.shortlist import Shortlists


def pose_scores(
    store: FeatureStore,
    queries: FeatureSet,
    lists: Shortlists,
    part: Part | None = None,
    degrees: tuple[float, ...] = DEGREES,
    scales: tuple[float, ...] = (1,),
) -> np.ndarray:
    """(queries, poses, k) support scores of the miniatures, in the order of `in_poses`."""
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

    job = _Posing(queries.foreground, Miniature(part), degrees, scales)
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
    activity, revision = "Trying poses", MiniatureKeypoints.revision

    def __call__(self, task: _Task, backend: Backend) -> list[Arrays]:
        poses = in_poses(task.miniature, self.degrees, self.scales)
        every = np.tile(np.where(task.is_real, np.arange(len(task.groups)), -1), (len(poses), 1))
        name = host_backend(backend.name, 1).name
        scores = score_pairs(
            poses, task.candidates, every, groups=task.groups, backend=name, threads=1
        )
        return [{"scores": scores}]
