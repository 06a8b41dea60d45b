"""Where and when photos were taken, and what that says against a match."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, column
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.stations import StationTable, read_stations
from wildmatch.io.times import moments
from wildmatch.messages import log

_METRES, _SECONDS = {"m": 1, "km": 1000}, {"s": 1, "min": 60, "h": 3600, "d": 86_400, "day": 86_400}
_SPEED = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_METRES)}) ?/ ?({'|'.join(_SECONDS)})")
_LEAST_MOVES = 10  # For the gallery to show how far an animal ranges.
_STATIONS_IN_REACH = 3  # Otherwise: times the usual distance between neighbouring stations.
_MOST_HANDICAP = 1.5  # In standardised score, so that a good match counts from any distance.
_CLOCK_ERROR = 600  # Seconds between two cameras.


@dataclass(frozen=True)
class Places:
    """Per photo, with NaN for what is not known."""

    metres: np.ndarray  # (photos, 2)
    earliest: np.ndarray  # In seconds. A date with no time of day may be any moment of it.
    latest: np.ndarray
    speed: float | None  # In metres a second.
    spacing: float
    stations: list[list[Any]]  # The name, x and y of each.

    def take(self, rows: np.ndarray) -> "Places":
        arrays = self.metres[rows], self.earliest[rows], self.latest[rows]
        return Places(*arrays, self.speed, self.spacing, self.stations)

    def handicaps(self, pairs: np.ndarray, individuals: np.ndarray) -> np.ndarray:
        """Nearness earns nothing, since one station's photos share a background as it is."""
        seen = pd.DataFrame(self.metres).assign(who=individuals).dropna().drop_duplicates()
        moves = seen[seen["who"] >= 0].groupby("who").diff().dropna()
        reach = _STATIONS_IN_REACH * self.spacing
        if len(moves) >= _LEAST_MOVES:
            reach = np.quantile(np.hypot(moves[0], moves[1]), 0.75)
        return np.nan_to_num(
            np.log1p((self._distances(pairs) / reach) ** 2).clip(0, _MOST_HANDICAP)
        )

    def too_far(self, queries: int) -> np.ndarray:
        """(2, n) pairs between which no animal could travel, each led by a query."""
        placed = np.flatnonzero(np.isfinite(self.metres[:, 0] + self.earliest))
        if self.speed is None or not len(placed):
            return np.zeros((2, 0), int)
        window = np.hypot(*np.ptp(self.metres[placed], axis=0)) / self.speed
        asked = placed[placed < queries]
        near = KDTree(self.earliest[asked, None]).sparse_distance_matrix(
            KDTree(self.earliest[placed, None]), window, output_type="ndarray"
        )
        one, other = pairs = np.stack([asked[near["i"]], placed[near["j"]]])
        time = np.maximum(
            self.latest[one] - self.earliest[other], self.latest[other] - self.earliest[one]
        )
        return pairs[
            :, (one < other) & (self._distances(pairs) > self.speed * (time + _CLOCK_ERROR))
        ]

    def _distances(self, pairs: np.ndarray) -> np.ndarray:
        return np.hypot(*(self.metres[pairs[0]] - self.metres[pairs[1]]).T)


def read_places(
    stations: StationTable | None,
    max_speed: str | None,
    *sides: Photos,
    columns: StationColumns | None = None,
) -> Places | None:
    """Of the photos of the `sides`, end to end."""
    speed = None if max_speed is None else _parse_speed(max_speed)
    if stations is None:
        if speed:
            raise InputError("--max-speed needs to know where the stations are. Add --stations.")
        return None
    table = read_stations(stations, columns, needs_effort=False)
    for line in table.account.lines():
        log.info(line)
    names = pd.concat([column(side, "station") for side in sides])
    if not names.any():
        raise InputError(
            f"{sides[0].source} names no stations, so --stations cannot be used. Name their column "
            "with --column station=NAME."
        )
    table.require(names[names != ""])
    positions = table.positions()
    distinct = positions.drop_duplicates().to_numpy()
    spacing = np.median(KDTree(distinct).query(distinct, [2])[0])

    earliest = latest = np.full(len(names), np.nan)
    if speed:
        taken, has_time = map(pd.concat, zip(*map(moments, filter(len, sides)), strict=True))
        earliest = (taken - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        latest = earliest + _SECONDS["d"] * ~has_time.to_numpy(bool)
        if taken.isna().all():
            log.warning("No photo has a date, so --max-speed rules nothing out.")
    metres = positions.reindex(names).to_numpy(float)
    listed = list(map(list, positions.itertuples()))
    return Places(metres, earliest, latest, speed, spacing, listed)


def _parse_speed(given: str) -> float:
    found = _SPEED.fullmatch(str(given).strip().lower())
    if not found or not float(found[1]):
        raise InputError(f"--max-speed takes a speed, as in 15km/d, 3km/h or 1m/s: {given!r}.")
    return float(found[1]) * _METRES[found[2]] / _SECONDS[found[3]]
