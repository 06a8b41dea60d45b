"""Parts of the body, such as the head or the flank, found with no labels.

They are clusters of DINOv2's patches, which look alike on the same part of any individual.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.cache import Arrays
from wildmatch.features.foreground import View, depth_in, estimate, scaled
from wildmatch.features.patches import as_grid, directions, in_box
from wildmatch.io.images import Animal, read_crop
from wildmatch.models.dinov2 import Dinov2
from wildmatch.vectors import unit

RADIUS = 80  # In pixels. A part is shown as large as a disc of this radius.
_PARTS = 6
_MAP_SIDE = 128
_RIM = 5  # In pixels. A patch is too coarse to follow the part's outline.
_BACKGROUND = -0.1  # The membership of a patch that is not on the animal.
_LEAST_RANGE = 0.15  # A faint part also takes in the patches that are this near to its best.
_CLOSE_SIDE, _CLOSE_GRID = 384, 10
_SURELY_ANIMAL = 0.3  # Of the strongest patch of the foreground, from close up.


@dataclass(frozen=True, eq=False)
class Part:
    mean: np.ndarray  # Of all patches.
    centres: np.ndarray  # Of the clusters. The first is this part's.
    is_rough: bool = False  # Then it gets no closer look, which saves DINOv2's time.
    revision = 2

    @staticmethod
    def all_in(photos: Sequence[Arrays]) -> list["Part"]:
        """By k-means over the patches of some photos."""
        patches = np.concatenate([directions(one) for one in photos])
        if len(patches) < _PARTS:
            return []
        mean, random = patches.mean(axis=0), np.random.default_rng(0)
        patches = unit(patches - mean)
        # One start may well split the flank and miss the head.
        fits = [_clusters(patches, random) for _ in range(4)]
        best = max(fits, key=lambda centres: (patches @ centres.T).max(axis=1).sum())
        return [Part(mean, np.roll(best, -first, axis=0)) for first in range(_PARTS)]

    def view(self, animal: Animal, photo: Arrays, model: Dinov2 | None) -> View:
        """Its strongest piece, read from the full-size photo, and of the same area in each."""
        grid = as_grid(photo, self._membership(directions(photo)), _BACKGROUND)
        least = np.clip(grid.max() - _LEAST_RANGE, _BACKGROUND / 2, 0)
        if (piece := _strongest_piece(grid - least, photo["shape"])) is None:
            return View(  # The part is out of sight.
                np.zeros((RADIUS, RADIUS, 3), np.uint8), np.zeros((RADIUS, RADIUS), np.float32)
            )
        y, x = np.nonzero(piece)
        reach = max(len(x) ** 0.5, 0.6 * np.ptp(x), 0.6 * np.ptp(y), _MAP_SIDE / 10)
        corners = np.rint(np.add([x.mean(), y.mean()], [[-reach], [reach]]))
        corners = corners.clip(0, piece.shape[::-1]).astype(int)
        box = in_box(photo, corners / piece.shape[::-1])
        pixels = read_crop(animal, _CLOSE_SIDE, within=box).pixels
        closer = self._from_close_up(pixels, model) if model and not self.is_rough else None
        (left, top), (right, bottom) = corners
        return _framed(pixels, piece[top:bottom, left:right] if closer is None else closer)

    def _membership(self, patches: np.ndarray) -> np.ndarray:
        """Above 0 on the part."""
        alike = unit(patches - self.mean) @ self.centres.T
        return alike[:, 0] - alike[:, 1:].max(axis=1)

    def _from_close_up(self, pixels: np.ndarray, model: Dinov2) -> np.ndarray | None:
        """A small part is a patch or two of the whole animal, which hardly tells its size."""
        (tokens,) = model.tokens([pixels], _CLOSE_GRID)
        animal = estimate(tokens)
        own = self._membership(unit(tokens.patches)).reshape(animal.shape)
        own += max(-_BACKGROUND - own.max(), 0)
        both = np.minimum(own, animal - _SURELY_ANIMAL * animal.max())
        return _strongest_piece(both, np.array(pixels.shape[:2]))


def _strongest_piece(grid: np.ndarray, shape: np.ndarray) -> np.ndarray | None:
    """Of what is above 0, as a small mask for a picture of this shape."""
    size = np.maximum(shape * _MAP_SIDE // shape.max(), 1)[::-1].tolist()
    fine = cv2.resize(grid.astype(np.float32), size, None, 0, 0, cv2.INTER_CUBIC)
    pieces, count = ndimage.label(fine > 0)
    if not count:
        return None
    return pieces == 1 + np.bincount(pieces.ravel(), fine.ravel())[1:].argmax()


def _framed(pixels: np.ndarray, piece: np.ndarray) -> View:
    inside = cv2.resize(np.uint8(255) * piece, pixels.shape[1::-1])
    zoom = RADIUS / np.sqrt(inside.sum() / 255 / np.pi + 1)
    (left, top, width, height), pad = cv2.boundingRect(inside), round(4 * _RIM / zoom)
    kept = np.s_[max(top - pad, 0) : top + height + pad, max(left - pad, 0) : left + width + pad]
    view = scaled(View(pixels[kept], inside[kept]), zoom)
    return View(view.pixels, depth_in(cv2.dilate(view.depth, np.ones((2 * _RIM - 1,) * 2)) > 127))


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
