"""Which of a study's photos a row is, even if its file has moved or changed."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.paths import is_made_by_a_study
from wildmatch.io.photos import Photos, animals, column, select
from wildmatch.io.regions import Box, parse_box
from wildmatch.messages import counted, examples, log
from wildmatch.study.intake.batch import Batch, Row
from wildmatch.study.store.photo_files import KEY_LENGTH, TURNED, Files, Fingerprint, RecognisedFile
from wildmatch.study.store.photo_rows import CLIP, FRAME, MASK_FRAME, NAME, SOURCE, place_in
from wildmatch.study.store.records import Records

_SAME_BOX = 0.6  # Their intersection over their union.
Paired = Sequence[tuple[Row, list[int]]]  # Each row with its photos.
_Place = tuple[Box | None, str]


@dataclass(eq=False)
class _Held:
    photo: int
    is_standing: bool
    places: list[_Place] = field(default_factory=list)  # All that it has had, the latest last.
    names: set[str] = field(default_factory=set)
    date: str = ""


def pair_up(records: Records, rows: Sequence[Row], barred: Collection[int] = ()) -> list[list[int]]:
    """Per row: its photo; none if it is new; all those of its frame or clip if it has no box."""
    by_frame = defaultdict(list)
    for place, row in enumerate(rows):
        by_frame[row.cells[FRAME]].append(place)
    held, paired = _held_in(records, by_frame, barred), [list[int]() for _ in rows]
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


def _held_in(
    records: Records, frames: Collection[str], barred: Collection[int]
) -> dict[str, list[_Held]]:
    held: dict[int, _Held] = {}
    by_frame: dict[str, list[_Held]] = defaultdict(list)
    for decision in (one for one in records.log.decisions if "cells" in one.details):
        columns = dict(decision.details["cells"])
        for place, photo in enumerate(decision.details["photos"]):
            frame = columns[FRAME][place] if FRAME in columns else None
            if frame in frames and photo not in barred:
                one = held.setdefault(photo, _Held(photo, photo in records.rows.cells))
                by_frame[str(frame)] += [one] * (one not in by_frame[str(frame)])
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


def _within_frame(rows: list[Row], held: list[_Held]) -> list[list[int]]:
    paired: list[list[int]] = [[] for _ in rows]
    free, places = (
        sorted(held, key=lambda one: not one.is_standing),
        [_place(r.cells) for r in rows],
    )

    def pair(fit: Callable[[int, _Held], float]) -> None:
        waiting = (n for n in range(len(rows)) if not paired[n])
        options = [(fit(n, one), n, one) for n in waiting for one in free]
        for worth, n, one in sorted(options, key=lambda option: -option[0]):
            if worth and not paired[n] and one in free:
                paired[n] = [one.photo]
                free.remove(one)

    def is_named_alike(n: int, one: _Held) -> bool:
        return bool(rows[n].name) and rows[n].name in one.names

    def likeness(n: int, one: _Held) -> float:
        near = max(_likeness(places[n], place) for place in one.places or [(None, "")])
        is_dated_alike = one.date == rows[n].cells.get("date")
        return near and near + is_named_alike(n, one) / 8 + is_dated_alike / 16

    if not held:
        return paired
    pair(likeness)
    pair(is_named_alike)  # No animal is twice in a frame, so its box was corrected.
    # A frame that was used whole gets the first box, and one that is listed whole is all its boxes.
    pair(
        lambda n, one: (
            not (places[n][0] and any(box for box, _ in one.places)) and len(free) == 1 == len(held)
        )
    )
    if len(rows) == 1 and not any(places[0]) and not (paired[0] and len(held) == 1):
        boxed = [one.photo for one in held if one.is_standing and any(one.places[-1])]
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


class _Row(NamedTuple):
    number: int
    file: Path
    frame: str
    name: str
    date: str
    station: str
    session: str

    def differences(self, records: Records, photo: int) -> int:
        """In how many ways the row contradicts all that the study has had for this photo."""
        owner, found = records.catalogue.owner.get(photo), 0
        for name in ("date", "station", "session"):
            given = getattr(self, name)
            held = {records.cell(photo, name), records.rows.listed(photo, name)} - {""}
            if name == "date":  # A day agrees with any time on it.
                held = {
                    given if one.startswith(given) or given == one[:10] else one for one in held
                }
            found += bool(given and held and given not in held)
        names = records.cell(photo, NAME), owner and owner.name
        return found + (self.name not in names)


def frames_meant(batch: Batch, records: Records, photos: Photos, dates: pd.Series) -> pd.Series:
    """The frame of each row."""
    frames = photos.table[FRAME].copy()
    _refuse_turned_boxes(batch, records, photos)
    named, listed = list(_named_rows(batch, photos, dates)), set(frames)
    replaced = _replaced(records, named, listed)
    for row, frame in replaced.items():
        frames[row.number] = frame
        batch.files[row.file] = RecognisedFile(frame, Fingerprint(), "it shows another picture")
    others = [row for row in named if row not in replaced]
    found = _found_at_last(batch, records, others, listed) | _in_its_place(batch, records, others)
    for row, frame in found.items():
        if batch.files[row.file].frame == row.frame:
            frames[frames == row.frame] = frame
            batch.files[row.file] = batch.files[row.file]._replace(frame=frame)
    if paths := [photos.table["path"][row.number] for row in replaced]:
        log.warning(
            f"Another picture has taken the place of {counted(len(paths), 'file')}, which now "
            f"{'count' if paths[1:] else 'counts'} as missing: {examples(paths)}. Put the earlier "
            "one back. To add the new picture, give it another file name."
        )
    return frames


def _named_rows(batch: Batch, photos: Photos, dates: pd.Series) -> Iterator[_Row]:
    named = select(photos, photos.table["identity"] != "")
    table, files = named.table, [one.file for one in animals(named)]
    cells = table[FRAME], table["identity"], dates[table.index], column(named, "station")
    sessions = (batch.session or own for own in column(named, "session"))
    return map(_Row, table.index, files, *cells, sessions)


def _fits(records: Records, row: _Row, frame: str, allowed: int = 0) -> bool:
    row = row._replace(session="") if row.date and not allowed else row  # A sheet may span several.
    photos = records.rows.by_frame.get(frame, ())
    return any(row.differences(records, photo) <= allowed for photo in photos)


def _replaced(records: Records, rows: list[_Row], listed: set[str]) -> dict[_Row, str]:
    """A row that is as it was is about the picture that was there, unless that has only moved."""
    return {
        row: frame
        for row in rows
        for frame in reversed(records.files.once_at(row.file))
        if frame not in listed and _fits(records, row, frame) and not _fits(records, row, row.frame)
    }


def _is_unread(records: Records, frame: str) -> bool:
    return frame in records.rows.by_frame and not records.files.fingerprints[frame].content


def _found_at_last(
    batch: Batch, records: Records, rows: list[_Row], listed: set[str]
) -> dict[_Row, str]:
    """A capture whose file could never be read is known by its file's name, or by its sheet."""
    unread, found = defaultdict(list), dict[_Row, str]()
    for frame in records.rows.by_frame:
        if frame not in listed and _is_unread(records, frame):
            unread[records.cell(records.rows.by_frame[frame][0], NAME)].append(frame)
    for row in (
        row for row in rows if row.name in unread and row.frame not in records.files.fingerprints
    ):
        fitting = [frame for frame in unread[row.name] if _fits(records, row, frame)]
        namesakes = [one for one in fitting if records.files.file(one).name == row.file.name]
        sheets = {one: records.cell(records.rows.by_frame[one][0], SOURCE) for one in fitting}
        of_its_sheet = [one for one in fitting if row.date and sheets[one] == batch.origin]
        for frame in (namesakes or of_its_sheet)[:1]:
            found[row] = frame
            unread[row.name].remove(frame)
    return found


def _in_its_place(batch: Batch, records: Records, rows: list[_Row]) -> dict[_Row, str]:
    """Where such a file lay, a row that differs by more than a correction is another capture."""
    return {
        row: picture[:KEY_LENGTH]
        for row in rows
        if _is_unread(records, row.frame) and (picture := batch.files[row.file].fingerprint.picture)
        if not _fits(records, row, row.frame, allowed=1)
    }


def _refuse_turned_boxes(batch: Batch, records: Records, photos: Photos) -> None:
    turned = {found.frame for found in batch.files.values() if found.fault == TURNED}
    rows = zip(photos.table["path"], photos.table[FRAME], column(photos, "bbox"), strict=True)
    for path, frame, box in (row for row in rows if row[1] in turned):
        held = (records.rows.listed(one, "bbox") for one in records.rows.by_frame.get(frame, ()))
        words = f"{path} has been turned since its boxes were drawn"
        if parse_box(box) not in (None, *map(parse_box, held)):
            raise InputError(f"{words}. Turn it back, and give its boxes as it then stands.")
        log.warning(f"{words}, and counts as missing until you turn it back.")


def find_moved(
    files: Files, lost: Collection[str], folder: Path
) -> dict[str, tuple[Path, Fingerprint]]:
    """By frame. Only a file with the size or the name of a lost one is read."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that the photos are in now.")
    sizes = {files.fingerprints[frame].size for frame in lost} - {0}
    names, alike = {files.paths[frame].rpartition("/")[2] for frame in lost}, []
    for parent, _, inside in sorted(os.walk(folder)):
        for file in (Path(parent, name) for name in sorted(inside)):
            with suppress(OSError):
                if (file.name in names or file.stat().st_size in sizes) and not is_made_by_a_study(
                    file
                ):
                    alike.append(file)
    found = zip(alike, files.recognise_all(alike), strict=True)
    return {
        frame: (file, fingerprint)
        for file, (frame, fingerprint, fault) in found
        if frame in lost and not fault
    }


def note_files(records: Records, batch: Batch) -> int:
    """Returns how many of the study's files were found in a new place."""
    files, used = records.files, {frame for frame, _ in batch.rejected}
    used |= {row.cells.get(key, "") for row in batch.rows for key in (FRAME, MASK_FRAME, CLIP)}
    new: dict[str, tuple[Path, Fingerprint]] = {}
    elsewhere: dict[str, tuple[Path, Fingerprint]] = {}
    fresh = {}
    for file, (frame, fingerprint, _) in batch.files.items():
        if frame not in files.fingerprints:
            if frame in used:
                new.setdefault(frame, (file, fingerprint))
        elif fingerprint.content and frame in files.once_at(file):
            fresh[frame] = fingerprint
        elif fingerprint.content and not is_made_by_a_study(file):
            elsewhere.setdefault(frame, (file, fingerprint))
    files.remember(
        {
            frame: fingerprint
            for frame, fingerprint in fresh.items()
            if fingerprint != files.fingerprints[frame]
        }
    )
    moved = {
        frame: elsewhere[frame] for frame in files.inspect(elsewhere.keys() - fresh.keys()).lost
    }
    files.note(new | moved, batch.roots)
    return len(moved)
