"""Any input that can be read, as a plain table of our own."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError, require_extra
from wildmatch.io.clips import read_stills, write_still
from wildmatch.io.dates import utc_offsets
from wildmatch.io.images import Unreadable
from wildmatch.io.loading import with_ids
from wildmatch.io.paths import STILLS, Locator, is_clip, relative_path
from wildmatch.io.photos import Photos, animals, column
from wildmatch.io.table_files import check_table_path, save_table
from wildmatch.io.tables import numbers
from wildmatch.io.times import iso_dates, moments

# Those that some command reads.
COLUMNS = """path identity date station encounter species viewpoint bbox theta mask split dataset
    confirmed alias frame_identity sex session camera latitude longitude utc_offset confidence clip
    clip_second id rejected_matches""".split()  # noqa: SIM905
_ROUNDING = 0.004  # Seconds: more than a time's error, and less than the time between frames.


def save_plain_table(photos: Photos, out: Path, force: bool) -> pd.DataFrame:
    check_table_path(out, [photos.source])
    animals(photos)  # It refuses a bad box.
    given = {str(header).casefold(): header for header in photos.table} | {
        one: one for one in photos.table
    }
    table = pd.DataFrame({name: column(photos, given.get(name, name)) for name in COLUMNS})
    offsets = utc_offsets(table["date"])
    table["utc_offset"] = ("UTC" + offsets.replace("Z", "+00:00")).where(
        offsets != "", table["utc_offset"]
    )
    table["date"] = iso_dates(*moments(photos))
    table["theta"] = table["theta"].where(numbers(table["theta"]).fillna(0) != 0, "")
    table = _with_stills(replace(photos, table=table), out.parent / STILLS)
    table = table.loc[:, (table != "").any()]
    # An id that `load` would make up again says nothing.
    plain_ids = with_ids(table.drop(columns="id"))["id"]
    table = table.assign(id=table["path"]) if plain_ids.equals(table["id"]) else table
    save_table(table, out, photos.root, {"protocol": "table"}, [photos.source], force)
    return table


def _with_stills(photos: Photos, folder: Path) -> pd.DataFrame:
    """A row that names a moment of a clip gets that frame as its photo."""
    table, locator = photos.table.copy(), Locator(photos.root)
    seconds = numbers(table["clip_second"])
    wanted = seconds[table["path"].map(is_clip) & seconds.notna()].sort_values()
    for clip, own in wanted.groupby(table["path"]):
        require_extra("av", "video", "Reading video clips")
        try:
            stills = read_stills(locator.find(clip) or Path(clip), list(own - _ROUNDING), None)
        except Unreadable as error:
            raise InputError(f"{clip} cannot be used: {error}. Replace it.") from None
        for row, pixels in zip(own.index, stills, strict=True):
            file = write_still(pixels, folder)
            table.loc[row, ["path", "clip"]] = relative_path(file, photos.root), clip
            table.loc[row, "encounter"] = table.loc[row, "encounter"] or clip
    return table
