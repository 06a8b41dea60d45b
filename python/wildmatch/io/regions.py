"""Boxes and masks: where the animal is in a photo."""

import ast
import json
import math
import re
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco

Box = tuple[float, float, float, float]  # left, top, right, bottom


def parse_box(cell: str) -> Box | None:
    """From `[x, y, width, height]`."""
    if cell.casefold() in ("", "[]", "na", "nan", "none"):
        return None
    try:
        x, y, width, height = map(float, re.split(r"[,;\s]+", cell.strip("[]() ")))
    except ValueError:
        raise ValueError("is not four numbers") from None
    if all(map(math.isnan, (x, y, width, height))):
        return None
    if not (math.isfinite(x + y + width + height) and width > 0 and height > 0):
        raise ValueError("has no area")
    if max(x, y, width, height) <= 1 and min(width, height) < 1:
        raise ValueError("is in fractions of the photo")
    return x, y, x + width, y + height


def is_inline_mask(cell: str) -> bool:
    return bool(re.match(r"""(b['"])?[{[]""", cell)) and cell.rstrip("'\"").endswith(("}", "]"))


def decode_mask(cell: str, size: tuple[int, int]) -> Image.Image:
    """From COCO RLE or polygons, for an upright photo of this size."""
    try:
        shape = _literal(cell)
        if isinstance(shape, list) and len(shape) == 1 and isinstance(shape[0], dict):
            (shape,) = shape  # pycocotools encodes a stack of masks as a list.
        return _from_runs(shape, size) if isinstance(shape, dict) else _from_polygons(shape, size)
    except (
        ValueError,
        TypeError,
        LookupError,
        SyntaxError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ValueError(f"its mask is not valid COCO RLE or polygons: {error}") from None


def encode_mask(inside: np.ndarray) -> str:
    runs = coco.encode(np.asfortranarray(inside, np.uint8))
    return json.dumps({"size": runs["size"], "counts": runs["counts"].decode()})


def _literal(cell: str) -> Any:
    # pandas writes a dictionary in Python's spelling, with single quotes and bytes.
    try:
        return json.loads(cell)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        shape = ast.literal_eval(cell)
    return _literal(shape.decode()) if isinstance(shape, bytes) else shape


def _text(counts: str | bytes) -> str:
    """pycocotools gives bytes, and `str` makes "b'...'" of them. No count holds a quote."""
    if isinstance(counts, str) and counts.startswith(("b'", 'b"')):
        body = counts[2:].removesuffix(counts[1])
        # A backslash is one of the digits, and Python doubles it.
        is_doubled = "\\" not in body.replace("\\\\", "")
        return body.replace("\\\\", "\\") if is_doubled else body
    return counts.decode() if isinstance(counts, bytes) else counts


def _from_runs(rle: dict[str, Any], size: tuple[int, int]) -> Image.Image:
    height, width = map(int, rle["size"])
    if not 0 < height * width <= 16 * size[0] * size[1] or min(height, width) < 1:
        raise ValueError(f"it is {width} x {height}, and the photo is {size[0]} x {size[1]}")
    counts = rle["counts"] if isinstance(rle["counts"], list) else _unpacked(_text(rle["counts"]))
    if sum(counts) != height * width or min(counts) < 0:
        raise ValueError("its runs do not add up to its size")
    values = (np.arange(len(counts)) % 2).astype(np.uint8)
    pixels = values.repeat(counts).reshape(width, height).T
    return Image.fromarray(np.ascontiguousarray(pixels) * np.uint8(255))


def _unpacked(text: str) -> list[int]:
    """pycocotools' own decoder writes past its memory when the text is damaged.

    A count is signed digits of 5 bits, lowest first. From the fourth on, it is a difference.
    """
    if not re.fullmatch(r"(?:[P-o]{0,7}[0-O])*", text):
        raise ValueError("its counts are damaged")
    counts: list[int] = []
    for word in re.findall(r"[P-o]*[0-O]", text):
        digits = [(ord(letter) - ord("0")) % 32 for letter in word]
        digits[-1] -= 32 * (digits[-1] >= 16)
        count = sum(digit * 32**place for place, digit in enumerate(digits))
        counts.append(count + (counts[-2] if len(counts) > 2 else 0))
    return counts


def _from_polygons(polygons: list[Any], size: tuple[int, int]) -> Image.Image:
    if not isinstance(polygons[0], list) or len(polygons[0]) == 2:
        polygons = [polygons]
    mask = Image.new("L", size)
    for polygon in polygons:
        points = np.array(polygon, float).reshape(-1, 2)
        if not np.isfinite(points).all():
            raise ValueError("a corner is not a number")
        ImageDraw.Draw(mask).polygon(points.clip(-1e6, 1e6).ravel().tolist(), 255)
    return mask
