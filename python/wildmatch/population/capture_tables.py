"""Tables of captures that list no photos, and may number the occasions in place of dates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import SPELLINGS, first_column
from wildmatch.io.loading import load
from wildmatch.io.photos import Photos, column
from wildmatch.io.stations import Stations
from wildmatch.io.tables import numbers, read_table, text_table
from wildmatch.population.effort import ALWAYS, working_periods
from wildmatch.population.sessions import MAX_OCCASIONS, Window

_NAMES = [*SPELLINGS["identity"], "animal_id", "animal", "id"]
_STATIONS = [*SPELLINGS["station"], "detector", "trap", "trap_id"]
_TIMES = ["occasion", *SPELLINGS["date"]]
_ANY_DAY = pd.Timestamp("2000-01-01")


def load_captures(data: Any, read: Callable[[Any], Photos] = load) -> Photos:
    """As `read` gives it. In a table with no photos, each row stands for one."""
    try:
        return data if isinstance(data, Photos) else read(data)
    except InputError:
        table = pd.DataFrame()
        with suppress(InputError):
            is_frame = isinstance(data, pd.DataFrame)
            table = text_table(data) if is_frame else read_table(Path(data or ""), _NAMES)
        if first_column(table, SPELLINGS["path"]) or not first_column(table, _STATIONS + _TIMES):
            raise
    source = "the DataFrame" if is_frame else str(data)
    if table.empty or not first_column(table, _TIMES):
        raise InputError(
            f"{source} has no photos, and no captures with a time. Give it a column `path`, or a "
            "row for each capture with `identity`, `station`, and `date` or `occasion`."
        )
    ours = {first_column(table, _NAMES): "identity", first_column(table, _STATIONS): "station"}
    photos = read(table.rename(columns=ours).assign(path=[f"capture {n}" for n in table.index]))
    rows = photos.table.set_axis(table.index[photos.table.index])
    used = {name: part for name, part in photos.account.used.items() if name != "path"}
    account = replace(photos.account, source=source, used=used)
    return replace(photos, table=rows, source=source, account=account)


def dated_by_occasion(photos: Photos, stations: Stations | None, window: Window) -> Photos:
    """Occasion 1 begins at --start, or else on the day that the first camera was set up."""
    header = first_column(photos.table, ["occasion"])
    if not header or column(photos, "date").any():
        return photos
    occasions = numbers(photos.table[header])
    for row in occasions.index[~occasions.isin(range(1, MAX_OCCASIONS + 1))]:
        raise InputError(
            f"{photos.source}, row {row}: the occasion {photos.table[header][row]!r} is not a "
            "whole number from 1. Correct it, or give a column `date`."
        )
    if window.length is None:
        raise InputError(f"{photos.source} numbers its occasions. Leave out --occasion session.")
    periods = working_periods(stations, photos.day_first) if stations else None
    first = pd.Series(window.first or _ANY_DAY, occasions.index)
    if periods is not None and not window.first and (is_set := periods["setup"] != ALWAYS).any():
        setups = periods[is_set].groupby("session")["setup"].min().dt.normalize()
        first = column(photos, "session").map(lambda name: setups.get(name, setups.min()))
    taken = first + (occasions - 1) * window.length
    if periods is not None:  # A camera may have begun to work within the occasion.
        pairs = pd.DataFrame({"station": column(photos, "station"), "taken": taken})
        pairs = pairs.reset_index(names="capture").merge(periods, on="station")
        pairs = pairs[pairs["until"] > pairs["taken"]]
        since = pairs.groupby("capture")["since"].min().reindex(taken.index)
        taken = taken.mask((since > taken) & (since < taken + window.length), since)
    taken += timedelta(seconds=1)  # Midnight would be read as a date with no time.
    dates = taken.dt.strftime("%Y-%m-%dT%H:%M:%S").astype(object)
    account, part = photos.account, f"`{header}`"
    account = replace(
        account,
        used=account.used | {"occasion": header},
        unused=[one for one in account.unused if one != part],
        doubts=[one for one in account.doubts if one.part != part],
    )
    return replace(photos, table=photos.table.assign(date=dates), account=account)
