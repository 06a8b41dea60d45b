"""Masks from a segmenter, prompted by each animal's box or else by the foreground estimate."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.data.images import Animal, Crop, read_crop, read_size
from wildmatch.data.regions import Box, encode_mask
from wildmatch.features import foreground
from wildmatch.features.extraction import Extraction
from wildmatch.models import dinov2
from wildmatch.models.backbones import open_backbone
from wildmatch.models.segmenters import Segmenter

_CONTEXT = 0.1  # Around the box, as a share of its size.
_ESTIMATE_SIDE = 128
_SPECK = 0.005  # Of the mask: smaller parts and holes go.
_BATCH = 4


class Segmented(NamedTuple):
    masks: dict[int, str]  # By row, as COCO RLE. A mask is empty where no animal was found.
    skipped: dict[int, str]
    computed: int


def segment(animals: Sequence[Animal], model: Segmenter, threads: int, strict: bool) -> Segmented:
    estimating = model.needs_a_place and not all(one.box for one in animals)
    bare = [Animal(one.file, one.box) for one in animals]
    extraction = Extraction(bare, "auto", None, threads, strict)
    if estimating:
        estimator = open_backbone(dinov2.NAME, model.device, threads)
        assert isinstance(estimator, dinov2.Dinov2)
        extraction.run_dinov2(estimator, embed=False)

    def make(row: int) -> bytes:
        file, box, points = bare[row].file, bare[row].box, np.zeros((0, 2))
        if model.needs_a_place and not box:
            box, points = _place(extraction.estimates[row], read_size(file))
        crop = read_crop(Animal(file, box and _grown(box)), model.side, use_mask=False)
        corner, scale = np.array(crop.extent[:2]), _scale(crop)
        if box:
            corners = (np.reshape(box, (2, 2)) - corner) * scale
            box = tuple(corners.clip(0, crop.pixels.shape[1::-1]).ravel())
        logits = model(crop.pixels, box, (points - corner) * scale)
        return encode_mask(_in_the_photo(_without_specks(logits > 0), crop)).encode()

    records = extraction.records(
        extraction.readable, model.name, model.fingerprint, "Masking", make, batch=_BATCH
    )
    masks = {row: bytes(record).decode() for row, record in records.items()}
    return Segmented(masks, extraction.skipped, extraction.computed[model.name])


def _place(estimated: np.ndarray, size: tuple[int, int]) -> tuple[Box, np.ndarray]:
    """The estimate's box, and its deepest point."""
    inside = foreground.estimated_mask(estimated, (_ESTIMATE_SIDE, _ESTIMATE_SIDE))
    y, x = np.unravel_index(foreground.depth_of(inside).argmax(), inside.shape)
    box = tuple(np.multiply(foreground.extent_of(inside), [*size, *size]))
    return box, (np.array([[x, y]]) + 0.5) / _ESTIMATE_SIDE * size


def _grown(box: Box) -> Box:
    left, top, right, bottom = box
    across, down = _CONTEXT * (right - left), _CONTEXT * (bottom - top)
    return left - across, top - down, right + across, bottom + down


def _scale(crop: Crop) -> np.ndarray:
    return np.divide(crop.pixels.shape[1::-1], np.subtract(crop.extent[2:], crop.extent[:2]))


def _without_specks(inside: np.ndarray) -> np.ndarray:
    least = _SPECK * inside.sum()
    for _ in ("parts", "holes"):
        parts = ndimage.label(inside)[0]
        inside = ~(inside & (np.bincount(parts.ravel()) >= least)[parts])
    return inside


def _in_the_photo(inside: np.ndarray, crop: Crop) -> np.ndarray:
    """At the crop's resolution, or the photo's if that is lower."""
    scale = _scale(crop)
    size = np.rint(np.multiply(crop.photo_size, min(scale.max(), 1))).clip(1).astype(int)
    step = scale * crop.photo_size / size
    to_crop = np.column_stack([np.diag(step), step / 2 - 0.5 - scale * crop.extent[:2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(inside.astype(np.float32), to_crop, size.tolist(), flags=flags) >= 0.5
