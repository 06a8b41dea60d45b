"""Pair scoring without the extension. It follows csrc/matching, and gives the same bits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit
from threadpoolctl import threadpool_limits

from wildmatch.ops.bank import DESCRIPTOR_SCALE, Bank

_BASELINE_RANK = 5
_FIXED_BASELINE = DESCRIPTOR_SCALE**2 // 2
_NO_SIMILARITY = -(2**15)
_TILE_ROWS = 128
_CANDIDATES_PER_TASK = 16

_Terms = tuple[np.ndarray, np.ndarray, np.ndarray]


@njit(nogil=True, cache=True)
def _reduce_tile(
    tile: np.ndarray, first_row: int, best: np.ndarray, nearest: np.ndarray, of_gallery: np.ndarray
) -> None:
    for row in range(tile.shape[0]):
        row_best = np.int32(_NO_SIMILARITY)
        for i in range(tile.shape[1]):
            similarity = np.int32(tile[row, i])
            row_best = max(row_best, similarity)
            nearest[i] = first_row + row if similarity > best[i] else nearest[i]
            best[i] = max(best[i], similarity)
        of_gallery[first_row + row] = row_best


@njit(nogil=True, cache=True)
def _keep_mutual(best: np.ndarray, nearest: np.ndarray, of_gallery: np.ndarray) -> None:
    for i in range(len(best)):
        if nearest[i] >= 0 and of_gallery[nearest[i]] == best[i]:
            of_gallery[nearest[i]] = 2**31 - 1
        else:
            nearest[i] = -1


@njit(nogil=True, cache=True)
def _match_terms(weights: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    support = np.zeros(len(weights))
    for a in range(len(weights)):
        for b in range(a):
            dx, dy = start[b, 0] - start[a, 0], start[b, 1] - start[a, 1]
            drift_x, drift_y = end[b, 0] - end[a, 0] - dx, end[b, 1] - end[a, 1] - dy
            apart = dx * dx + dy * dy
            if 6 * 6 <= apart <= 120 * 120 and drift_x**2 + drift_y**2 <= 0.25**2 * apart + 16:
                support[a] += weights[b]
                support[b] += weights[a]
    return weights * support


class _Neighbours:
    """One query's nearest neighbours in each of its candidates."""

    def __init__(self, queries: Bank, query: int, gallery: Bank, candidates: np.ndarray) -> None:
        self.query, self.gallery, self.candidates = queries[query], gallery, candidates
        # Sums of 8-bit products stay under 2**24, so float32 holds them exactly.
        self.columns = np.ascontiguousarray(self.query.descriptors.T, np.float32)
        shape = (len(candidates), len(self.query.weights))
        self.similarity = np.full(shape, _NO_SIMILARITY, np.int32)
        self.partner = np.full(shape, -1, np.int32)

    def find(self, first: int) -> None:
        for position in range(first, min(first + _CANDIDATES_PER_TASK, len(self.candidates))):
            if self.candidates[position] < 0:
                continue
            rows = self.gallery[self.candidates[position]].descriptors.astype(np.float32)
            maxima = (self.similarity[position], self.partner[position], np.empty(len(rows), "i4"))
            for row in range(0, len(rows), _TILE_ROWS):
                _reduce_tile(rows[row : row + _TILE_ROWS] @ self.columns, row, *maxima)
            _keep_mutual(*maxima)

    def terms(self, groups: np.ndarray, width: int) -> Iterator[tuple[int, _Terms]]:
        """For each position with a match: its query keypoints, gallery keypoints and scores."""
        margins = self.similarity[:width] - self._baseline(groups, width)
        distinctive = (margins > 0) & (self.partner[:width] >= 0)
        for position in np.flatnonzero(distinctive.any(axis=1)).tolist():
            photo = self.gallery[self.candidates[position]]
            i = np.flatnonzero(distinctive[position])
            j = self.partner[position, i]
            weights = margins[position, i] / DESCRIPTOR_SCALE**2
            weights = weights * self.query.weights[i] * photo.weights[j]
            start, end = self.query.keypoints[i].astype(float), photo.keypoints[j].astype(float)
            yield position, (i, j, _match_terms(weights, start, end))

    def _baseline(self, groups: np.ndarray, width: int) -> np.ndarray:
        present = np.flatnonzero(self.candidates[:width] >= 0)
        labels = groups[self.candidates[present]]
        order = np.argsort(labels)
        starts = np.unique(labels[order], return_index=True)[1]
        if len(starts) < _BASELINE_RANK:
            return np.array(_FIXED_BASELINE)
        of_group = np.maximum.reduceat(self.similarity[present[order]], starts)
        baseline = np.partition(of_group, -_BASELINE_RANK, axis=0)[-_BASELINE_RANK]
        return np.where(baseline == _NO_SIMILARITY, _FIXED_BASELINE, baseline)


def _each_query(
    queries: Bank, gallery: Bank, candidates: np.ndarray, threads: int
) -> Iterator[_Neighbours]:
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for query, row in enumerate(candidates):
            neighbours = _Neighbours(queries, query, gallery, row)
            list(pool.map(neighbours.find, range(0, len(row), _CANDIDATES_PER_TASK)))
            yield neighbours


def score_pairs(
    queries: Bank,
    gallery: Bank,
    candidates: np.ndarray,
    groups: np.ndarray,
    mutual: bool,
    widths: Sequence[int],
    threads: int,
) -> list[np.ndarray]:
    results = [np.zeros((len(queries), width), np.float32) for width in widths]
    for query, neighbours in enumerate(_each_query(queries, gallery, candidates, threads)):
        for width, scores in zip(widths, results, strict=True):
            if mutual:
                scores[query] = (neighbours.partner[:width] >= 0).sum(axis=1)
                continue
            for position, (_, _, terms) in neighbours.terms(groups, width):
                # cumsum adds in order, as the extension does; sum would add pairwise.
                scores[query, position] = terms.cumsum()[-1]
    return results


def find_correspondences(
    queries: Bank, gallery: Bank, candidates: np.ndarray, groups: np.ndarray, threads: int
) -> list[tuple[int, int, int, float]]:
    width = candidates.shape[1]
    return [
        (query * width + position, i, j, score)
        for query, neighbours in enumerate(_each_query(queries, gallery, candidates, threads))
        for position, terms in neighbours.terms(groups, width)
        for i, j, score in zip(*terms, strict=True)
        if np.float32(score) > 0
    ]
