"""Something that was found in a frame, and the geometry of its box."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wildmatch.io.formats.boxes import box_cell
from wildmatch.io.regions import Box
from wildmatch.models.detectors import ANIMAL

WHOLE = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Pose:
    """What a close look at an animal shows."""

    lean: np.ndarray  # A unit vector: how its right end differs from its left.
    clear: float  # The share of it that has texture, and is neither too dark nor too bright.


class Find(NamedTuple):
    box: Sequence[float]  # Left, top, right and bottom, in fractions of the frame.
    confidence: float
    category: int = ANIMAL
    mask: str = ""  # COCO text, of the whole frame.
    pose: Pose | None = None

    @property
    def area(self) -> float:
        left, top, right, bottom = self.box
        return (right - left) * (bottom - top)

    def cell(self, size: Sequence[int]) -> str:
        """As the column `bbox` has it, in a frame of this width and height."""
        first, last = np.reshape(self.box, (2, 2)) * size
        return box_cell(np.r_[first, last - first])

    def shared_area(self, other: "Find") -> float:
        sides = np.minimum(self.box[2:], other.box[2:]) - np.maximum(self.box[:2], other.box[:2])
        return float(sides.clip(0).prod())

    def overlap(self, other: "Find") -> float:
        """Intersection over union."""
        return (shared := self.shared_area(other)) / (self.area + other.area - shared)

    def surroundings(self, size: Sequence[int], margin: float) -> Box:
        """In a frame of this width and height. `margin` is a share of the box's longer side."""
        first, last = np.reshape(self.box, (2, 2))
        step = margin * ((last - first) * size).max() / np.array(size)
        return tuple(np.r_[first - step, last + step].clip(0, 1).round(4).tolist())
