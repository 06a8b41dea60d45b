"""DINOv2's look at something that has moved: whether it is a thing of its own, and its outline.

Leaves in the wind and a shadow on a rock look like what is beside them. An animal does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage

from wildmatch.cache import Arrays, Cache, Job
from wildmatch.detection.finds import Find
from wildmatch.detection.frames import Frame, read_part
from wildmatch.io.images import Unreadable
from wildmatch.io.regions import Box, decode_mask, encode_mask
from wildmatch.keys import row_keys
from wildmatch.models.dinov2 import PATCH, Dinov2, Tokens
from wildmatch.ops.backends import Backend
from wildmatch.vectors import unit

_GRID, _MARGIN = 12, 0.15
_MOVED, _UNMOVED = 0.5, 0.2  # Shares of a patch.
_LEAST_SCENERY = 8  # Patches. With fewer, the thing fills the frame.
_STANDS_OUT = 0.33  # Cosine distance to the nearest patch of scenery.


class Look(NamedTuple):
    find: Find
    stands_out: bool
    kind: np.ndarray  # A unit vector, which is alike for things of one kind.
    lean: np.ndarray | None = None  # How its right end differs from its left.


@dataclass(frozen=True)
class _Looking(Job):
    model: Dinov2
    name, activity = "outlines", "Outlining what moves"
    revision = 1

    def __call__(
        self, task: tuple[Frame, Box, str, tuple[int, int]], backend: Backend
    ) -> list[Arrays | Exception]:
        frame, around, mask, size = task
        try:
            (tokens,) = self.model.tokens([read_part(frame, around, _GRID * PATCH * 5 // 4)], _GRID)
        except Unreadable as error:
            return [error]
        moved = np.array(decode_mask(mask, size)) > 0
        left, top, right, bottom = np.rint(np.multiply(around, moved.shape[::-1] * 2)).astype(int)
        part = moved[top:bottom, left:right]
        shares = cv2.resize(1.0 * part, (_GRID, _GRID), interpolation=cv2.INTER_AREA).ravel()
        patches, inside = unit(tokens.patches), shares >= _MOVED * shares.max()
        contrast, scenery = 1.0, shares < _UNMOVED
        if scenery.sum() >= _LEAST_SCENERY:
            nearest = (patches[inside] @ patches[scenery].T).max(axis=1)
            contrast = 1 - np.quantile(nearest, 0.25)
            margin = _margin(tokens, shares, scenery)
            if contrast >= _STANDS_OUT and (body := _body(margin, part)).any():
                inside = (margin.ravel() > 0) & inside | (margin.ravel() == margin.max())
                moved[:] = False
                moved[top:bottom, left:right] = body
        across = (np.arange(_GRID**2) % _GRID)[inside]
        x, y, width, height = cv2.boundingRect(moved.astype(np.uint8))
        return [
            {
                "box": np.divide([x, y, x + width, y + height], moved.shape[::-1] * 2, dtype="f4"),
                "mask": np.frombuffer(encode_mask(moved).encode(), np.uint8),
                "contrast": np.array([contrast], np.float32),
                "kind": unit((tokens.attention[inside] @ patches[inside])[None]).astype("f4")[0],
                "lean": unit(((across - across.mean()) @ patches[inside])[None]).astype("f4")[0],
            }
        ]


def _margin(tokens: Tokens, shares: np.ndarray, scenery: np.ndarray) -> np.ndarray:
    """Above 0 where a patch is more like what moved than like the scenery."""
    patches, weights = unit(tokens.patches), shares * tokens.attention
    for _ in range(3):
        likeness = patches @ unit((weights @ patches)[None])[0]
        # Part of the animal may have kept still.
        others = scenery & (likeness <= np.quantile(likeness[scenery], 0.75))
        margin = likeness - patches @ unit((others @ patches)[None])[0]
        weights = (margin > 0) * shares * np.sqrt(tokens.attention)
    return margin.reshape(_GRID, _GRID)


def _body(margin: np.ndarray, moved: np.ndarray) -> np.ndarray:
    inside = cv2.resize(margin, moved.shape[::-1], interpolation=cv2.INTER_CUBIC) > 0
    parts = ndimage.label(inside)[0]
    sizes = np.bincount(parts.ravel(), (inside & moved).ravel())
    return ndimage.binary_fill_holes(sizes[parts] > sizes.max() / 3)


def looks_at(
    frames: pd.DataFrame, finds: Sequence[Find], model: Dinov2, cache: Cache
) -> list[Look | str]:
    """`frames` has a row for each find. A text says why its frame cannot be read."""
    sizes = list(zip(frames["width"], frames["height"], strict=True))
    masks = (np.frombuffer(find.mask.encode(), np.uint8).astype(np.int64) for find in finds)
    boxes = [find.surroundings(size, _MARGIN) for find, size in zip(finds, sizes, strict=True)]
    entries = cache.get(
        _Looking(model),
        row_keys(frames[["content"]].to_numpy(np.int64), masks),
        lambda at: (frames["frame"].iloc[at[0]], boxes[at[0]], finds[at[0]].mask, sizes[at[0]]),
    )
    return [
        str(one)
        if isinstance(one, Exception)
        else Look(
            find._replace(box=one["box"].tolist(), mask=one["mask"].tobytes().decode()),
            bool(one["contrast"][0] >= _STANDS_OUT),
            one["kind"],
            one["lean"],
        )
        for find, one in zip(finds, entries, strict=True)
    ]
