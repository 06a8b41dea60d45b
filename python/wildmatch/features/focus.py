"""Where on the body the marks that tell individuals apart lie, and keypoints chosen by that.

DINOv2 describes one part of the body alike in every photo. So a linear function of its patches,
fitted to where a gallery's photos match, finds the flank or the head again in any other photo.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from wildmatch.cache import Arrays
from wildmatch.features.patches import as_grid, cells_at, directions, in_grid
from wildmatch.models.sift import KEYPOINTS
from wildmatch.parallel import one_thread_per_call

_RIDGE = 3e-3
_LEAST_WORTH = 0.02  # Of a patch on the animal, where its best patch has 1.


@dataclass(frozen=True, eq=False)
class Focus:
    slopes: np.ndarray
    offset: float

    @staticmethod
    def on(photos: Sequence[Arrays], places: Sequence[np.ndarray]) -> "Focus":
        """From each photo's patches, and the places in its box where its marks counted."""
        patches = np.concatenate([directions(photo) for photo in photos])
        counted = np.concatenate(
            [
                np.isin(one["cells"], cells_at(one, at))
                for one, at in zip(photos, places, strict=True)
            ]
        ).astype(np.float32)
        patches -= (mean := patches.mean(axis=0))
        with one_thread_per_call():
            spread = patches.T @ patches + _RIDGE * len(patches) * np.eye(len(mean))
            slopes = np.linalg.solve(spread, patches.T @ counted).astype(np.float32)
        return Focus(slopes, float(counted.mean() - mean @ slopes))

    def worth(self, photo: Arrays, places: np.ndarray) -> np.ndarray:
        """From 0 to 1, at (n, 2) fractions of the photo's box."""
        values = directions(photo) @ self.slopes + self.offset
        grid = as_grid(photo, (values / values.max(initial=1e-3)).clip(_LEAST_WORTH), 0)
        found = map_coordinates(grid, in_grid(photo, places).T[::-1] - 0.5, order=1, mode="nearest")
        return found.clip(_LEAST_WORTH / 2)

    def chosen(self, spare: Arrays, photo: Arrays) -> Arrays:
        """The best of a photo's keypoints, going by its patches."""
        # Depth keeps a little say, for an animal that is unlike those of the gallery.
        weights = (
            self.worth(photo, as_fractions(spare, spare["keypoints"])) * spare["weights"] ** 0.25
        )
        best = np.argsort(-weights, kind="stable")[:KEYPOINTS]
        kept = {name: spare[name][best] for name in ("descriptors", "keypoints")}
        return kept | {"weights": weights[best].astype("f4"), "dimensions": spare["dimensions"]}


def as_fractions(spare: Arrays, pixels: np.ndarray) -> np.ndarray:
    """Where pixels of a photo's view lie in its box."""
    return pixels @ spare["to_box"][:2, :2].T + spare["to_box"][:2, 2]
