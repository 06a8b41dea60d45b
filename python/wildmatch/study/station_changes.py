"""What a station table, or a corrected session, changes in a study's stations."""

from collections.abc import Iterable, Mapping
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


def session_for(
    records: Records, listed: Mapping[Key, Setups], rows: Iterable[Cells], new: Iterable[Cells]
) -> str:
    """Of a table that comes with these rows. If their sheet has grown, it is for the `new`."""
    sessions, latest = (sorted({row.get("session", "") for row in part}) for part in (rows, new))
    if len(sessions) == 1 or not (listed and records.stations.setups):
        return sessions[0] if len(sessions) == 1 else ""
    for session in ("", *sessions):
        if not listing(records, listed, session):
            return session
    starts = (one["start"] for setups in listed.values() for one in setups if "start" in one)
    first = min(starts, default="9999")
    earlier = (row for row in records.photos.values() if row.get("session", "") not in latest)
    is_for_all = any(row.get("date", "") >= first for row in earlier)
    return latest[0] if len(latest) == 1 and not is_for_all else ""


def require_unmoved(records: Records, changes: Changes) -> None:
    """New photos may not take the position or the dates of its station from an earlier one."""
    lost = {
        (change["session"], change["station"])
        for change in changes
        for old in map(dict, change["was"])
        if not any(_is_same_setup(old, new) for new in map(dict, change["rows"]))
    }
    for row in records.photos.values() if lost else ():
        if (records.stations.stand_in(row.get("session", "")), row.get("station")) in lost:
            raise InputError(
                f"The station table puts {row['station']} somewhere else than the study has it for "
                "its earlier photos, or gives it other dates. If these photos are of another "
                "season, give them a --session of their own. If the earlier table was wrong, "
                "first give this one alone, with no photos."
            )


def _is_same_setup(one: dict[str, str], other: dict[str, str]) -> bool:
    return _overlap(one, other) and position_of([one]) == position_of([other])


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
        for station, setups in records.stations.of(old).items():
            there = wanted.get((new, station), records.stations.setups.get((new, station), []))
            if there and position_of(there) != position_of(setups):
                raise InputError(
                    f"{station} stands in different places in the sessions {old} and {new}, so "
                    "they cannot become one. If a position is wrong, correct its table first."
                )
            further = [one for one in setups if not any(_overlap(one, other) for other in there)]
            wanted[new, station] = sorted([*there, *further], key=lambda one: one.get("start", ""))
    return records.stations.changes(wanted)
