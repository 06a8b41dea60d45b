"""Rows that are about a photo which the study has, though their file says otherwise."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.data.photos import Photos, animals, column, select
from wildmatch.data.regions import parse_box
from wildmatch.data.study.files import TURNED, Found, Sight
from wildmatch.data.study.photo_rows import FRAME, NAME
from wildmatch.data.study.records import Records
from wildmatch.data.times import moments
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log
from wildmatch.study.batch import Batch


class _Named(NamedTuple):
    row: int
    file: Path
    frame: str
    name: str
    day: str
    station: str
    session: str

    def is_about(self, records: Records, photo: int) -> bool:
        owner = records.catalogue.owner.get(photo)
        if self.name not in (records.cell(photo, NAME), owner and owner.name):
            return False
        held = "date" if self.day else "session"
        cells = records.cell(photo, held), records.rows.listed(photo, held)
        return any(cell.startswith(self.day or self.session) for cell in cells)


def frames_meant(batch: Batch, records: Records, photos: Photos) -> pd.Series:
    """The frame of each row."""
    frames = photos.table[FRAME].copy()
    if not records.photos:
        return frames
    _refuse_turned_boxes(batch, records, photos)
    named = list(_named_rows(batch, records, photos))
    replaced = _replaced(records, named)
    found = _found_at_last(records, [one for one in named if one not in replaced], set(frames))
    for one, frame in replaced.items():
        frames[one.row] = frame
        batch.files[one.file] = Found(frame, Sight(), "it shows another picture")
    for one, frame in found.items():
        if batch.files[one.file].frame == one.frame:
            frames[frames == one.frame] = frame
            batch.files[one.file] = batch.files[one.file]._replace(frame=frame)
    if paths := [photos.table["path"][one.row] for one in replaced]:
        log.warning(
            f"Another picture has taken the place of {counted(len(paths), 'file')}, which now "
            f"{'count' if paths[1:] else 'counts'} as missing: {examples(paths)}. Put the earlier "
            "one back. To add the new picture, give it another file name."
        )
    return frames


def _named_rows(batch: Batch, records: Records, photos: Photos) -> Iterator[_Named]:
    named = select(photos, photos.table["identity"] != "")
    if not len(named):
        return
    days = moments(named, use_exif=False)[0].dt.strftime("%Y-%m-%d").fillna("")
    table, files = named.table, [one.file for one in animals(named)]
    cells = table[FRAME], table["identity"], days, column(named, "station")
    sessions = (batch.session or own for own in column(named, "session"))
    for row in map(_Named, table.index, files, *cells, sessions):
        if row.frame not in records.files.once_at(row.file):
            yield row


def _replaced(records: Records, rows: list[_Named]) -> dict[_Named, str]:
    """A row that is as it was is about the picture that was there, and not about another."""

    def fits(row: _Named, frame: str) -> bool:
        return any(row.is_about(records, one) for one in records.rows.by_frame.get(frame, ()))

    return {
        row: frame
        for row in rows
        if not fits(row, row.frame)
        for frame in reversed(records.files.once_at(row.file))
        if fits(row, frame)
    }


def _found_at_last(records: Records, rows: list[_Named], listed: set[str]) -> dict[_Named, str]:
    """A capture whose file could never be read takes the first picture that is listed for it."""
    unread, found = defaultdict(list), dict[_Named, str]()
    for photo, cells in records.photos.items():
        if not (records.files.sights[cells[FRAME]].content or cells[FRAME] in listed):
            unread[cells.get(NAME), records.rows.listed(photo, "station")].append(photo)
    for row in (row for row in rows if unread and row.frame not in records.files.sights):
        fitting = [
            one for one in unread.get((row.name, row.station), ()) if row.is_about(records, one)
        ]
        namesakes = [one for one in fitting if Path(records.path_of(one)).name == row.file.name]
        for photo in (namesakes or (fitting if row.day else []))[:1]:
            found[row] = records.cell(photo, FRAME)
            unread[row.name, row.station].remove(photo)
    return found


def _refuse_turned_boxes(batch: Batch, records: Records, photos: Photos) -> None:
    turned = {found.frame for found in batch.files.values() if found.fault == TURNED}
    rows = zip(photos.table["path"], photos.table[FRAME], column(photos, "bbox"), strict=True)
    for path, frame, box in (row for row in rows if row[1] in turned):
        held = (records.rows.listed(one, "bbox") for one in records.rows.by_frame.get(frame, ()))
        words = f"{path} has been turned since its boxes were drawn"
        if parse_box(box) not in (None, *map(parse_box, held)):
            raise InputError(f"{words}. Turn it back, and give its boxes as it then stands.")
        log.warning(f"{words}, and counts as missing until you turn it back.")
