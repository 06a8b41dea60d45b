"""Comparing miniatures in many poses, to find out whether and how far queries must be turned."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wildmatch.cache import Arrays, Job
from wildmatch.features.miniatures import Miniature, MiniatureKeypoints, in_poses
from wildmatch.features.parts import Part
from wildmatch.features.sets import ANGLES, DEGREES, FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Foreground
from wildmatch.ops import score_pairs
from wildmatch.ops.backends import Backend, host_backend
from wildmatch.ops.bank import MAX_KEYPOINTS, Bank, narrowed
from wildmatch.parallel import map_in_threads
from wildmatch.runs.ranking import Ranking
from wildmatch.search.embeddings import Embedder
from wildmatch.search.shortlist import Shortlists

# A query is clear if its best individual scores `CLEAR` times the next, and `NOISE` more, which a
# wrong candidate may reach even where the others score nothing.
CLEAR, NOISE = 5, 3
_FEW, _ROUGH_KEYPOINTS = 24, 64

_MOST_ANGLES = 3  # For one query, beside upright.
_SHARE_OF_BEST = 0.2  # Of its best angle's score, for a further angle to be tried.
_FALLBACK_CANDIDATES = 250
_STRANGERS = 24
_BLOCK = 64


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
            own[rows[0]], theirs.take(places).trimmed(), lists.groups[used[places]], places >= 0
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
            own, theirs = poses.first(keypoints), task.candidates.first(keypoints)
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


def strangers_in(gallery: FeatureSet, count: int) -> np.ndarray:
    """The same few of its rows for each of `count` photos."""
    return np.tile(np.unique(gallery.content, return_index=True)[1][:_STRANGERS], (count, 1))


def likeness_by_angle(
    store: FeatureStore, photos: FeatureSet, gallery: FeatureSet, others: np.ndarray
) -> np.ndarray:
    """(photos, angles, others): how much each then lies like its `others`, which are rows or -1.

    Even strangers have outlines and stripes in common, so this needs no names and no recaptures.
    """
    used, candidates = narrowed(others)
    alone = np.arange(len(used))
    lists = Shortlists(candidates, np.zeros(candidates.shape), gallery.take(used), alone)
    return np.sqrt(pose_scores(store, photos, lists))


def promising_angles(
    store: FeatureStore, queries: FeatureSet, lists: Shortlists, upright: Ranking
) -> np.ndarray:
    """(queries, a few) angles at which the full keypoints are worth scoring too; 0 for none."""
    rows, gain = np.arange(len(queries)), 0
    if queries.turning == "if unclear":
        is_open = ~upright.is_clear(lists.groups, CLEAR, NOISE)
        if lists.peers:  # Another query of the same animal is no rival to its match in the gallery.
            is_open &= ~lists.without_peers(upright).is_clear(lists.groups, CLEAR, NOISE)
        if queries.leaning is not None:  # The shortlist was drawn for that angle alone.
            around = (queries.leaning[:, None] + np.array([0, -1, 1, ANGLES // 2])) % ANGLES
            return (around * (is_open & (queries.leaning > 0))[:, None]).astype(np.int8)
        rows = np.flatnonzero(is_open)
        lists, gain = lists.first(_FALLBACK_CANDIDATES), 1  # An angle must then beat upright.
    asked = queries.take(rows), lists.of_queries(rows)
    best = pose_scores(store, *asked, only_best=True).max(axis=2, initial=0)
    least = np.maximum(_SHARE_OF_BEST * best.max(axis=1), gain * best[:, 0])
    order = 1 + np.argsort(-best[:, 1:], axis=1, kind="stable")[:, :_MOST_ANGLES]
    angles = np.zeros((len(queries), _MOST_ANGLES), np.int8)
    angles[rows] = order * (np.take_along_axis(best, order, 1) > least[:, None])
    return angles


def miniatures_of(store: FeatureStore, photos: FeatureSet) -> FeatureSet:
    """With their miniatures' keypoints as the only bank, for a shortlist at any angle."""
    return _with_only(photos, store.bank(MiniatureKeypoints(), photos))


def embedded_at_all_angles(
    store: FeatureStore, embedder: Embedder, queries: FeatureSet
) -> np.ndarray:
    """(queries, angles, dimensions), by an embedder of miniatures."""
    miniatures, blocks = store.get(Miniature(), queries), []
    for rows in np.split(np.arange(len(queries)), range(_BLOCK, len(queries), _BLOCK)):
        banks = map_in_threads(
            lambda row: in_poses(miniatures[row], DEGREES), rows, store.backend.threads
        )
        turned = _with_only(queries.take(rows.repeat(ANGLES)), Bank.join(banks))
        blocks.append(embedder(turned).reshape(len(rows), ANGLES, -1))
    return np.concatenate(blocks)


def _with_only(photos: FeatureSet, bank: Bank) -> FeatureSet:
    name = Miniature.name
    described_by: Any = {name: MiniatureKeypoints()}  # It only makes the cache key.
    return replace(photos, descriptors=described_by, banks={name: bank}, weights={name: 1})
