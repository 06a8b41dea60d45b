"""A study's photos as the matcher gets them: from the kept pictures, and never the originals."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from wildmatch.data.photos import Photos
from wildmatch.data.study.kept import KeptPictures
from wildmatch.data.study.photo_rows import FRAME, MASK_FRAME, SHARED
from wildmatch.data.study.records import Records

_COLUMNS = "path id identity dataset species station encounter date viewpoint bbox theta mask"


def references(records: Records, kept: KeptPictures) -> Photos:
    """The confirmed photos in the order of their naming, less the frames with several names."""
    owner, cells = records.catalogue.owner, records.photos
    named = (photo for photo in records.catalogue.given_to if photo in owner)
    clear = (one for one in named if not cells[one].get(SHARED) or cells[one].get("bbox"))
    return for_matching(records, kept, clear)


def for_matching(records: Records, kept: KeptPictures, photos: Iterable[int]) -> Photos:
    """Those that have a picture. An individual's name is its number, which never changes."""
    rows, hashes, sights = {}, [], records.files.sights
    for photo in (one for one in photos if kept.holds(records.photos[one])):
        row, one = records.photos[photo], records.catalogue.owner.get(photo)
        frame, mask, date = row[FRAME], row.get(MASK_FRAME), row.get("date", "")
        rows[photo] = (
            kept.copies[frame].name,
            str(photo),
            str(one.id) if one else "",
            *records.kind_of(photo),
            records.place_of(photo),
            # With neither an encounter nor a date, each file would be opened for its EXIF.
            records.cell(photo, "encounter") or f"photo {photo}" * (not date),
            date,
            row.get("viewpoint", ""),
            # An empty list is no box, but says that animals need not be looked for again.
            row.get("bbox") or "[]",
            row.get("theta", ""),
            kept.copies[mask].name if mask else row.get("mask", ""),
        )
        own = kept.copies[frame].sha256, kept.copies[mask].sha256 if mask else None
        hashes.append((own, (sights[frame].content, sights[mask].content if mask else None)))
    table = pd.DataFrame(list(rows.values()), list(rows), _COLUMNS.split(), object)
    known = pd.DataFrame(hashes, table.index, ["hashes", "original"], object)
    return replace(records.as_photos(table, kept.folder), _kept=known)
