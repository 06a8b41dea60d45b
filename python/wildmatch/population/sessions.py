"""Sessions, and the occasions that each is cut into."""

from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED, require_column
from wildmatch.io.dates import parse_date
from wildmatch.io.stations import Stations
from wildmatch.io.times import parse_duration
from wildmatch.messages import counted, log
from wildmatch.population.captures import Records
from wildmatch.population.effort import ALWAYS, DAY, FOREVER, days_worked, is_dated, least_length

MAX_OCCASIONS = 10_000
_SECOND = timedelta(seconds=1)
_PAUSE = timedelta(days=30)  # With no camera out for longer, another survey begins.


@dataclass(frozen=True)
class Window:
    """What the user asked for. `last` is the last second."""

    length: timedelta | None  # Of an occasion. None makes each session one occasion.
    first: pd.Timestamp | None
    last: pd.Timestamp | None

    @staticmethod
    def of(
        occasion: str | timedelta,
        start: str | date | None = None,
        end: str | date | None = None,
        day_first: bool | None = None,
    ) -> "Window":
        first, last = _moment(start, "--start", day_first), _moment(end, "--end", day_first)
        if last and last == last.normalize():
            last += timedelta(days=1) - _SECOND
        return Window(_length(occasion), first, last)

    def holds(self, taken: pd.Series) -> pd.Series:
        return taken.between(self.first or ALWAYS, self.last or FOREVER)

    def has_whole_days(self) -> bool:
        starts_at_midnight = not self.first or self.first == self.first.normalize()
        return starts_at_midnight and not (self.length or DAY) % DAY


@dataclass(frozen=True, eq=False)
class Session:
    """Its time is cut into steps of `length` from `start`. Those with effort are its occasions."""

    name: str
    start: pd.Timestamp
    end: pd.Timestamp  # The last step may be cut short.
    length: timedelta
    steps: np.ndarray  # Which step each occasion is, from 0.
    stations: Stations | None = None  # Those that were out in this session,
    periods: pd.DataFrame | None = None  # when they worked,
    effort: pd.DataFrame | None = None  # and for how many days of each occasion.

    @property
    def count(self) -> int:
        return len(self.steps)

    def idle_count(self) -> int:
        return -((self.start - self.end) // self.length) - self.count

    def occasions_of(self, taken: pd.Series) -> np.ndarray:
        """From 1, and 0 for a time in no occasion."""
        return pd.Index(self.steps).get_indexer((taken - self.start) // self.length) + 1

    def positions(self) -> pd.DataFrame:
        """`x` and `y` in metres, in the order of `effort`."""
        assert self.stations
        return self.stations.positions()

    def has_effort(self) -> bool:
        """Whether more is known than that every station worked through every occasion."""
        is_cut_short = bool((self.end - self.start) % self.length)
        return self.periods is not None and (is_dated(self.periods) or is_cut_short)

    def usage(self) -> pd.DataFrame:
        """`effort` as a share of a whole occasion, which is what g0 is the chance for."""
        assert self.effort is not None
        return self.effort / (self.length / DAY)

    def described(self) -> str:
        grid = f"of {self.length / DAY:g} days from {self.start:%Y-%m-%d %H:%M}"
        idle = f", without {self.idle_count()} in which no camera worked" * bool(self.idle_count())
        return f"{counted(self.count, 'occasion')} {grid}{idle}"


def _length(occasion: str | timedelta) -> timedelta | None:
    if str(occasion).strip().casefold() == "session":
        return None
    try:
        return parse_duration(occasion, "--occasion")
    except InputError as error:
        raise InputError(
            f"{error} For survival, --occasion session makes one occasion of each session, and "
            "--sessions year makes a session of each year."
        ) from None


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
    if header == "year" and not records.cells("year").any():
        return rows["taken"].dt.strftime("%Y").astype(object)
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
    rows: pd.DataFrame,
    window: Window,
    stations: Stations | None,
    periods: pd.DataFrame | None,
    are_years: bool,
) -> list[Session]:
    """In order of time. Each lasts from the first set-up to the last retrieval, where known."""
    sessions = []
    for name, own in rows.sort_values("taken").groupby("session", sort=False):
        is_alone = len(own) == len(rows)
        first = (is_alone and window.first) or own["taken"].min().normalize()
        last = (is_alone and window.last) or own["taken"].max()
        stop = window.last
        worked = None if periods is None else _periods_of(name, first, last, periods, is_alone)
        if worked is not None:
            start, end = _fieldwork(worked, first, last)
            if are_years and name == f"{first:%Y}" == f"{last:%Y}":
                start = max(start, pd.Timestamp(name))
                stop = min(stop or FOREVER, pd.Timestamp(first.year + 1, 1, 1) - _SECOND)
                end = min(end, stop)
            is_shared = rows["taken"].drop(own.index).between(start, end).any()
            if not is_shared or (worked["session"] == name).any():
                first, last = start, end
        if is_alone:
            first, last = window.first or first, window.last or last
        if worked is not None:
            last = max(last, first + least_length(worked) - _SECOND)
        first, last = max(first, window.first or first), min(last, window.last or last)
        sessions.append(_session(name, first, last, stop, window, stations, worked))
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


def _session(
    name: str,
    first: pd.Timestamp,
    last: pd.Timestamp,
    stop: pd.Timestamp | None,  # Where the last occasion is cut short.
    window: Window,
    stations: Stations | None,
    periods: pd.DataFrame | None,
) -> Session:
    length = window.length or (max(last - first, timedelta()) // DAY + 1) * DAY
    count = max((last - first) // length + 1, 1)
    if count > MAX_OCCASIONS:
        raise InputError(
            f"From {first} to {last} there are {count:,} occasions, over the limit of "
            f"{MAX_OCCASIONS:,}. Lengthen --occasion, or check the dates and set --start."
        )
    edges = pd.date_range(first, periods=count + 1, freq=length)
    if stop:
        edges = edges.where(edges <= stop, stop + _SECOND)
    session = Session(name, first, edges[-1], length, np.arange(count))
    if stations is None or periods is None:
        return session
    out = replace(stations, rows=stations.rows.loc[periods["row"].unique()])
    effort = days_worked(periods, edges).reindex(out.rows["station"].unique())
    # secr refuses an occasion with no effort, and MARK would take it for one with no luck.
    steps = np.flatnonzero(effort.any())
    effort = effort.iloc[:, steps].set_axis(range(len(steps)), axis=1)
    return replace(session, steps=steps, stations=out, periods=periods, effort=effort)
