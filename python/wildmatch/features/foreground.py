"""Where the animal is, and how deep inside it each pixel lies."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.io.images import Animal, read_crop
from wildmatch.io.regions import Box
from wildmatch.models.dinov2 import Tokens
from wildmatch.vectors import unit

SIDE = 512
_ESTIMATE_SIDE = 128
_LARGEST_ZOOM = 4
_STANDS_OUT = 1.5  # An animal gets this many times the attention that scenery gets.
_CUT_OUT = 0.35  # Patches with more padding than this are a cut-out's rim and limbs, not scenery.
_INFO_BAR = 0.08  # The share of a frame's height that a camera trap's caption may take.


@dataclass(frozen=True)
class View:
    """What the extractors see."""

    pixels: np.ndarray  # (height, width, 3) uint8, the longer side SIDE
    depth: np.ndarray  # (height, width) float32: 0 outside the animal, 1 at its thickest
    outline: Literal["given", "estimated"] | None = None
    # From its pixels to fractions of the box or photo, as a 3 x 3 matrix.
    to_box: np.ndarray = field(default_factory=lambda: np.eye(3))


def estimate(tokens: Tokens, padding: np.ndarray | None = None) -> np.ndarray:
    """(grid, grid), above 0 on the animal: two-means over the patches.

    It starts from what the model attends to against the border that it ignores. Starting from the
    centre instead loses an animal that stands to one side.
    """
    grid = tokens.grid
    offsets = np.abs(np.indices((grid, grid)).reshape(2, -1) - (grid - 1) / 2)
    salience = tokens.attention * np.exp(-(offsets**2).sum(axis=0) / (2 * (grid / 3.2) ** 2))
    on_border = offsets.max(axis=0) == offsets.max()
    ignored = on_border & (tokens.attention <= np.median(tokens.attention[on_border]))
    patches = unit(tokens.patches)
    margin = _two_means(patches, salience, ignored, np.ones(len(patches), bool))
    if padding is not None and (picture := margin > 0).any():
        # That only told the picture from its padding, unless the animal has been cut out.
        dull = picture & (tokens.attention <= np.quantile(tokens.attention[picture], 0.3))
        closer = _two_means(patches, salience * picture, dull, picture)
        animal, rest = picture & (closer > 0), picture & (closer <= 0)
        if animal.any() and rest.any() and padding[rest].mean() < _CUT_OUT:
            is_scenery = (
                tokens.attention[animal].mean() > _STANDS_OUT * tokens.attention[rest].mean()
            )
            margin = np.minimum(margin, closer) if is_scenery else margin
    inside = margin > 0

    parts, count = ndimage.label(inside.reshape(grid, grid), np.ones((3, 3)))
    if count == 0:
        return np.ones((grid, grid), np.float32)
    weight = np.bincount(parts.ravel(), salience * inside)
    stray = weight[parts.ravel()] < weight.max() / 3
    return np.where(stray, -np.abs(margin), margin).reshape(grid, grid).astype(np.float32)


def _two_means(
    patches: np.ndarray, inside: np.ndarray, outside: np.ndarray, among: np.ndarray
) -> np.ndarray:
    for _ in range(8):
        sides = unit(np.array([inside, outside], np.float32) @ patches)
        margin, before = patches @ (sides[0] - sides[1]), inside
        inside, outside = among & (margin > 0), among & (margin <= 0)
        if np.array_equal(inside, before):
            break
    return margin


def padding_of(pixels: np.ndarray, grid: int) -> np.ndarray | None:
    """Each patch's share of the flat colour that surrounds a turned picture, if there is one."""
    edge = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    colour = np.median(edge, axis=0)
    if (np.abs(edge - colour).max(axis=1) <= 1).mean() < 0.4:
        return None
    is_flat = cv2.inRange(pixels, colour - 1, colour + 1)
    return cv2.resize(is_flat, (grid, grid), interpolation=cv2.INTER_AREA).ravel() / 255


def read_view(animal: Animal, mask: str, estimated: np.ndarray | None = None) -> View:
    """Use the given mask, else the estimate, else the centre; with mask="none", all of it."""
    # Closing in on the animal brings it to a like size in every photo.
    left, top, right, bottom = extent = (0, 0, 1, 1) if estimated is None else extent_of(estimated)
    crop = read_crop(animal, SIDE, mask != "none", None if estimated is None else extent)
    height, width = shape = crop.pixels.shape[:2]
    to_box = np.diag([(right - left) / width, (bottom - top) / height, 1])
    to_box[:2, 2] = left, top
    if mask == "none":
        return View(crop.pixels, np.ones(shape, np.float32), None, to_box)
    if crop.mask is not None:
        return View(crop.pixels, depth_in(crop.mask), "given", to_box)
    if estimated is not None:
        # An estimate has no finer detail.
        inside = _without_holes(enlarged(estimated, extent, (-(-height // 4), -(-width // 4))))
        return View(crop.pixels, cv2.resize(depth_in(inside), (width, height)), "estimated", to_box)
    return View(crop.pixels, _central_depth(shape), None, to_box)


def mirrored(view: View) -> View:
    flip = [[-1, 0, view.depth.shape[1] - 1], [0, 1, 0], [0, 0, 1]]
    return View(cv2.flip(view.pixels, 1), cv2.flip(view.depth, 1), view.outline, view.to_box @ flip)


def scaled(view: View, scale: float) -> View:
    size = [max(1, round(scale * side)) for side in view.depth.shape[::-1]]
    pixels = view.pixels
    while pixels.shape[1] > 2 * size[0] and len(pixels) > 1:  # Far quicker than INTER_AREA.
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, len(pixels) // 2))
    pixels = cv2.resize(pixels, size, None, 0, 0, cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    return View(pixels, cv2.resize(view.depth, size))


def turned(view: View, degrees: float) -> View:
    """As if the camera had been turned. An outline is framed anew; else the scale is kept."""
    y, x = np.nonzero(view.depth[::4, ::4])
    if not len(x):
        return view
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)
    places = 4 * turn[:, :2] @ [x, y]
    first, last = places.min(axis=1), places.max(axis=1)
    extent = 1.05 * (last - first) + 4
    scale = SIDE / extent.max() if view.outline else 1
    size = np.rint(scale * extent).astype(int).tolist()
    turn[:, 2] = (extent - first - last) / 2
    pixels = cv2.warpAffine(view.pixels, scale * turn, size, borderMode=cv2.BORDER_REPLICATE)
    to_box = view.to_box @ np.linalg.inv([*(scale * turn), [0, 0, 1]])
    depth = cv2.warpAffine(view.depth, scale * turn, size, flags=cv2.INTER_NEAREST)
    return View(pixels, depth, view.outline, to_box)


def estimated_mask(estimated: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Over the whole box or photo."""
    return _without_holes(enlarged(estimated, (0, 0, 1, 1), shape))


def enlarged(estimated: np.ndarray, extent: Box, shape: tuple[int, ...]) -> np.ndarray:
    left, top, right, bottom = (len(estimated) * edge for edge in extent)
    step_x, step_y = (right - left) / shape[1], (bottom - top) / shape[0]
    to_grid = [[step_x, 0, left + step_x / 2 - 0.5], [0, step_y, top + step_y / 2 - 0.5]]
    margin = cv2.warpAffine(
        estimated,
        np.array(to_grid),
        shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return margin > 0


def extent_of(estimated: np.ndarray) -> Box:
    """In fractions of the box or photo, with a margin."""
    inside = enlarged(estimated, (0, 0, 1, 1), (_ESTIMATE_SIDE, _ESTIMATE_SIDE))
    if not inside.any():
        return 0, 0, 1, 1
    left, top, width, height = np.array(cv2.boundingRect(inside.astype(np.uint8))) / len(inside)
    x, y = left + width / 2, top + height / 2
    half_width, half_height = (max(1.05 * side, 1 / _LARGEST_ZOOM) / 2 for side in (width, height))
    return (
        max(x - half_width, 0),
        max(y - half_height, 0),
        min(x + half_width, 1),
        min(y + half_height, 1),
    )


def _without_holes(inside: np.ndarray) -> np.ndarray:
    canvas = np.pad(inside, 1).astype(np.uint8)
    cv2.floodFill(canvas, None, (0, 0), 2)
    return canvas[1:-1, 1:-1] != 2


def depth_in(inside: np.ndarray) -> np.ndarray:
    distance = cv2.distanceTransform(np.pad(inside, 1).astype(np.uint8), cv2.DIST_L2, 3)
    return distance[1:-1, 1:-1] / max(distance.max(), 1)


@lru_cache(8)  # Most collections have only a few shapes.
def _central_depth(shape: tuple[int, ...]) -> np.ndarray:
    y = np.linspace(-1, 1, shape[0], dtype=np.float32)[:, None] / (1 - 2 * _INFO_BAR)
    x = np.linspace(-1, 1, shape[1], dtype=np.float32)
    depth = (1 - np.hypot(x, y)).clip(0)
    depth.flags.writeable = False
    return depth
