"""The support score, which is cheap enough for the whole shortlist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from wildmatch.cache import Arrays, Job
from wildmatch.features.sets import FeatureSet, Origin
from wildmatch.features.store import FeatureStore
from wildmatch.ops import score_pairs
from wildmatch.ops.backends import Backend
from wildmatch.ops.bank import Bank, narrowed
from wildmatch.options import Plan
from wildmatch.runs.ranking import Ranking
from wildmatch.search.angles import promising_angles
from wildmatch.search.calibration import Calibration, Fit, Null
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import FirstStage, Validation

_PAIRS_PER_THREAD, _PAIRS_ON_A_GPU = 4096, 2**18  # Between two updates of the progress bar.
_VALIDATION_PAIRS, _VALIDATION_QUERIES = 150_000, (40, 300)
_BEST_CANDIDATES = 20
_FLOOR, _FLOOR_SHARE = "floor", 0.05  # Added to a usual wrong score: of a usual best wrong one.
FLOOR_FOR_FEW_GROUPS = 1.5  # A usual wrong score at the kernel's fixed baseline.


@dataclass(frozen=True)
class Support(FirstStage):
    local = True

    def rank(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists, fits: Mapping[int, Any]
    ) -> list[Ranking]:
        """On each bank that has a weight, at each pair's best angle."""
        budgets, every = tuple(map(int, fits)), np.arange(len(queries.angles), dtype=np.int8)
        scores = {n: _support(store, n, queries, lists, budgets) for n in lists.photos.weights}
        rankings = []
        for index, k in enumerate(budgets):
            own, branches = lists.first(k), {name: one[index] for name, one in scores.items()}
            ranking = _at_best_angles(own, branches, np.tile(every, (len(queries), 1)))
            if queries.turning and (angles := promising_angles(store, queries, own, ranking)).any():
                turned = _turned(store, queries, own, angles)
                branches = {name: np.hstack([one, turned[name]]) for name, one in branches.items()}
                ranking = _at_best_angles(own, branches, np.pad(angles, [(0, 0), (1, 0)]))
            rankings.append(ranking)
        return rankings

    def evidence(self, ranking: Ranking, lists: Shortlists, fit: Fit) -> np.ndarray:
        """Against what the query's other candidates score, which is high for a busy coat."""
        return np.log1p(ranking.score / _unit(ranking, lists, fit))

    def score_for(
        self, evidence: np.ndarray, ranking: Ranking, lists: Shortlists, fit: Fit
    ) -> np.ndarray:
        return np.expm1(evidence) * _unit(ranking, lists, fit)

    def validation_size(self, pairs_a_query: int) -> int:
        return int(np.clip(_VALIDATION_PAIRS // pairs_a_query, *_VALIDATION_QUERIES))

    def validate(self, store: FeatureStore, on: Validation, plan: Plan) -> tuple[Fit, Ranking]:
        return Fit(), self.rank(store, on.queries, on.lists, {on.lists.width: None})[0]

    def calibrated(self, fit: Fit, on: Validation, ranking: Ranking, method: str) -> Fit:
        right, wrong = on.truth(ranking.candidates)
        best_wrong = (ranking.score * wrong).max(axis=1)
        if best_wrong.any():
            floor = float(_FLOOR_SHARE * np.median(best_wrong[best_wrong > 0]))
            fit = replace(fit, units=fit.units | {_FLOOR: floor})
        evidence, known = self.evidence(ranking, on.lists, fit), (right | wrong)[:, 0]
        curve = Calibration.fit(evidence, 1.0 * right, 1.0 * wrong, method, self.shipped_null(fit))
        return replace(
            fit, calibration=curve and curve.with_best(evidence[known, 0], right[known, 0])
        )

    def shipped_null(self, fit: Fit) -> Null:
        return Null(1.3, 0.55 + 0.04 * sum(fit.weights.values()))  # Each later stage widens it.


def _unit(ranking: Ranking, lists: Shortlists, fit: Fit) -> np.ndarray:
    usual = usual_wrong_score(ranking, lists.groups)
    floor = fit.units.get(_FLOOR) or np.where(usual > 0, usual / 4, FLOOR_FOR_FEW_GROUPS)
    return (usual + floor)[:, None]


def usual_wrong_score(ranking: Ranking, groups: np.ndarray) -> np.ndarray:
    """Per query, the mean of its ten best groups, less the two that may be its own animal."""
    return ranking.best_per_group(groups, 10)[:, 2:].mean(axis=1)


class _Pairs(NamedTuple):
    angles: list[Bank]  # The queries at each.
    photos: Bank
    candidates: np.ndarray
    groups: np.ndarray


@dataclass(frozen=True)
class _Scoring(Job):
    keypoints: Origin
    budgets: tuple[int, ...]
    angles: int
    backend: Backend
    activity, threaded = "Scoring queries", False

    def __call__(self, task: _Pairs, backend: Backend) -> list[Arrays]:
        """Per query, (angles, the budgets end to end)."""
        how: Any = {"budgets": self.budgets, "backend": backend.name, "threads": backend.threads}
        how["prune"] = True
        found = [
            np.hstack(score_pairs(queries, task.photos, task.candidates, groups=task.groups, **how))
            for queries in task.angles
        ]
        return [{"scores": scores} for scores in np.stack(found, axis=1)]


def _support(
    store: FeatureStore, name: str, queries: FeatureSet, lists: Shortlists, budgets: Sequence[int]
) -> list[np.ndarray]:
    """Per budget, (queries, angles, k)."""
    backend, angles, photos = store.backend, queries.angles, lists.photos

    def task(rows: np.ndarray) -> _Pairs:
        used, candidates = narrowed(lists.candidates[rows])
        asked = [turned.banks[name].take(rows).trimmed() for turned in angles]
        return _Pairs(
            asked, photos.banks[name].take(used).trimmed(), candidates, lists.groups[used]
        )

    job = _Scoring(photos.origin_of(name), tuple(budgets), len(angles), backend)
    pairs = _PAIRS_ON_A_GPU if backend.name == "cuda" else _PAIRS_PER_THREAD * backend.threads
    with store.stopwatch.stage("scoring"):
        size = max(1, pairs // (max(budgets) * len(angles)))
        scores = store.scores.stacked(job, lists.keys(queries), task, size)
    scores = scores.reshape(len(queries), len(angles), sum(budgets))
    return np.split(scores, np.cumsum(budgets)[:-1], axis=2)


def _turned(
    store: FeatureStore, queries: FeatureSet, lists: Shortlists, angles: np.ndarray
) -> dict[str, np.ndarray]:
    """Per bank, (queries, angles, k) at each query's own angles, and 0 where that is 0."""
    wanted = np.nonzero(angles)
    with store.stopwatch.stage("features"):
        asked = store.described(queries.take(wanted[0]).at(angles[wanted]))
    scores = {n: np.zeros((*angles.shape, lists.width), np.float32) for n in lists.photos.weights}
    for name, values in scores.items():
        values[wanted] = _support(store, name, asked, lists.of_queries(wanted[0]), [lists.width])[
            0
        ][:, 0]
    return scores


def _at_best_angles(
    lists: Shortlists, branches: Mapping[str, np.ndarray], angles: np.ndarray
) -> Ranking:
    """From (queries, n, k) scores, at the (queries, n) `angles`."""
    total = _summed(branches, lists.photos.weights)
    best = total.argmax(axis=1)
    kept = {name: np.take_along_axis(one, best[:, None], 1)[:, 0] for name, one in branches.items()}
    return lists.ranked(total.max(axis=1), kept, np.take_along_axis(angles, best, 1))


def _summed(branches: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """One branch is left as it is. Several are put on one scale per query, and added.

    They are added as roots, since support grows as the matches squared, each over the mean of the
    query's best. The sum then gets their mean scale back, so that it compares between queries.
    """
    if len(weights) == 1:
        return branches[next(iter(weights))]
    total, scale = 0.0, 1.0
    for name, weight in weights.items():
        roots = np.sqrt(branches[name])
        best = np.sort(roots.max(axis=1), axis=1)[:, None, -_BEST_CANDIDATES:]
        own = np.maximum(best.mean(axis=2, keepdims=True), 1e-4)
        total, scale = total + weight * roots / own, scale * own**weight
    return np.square(total * scale)
