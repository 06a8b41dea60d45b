"""The graph kernels: checks the arguments and calls a back end.

Each result is in the library, and on the device, of the matrix that was given.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from wildmatch.errors import InputError, require_whole_number
from wildmatch.ops import arrays
from wildmatch.ops.backends import choose_backend
from wildmatch.ops.graph_backends import MAX_NODES, CudaKernels, Kernels, Rows, not_finite


def rerank(
    similarity: Any,
    k1: int = 20,
    k2: int = 6,
    lam: float = 0.3,
    keep: int | None = None,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> Any:
    """k-reciprocal re-ranking of a dense or sparse similarity matrix, whose diagonal counts as 1.

    `lam` is the share of the original similarity. `keep` leaves each row's best entries only.
    """
    kernels = _kernels(backend, threads, similarity, "similarity")
    if not isinstance(lam, Real) or not 0 <= lam <= 1:
        raise InputError(f"lam must be from 0 to 1, not {lam!r}.")
    most = 0 if keep is None else _count("keep", keep, 1)
    settings = _count("k1", k1, 1), _count("k2", k2, 1), float(lam), most
    dtype = np.float32 if arrays.dtype_name(similarity) == "float32" else np.float64
    matrix = kernels.rows(dtype) if arrays.is_sparse(similarity) else kernels.dense(dtype)
    try:
        result = kernels.call("rerank", matrix, *settings)
    except ValueError:  # A dense matrix is checked as it is read, which saves a pass.
        raise not_finite("similarity") from None
    if not kernels.is_finite(result):
        raise InputError("similarity has values far above 1. Scale it to run from 0 to 1.")
    return kernels.matrix(result)


def mutual_graph(
    similarity: Any,
    threshold: float = 0,
    neighbours: int = 0,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> Any:
    """The edges that reach `threshold` and are among the `neighbours` strongest of both ends.

    With `neighbours=0` there is no such limit. An edge weighs the mean of its two entries.
    Similarities may be negative, unless a negative `threshold` would make edges of them.
    """
    kernels = _kernels(backend, threads, similarity, "similarity")
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(f"threshold must be a number, not {threshold!r}.")
    settings = np.float32(threshold), _count("neighbours", neighbours, 0)
    rows = kernels.rows(may_be_negative=float(threshold) >= 0)
    return kernels.matrix(kernels.call("mutual_graph", rows, *settings))


def k_core(graph: Any, k: int, *, backend: str = "auto", threads: int | None = None) -> Any:
    """Per node of a symmetric graph, whether it is in the k-core. Self-loops do not count."""
    kernels = _kernels(backend, threads, graph, "graph")
    rows = kernels.rows(may_be_negative=False)
    if not kernels.call("is_symmetric", rows, False):
        raise _not_symmetric()
    return kernels.array(kernels.call("k_core", rows, _count("k", k, 0)))


def chinese_whispers(
    graph: Any,
    iterations: int = 20,
    seed: int = 0,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> Any:
    """A cluster per node of a symmetric graph, numbered from 0. Self-loops do not count."""
    kernels = _kernels(backend, threads, graph, "graph")
    require_whole_number("seed", seed, 0)
    rows = kernels.rows(may_be_negative=False)
    if not kernels.call("is_symmetric", rows, True):
        matrix = kernels.rows_on_host().to_csr()
        if abs(matrix - matrix.T).max() > 1e-5 * matrix.max():
            raise _not_symmetric()
        rows = Rows.of(matrix.maximum(matrix.T))  # They differ by rounding only.
    settings = _count("iterations", iterations, 0), int(seed) % 2**64
    return kernels.array(kernels.call("chinese_whispers", rows, *settings))


def _kernels(backend: str, threads: int | None, matrix: Any, name: str) -> Kernels:
    chosen = choose_backend(backend, threads, matrix)
    return (CudaKernels if chosen.name == "cuda" else Kernels)(chosen, matrix, name)


def _count(name: str, value: int, least: int) -> int:
    require_whole_number(name, value, least)
    return min(int(value), MAX_NODES)


def _not_symmetric() -> InputError:
    return InputError("graph must be symmetric. ops.mutual_graph makes one that is.")
