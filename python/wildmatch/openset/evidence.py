"""All that is known of a batch of one species: its scores, stations and times."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, column
from wildmatch.io.stations import read_stations
from wildmatch.io.times import moments
from wildmatch.messages import log

_METRES, _SECONDS = {"m": 1, "km": 1000}, {"s": 1, "min": 60, "h": 3600, "d": 86_400, "day": 86_400}
_SPEED = re.compile(rf"(\d{{1,9}}(?:\.\d+)?) ?({'|'.join(_METRES)}) ?/ ?({'|'.join(_SECONDS)})")
_LEAST_MOVES = 10  # For the gallery to show how far an animal ranges.
_STATIONS_IN_REACH = 3  # Otherwise: times the usual distance between neighbouring stations.
_MOST_HANDICAP = 1.5  # In standardised score, so that a good match counts from any distance.
_CLOCK_ERROR = 600  # Seconds between two cameras.

LEFT, RIGHT = 1, 2
NO_LIKENESS, _STRONGEST = -6.0, 14.0
_CLEAR_MATCH, USUAL_MATCH = 3, 7
_CANDIDATES = 30  # Kept for each query, of the gallery and again of the other queries.
_ONE_WAY = -2.0  # What a pair of queries is taken to score in a direction that did not keep it.
_no_pairs = partial(np.zeros, (2, 0), int)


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
        return np.nan_to_num(np.log1p((self._apart(pairs) / reach) ** 2).clip(0, _MOST_HANDICAP))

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
        return pairs[:, (one < other) & (self._apart(pairs) > self.speed * (time + _CLOCK_ERROR))]

    def _apart(self, pairs: np.ndarray) -> np.ndarray:
        return np.hypot(*(self.metres[pairs[0]] - self.metres[pairs[1]]).T)


def read_places(
    stations: str | PathLike[str] | pd.DataFrame | None, max_speed: str | None, *sides: Photos
) -> Places | None:
    """Of the photos of the `sides`, end to end."""
    speed = None if max_speed is None else _parse_speed(max_speed)
    if stations is None:
        if speed:
            raise InputError("--max-speed needs to know where the stations are. Add --stations.")
        return None
    table = read_stations(stations)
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


@dataclass(frozen=True, eq=False)
class Evidence:
    """Photos are numbered through the queries and then the named photos of the gallery.

    Pairs are (2, n) photos, the lower number first, so each is led by a query.
    """

    nodes: np.ndarray  # Per query: its burst, or -1 if it is unidentifiable.
    individuals: np.ndarray  # Per gallery photo, from 0.
    shares: np.ndarray  # Per photo. Those of a burst add up to 1.
    flanks: np.ndarray  # Per photo: LEFT, RIGHT or 0.
    pairs: np.ndarray  # Strongest first.
    # Their standardised scores. The best wrong candidate of a query has about 0, give or take 1.
    strengths: np.ndarray
    same_frame: np.ndarray = field(default_factory=_no_pairs)
    too_far: np.ndarray = field(default_factory=_no_pairs)
    same_encounter: np.ndarray = field(default_factory=_no_pairs)

    @property
    def queries(self) -> int:
        return len(self.nodes)

    @cached_property
    def is_comparable(self) -> np.ndarray:
        """Per pair: whether a person could tell from its two photos."""
        usable = np.append(self.nodes, self.individuals) >= 0
        return ~_are_opposite(self.flanks, self.pairs) & usable[self.pairs].all(axis=0)

    @cached_property
    def matched(self) -> float:
        """The log odds that a burst has a clear match among the other queries."""
        is_clear = (self.strengths > _CLEAR_MATCH) & (self.pairs[1] < self.queries)
        ends = self.nodes[self.pairs[:, is_clear]]
        hits = len(np.unique(ends[:, ends[0] != ends[1]]))
        return float(np.log((hits + 1) / (len(np.unique(self.nodes)) - hits + 1)))

    @cached_property
    def usual_match(self) -> float:
        """The mean strength of the clear matches."""
        return float(
            np.append(self.strengths[self.strengths > _CLEAR_MATCH], [USUAL_MATCH] * 5).mean()
        )

    @staticmethod
    def of(
        nodes: np.ndarray,
        individuals: np.ndarray,
        bursts: np.ndarray,
        flanks: np.ndarray,
        candidates: np.ndarray,
        strengths: np.ndarray,
    ) -> "Evidence":
        """The last two are (queries, n), best first within the gallery and within the queries."""
        count, is_query = len(flanks), candidates < len(nodes)
        kept = np.zeros(candidates.shape, bool)
        for side in (is_query & (candidates >= 0), ~is_query):
            kept |= side & (side.cumsum(axis=1) <= _CANDIDATES)
        ends = np.sort([np.nonzero(kept)[0], candidates[kept]], axis=0)
        keys, place, ways = np.unique(ends[0] * count + ends[1], False, True, True)
        pairs = np.stack(np.divmod(keys, count))
        mean = np.bincount(place, strengths[kept].clip(NO_LIKENESS, _STRONGEST)) / ways
        is_one_way = (ways == 1) & (pairs[1] < len(nodes))
        mean = np.where(is_one_way, np.minimum(mean, (mean + _ONE_WAY) / 2), mean)
        mean[_are_opposite(flanks, pairs)] = NO_LIKENESS
        shares = 1 / np.bincount(bursts)[bursts]
        return Evidence(nodes, individuals, shares, flanks, pairs, mean)._sorted()

    def _sorted(self) -> "Evidence":
        order = np.argsort(-self.strengths, kind="stable")
        pairs, strengths = self.pairs[:, order], self.strengths[order]
        return replace(self, pairs=pairs.astype(np.int32), strengths=strengths.astype(np.float32))

    def with_frames(self, frames: np.ndarray, encounters: np.ndarray) -> "Evidence":
        """Each has a label per query. An encounter with two animals in a frame says nothing."""
        shared = _pairs_within(frames)
        shared = shared[:, np.not_equal(*self.nodes[shared])]
        photos = pd.Series(np.arange(self.queries))
        chain = np.stack([photos.groupby(encounters).shift(fill_value=-1), photos])
        is_link = (chain[0] >= 0) & ~np.isin(encounters, encounters[shared])
        return replace(self, same_frame=shared, same_encounter=chain[:, is_link])

    def with_caution(self, among_queries: float, in_naming: float) -> "Evidence":
        caution = np.where(self.pairs[1] < self.queries, among_queries, in_naming)
        return replace(self, strengths=self.strengths - caution)._sorted()

    def with_places(self, places: Places) -> "Evidence":
        who = np.append(np.full(self.queries, -1), self.individuals)
        strengths = self.strengths - places.handicaps(self.pairs, who)
        return replace(self, strengths=strengths, too_far=places.too_far(self.queries))._sorted()

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {prefix + one.name: getattr(self, one.name) for one in fields(self)}

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> "Evidence":
        return Evidence(*(arrays[prefix + one.name] for one in fields(Evidence)))


def flank_codes(sides: pd.Series) -> np.ndarray:
    return (LEFT * (sides == "left") + RIGHT * (sides == "right")).to_numpy(np.int8)


def _are_opposite(flanks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return flanks[pairs[0]] * flanks[pairs[1]] == LEFT * RIGHT


def _pairs_within(labels: np.ndarray) -> np.ndarray:
    photos = pd.Series(labels, name="label").reset_index()
    pairs = photos.merge(photos, on="label")[["index_x", "index_y"]].to_numpy().T
    return pairs[:, pairs[0] < pairs[1]]
