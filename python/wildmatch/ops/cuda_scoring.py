"""Pair scoring on a GPU. A bank stays there for as long as it lives, if there is room."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wildmatch.ops import arrays, cuda
from wildmatch.ops.bank import Bank, Features, bank_from_arrays, bank_to_arrays, narrowed, padded

_SHARE_OF_MEMORY = 0.5  # Of what is free. The networks and the kernels need the rest.

# By the device, and the id of a segment's descriptors.
_resident: dict[tuple[int, int], tuple[Any, ...]] = {}


def score_pairs(
    gpu: cuda.Gpu,
    queries: Bank,
    gallery: Bank,
    candidates: Any,
    groups: Any,
    mutual: bool,
    widths: Sequence[int],
) -> list[Any]:
    """On the GPU if `candidates` is. Raises MemoryError if one query's candidates do not fit."""

    def score(asked: Bank, photos: Bank, pairs: Any, groups: Any) -> list[Any]:
        banks = _on_gpu(gpu, asked), _on_gpu(gpu, photos), padded(asked.dimensions)
        indices = gpu.array(pairs, np.int64), gpu.array(groups, np.int64)
        found = cuda.extension().score_pairs(*banks, *indices, mutual, widths, gpu.place)
        return [gpu.for_caller(scores, pairs) for scores in found]

    if _lacking_bytes(gpu, queries, gallery) > _SHARE_OF_MEMORY * gpu.free_bytes():
        candidates, groups = arrays.on_host(candidates), arrays.on_host(groups)
        return _streamed(gpu, queries, gallery, candidates, groups, score)
    return score(queries, gallery, candidates, groups)


def _streamed(
    gpu: cuda.Gpu,
    queries: Bank,
    gallery: Bank,
    candidates: np.ndarray,
    groups: np.ndarray,
    score: Callable[..., list[np.ndarray]],
) -> list[np.ndarray]:
    """Sends some queries at a time, with only the photos that they are matched against."""
    per_keypoint, room = padded(gallery.dimensions) + 12, _SHARE_OF_MEMORY * gpu.free_bytes()
    parts, pending = [], [np.arange(len(queries))]
    while pending:
        rows = pending.pop()
        used, pairs = narrowed(candidates[rows])
        banks = queries.take(rows), gallery.take(used)
        if per_keypoint * sum(bank.counts.sum() for bank in banks) <= room:
            copies = (bank_from_arrays(bank_to_arrays(bank)) for bank in banks)
            parts.append(score(*copies, pairs, groups[used]))
        elif len(rows) > 1:
            pending += reversed(np.array_split(rows, 2))
        else:
            raise MemoryError("One query's candidates do not fit on the GPU.")
    return [np.concatenate(scores) for scores in zip(*parts, strict=True)]


def _key(gpu: cuda.Gpu, segment: Features) -> tuple[int, int]:
    return gpu.place.device, id(segment.descriptors)


def _lacking_bytes(gpu: cuda.Gpu, *banks: Bank) -> int:
    segments = {_key(gpu, s): s for bank in banks for s in bank.trimmed().segments}
    return sum(a.nbytes for key, s in segments.items() if key not in _resident for a in s)


def _on_gpu(gpu: cuda.Gpu, bank: Bank) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    bank = bank.trimmed()
    for segment in bank.segments:
        if (key := _key(gpu, segment)) not in _resident:
            _resident[key] = tuple(gpu.array(array, array.dtype) for array in segment)
            weakref.finalize(segment.descriptors, _resident.pop, key, None)
    return [_resident[_key(gpu, segment)] for segment in bank.segments], bank.spans
