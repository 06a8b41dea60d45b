"""Rows whose file does not tell which of the study's photos they are about."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.data.photos import Photos, animals, column, select
from wildmatch.data.regions import parse_box
from wildmatch.data.study.files import KEY_LENGTH, TURNED, Found, Sight
from wildmatch.data.study.photo_rows import FRAME, NAME, SOURCE
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log
from wildmatch.study.batch import Batch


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
        batch.files[row.file] = Found(frame, Sight(), "it shows another picture")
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
    return frame in records.rows.by_frame and not records.files.sights[frame].content


def _found_at_last(
    batch: Batch, records: Records, rows: list[_Row], listed: set[str]
) -> dict[_Row, str]:
    """A capture whose file could never be read is known by its file's name, or by its sheet."""
    unread, found = defaultdict(list), dict[_Row, str]()
    for frame in records.rows.by_frame:
        if frame not in listed and _is_unread(records, frame):
            unread[records.cell(records.rows.by_frame[frame][0], NAME)].append(frame)
    for row in (
        row for row in rows if row.name in unread and row.frame not in records.files.sights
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
        if _is_unread(records, row.frame) and (picture := batch.files[row.file].sight.picture)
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
