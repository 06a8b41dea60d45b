"""What each frame holds, going by its motion, by a network, or by both."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import binary_fill_holes

from wildmatch.cache import Arrays, Cache, Job
from wildmatch.detection import motion
from wildmatch.detection.frames import UNTIMED, Frame, read_frames
from wildmatch.io.images import Unreadable
from wildmatch.io.regions import encode_mask
from wildmatch.keys import row_keys
from wildmatch.models.detectors import ANIMAL, CATEGORIES, Detector
from wildmatch.ops.backends import Backend

_STRETCH = 96  # Frames that are compared among themselves, and so held at once.
_ONE_BURST = 0.5  # The correlation of two frames in a row, where there are no times.
_MARGIN = 2  # Around a mask, in cells of a map.

STILL, UNSEEN = "nothing moved", "no animal was detected"
UNJUDGED = "no other frame shows its scene, and no detector found an animal in it"
_MOVED, _STIRRED = 0.7, 0.55  # Strengths of a change. Between the two, a network is asked.
_SURELY_PEOPLE = 0.9  # Such a confidence overrules motion, from a network for everyday photos.


class Find(NamedTuple):
    box: Sequence[float]  # Left, top, right and bottom, in fractions of the frame.
    confidence: float
    category: int = ANIMAL
    mask: str = ""  # COCO text, of the whole frame.


class Movement(NamedTuple):
    likeness: float  # As in `motion.Change`.
    finds: list[Find]
    burst: int  # Within its stretch of frames.


@dataclass(frozen=True)
class _Comparing(Job):
    name, activity, per_shard = "motion", "Comparing stretches of frames", 4
    revision = 1

    def __call__(self, task: tuple[list[Frame], np.ndarray], backend: Backend) -> list[Arrays]:
        frames, bursts = task
        textures, found = {}, dict[int, Any]()
        for place, pixels in enumerate(read_frames(frames, motion.SIDE)):
            if isinstance(pixels, Unreadable):
                found[place] = str(pixels)
            else:
                textures[place], shape = motion.Texture.of(pixels), pixels.shape
        if readable := list(textures.values()):
            bursts = _with_guessed_bursts(readable, bursts[list(textures)])
            changes = motion.changes(readable, bursts)
            for place, change, burst in zip(textures, changes, bursts.tolist(), strict=True):
                finds = [
                    Find(blob.box.tolist(), blob.strength, mask=_mask(blob.inside, shape))
                    for blob in change.blobs
                ]
                found[place] = Movement(change.likeness, finds, burst)
        text = json.dumps([found[place] for place in range(len(frames))])
        return [{"json": np.frombuffer(text.encode(), np.uint8)}]


def _with_guessed_bursts(frames: list[motion.Texture], bursts: np.ndarray) -> np.ndarray:
    starts = np.diff(bursts, prepend=bursts[0]) != 0
    for place in np.flatnonzero(bursts[1:] == UNTIMED) + 1:
        one, other = (frames[at].even.ravel() for at in (place - 1, place))
        starts[place] |= one @ other < _ONE_BURST * np.sqrt((one @ one) * (other @ other))
    return starts.cumsum()


def _mask(inside: np.ndarray, shape: tuple[int, ...]) -> str:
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
                else Movement(one[0], [Find(*find) for find in one[1]], number * _STRETCH + one[2])
            )
    return [found[name] for name in zip(frames["view"], frames["content"], strict=True)]


@dataclass(frozen=True)
class _Recognising(Job):
    detector: Detector
    name, activity, threaded = "detections", "Running the detector", False

    def __call__(self, task: list[Frame], backend: Backend) -> list[Arrays | Exception]:
        return [
            one if isinstance(one, Unreadable) else {"finds": self.detector(one, backend.threads)}
            for one in read_frames(task, self.detector.side)
        ]


def recognitions(frames: pd.DataFrame, detector: Detector, cache: Cache) -> dict[int, Any]:
    """By the index of `frames`: its finds, or why it cannot be read."""
    entries = cache.get(
        _Recognising(detector),
        frames["content"].to_numpy(np.int64),
        lambda places: frames["frame"].iloc[places].tolist(),
        size=_STRETCH,
        apart=frames["row"].to_numpy(),
    )
    return {
        place: str(entry)
        if isinstance(entry, Exception)
        else [Find(one[:4], one[4], int(one[5])) for one in entry["finds"].tolist()]
        for place, entry in zip(frames.index, entries, strict=True)
    }


class Verdict(NamedTuple):
    animals: list[Find]
    reason: str = ""  # Why there are none.
    is_empty: bool = True  # Otherwise it is not known whether there are any.
    others: tuple[str, ...] = ()  # The category of each person and vehicle.


def by_network(finds: list[Find] | str, least: float) -> Verdict:
    if isinstance(finds, str):
        return Verdict([], finds, False)
    sure = [one for one in finds if one.confidence >= least]
    others = tuple(CATEGORIES[one.category] for one in sure if one.category != ANIMAL)
    animals = [one for one in sure if one.category == ANIMAL]
    return Verdict(animals, "" if animals else others[0] if others else UNSEEN, True, others)


def by_motion(movement: Movement | str) -> Verdict:
    if isinstance(movement, str):
        return Verdict([], movement, False)
    if not movement.likeness:
        return Verdict([], UNJUDGED, False)
    moved = [one for one in movement.finds if one.confidence >= _MOVED]
    return Verdict(moved, "" if moved else STILL)


def decide(
    frames: pd.DataFrame, cache: Cache, use_motion: bool, detector: Detector | None, least: float
) -> tuple[list[Verdict], list[Movement | str]]:
    """`least` is the confidence from which the detector's boxes count."""
    if detector and not use_motion:
        return [
            by_network(one, least) for one in recognitions(frames, detector, cache).values()
        ], []
    moved = movements(frames, cache)
    verdicts = list(map(by_motion, moved))
    if not detector:
        return verdicts, moved

    readable = {place: one for place, one in enumerate(moved) if not isinstance(one, str)}
    stirred = {
        place: finds
        for place, one in readable.items()
        if (finds := [find for find in one.finds if find.confidence >= _STIRRED])
    }
    lone = [place for place, one in readable.items() if not one.likeness]
    overruled = dict.fromkeys(stirred, UNSEEN)
    if not detector.knows_camera_traps:  # It misses many wild animals, so motion comes first.
        overruled = _with_people(frames, readable, verdicts, detector, cache)
    doubtful = [place for place in stirred if not verdicts[place].animals]
    asked = sorted({*lone, *doubtful, *overruled})
    for place, finds in recognitions(frames.iloc[asked], detector, cache).items():
        if place in stirred and not isinstance(finds, str):
            finds = [one for find in finds if (one := _moving(find, stirred[place]))]
        verdict = by_network(finds, least)
        if verdict.reason != UNSEEN or detector.knows_camera_traps:
            verdicts[place] = verdict
        elif place in overruled:
            verdicts[place] = Verdict([], overruled[place])
    return verdicts, moved


def _with_people(
    frames: pd.DataFrame,
    moved: dict[int, Movement],
    verdicts: list[Verdict],
    detector: Detector,
    cache: Cache,
) -> dict[int, str]:
    """The frames of bursts in which a person or vehicle moves. One frame stands for each burst."""
    areas = pd.Series(
        {p: area(found[0]) for p in moved if (found := verdicts[p].animals)}, dtype=float
    )
    bursts = np.array([moved[place].burst for place in areas.index], int)
    probes, people = sorted(areas.groupby(bursts).idxmax()), {}
    for place, finds in recognitions(frames.iloc[probes], detector, cache).items():
        if not isinstance(finds, str):
            moving = [find for find in finds if _moving(find, verdicts[place].animals)]
            if others := by_network(moving, _SURELY_PEOPLE).others:
                people[moved[place].burst] = others[0]
    return {
        p: people[burst] for p, burst in zip(areas.index, bursts, strict=True) if burst in people
    }


def _moving(find: Find, changes: list[Find]) -> Find | None:
    """It gains the mask of a change that fills its box. None if nothing changed there."""
    shared = [_shared_area(find, change) for change in changes]
    change = changes[int(np.argmax(shared))]
    if max(shared) < 0.3 * min(area(find), area(change)):
        return None
    return find._replace(mask=change.mask if max(shared) > 0.7 * area(find) else "")


def area(find: Find) -> float:
    left, top, right, bottom = find.box
    return (right - left) * (bottom - top)


def _shared_area(one: Find, other: Find) -> float:
    sides = np.minimum(one.box[2:], other.box[2:]) - np.maximum(one.box[:2], other.box[:2])
    return float(sides.clip(0).prod())
