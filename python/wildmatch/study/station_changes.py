"""What a station table, or a corrected session, changes in a study's stations."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import pandas as pd

from wildmatch.catalogue.exports.effort import working_periods
from wildmatch.data.stations import read_stations
from wildmatch.data.study.photo_rows import Cells
from wildmatch.data.study.records import Records
from wildmatch.data.study.station_tables import Key, Setups, position_of, setups_in
from wildmatch.errors import InputError

Changes = list[dict[str, Any]]


def read(table: str | PathLike[str] | pd.DataFrame, day_first: bool | None) -> dict[Key, Setups]:
    """A table that no export could use is refused now."""
    stations = read_stations(table)
    for _, rows in stations.rows.groupby("session"):
        replace(stations, rows=rows).positions()
    working_periods(stations, day_first)
    return setups_in(stations, day_first)


def listing(
    records: Records, listed: Mapping[Key, Setups], session: str, replacing: bool = False
) -> Changes:
    """Rows that name no session are for `session`. A station's rows replace those that it had."""
    held, wanted = records.stations.setups, dict[Key, Setups]()
    for (own, station), setups in listed.items():
        wanted.setdefault((own or session, station), []).extend(setups)
    if replacing:
        sessions = {own for own, _ in wanted}
        return records.stations.changes({key: [] for key in held if key[0] in sessions} | wanted)
    for key in (key for key in wanted if not key[0]):
        # With no sessions, only the dates tell another season from a correction.
        earlier = [
            old for old in held.get(key, ()) if not any(_overlap(old, new) for new in wanted[key])
        ]
        wanted[key] = sorted([*earlier, *wanted[key]], key=lambda setup: setup.get("start", ""))
    return records.stations.changes(wanted)


def _overlap(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return max(one.get("start", ""), other.get("start", "")) <= min(
        one.get("end", "9999"), other.get("end", "9999")
    )


def require_unmoved(records: Records, changes: Changes, listed: Collection[int]) -> None:
    """New photos may not move the station of earlier ones, which are those not `listed`."""
    moved = {
        change["station"]
        for change in changes
        if not change["session"]
        and change["was"]
        and change["was"][-1] not in change["rows"]
        and position_of([dict(change["was"][-1])]) != position_of([dict(change["rows"][-1])])
    }
    for photo, row in records.photos.items() if moved else ():
        is_affected = photo not in listed and not records.stations.stand_in(row.get("session", ""))
        if is_affected and row.get("station") in moved:
            raise InputError(
                f"The station table puts {row['station']} somewhere else than the study has it for "
                "its earlier photos. If the camera moved, give these photos a --session. If the "
                "earlier position was wrong, first give the table alone, with no photos."
            )


def following(records: Records, changes: Mapping[int, Cells]) -> Changes:
    """When all photos of a session go to one other, its stations go with them."""
    goes_to: dict[str, set[str]] = {}
    if any("session" in cells for cells in changes.values()):
        for photo, row in records.photos.items():
            own = row.get("session", "")
            goes_to.setdefault(own, set()).add(changes.get(photo, {}).get("session", own))
    wanted: dict[Key, Setups] = {}
    moves = {
        old: new.pop() for old, new in goes_to.items() if old and len(new) == 1 and old not in new
    }
    for old in moves:
        wanted |= {(old, station): [] for station in records.stations.of(old)}
    for old, new in moves.items():
        wanted |= {(new, station): setups for station, setups in records.stations.of(old).items()}
    return records.stations.changes(wanted)
