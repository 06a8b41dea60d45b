"""Networks that need no weights."""

import cv2
import numpy as np

from wildmatch.models import dinov2


class ByColour(dinov2.Dinov2):
    """A patch is described by its colour."""

    def __init__(self):
        self.name = dinov2.NAME

    network, sha256, on_gpu = "none", "by colour", False

    def _cache_key(self):
        return self.sha256

    def tokens(self, pictures, grid=dinov2.GRID):
        colours = [cv2.resize(one, (grid, grid), interpolation=cv2.INTER_AREA) for one in pictures]
        patches = [one.reshape(-1, 3) / 1.0 for one in colours]
        return [dinov2.Tokens(np.ones(3, np.float32), one, np.ones(len(one))) for one in patches]
