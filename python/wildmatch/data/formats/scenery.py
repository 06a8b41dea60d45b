"""A tuft of grass or a stump that a detector takes for an animal, day after day."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from wildmatch.data.formats.exif import exif_date
from wildmatch.data.images import Animal, Unreadable, read_crop
from wildmatch.vectors import unit

_DAYS = 5
_SAME_PLACE = 0.8  # Intersection over union.
_SAME_LOOK = 0.9  # Correlation. Animals that pass the same spot do not also look the same.
_SIDE = 32


def is_scenery(files: pd.Series, boxes: pd.Series) -> pd.Series:
    """For boxes of x, y, width and height. A folder is taken for one camera."""
    found = pd.Series(False, files.index)
    for _, own in boxes.groupby(files.map(lambda file: file.parent), sort=False):
        for members in _in_one_place(np.stack(own.tolist())):
            rows = own.index[members]
            days = pd.Series([(taken := exif_date(file)) and taken.date() for file in files[rows]])
            if days.nunique() >= _DAYS:
                looks = np.stack([_look(files[row], boxes[row]) for row in rows])
                per_day = [looks[own_day] for own_day in days.groupby(days).indices.values()]
                alike = sum((looks @ day.T).max(axis=1) > _SAME_LOOK for day in per_day)
                found[rows] = alike >= _DAYS
    return found


def _in_one_place(boxes: np.ndarray) -> Iterator[np.ndarray]:
    rest = np.arange(len(boxes))
    while len(rest) >= _DAYS:
        starts, sizes = boxes[rest, :2], boxes[rest, 2:]
        ends = starts + sizes
        shared = (np.minimum(ends, ends[0]) - np.maximum(starts, starts[0])).clip(0).prod(axis=1)
        is_near = shared >= _SAME_PLACE * (sizes.prod(axis=1) + sizes[0].prod() - shared)
        is_near[0] = True
        if is_near.sum() >= _DAYS:
            yield rest[is_near]
        rest = rest[~is_near]


def _look(file: Path, box: np.ndarray) -> np.ndarray:
    with suppress(Unreadable):
        corners = tuple(np.r_[box[:2], box[:2] + box[2:]].tolist())
        pixels = read_crop(Animal(file, corners), _SIDE, use_mask=False).pixels
        grey = np.asarray(
            Image.fromarray(pixels).convert("L").resize((_SIDE, _SIDE)), float
        ).ravel()
        return unit(grey - grey.mean())
    return np.zeros(_SIDE**2)
