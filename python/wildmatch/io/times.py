"""Times of day, and lengths of time."""

import re
from dataclasses import replace
from datetime import timedelta

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column
from wildmatch.io.photos import Photos, column, dates, select

_UNITS = {"seconds": "s sec", "minutes": "min", "hours": "h", "days": "d", "weeks": "w"}
_SPELLINGS = {
    spelling: unit
    for unit, short in _UNITS.items()
    for spelling in (unit, unit[:-1], *short.split())
}
_LONGEST = timedelta(days=36_500)


def parse_duration(given: str | timedelta, flag: str) -> timedelta:
    length = given
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+)", str(given).strip().lower())
    if found and found[2] in _SPELLINGS:
        length = timedelta(**{_SPELLINGS[found[2]]: float(found[1])})
    if not isinstance(length, timedelta) or not timedelta(seconds=1) <= length <= _LONGEST:
        raise InputError(f"{flag} takes a length of time, as in 90s, 30min, 12h or 7d: {given!r}.")
    return length


def moments(photos: Photos, use_exif: bool = True) -> tuple[pd.Series, pd.Series]:
    """When each photo was taken, and whether that includes the time of day.

    A date without one takes it from a `time` column, or else from EXIF if that has the same day.
    """
    taken = dates(photos, use_exif)
    has_time = (taken != taken.dt.normalize()) & taken.notna()
    has_time |= taken.notna() & column(photos, "date").str.contains(r"[ T]0?0:00")
    if header := find_column(photos.table, "time"):
        cells = photos.table[header]
        lacking = taken.notna() & ~has_time & cells.str.contains(":")
        both = taken[lacking].dt.strftime("%Y-%m-%d ").astype(object) + cells[lacking]
        taken[lacking] = dates(replace(photos, table=photos.table[lacking].assign(date=both)))
        has_time |= lacking
    if use_exif and (lacking := taken.notna() & ~has_time).any():
        rest = select(photos, lacking)
        stamped = dates(replace(rest, table=rest.table.assign(date="")))
        stamped = stamped[stamped.dt.normalize() == taken[lacking]]
        taken[stamped.index], has_time[stamped.index] = stamped, True
    return taken, has_time


def iso_dates(taken: pd.Series, has_time: pd.Series) -> pd.Series:
    """`moments` as the cells of a table."""
    days = taken.dt.strftime("%Y-%m-%d")
    return taken.dt.strftime("%Y-%m-%d %H:%M:%S").where(has_time, days).fillna("").astype(object)
