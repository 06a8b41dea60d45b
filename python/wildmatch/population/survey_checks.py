"""Faults that show only when the photos are taken together, or beside the stations."""

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.encounters import stray_station
from wildmatch.io.stations import Stations
from wildmatch.messages import counted, log
from wildmatch.population.captures import Records
from wildmatch.population.effort import ALWAYS, DAY
from wildmatch.population.sessions import Session, Window

_MOST_OF_A_YEAR, _MANY_YEARS = 270 * DAY, 5 * 365 * DAY
_FEW = 0.2  # Of the photos.


def require_past(records: Records) -> None:
    for row in records.rows[records.rows["taken"] > pd.Timestamp.now() + DAY].itertuples():
        raise InputError(
            f"{records.place_of(row)} is dated {row.taken:%Y-%m-%d}, which is in the future. "
            "Correct the date."
        )


def require_right_clocks(records: Records, sessions: pd.Series, window: Window) -> None:
    """Where no dates of the stations bound a session, one wrong year would stretch it."""
    for _, rows in records.rows.groupby(sessions):
        station = stray_station(rows)
        if fault := (station and f"{records.photos.source}: {station}") or _stray(records, rows):
            if not (window.first and window.last):
                raise InputError(
                    f"{fault} If a clock or a cell was wrong, correct the dates. If they are "
                    "right, give those photos their own `session`, or give both --start and --end."
                )
            log.warning(f"{fault} Check those dates.")


def _stray(records: Records, rows: pd.DataFrame) -> str:
    """A sentence on a few photos that lie further from the others than those span, or ""."""
    taken = rows["taken"].sort_values()
    era = (taken.diff() > _MOST_OF_A_YEAR).cumsum()
    for is_own in era == 0, era == era.max():
        own, rest = taken[is_own], taken[~is_own]
        if len(own) > _FEW * len(taken):
            continue
        gap = max(rest.min() - own.max(), own.min() - rest.max())
        # A pilot study has several days of photos, and is not many years before the survey.
        is_suspect = own.max() - own.min() < DAY or gap > _MANY_YEARS
        if is_suspect and gap > rest.max() - rest.min():
            first = next(rows.loc[own.index].itertuples())
            others = f", like {counted(len(own) - 1, 'other photo')}" * (len(own) > 1)
            return (
                f"{records.place_of(first)} is from {first.taken:%Y}{others}, but the rest are "
                f"from {rest.min():%Y-%m-%d} to {rest.max():%Y-%m-%d}."
            )
    return ""


def require_times(records: Records) -> None:
    records.photos.account.require("time")
    for row in records.rows[~records.rows["has_time"]].itertuples():
        raise InputError(
            f"{records.place_of(row)} has a date but no time of day, so its occasion is not known. "
            "Give its time, or use occasions of whole days that start at midnight."
        )


def require_own_days(sessions: list[Session], stations: Stations) -> None:
    """A count of days with no dates can be neither divided among sessions nor added to another."""
    taken: set[object] = set()
    for periods in (one.periods for one in sessions if one.periods is not None):
        counts = periods[periods["days"].notna() & (periods["setup"] == ALWAYS)]
        counts = counts.drop_duplicates("row")
        for one in counts[counts["row"].isin(taken) | counts.duplicated("station")].itertuples():
            raise InputError(
                f"{stations.source}, row {one.row}: nothing says when {one.station} worked its "
                f"{one.days:g} days. Give its `start` and `end`, or one row for each session that "
                "is exported, with a column `session`."
            )
        taken.update(counts["row"])


def require_working(
    records: Records, rows: pd.DataFrame, periods: pd.DataFrame, stations: Stations
) -> None:
    """A photo may be from the day on which its camera was set up, failed, or was mended."""
    rows = rows[rows["station"] != ""]
    days = pd.DataFrame({"station": rows["station"], "day": rows["taken"].dt.normalize()})
    pairs = days.drop_duplicates().merge(periods[periods["until"] > periods["since"]], on="station")
    pairs = pairs[pairs["day"].between(pairs["first_day"], pairs["last_day"])]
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
        within = f" in session {row.session}" if getattr(row, "session", "1") != "1" else ""
        raise InputError(
            f"{records.place_of(row)} was taken on {row.taken:%Y-%m-%d}, when {stations.source} "
            f"says that {row.station or 'every camera'} was not working{within}. Correct one of "
            f"the two.{others}"
        )
