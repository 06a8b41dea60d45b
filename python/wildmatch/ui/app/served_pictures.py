"""The pictures that the app serves, by a photo's number."""

import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from wildmatch.errors import InputError, require_extra
from wildmatch.io.clips import read_clip, read_stills, write_still
from wildmatch.io.images import Animal, Unreadable, read_crop, read_size, upright_box
from wildmatch.io.paths import KEPT, PHOTO_SUFFIXES, STILLS, is_clip
from wildmatch.io.photos import Photos, animals
from wildmatch.io.regions import Box, parse_box
from wildmatch.storage import writing
from wildmatch.study.corrections import box_within
from wildmatch.study.matching import for_matching
from wildmatch.study.store.photo_rows import FRAME
from wildmatch.study.study import Study
from wildmatch.ui.report.pictures import jpeg

Size = Literal["small", "large", "frame"]
_SIDES = {"small": 360, "large": 2000, "frame": 2000}
_MARGIN = 0.08  # Of the box's longer side, since a detector often cuts off a tail or an ear.
_THUMBNAILS = ".thumbnails"
_QUALITY = 88
_MOST_BYTES = 200 * 2**20


class Pictures:
    """A photo that was dropped on the app has a number under 0, and lasts as long as the app."""

    def __init__(self, study: Study, scratch: Path) -> None:
        self._study, self._scratch, self._numbers = study, scratch, count(-1, -1)
        self._dropped: dict[int, dict[str, str]] = {}

    def table_of(self, photo: int) -> Photos:
        if photo in self._dropped:
            row = self._dropped[photo] | {"id": str(photo), "identity": ""}
            return Photos(pd.DataFrame([row], dtype=object), self._scratch, "The photo")
        with self._study.reading() as records:
            self.place_of(photo)
            return for_matching(records, self._study.pictures, [photo])

    def place_of(self, photo: int, sharpest: bool = False) -> Animal:
        """In its kept picture; or for the `sharpest`, in the original if that is there."""
        if photo in self._dropped:
            return animals(self.table_of(photo))[0]
        with self._study.reading() as records:
            if photo not in records.rows.cells:
                raise InputError(f"The study has no photo {photo}.")
            row, files = records.rows.cells[photo], records.files
            file, box = self._study.pictures.file(row[FRAME]), parse_box(row.get("bbox", ""))
        file = file if file and file.exists() else None
        if sharpest or not file:
            if not (seen := files.inspect([row[FRAME]])).lost:
                file = files.file(row[FRAME])
            elif not file:  # Another picture under its name would be taken for this animal.
                cause = "it has been replaced" if seen.replaced else "it is missing"
                raise InputError(f"{files.file(row[FRAME])} cannot be read: {cause}.")
        if is_clip(file.name):  # It was called empty.
            file = _middle_still(file, self._scratch / STILLS)
        return Animal(file, box, theta=float(row.get("theta") or 0) if box else 0)

    def jpeg(self, photo: int, size: Size) -> bytes:
        animal = self.place_of(photo, sharpest=size != "small")
        if size != "small" or animal.file.parent.name != KEPT:
            return _recently_made(animal, animal.file.stat().st_mtime_ns, size)
        name = hashlib.sha256(repr([animal.file.name, animal.box, animal.theta]).encode())
        if (kept := self._study.folder / _THUMBNAILS / f"{name.hexdigest()[:24]}.jpg").is_file():
            return kept.read_bytes()
        made = _made(animal, size)
        with suppress(OSError), writing(kept) as temporary:  # The study may be read-only.
            temporary.write_bytes(made)
        return made

    def extent(self, photo: int, size: Size) -> Box:
        return _extent(self.place_of(photo), size)

    def frame_of(self, photo: int) -> dict[str, Any]:
        return {
            "size": self.extent(photo, "frame")[2:],
            "box": upright_box(self.place_of(photo)),
        }

    async def receive(self, chunks: AsyncIterator[bytes], name: str) -> int:
        photo, suffix = next(self._numbers), Path(name).suffix.lower()
        file = self._scratch / f"{-photo}{suffix if suffix in PHOTO_SUFFIXES else '.jpg'}"
        try:
            with file.open("wb") as stream:
                async for chunk in chunks:
                    if stream.tell() + len(chunk) > _MOST_BYTES:
                        raise InputError(f"{name} is over the limit of 200 MB. Choose a photo.")
                    stream.write(chunk)
            with _reading(Path(name)):
                read_crop(Animal(file), _SIDES["small"])
        except BaseException:
            file.unlink(missing_ok=True)
            raise
        self._dropped[photo] = {"path": file.name}
        return photo

    def boxed(self, photo: int, box: list[float]) -> int:
        """A part of a dropped photo."""
        if photo not in self._dropped:
            raise InputError("That photo is no longer here. Drop it again.")
        cell = box_within(box, self.extent(photo, "frame")[2:])
        self._dropped[number := next(self._numbers)] = self._dropped[photo] | {"bbox": cell}
        return number


@lru_cache(1000)
def _middle_still(clip: Path, folder: Path) -> Path:
    require_extra("av", "video", "Reading video clips")
    with _reading(clip):
        (pixels,) = read_stills(clip, [read_clip(clip).seconds / 2], None)
    return write_still(pixels, folder)


def _extent(animal: Animal, size: Size) -> Box:
    """What the picture shows, in pixels of the frame. It is turned as the box is."""
    with _reading(animal.file):
        width, height = read_size(animal.file)
    if (box := animal.box) is None or size == "frame":
        return 0, 0, width, height
    if animal.theta:
        return box
    margin = _MARGIN * max(box[2] - box[0], box[3] - box[1]) * np.array([-1, -1, 1, 1])
    left, top, right, bottom = np.clip(box + margin, 0, [width, height] * 2).tolist()
    return left, top, right, bottom


def _made(animal: Animal, size: Size) -> bytes:
    left, top, right, bottom = box = _extent(animal, size)
    side = min(_SIDES[size], round(max(right - left, bottom - top)))
    with _reading(animal.file):
        shown = Animal(animal.file, box, theta=animal.theta * (size != "frame"))
        return jpeg(read_crop(shown, side, use_mask=False).pixels, _QUALITY)


@lru_cache(32)
def _recently_made(animal: Animal, _modified: int, size: Size) -> bytes:
    return _made(animal, size)


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (Unreadable, OSError) as error:
        raise InputError(
            f"{file} cannot be read: {getattr(error, 'strerror', None) or error}."
        ) from None
