"""What a station table, or a corrected session, changes in a study's stations.

Each row of a table first gets its session. It then replaces those of its station's rows in that
session whose dates it overlaps, as `_combined` does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import pairwise
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.station_positions import DEGREES, METRES, strays
from wildmatch.io.stations import StationTable, read_stations
from wildmatch.messages import log
from wildmatch.population.effort import working_periods
from wildmatch.study.store.photo_rows import Cells
from wildmatch.study.store.records import Records
from wildmatch.study.store.station_tables import Key, Setups, position_of, setups_in

Table = dict[Key, Setups]
Changes = list[dict[str, Any]]  # As a decision holds them.
_Setup = Mapping[str, str]
_Days = tuple[date, date]  # The first and the last.
_LONGEST_PAUSE = pd.Timedelta(days=183)  # Within one session.


def read(
    table: StationTable,
    day_first: bool | None,
    columns: StationColumns | None = None,
    *,
    time_zone: str | None = None,
    year_first: bool = False,
) -> Table:
    """A table that no export could use is refused now."""
    stations = read_stations(table, columns, day_first, time_zone=time_zone, year_first=year_first)
    for _, rows in stations.rows.groupby("session"):
        replace(stations, rows=rows).positions()
    working_periods(stations, day_first)
    for line in stations.account.lines():
        log.info(line)
    return setups_in(stations, day_first)


def in_session(table: Table, session: str) -> Table:
    """The rows that name no session get this one."""
    rows: Table = {}
    for (own, station), setups in table.items():
        rows.setdefault((own or session, station), []).extend(setups)
    return rows


def _days(setup: _Setup) -> _Days:
    return _day(setup.get("start", ""), date.min), _day(setup.get("end", ""), date.max)


def _day(cell: str, if_unknown: date) -> date:
    """A migrated study may hold dates that could not be read."""
    with suppress(ValueError):
        return date.fromisoformat(cell[:10])
    return if_unknown


def _overlap(one: _Setup, other: _Setup) -> bool:
    """Not if one ends on the day that the other starts."""
    (start, end), (other_start, other_end) = _days(one), _days(other)
    return (start < other_end and other_start < end) or one.get("start") == other.get("start")


def _combined(earlier: Setups, later: Setups) -> Setups:
    """Only their dates tell a further card or season from a correction."""
    if not earlier:
        return later
    kept = [old for old in earlier if not any(_overlap(old, new) for new in later)]
    return sorted([*kept, *later], key=lambda setup: setup.get("start", ""))


def of_table_alone(records: Records, table: Table, removes_others: bool) -> Changes:
    """It says all about its stations in a session. Rows of no session may be of one season only."""
    held = records.stations.setups
    if removes_others:
        sessions = {session for session, _ in table}
        return records.stations.changes({key: [] for key in held if key[0] in sessions} | table)
    of_any_session = {key: _combined(held.get(key, []), table[key]) for key in table if not key[0]}
    _require_near_the_others(held, table)
    return records.stations.changes(table | of_any_session)


def _require_near_the_others(held: Table, table: Table) -> None:
    """A table of one corrected station has nothing to be compared with but the study's."""
    rows = pd.DataFrame(
        setups[-1] | {"session": session, "station": station}
        for (session, station), setups in (held | table).items()
    )
    rows = rows.reindex(columns=["session", "station", "area", "projection", *METRES, *DEGREES])
    rows[METRES + DEGREES] = rows[METRES + DEGREES].astype(float)
    rows.loc[rows["projection"].notna(), METRES] = float("nan")  # They may be of several zones.
    for row, complaint in strays(rows.assign(area=rows["area"].astype(object).fillna(""))):
        key = rows["session"][row], rows["station"][row]
        if key in table and (key not in held or position_of(held[key]) != position_of(table[key])):
            raise InputError(f"Beside the study's other stations, {complaint}")


def of_table_with_photos(records: Records, table: Table) -> Changes:
    """It adds to the stations' working periods. Without dates, it leaves them as they are."""
    wanted = {}
    for key, setups in table.items():
        held = records.stations.setups.get(key, [])
        is_undated = not any(one.keys() & {"start", "end"} for one in setups)
        if held and is_undated and position_of(setups) == position_of(held):
            wanted[key] = [setups[-1] | one for one in held]
        else:
            wanted[key] = _combined(held, setups)
    return records.stations.changes(wanted)


def in_sessions_of_photos(
    records: Records, table: Table, photos: Iterable[Cells], new: Iterable[Cells]
) -> Table:
    """For a table that comes with these photos. If their sheet has grown, it is for the `new`."""
    table = _in_known_sessions(records, table)
    sessions, latest = ({row.get("session", "") for row in rows} for rows in (photos, new))
    if len(sessions) == 1:
        return in_session(table, min(sessions))
    if not (table and records.stations.setups):
        return table
    for session in ("", *sorted(sessions)):
        if not of_table_with_photos(records, unchanged := in_session(table, session)):
            return unchanged

    undecided = [one for (session, _), setups in table.items() if not session for one in setups]
    first = min((one["start"] for one in undecided if "start" in one), default="9999")
    earlier = (row for row in records.photos.values() if row.get("session", "") not in latest)
    if len(latest) == 1 and not any(row.get("date", "") >= first for row in earlier):
        return in_session(table, min(latest))
    if undecided and any(map(records.stations.of, sessions - {""})):
        raise InputError(
            "These photos are of several sessions, which have station tables of their own. Give "
            "the station table a column `session`, or add it alone with --session."
        )
    return table


def _in_known_sessions(records: Records, table: Table) -> Table:
    """In a table that has grown, a dated row stays with the session that has it."""
    rows: Table = {}
    held = records.stations.setups
    for (own, station), setups in table.items():
        for one in setups:
            having = (key[0] for key in held if key[1] == station and one in held[key])
            session = own or (next(having, "") if "start" in one else "")
            rows.setdefault((session, station), []).append(one)
    return rows


def require_unmoved(records: Records, changes: Changes) -> None:
    """New photos may not take the position or the dates of its station from an earlier one."""
    spoilt = set()
    for change in changes:
        before, after = (list(map(dict, change[key])) for key in ("was", "rows"))
        is_kept = all(any(_covers(new, old) for new in after) for old in before)
        if not is_kept or (change["session"] and _starts_another_season(before, after)):
            spoilt.add((change["session"], change["station"]))
    for row in records.photos.values() if spoilt else ():
        if (records.stations.stand_in(row.get("session", "")), row.get("station")) in spoilt:
            raise InputError(
                f"The station table puts {row['station']} somewhere else than the study has it for "
                "its earlier photos, or gives it other dates. If these photos are of another "
                "season, give them a --session of their own. If the earlier table was wrong, "
                "first give the whole of the right one alone, with no photos."
            )


def _covers(new: dict[str, str], old: dict[str, str]) -> bool:
    """Whether it is the old set-up, perhaps drawn out."""
    is_as_early = "start" not in old or _days(new)[0] <= _days(old)[0]
    return is_as_early and _overlap(old, new) and position_of([old]) == position_of([new])


def _starts_another_season(before: Setups, after: Setups) -> bool:
    """Whether a new set-up stands elsewhere than the old one beside it, or far from it in time."""
    return any(
        position_of([one]) != position_of([other])
        or pd.Timestamp(other.get("start")) - pd.Timestamp(one.get("end")) > _LONGEST_PAUSE
        for one, other in pairwise(after)
        if (one in before) != (other in before)
    )


def of_corrected_sessions(records: Records, changes: Mapping[int, Cells]) -> Changes:
    """A session's stations go with its photos. If it is split, they are divided by their dates."""
    if not any("session" in cells for cells in changes.values()):
        return []
    parts: dict[str, dict[str, list[Cells]]] = defaultdict(lambda: defaultdict(list))
    for photo, row in records.photos.items():
        corrected = row | changes.get(photo, {})
        parts[row.get("session", "")][corrected.get("session", "")].append(corrected)
    held = records.stations.setups
    existing = {"", *parts, *(session for session, _ in held)}
    moving = [old for old in parts if old and parts[old].keys() != {old}]

    wanted: Table = {}
    arriving = []
    for old in moving:
        days = {session: _days_of_photos(rows) for session, rows in parts[old].items()}
        visited = {(new, row.get("station")) for new, rows in parts[old].items() for row in rows}
        for station, setups in records.stations.of(old).items():
            shares = _divided(setups, days, existing - {old})
            for session in days.keys() - (existing - {old}):
                if (session, station) in visited:  # Its photos need a position, whatever its dates.
                    shares.setdefault(session, setups)
            taken = [one for share in shares.values() for one in share]
            own = shares.pop(old, [])
            wanted[old, station] = [one for one in setups if one in own or one not in taken]
            arriving += [(old, new, station, shares[new]) for new in sorted(shares)]
    for old, new, station, setups in arriving:
        there = wanted.get((new, station), held.get((new, station), []))
        if there and position_of(there) != position_of(setups):
            raise InputError(
                f"{station} stands in different places in the sessions {old} and {new}, so "
                "they cannot become one. If a position is wrong, correct its table first."
            )
        wanted[new, station] = _combined(setups, there)
    return records.stations.changes(wanted)


def _days_of_photos(photos: Iterable[Cells]) -> _Days | None:
    days = [date.fromisoformat(row["date"][:10]) for row in photos if row.get("date")]
    return (min(days), max(days)) if days else None


def _divided(
    setups: Setups, parts: Mapping[str, _Days | None], existing: Collection[str]
) -> dict[str, Setups]:
    """Each goes to the parts that it is nearest to in time, and to those that have no dates.

    A session that exists has its own stations, and takes only what no other part has a claim to.
    """
    shares = defaultdict(list)
    for setup in setups:
        start, end = _days(setup)
        gaps = {
            session: max((start - days[1]).days, (days[0] - end).days, 0)
            for session, days in parts.items()
            if days
        }
        nearest = [one for one in parts if one not in gaps or gaps[one] == min(gaps.values())]
        for session in nearest:
            if session not in existing or len(nearest) == 1:
                shares[session].append(setup)
    return dict(shares)
