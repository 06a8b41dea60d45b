"""Small pictures of an animal, or of one part of it, which are cheap to compare in many poses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wildmatch.cache import Arrays
from wildmatch.features.extractors import Extractor, keypoint_arrays
from wildmatch.features.foreground import View, scaled
from wildmatch.features.parts import Part
from wildmatch.features.views import Foreground, Subject
from wildmatch.models import sift
from wildmatch.ops.bank import Bank, Features, pack

_RADIUS = 72  # In pixels. An animal is shown as large as a disc of this radius.
_KEYPOINTS, _KEYPOINTS_OF_A_PART = 128, 192
_LIGHT_REACH = 10  # In pixels.


@dataclass(frozen=True)
class Miniature(Extractor):
    """In even light. Its area sets its scale, since that stays the same when an animal turns."""

    part: Part | None = None
    name, activity, revision = "miniature", "Making miniatures", 1

    def read(self, subject: Subject, foreground: Foreground) -> Arrays:
        view = foreground.view(subject, self.part)
        if not self.part:
            area = max(int(np.count_nonzero(view.depth)), 1)
            view = scaled(view, min(_RADIUS / np.sqrt(area / np.pi), 1))
        layers = 128 + sift.evened(view.pixels, _LIGHT_REACH), 255 * view.depth
        picture = np.rint(layers).clip(0, 255).astype(np.uint8)
        count = _KEYPOINTS_OF_A_PART if self.part else _KEYPOINTS
        return {"picture": picture, "count": np.array([count])}


@dataclass(frozen=True)
class MiniatureKeypoints(Miniature):
    revision = Miniature.revision + sift.Sift.revision

    def read(self, subject: Subject, foreground: Foreground) -> Arrays:
        return keypoint_arrays(in_poses(super().read(subject, foreground), [0]))[0]


def in_poses(miniature: Arrays, degrees: Sequence[float], scales: Sequence[float] = (1,)) -> Bank:
    """Its keypoints at each scale, and within that at each angle."""
    layers = miniature["picture"].astype(np.float32)
    found: list[Features] = []
    for scale in scales:
        view = scaled(View(layers[0], layers[1] / 255), scale)
        found += sift.at_angles(view.pixels, view.depth, miniature["count"].item(), degrees)
    # Many small photos take long to check one by one.
    whole = pack(*([np.concatenate(part)] for part in zip(*found, strict=True)))
    return whole.divided([len(one.weights) for one in found])
