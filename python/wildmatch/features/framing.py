"""What a global model is shown of an animal. Having few pixels, it gains by a closer view."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from wildmatch.features.foreground import View, turned
from wildmatch.features.parts import Part
from wildmatch.features.views import Foreground, Subject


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
