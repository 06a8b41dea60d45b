"""Times of day, and lengths of time."""

import re
from dataclasses import replace
from datetime import timedelta

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column
from wildmatch.io.photos import Photos, column, dates, select
from wildmatch.messages import counted, log

_UNITS = {"seconds": "s sec", "minutes": "min", "hours": "h", "days": "d", "weeks": "w"}
_SPELLINGS = {
    spelling: unit
    for unit, short in _UNITS.items()
    for spelling in (unit, unit[:-1], *short.split())
}
_LONGEST = timedelta(days=36_500)
_CLOCK_SAMPLE = 9  # Photos of each station.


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


def wrong_stamps(photos: Photos, is_stamped: pd.Series) -> pd.Series:
    """The end of a complaint for each row dated by EXIF, if its station's clock is off."""
    stations = column(photos, "station")
    is_typed = (column(photos, "date") != "") & stations.isin(stations[is_stamped])
    sample = select(photos, is_typed & (is_typed.groupby(stations).cumsum() <= _CLOCK_SAMPLE))
    stamps = dates(replace(sample, table=sample.table.assign(date="")))
    off = (stamps - dates(photos, use_exif=False)).dropna().abs().dt.days
    off = stations[is_stamped].map(off.groupby(stations[off.index]).median())
    return off[off > 1].map(
        "has no date in the table, and EXIF is {:,.0f} days off in the rows that have one. Fill in "
        "the empty dates.".format
    )


def without_wrong_stamps(photos: Photos, filled: pd.Series) -> pd.Series:
    """`filled` has the table's dates, or else EXIF's. Those of a wrong clock are taken out."""
    is_stamped = (column(photos, "date") == "") & (filled != "")
    if not is_stamped.any() or (faults := wrong_stamps(photos, is_stamped)).empty:
        return filled
    log.warning(
        f"{photos.source}: left {counted(len(faults), 'photo')} undated. "
        f"{photos.table['path'][faults.index[0]]} {faults.iloc[0]}"
    )
    return filled.mask(filled.index.isin(faults.index), "")


def iso_dates(taken: pd.Series, has_time: pd.Series) -> pd.Series:
    """`moments` as the cells of a table."""
    days = taken.dt.strftime("%Y-%m-%d")
    return taken.dt.strftime("%Y-%m-%d %H:%M:%S").where(has_time, days).fillna("").astype(object)
