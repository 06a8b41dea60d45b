"""Where on the body the marks that tell individuals apart lie, and keypoints chosen by that.

DINOv2 describes one part of the body alike in every photo. So a linear function of its patches,
fitted to where a gallery's photos match, finds the flank or the head again in any other photo.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from wildmatch.cache import Arrays
from wildmatch.models.dinov2 import GRID
from wildmatch.models.sift import KEYPOINTS
from wildmatch.parallel import one_thread_per_call
from wildmatch.vectors import unit

_RIDGE = 3e-3
_LEAST_WORTH = 0.02  # Of a patch on the animal, where its best patch has 1.


@dataclass(frozen=True, eq=False)
class Focus:
    slopes: np.ndarray
    offset: float

    @staticmethod
    def on(photos: Sequence[Arrays], places: Sequence[np.ndarray]) -> "Focus":
        """From each photo's patches, and the places in their grid where its marks counted."""
        patches = np.concatenate([_patches(photo) for photo in photos])
        counted = np.concatenate(
            [np.isin(one["cells"], _cells(at)) for one, at in zip(photos, places, strict=True)]
        ).astype(np.float32)
        patches -= (mean := patches.mean(axis=0))
        with one_thread_per_call():
            spread = patches.T @ patches + _RIDGE * len(patches) * np.eye(len(mean))
            slopes = np.linalg.solve(spread, patches.T @ counted).astype(np.float32)
        return Focus(slopes, float(counted.mean() - mean @ slopes))

    def worth(self, photo: Arrays, places: np.ndarray) -> np.ndarray:
        """From 0 to 1, at (n, 2) places in the grid of the photo's patches."""
        values, grid = _patches(photo) @ self.slopes + self.offset, np.zeros(GRID * GRID)
        grid[photo["cells"]] = (values / values.max(initial=1e-3)).clip(_LEAST_WORTH)
        found = map_coordinates(
            grid.reshape(GRID, -1), places.T[::-1] - 0.5, order=1, mode="nearest"
        )
        return found.clip(_LEAST_WORTH / 2)

    def chosen(self, spare: Arrays, photo: Arrays) -> Arrays:
        """The best of a photo's keypoints, going by its patches."""
        # Depth keeps a little say, for an animal that is unlike those of the gallery.
        weights = self.worth(photo, in_grid(spare, spare["keypoints"])) * spare["weights"] ** 0.25
        best = np.argsort(-weights, kind="stable")[:KEYPOINTS]
        kept = {name: spare[name][best] for name in ("descriptors", "keypoints")}
        return kept | {"weights": weights[best].astype("f4"), "dimensions": spare["dimensions"]}


def in_grid(spare: Arrays, pixels: np.ndarray) -> np.ndarray:
    """Where pixels of a photo's view lie in the grid of its patches."""
    return GRID * (pixels @ spare["to_box"][:2, :2].T + spare["to_box"][:2, 2])


def _patches(photo: Arrays) -> np.ndarray:
    return unit(photo["patches"].astype(np.float32))


def _cells(places: np.ndarray) -> np.ndarray:
    return places.astype(int).clip(0, GRID - 1) @ [1, GRID]
