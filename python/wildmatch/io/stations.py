"""Tables of camera stations. Positions are given in metres, whatever the table has."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.camera_failures import read_times
from wildmatch.io.station_columns import (
    CAMTRAP_DP_NAMES,
    SPELLINGS,
    StationColumns,
    assigned,
    choices_in,
)
from wildmatch.io.station_effort import (
    rows_with_effort,
    settle_dates,
    tell_failures_from_deployments,
)
from wildmatch.io.station_positions import (
    DEGREES,
    METRES,
    in_metres,
    projected,
    require_degrees,
    strays,
)
from wildmatch.io.station_sheets import (
    FORM,
    IN_MEMORY,
    OneTable,
    account_for,
    located,
    of_stations_only,
    require_chosen,
    sheets_in,
    stacked,
)
from wildmatch.io.tables import read_table
from wildmatch.messages import examples

# Tables after the first may give more stations, or their dates, daily effort or failures.
StationTable: TypeAlias = OneTable | list[OneTable] | list[Path]
_GPS_ERROR = 50  # Metres between two readings of one station.


@dataclass(frozen=True)
class Stations:
    """`rows` has a row for each time that a camera was set up, indexed as in the file.

    `x`, `y`, `latitude` and `longitude` are numbers, and the last two are NaN if they are not
    known. `station`, `session`, `start`, `end` and the file's other columns are text. Daily effort
    and failures have become columns such as `Problem1_from`. `effort`, if any, counts days worked.
    """

    rows: pd.DataFrame
    source: Path | str
    projection: str | None  # The grid of `x` and `y`, such as EPSG:32737, if it is known.
    account: Account = field(default_factory=Account)
    files: Sequence[Path] = ()

    def positions(self) -> pd.DataFrame:
        """`x` and `y` in metres, indexed by station."""
        places = self.rows.groupby("station", sort=False)[["x", "y"]]
        shifts = np.hypot(*(self.rows[["x", "y"]] - places.transform("first")).to_numpy().T)
        for row, name in self.rows["station"][shifts > _GPS_ERROR * bool(self.projection)].items():
            raise InputError(
                f"{self.source}, row {row}: {name} is in two places. Give each its own name."
            )
        return places.first()

    def times(self, day_first: bool | None) -> dict[str, tuple[pd.Series, pd.Series]]:
        """For each column of dates: those, and whether each has a time of day."""
        return read_times(self.rows, day_first, str(self.source))

    def require(self, names: pd.Series) -> None:
        if lacking := sorted(set(names) - set(self.rows["station"])):
            raise InputError(
                f"{self.source} lacks the stations {examples(lacking)}. Add their rows."
            )


def read_stations(
    given: StationTable,
    columns: StationColumns | None = None,
    day_first: bool | None = None,
    *,
    time_zone: str | None = None,
    year_first: bool = False,
    needs_effort: bool = True,
) -> Stations:
    """`columns` assigns headers, as in {"start": "Fecha", "ignore": ["Visit", "Notes"]}."""
    chosen = choices_in(columns)
    tables = list(map(located, given if isinstance(given, list) else [given]))
    files = [one for one in tables if isinstance(one, Path)]
    account = Account(" and ".join(map(str, files)) or IN_MEMORY)
    sheets = list(sheets_in(tables, chosen, account))
    lists = [sheet for sheet in sheets if sheet.has_positions]
    further = [sheet for sheet in sheets if not sheet.has_positions]
    require_chosen(sheets, chosen, account.source)
    if not lists:
        headers = [f"`{header}`" for sheet in sheets for header in sheet.others]
        raise InputError(
            f"{account.source} gives no positions in metres or degrees. It must be {FORM}."
            + f" These were not read: {examples(headers, 20)}." * bool(headers)
        )
    source = next((one for one in files if lists[0].source.startswith(str(one))), IN_MEMORY)
    main = stacked(lists, str(source))
    if needs_effort:
        for sheet in further:
            tell_failures_from_deployments(sheet, main, chosen)
        day_first = settle_dates([main, *further], day_first, year_first, time_zone)
        rows = rows_with_effort(main, further, chosen, day_first, account)
        account.require("date", "effort", "failures")
    else:
        rows = main.rows()
        is_placed = rows[METRES + DEGREES].any(axis=1)  # A row of a failure may have no position.
        rows = rows[is_placed | ~rows["station"].isin(rows["station"][is_placed])]
    for sheet in main, *further:
        account_for(sheet, account)
    rows, projection = _placed(rows, source, is_checked=True)
    return Stations(rows, source, projection, account, files)


def read_unchecked(file: Path) -> Stations:
    """The first sheet's positions and dates as they stand, for what a study already holds."""
    table = read_table(file, [*SPELLINGS["station"], *CAMTRAP_DP_NAMES], FORM)
    sheet = assigned(table, str(file), "", choices_in({"zone": "none", "effort": "none"}))
    rows, projection = _placed(of_stations_only(sheet).rows(), file, is_checked=False)
    return Stations(rows, file, projection)


def _placed(
    rows: pd.DataFrame, source: Path | str, is_checked: bool
) -> tuple[pd.DataFrame, str | None]:
    grid = {name: rows.get(name, "") for name in ("zone", "hemisphere")}
    rows, projection = in_metres(rows.assign(**grid), source)
    rows = rows.drop(columns=list(grid))
    if needs_projection := rows["x"].isna().any():
        require_degrees(rows, source)
    for row, complaint in strays(rows) if is_checked else ():
        raise InputError(f"{source}, row {row}: {complaint}")
    return projected(rows, source) if needs_projection else (rows, projection)
