"""How a row of a table becomes the view that models see."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from wildmatch.cache import Arrays
from wildmatch.features.foreground import View, mirrored, read_view, turned
from wildmatch.features.parts import Part
from wildmatch.io.images import Animal
from wildmatch.models.dinov2 import Dinov2

Hashes = tuple[str, str | None]  # Of the photo's file, and of its mask's if that is one.


def _sharpened(pixels: np.ndarray, amount: float) -> np.ndarray:
    return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), 1.5), -amount, 0)


def _gamma(pixels: np.ndarray, power: float) -> np.ndarray:
    return cv2.LUT(pixels, np.rint(255 * np.linspace(0, 1, 256) ** power).astype(np.uint8))


def _lynx(pixels: np.ndarray, _: np.ndarray) -> np.ndarray:
    lab = cv2.cvtColor(_sharpened(pixels, 0.6), cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2, (8, 8)).apply(lab[..., 0])
    return cv2.bilateralFilter(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), 5, 30, 3)


def _salamander(pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
    return np.where(depth[..., None] > 0, _gamma(_sharpened(pixels, 1), 0.85), np.uint8(255))


def _turtle(pixels: np.ndarray, _: np.ndarray) -> np.ndarray:
    return _gamma(cv2.transform(pixels, np.diag([1.3, 1, 1])), 0.85)


ENHANCEMENTS = {"lynx": _lynx, "salamander": _salamander, "turtle": _turtle}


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


@dataclass(frozen=True)
class Framing:
    close_up: bool = False  # Only the thick of the body.
    level: bool = False  # The animal lies along the picture, with its head either way.
    part: Part | None = None

    @staticmethod
    def of(close_up: bool = False, level: bool = False, part: Any = None) -> "Framing":
        """From a tuned model, which holds a part as its mean and then its centres."""
        return Framing(close_up, level, None if part is None else Part(part[0], part[1:]))

    def view(self, subject: Subject, foreground: Foreground) -> View:
        view = foreground.view(subject, self.part)
        if self.part and subject.patches:
            view = replace(view, outline="estimated")
        if self.level and view.outline:
            spread = cv2.moments(view.depth)
            slope = np.arctan2(2 * spread["mu11"], spread["mu20"] - spread["mu02"]) / 2
            view = turned(view, np.degrees(slope))
        return _body(view) if self.close_up else view

    def both_ways(self, picture: np.ndarray) -> list[np.ndarray]:
        """The pictures whose embeddings are added, so that it is the same for either way."""
        return [picture, cv2.flip(picture, -1)] if self.level else [picture]


def _body(view: View) -> View:
    """It needs an outline."""
    spread = cv2.moments(view.depth**2)
    if not (view.outline and spread["m00"]):
        return view
    centre = spread["m10"] / spread["m00"], spread["m01"] / spread["m00"]
    size = [max(int(4 * (spread[axis] / spread["m00"]) ** 0.5), 8) for axis in ("mu20", "mu02")]
    pixels, depth = (cv2.getRectSubPix(layer, size, centre) for layer in (view.pixels, view.depth))
    return View(pixels, depth, view.outline)
