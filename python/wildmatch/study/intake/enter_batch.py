"""Entering a batch in a study's log: its new photos as one decision, its corrections as another."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from wildmatch.io.regions import parse_box
from wildmatch.messages import counted, examples, log
from wildmatch.study.history import in_words
from wildmatch.study.intake import station_changes
from wildmatch.study.intake.batch import RESTORED, Batch, Row
from wildmatch.study.intake.changed_files import note_files
from wildmatch.study.intake.pair_rows import Paired, pair_up
from wildmatch.study.intake.sheet_labels import (
    assign_project,
    keep_stations_apart,
    tell_encounters_apart,
)
from wildmatch.study.intake.sheet_names import SheetNames
from wildmatch.study.logbook import Logbook
from wildmatch.study.store import photo_rows
from wildmatch.study.store.catalogue import by_individual
from wildmatch.study.store.log import PHOTO
from wildmatch.study.store.photo_rows import (
    EMPTY,
    FOLDERED,
    FRAME,
    MASK_FRAME,
    NAME,
    PLACE,
    SERIES,
    SOURCE,
    STAMPED,
    Cells,
    as_columns,
    place_in,
)
from wildmatch.study.store.records import Records

_ONLY_WHEN_NEW = "given_id", "clock", *PLACE
_GOES_WITH = {"date": [STAMPED, photo_rows.STUCK], "encounter": [SERIES]}
_GOES_WITH |= {"station": [FOLDERED, photo_rows.STATION_AS_GIVEN]}


@dataclass
class _Draft:
    """A decision that is being put together."""

    cells: dict[int, Cells] = field(default_factory=lambda: defaultdict(dict))
    names: dict[int, int] = field(default_factory=dict)  # By photo.
    guessed: dict[int, int] = field(default_factory=dict)
    in_frame: list[tuple[int, int]] = field(default_factory=list)
    released: list[int] = field(default_factory=list)

    def details(self) -> dict[str, Any]:
        parts = {
            "names": self.names.items(),
            "guessed": self.guessed.items(),
            "in_frame": self.in_frame,
        }
        details: dict[str, Any] = {"released": self.released}
        for key, pairs in parts.items():
            photos = defaultdict(list)
            for photo, individual in pairs:
                photos[individual].append(photo)
            details[key] = by_individual(photos)
        return details


def enter(book: Logbook, batch: Batch) -> tuple[list[list[int]], Counter[str]]:
    """Returns the photos of each row, and counts of what changed."""
    with book.writing() as records:
        assign_project(batch, records)
        keep_stations_apart(batch, records)
        distinct = {_repeat_key(row): row for row in reversed(batch.rows)}
        rows = [distinct[key] for key in dict.fromkeys(map(_repeat_key, batch.rows))]
        paired = list(zip(rows, pair_up(records, rows), strict=True))
        counts = _Entry(book, records, batch, paired).record()
        photos = {_repeat_key(row): own for row, own in paired}
        return [photos[_repeat_key(row)] for row in batch.rows], counts


def _repeat_key(row: Row) -> tuple[Any, ...]:
    cells = row.cells
    return cells[FRAME], *place_in(cells), row.who, cells.get("date"), cells.get("station")


class _Entry:
    """It drafts the decisions when it is made, and `record` writes them."""

    def __init__(self, book: Logbook, records: Records, batch: Batch, paired: Paired) -> None:
        self._book, self._records, self._batch = book, records, batch
        self._names = SheetNames(records, batch, paired)
        self._new, self._revised = _Draft(), _Draft()
        self._overruled: dict[str, str] = {}  # By path: what the study has otherwise, and keeps.
        held = {one for _, photos in paired for one in photos if one in records.rows.cells}
        self._shown = records.shown(held)
        is_new = [held.isdisjoint(photos) for _, photos in paired]
        # A folder may hold several seasons, so --session corrects only a batch that is all wrong.
        sessions = {records.cell(photo, "session") for photo in held}
        self._moves_session = not any(is_new) and batch.session not in sessions
        tell_encounters_apart(records, paired)

        first = records.log.numbers.next(PHOTO)
        unknown = [photos for _, photos in paired if not photos]
        for number, photos in enumerate(unknown, first):
            photos.append(number)
        records.log.numbers.put(PHOTO, [(token_hex(10), photos[0]) for photos in unknown])
        for (row, photos), new in zip(paired, is_new, strict=True):
            if new:
                self._add(row, photos[0])
                continue
            for photo in photos:
                self._revise_cells(row, photo)
                self._revise_name(row, photo)

    def _add(self, row: Row, photo: int) -> None:
        draft, batch = self._new, self._batch
        draft.cells[photo] = {name: cell for name, cell in row.cells.items() if name != RESTORED}
        if batch.session:
            draft.cells[photo]["session"] = batch.session
        if row.who and row.name:
            draft.names[photo] = self._names.number_of(row.who)
            draft.cells[photo] |= {NAME: row.name, SOURCE: batch.origin}
        elif row.who and row.who.identity:
            draft.guessed[photo] = self._names.number_of(row.who)
        draft.in_frame += [(photo, self._names.number_of(who)) for who in row.in_frame]

    def _revise_cells(self, row: Row, photo: int) -> None:
        rows, shown, batch = self._records.rows, self._shown[photo], self._batch
        own, given, changes = rows.cells[photo], dict(row.cells), dict[str, str]()
        if batch.session:
            is_wanted = self._moves_session or not own.get("session")
            given["session"] = batch.session if is_wanted else own["session"]
        if given.get(STAMPED) and own.get("date") and not own.get(STAMPED):
            del given["date"]  # EXIF never corrects what a person gave.
        for name, cell in given.items():
            is_plain = name[0] != "@" and name not in _ONLY_WHEN_NEW
            if not is_plain or _says(cell, name, shown.get(name, "")) or cell == own.get(name):
                continue
            is_as_listed = _says(cell, name, rows.listed(photo, name))
            if is_as_listed or (shown.get(name) and not self._may_correct(row, photo, name)):
                self._overruled[row.path] = name
            else:
                changes[name] = cell
                changes |= {one: given.get(one, "") for one in _GOES_WITH.get(name, ())}
        place = _parsed(given)
        listed = _parsed({name: rows.listed(photo, name) for name in PLACE})
        if any(place[:3]) and place not in (_parsed(own), listed) and batch.corrects:
            changes |= {name: given.get(name, "") for name in PLACE}
        if own.get(EMPTY) and (RESTORED in given or given.get(EMPTY, own[EMPTY]) != own[EMPTY]):
            changes[EMPTY] = given.get(EMPTY, "")
        if changes:
            self._revised.cells[photo] |= changes

    def _may_correct(self, row: Row, photo: int, name: str) -> bool:
        """A folder's name corrects only what a folder's name gave."""
        is_inferred = row.cells.get(FOLDERED) == name != self._records.cell(photo, FOLDERED)
        return self._batch.corrects and not is_inferred

    def _revise_name(self, row: Row, photo: int) -> None:
        records, draft, catalogue = self._records, self._revised, self._records.catalogue
        owner, said = catalogue.owner.get(photo), records.cell(photo, NAME)
        is_one_of_several = photo in records.rows.beside and not any(place_in(row.cells))
        framed = [row.who] if row.who and row.name and is_one_of_several else row.in_frame
        if framed and not owner:
            named = [self._names.number_of(who) for who in framed]
            if {*map(self._now, named)} != {*map(self._now, catalogue.in_frame.get(photo, ()))}:
                draft.in_frame += [(photo, one) for one in named]
        if framed or row.who is None or row.is_guess:
            return
        is_as_listed = owner and owner.id == self._now(catalogue.listed.get(photo, 0))
        if not row.name:
            # Format 1 knew a sheet by its file's name alone.
            is_its_sheet = records.cell(photo, SOURCE) in (self._batch.origin, self._batch.source)
            if said and is_as_listed and self._batch.corrects and is_its_sheet:
                draft.released.append(photo)
                draft.cells[photo][NAME] = ""
            return
        number = self._names.number_of(row.who)
        if owner and owner.id == self._now(number):
            return
        is_decided = owner or photo in catalogue.unusable or photo in catalogue.disputes
        is_unchanged = self._now(number) == self._now(catalogue.listed.get(photo, 0)) and said
        if is_unchanged or (is_decided and not self._may_correct(row, photo, "identity")):
            self._overruled[row.path] = "name"
        else:
            draft.names[photo] = number
            draft.cells[photo] |= {NAME: row.name, SOURCE: self._batch.origin}
            if "identity" in (row.cells.get(FOLDERED), records.cell(photo, FOLDERED)):
                draft.cells[photo][FOLDERED] = row.cells.get(FOLDERED, "")

    def _now(self, individual: int) -> int:
        catalogue = self._records.catalogue
        return catalogue.now(individual).id if individual in catalogue.entered else individual

    def record(self) -> Counter[str]:
        records, batch, new = self._records, self._batch, self._new
        rejected = self._rejected()
        counts = self._counts() + Counter(moved=note_files(records, batch))
        if batch.session:
            table = station_changes.in_session(batch.stations, batch.session)
        else:
            table = station_changes.in_sessions_of_photos(
                records, batch.stations, (row.cells for row in batch.rows), new.cells.values()
            )
        entered = list(self._names.entered.values())
        about = {"source": batch.source, "session": batch.session, "entered": entered}
        described = self._names.described()
        once: dict[str, Any] = {"rejected": rejected}  # In the `add`, or else in the revision.
        if strangers := self._names.strangers():
            once["strangers"] = strangers
        if kinds := self._names.kinds():
            once["kinds"] = kinds

        for one, name in self._names.renamed.items():
            _announce(records, self._book.record("rename", **one.renamed(name)))
        counts["described"] = len(self._names.renamed) + len(described)
        is_revised = self._revised.cells or self._revised.in_frame or described
        if is_revised or (rejected and not new.cells):
            details = about | self._revision(described) | ({} if new.cells else once)
            made = self._book.record("revise", **details)
            if counts["corrected"] or any(one["was"].get("sex") for one in described):
                _announce(records, made)

        stations = station_changes.of_table_with_photos(records, table)
        counts["stations"] = len(stations)
        if new.cells:
            station_changes.require_unmoved(records, stations)
            cells = {"photos": list(new.cells), "cells": as_columns(list(new.cells.values()))}
            details = about | new.details() | cells | once
            self._book.record("add", **details, count=counts["photos"], stations=stations)
        elif stations:
            made = self._book.record("stations", stations=stations)
            if any(one["was"] for one in stations):
                _announce(records, made)
        self._warn_of_overruled()
        self._warn_of_one_name_twice()
        if +counts:
            records.database.set("unmatched", True)
        return +counts

    def _revision(self, described: list[dict[str, Any]]) -> dict[str, Any]:
        records, revised, owner = self._records, self._revised, self._records.catalogue.owner
        changed = [photo for photo in (*revised.names, *revised.released) if photo in owner]
        return {
            **revised.details(),
            **records.correction(revised.cells),
            "renamed": [[owner[photo].name, revised.cells[photo][NAME]] for photo in changed],
            "heirs": records.catalogue.heirs(revised.names),
            "described": described,
            "namesakes": records.catalogue.left_behind(revised.names),
            "stations": station_changes.of_corrected_sessions(records, revised.cells),
        }

    def _warn_of_overruled(self) -> None:
        if self._overruled:
            fields = " or ".join(sorted({*self._overruled.values()}))
            log.warning(
                f"An earlier decision gives another {fields} to "
                f"{counted(len(self._overruled), 'photo')} of {self._batch.source}, and is kept: "
                f"{examples(self._overruled)}. To change that, correct it in the catalogue."
            )

    def _warn_of_one_name_twice(self) -> None:
        records, named = self._records, (*self._new.names, *self._revised.names)
        beside, owner = records.rows.beside, records.catalogue.owner
        owned = (one for one in named if one in owner and one in beside)
        twice = (one for one in owned if owner[one].photos & beside[one])
        if paths := sorted(set(map(records.path_of, twice))):
            log.warning(
                f"{self._batch.source} gives one name to two animals in {examples(paths)}. If "
                "they are two, correct that and add it again."
            )

    def _rejected(self) -> list[dict[str, Any]]:
        catalogue, rejected = self._records.catalogue, []
        paths = {row.cells[FRAME]: row.path for row in self._batch.rows}
        for frame, who in self._batch.rejected:
            for one in self._names.all_called(who):
                if one not in catalogue.rejected.get(frame, ()):
                    rejected.append({"frame": frame, "individual": one})
                    owners = map(catalogue.owner.get, self._records.rows.by_frame.get(frame, ()))
                    if frame in paths and any(o and o.id == self._now(one) for o in owners):
                        self._overruled[paths[frame]] = "name"
        return rejected

    def _counts(self) -> Counter[str]:
        records, revised, counts = self._records, self._revised, Counter[str]()
        counts.update("empty" if row.get(EMPTY) else "photos" for row in self._new.cells.values())
        first_named = revised.names.keys() - records.catalogue.owner.keys()
        counts["confirmed"] = len(self._new.names) + len(first_named)
        for photo, cells in revised.cells.items():
            before = [records.cell(photo, name) for name in cells if name[0] != "@" and cells[name]]
            if cells.get(EMPTY) == "":
                counts["restored"] += 1
            elif photo not in records.photos:
                continue
            elif any(before) or (NAME in cells and photo in records.catalogue.owner):
                counts["corrected"] += 1
            elif before:
                counts["completed"] += 1
        return counts


def _announce(records: Records, decision: int) -> None:
    words = in_words(records, records.log.numbered[decision])
    log.warning(f"{words}. To take that back, undo decision {decision}.")


def _says(cell: str, name: str, held: str) -> bool:
    """A day with no time of day says nothing against a time on that day."""
    return cell == held or (name == "date" and cell == held[:10])


def _parsed(cells: Cells) -> tuple[Any, ...]:
    box, mask = parse_box(cells.get("bbox", "")), cells.get("mask", "")
    return box, mask, cells.get(MASK_FRAME, ""), float(cells.get("theta") or 0)
