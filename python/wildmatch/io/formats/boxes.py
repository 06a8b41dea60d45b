"""Boxes that a table gives in four columns."""

import json
from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED, find_column
from wildmatch.io.formats.translation import Translation
from wildmatch.io.images import Unreadable, read_size
from wildmatch.io.paths import Locator
from wildmatch.io.tables import numbers
from wildmatch.messages import counted, examples, log

_PREFIXES = ["bbox", "box", "bb", "roi", ""]
_CORNERS = ["xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom", "xtl ytl xbr ybr"]
_SIZES = ["x y w h", "x y width height", "left top width height"]
_SAMPLE = 5


def box_cell(box: np.ndarray) -> str:
    return json.dumps(np.rint(box).clip([0, 0, 1, 1]).astype(int).tolist())


def add_boxes(found: Translation) -> None:
    """Give it a `bbox`, if four of its columns hold one. It must have its `path`."""
    for prefix, names in product(_PREFIXES, _CORNERS + _SIZES):
        headers = [
            one for name in names.split() if (one := find_column(found.table, prefix + name))
        ]
        if len(headers) == 4 and (cells := _boxes(found, headers, prefix, names)) is not None:
            found.put("bbox", cells, " + ".join(headers))
            return


def _boxes(found: Translation, headers: list[str], prefix: str, names: str) -> pd.Series | None:
    """None if those columns seem to mean something else."""
    text = found.table[headers]
    is_blank = text.map(lambda cell: cell.casefold() in UNLABELLED | {"nan", "none"}).all(axis=1)
    boxes = text[~is_blank].apply(numbers).astype(float)
    if boxes.isna().any(axis=1).all():
        return None
    if names in _CORNERS:
        boxes[headers[2:]] -= boxes[headers[:2]].to_numpy()

    @cache
    def size(path: str, locator: Locator = Locator(found.root)) -> np.ndarray | None:  # noqa: B008
        with suppress(Unreadable):
            return np.array(read_size(file) * 2) if (file := locator.find(path)) else None
        return None

    paths, in_fractions = found.table["path"][boxes.index], not (boxes > 1.5).any(axis=None)
    if not prefix and names in _SIZES:
        # In fractions they may be YOLO's centres; or they are a map's x and y, and a photo's size.
        sample = zip(map(size, paths[:_SAMPLE]), boxes.to_numpy(), strict=False)
        misfits = [_is_no_box(box, sides) for sides, box in sample if sides is not None]
        if in_fractions or (misfits and all(misfits)) or (boxes > 100_000).any(axis=None):
            return None
    for row in boxes.index[~np.isfinite(boxes).all(axis=1)]:
        raise InputError(
            f"{found.source}, row {row}: {', '.join(headers)} are not four numbers. Correct them, "
            "or leave all four empty."
        )
    cells = pd.Series("", found.table.index, object)
    if not in_fractions:
        cells[boxes.index] = [
            f"[{', '.join(f'{n:.10g}' for n in box)}]" for box in boxes.to_numpy()
        ]
        return cells
    cells[boxes.index] = [
        "" if sides is None else box_cell(box * sides)
        for sides, box in zip(map(size, paths), boxes.to_numpy(), strict=True)
    ]
    if len(lost := paths[cells[boxes.index] == ""].unique()):
        log.warning(
            f"{found.source}: boxes in fractions need the photo's size, and "
            f"{counted(len(lost), 'photo')} cannot be read: {examples(lost)}. Check --root."
        )
    return cells


def _is_no_box(box: np.ndarray, sides: np.ndarray) -> bool:
    return bool((box[:2] >= sides[:2]).any() or (box[:2].any() and (box[2:] == sides[2:]).all()))
