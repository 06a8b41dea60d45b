"""Masks from a segmenter, prompted by each animal's box and the foreground estimate."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.data.images import Animal, Crop, read_crop, read_size
from wildmatch.data.regions import encode_mask
from wildmatch.features import foreground
from wildmatch.features.extraction import Extraction
from wildmatch.features.jobs import Source
from wildmatch.models import dinov2
from wildmatch.models.backbones import open_backbone
from wildmatch.models.segmenters import Segmenter

_CONTEXT = 0.1  # Around the box, as a share of its size.
_SPECK = 0.005  # Of the mask: smaller parts and holes go.
_BATCH = 4


class Segmented(NamedTuple):
    masks: dict[int, str]  # By row, as COCO RLE. A mask is empty where no animal was found.
    skipped: dict[int, str]
    computed: int


def segment(animals: Sequence[Animal], model: Segmenter, threads: int, strict: bool) -> Segmented:
    bare = [Animal(one.file, one.box) for one in animals]
    extraction = Extraction(bare, "auto", None, threads, strict)
    if model.needs_a_place:
        estimator = open_backbone(dinov2.NAME, model.device, threads)
        assert isinstance(estimator, dinov2.Dinov2)
        extraction.run_dinov2(estimator, embed=False)

    def make(source: Source, row: int) -> bytes:
        file, given = source.animals[row].file, source.animals[row].box
        size = np.array(read_size(file) * 2)
        frame = np.clip(given or (0, 0, *size[:2]), 0, size).reshape(2, 2)
        box, estimated = frame, source.estimates.get(row)
        if estimated is not None and not given:
            box = frame[1] * np.reshape(foreground.extent_of(estimated), (2, 2))
        context = _CONTEXT * np.outer([-1, 1], box[1] - box[0])
        crop = read_crop(Animal(file, tuple((box + context).flat)), model.side, use_mask=False)
        corners, rough = np.reshape(crop.extent, (2, 2)), None
        if estimated is not None:
            part = (corners - frame[0]) / (frame[1] - frame[0])
            rough = foreground.enlarged(estimated, tuple(part.flat), crop.pixels.shape[:2])
        logits = model(crop.pixels, tuple(((box - corners[0]) * _scale(crop)).flat), rough)
        return encode_mask(_in_the_photo(_without_specks(logits > 0), crop)).encode()

    records = extraction.records(
        extraction.readable, model.name, model.fingerprint, "Masking", make, batch=_BATCH
    )
    masks = {row: bytes(record).decode() for row, record in records.items()}
    return Segmented(masks, extraction.skipped, extraction.computed[model.name])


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
