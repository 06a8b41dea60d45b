"""What each frame holds. Motion proposes, DINOv2 tells things from weather, and a detector names.

The detector is slow, so its answer for one thing stands for all of that kind in the burst.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import pandas as pd

from wildmatch.cache import Cache
from wildmatch.detection.finds import WHOLE, Find
from wildmatch.detection.looks import Look, looks_at, with_poses
from wildmatch.detection.movements import Movement, movements
from wildmatch.detection.networks import Networks, recognitions
from wildmatch.io.people import MAYBE, UNCHECKED
from wildmatch.models.detectors import ANIMAL, CATEGORIES, PERSON, Detector

STILL, UNSEEN, WEATHER = "nothing moved", "no animal was detected", "only the scenery moved"
UNJUDGED = "no other frame shows its scene, and no detector found an animal in it"
_MOVED, _STIRRED = 0.7, 0.45  # Strengths of a change.
_ONE_KIND = 0.6  # The cosine of two `Look.kind`s.
_MARGIN, _TRIES = 0.25, 2  # Around what a detector is shown, and at a thing that it cannot name.
# From the first confidence a person overrules motion, and from the second a picture is withheld.
_SURELY_PEOPLE, _MAYBE_PEOPLE = 0.9, 0.2


@dataclass
class Verdict:
    animals: list[Find] = field(default_factory=list)
    reason: str = ""  # Why there are none.
    is_empty: bool = True  # Otherwise it is not known whether there are any.
    others: tuple[str, ...] = ()  # The category of each person and vehicle.
    people: str = ""  # As the column `may_show_people` has it.
    burst: int | None = None  # If it is from a fixed camera.


@dataclass(eq=False)
class _Thing:
    """It has moved."""

    place: int  # Of its frame.
    look: Look
    named: list[Find] = field(default_factory=list)  # What the detector takes it for.
    doubted: int = 0  # How often the detector saw nothing in it, or in one of its kind.
    is_due: bool = True

    def is_like(self, other: "_Thing") -> bool:
        return bool(self.look.kind @ other.look.kind > _ONE_KIND)


def by_network(finds: list[Find] | str, least: float) -> Verdict:
    if isinstance(finds, str):
        return Verdict([], finds, False)
    verdict = _holding([one for one in finds if one.confidence >= least], UNSEEN)
    verdict.people = _people_in(finds, least)
    return verdict


def _holding(finds: list[Find], otherwise: str) -> Verdict:
    others = tuple(CATEGORIES[one.category] for one in finds if one.category != ANIMAL)
    animals = [one for one in finds if one.category == ANIMAL]
    return Verdict(animals, "" if animals else others[0] if others else otherwise, True, others)


def _people_in(finds: list[Find], least: float) -> str:
    """A vehicle may hold some."""
    needed = {ANIMAL: np.inf, PERSON: min(least, _MAYBE_PEOPLE)}
    return MAYBE * any(one.confidence >= needed.get(one.category, least) for one in finds)


def decide(
    frames: pd.DataFrame, cache: Cache, networks: Networks, least: float | None = None
) -> list[Verdict]:
    """For each of `list_frames`. `least` is the confidence from which a detector's boxes count."""
    detector = networks.detector
    least = least if least is not None else detector.sure if detector else 0
    if detector and not networks.use_motion:
        return [by_network(one, least) for one in recognitions(frames, detector, cache)]
    moved = movements(frames, cache)
    bursts = _things_by_burst(frames, moved, networks, cache)
    with_people = _name(frames, bursts, detector, least, cache) if detector else set()
    held = defaultdict(list)
    for things in bursts.values():
        for thing in _believed(things, bool(detector and detector.knows_camera_traps)):
            held[thing.place].append(thing)
    verdicts = [_by_motion(one, held[place]) for place, one in enumerate(moved)]
    if detector:
        _search_the_still(frames, moved, verdicts, detector, least, cache)
    if networks.outliner:
        posed = with_poses(frames, [one.animals for one in verdicts], networks.outliner, cache)
        verdicts = [replace(one, animals=own) for one, own in zip(verdicts, posed, strict=True)]
    with_people |= {one.burst for one in verdicts if one.people and one.burst is not None}
    for verdict in verdicts:
        if verdict.burst in with_people:
            verdict.people = MAYBE
        elif networks.lacks_detector and verdict.reason != STILL:
            verdict.people = UNCHECKED
    return verdicts


def _things_by_burst(
    frames: pd.DataFrame, moved: list[Movement | str], networks: Networks, cache: Cache
) -> dict[int, list[_Thing]]:
    """A frame that turns out to be unreadable gets the reason in `moved`."""
    places = [p for p, one in enumerate(moved) if not isinstance(one, str) for _ in one.finds]
    finds = [find for one in moved if not isinstance(one, str) for find in one.finds]
    looks: list[Look | str] = [Look(one, one.confidence >= _STIRRED, np.ones(1)) for one in finds]
    if networks.outliner and finds:
        looks = looks_at(frames.iloc[places], finds, networks.outliner, cache)
    bursts = defaultdict(list)
    for place, look in zip(places, looks, strict=True):
        if isinstance(look, str):
            moved[place] = look
        elif isinstance(movement := moved[place], Movement) and (
            look.stands_out or look.find.confidence >= _MOVED
        ):
            bursts[movement.burst].append(_Thing(place, look))
    return bursts


def _name(
    frames: pd.DataFrame,
    bursts: dict[int, list[_Thing]],
    detector: Detector,
    least: float,
    cache: Cache,
) -> set[int]:
    """Asks about the plainest things of each burst. Returns the bursts that may show people."""
    with_people, sizes = set(), frames[["width", "height"]].to_numpy()
    while asked := {
        burst: max(due, key=lambda one: (one.look.stands_out, one.look.find.area))
        for burst, things in bursts.items()
        if (due := [one for one in things if one.is_due])
    }:
        parts = [
            WHOLE
            if detector.knows_camera_traps
            else one.look.find.surroundings(sizes[one.place], _MARGIN)
            for one in asked.values()
        ]
        answers = recognitions(
            frames.iloc[[t.place for t in asked.values()]], detector, cache, parts
        )
        for (burst, thing), answer in zip(asked.items(), answers, strict=True):
            finds = [] if isinstance(answer, str) else answer
            named = _names_of(thing.look.find, finds, detector, least)
            passing = [one for one in finds if one.category == PERSON or one in named]
            if _people_in(passing, least):  # A parked car is in every frame.
                with_people.add(burst)
            _pass_on(thing, named, bursts[burst], detector.knows_camera_traps)
    return with_people


def _names_of(moving: Find, finds: list[Find], detector: Detector, least: float) -> list[Find]:
    """The find that fits it best, or several if it is several animals."""
    for_others = least if detector.knows_camera_traps else max(least, _SURELY_PEOPLE)
    there = [
        one
        for one in finds
        if one.confidence >= (least if one.category == ANIMAL else for_others)
        and one.shared_area(moving) > 0.3 * min(one.area, moving.area)
    ]
    if detector.knows_camera_traps and all(one.category == ANIMAL for one in there):
        return there
    return sorted(there, key=moving.overlap)[-1:]


def _pass_on(thing: _Thing, named: list[Find], burst: list[_Thing], is_trusted: bool) -> None:
    """A trusted detector may call a frame empty, so it is shown each that stands out."""
    thing.is_due, thing.named = False, named
    for other in (one for one in burst if one is thing or (one.is_like(thing) and not one.named)):
        if len(named) == 1:
            other.named = [other.look.find._replace(category=named[0].category)]
            other.is_due = False
        elif not named:
            other.doubted += 1
            other.is_due &= other.look.stands_out and (is_trusted or other.doubted < _TRIES)


def _believed(burst: list[_Thing], is_trusted: bool) -> list[_Thing]:
    """What a lesser detector cannot name is in doubt, and is kept if it stands out."""
    plain = [one for one in burst if one.named or (one.look.stands_out and not is_trusted)]
    held = {one.place for one in plain}
    # During a visit, even a change that does not stand out is most likely the visitor.
    faint = {one.place: one for one in reversed(burst) if plain and one.place not in held}
    return [*plain, *faint.values()]


def _by_motion(movement: Movement | str, things: list[_Thing]) -> Verdict:
    if isinstance(movement, str):
        return Verdict([], movement, False)
    if not movement.likeness:
        return Verdict([], UNJUDGED, False)
    finds = [find for one in things for find in one.named or [one.look.find]]
    verdict = _holding(finds, WEATHER if movement.finds else STILL)
    verdict.burst = movement.burst
    return verdict


def _search_the_still(
    frames: pd.DataFrame,
    moved: list[Movement | str],
    verdicts: list[Verdict],
    detector: Detector,
    least: float,
    cache: Cache,
) -> None:
    """Where motion could not show an animal that keeps still. Like frames in a row are one."""

    def run_of(place: int) -> int | None:
        movement, reason = moved[place], verdicts[place].reason
        if isinstance(movement, str) or movement.is_seen_again or reason not in (STILL, UNJUDGED):
            return None
        return movement.burst if reason == STILL else -1 - place

    runs = [list(run) for key, run in groupby(range(len(moved)), run_of) if key is not None]
    answers = recognitions(frames.iloc[[run[0] for run in runs]], detector, cache)
    for run, answer in zip(runs, answers, strict=True):
        for place in run:
            before, found = verdicts[place], by_network(answer, least)
            if found.reason != UNSEEN or detector.knows_camera_traps:
                verdicts[place], found.burst = found, before.burst
            before.people = found.people
