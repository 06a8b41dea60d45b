"""When a photo was taken, by its EXIF data. Reconyx cameras keep that in their maker note."""

import struct
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from PIL.ExifTags import IFD, Base

from wildmatch.io.dates import parse_date
from wildmatch.io.images import open_photo

# By how the note begins: where the time is, its layout, and its fields. From ExifTool's tables.
_RECONYX = {
    b"\x01\xf1": (22, "<6H", "second minute hour month day year"),  # HyperFire
    b"RECONYXUF\0": (59, "<5BH", "second minute hour day month year"),  # UltraFire
    b"RECONYXH2\0": (62, "<6H", "second minute hour day month year"),  # HyperFire 2
}


def exif_date(file: Path) -> datetime | None:
    with suppress(Exception), open_photo(file) as image:
        exif = image.getexif()
        details = exif.get_ifd(IFD.Exif)
        return (
            _date(details.get(Base.DateTimeOriginal))
            or _reconyx_date(details.get(Base.MakerNote))
            or _date(details.get(Base.DateTimeDigitized))
            or _date(exif.get(Base.DateTime))  # An editor overwrites this one, so it comes last.
        )
    return None


def _date(value: object) -> datetime | None:
    with suppress(ValueError):
        return parse_date(str(value).strip("\0 "))
    return None


def _reconyx_date(note: object) -> datetime | None:
    for sign, (place, layout, fields) in _RECONYX.items():
        if isinstance(note, bytes) and note.startswith(sign):
            # Some cameras write the time, and nothing else, in the other byte order.
            for order in (layout, layout.replace("<", ">")):
                with suppress(ValueError, struct.error):
                    values = struct.unpack_from(order, note, place)
                    return datetime(**dict(zip(fields.split(), values, strict=True)))
    return None
