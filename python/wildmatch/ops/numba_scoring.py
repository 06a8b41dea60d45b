"""Pair scoring without the extension. It follows csrc/matching, and gives the same bits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numba import njit
from threadpoolctl import threadpool_limits

from wildmatch.ops import numba_avx2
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
    for row in range(min(len(tile), len(of_gallery) - first_row)):
        row_best, index = np.int16(_NO_SIMILARITY), np.int16(first_row + row)
        for i in range(len(best)):
            similarity, held, holder = np.int16(tile[row, i]), best[i], nearest[i]
            row_best = max(row_best, similarity)
            nearest[i] = index if similarity > held else holder
            best[i] = max(held, similarity)
        of_gallery[first_row + row] = row_best


@njit(nogil=True, cache=True)
def _keep_mutual(best: np.ndarray, nearest: np.ndarray, of_gallery: np.ndarray) -> None:
    for i in range(len(best)):
        if nearest[i] >= 0 and of_gallery[nearest[i]] == best[i]:
            of_gallery[nearest[i]] = 2**31 - 1
        else:
            nearest[i] = -1


@njit(nogil=True, cache=True)
def _find_in_bytes(
    panels: np.ndarray, offsets: np.ndarray, rows: np.ndarray, best: np.ndarray, nearest: np.ndarray
) -> None:
    of_gallery = np.empty(len(rows), np.int32)
    pairs = np.zeros((rows.shape[1] // 2, numba_avx2.ROWS), np.uint32)
    tile = np.empty((numba_avx2.ROWS, len(offsets)), np.int16)
    for row in range(0, len(rows), len(tile)):
        numba_avx2.multiply(rows[row : row + len(tile)], panels, offsets, pairs, tile)
        _reduce_tile(tile, row, best, nearest, of_gallery)
    _keep_mutual(best, nearest, of_gallery)


def _find_in_floats(
    columns: np.ndarray, rows: np.ndarray, best: np.ndarray, nearest: np.ndarray
) -> None:
    """Sums of 8-bit products stay under 2**24, so float32 holds them exactly."""
    of_gallery, rows = np.empty(len(rows), np.int32), rows.astype(np.float32)
    for row in range(0, len(rows), _TILE_ROWS):
        _reduce_tile(rows[row : row + _TILE_ROWS] @ columns, row, best, nearest, of_gallery)
    _keep_mutual(best, nearest, of_gallery)


@njit(nogil=True, cache=True)
def _match_terms(
    terms: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    margins: np.ndarray,
    own_points: np.ndarray,
    own_weights: np.ndarray,
    their_points: np.ndarray,
    their_weights: np.ndarray,
) -> None:
    """It fills `terms`, since numba garbles a Ctrl-C that comes while it returns an array."""
    weights, start, end = np.empty(len(i)), np.empty((len(i), 2)), np.empty((len(i), 2))
    for a in range(len(i)):
        weights[a] = margins[i[a]] / DESCRIPTOR_SCALE**2 * own_weights[i[a]] * their_weights[j[a]]
        for axis in range(2):
            start[a, axis], end[a, axis] = own_points[i[a], axis], their_points[j[a], axis]
    support = np.zeros(len(weights))
    for a in range(len(weights)):
        for b in range(a):
            dx, dy = start[b, 0] - start[a, 0], start[b, 1] - start[a, 1]
            drift_x, drift_y = end[b, 0] - end[a, 0] - dx, end[b, 1] - end[a, 1] - dy
            apart = dx * dx + dy * dy
            if 6 * 6 <= apart <= 120 * 120 and drift_x**2 + drift_y**2 <= 0.25**2 * apart + 16:
                support[a] += weights[b]
                support[b] += weights[a]
    for a in range(len(weights)):
        terms[a] = weights[a] * support[a]


class _Neighbours:
    """One query's nearest neighbours in each of its candidates."""

    def __init__(self, queries: Bank, query: int, gallery: Bank, candidates: np.ndarray) -> None:
        self.query, self.gallery, self.candidates = queries[query], gallery, candidates
        if numba_avx2.is_available():
            self._find = partial(_find_in_bytes, *numba_avx2.panels_of(self.query.descriptors))
        else:
            self._find = partial(_find_in_floats, self.query.descriptors.T.astype("f4", order="C"))
        shape = (len(candidates), len(self.query.weights))
        self.similarity = np.full(shape, _NO_SIMILARITY, np.int16)
        self.partner = np.full(shape, -1, np.int16)

    def find(self, first: int) -> None:
        for position in range(first, min(first + _CANDIDATES_PER_TASK, len(self.candidates))):
            if self.candidates[position] >= 0:
                rows = np.ascontiguousarray(self.gallery[self.candidates[position]].descriptors)
                self._find(rows, self.similarity[position], self.partner[position])

    def terms(self, groups: np.ndarray, width: int) -> Iterator[tuple[int, _Terms]]:
        """For each position with a match: its query keypoints, gallery keypoints and scores."""
        margins = self.similarity[:width].astype(np.int32) - self._baseline(groups, width)
        distinctive = (margins > 0) & (self.partner[:width] >= 0)
        for position in np.flatnonzero(distinctive.any(axis=1)).tolist():
            own, theirs = self.query[1:], self.gallery[self.candidates[position]][1:]
            (i,) = distinctive[position].nonzero()
            j, terms = self.partner[position][i], np.empty(len(i))
            _match_terms(terms, i, j, margins[position], *own, *theirs)
            yield position, (i, j, terms)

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
