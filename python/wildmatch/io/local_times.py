"""Bringing a table's times to the clock at the study's site, which decides days and hours."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import time, timedelta

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import simplified
from wildmatch.io.dates import parse_dates
from wildmatch.io.photos import Photos, column, dates
from wildmatch.io.tables import numbers
from wildmatch.io.time_zones import in_zone, read_zone, stated_zones
from wildmatch.io.times import iso_dates, moments

_IN_A_HEADER = re.compile(r"(?i)(?:(?<![a-z])|(?<=time)|(?<=stamp))(utc|gmt)(?! ?[+-] ?\d|[a-z])")
_LONGITUDE = re.compile(r".*longitude.*|(gps)?(lon|long|lng)(dd|wgs84)?")
_HALF_A_ZONE = 7.5  # Degrees of longitude.
_SAMPLE = 20
_HOUR = timedelta(hours=1)
_AS_WRITTEN = " (in UTC, which is taken for local time unless you add --time-zone)"
_NOTE = re.compile(r" \((in UTC, which|moved to) [^)]*\)")


def in_local_time(photos: Photos, zone: str | None, longitudes: Iterable[str] = ()) -> Photos:
    """With no `zone`, times stay as written, and UTC ones are a fault if local time differs.

    `longitudes` are those of the stations, if the caller has any.
    """
    if zone is not None:
        read_zone(zone)
        photos = replace(photos, time_zone=zone)
    with suppress(InputError):  # Dates that cannot be read are reported where they are needed.
        if len(stamps := _stamps(photos)):
            if photos.time_zone:
                return _moved(photos, stamps, photos.time_zone)
            return _as_written(photos, stamps, longitudes)
    return photos


def with_offsets(photos: Photos) -> Photos:
    """With `utc_offset` filled in, for a table whose dates are about to lose their offsets."""
    if (stamps := _stamps(photos)).empty:
        return photos
    offsets = ("UTC" + stamps.str[19:]).reindex(photos.table.index)
    table = photos.table.assign(utc_offset=offsets.fillna(column(photos, "utc_offset")))
    return replace(photos, table=table.astype(object))


def stated_offsets(photos: Photos) -> pd.Series:
    """Such as +02:00, for the rows that state one: in a cell, in `utc_offset`, or in a header."""
    headers = " ".join(photos.account.used.get(name, "") for name in ("date", "time"))
    is_utc = _IN_A_HEADER.search(_NOTE.sub("", headers))
    stated = pd.Series("+00:00" if is_utc else "", photos.table.index, object)
    offsets = column(photos, "utc_offset")
    for cells in (column(photos, "time"), column(photos, "date"), "00:00" + offsets):
        zones = stated_zones(cells[cells.str.len() > 5])
        stated.update(zones.map(lambda zone: time(tzinfo=zone).isoformat()[8:]))
    return stated[stated != ""]


def _stamps(photos: Photos) -> pd.Series:
    """The times that state an offset."""
    if (stated := stated_offsets(photos)).empty:
        return stated
    taken, has_time = moments(replace(photos, table=photos.table.loc[stated.index]), use_exif=False)
    # Some programs write midnight where they know only the day.
    has_time &= (taken != taken.dt.normalize()).any()
    return (iso_dates(taken, has_time) + stated)[has_time]


def _moved(photos: Photos, stamps: pd.Series, zone: str) -> Photos:
    table, used = photos.table.copy(), photos.account.used
    table.loc[stamps.index, "date"] = in_zone(stamps, zone, None, photos.source)
    table.loc[stamps.index, table.columns.intersection(["time", "utc_offset"])] = ""
    origin = _NOTE.sub("", used.get("date", "date"))
    faults = {kind: said for kind, said in photos.account.date_faults.items() if kind != "zone"}
    account = replace(
        photos.account, used=used | {"date": f"{origin} (moved to {zone})"}, date_faults=faults
    )
    return replace(photos, table=table, account=account)


def _as_written(photos: Photos, stamps: pd.Series, longitudes: Iterable[str]) -> Photos:
    offsets = stated_zones(stamps).map(lambda zone: zone.utcoffset(None))
    if (in_utc := stamps[offsets == timedelta(0)]).empty:
        return photos
    origin = _NOTE.sub("", photos.account.used.get("date", "date"))
    account = replace(photos.account, used=photos.account.used | {"date": origin + _AS_WRITTEN})
    # Where winter time is UTC, summer time is an hour ahead.
    others = stamps[offsets.map(abs) > _HOUR]
    sign = f"other times are such as {others.iloc[0]}" if len(others) else ""
    if sign := sign or _far_longitude(photos, longitudes) or _shifted_exif(photos, in_utc):
        account.date_faults = account.date_faults | {
            "zone": f"{photos.source}, row {in_utc.index[0]}: the time {in_utc.iloc[0][:19]} is in "
            f"UTC, but local time seems to differ, as {sign}. Add the study's time zone, as in "
            "--time-zone Africa/Nairobi, or --time-zone UTC to keep the hours as they are written."
        }
    return replace(photos, account=account)


def _far_longitude(photos: Photos, longitudes: Iterable[str]) -> str:
    headers = [header for header in photos.table if _LONGITUDE.fullmatch(simplified(header))]
    cells = {*map(str, longitudes), *photos.table[headers].to_numpy().ravel()}
    degrees = numbers(pd.Series(sorted(cells), dtype=object))
    far = degrees[degrees.abs().between(_HALF_A_ZONE, 180)]
    return f"the longitude is {far.iloc[0]:g}" if len(far) else ""


def _shifted_exif(photos: Photos, stamps: pd.Series) -> str:
    """Whether a camera's clock differs from its time by just what a time zone would give."""
    sample = stamps.iloc[:: max(1, len(stamps) // _SAMPLE)]
    stamped = dates(replace(photos, table=photos.table.loc[sample.index].assign(date="")))
    shifts = (stamped - parse_dates(sample, None, photos.source)).dropna()
    zoned = shifts.dt.round("15min")
    fits = ((shifts - zoned).abs() <= _HOUR / 20) & zoned.abs().between(_HOUR / 2, 14 * _HOUR)
    return (
        f"a camera's clock is {zoned[fits].iloc[0] / _HOUR:+g} hours from it" if fits.any() else ""
    )
