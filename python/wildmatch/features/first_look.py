"""DINOv2's look at a photo: an embedding, where the animal is, and the patches on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from wildmatch.cache import Arrays
from wildmatch.features.extractors import Embedding
from wildmatch.features.foreground import estimate, extent_of, padding_of
from wildmatch.features.patches import compact_patches
from wildmatch.features.views import Foreground, Subject
from wildmatch.io.images import Animal, Crop, filled, read_crop
from wildmatch.io.regions import Box
from wildmatch.models.dinov2 import Dinov2, Tokens
from wildmatch.vectors import unit

# A coarse grid costs far less. An animal that fills little of it gets a second, closer look.
_GRID, _CLOSER_GRID = 10, 14
_SIDE, _CLOSER_SIDE = 256, 320  # In pixels. A JPEG of twice the size or more decodes faster.
_SMALL = 0.8  # The share of the box's width and height that such an animal falls short of.
_CONTEXT = 0.08  # Around that extent, as a share of its size.
_MAP_SIDE = 48
_WHOLE = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class FirstLook(Embedding):
    """Every view rests on this, so a change to it raises `keys.REVISION`."""

    model: Dinov2
    activity = "Finding the animals"

    def read(self, subject: Subject, foreground: Foreground) -> tuple[Animal, Crop]:
        return subject.animal, read_crop(subject.animal, _SIDE, foreground.masks)

    def extract(self, views: Sequence[tuple[Animal, Crop]]) -> list[Arrays]:
        found = self.model.tokens([filled(crop.pixels, crop.mask) for _, crop in views], _GRID)
        return [self._arrays(*view, tokens) for view, tokens in zip(views, found, strict=True)]

    def _arrays(self, animal: Animal, crop: Crop, tokens: Tokens) -> Arrays:
        pixels, frame = crop.pixels, _WHOLE
        if crop.mask is not None:
            margin = np.ones((tokens.grid,) * 2, np.float32)
            inside = cv2.resize(1.0 * crop.mask, margin.shape, interpolation=cv2.INTER_AREA) > 0.3
        else:
            margin = estimate(tokens, padding_of(pixels, tokens.grid))
            if closer := _closer_frame(margin):
                pixels, frame = read_crop(animal, _CLOSER_SIDE, False, closer).pixels, closer
                (tokens,) = self.model.tokens([pixels], _CLOSER_GRID)
                margin = estimate(tokens, padding_of(pixels, tokens.grid))
            inside = margin > 0
        return {
            "embedding": unit(tokens.embedding),
            "estimate": margin if frame is _WHOLE else _over_the_box(margin, frame),
            **compact_patches(tokens.patches, inside, frame, pixels.shape[:2]),
        }


def _closer_frame(margin: np.ndarray) -> Box | None:
    corners = np.reshape(extent_of(margin), (2, 2))
    if (size := corners[1] - corners[0]).max() >= _SMALL:
        return None
    return tuple((corners + _CONTEXT * np.outer([-1, 1], size)).clip(0, 1).flat)


def _over_the_box(margin: np.ndarray, frame: Box) -> np.ndarray:
    corner, size = np.array(frame[:2]), np.subtract(frame[2:], frame[:2])
    step = _MAP_SIDE * size / len(margin)
    to_map = np.column_stack([np.diag(step), _MAP_SIDE * corner + step / 2 - 0.5])
    outside = -float(np.abs(margin).mean())
    return cv2.warpAffine(margin, to_map, (_MAP_SIDE,) * 2, borderValue=outside)
