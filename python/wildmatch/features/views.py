"""How a row of a table becomes the view that models see."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wildmatch.cache import Arrays
from wildmatch.data.images import Animal
from wildmatch.features.enhancement import ENHANCEMENTS
from wildmatch.features.foreground import View, mirrored, read_view, turned
from wildmatch.features.parts import Part
from wildmatch.models.dinov2 import Dinov2

Hashes = tuple[str, str | None]  # Of the photo's file, and of its mask's if that is one.


class Pose(NamedTuple):
    degrees: float = 0
    mirrored: bool = False


@dataclass(frozen=True, eq=False)
class Subject:
    """One animal in one frame, with what has been found out about its place."""

    animal: Animal
    hashes: Hashes
    estimate: np.ndarray | None = None  # As `foreground.estimate` gives it.
    patches: Arrays | None = None  # As `patches.compact_patches` gives them.
    pose: Pose = Pose()  # noqa: RUF009 (a tuple)


@dataclass(frozen=True)
class Foreground:
    """The given mask, else the estimator's, else the centre. Without `masks`, all of the box."""

    masks: bool = True
    estimator: Dinov2 | None = None
    enhance: str | None = None

    def view(self, subject: Subject, part: Part | None = None) -> View:
        if part and subject.patches:
            view = part.view(subject.animal, subject.patches, self.estimator)
        else:
            view = read_view(subject.animal, "auto" if self.masks else "none", subject.estimate)
        if self.enhance:
            view = replace(view, pixels=ENHANCEMENTS[self.enhance](view.pixels, view.depth))
        view = mirrored(view) if subject.pose.mirrored else view
        return turned(view, subject.pose.degrees) if subject.pose.degrees else view
