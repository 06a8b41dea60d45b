"""From a detector's boxes to a row per animal, without the stumps that it takes for animals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.clips import read_clip
from wildmatch.io.formats.boxes import box_cell
from wildmatch.io.formats.detector_json import Detection, Frames
from wildmatch.io.formats.exif import exif_date
from wildmatch.io.formats.translation import Translation, report_left_out
from wildmatch.io.images import Animal, Unreadable, read_crop, read_size
from wildmatch.io.paths import Locator, found_under, is_clip
from wildmatch.messages import counted, examples, log
from wildmatch.vectors import unit

_DAYS = 5
_SAME_PLACE = 0.8  # Intersection over union.
_SAME_LOOK = 0.9  # Correlation. Animals that pass the same spot do not also look the same.
_SIDE = 32

MIN_CONFIDENCE = 0.2
STAYS_PUT = "its box stays put over many days, so it is no animal"
_MISSING = "the file is missing"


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


class Animals(NamedTuple):
    rows: pd.DataFrame  # `frame` (its place), `bbox`, `confidence`, `species` and `clip_second`
    without: dict[int, str]  # Why a frame has none.
    unused: dict[str, int]  # Boxes, by the reason.


def animals_in(
    files: Sequence[Path | None], frames: Sequence[list[Detection] | str], min_confidence: float
) -> Animals:
    """The surest of each frame comes first."""
    listed, without, unused = [], {}, Counter[str]()
    for place, (file, found) in enumerate(zip(files, frames, strict=True)):
        try:
            if isinstance(found, str):
                raise Unreadable(found)
            kinds = ["faint" if one.confidence < min_confidence else one.kind for one in found]
            unused.update(kind for kind in kinds if kind != "animal")
            animals = [one for one, kind in zip(found, kinds, strict=True) if kind == "animal"]
            if not animals:
                raise Unreadable("no animal was detected")
            size = _size(file, animals)
        except Unreadable as reason:
            without[place] = str(reason)
            continue
        for one in sorted(animals, key=lambda one: -one.confidence):
            box = one.box if one.in_pixels else one.box * [*size, *size]
            second = "" if one.second is None else f"{one.second:.3f}"
            listed.append(
                (place, file, box, box_cell(box), f"{one.confidence:g}", one.species, second)
            )
    headers = ["frame", "file", "box", "bbox", "confidence", "species", "clip_second"]
    rows = pd.DataFrame(listed, columns=headers, dtype=object)
    if (still := is_scenery(rows["file"], rows["box"])).any():
        log.warning(
            f"No animal: {counted(still.sum(), 'box', 'boxes')} of scenery, which stays put over "
            f"many days, in {examples(rows['file'][still])}"
        )
        unused["scenery"] = int(still.sum())
        without |= dict.fromkeys({*rows["frame"][still]} - {*rows["frame"][~still]}, STAYS_PUT)
    return Animals(rows[~still].drop(columns=["file", "box"]), without, dict(unused))


def _size(file: Path | None, animals: list[Detection]) -> tuple[int, int]:
    if file is None:
        raise Unreadable(_MISSING)
    if not is_clip(file.name):
        return read_size(file)
    if any(one.second is None for one in animals):
        raise Unreadable("it is a video clip, and no frame number and frame rate are given")
    if find_spec("av") is None:
        raise Unreadable("a video clip needs the `video` extra")
    return read_clip(file).size


def as_translation(form: str, frames: Frames, path: Path, root: Path | None) -> Translation:
    root, listed = root or path.parent, pd.Series(list(frames), dtype=object)
    paths = found_under(root, listed, str(path))
    locator = Locator(root)
    files = [locator.find(one, in_subfolders=False) for one in paths]
    rows, without, unused = animals_in(files, list(frames.values()), MIN_CONFIDENCE)
    if rows.empty and _MISSING in without.values():
        raise InputError(
            f"The photos of {path}, such as {listed[0]}, are not in {root}, or several there have "
            "their name. Give their folder with --root."
        )
    reasons: dict[str, list[str]] = {}
    for place, reason in without.items():
        reasons.setdefault(reason, []).append(paths[place])
    counts = {f"{reason}: {examples(names, 1)}": len(names) for reason, names in reasons.items()}
    report_left_out(str(path), counts, rows.empty, "file")
    if unused:
        log.info(
            f"Boxes that are not used: {', '.join(f'{n:,} {why}' for why, n in unused.items())}."
        )
    table = rows.assign(path=paths.to_numpy()[rows["frame"].to_numpy(int)]).drop(columns="frame")
    table = table[["path", *(name for name in table if name != "path" and table[name].any())]]
    used = {"path": "each file", "bbox": "each detection", "species": "its class"}
    table = table.set_axis(range(1, len(table) + 1))
    return Translation(table, str(path), root, form, Account(used=used))
