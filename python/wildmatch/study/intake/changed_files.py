"""Which of a study's frames a row means, even if its file has moved or changed."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.formats.exif import exif_date
from wildmatch.io.paths import is_made_by_a_study
from wildmatch.io.photos import Photos, animals, column, select
from wildmatch.io.regions import parse_box
from wildmatch.messages import counted, examples, log
from wildmatch.study.intake.batch import Batch
from wildmatch.study.store.photo_files import KEY_LENGTH, TURNED, Files, Fingerprint, RecognisedFile
from wildmatch.study.store.photo_rows import CLIP, FRAME, MASK_FRAME, NAME, SOURCE
from wildmatch.study.store.records import Records


class _NamedRow(NamedTuple):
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
            if name == "date" and any(
                one.startswith(given) or given.startswith(one) for one in held
            ):
                continue  # A day agrees with any time on it.
            found += bool(given and held and given not in held)
        names = records.cell(photo, NAME), owner and owner.name
        return found + (self.name not in names)


def frames_meant(batch: Batch, records: Records, photos: Photos) -> pd.Series:
    """The frame of each row."""
    frames = photos.table[FRAME].copy()
    _refuse_turned_boxes(batch, records, photos)
    named, listed = list(_named_rows(batch, photos)), set(frames)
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


def _named_rows(batch: Batch, photos: Photos) -> Iterator[_NamedRow]:
    named = select(photos, photos.table["identity"] != "")
    table, files = named.table, [one.file for one in animals(named)]
    cells = table[FRAME], table["identity"], table["date"], column(named, "station")
    sessions = (batch.session or own for own in column(named, "session"))
    return map(_NamedRow, table.index, files, *cells, sessions)


def _fits(records: Records, row: _NamedRow, frame: str, allowed: int = 0) -> bool:
    row = row._replace(session="") if row.date and not allowed else row  # A sheet may span several.
    photos = records.rows.by_frame.get(frame, ())
    return any(row.differences(records, photo) <= allowed for photo in photos)


def _replaced(records: Records, rows: list[_NamedRow], listed: set[str]) -> dict[_NamedRow, str]:
    """A row that is as it was is about the picture that was there, unless that has only moved."""
    return {
        row: frame
        for row in rows
        if not _fits(records, row, row.frame)
        for frame in reversed(records.files.once_at(row.file))
        if frame not in listed and _fits(records, row, frame)
        if _fits(records, _with_exif_date(records, row), frame)
    }


def _with_exif_date(records: Records, row: _NamedRow) -> _NamedRow:
    """On a card that was used again, only the new picture's own date may tell it from the old."""
    if row.date or row.frame in records.rows.frames or not (taken := exif_date(row.file)):
        return row
    return row._replace(date=f"{taken:%Y-%m-%d %H:%M:%S}")


def _is_unread(records: Records, frame: str) -> bool:
    return frame in records.rows.by_frame and not records.files.fingerprints[frame].content


def _found_at_last(
    batch: Batch, records: Records, rows: list[_NamedRow], listed: set[str]
) -> dict[_NamedRow, str]:
    """A capture whose file could never be read is known by its file's name, or by its sheet."""
    unread, found = defaultdict(list), dict[_NamedRow, str]()
    for frame in records.rows.by_frame:
        if frame not in listed and _is_unread(records, frame):
            unread[records.cell(records.rows.by_frame[frame][0], NAME)].append(frame)
    for row in rows:
        if row.name not in unread or row.frame in records.files.fingerprints:
            continue
        fitting = [frame for frame in unread[row.name] if _fits(records, row, frame)]
        namesakes = [one for one in fitting if records.files.file(one).name == row.file.name]
        sheets = {one: records.cell(records.rows.by_frame[one][0], SOURCE) for one in fitting}
        of_its_sheet = [one for one in fitting if row.date and sheets[one] == batch.origin]
        for frame in (namesakes or of_its_sheet)[:1]:
            found[row] = frame
            unread[row.name].remove(frame)
    return found


def _in_its_place(batch: Batch, records: Records, rows: list[_NamedRow]) -> dict[_NamedRow, str]:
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
                is_alike = file.name in names or file.stat().st_size in sizes
                if is_alike and not is_made_by_a_study(file):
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
    files.remember({one: fresh[one] for one in fresh if fresh[one] != files.fingerprints[one]})
    lost = files.inspect(elsewhere.keys() - fresh.keys()).lost
    moved = {frame: elsewhere[frame] for frame in lost}
    files.note(new | moved, batch.roots)
    return len(moved)
