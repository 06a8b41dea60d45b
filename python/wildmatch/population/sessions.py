"""Sessions, and the occasions of equal length that each is cut into."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED, require_column
from wildmatch.io.dates import parse_date
from wildmatch.io.stations import Stations
from wildmatch.messages import counted, log
from wildmatch.population.captures import Records
from wildmatch.population.effort import ALWAYS, FOREVER, days_worked

MAX_OCCASIONS = 10_000
_SECOND = timedelta(seconds=1)
_PAUSE = timedelta(days=30)  # With no camera out for longer, another survey begins.


@dataclass(frozen=True)
class Window:
    """What the user asked for. `last` is the last second."""

    length: timedelta
    first: pd.Timestamp | None
    last: pd.Timestamp | None

    @staticmethod
    def of(
        length: timedelta, start: str | date | None, end: str | date | None, day_first: bool | None
    ) -> "Window":
        first, last = _moment(start, "--start", day_first), _moment(end, "--end", day_first)
        if last and last == last.normalize():
            last += timedelta(days=1) - _SECOND
        return Window(length, first, last)

    def holds(self, taken: pd.Series) -> pd.Series:
        return taken.between(self.first or ALWAYS, self.last or FOREVER)


@dataclass(frozen=True, eq=False)
class Session:
    name: str
    start: pd.Timestamp
    length: timedelta
    count: int
    stations: Stations | None = None  # Those that were out in this session,
    periods: pd.DataFrame | None = None  # when they worked,
    effort: pd.DataFrame | None = None  # and for how many days of each occasion.

    def occasions_of(self, taken: pd.Series) -> pd.Series:
        """From 1."""
        return (taken - self.start) // self.length + 1

    def described(self) -> str:
        days = self.length / timedelta(days=1)
        return f"{self.count} occasions of {days:g} days from {self.start:%Y-%m-%d %H:%M}"


def _moment(given: str | date | None, flag: str, day_first: bool | None) -> pd.Timestamp | None:
    try:
        found = None if given is None else parse_date(str(given), day_first)
    except ValueError as error:
        raise InputError(f"{flag} {given!r} {error}.") from None
    return found and pd.Timestamp(found)


def session_names(records: Records, header: str | None, periods: pd.DataFrame | None) -> pd.Series:
    """From the photos' table, or else the stations'. "1" for all if neither has sessions."""
    rows, source = records.rows, records.photos.source
    if header == "none":
        return pd.Series("1", rows.index, object)
    names = records.cells(
        require_column(records.photos.table, header, source) if header else "session"
    )
    names = names.mask(names.str.casefold().isin(UNLABELLED), "")
    if not names.any() and periods is not None:
        for one in periods[periods["session"] != ""].itertuples():
            was_out = rows["taken"].dt.normalize().between(one.setup.normalize(), one.retrieval)
            names[was_out & rows["station"].isin([one.station, ""])] = one.session
    if (lacking := names == "").any() and (header or names.any()):
        raise InputError(
            f"{source}: {counted(lacking.sum(), 'photo')} of no session, such as "
            f"{rows['path'][lacking].iloc[0]}. Give each a session, or add --sessions none."
        )
    return names.mask(lacking, "1")


def follow_each_other(rows: pd.DataFrame) -> bool:
    spans = rows.groupby("session")["taken"].agg(["min", "max"]).sort_values("min")
    return not (spans["min"] <= spans["max"].shift()).any()


def plan_sessions(
    rows: pd.DataFrame, window: Window, stations: Stations | None, periods: pd.DataFrame | None
) -> list[Session]:
    """In order of time. Each lasts from the first set-up to the last retrieval, where known."""
    sessions = []
    for name, own in rows.sort_values("taken").groupby("session", sort=False):
        is_alone = len(own) == len(rows)
        first = (is_alone and window.first) or own["taken"].min().normalize()
        last = (is_alone and window.last) or own["taken"].max()
        worked = None if periods is None else _periods_of(name, first, last, periods, is_alone)
        if worked is not None:
            start, end = _fieldwork(worked, first, last)
            is_shared = rows["taken"].drop(own.index).between(start, end).any()
            if not is_shared or (worked["session"] == name).any():
                first, last = start, end
        if is_alone:
            first, last = window.first or first, window.last or last
        first, last = max(first, window.first or first), min(last, window.last or last)
        session = Session(name, first, window.length, _count(first, last, window.length))
        if stations and worked is not None:
            edges = pd.date_range(first, periods=session.count + 1, freq=window.length)
            if window.last:
                edges = edges.where(edges <= window.last, window.last + _SECOND)
            out = replace(stations, rows=stations.rows.loc[worked["row"].unique()])
            effort = days_worked(worked, edges)
            session = replace(session, stations=out, periods=worked, effort=effort)
            _require_working(own, session, effort, stations)
        sessions.append(session)
    if len(sessions) > 1:
        log.info(f"There are {len(sessions)} sessions. --sessions none makes them one.")
    return sessions


def _periods_of(
    name: str, first: pd.Timestamp, last: pd.Timestamp, periods: pd.DataFrame, is_alone: bool
) -> pd.DataFrame:
    """Those of that session, or else of the surveys that were going on at that time."""
    if (periods["session"] == name).any() and not (is_alone and name == "1"):
        return periods[periods["session"] == name]
    if (is_for_any := periods["session"] == "").any():
        periods = periods[is_for_any]
    periods = periods.sort_values("setup", kind="stable")
    survey = periods.groupby(
        (periods["setup"] > periods["retrieval"].cummax().shift() + _PAUSE).cumsum()
    )
    began, ended = survey["setup"].transform("min"), survey["retrieval"].transform("max")
    return periods[(began.dt.normalize() <= last) & (ended >= first)].sort_index()


def _fieldwork(
    periods: pd.DataFrame, first: pd.Timestamp, last: pd.Timestamp
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last record stand in for dates that the stations lack."""
    if periods.empty:
        return first, last
    start = periods["setup"].mask(periods["setup"] == ALWAYS, first).min()
    end = (periods["retrieval"] - _SECOND).mask(periods["retrieval"] == FOREVER, last).max()
    # A photo from the afternoon of the last retrieval still belongs to the survey.
    return start.normalize(), max(end, last) if last.normalize() == end.normalize() else end


def _count(first: pd.Timestamp, last: pd.Timestamp, length: timedelta) -> int:
    count = (last - first) // length + 1
    if count > MAX_OCCASIONS:
        raise InputError(
            f"From {first} to {last} there are {count:,} occasions, over the limit of "
            f"{MAX_OCCASIONS:,}. Lengthen --occasion, or check the dates and set --start."
        )
    return max(count, 1)


def _require_working(
    rows: pd.DataFrame, session: Session, effort: pd.DataFrame, stations: Stations
) -> None:
    rows = rows[rows["station"] != ""]
    worked = pd.MultiIndex.from_arrays(np.nonzero(effort.to_numpy()))
    seen = [effort.index.get_indexer(rows["station"]), session.occasions_of(rows["taken"]) - 1]
    for row in rows[~pd.MultiIndex.from_arrays(seen).isin(worked)].itertuples():
        raise not_working(row, stations)


def not_working(row: Any, stations: Stations) -> InputError:
    return InputError(
        f"{row.file} was taken on {row.taken:%Y-%m-%d}, when {stations.source} says that "
        f"{row.station} was not working. Correct one of the two."
    )
