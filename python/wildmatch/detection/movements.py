"""What moves in each frame of each camera."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import binary_fill_holes

from wildmatch.cache import Arrays, Cache, Job
from wildmatch.detection import motion
from wildmatch.detection.finds import Find
from wildmatch.detection.frames import UNTIMED, Frame, read_glances
from wildmatch.io.images import Unreadable
from wildmatch.io.regions import encode_mask
from wildmatch.keys import row_keys
from wildmatch.ops.backends import Backend

_STRETCH = 96  # Frames that are compared among themselves, and so held at once.
_ONE_BURST = 0.5  # The correlation of two frames in a row, where there are no times.
_MARGIN = 2  # Around a mask, in cells of a map.


class Movement(NamedTuple):
    likeness: float  # As in `motion.Change`.
    finds: list[Find]
    burst: int  # Within its stretch of frames.
    is_seen_again: bool  # As in `motion.Change`.


@dataclass(frozen=True)
class _Comparing(Job):
    name, activity, per_shard = "motion", "Comparing stretches of frames", 4
    revision = 3

    def __call__(self, task: tuple[list[Frame], np.ndarray], backend: Backend) -> list[Arrays]:
        frames, bursts = task
        textures, found = {}, dict[int, Any]()
        for place, pixels in enumerate(read_glances(frames)):
            if isinstance(pixels, Unreadable):
                found[place] = str(pixels)
            else:
                textures[place], shape = motion.Texture.of(pixels), pixels.shape
        if readable := list(textures.values()):
            bursts = _with_guessed_bursts(readable, bursts[list(textures)])
            changes = motion.changes(readable, bursts)
            for place, change, burst in zip(textures, changes, bursts.tolist(), strict=True):
                finds = finds_of(change, shape)
                found[place] = Movement(change.likeness, finds, burst, change.is_seen_again)
        text = json.dumps([found[place] for place in range(len(frames))])
        return [{"json": np.frombuffer(text.encode(), np.uint8)}]


def _with_guessed_bursts(frames: list[motion.Texture], bursts: np.ndarray) -> np.ndarray:
    starts = np.diff(bursts, prepend=bursts[0]) != 0
    for place in np.flatnonzero(bursts[1:] == UNTIMED) + 1:
        one, other = (frames[at].even.ravel() for at in (place - 1, place))
        starts[place] |= one @ other < _ONE_BURST * np.sqrt((one @ one) * (other @ other))
    return starts.cumsum()


def finds_of(change: motion.Change, shape: tuple[int, ...]) -> list[Find]:
    """`shape` is that of the picture that was compared."""
    return [
        Find(blob.box.tolist(), blob.strength, mask=_as_mask(blob.inside, shape))
        for blob in change.blobs
    ]


def _as_mask(inside: np.ndarray, shape: tuple[int, ...]) -> str:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _MARGIN + 1,) * 2)
    wider = binary_fill_holes(cv2.dilate(inside.astype(np.uint8), disc))
    return encode_mask(cv2.resize(wider.astype(np.float32), shape[1::-1]) > 0.5)


def movements(frames: pd.DataFrame, cache: Cache) -> list[Movement | str]:
    """For each of `list_frames`; or why it cannot be read. Its bursts are numbered anew."""
    distinct = frames.drop_duplicates(["view", "content"])  # A copy would hide what moved.
    stretches = [
        view.iloc[part]
        for _, view in distinct.groupby("view")
        for part in np.array_split(np.arange(len(view)), -(-len(view) // _STRETCH))
    ]
    stretches.sort(key=len, reverse=True)  # So that no thread is left with a long one at the end.
    # Counted from the stretch's start, so that further cameras leave its key as it is.
    bursts = [
        np.where(one["burst"] == UNTIMED, UNTIMED, pd.factorize(one["burst"])[0])
        for one in stretches
    ]
    keys = row_keys((one["content"].to_numpy() for one in stretches), bursts)
    entries: list[Any] = cache.get(
        _Comparing(), keys, lambda at: (stretches[at[0]]["frame"].tolist(), bursts[at[0]])
    )
    found: dict[tuple[int, int], Movement | str] = {}
    for number, (stretch, entry) in enumerate(zip(stretches, entries, strict=True)):
        names = zip(stretch["view"], stretch["content"], strict=True)
        for name, one in zip(names, json.loads(entry["json"].tobytes()), strict=True):
            found[name] = (
                one
                if isinstance(one, str)
                else Movement(
                    one[0], [Find(*f) for f in one[1]], number * _STRETCH + one[2], one[3]
                )
            )
    return [found[name] for name in zip(frames["view"], frames["content"], strict=True)]
