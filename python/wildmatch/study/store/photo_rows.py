"""What the log says about each photo, apart from who it shows."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from wildmatch.study.store.log import Claims, Decision, Log

GIVEN = ["session", "station", "encounter", "date", "viewpoint", "species", "dataset"]
# A photo's cells are its columns, and these, which no table shows.
FRAME, MASK_FRAME = "@frame", "@mask"  # As `Files` knows them.
CLIP = "@clip"  # The file that a still was taken from.
EMPTY = "@empty"  # The detector that found no animal in it.
NAME, SOURCE = "@name", "@source"  # The name that a sheet last gave it, and that sheet.
FOLDERED = "@foldered"  # The column that its folder's name filled: `identity` or `station`.
PROJECT = "@project"  # Where it first came from, if another project named it.
STATION_AS_GIVEN = "@station"  # In another project, if one of ours has that name.
SHARED = "@shared"  # Its frame has several names and no boxes.
STAMPED = "@stamped"  # Its date is from EXIF.
SERIES = "@series"  # Tells its encounter from others with that label.
GAP, FOLDER = "@gap", "@folder"  # Seconds that end an encounter, and a place if it has no station.
STUCK = "@stuck"  # The time at which its camera's clock stood still.
BY = "@by"  # What one answer covers: "photo", "encounter" or "auto".
PLACE = "bbox", "theta", "mask", MASK_FRAME
DEGREES = "station", "latitude", "longitude"

Cells = dict[str, str]


def as_columns(rows: Sequence[Mapping[str, str]]) -> list[list[Any]]:
    """As a decision holds cells. A column's name is a user's text, so it is no key."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [[name, [row.get(name) for row in rows]] for name in names]


def rows_in(details: Mapping[str, Any], key: str = "cells") -> Iterator[tuple[int, Cells]]:
    names = [name for name, _ in details[key]]
    columns = (values for _, values in details[key])
    for photo, *values in zip(details["photos"], *columns, strict=True):
        pairs = zip(names, values, strict=True)
        yield photo, {name: value for name, value in pairs if value is not None}


def shifted(date: str, seconds: int) -> str:
    """A date with no time of day moves by whole days."""
    if len(date) > 10:
        return (datetime.fromisoformat(date) + timedelta(seconds=seconds)).isoformat(" ")
    days = timedelta(days=round(seconds / 86_400))
    return date and (datetime.fromisoformat(date) + days).date().isoformat()


def boxed(bbox: str) -> Cells:
    """An angle and a mask belong to the box that they were given with."""
    return dict.fromkeys(PLACE, "") | {"bbox": bbox}


def is_about_rows(decision: Decision) -> bool:
    return "cells" in decision.details or decision.action == "shift"


class PhotoRows:
    """`cells` has each photo and each empty frame, by its number, unless its `add` was undone."""

    def __init__(self, log: Log, only: Container[int] | None = None) -> None:
        self.cells: dict[int, Cells] = {}
        self._only = only
        self.claims, self._log = Claims(log), log
        self._has_branches = log.has_branches
        self._dates: dict[int, list[tuple[Decision, str]]] = {}  # Each that a photo has had.
        self._added_by: dict[int, Decision] = {}
        self._overruled: dict[tuple[int, str], str] = {}  # What a sheet said, before a correction.
        for decision in filter(is_about_rows, log.standing()):
            self.apply(decision)

    def listed(self, photo: int, name: str) -> str:
        """What a sheet last said of it."""
        return self._overruled.get((photo, name), self.cells[photo].get(name, ""))

    def corrections_of(self, photo: int) -> Cells:
        """The cells that a person has changed since."""
        row = self.cells[photo]
        return {name: row[name] for name in row if (photo, name) in self._overruled}

    def apply(self, decision: Decision) -> None:
        if decision.action != "flank":  # It is set during review, which must not wait.
            for name, member in vars(PhotoRows).items():
                if isinstance(member, cached_property):
                    vars(self).pop(name, None)
        if decision.action == "shift":
            return self._shift(decision)
        for photo, cells in rows_in(decision.details):
            if photo not in self.cells:
                if decision.action == "add" and (self._only is None or photo in self._only):
                    self.cells[photo], self._added_by[photo] = cells, decision
            elif decision.action in ("add", "revise"):
                if decision.action == "add":  # Once either has found an animal, there is one.
                    cells[EMPTY] = cells.get(EMPTY, "") and self.listed(photo, EMPTY)
                for name in [name for name in cells if cells[name] != self.listed(photo, name)]:
                    self._overruled.pop((photo, name), None)
                    self._put(decision, photo, name, cells[name])
            else:
                self._correct(decision, photo, cells)

    def _shift(self, decision: Decision) -> None:
        for photo in filter(self.cells.__contains__, decision.details["photos"]):
            if date := self._date_known_to(decision, photo):
                self._correct(decision, photo, {"date": shifted(date, decision.details["seconds"])})

    def _date_known_to(self, decision: Decision, photo: int) -> str:
        """If both copies corrected the clock, it is still corrected once."""
        if not (dates := self._dates.get(photo)):
            return self.cells[photo].get("date", "")
        known = (date for by, date in reversed(dates) if not self._log.are_unaware(by, decision))
        return next(known, dates[0][1])

    def _correct(self, decision: Decision, photo: int, cells: Cells) -> None:
        for name, value in cells.items():
            self._overruled.setdefault((photo, name), self.cells[photo].get(name, ""))
            self._put(decision, photo, name, value)

    def _put(self, decision: Decision, photo: int, name: str, value: str) -> None:
        row, thing = self.cells[photo], (photo, name)
        if self._has_branches and (name in GIVEN or (name == "bbox" and decision.action != "add")):
            if row.get(name) and not self.claims.on(thing):
                self.claims.make(self._added_by[photo], thing, row[name])
            self.claims.make(decision, thing, value)
        if name == "date" and self._has_branches:
            first = self._added_by[photo], row.get(name, "")
            self._dates.setdefault(photo, [first]).append((decision, value))
        if name == "date":
            row.pop("clock", None)  # It said what was wrong with the old date.
        row[name] = value

    @cached_property
    def photos(self) -> dict[int, Cells]:
        """Without the empty frames."""
        return {photo: row for photo, row in self.cells.items() if not row.get(EMPTY)}

    @cached_property
    def empty(self) -> set[int]:
        """The frames in which no animal was found."""
        return self.cells.keys() - self.photos.keys()

    @cached_property
    def frames(self) -> set[str]:
        """Empty or not."""
        return {row[FRAME] for row in self.cells.values()}

    @cached_property
    def by_frame(self) -> dict[str, list[int]]:
        frames = defaultdict(list)
        for photo, row in self.photos.items():
            frames[row[FRAME]].append(photo)
        return dict(frames)

    @cached_property
    def beside(self) -> dict[int, set[int]]:
        """For each photo that shares its frame, the other animals in it."""
        beside: dict[int, set[int]] = {}
        for photos in (photos for photos in self.by_frame.values() if photos[1:]):
            places = {place_in(self.cells[photo]): photo for photo in reversed(photos)}
            if len(placed := {photo for place, photo in places.items() if any(place)}) > 1:
                beside |= {photo: placed - {photo} for photo in placed}
        return beside

    @cached_property
    def encounter_keys(self) -> dict[int, tuple[str, str]]:
        """Each photo's label and series: as given, or else from the pauses at its station."""
        keys, timed = {}, defaultdict(list)
        for photo, row in self.photos.items():
            date, place = row.get("date", ""), row.get("station") or row.get(FOLDER)
            if row.get("encounter"):
                keys[photo] = row["encounter"], row.get(SERIES, "")
            elif place and row.get(GAP) and len(date) > 10 and date != row.get(STUCK):
                timed[place].append((date, photo))
        for place, shots in timed.items():
            keys |= self._by_pauses(place, sorted(shots))
        return keys

    @cached_property
    def encounters(self) -> dict[int, str]:
        """Each photo's, under a label that no other encounter has."""
        keys = self.encounter_keys
        labels = _distinct(keys[photo] for photo in self.photos if photo in keys)
        return {photo: labels[key] for photo, key in keys.items()}

    def _by_pauses(self, place: str, shots: list[tuple[str, int]]) -> dict[int, tuple[str, str]]:
        keys, last, label = {}, datetime.min, ""
        for date, photo in shots:
            row, taken = self.cells[photo], datetime.fromisoformat(date)
            if (taken - last).total_seconds() > float(row[GAP]):
                label = f"{row.get('station') or place.rpartition('/')[2]} {date}"
            keys[photo], last = (label, place), taken
        return keys

    @cached_property
    def degrees(self) -> tuple[tuple[str, ...], ...]:
        """Each station with its latitude and longitude, where the photos give those."""
        places = ([row.get(name, "") for name in DEGREES] for row in self.photos.values())
        return tuple({place[0]: tuple(place) for place in places if all(place)}.values())

    @cached_property
    def pools(self) -> dict[int, int]:
        """Photos with one number are taken for one animal, until a person says otherwise."""
        encounters, pools = self.encounters, {}
        firsts: dict[tuple[str | None, ...], int] = {}
        # With two animals in one frame, nothing says which of them the other frames show.
        crowded = {encounters.get(one) for same in self.by_frame.values() for one in same[1:]}
        crowded.add(None)
        for photo, row in self.photos.items():
            by, encounter, pools[photo] = row.get(BY), encounters.get(photo), photo
            is_pooled = by == "encounter" or (by == "auto" and row.get("station"))
            if is_pooled and encounter not in crowded:
                key = encounter, row.get("station", ""), row.get("species", "")
                pools[photo] = firsts.setdefault(key, photo)
        return pools


def place_in(row: Mapping[str, str]) -> tuple[str, str]:
    """The animal's box and its mask, as text."""
    return row.get("bbox", ""), row.get(MASK_FRAME) or row.get("mask", "")


def _distinct(keys: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """The first with a label keeps it, and the others get a number."""
    distinct, labels = dict.fromkeys(keys), {}
    given, counts = {label for label, _ in distinct}, defaultdict[str, int](int)
    for key in distinct:
        label = key[0]
        counts[key[0]] += 1
        while counts[key[0]] > 1 and (label := f"{key[0]} ({counts[key[0]]})") in given:
            counts[key[0]] += 1
        labels[key] = label
    return labels
