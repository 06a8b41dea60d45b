"""The graph kernels: checks the arguments and calls a back end."""

import math
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from wildmatch.errors import InputError, require_whole_number
from wildmatch.ops.backends import choose_backend, extension
from wildmatch.ops.matrices import MAX_NODES, Rows, checked_rows, not_finite, square


def rerank(
    similarity: Any,
    k1: int = 20,
    k2: int = 6,
    lam: float = 0.3,
    keep: int | None = None,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> sparse.csr_array:
    """k-reciprocal re-ranking of a dense or sparse similarity matrix, whose diagonal counts as 1.

    `lam` is the share of the original similarity. `keep` leaves each row's best entries only.
    """
    kernels, threads = _kernels(backend, threads)
    if not isinstance(lam, Real) or not 0 <= lam <= 1:
        raise InputError(f"lam must be from 0 to 1, not {lam!r}.")
    most = 0 if keep is None else _count("keep", keep, 1)
    settings = _count("k1", k1, 1), _count("k2", k2, 1), float(lam), most
    matrix = square(similarity, "similarity")
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if sparse.issparse(matrix):
        matrix = checked_rows(matrix, "similarity", dtype)
    else:
        matrix = np.ascontiguousarray(matrix, dtype)
    try:
        result = Rows(*kernels.rerank(matrix, *settings, threads))
    except ValueError:  # A dense matrix is checked as it is read, which saves a pass.
        raise not_finite("similarity") from None
    if not np.isfinite(result.values).all():
        raise InputError("similarity has values far above 1. Scale it to run from 0 to 1.")
    return result.to_csr()


def mutual_graph(
    similarity: Any,
    threshold: float = 0,
    neighbours: int = 0,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> sparse.csr_array:
    """The edges that reach `threshold` and are among the `neighbours` strongest of both ends.

    With `neighbours=0` there is no such limit. An edge weighs the mean of its two entries.
    """
    kernels, threads = _kernels(backend, threads)
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(f"threshold must be a number, not {threshold!r}.")
    rows, most = checked_rows(similarity, "similarity"), _count("neighbours", neighbours, 0)
    return Rows(*kernels.mutual_graph(rows, np.float32(threshold), most, threads)).to_csr()


def k_core(graph: Any, k: int, *, backend: str = "auto", threads: int | None = None) -> np.ndarray:
    """Per node of a symmetric graph, whether it is in the k-core. Self-loops do not count."""
    kernels, threads = _kernels(backend, threads)
    rows = checked_rows(graph, "graph")
    if not kernels.is_symmetric(rows, False, threads):
        raise _not_symmetric()
    return kernels.k_core(rows, _count("k", k, 0), threads)


def chinese_whispers(
    graph: Any,
    iterations: int = 20,
    seed: int = 0,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> np.ndarray:
    """A cluster per node of a symmetric graph, numbered from 0. Self-loops do not count."""
    kernels, threads = _kernels(backend, threads)
    require_whole_number("seed", seed, 0)
    rows = checked_rows(graph, "graph")
    if rows.values.min(initial=0) < 0:
        raise InputError("graph must have no negative weight. Drop those edges first.")
    if not kernels.is_symmetric(rows, True, threads):
        matrix = rows.to_csr()
        if abs(matrix - matrix.T).max() > 1e-5 * rows.values.max():
            raise _not_symmetric()
        rows = Rows.of(matrix.maximum(matrix.T))  # They differ by rounding only.
    sweeps = _count("iterations", iterations, 0)
    return kernels.chinese_whispers(rows, sweeps, int(seed) % 2**64, threads)


def _kernels(backend: str, threads: int | None) -> tuple[Any, int]:
    chosen = choose_backend(backend, threads)
    native = chosen.name == "cpu"
    return extension() if native else import_module("wildmatch.ops.numba_graph"), chosen.threads


def _count(name: str, value: int, least: int) -> int:
    require_whole_number(name, value, least)
    return min(int(value), MAX_NODES)


def _not_symmetric() -> InputError:
    return InputError("graph must be symmetric. ops.mutual_graph makes one that is.")
