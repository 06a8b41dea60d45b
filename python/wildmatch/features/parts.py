"""Parts of the body, such as the head or the flank, found with no labels.

They are clusters of DINOv2's patches, which look alike on the same part of any individual.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.cache import Arrays
from wildmatch.data.images import Animal, read_crop
from wildmatch.features.foreground import View, depth_in
from wildmatch.features.patches import as_grid, directions, in_box
from wildmatch.vectors import unit

RADIUS = 72  # In pixels. A part is shown as large as a disc of this radius.
_PARTS = 6
_MAP_SIDE = 128
_RIM = 7  # In pixels. A patch is too coarse to follow the part's outline.
_BACKGROUND = -0.1  # The membership of a patch that is not on the animal.
_LEAST_RANGE = 0.15  # A faint part also takes in the patches that are this near to its best.


@dataclass(frozen=True, eq=False)
class Part:
    mean: np.ndarray  # Of all patches.
    centres: np.ndarray  # Of the clusters. The first is this part's.
    revision = 1

    @staticmethod
    def all_in(photos: Sequence[Arrays]) -> list["Part"]:
        """By k-means over the patches of some photos."""
        patches = unit(np.concatenate([one["patches"] for one in photos], dtype=np.float32))
        if len(patches) < _PARTS:
            return []
        mean, random = patches.mean(axis=0), np.random.default_rng(0)
        patches = unit(patches - mean)
        # One start may well split the flank and miss the head.
        fits = [_clusters(patches, random) for _ in range(4)]
        best = max(fits, key=lambda centres: (patches @ centres.T).max(axis=1).sum())
        return [Part(mean, np.roll(best, -first, axis=0)) for first in range(_PARTS)]

    def membership(self, photo: Arrays) -> np.ndarray:
        """A grid that is above 0 on the part."""
        alike = unit(directions(photo) - self.mean) @ self.centres.T
        return as_grid(photo, alike[:, 0] - alike[:, 1:].max(axis=1), _BACKGROUND)

    def view(self, animal: Animal, photo: Arrays) -> View:
        """Its strongest piece, read from the full-size photo, and of the same area in each."""
        shape = np.maximum(photo["shape"] * _MAP_SIDE // photo["shape"].max(), 1)
        grid = cv2.resize(self.membership(photo), shape[::-1].tolist(), None, 0, 0, cv2.INTER_CUBIC)
        pieces, count = ndimage.label(grid > np.clip(grid.max() - _LEAST_RANGE, _BACKGROUND / 2, 0))
        if not count:  # The part is out of sight.
            return View(
                np.zeros((RADIUS, RADIUS, 3), np.uint8), np.zeros((RADIUS, RADIUS), np.float32)
            )
        strengths = np.bincount(pieces.ravel(), (grid - grid.min()).ravel())[1:]
        piece = (pieces == 1 + strengths.argmax()).astype(np.uint8)

        zoom = RADIUS / np.sqrt(piece.sum() / np.pi)
        left, top, width, height = cv2.boundingRect(piece)
        pad = int(np.ceil(3 * _RIM / zoom))
        left, top, right, bottom = np.clip(
            [left - pad, top - pad, left + width + pad, top + height + pad], 0, [*shape[::-1]] * 2
        )
        box = left / shape[1], top / shape[0], right / shape[1], bottom / shape[0]
        side = round(zoom * max(right - left, bottom - top))
        pixels = read_crop(animal, side, within=in_box(photo, box)).pixels
        inside = cv2.resize(255 * piece[top:bottom, left:right], pixels.shape[1::-1])
        return View(pixels, depth_in(cv2.dilate(inside, np.ones((2 * _RIM + 1,) * 2)) > 127))


def _clusters(patches: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The centres of k-means++ on the unit sphere."""
    centres = random.choice(patches, 1)
    for _ in range(_PARTS - 1):
        odds = np.square(1.001 - (patches @ centres.T).max(axis=1), dtype=float)
        centres = np.vstack([centres, random.choice(patches, p=odds / odds.sum())])
    for _ in range(12):
        nearest = (patches @ centres.T).argmax(axis=1)
        centres = unit(np.eye(_PARTS, dtype=np.float32)[nearest].T @ patches)
    return centres
