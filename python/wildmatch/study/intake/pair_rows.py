"""Which of a frame's photos a row is, even if its box or its name was corrected."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from wildmatch.io.regions import Box, parse_box
from wildmatch.study.intake.batch import Row
from wildmatch.study.store.photo_rows import CLIP, FRAME, NAME, place_in
from wildmatch.study.store.records import Records

_SAME_BOX = 0.6  # Their intersection over their union.
Paired = Sequence[tuple[Row, list[int]]]  # Each row with its photos.
_Place = tuple[Box | None, str]


@dataclass(eq=False)
class _KnownPhoto:
    photo: int
    is_present: bool  # Unless its `add` was undone.
    places: list[_Place] = field(default_factory=list)  # All that it has had, the latest last.
    names: set[str] = field(default_factory=set)
    date: str = ""


def pair_up(records: Records, rows: Sequence[Row], barred: Collection[int] = ()) -> list[list[int]]:
    """Per row: its photo; none if it is new; all those of its frame or clip if it has no box."""
    by_frame = defaultdict(list)
    for place, row in enumerate(rows):
        by_frame[row.cells[FRAME]].append(place)
    held, paired = _known_in(records, by_frame, barred), [list[int]() for _ in rows]
    stills = defaultdict(list)
    for photo, cells in records.photos.items():
        if cells.get(CLIP) in by_frame and photo not in barred:
            stills[cells[CLIP]].append(photo)
    for frame, places in by_frame.items():
        own = [rows[place] for place in places]
        found = [stills[frame]] * len(own) if frame in stills else _within_frame(own, held[frame])
        for place, photos in zip(places, found, strict=True):
            paired[place] = photos
    return paired


def _known_in(
    records: Records, frames: Collection[str], barred: Collection[int]
) -> dict[str, list[_KnownPhoto]]:
    held: dict[int, _KnownPhoto] = {}
    by_frame: dict[str, list[_KnownPhoto]] = defaultdict(list)
    for decision in (one for one in records.log.decisions if "cells" in one.details):
        columns = dict(decision.details["cells"])
        for place, photo in enumerate(decision.details["photos"]):
            frame = columns[FRAME][place] if FRAME in columns else ""
            if frame in frames and photo not in barred:
                one = held.setdefault(photo, _KnownPhoto(photo, photo in records.rows.cells))
                if one not in by_frame[frame]:
                    by_frame[frame].append(one)
            if photo in held:
                cells = {name: cells[place] or "" for name, cells in columns.items()}
                held[photo].names.add(cells.get(NAME, ""))
                held[photo].date = held[photo].date or cells.get("date", "")
                if decision.action == "add" or any(place_in(cells)):
                    held[photo].places.append(_place(cells))
    for photo, one in held.items():
        if owner := records.catalogue.owner.get(photo):
            one.names.add(owner.name)
    return by_frame


def _within_frame(rows: list[Row], held: list[_KnownPhoto]) -> list[list[int]]:
    paired: list[list[int]] = [[] for _ in rows]
    free = sorted(held, key=lambda one: not one.is_present)
    places = [_place(row.cells) for row in rows]

    def pair(fit: Callable[[int, _KnownPhoto], float]) -> None:
        """The rows and photos that are left, the best fit first."""
        waiting = (n for n in range(len(rows)) if not paired[n])
        options = [(fit(n, one), n, one) for n in waiting for one in free]
        for worth, n, one in sorted(options, key=lambda option: -option[0]):
            if worth and not paired[n] and one in free:
                paired[n] = [one.photo]
                free.remove(one)

    def is_named_alike(n: int, one: _KnownPhoto) -> bool:
        return bool(rows[n].name) and rows[n].name in one.names

    def likeness(n: int, one: _KnownPhoto) -> float:
        near = max(_likeness(places[n], place) for place in one.places or [(None, "")])
        is_dated_alike = one.date == rows[n].cells.get("date")
        return near and near + is_named_alike(n, one) / 8 + is_dated_alike / 16

    def is_first_box(n: int, one: _KnownPhoto) -> bool:
        """Of a frame that was used whole; or the other way round."""
        are_both_boxed = places[n][0] and any(box for box, _ in one.places)
        return not are_both_boxed and len(free) == 1 == len(held)

    if not held:
        return paired
    pair(likeness)
    pair(is_named_alike)  # No animal is twice in a frame, so its box was corrected.
    pair(is_first_box)
    # A frame that is listed whole stands for all its boxes.
    if len(rows) == 1 and not any(places[0]) and not (paired[0] and len(held) == 1):
        boxed = [one.photo for one in held if one.is_present and any(one.places[-1])]
        return [boxed if boxed[1:] or not paired[0] else paired[0]]
    return paired


def _place(cells: dict[str, str]) -> _Place:
    box, mask = place_in(cells)
    return parse_box(box), mask


def _likeness(one: _Place, other: _Place) -> float:
    if not (one[0] and other[0]):
        return one == other
    overlap = _overlap(one[0], other[0])
    return overlap * (overlap > _SAME_BOX)


def _overlap(one: Box, other: Box) -> float:
    width, height = (max(0, min(one[n + 2], other[n + 2]) - max(one[n], other[n])) for n in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other))
    return width * height / (areas - width * height)
