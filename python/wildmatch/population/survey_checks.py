"""Faults that show only when the photos are taken together, or beside the stations."""

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.encounters import stray_station
from wildmatch.io.stations import Stations
from wildmatch.messages import counted, log
from wildmatch.population.captures import Records
from wildmatch.population.effort import DAY
from wildmatch.population.sessions import Window


def require_right_clocks(records: Records, sessions: pd.Series, window: Window) -> None:
    for _, rows in records.rows.groupby(sessions):
        if fault := stray_station(rows):
            if not (window.first and window.last):
                raise InputError(
                    f"{records.photos.source}: {fault} If its clock was wrong, correct the dates. "
                    "If it is right, add a column `session`, or give both --start and --end."
                )
            log.warning(f"{fault} Check its clock.")


def require_times(records: Records) -> None:
    records.photos.account.require("time")
    for row in records.rows[~records.rows["has_time"]].itertuples():
        raise InputError(
            f"{records.place_of(row)} has a date but no time of day, so its occasion is not known. "
            "Give its time, or use occasions of whole days that start at midnight."
        )


def require_working(
    records: Records, rows: pd.DataFrame, periods: pd.DataFrame, stations: Stations
) -> None:
    """A photo may be from the day on which its camera was set up, failed, or was mended."""
    rows = rows[rows["station"] != ""]
    days = pd.DataFrame({"station": rows["station"], "day": rows["taken"].dt.normalize()})
    pairs = days.drop_duplicates().merge(periods[periods["until"] > periods["since"]], on="station")
    pairs = pairs[pairs["day"].between(pairs["since"] - DAY, pairs["until"])]
    has_worked = pd.MultiIndex.from_frame(days).isin(pd.MultiIndex.from_frame(pairs[list(days)]))
    _refuse(records, rows[~has_worked], stations)


def require_effort(
    records: Records, rows: pd.DataFrame, effort: pd.DataFrame, stations: Stations
) -> None:
    """No model can explain a capture in an occasion in which its station had no effort."""
    worked = pd.MultiIndex.from_arrays(np.nonzero(effort.to_numpy()))
    seen = pd.MultiIndex.from_arrays([rows["detector"], rows["occasion"] - 1])
    is_possible = np.where(rows["station"] != "", seen.isin(worked), rows["occasion"] > 0)
    _refuse(records, rows[~is_possible], stations)


def _refuse(records: Records, rows: pd.DataFrame, stations: Stations) -> None:
    for row in rows.itertuples():
        others = f" The same holds for {counted(len(rows) - 1, 'other photo')}." * (len(rows) > 1)
        raise InputError(
            f"{records.place_of(row)} was taken on {row.taken:%Y-%m-%d}, when {stations.source} "
            f"says that {row.station or 'every camera'} was not working. Correct one of the two."
            + others
        )
