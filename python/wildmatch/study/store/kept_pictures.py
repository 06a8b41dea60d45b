"""The copy of each frame that a study keeps, so that matching and review need no original.

A small file is kept as it is. Of a large one, the animals are kept sharp and the rest is reduced.
"""

import hashlib
import io
import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from wildmatch.io.images import (
    STANDS_FOR,
    Animal,
    Unreadable,
    read_crop,
    read_mask,
    read_size,
    upright_box,
)
from wildmatch.io.paths import KEPT
from wildmatch.io.regions import parse_box
from wildmatch.messages import progress
from wildmatch.parallel import stream_from_threads
from wildmatch.storage import writing
from wildmatch.study.store.photo_files import THREADS, Files
from wildmatch.study.store.photo_rows import FRAME, MASK_FRAME, Cells

_FRAME_SIDE, _ANIMAL_SIDE, _SCENERY_SIDE = 1600, 1024, 960  # In pixels.
_MARGIN = 0.12  # Of a box's longer side.
_SMALL_BYTES, _QUALITY = 2**20, 90
_AS_IT_IS = "whole"
_NAME = re.compile(r"(\w+)-(\w+)-(\d+)-([0-9a-f]{64})\.\w+")

Boxes = list[tuple[str, str]] | None  # Each animal's `bbox` and `theta`. None for a mask's file.


class Copy(NamedTuple):
    name: str
    made_for: str  # Its boxes.
    sha256: str


def frames_of(photos: Mapping[int, Cells]) -> dict[str, Boxes]:
    boxes = defaultdict(list)
    for row in photos.values():
        boxes[row[FRAME]].append((row.get("bbox", ""), row.get("theta", "")))
    masks = {row[MASK_FRAME]: None for row in photos.values() if row.get(MASK_FRAME)}
    return {**masks, **boxes}


class KeptPictures:
    def __init__(self, study: Path) -> None:
        self.folder = study.absolute() / KEPT
        self.copies: dict[str, Copy] = {}  # By frame.
        with suppress(OSError):
            for file in os.scandir(self.folder):
                found = _NAME.fullmatch(file.name)
                if found and int(found[3]) == file.stat().st_size:  # Or it was cut short.
                    self.copies[found[1]] = Copy(file.name, found[2], found[4])

    def file(self, frame: str) -> Path | None:
        return self.folder / self.copies[frame].name if frame in self.copies else None

    def holds(self, row: Cells) -> bool:
        return row[FRAME] in self.copies and (row.get(MASK_FRAME) or row[FRAME]) in self.copies

    def lacking(self, files: Files, frames: Mapping[str, Boxes]) -> list[str]:
        """Also those that are turned or boxed otherwise. The earlier copy serves meanwhile."""

        def is_due(frame: str) -> bool:
            made_for = self.copies[frame].made_for if frame in self.copies else None
            turn = files.fingerprints[frame].turn
            return made_for != _AS_IT_IS + turn and made_for != _key(frames[frame]) + turn

        return list(filter(is_due, frames))

    def make(self, files: Files, frames: Mapping[str, Boxes]) -> None:
        """Their files must be known to show what they did."""

        def make_one(frame: str) -> None:
            try:
                made_for, suffix, content = _copy_of(files.file(frame), frames[frame])
            except Unreadable:
                return
            self.keep(frame, made_for + files.fingerprints[frame].turn, suffix, content)

        with progress("Keeping pictures", len(frames)) as advance:
            for _ in stream_from_threads(make_one, frames, THREADS):
                advance(1)

    def take_from(self, study: Path, frames: Mapping[str, str]) -> None:
        """`frames` has the other study's key for each of ours."""
        other = KeptPictures(study)
        for own, theirs in frames.items():
            if own not in self.copies and (file := other.file(theirs)):
                self.keep(own, other.copies[theirs].made_for, file.suffix, file.read_bytes())

    def keep(self, frame: str, made_for: str, suffix: str, content: bytes) -> None:
        sha256, earlier = hashlib.sha256(content).hexdigest(), self.file(frame)
        name = f"{frame}-{made_for}-{len(content)}-{sha256}{suffix}"
        with writing(self.folder / name) as temporary:
            temporary.write_bytes(content)
        self.copies[frame] = Copy(name, made_for, sha256)
        with suppress(OSError):
            if earlier and earlier.name != name:
                earlier.unlink()


def _key(boxes: Boxes) -> str:
    return hashlib.sha256(repr(sorted(boxes or ())).encode()).hexdigest()[:8]


def _copy_of(file: Path, boxes: Boxes) -> tuple[str, str, bytes]:
    size = np.array(read_size(file))
    if boxes is None or (size.max() <= _FRAME_SIDE and file.stat().st_size <= _SMALL_BYTES):
        suffix = file.suffix.lower()
        return _AS_IT_IS, suffix if suffix[1:].isalnum() else ".jpg", file.read_bytes()
    animals = (Animal(file, parse_box(box), theta=float(theta or 0)) for box, theta in boxes)
    corners = [np.reshape(upright_box(one) or (0, 0, *size), (2, 2)) for one in animals]
    smallest = min(np.ptp(one, axis=0).max() for one in corners)
    side = round(size.max() * min(1, max(_FRAME_SIDE / size.max(), _ANIMAL_SIDE / smallest)))
    # A JPEG is quick to read at a half or a quarter, and what is left to do needs no averaging.
    unpacked = math.ceil(size.max() / 2 ** int(math.log2(size.max() / side)))
    sharp = _reduced(read_crop(Animal(file), unpacked, use_mask=False).pixels, side)

    pixels = cv2.resize(_reduced(sharp, min(side, _SCENERY_SIDE)), sharp.shape[1::-1])
    for box in corners:
        wider = box + _MARGIN * np.ptp(box, axis=0).max() * np.array([[-1], [1]])
        (left, top), (right, bottom) = np.rint(wider.clip(0, size) * side / size.max()).astype(int)
        pixels[top:bottom, left:right] = sharp[top:bottom, left:right]

    picture, exif, content = Image.fromarray(pixels), Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Software] = STANDS_FOR.format(*size)
    if alpha := read_mask(Animal(file)):
        picture.putalpha(alpha.resize(picture.size))
    picture.save(content, "PNG" if alpha else "JPEG", exif=exif, quality=_QUALITY)
    return _key(boxes), ".png" if alpha else ".jpg", content.getvalue()


def _reduced(pixels: np.ndarray, side: int) -> np.ndarray:
    """By a half at most in each step, so that no pixel is skipped."""
    while (now := max(pixels.shape[:2])) > side:
        size = np.multiply(pixels.shape[1::-1], max(side / now, 0.5)).round().clip(1)
        pixels = cv2.resize(pixels, size.astype(int).tolist())
    return pixels
