"""Local features of many photos, packed for the kernels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.errors import InputError
from wildmatch.ops.arrays import as_array, on_host
from wildmatch.ops.hardware import offered_backend
from wildmatch.storage import map_arrays, write_arrays

# csrc/matching/photo.h has the same four, and the reasons for them.
DESCRIPTOR_SCALE = 110
DIMENSION_STEP = 16
MAX_DIMENSIONS = 256
MAX_KEYPOINTS = 16384

_FORMAT = 1


class Features(NamedTuple):
    """The keypoints of one photo, or of several end to end."""

    descriptors: np.ndarray
    keypoints: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    """Made by `pack`, `Bank.load` or `Bank.join`. Joining and taking copy no features."""

    segments: tuple[Features, ...]
    spans: np.ndarray  # Per photo: its segment, its first row there, and its number of rows.
    dimensions: int  # 0 if the bank has no descriptor array to tell by.

    def __len__(self) -> int:
        return len(self.spans)

    def __repr__(self) -> str:
        return f"Bank({len(self)} photos, {self.dimensions} dimensions)"

    def __getitem__(self, photo: int) -> Features:
        """One photo's 8-bit descriptors, keypoints and weights."""
        segment, start, count = self.spans[photo]
        return Features(*(array[start : start + count] for array in self.segments[segment]))

    @property
    def counts(self) -> np.ndarray:
        """The number of keypoints in each photo."""
        return self.spans[:, 2].copy()

    def take(self, photos: ArrayLike) -> "Bank":
        """A bank of the photos at these indices."""
        indices = on_host(as_array(photos, "photos", "Give one list of indices"))
        spans = self.spans[indices if indices.size else []].reshape(-1, 3)
        return Bank(self.segments, spans, self.dimensions)

    def first(self, count: int) -> "Bank":
        """With only each photo's first keypoints."""
        spans = np.column_stack([self.spans[:, :2], self.spans[:, 2].clip(max=count)])
        return Bank(self.segments, spans, self.dimensions)

    def divided(self, counts: Sequence[int]) -> "Bank":
        """Its one photo as several, with so many keypoints each."""
        return _single_segment(self[0], np.array(counts, np.int64), self.dimensions)

    def trimmed(self) -> "Bank":
        """Without the segments that hold none of its photos."""
        used, places = np.unique(self.spans[:, 0], return_inverse=True)
        spans = np.column_stack([places, self.spans[:, 1:]])
        return Bank(tuple(self.segments[index] for index in used), spans, self.dimensions)

    @staticmethod
    def join(banks: Iterable["Bank"]) -> "Bank":
        """The photos of all the banks, in order."""
        banks = list(banks)
        dimensions = common_dimensions(banks)
        segments: list[Features] = []
        spans = [np.zeros((0, 3), np.int64)]
        for bank in banks:
            spans.append(bank.spans + np.array([len(segments), 0, 0]))
            segments += bank.segments if bank.dimensions else [_empty(0, dimensions)]
            if not bank.dimensions:
                spans[-1][:] = [len(segments) - 1, 0, 0]
        return Bank(tuple(segments), np.concatenate(spans), dimensions)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, which `Bank.load` maps into memory."""
        write_arrays(Path(path), bank_to_arrays(self), "bank", _FORMAT)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Bank":
        return bank_from_arrays(map_arrays(Path(path), "bank", _FORMAT))


def common_dimensions(banks: Iterable[Bank]) -> int:
    dimensions = {bank.dimensions for bank in banks} - {0}
    if len(dimensions) > 1:
        raise InputError(
            f"The banks' descriptors differ in dimensions: {sorted(dimensions)}. "
            "Describe all photos with one extractor."
        )
    return max(dimensions, default=0)


def narrowed(candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The photos that are candidates at all, and the candidates as places among those."""
    used = np.unique(candidates[candidates >= 0])
    return used, np.where(candidates >= 0, np.searchsorted(used, candidates), -1)


def padded(dimensions: int) -> int:
    return max(1, -(-dimensions // DIMENSION_STEP)) * DIMENSION_STEP


def bank_to_arrays(bank: Bank) -> dict[str, np.ndarray]:
    photos = [_empty(0, bank.dimensions), *(bank[photo] for photo in range(len(bank)))]
    joined = Features(*map(np.concatenate, zip(*photos, strict=True)))
    return {**joined._asdict(), "counts": bank.counts, "dimensions": np.array([bank.dimensions])}


def bank_from_arrays(arrays: Mapping[str, np.ndarray]) -> Bank:
    features = Features(*(arrays[name] for name in Features._fields))
    return _single_segment(features, arrays["counts"], int(arrays["dimensions"][0]))


def _single_segment(features: Features, counts: np.ndarray, dimensions: int) -> Bank:
    spans = np.stack([np.zeros_like(counts), np.cumsum(counts) - counts, counts], axis=1)
    return Bank((features,), spans, dimensions)


def _empty(rows: int, dimensions: int) -> Features:
    return Features(
        np.zeros((rows, padded(dimensions)), np.int8),
        np.zeros((rows, 2), np.float32),
        np.ones(rows, np.float32),
    )


def pack(
    descriptors: Sequence[ArrayLike],
    keypoints: Sequence[ArrayLike],
    weights: Sequence[ArrayLike] | None = None,
    mean: ArrayLike | None = None,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> Bank:
    """Centre descriptors on `mean`, normalise them and store them in 8 bits.

    Each photo has (n, d) descriptors, (n, 2) keypoints in pixels and (n,) weights; n may be 0.
    The bank is the same whichever back end is named.
    """
    if backend != "auto":
        offered_backend(backend, threads)
    for name, given in (("keypoints", keypoints), ("weights", weights)):
        if given is not None and len(given) != len(descriptors):
            raise InputError(
                f"There are descriptors for {len(descriptors)} photos but {name} for {len(given)}."
            )
    shapes = [
        tuple(as_array(d, f"Photo {i}: descriptors").shape) for i, d in enumerate(descriptors)
    ]
    for photo, shape in enumerate(shapes):
        if len(shape) != 2 and shape != (0,):
            raise InputError(f"Photo {photo}: descriptors must have shape (n, d), not {shape}.")
    counts = np.array([shape[0] for shape in shapes], np.int64)
    fullest = max(shapes, default=(0,))
    dimensions = fullest[1] if len(fullest) == 2 else 0
    if dimensions > MAX_DIMENSIONS or (counts.any() and not dimensions):
        raise InputError(f"Descriptors may have 1 to {MAX_DIMENSIONS} dimensions: {dimensions}.")
    if counts.max(initial=0) > MAX_KEYPOINTS:
        raise InputError(
            f"Photo {counts.argmax()} has {counts.max()} keypoints. Keep at most {MAX_KEYPOINTS}."
        )
    centre = 0 if mean is None or not dimensions else _checked(mean, (dimensions,), "mean")

    bank = _single_segment(_empty(counts.sum(), dimensions), counts, dimensions)
    for photo, count in enumerate(counts.tolist()):
        packed, label = bank[photo], f"Photo {photo}:"
        packed.keypoints[:] = _checked(keypoints[photo], (count, 2), f"{label} keypoints")
        if weights is not None:
            packed.weights[:] = _checked(weights[photo], (count,), f"{label} weights")
            if (packed.weights < 0).any():
                raise InputError(f"{label} weights must not be negative.")
        values = _checked(descriptors[photo], (count, dimensions), f"{label} descriptors")
        packed.descriptors[:, :dimensions] = _quantised(values.astype(np.float64) - centre)
    return bank


def _quantised(values: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]
    return np.rint(values * (DESCRIPTOR_SCALE / np.where(lengths > 0, lengths, 1)))


def _checked(values: ArrayLike, shape: tuple[int, ...], name: str) -> np.ndarray:
    array = as_array(on_host(values), name)
    if array.size == 0 and shape[0] == 0:
        return np.zeros(shape, np.float32)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must be real numbers, not {array.dtype}.")
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but there is a NaN or an infinity.")
    return array
