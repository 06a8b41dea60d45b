"""When each station was working, counted as camtrapR's `cameraOperation` counts it."""

from datetime import timedelta

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.stations import PROBLEM, Stations

DAY = timedelta(days=1)
ALWAYS, FOREVER = pd.Timestamp("1800-01-01"), pd.Timestamp("2200-01-01")  # For a blank date.


def working_periods(stations: Stations, day_first: bool | None) -> pd.DataFrame:
    """A row per stretch without a problem, from `since` until `until`.

    `row` is its row of the table, whose camera was out from `setup` until `retrieval`.
    """
    rows, source = stations.rows, str(stations.source)
    problems: dict[str, dict[str, str]] = {}
    for found in filter(None, map(PROBLEM.fullmatch, rows)):
        problems.setdefault(found[1].casefold(), {})[found[2].casefold()] = found[0]
    dated = stations.times(day_first)

    def times(header: str | None, if_untimed: timedelta) -> pd.Series:
        if header is None:
            return pd.Series(pd.NaT, rows.index, "datetime64[us]")
        found, is_timed = dated[header]
        return found.where(is_timed, found + if_untimed)

    setup, retrieval = times("start", DAY / 2).fillna(ALWAYS), times("end", DAY / 2).fillna(FOREVER)
    breaks = [
        (times(pair.get("from"), 0 * DAY), times(pair.get("to"), DAY)) for pair in problems.values()
    ]
    periods = []
    for row, since, until in zip(rows.index, setup, retrieval, strict=True):
        own = [(begin[row], end[row]) for begin, end in breaks]
        if since > until or any(begin >= end for begin, end in own):
            raise InputError(f"{source}, row {row}: a period ends before it begins. Correct it.")
        if any(pd.isna(begin) and pd.notna(end) for begin, end in own):
            raise InputError(f"{source}, row {row}: a problem has no start. Give its first day.")
        for begin, end in sorted(one for one in own if pd.notna(one[0])):
            periods.append((row, since, max(since, min(begin, until))))
            since = until if pd.isna(end) else min(max(since, end), until)
        periods.append((row, since, until))
    table = pd.DataFrame(periods, columns=["row", "since", "until"])
    # A camera that never worked keeps one empty period, so that its station is still listed.
    table = table[(table["until"] > table["since"]) | ~table["row"].duplicated()]
    return table.join(
        rows[["station", "session"]].assign(setup=setup, retrieval=retrieval), on="row"
    )


def is_dated(periods: pd.DataFrame) -> bool:
    return bool(((periods["since"] != ALWAYS) | (periods["until"] != FOREVER)).any())


def joined(periods: pd.DataFrame) -> pd.DataFrame:
    """`station`, `since` and `until`, with no overlaps. One working camera is enough."""
    periods = periods.sort_values(["station", "since"], ignore_index=True)
    reach = periods.groupby("station")["until"].cummax().groupby(periods["station"]).shift()
    return periods.groupby((~(periods["since"] <= reach)).cumsum()).agg(
        station=("station", "first"), since=("since", "min"), until=("until", "max")
    )


def days_worked(periods: pd.DataFrame, edges: pd.DatetimeIndex) -> pd.DataFrame:
    """A row per station, and a column for the time from each edge to the next."""
    periods, moments = joined(periods), edges.to_numpy("datetime64[s]")
    since, until = (periods[[end]].to_numpy("datetime64[s]") for end in ("since", "until"))
    days = np.diff(np.clip(moments, since, until)) / np.timedelta64(1, "D")
    return pd.DataFrame(days).groupby(periods["station"].to_numpy()).sum()
