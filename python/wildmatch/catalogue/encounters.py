"""`wildmatch.group_encounters`: photos of one station with no long pause between them."""

from dataclasses import replace
from datetime import timedelta
from numbers import Integral
from os import PathLike
from pathlib import Path

import pandas as pd

from wildmatch.catalogue.clocks import clock_faults
from wildmatch.data.columns import find_column
from wildmatch.data.loading import Data, as_photos
from wildmatch.data.photos import Photos, column
from wildmatch.data.table_files import check_table_path, save_table
from wildmatch.data.times import moments, parse_duration
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log

_WARNINGS = 10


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
    folders, stations = _folders(photos), stations_of(photos, station_from)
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
    table = photos.table.copy()
    if column(photos, "encounter").any():
        table["original_encounter"] = table["encounter"]
    if station_from and Path(photos.source).is_dir() and "folder" not in table:
        table["identity"] = ""  # These folders are places, and not individuals.
    stamps = taken.dt.strftime("%Y-%m-%d %H:%M:%S")
    table = table.assign(
        station=stations,
        date=stamps.where(has_time, taken.dt.strftime("%Y-%m-%d")).fillna(""),
        encounter=names.fillna("alone " + table["id"]),
        clock=faults.reindex(table.index).fillna(""),
    ).astype(object)
    if out is not None:
        settings = {"gap_seconds": pause.total_seconds(), "station_from": station_from}
        details = {"protocol": "encounters", "settings": settings}
        save_table(table, Path(out), photos.root, details, [photos.source], force)
    return replace(photos, table=table)


def _folders(photos: Photos) -> pd.Series:
    return photos.table["path"].map(lambda path: path.replace("\\", "/").split("/")[:-1])


def stations_of(photos: Photos, level: int | None) -> pd.Series:
    if level is None:
        if not column(photos, "station").any():
            raise InputError(
                f"{photos.source} names no stations. Name their column with --column station=NAME, "
                "or their level of folders with --station-from, such as 1 for the first."
            )
        return photos.table["station"]
    if not isinstance(level, Integral) or level == 0:
        raise InputError(f"--station-from counts folders from 1, or back from -1, not {level!r}.")
    place = level - (level > 0)
    stations = _folders(photos).map(lambda names: names[place] if len(names) >= abs(level) else "")
    if not stations.any():
        raise InputError(
            f"No path of {photos.source} is {counted(abs(level), 'folder')} deep, as "
            f"{photos.table['path'].iloc[0]} shows. Lower --station-from."
        )
    return stations.astype(object)


def _warn(shots: pd.DataFrame) -> None:
    kinds = list(shots[shots["fault"] != ""].groupby(["station", "fault"]))
    for (station, fault), rows in kinds[:_WARNINGS]:
        log.warning(
            f"A clock at {station} {fault}, for {counted(len(rows), 'photo')}: "
            f"{examples(rows['path'], 1)}. Correct the dates in the table."
        )
    if kinds[_WARNINGS:]:
        log.warning(f"The column `clock` shows {len(kinds) - _WARNINGS:,} more faults.")
