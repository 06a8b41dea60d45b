"""The frames of photos and clips, in the order in which each camera took them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from wildmatch.errors import require_extra
from wildmatch.io.clips import Clip, read_clip, read_stills
from wildmatch.io.columns import find_column
from wildmatch.io.images import GLANCE_SIDE, Animal, Unreadable, read_crop, read_glance, read_size
from wildmatch.io.paths import is_clip
from wildmatch.io.photos import Photos, column, locate
from wildmatch.io.regions import Box
from wildmatch.io.times import moments
from wildmatch.messages import progress
from wildmatch.parallel import stream_from_threads
from wildmatch.storage import content_hash

UNTIMED = -1  # The burst of a frame that has no time.
LEAST_SIDE = 640  # No trap camera takes smaller frames.
_PAUSE = pd.Timedelta("2min")  # A longer one ends a burst.
_PER_CLIP = 12


class Frame(NamedTuple):
    file: Path
    second: float | None  # Within a clip.


def read_glances(frames: Sequence[Frame]) -> Iterator[np.ndarray | Unreadable]:
    """Small and grey, as motion compares them."""
    for file, group in groupby(frames, lambda frame: frame.file):
        seconds: list[Any] = [frame.second for frame in group]
        try:
            if seconds[0] is None:
                yield from [read_glance(file)] * len(seconds)
            else:
                stills = read_stills(file, seconds, GLANCE_SIDE)
                yield from [cv2.cvtColor(one, cv2.COLOR_RGB2GRAY) for one in stills]
        except Unreadable as error:
            yield from [error] * len(seconds)


def read_part(frame: Frame, box: Box, side: int) -> np.ndarray:
    """`box` is in fractions. It is cut from as large a picture as `side` needs."""
    if frame.second is None:
        return read_crop(Animal(frame.file), side, False, box).pixels
    (pixels,) = read_stills(frame.file, [frame.second], None)
    corners = np.reshape(box, (2, 2)) * pixels.shape[1::-1]
    (left, top), (right, bottom) = corners[0].astype(int), np.ceil(corners[1]).astype(int)
    size = np.ceil(np.array([right - left, bottom - top]) * side / max(right - left, bottom - top))
    return cv2.resize(pixels[top:bottom, left:right], size.astype(int), None, 0, 0, cv2.INTER_AREA)


def cameras(photos: Photos) -> pd.Series:
    """Each row's station and camera. Where it names neither, its folder."""
    named = column(photos, "station") + "\x1f"
    if header := find_column(photos.table, "camera"):
        named += photos.table[header]
    folders = photos.table["path"].map(lambda path: path.replace("\\", "/").rpartition("/")[0])
    return named.where(named != "\x1f", folders)


def list_frames(photos: Photos, threads: int) -> tuple[pd.DataFrame, dict[int, str]]:
    """A row per frame, and why some rows of `photos` give none.

    `row` is the place in `photos`, `content` a hash of the pixels' source, and `view` is shared by
    one camera's frames of one size.
    """
    if photos.table["path"].map(is_clip).any():
        require_extra("av", "video", "Reading video clips")
    taken, has_time = moments(photos)
    times, camera = taken.where(has_time).tolist(), cameras(photos)
    listed, skipped = [], {}
    with progress("Listing frames", len(photos)) as advance:
        files: list[Any] = locate(photos)
        for row, found in enumerate(stream_from_threads(_inspect, files, threads)):
            advance(1)
            if isinstance(found, str):
                skipped[row] = found
                continue
            (digest, clip), file = found, files[row]
            seconds = [None]
            if is_clip(file.name):
                seconds = np.linspace(0, clip.seconds, 2 * _PER_CLIP + 1)[1::2].round(2).tolist()
            time = times[row] if pd.notna(times[row]) else clip.taken
            listed += [
                (row, Frame(file, second), digest + place, *clip.size, time)
                for place, second in enumerate(seconds)
            ]
    frames = pd.DataFrame(listed, columns=["row", "frame", "content", "width", "height", "taken"])
    rows = frames["row"].to_numpy(int)
    frames = frames.assign(
        taken=pd.to_datetime(frames["taken"]),
        camera=camera.to_numpy()[rows],
        encounter=column(photos, "encounter").to_numpy()[rows],
        path=photos.table["path"].to_numpy()[rows],
    )
    frames["view"] = frames.groupby(["camera", "width", "height"]).ngroup()
    frames = frames.sort_values(["view", "taken", "path"], kind="stable", ignore_index=True)
    return frames.assign(burst=_bursts(frames)), skipped


def _inspect(file: Path | None) -> tuple[int, Clip] | str:
    if file is None:
        return "the file is missing"
    try:
        clip = read_clip(file) if is_clip(file.name) else Clip(read_size(file), 0, None)
        return int(content_hash(file)[:15], 16), clip
    except (Unreadable, OSError) as error:
        return str(error)


def _bursts(frames: pd.DataFrame) -> np.ndarray:
    """By time; or else a named encounter, or a clip, is one burst."""
    of_clip = frames["path"].where(frames["path"].map(is_clip).astype(bool), "")
    name = frames["encounter"].where(frames["encounter"] != "", of_clip)
    is_timed = frames["taken"].notna()
    goes_on = (frames["taken"].diff() <= _PAUSE).where(is_timed, name == name.shift())
    numbers = (~goes_on.astype(bool) | (frames["view"].diff() != 0)).cumsum()
    return np.where(is_timed | (name != ""), numbers, UNTIMED)
