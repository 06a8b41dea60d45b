"""The graph kernels without the extension. They take its arguments, and follow csrc/graph."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit
from scipy import sparse

from wildmatch.ops.graph_backends import Rows, checked_rows

_ROWS_PER_TASK = 1024


def rerank(
    similarity: Rows | np.ndarray, k1: int, k2: int, lam: float, keep: int, threads: int
) -> Rows:
    if isinstance(similarity, np.ndarray):
        similarity = checked_rows(similarity, "similarity", similarity.dtype)
    size = len(similarity.starts) - 1
    if not size:
        return Rows.of(similarity.to_csr())
    places = _places(similarity, 0.0)

    def nearest(count: int) -> sparse.csr_array:
        chosen = similarity._replace(values=(places < count).astype(np.int32)).to_csr()
        return chosen + sparse.eye_array(size, dtype=np.int32)

    wide, narrow = (near * near.T for near in (nearest(k1), nearest((k1 + 1) // 2)))
    shared = ((wide @ narrow) * wide).tocsr()
    shared.data = (3 * shared.data > 2 * narrow.sum(axis=1)[shared.indices]).astype(np.int32)
    expanded = (wide + shared @ narrow).tocoo()
    own = expanded.row == expanded.col
    closeness = np.where(own, 1, similarity.to_csr()[expanded.row, expanded.col])
    weights = sparse.csr_array((np.exp(closeness.astype(float) - 1), expanded.coords), (size, size))
    vectors = _summing_to_one(nearest(k2 - 1)) @ _summing_to_one(weights).astype(np.float32)
    arguments = (similarity, Rows.of(vectors.tocsr()), Rows.of(vectors.T.tocsr()), lam, keep)

    def part(begin: int) -> tuple[np.ndarray, ...]:
        return _blended_rows(begin, min(begin + _ROWS_PER_TASK, size), *arguments)

    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(part, range(0, size, _ROWS_PER_TASK))
        lengths, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return Rows(np.cumsum([0, *lengths]), columns, values)


def _summing_to_one(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / matrix.sum(axis=1)) @ matrix


@njit(nogil=True, cache=True)
def _places(rows: Rows, threshold: float) -> np.ndarray:
    """Each edge's place among its row's, strongest first. What is no edge comes after all."""
    places = np.full(len(rows.values), 2**31 - 1, np.int32)
    for row in range(len(rows.starts) - 1):
        start, place = rows.starts[row], 0
        for entry in start + np.argsort(
            -rows.values[start : rows.starts[row + 1]], kind="mergesort"
        ):
            value = rows.values[entry]
            if value > 0 and value >= threshold and rows.columns[entry] != row:
                places[entry] = place
                place += 1
    return places


@njit(nogil=True, cache=True)
def _blended_rows(
    begin: int, end: int, similarity: Rows, vectors: Rows, inverted: Rows, lam: float, keep: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = len(similarity.starts) - 1
    overlap, original, seen = np.zeros(size), np.zeros(size), np.full(size, -1)
    touched, lengths = np.empty(size, np.int32), np.zeros(end - begin, np.int64)
    columns, values = [], []
    for row in range(begin, end):
        count = 0
        for entry in range(similarity.starts[row], similarity.starts[row + 1]):
            other = touched[count] = similarity.columns[entry]
            seen[other], overlap[other], original[other] = row, 0, similarity.values[entry]
            count += 1
        for entry in range(vectors.starts[row], vectors.starts[row + 1]):
            shared = vectors.columns[entry]
            for theirs in range(inverted.starts[shared], inverted.starts[shared + 1]):
                other = inverted.columns[theirs]
                if seen[other] != row:
                    seen[other], overlap[other], original[other], touched[count] = row, 0, 0, other
                    count += 1
                overlap[other] += min(vectors.values[entry], inverted.values[theirs])
        others = np.sort(touched[:count])
        blend = (1 - lam) * overlap[others] / (2 - overlap[others]) + lam * original[others]
        result = np.where(others == row, 1, blend).astype(np.float32)
        kept = np.flatnonzero(result > 0 if keep else result != 0)
        if keep:
            kept = np.sort(kept[np.argsort(-result[kept], kind="mergesort")[:keep]])
        lengths[row - begin] = len(kept)
        for index in kept:
            columns.append(others[index])
            values.append(result[index])
    return lengths, np.array(columns, np.int32), np.array(values, np.float32)


def mutual_graph(similarity: Rows, threshold: float, neighbours: int, threads: int) -> Rows:
    chosen = _places(similarity, float(threshold)) < (neighbours or 2**31 - 1)
    edges = similarity._replace(values=similarity.values.astype(float) * chosen).to_csr()
    graph = ((edges + edges.T) * (edges.sign() * edges.sign().T) / 2).tocsr()
    graph.sort_indices()
    return Rows.of(graph)


def is_symmetric(graph: Rows, with_weights: bool, threads: int) -> bool:
    matrix = (graph if with_weights else graph._replace(values=graph.values != 0)).to_csr()
    return (matrix != matrix.T).nnz == 0


@njit(nogil=True, cache=True)
def k_core(graph: Rows, k: int, threads: int) -> np.ndarray:
    degrees = np.zeros(len(graph.starts) - 1, np.int32)
    for node in range(len(degrees)):
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            degrees[node] += graph.values[entry] != 0 and graph.columns[entry] != node
    removed = list(np.flatnonzero(degrees < k))
    while removed:
        gone = removed.pop()
        for entry in range(graph.starts[gone], graph.starts[gone + 1]):
            other = graph.columns[entry]
            if graph.values[entry] != 0 and degrees[other] >= k:
                degrees[other] -= 1
                if degrees[other] < k:
                    removed.append(other)
    return degrees >= k


def chinese_whispers(graph: Rows, sweeps: int, seed: int, threads: int) -> np.ndarray:
    scale = 2.0 ** (31 - int(np.frexp(graph.values.max(initial=0))[1]))
    fixed_point = graph._replace(values=(graph.values.astype(float) * scale).astype(np.int64))
    fixed_point.values[(fixed_point.values == 0) & (graph.values > 0)] = 1
    labels = np.arange(len(graph.starts) - 1, dtype=np.int32)
    for sweep in range(sweeps):
        if not _sweep(fixed_point, sweep_order(len(labels), seed, sweep), labels):
            break
    _, first, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype(np.int32)[numbers]


def sweep_order(size: int, seed: int, sweep: int) -> np.ndarray:
    bits, key = max(size - 1, 0).bit_length(), _mix((_mix(seed) + sweep + 1) % 2**64)
    nodes = np.arange(2**bits, dtype=np.uint64)
    for shift in (0, 16, 32):
        nodes = (nodes * 0x9E3779B97F4A7C15 + (key >> shift)) & (2**bits - 1)
        nodes ^= nodes >> (bits // 2 + 1)
    return nodes[nodes < size].astype(np.int64)


def _mix(x: int) -> int:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


@njit(nogil=True, cache=True)
def _sweep(graph: Rows, order: np.ndarray, labels: np.ndarray) -> bool:
    sums, changed = np.zeros(len(labels), np.int64), False
    for node in order:
        best, most = labels[node], 0
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            if graph.values[entry] and graph.columns[entry] != node:
                label = labels[graph.columns[entry]]
                sums[label] += graph.values[entry]
                if sums[label] > most or (sums[label] == most and label < best):
                    best, most = label, sums[label]
        for entry in range(graph.starts[node], graph.starts[node + 1]):
            sums[labels[graph.columns[entry]]] = 0
        changed |= best != labels[node]
        labels[node] = best
    return changed
