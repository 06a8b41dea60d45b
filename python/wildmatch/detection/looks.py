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
from wildmatch.detection.finds import Find, Pose
from wildmatch.detection.frames import Frame, read_part
from wildmatch.io.images import Unreadable, logarithm
from wildmatch.io.regions import Box, decode_mask, encode_mask
from wildmatch.keys import row_keys
from wildmatch.models.dinov2 import PATCH, Dinov2, Tokens
from wildmatch.ops.backends import Backend
from wildmatch.vectors import unit

_GRID, _MARGIN = 12, 0.15
_MOVED, _UNMOVED = 0.5, 0.2  # Shares of a patch.
_LEAST_SCENERY = 8  # Patches. With fewer, the thing fills the frame.
_STANDS_OUT = 0.33  # Cosine distance to the nearest patch of scenery.
_LEAST_TEXTURE, _DARK, _BLOWN = 0.03**2, 30, 245
_OVAL_SIDE = 256


class Look(NamedTuple):
    find: Find
    stands_out: bool
    kind: np.ndarray  # A unit vector, which is alike for things of one kind.


@dataclass(frozen=True)
class _Looking(Job):
    model: Dinov2
    name, activity = "outlines", "Outlining what moves"
    revision = 2

    def __call__(
        self, task: tuple[Frame, Box, str, tuple[int, int]], backend: Backend
    ) -> list[Arrays | Exception]:
        frame, around, mask, size = task
        try:
            pixels = read_part(frame, around, _GRID * PATCH * 5 // 4)
        except Unreadable as error:
            return [error]
        (tokens,) = self.model.tokens([pixels], _GRID)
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
                "clear": np.array([_clear(pixels, moved[top:bottom, left:right])], np.float32),
                "kind": unit((tokens.attention[inside] @ patches[inside])[None]).astype("f4")[0],
                "lean": unit(((across - across.mean()) @ patches[inside])[None]).astype("f4")[0],
            }
        ]


def _clear(pixels: np.ndarray, inside: np.ndarray) -> float:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    fine, coarse = (cv2.GaussianBlur(logarithm(grey), (0, 0), sigma) for sigma in (1, 3))
    has_texture = cv2.GaussianBlur(np.square(fine - coarse), (0, 0), 5) > _LEAST_TEXTURE
    is_clear = has_texture & (grey > _DARK) & (grey < _BLOWN)
    return float(np.average(is_clear, weights=cv2.resize(1.0 * inside, grey.shape[::-1]) + 1e-6))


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


def _oval(box: Sequence[float], size: tuple[int, int]) -> str:
    """It stands in for the mask of a detector's box."""
    shape = np.ceil(np.multiply(size, _OVAL_SIDE / max(size))).astype(int)
    first, last = np.reshape(box, (2, 2)) * shape
    centre, axes = (first + last) // 2, np.ceil((last - first) / 2)
    inside = np.zeros(shape[::-1], np.uint8)
    cv2.ellipse(inside, centre.astype(int).tolist(), axes.astype(int).tolist(), 0, 0, 360, 1, -1)
    return encode_mask(inside)


def looks_at(
    frames: pd.DataFrame, finds: Sequence[Find], model: Dinov2, cache: Cache
) -> list[Look | str]:
    """`frames` has a row for each find. A text says why its frame cannot be read.

    A find gains its pose. One that has a mask also gets a closer one, and the box of that.
    """
    sizes = list(zip(frames["width"], frames["height"], strict=True))
    masks = [one.mask or _oval(one.box, size) for one, size in zip(finds, sizes, strict=True)]
    boxes = [find.surroundings(size, _MARGIN) for find, size in zip(finds, sizes, strict=True)]
    codes = (np.frombuffer(mask.encode(), np.uint8).astype(np.int64) for mask in masks)
    entries = cache.get(
        _Looking(model),
        row_keys(frames[["content"]].to_numpy(np.int64), codes),
        lambda at: (frames["frame"].iloc[at[0]], boxes[at[0]], masks[at[0]], sizes[at[0]]),
    )
    return [
        str(one) if isinstance(one, Exception) else _look(find, one)
        for find, one in zip(finds, entries, strict=True)
    ]


def _look(find: Find, seen: Arrays) -> Look:
    find = find._replace(pose=Pose(seen["lean"], float(seen["clear"][0])))
    if find.mask:
        find = find._replace(box=seen["box"].tolist(), mask=seen["mask"].tobytes().decode())
    return Look(find, bool(seen["contrast"][0] >= _STANDS_OUT), seen["kind"])


def with_poses(
    frames: pd.DataFrame, animals: Sequence[list[Find]], model: Dinov2, cache: Cache
) -> list[list[Find]]:
    """`animals` has those of each frame."""
    due = [(place, one) for place, own in enumerate(animals) for one in own if not one.pose]
    places, finds = [place for place, _ in due], [find for _, find in due]
    looks = zip(finds, looks_at(frames.iloc[places], finds, model, cache), strict=True)
    posed = iter([find if isinstance(look, str) else look.find for find, look in looks])
    return [[one if one.pose else next(posed) for one in own] for own in animals]
