"""Masks from a segmenter, prompted by each animal's box and the foreground estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.cache import Arrays
from wildmatch.data.images import Animal, Crop, read_crop, read_size, upright_box
from wildmatch.data.regions import Box, encode_mask
from wildmatch.features.extractors import Extractor, as_bytes
from wildmatch.features.foreground import enlarged, extent_of
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore, content_of
from wildmatch.features.views import Foreground, Hashes, Subject
from wildmatch.models import dinov2
from wildmatch.models.backbone_names import open_backbone
from wildmatch.models.segmenters import Segmenter

_CONTEXT = 0.1  # Around the box, as a share of its size.
_SPECK = 0.005  # Of the mask: smaller parts and holes go.

_Prompt = tuple[Crop, Box, np.ndarray | None]


def segment(
    store: FeatureStore,
    model: Segmenter,
    animals: Sequence[Animal],
    known: Mapping[int, Hashes] = {},
) -> FeatureSet:
    """The photos with the model's masks, as COCO RLE. One is empty where no animal was found."""
    photos = store.open([replace(one, mask=None) for one in animals], known=known)
    if model.needs_a_place:
        estimator = open_backbone(dinov2.NAME, model.device)
        assert isinstance(estimator, dinov2.Dinov2)
        photos = store.first_look(estimator, photos, estimate=True)
    photos, found = store.get_readable(Mask(model), photos)
    subjects = [
        Subject(replace(one.animal, mask=mask["bytes"].tobytes().decode()), one.hashes)
        for one, mask in zip(photos.subjects, found, strict=True)
    ]
    content = np.array(list(map(content_of, subjects)), np.int64)
    return FeatureSet(
        Foreground(), content, np.array(subjects, object), photos.rows, photos.skipped
    )


@dataclass(frozen=True)
class Mask(Extractor):
    model: Segmenter
    activity, per_shard = "Masking", 4

    def read(self, subject: Subject, foreground: Foreground) -> _Prompt:
        file, given = subject.animal.file, upright_box(subject.animal)
        size = np.array(read_size(file) * 2)
        frame = np.clip(given or (0, 0, *size[:2]), 0, size).reshape(2, 2)
        box, estimated = frame, None if subject.animal.theta else subject.estimate
        if estimated is not None and not given:
            box = frame[1] * np.reshape(extent_of(estimated), (2, 2))
        context = _CONTEXT * np.outer([-1, 1], box[1] - box[0])
        crop = read_crop(Animal(file, tuple((box + context).flat)), self.model.side, use_mask=False)
        corners, rough = np.reshape(crop.extent, (2, 2)), None
        if estimated is not None:
            part = (corners - frame[0]) / (frame[1] - frame[0])
            rough = enlarged(estimated, tuple(part.flat), crop.pixels.shape[:2])
        return crop, tuple(((box - corners[0]) * _scale(crop)).flat), rough

    def extract(self, views: Sequence[_Prompt]) -> list[Arrays]:
        masks = (
            _in_the_photo(_without_specks(self.model(crop.pixels, box, rough) > 0), crop)
            for crop, box, rough in views
        )
        return [as_bytes(encode_mask(mask).encode()) for mask in masks]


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
