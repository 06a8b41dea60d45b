"""Sampling periods of equal length, and the stations that were working in them."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from wildmatch.data.columns import find_column
from wildmatch.data.dates import parse_date, parse_dates
from wildmatch.data.tables import read_table
from wildmatch.errors import InputError
from wildmatch.messages import examples

MAX_OCCASIONS = 10_000
_STATION_COLUMNS = {
    "station": ["station", "detector", "trap", "trap_id"],
    "x": ["x", "utm_x", "easting"],
    "y": ["y", "utm_y", "northing"],
    "start": ["start", "setup_date"],
    "end": ["end", "retrieval_date"],
}


@dataclass(frozen=True)
class Occasions:
    start: pd.Timestamp
    length: timedelta
    count: int

    @staticmethod
    def covering(start: pd.Timestamp, last: pd.Timestamp, length: timedelta) -> "Occasions":
        count = (last - start) // length + 1
        if count > MAX_OCCASIONS:
            raise InputError(
                f"From {start} to {last} there are {count:,} occasions, over the limit of "
                f"{MAX_OCCASIONS:,}. Lengthen --occasion, or check the dates and set --start."
            )
        return Occasions(start, length, count)

    def of(self, taken: pd.Series) -> pd.Series:
        """From 1."""
        return (taken - self.start) // self.length + 1

    def described(self) -> str:
        days = self.length / timedelta(days=1)
        return f"{self.count} occasions of {days:g} days from {self.start:%Y-%m-%d %H:%M}"


def moment(given: str | date | None, flag: str, day_first: bool | None) -> pd.Timestamp | None:
    try:
        found = None if given is None else parse_date(str(given), day_first)
    except ValueError as error:
        raise InputError(f"{flag} {given!r} {error}.") from None
    return found and pd.Timestamp(found)


def end_of(last: pd.Timestamp) -> pd.Timestamp:
    """A day without a time lasts until its last second."""
    return last + timedelta(seconds=86_399) if last == last.normalize() else last


def read_stations(
    path: Path, used: pd.Series, occasions: Occasions, day_first: bool | None
) -> pd.DataFrame:
    """`station, x, y`, and `usage`: a 1 for each occasion in which it worked at all, else a 0."""
    form = "a table with the columns `station`, `x` and `y`"
    table, stations = read_table(path, _STATION_COLUMNS["station"], form), pd.DataFrame()
    for name, spellings in _STATION_COLUMNS.items():
        header = next(filter(None, (find_column(table, one) for one in spellings)), None)
        if header is None and name in ("x", "y"):
            raise InputError(
                f"{path} has no column `{name}`. secr needs `x` and `y` in metres, so project "
                "latitude and longitude first, to UTM for example."
            )
        stations[name] = table[header] if header else ""
    for axis in "xy":
        stations[axis] = pd.to_numeric(stations[axis].str.replace(",", "."), errors="coerce")
    for row in stations.index[~np.isfinite(stations[["x", "y"]]).all(axis=1)]:
        raise InputError(f"{path}, row {row}: x or y is not a number. Give both, in metres.")
    places = stations.drop_duplicates(["station", "x", "y"])
    for row, name in places["station"][places["station"].duplicated()].items():
        raise InputError(f"{path}, row {row}: {name} is in two places. Give each its own name.")
    if lacking := sorted(set(used) - set(places["station"])):
        raise InputError(f"{path} lacks the stations {examples(lacking)}. Add their rows.")

    first, last = (parse_dates(stations[end], day_first, str(path)) for end in ("start", "end"))
    numbers = np.arange(1, occasions.count + 1)
    since = occasions.of(first).fillna(1).to_numpy()[:, None]
    until = occasions.of(last.dt.normalize() + timedelta(seconds=86_399)).fillna(np.inf)
    working = pd.DataFrame((since <= numbers) & (numbers <= until.to_numpy()[:, None]))
    working = working.groupby(stations["station"].to_numpy()).any()
    usage = working.apply(lambda row: "".join(map(str, row.astype(int))), axis=1)
    return places[["station", "x", "y"]].assign(usage=places["station"].map(usage))
