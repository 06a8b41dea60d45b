"""Which flank each animal shows, and how much of its coat can be compared.

An animal whose head is to the right shows its right flank. Which end is the head is known roughly
for any species, and the way in which this one travels corrects that.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wildmatch.detection.finds import Find
from wildmatch.detection.verdicts import Verdict
from wildmatch.vectors import unit

_A_STEP = 0.1  # Of the frame's width. An animal that moves less across it has no direction.
_PRIOR = 4  # Bursts of travel that count for as much as head_end.txt.
_SIDE_ON = 0.35  # The cosine of a lean and the head end, from which a flank shows.
_END_ON = 0.5  # Of a side view's coat.
_ENOUGH_PIXELS = 200  # Across an animal.
_EDGES, _CUT_OFF = (0.02, 0.06), (0.7, 0.85)  # At the sides, and at the top or bottom.


class Sight(NamedTuple):
    flank: str  # "left", "right", or "" from the front, from behind, and in doubt.
    coat: float  # From 0 to 1.


def sights(verdicts: Sequence[Verdict], sizes: np.ndarray) -> list[list[Sight]]:
    """For each animal of each frame. `sizes` has the frames' widths and heights."""
    steps = _steps(verdicts)
    head_end = _head_end(verdicts, steps)

    def sight(animal: Find, step: float, size: np.ndarray) -> Sight:
        heading, coat = step, _in_view(animal, size)
        if animal.pose:
            heading = animal.pose.lean @ head_end
            coat *= animal.pose.clear * np.interp(abs(heading), (0, _SIDE_ON), (_END_ON, 1))
        return Sight("" if abs(heading) < _SIDE_ON else "right" if heading > 0 else "left", coat)

    return [
        [sight(animal, step, size) for animal in verdict.animals]
        for verdict, step, size in zip(verdicts, steps, sizes, strict=True)
    ]


def _steps(verdicts: Sequence[Verdict]) -> np.ndarray:
    """1 where a frame's only animal crosses to the right, -1 to the left, and otherwise 0."""
    steps = np.zeros(len(verdicts))
    for place, pair in enumerate(pairwise(verdicts)):
        if pair[0].burst == pair[1].burst is not None and all(len(v.animals) == 1 for v in pair):
            before, after = (np.array(v.animals[0].box) for v in pair)
            across, down = (after[:2] + after[2:] - before[:2] - before[2:]) / 2
            if abs(across) > max(_A_STEP, 2 * abs(down)):
                steps[place : place + 2] += np.sign(across)
    return np.sign(steps)


def _head_end(verdicts: Sequence[Verdict], steps: np.ndarray) -> np.ndarray:
    by_burst = defaultdict(list)
    for verdict, step in zip(verdicts, steps, strict=True):
        if step and (pose := verdict.animals[0].pose):
            by_burst[verdict.burst].append(step * pose.lean)
    known = _PRIOR * unit(np.loadtxt(Path(__file__).with_name("head_end.txt")).reshape(1, -1))
    return unit(known + sum(np.mean(leans, axis=0) for leans in by_burst.values()))[0]


def _in_view(animal: Find, size: np.ndarray) -> float:
    """Less for one that is small, or runs out of the frame. A caption may hide the edge."""
    first, last = np.reshape(animal.box, (2, 2))
    cuts = (np.stack([first, 1 - last]) < _EDGES).sum(axis=0)
    across = np.sqrt(animal.area * size.prod())
    return float(min(1, across / _ENOUGH_PIXELS) * np.power(_CUT_OFF, cuts).prod())
