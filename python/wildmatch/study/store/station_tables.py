"""The stations of each session, as they follow from the log."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from wildmatch.io.camera_failures import with_iso_dates
from wildmatch.io.station_positions import projected
from wildmatch.io.stations import Stations
from wildmatch.io.tables import numbers
from wildmatch.study.store.log import Claims, Decision, Log

Setups = list[dict[str, str]]  # The rows of one station: one for each time that it was set up.
Key = tuple[str, str]  # A session, or "" for any, and a station.
_POSITIONS = ["x", "y", "latitude", "longitude"]


def setups_in(stations: Stations, day_first: bool | None) -> dict[Key, Setups]:
    """As text that reads only one way."""
    rows = stations.rows.assign(projection=stations.projection or "")
    return as_setups(with_iso_dates(rows, day_first, str(stations.source)))


def as_setups(rows: pd.DataFrame) -> dict[Key, Setups]:
    texts = {name: rows[name].map("{:.12g}".format).replace("nan", "") for name in _POSITIONS}
    setups: dict[Key, Setups] = {}
    for row in rows.assign(**texts).to_dict("records"):
        key = row.pop("session"), row.pop("station")
        setups.setdefault(key, []).append({name: cell for name, cell in row.items() if cell})
    return setups


class _Places(NamedTuple):
    names: dict[Key, str]
    positions: dict[str, tuple[float, float]]  # By name.
    stand_ins: dict[str, str]  # Of the sessions that were asked about.


class StationTables:
    def __init__(self, log: Log) -> None:
        self.setups: dict[Key, Setups] = {}  # The latest last.
        self.claims = Claims(log)
        for decision in log.standing():
            self.apply(decision)

    def apply(self, decision: Decision) -> None:
        for change in decision.details.get("stations", ()):
            key, setups = (change["session"], change["station"]), list(map(dict, change["rows"]))
            self.claims.make(decision, key, setups)
            self.setups.pop(key, None)
            self.setups |= {key: setups} if setups else {}
            vars(self).pop("_places", None)

    def changes(self, wanted: Mapping[Key, Setups]) -> list[dict[str, Any]]:
        """As a decision holds them. A station with no rows is removed."""
        return [
            as_change(key, setups, self.setups.get(key, []))
            for key, setups in wanted.items()
            if setups != self.setups.get(key, [])
        ]

    def of(self, session: str) -> dict[str, Setups]:
        return {name: setups for (own, name), setups in self.setups.items() if own == session}

    def stand_in(self, session: str) -> str:
        """A session with no table uses the one for any session, or else the last before it."""
        given = {own for own, _ in self.setups}
        if session in given or "" in given or not given:
            return session if session in given else ""
        before = [one for one in given if _in_order(one) < _in_order(session)]
        return max(before, key=_in_order) if before else min(given, key=_in_order)

    def table(self, sessions: Collection[str], source: str) -> Stations | None:
        """For photos of these sessions. Those of no session may be of any."""
        if not self.setups:
            return None
        if "" in sessions and (len(sessions) == 1 or not self.of("")):
            chosen = {own: own for own, _ in self.setups}
        else:
            chosen = {self.stand_in(one) and one: self.stand_in(one) for one in sorted(sessions)}
        rows = pd.DataFrame(
            {"station": name, "session": session, "start": "", "end": "", **setup}
            for session, own in chosen.items()
            for name, setups in self.of(own).items()
            for setup in setups
        )
        columns = dict.fromkeys([*rows, *_POSITIONS, "projection"])
        rows = rows.reindex(columns=list(columns)).astype(object).fillna("")
        rows.index += 1
        zones = set(rows.pop("projection"))
        rows = rows.assign(**{name: numbers(rows[name]) for name in _POSITIONS})
        if len(zones) > 1 and "" not in zones:
            rows, zone = projected(rows, source)
            return Stations(rows, source, zone)
        return Stations(rows, source, max(zones) or None)

    def place_of(self, session: str, station: str) -> str:
        """The station's name, with the session if it stood elsewhere in another."""
        places = self._places
        if session not in places.stand_ins:
            places.stand_ins[session] = self.stand_in(session)
        return places.names.get((places.stand_ins[session], station), station)

    @property
    def positions(self) -> dict[str, tuple[float, float]]:
        """By place."""
        return self._places.positions

    @cached_property
    def _places(self) -> _Places:
        places = _Places({}, {}, {})
        for (session, station), setups in self.setups.items():
            position = position_of(setups)
            is_first = places.positions.setdefault(station, position) == position
            places.names[session, station] = name = (
                station if is_first else f"{station} ({session})"
            )
            places.positions[name] = position
        return places


def _in_order(session: str) -> str:
    """So that `9` comes before `10`."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), session)


def position_of(setups: Setups) -> tuple[float, float]:
    return float(setups[-1]["x"]), float(setups[-1]["y"])


def as_change(key: Key, setups: Setups, before: Setups) -> dict[str, Any]:
    def as_pairs(rows: Iterable[dict[str, str]]) -> list[list[list[str]]]:
        """A column's name is a user's text, so it is no key."""
        return [list(map(list, row.items())) for row in rows]

    return {"session": key[0], "station": key[1], "rows": as_pairs(setups), "was": as_pairs(before)}
