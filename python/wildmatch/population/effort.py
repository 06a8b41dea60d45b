"""When each station was working, counted as camtrapR's `cameraOperation` counts it."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.camera_failures import problem_columns
from wildmatch.io.station_columns import REFUSAL
from wildmatch.io.stations import Stations
from wildmatch.io.tables import numbers

DAY = timedelta(days=1)
ALWAYS, FOREVER = pd.Timestamp("1800-01-01"), pd.Timestamp("2200-01-01")  # For a blank date.
_SECOND, _NEARLY_A_YEAR = np.timedelta64(1, "s"), timedelta(days=330)
_IF_BLANK = {
    "start": "Give the day on which it was set up.",
    "end": "Give the last day on which it is known to have worked.",
    "effort": "Give the days that it worked.",
}


def working_periods(stations: Stations, day_first: bool | None) -> pd.DataFrame:
    """A row per stretch without a problem, from `since` until `until`.

    `row` is its row of the table, whose camera was out from `setup` until `retrieval`. `days` is
    NaN, unless that camera worked only so many days, and the table does not say which. Its photos
    may be from `first_day` to `last_day`.
    """
    rows, source = stations.rows, str(stations.source)
    for refusal in filter(None, rows.get(REFUSAL, ())):
        raise InputError(
            f"{source} is from an earlier version, and does not pass today's checks: {refusal} "
            "Then give it again with `wildmatch add STUDY --stations TABLE --replace-stations`."
        )
    dated, problems = stations.times(day_first), problem_columns(rows)

    def times(header: str | None, if_untimed: timedelta) -> pd.Series:
        if header is None:
            return pd.Series(pd.NaT, rows.index, "datetime64[us]")
        found, is_timed = dated[header]
        return found.where(is_timed, found + if_untimed)

    breaks = [(times(since, 0 * DAY), times(until, DAY)) for since, until in problems]
    days = _given_days(stations)
    setup, retrieval = times("start", DAY / 2), times("end", DAY / 2)
    for begin, end in breaks:  # A camera that failed for good needs no day of retrieval.
        retrieval = retrieval.fillna(
            begin.mask(begin < setup, setup)[end.isna() & retrieval.notna().any()]
        )
    # Days worked from a set-up, with no day of retrieval, are taken to have had no break.
    retrieval = retrieval.fillna(setup + pd.to_timedelta(days, "D"))
    _require_credible(stations, setup, retrieval, days)
    setup, retrieval = setup.fillna(ALWAYS), retrieval.fillna(FOREVER)

    periods = []
    for row, since, until in zip(rows.index, setup, retrieval, strict=True):
        own = sorted(
            (begin[row], end[row])
            for begin, end in breaks
            if pd.notna(begin[row]) or pd.notna(end[row])
        )
        _require_within(f"{source}, row {row} ({rows['station'][row]})", since, until, own)
        for begin, end in own:
            periods.append((row, since, max(since, min(begin, until))))
            since = until if pd.isna(end) else min(max(since, end), until)
        periods.append((row, since, until))
    table = pd.DataFrame(periods, columns=["row", "since", "until"])
    unplaced = _unplaced_days(stations, table, days)
    table["until"] = table["until"].mask(table["row"].map(days) == 0, table["since"])

    # A problem that has no time of day began or ended at some time of its first or last day.
    untimed = {
        (row, time)
        for pair, edges in zip(problems, breaks, strict=True)
        for header, edge in zip(pair, edges, strict=True)
        if header
        for row, time in edge[~dated[header][1]].items()
    }
    is_vague = {
        edge: np.array([one in untimed for one in zip(table["row"], table[edge], strict=True)])
        for edge in ("since", "until")
    }
    table["first_day"] = (table["since"] - is_vague["since"] * _SECOND).dt.normalize()
    table["last_day"] = (table["until"] - ~is_vague["until"] * _SECOND).dt.normalize()
    # A camera that never worked keeps one empty period, so that its station is still listed.
    table = table[(table["until"] > table["since"]) | ~table["row"].duplicated()]
    about = rows[["station", "session"]].assign(setup=setup, retrieval=retrieval, days=unplaced)
    return table.join(about, on="row")


def _given_days(stations: Stations) -> pd.Series:
    cells = stations.rows.get("effort", pd.Series("", stations.rows.index, object))
    days = numbers(cells)
    for row, cell in cells[(cells != "") & ~days.between(0, 36_500)].items():
        raise InputError(
            f"{stations.source}, row {row}: the effort {cell!r} is no number of days. Correct it, "
            "or add --station-column effort=none if the column holds something else."
        )
    if days.max() <= 1 and (days % 1 > 0).any():
        raise InputError(
            f"{stations.source}, row {days.idxmin()}: the effort {days.min():g} seems to be a "
            "share of the survey. Give the number of days that each camera worked."
        )
    return days


def _require_credible(
    stations: Stations, setup: pd.Series, retrieval: pd.Series, days: pd.Series
) -> None:
    """A blank beside other stations' dates must not pass for a camera that worked throughout."""
    rows = stations.rows
    given = pd.DataFrame({"start": setup, "end": retrieval, "effort": days}).notna()
    is_usual = given.groupby(rows["session"]).transform("any")
    is_blank = (is_usual & ~given).stack()
    for row, what in is_blank.index[is_blank]:
        is_replaced = given.loc[row, ["start", "end"] if what == "effort" else ["effort"]].all()
        if not is_replaced:
            raise InputError(
                f"{stations.source}, row {row}: {rows['station'][row]} has no `{what}`, while "
                f"other stations have. {_IF_BLANK[what]} If it gave no data, remove its row."
            )
    counted = rows[given["effort"] & ~given["start"]]
    for row, name in counted["station"][counted.duplicated(["session", "station"])].items():
        raise InputError(
            f"{stations.source}, row {row}: {name} has several counts of days and no dates, so "
            "they may or may not overlap. Give its `start` and `end`, or one row with its total."
        )
    lengths = (retrieval - setup).dropna().sort_values()
    if len(lengths) > 2 and lengths.iloc[-1] > max(
        4 * lengths.iloc[-2], lengths.iloc[-2] + _NEARLY_A_YEAR
    ):
        row = lengths.index[-1]
        raise InputError(
            f"{stations.source}, row {row}: {rows['station'][row]} is out for {lengths[row].days} "
            f"days, and no other camera for more than {lengths.iloc[-2].days}. Check the years. "
            "If they are right, divide the period into two rows."
        )
    most = days[~given["start"]].dropna().sort_values()
    if len(most) > 2 and most.iloc[-1] > 4 * most.iloc[-2] > 0:
        raise InputError(
            f"{stations.source}, row {most.index[-1]}: {rows['station'][most.index[-1]]} worked "
            f"{most.iloc[-1]:g} days, and no other camera more than {most.iloc[-2]:g}. Correct "
            "that. If it is right, give its `start` and `end`."
        )
    for _, own in rows[given["start"] & given["end"]].groupby("session"):
        since, until = (edge[own.index].to_numpy() for edge in (setup, retrieval))
        is_near = since[:, None] - until < _NEARLY_A_YEAR
        is_alone = (is_near & is_near.T).sum(axis=1) == 1
        for row in own.index[is_alone] if len(own) > 3 and is_alone.sum() == 1 else ():
            raise InputError(
                f"{stations.source}, row {row}: {rows['station'][row]} is out from "
                f"{setup[row]:%Y-%m-%d}, a year or more from every other camera. Check the year. "
                "If it is right, give that row a `session` of its own."
            )


def _require_within(
    where: str, setup: pd.Timestamp, retrieval: pd.Timestamp, problems: list[tuple[Any, Any]]
) -> None:
    if setup > retrieval or any(begin >= end for begin, end in problems):
        raise InputError(f"{where}: a period ends before it begins. Correct it.")
    for begin, end in problems:
        if pd.isna(begin):
            raise InputError(f"{where}: a problem has no start. Give its first day.")
        last = retrieval.normalize() + DAY
        if not setup.normalize() <= begin < last or end > last:
            raise InputError(
                f"{where}: the problem from {begin:%Y-%m-%d} is not within the time that the "
                "camera was out. Correct its dates, or those of the set-up and retrieval."
            )


def _unplaced_days(stations: Stations, periods: pd.DataFrame, days: pd.Series) -> pd.Series:
    """The days worked where the dates do not account for them, and NaN elsewhere."""
    lengths = ((periods["until"] - periods["since"]) / DAY).groupby(periods["row"], sort=False)
    # People count the first and last day of each stretch, or one of them, or neither.
    surplus, slack = (
        days - lengths.sum().reindex(days.index),
        lengths.size().reindex(days.index) + 1,
    )
    for row in days.index[surplus >= slack]:
        raise InputError(
            f"{stations.source}, row {row}: {stations.rows['station'][row]} has an effort of "
            f"{days[row]:g} days, but by its dates it worked {days[row] - surplus[row]:g}. Correct "
            "one of the two, or add --station-column effort=none to go by the dates."
        )
    return days.where((surplus <= -slack) & (days > 0))


def is_dated(periods: pd.DataFrame) -> bool:
    """Whether the table says anything of effort."""
    has_dates = (periods["since"] != ALWAYS) | (periods["until"] != FOREVER)
    return bool((has_dates | periods["days"].notna()).any())


def least_length(periods: pd.DataFrame) -> timedelta:
    """A survey lasted at least as long as any camera that has days worked but no dates."""
    return DAY * max(_undated(periods)["days"], default=0)


def _undated(periods: pd.DataFrame) -> pd.DataFrame:
    has_no_dates = (periods["setup"] == ALWAYS) | (periods["retrieval"] == FOREVER)
    return periods[has_no_dates & periods["days"].notna()].drop_duplicates("row")


def days_worked(periods: pd.DataFrame, edges: pd.DatetimeIndex) -> pd.DataFrame:
    """A row per station, and a column for the time from each edge to the next.

    A station works as long as one of its cameras does. A bare count of days is spread evenly over
    the time that the camera was out, or, if it has no dates, from the first edge to the last.
    """
    undated, length = _undated(periods), (edges[-1] - edges[0]) / DAY
    for one in undated[undated["days"] > length + 1].itertuples():
        raise InputError(
            f"Row {one.row} of the station table gives {one.station} an effort of {one.days:g} "
            f"days, but the occasions cover {length:g}. Give its `start` and `end`, or let --start "
            "and --end span the whole survey."
        )
    spans = periods[["since", "until"]].copy()
    is_undated = periods["row"].isin(undated["row"])
    spans[is_undated] = spans[is_undated].clip(edges[0], edges[-1])
    out = ((spans["until"] - spans["since"]) / DAY).groupby(periods["row"]).transform("sum")
    shares = (periods["days"] / out.where(out > 0)).fillna(1)

    moments, worked = edges.to_numpy("datetime64[s]"), {}
    for station, own in spans.groupby(periods["station"]):
        since, until = (own[[edge]].to_numpy("datetime64[s]") for edge in own)
        cuts = np.unique(np.clip([*moments, *since.flat, *until.flat], moments[0], moments[-1]))
        covers = (since <= cuts[:-1]) & (cuts[1:] <= until)
        share = (covers * shares[own.index].to_numpy()[:, None]).max(axis=0)
        so_far = np.cumsum([0, *share * (np.diff(cuts) / np.timedelta64(1, "D"))])
        worked[station] = np.diff(so_far[np.searchsorted(cuts, moments)]).round(9)
    return pd.DataFrame(list(worked.values()), list(worked), range(len(edges) - 1), dtype=float)


def joined(periods: pd.DataFrame) -> pd.DataFrame:
    """With no overlaps: a station works as long as one of its cameras does."""
    require_placed(periods)
    periods = periods.sort_values(["station", "since"])
    reached = periods.groupby("station")["until"].cummax()
    is_new = ~(periods["since"] <= reached.groupby(periods["station"]).shift())
    stretches = periods.groupby(is_new.cumsum())
    return stretches.agg({"station": "first", "since": "min", "until": "max"})


def require_placed(periods: pd.DataFrame) -> None:
    """For a format that holds dates, where a count of days will not do."""
    for one in periods[periods["days"].notna()].itertuples():
        raise InputError(
            f"Row {one.row} of the station table gives {one.station} an effort of {one.days:g} "
            "days, and this format needs to know which days those were. Give its `start` and "
            "`end`, and the days that it lost as `Problem1_from` and `Problem1_to`."
        )
