"""Pair scoring on the processor, by the C++ extension or by numba."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wildmatch.ops import arrays
from wildmatch.ops.bank import Bank, padded
from wildmatch.ops.hardware import Backend, extension

_CORRESPONDENCE = np.dtype(
    [("pair", "i8"), ("query_keypoint", "i4"), ("gallery_keypoint", "i4"), ("score", "f4")],
    align=True,
)


def score_pairs(host: Backend, queries: Bank, gallery: Bank, *rest: Any) -> list[np.ndarray]:
    """`rest` is as in `cuda_scoring.score_pairs`."""
    return _call("score_pairs", host, queries, gallery, rest[:2], *rest[2:])


def find_correspondences(
    host: Backend, queries: Bank, gallery: Bank, candidates: Any, groups: Any
) -> np.ndarray:
    if not (queries.dimensions and gallery.dimensions):
        return np.zeros(0, _CORRESPONDENCE)
    terms = _call("find_correspondences", host, queries, gallery, (candidates, groups))
    return np.asarray(terms, _CORRESPONDENCE)


def _call(
    kernel: str, host: Backend, queries: Bank, gallery: Bank, indices: Sequence[Any], *settings: Any
) -> Any:
    arguments = [*(np.ascontiguousarray(arrays.on_host(a), np.int64) for a in indices), *settings]
    if host.name == "numba":
        from wildmatch.ops import numba_scoring

        return getattr(numba_scoring, kernel)(queries, gallery, *arguments, host.threads)
    banks = [(bank.segments, bank.spans) for bank in (queries, gallery)]
    return getattr(extension(), kernel)(
        *banks, padded(queries.dimensions), *arguments, host.instruction_set, host.threads
    )
