"""The pairs of one species' photos that may match, and those that cannot."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from wildmatch.openset.places import Places

LEFT, RIGHT = 1, 2
NO_LIKENESS, _STRONGEST = -6.0, 14.0
_CLEAR_MATCH = 3
_CANDIDATES = 30  # Kept for each query, of the gallery and again of the other queries.
_ONE_WAY = -2.0  # What a pair of queries is taken to score in a direction that did not keep it.
_no_pairs = partial(np.zeros, (2, 0), int)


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
    stations: np.ndarray  # Per photo, or -1.
    same_frame: np.ndarray = field(default_factory=_no_pairs)
    too_far: np.ndarray = field(default_factory=_no_pairs)
    same_encounter: np.ndarray = field(default_factory=_no_pairs)

    @property
    def queries(self) -> int:
        return len(self.nodes)

    @property
    def is_query(self) -> np.ndarray:
        """Per photo."""
        return np.arange(len(self.flanks)) < self.queries

    @cached_property
    def is_usable(self) -> np.ndarray:
        """Per photo."""
        return np.append(self.nodes, self.individuals) >= 0

    @cached_property
    def is_comparable(self) -> np.ndarray:
        """Per pair: whether a person could tell from its two photos."""
        return ~are_opposite(self.flanks, self.pairs) & self.is_usable[self.pairs].all(axis=0)

    @cached_property
    def sightings(self) -> np.ndarray:
        """Per photo. Those of a node, or of a burst in the gallery, add up to 1."""
        asked = (self.nodes >= 0) / np.bincount(self.nodes + 1)[self.nodes + 1]
        return np.append(asked, self.shares[self.queries :])

    @cached_property
    def clarity(self) -> np.ndarray:
        """Per photo: how many others it matches clearly."""
        clear = self.pairs[:, self.strengths > _CLEAR_MATCH]
        return np.bincount(clear.ravel(), minlength=len(self.flanks))

    def at_one_station(self, pairs: np.ndarray) -> np.ndarray:
        return np.equal(*self.stations[pairs]) & (self.stations[pairs[0]] >= 0)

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
        mean[are_opposite(flanks, pairs)] = NO_LIKENESS
        shares = 1 / np.bincount(bursts)[bursts]
        nowhere = np.full(count, -1)
        return Evidence(nodes, individuals, shares, flanks, pairs, mean, nowhere)._sorted()

    def _sorted(self) -> "Evidence":
        order = np.argsort(-self.strengths, kind="stable")
        pairs, strengths = self.pairs[:, order], self.strengths[order]
        return replace(self, pairs=pairs.astype(np.int32), strengths=strengths.astype(np.float32))

    def with_frames(self, frames: np.ndarray, encounters: np.ndarray) -> "Evidence":
        """Each has a label per query. An encounter with two animals in a frame says nothing."""
        shared = _pairs_with_one_label(frames)
        shared = shared[:, np.not_equal(*self.nodes[shared])]
        photos = pd.Series(np.arange(self.queries))
        chain = np.stack([photos.groupby(encounters).shift(fill_value=-1), photos])
        is_link = (chain[0] >= 0) & ~np.isin(encounters, encounters[shared])
        return replace(self, same_frame=shared, same_encounter=chain[:, is_link])

    def with_gallery(self, is_kept: np.ndarray, individuals: np.ndarray) -> "Evidence":
        """With only these of the gallery's photos, which show those individuals."""
        is_kept = np.append(np.ones(self.queries, bool), is_kept)
        place, stays = is_kept.cumsum(dtype=np.int32) - 1, is_kept[self.pairs[1]]
        return replace(
            self,
            individuals=individuals,
            shares=self.shares[is_kept],
            flanks=self.flanks[is_kept],
            stations=self.stations[is_kept],
            pairs=place[self.pairs[:, stays]],
            strengths=self.strengths[stays],
            too_far=place[self.too_far[:, is_kept[self.too_far[1]]]],
        )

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
        found = {one.name: arrays.get(prefix + one.name) for one in fields(Evidence)}
        if found["stations"] is None:  # Format 1.
            found["stations"] = np.full(len(arrays[prefix + "flanks"]), -1)
        return Evidence(**found)  # type: ignore[arg-type]


def flank_codes(sides: pd.Series) -> np.ndarray:
    return (LEFT * (sides == "left") + RIGHT * (sides == "right")).to_numpy(np.int8)


def are_opposite(flanks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return flanks[pairs[0]] * flanks[pairs[1]] == LEFT * RIGHT


def _pairs_with_one_label(labels: np.ndarray) -> np.ndarray:
    photos = pd.Series(labels, name="label").reset_index()
    pairs = photos.merge(photos, on="label")[["index_x", "index_y"]].to_numpy().T
    return pairs[:, pairs[0] < pairs[1]]
