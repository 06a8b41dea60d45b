"""`wildmatch.group_encounters`: photos of one station with no long pause between them."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import combinations
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column
from wildmatch.io.folder_levels import folders_of, with_stations_from
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.local_times import with_offsets
from wildmatch.io.photos import Photos, column
from wildmatch.io.table_files import check_table_path, save_table
from wildmatch.io.times import iso_dates, moments, parse_duration
from wildmatch.messages import counted, examples, log

_BEFORE_DIGITAL_CAMERAS = datetime(1995, 1, 1)
_MOST_IN_A_SECOND = 20
_LONG_SILENCE = timedelta(days=365)
_MOST_OF_A_YEAR = timedelta(days=270)  # A clock with the wrong year leaves this long a silence.
_OUTLIER_SHARE = 0.1
_LEAST_VISITS, _MOST_VISITS, _MOST_CAMERAS = 4, 1000, 4
_TOGETHER = 120  # Seconds, within which both cameras see one passing animal.

_WARNINGS = 10


def clock_faults(shots: pd.DataFrame, gap: timedelta) -> tuple[pd.Series, pd.Series]:
    """Per row, the end of a sentence about its clock, or ""; and whether that clock stood still.

    `shots` has `station`, `camera`, `path` and `taken`, and is in order of time at each station.
    """
    taken, faults = shots["taken"], pd.Series("", shots.index, object)
    for _, rows in shots.groupby("station"):
        cameras = list(rows.groupby("camera")["taken"])
        for (one, own), (_, other) in combinations(cameras[:_MOST_CAMERAS][::-1], 2):
            if ahead := _offset(own, other, gap):
                how = f"{timedelta(seconds=abs(ahead))} {'ahead of' if ahead > 0 else 'behind'}"
                faults[own.index] = f"({one}) is {how} the other camera's"

    in_order = taken.sort_values()
    era = (in_order.diff() > _LONG_SILENCE).cumsum()
    size, start = (in_order.groupby(era).transform(how) for how in ("size", "min"))
    is_outlier = size < _OUTLIER_SHARE * size.max()
    was_reset = (start.dt.day_of_year == 1) & (size < size.max())
    faults[era.index[is_outlier | was_reset]] = "is over a year away from most photos"
    for times, _ in _strays(shots["station"], taken, _LONG_SILENCE):
        faults[times.index] = "is over a year away from most photos"
    faults[taken < _BEFORE_DIGITAL_CAMERAS] = "is set before 1995"
    faults[taken > datetime.now() + timedelta(days=1)] = "is in the future"
    frames = shots.groupby(["station", "camera", "taken"])["path"].transform("nunique")
    faults[frames > _MOST_IN_A_SECOND] = "stands still"
    return faults, frames > _MOST_IN_A_SECOND


def stray_station(rows: pd.DataFrame) -> str:
    """A sentence on a station whose photos lie far from the others', or "".

    `rows` has `station`, `file` and `taken`. With no stations, folders stand in for them, but only
    over several years.
    """
    places, silence = rows["station"], _MOST_OF_A_YEAR
    if not places.all():
        places, silence = rows["file"].map(lambda file: str(file.parent)), 5 * _LONG_SILENCE
    for times, main in _strays(places, rows["taken"], silence):
        return (
            f"{examples(places[times.index].unique())} has {counted(len(times), 'photo')} from "
            f"{times.min():%Y-%m-%d} on, but most are from {main.min():%Y-%m-%d} to "
            f"{main.max():%Y-%m-%d}."
        )
    return ""


def _strays(
    places: pd.Series, taken: pd.Series, silence: timedelta
) -> Iterator[tuple[pd.Series, pd.Series]]:
    """The times of each stray, and the main survey's. One that returns to its stations is none."""
    in_order = taken.sort_values()
    eras = [times for _, times in in_order.groupby((in_order.diff() > silence).cumsum())]
    # Of two alike, the later is the main one: a clock that was reset is early.
    eras.sort(key=lambda times: (places[times.index].nunique(), len(times)))
    for times in eras[:-1]:
        own, usual, main = set(places[times.index]), set(places[eras[-1].index]), eras[-1]
        gap = max(main.min() - times.max(), times.min() - main.max())
        never_returns = own.isdisjoint(usual) and len(own) <= max(1, len(usual) / 2)
        if never_returns or (len(own) == 1 and len(usual) > 2 and gap > 2 * _LONG_SILENCE):
            yield times, main


def _offset(own: pd.Series, other: pd.Series, gap: timedelta) -> int:
    """Seconds that one camera is ahead, if a shift past `gap` makes most visits coincide."""
    first, second = (
        times[~(times.diff() <= gap)].to_numpy("datetime64[s]").astype(int)[:_MOST_VISITS]
        for times in (own, other)
    )
    visits = min(len(first), len(second))
    shifts = np.sort(np.subtract.outer(first, second).ravel())
    agreeing = np.searchsorted(shifts, shifts + _TOGETHER) - np.arange(len(shifts))
    best, as_they_are = agreeing.argmax(), (np.abs(shifts) <= gap.total_seconds()).sum()
    if agreeing[best] < max(_LEAST_VISITS, 0.6 * visits, 3 * as_they_are):
        return 0
    return int(60 * round(shifts[best + agreeing[best] // 2] / 60))


def group_encounters(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    gap: str | timedelta = "30min",
    station_from: int | None = None,
    force: bool = False,
) -> Photos:
    """The photos with their `station`, `date`, `encounter` and `clock`, written if `out` is given.

    `station_from` is the level of folders that names the station: 1 for the first below the root,
    -1 for the photo's own. `clock` says what seems wrong with a photo's time.
    """
    pause, photos = parse_duration(gap, "--gap"), as_photos(data)
    if out is not None:
        check_table_path(Path(out), [photos.source])
    if station_from is not None:
        photos = with_stations_from(photos, station_from)
    photos.account.require("date", "time", "station")
    folders, stations = folders_of(photos), column(photos, "station")
    if not stations.any():
        raise InputError(
            f"{photos.source} names no stations. Name their column with --column station=NAME, "
            "or their level of folders with --station-from, such as 1 for the first."
        )
    taken, has_time = moments(photos)
    if not has_time.any():
        raise InputError(
            f"No photo of {photos.source} has a time of day, in the table or in EXIF. Add a column "
            "`date`, with values such as 2014-07-14 22:10:05."
        )
    header = find_column(photos.table, "camera")
    shots = pd.DataFrame(
        {
            "station": stations,
            "camera": photos.table[header] if header else folders.map("/".join),
            "path": photos.table["path"],
            "taken": taken,
        }
    )[has_time & (stations != "")].sort_values(["station", "taken"], kind="stable")
    faults, is_stuck = clock_faults(shots, pause)
    _warn(shots.assign(fault=faults))

    shots = shots[~is_stuck]
    opens = ~(shots.groupby("station")["taken"].diff() <= pause)
    first = shots["taken"].where(opens).ffill().dt.strftime("%Y-%m-%d %H:%M:%S")
    names = (shots["station"] + " " + first.astype(object)).reindex(stations.index)
    if names.isna().any():
        log.warning(
            f"With no station, no time of day or a stopped clock, these "
            f"{counted(names.isna().sum(), 'photo')} each form an encounter alone: "
            f"{examples(photos.table['path'][names.isna()])}"
        )
    table = with_offsets(photos).table.copy()
    if column(photos, "encounter").any():
        table["original_encounter"] = table["encounter"]
    table = table.assign(
        date=iso_dates(taken, has_time),
        encounter=names.fillna("alone " + table["id"]),
        clock=faults.reindex(table.index).fillna(""),
    ).astype(object)
    if out is not None:
        settings = {"gap_seconds": pause.total_seconds(), "station_from": station_from}
        details: dict[str, object] = {"protocol": "encounters", "settings": settings}
        details |= {"day_first": photos.day_first, "time_zone": photos.time_zone}
        save_table(table, Path(out), photos.root, details, [photos.source], force)
    return replace(photos, table=table)


def _warn(shots: pd.DataFrame) -> None:
    kinds = list(shots[shots["fault"] != ""].groupby(["station", "fault"]))
    for (station, fault), rows in kinds[:_WARNINGS]:
        log.warning(
            f"A clock at {station} {fault}, for {counted(len(rows), 'photo')}: "
            f"{examples(rows['path'], 1)}. Correct the dates in the table."
        )
    if kinds[_WARNINGS:]:
        log.warning(f"The column `clock` shows {len(kinds) - _WARNINGS:,} more faults.")
