"""What a station table, or a corrected session, changes in a study's stations."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.stations import read_stations
from wildmatch.population.effort import working_periods
from wildmatch.study.store.photo_rows import Cells
from wildmatch.study.store.records import Records
from wildmatch.study.store.station_tables import Key, Setups, position_of, setups_in

Changes = list[dict[str, Any]]
_OPEN_ENDS = {"start": "", "end": "9999"}
_LONGEST_PAUSE = pd.Timedelta(days=183)  # Within one session.


def read(table: str | PathLike[str] | pd.DataFrame, day_first: bool | None) -> dict[Key, Setups]:
    """A table that no export could use is refused now."""
    stations = read_stations(table)
    for _, rows in stations.rows.groupby("session"):
        replace(stations, rows=rows).positions()
    working_periods(stations, day_first)
    return setups_in(stations, day_first)


def listing(
    records: Records,
    listed: Mapping[Key, Setups],
    session: str,
    replacing: bool = False,
    with_photos: bool = False,
) -> Changes:
    """Rows that name no session are for `session`. A station's rows replace those that it had."""
    held, wanted = records.stations.setups, dict[Key, Setups]()
    for (own, station), setups in listed.items():
        wanted.setdefault((own or session, station), []).extend(setups)
    if replacing:
        sessions = {own for own, _ in wanted}
        return records.stations.changes({key: [] for key in held if key[0] in sessions} | wanted)
    # Here only the dates tell a further card or season from a correction.
    for key in (key for key in wanted if key in held and (with_photos or not key[0])):
        is_undated = not any(one.keys() & {"start", "end"} for one in wanted[key])
        if with_photos and is_undated and position_of(wanted[key]) == position_of(held[key]):
            wanted[key] = [wanted[key][-1] | one for one in held[key]]
            continue
        earlier = [old for old in held[key] if not any(_overlap(old, new) for new in wanted[key])]
        wanted[key] = sorted([*earlier, *wanted[key]], key=lambda setup: setup.get("start", ""))
    return records.stations.changes(wanted)


def _overlap(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Not if one ends on the day that the other starts."""
    starts, ends = ([row.get(n, d)[:10] for row in (one, other)] for n, d in _OPEN_ENDS.items())
    return max(starts) < min(ends) or one.get("start", "") == other.get("start", "")


def with_known_sessions(records: Records, listed: Mapping[Key, Setups]) -> dict[Key, Setups]:
    """In a table that has grown, a dated row stays with the session that has it."""
    sorted_out, held = dict[Key, Setups](), records.stations.setups
    for (own, station), setups in listed.items():
        for one in setups:
            having = (key[0] for key in held if key[1] == station and one in held[key])
            session = own or (next(having, "") if "start" in one else "")
            sorted_out.setdefault((session, station), []).append(one)
    return sorted_out


def session_for(
    records: Records, listed: Mapping[Key, Setups], rows: Iterable[Cells], new: Iterable[Cells]
) -> str:
    """Of a table that comes with these rows. If their sheet has grown, it is for the `new`."""
    sessions, latest = (sorted({row.get("session", "") for row in part}) for part in (rows, new))
    if len(sessions) == 1 or not (listed and records.stations.setups):
        return sessions[0] if len(sessions) == 1 else ""
    for session in ("", *sessions):
        if not listing(records, listed, session, with_photos=True):
            return session
    starts = (one["start"] for key in listed if not key[0] for one in listed[key] if "start" in one)
    first = min(starts, default="9999")
    earlier = (row for row in records.photos.values() if row.get("session", "") not in latest)
    is_for_all = any(row.get("date", "") >= first for row in earlier)
    if len(latest) == 1 and not is_for_all:
        return latest[0]
    if any(not own for own, _ in listed) and any(map(records.stations.of, filter(None, sessions))):
        raise InputError(
            "These photos are of several sessions, which have station tables of their own. Give "
            "the station table a column `session`, or add it alone with --session."
        )
    return ""


def require_unmoved(records: Records, changes: Changes) -> None:
    """New photos may not take the position or the dates of its station from an earlier one."""
    spoilt = {(one["session"], one["station"]) for one in changes if not _goes_on(one)}
    for row in records.photos.values() if spoilt else ():
        if (records.stations.stand_in(row.get("session", "")), row.get("station")) in spoilt:
            raise InputError(
                f"The station table puts {row['station']} somewhere else than the study has it for "
                "its earlier photos, or gives it other dates. If these photos are of another "
                "season, give them a --session of their own. If the earlier table was wrong, "
                "first give the whole of the right one alone, with no photos."
            )


def _goes_on(change: Mapping[str, Any]) -> bool:
    """Whether each set-up stays or is drawn out, and a session stays one season in one place."""
    before, after = (list(map(dict, change[key])) for key in ("was", "rows"))

    def covers(new: dict[str, str], old: dict[str, str]) -> bool:
        is_as_early = "start" not in old or new.get("start", "")[:10] <= old["start"][:10]
        return is_as_early and _overlap(old, new) and position_of([old]) == position_of([new])

    if not all(any(covers(new, old) for new in after) for old in before):
        return False
    further = (
        (one, other) for one, other in pairwise(after) if (one in before) != (other in before)
    )
    return not change["session"] or all(
        position_of([one]) == position_of([other])
        and not pd.Timestamp(other.get("start")) - pd.Timestamp(one.get("end")) > _LONGEST_PAUSE
        for one, other in further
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
