"""Joining photos into animals, the surest links first, and finding the links to doubt.

A crop may share its pixels with another animal's. That one false match is as strong as any, and
would name the whole cluster, although the other photos plainly do not match.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, repeat

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtr, expit

from wildmatch.openset.answers import NO, UNSURE, YES, Constraints, Verdicts
from wildmatch.openset.evidence import LEFT, NO_LIKENESS, RIGHT, Evidence
from wildmatch.openset.odds import FAINT, Model, features_of, summands

JOIN = 0.4  # The least chance at which two clusters are joined.
_LEVELS = 4, 4, 3, 3, 2, 1.5, 1, 0.5, 0  # The least log odds in the first rounds.
_SURE = 5  # Log odds. Two known individuals that both reach it are equally likely.
# A match between places too far apart is never made. A good one is asked about, as clocks go wrong.
_TOO_FAR_COST, _TOO_FAR_MOST = 4, -0.6
_NONE = np.iinfo(np.int32).max

_MATCH = 0.5  # A standardised score.
_HARDER = 0.75  # Of the usual share that match, since some animals are harder than others.
_SURPRISE = 0.05

_SURPRISING = 0.03  # A link's chance, below which a slip explains a `yes` as well as a match does.


@dataclass(frozen=True)
class Links:
    """Pairs of clusters, each numbered as one of its groups."""

    small: np.ndarray
    large: np.ndarray  # The anchored one, if there is one.
    chances: np.ndarray
    features: np.ndarray
    shown: np.ndarray  # The best of the evidence's pairs to ask about, or -1.
    moved: np.ndarray  # The queries in `small`.

    @property
    def keys(self) -> np.ndarray:
        return pair_keys(np.stack([self.small, self.large]))

    def take(self, rows: np.ndarray) -> "Links":
        return Links(*(getattr(self, one.name)[rows] for one in fields(self)))

    @staticmethod
    def joined(parts: Sequence["Links"]) -> "Links":
        columns = ([getattr(part, one.name) for part in parts] for one in fields(Links))
        return Links(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Clusters:
    labels: np.ndarray  # Per photo, or -1.
    certainty: np.ndarray  # Per photo: the chance that it belongs with its cluster's core.
    sizes: np.ndarray  # Per cluster, in bursts, with the gallery's.
    anchored: np.ndarray  # Per cluster.
    made: Links
    left: Links  # Those that could still be made.

    def total(self, values: np.ndarray) -> np.ndarray:
        return _total(self.labels, values, len(self.sizes))

    @property
    def loose(self) -> np.ndarray:
        return (self.sizes > 0) & ~self.anchored

    @property
    def leads(self) -> np.ndarray:
        """Per cluster, the sum of its chances with those that it could join."""
        return _total(self.left.small, self.left.chances, len(self.sizes))


def pair_keys(ends: np.ndarray) -> np.ndarray:
    """For (2, n) labels: equal for the same two in either order, and negative if one is -1."""
    return ends.min(axis=0).astype(np.int64) * 2**32 + ends.max(axis=0).clip(0)


def _total(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of the values of each label but -1."""
    return np.bincount(labels + 1, values, count + 1)[1:].astype(float)


def link(evidence: Evidence, given: Constraints, verdicts: Verdicts, model: Model) -> Clusters:
    graph = _Graph(evidence, given, verdicts, model)
    # Faint pairs are most of all, so they are left out until the rounds are over.
    edges, certainty, made = graph.edges(FAINT), np.ones(len(given.groups)), []
    for level in chain(expit(_LEVELS), repeat(JOIN)):
        edges = graph.contracted(edges)
        links = graph.links(edges)
        made.append(chosen := graph.compatible(links.take(links.chances > level)))
        if level <= JOIN and not len(chosen.small):
            break
        factors = np.ones(graph.count + 1)
        factors[chosen.small] = chosen.chances
        certainty *= factors[graph.labels]
        graph.merge(chosen)
    left = graph.links(graph.contracted(graph.edges(-np.inf)))
    anchored = graph.total(given.anchored) > 0
    sizes = graph.total(evidence.shares)
    return Clusters(graph.labels, certainty, sizes, anchored, Links.joined(made), left)


@dataclass(frozen=True)
class _Edges:
    photos: np.ndarray  # (2, n): a photo of each cluster.
    sums: np.ndarray  # (k, n): the `summands`, and then the encounters in common.
    shown: np.ndarray


class _Graph:
    def __init__(
        self, evidence: Evidence, given: Constraints, verdicts: Verdicts, model: Model
    ) -> None:
        self.evidence, self.given, self.verdicts, self.model = evidence, given, verdicts, model
        self.labels, self.count = given.groups, given.groups.max(initial=0) + 1
        self._barred = np.hstack([evidence.same_frame, verdicts.that_say(NO)])

    def total(self, values: np.ndarray) -> np.ndarray:
        return _total(self.labels, values, self.count)

    def _keys(self, photos: np.ndarray) -> np.ndarray:
        return pair_keys(self.labels[photos])

    def edges(self, least: float) -> _Edges:
        evidence, groups = self.evidence, self.given.groups
        kept = np.flatnonzero(evidence.strengths > least)
        pairs, together = evidence.pairs[:, kept], evidence.same_encounter
        strengths = np.append(evidence.strengths[kept], [NO_LIKENESS] * together.shape[1])
        photos = np.hstack([pairs, together])
        sums = summands(strengths) * evidence.shares[photos].prod(axis=0)
        unsure = pair_keys(groups[self.verdicts.that_say(UNSURE)])
        askable = evidence.is_comparable[kept] & ~np.isin(pair_keys(groups[pairs]), unsure)
        shown = np.append(np.where(askable, kept, _NONE), np.full(together.shape[1], _NONE))
        return _Edges(photos, np.vstack([sums, np.arange(len(shown)) >= len(kept)]), shown)

    def contracted(self, edges: _Edges) -> _Edges:
        """One edge for each two clusters that may be one animal."""
        keys, ends = self._keys(edges.photos), self.labels[edges.photos]
        anchored = self.total(self.given.anchored) > 0
        is_open = (keys >= 0) & (ends[0] != ends[1]) & ~anchored[ends].all(axis=0)
        kept = np.flatnonzero(is_open & ~np.isin(keys, self._keys(self._barred)))
        _, first, place = np.unique(keys[kept], True, True)
        shown = np.full(len(first), _NONE)
        np.minimum.at(shown, place, edges.shown[kept])
        sums = np.stack([np.bincount(place, one, len(first)) for one in edges.sums[:, kept]])
        return _Edges(edges.photos[:, kept[first]], sums, shown)

    def links(self, edges: _Edges) -> Links:
        evidence, (one, other) = self.evidence, self.labels[edges.photos]
        size, left, right = (
            self.total(evidence.shares * which)
            for which in (1, evidence.flanks == LEFT, evidence.flanks == RIGHT)
        )
        anchored, is_query = (
            self.total(self.given.anchored) > 0,
            np.arange(len(self.labels)) < evidence.queries,
        )
        rank = np.where(anchored, np.inf, size)
        is_smaller = (rank[one] < rank[other]) | ((rank[one] == rank[other]) & (one > other))
        small, large = np.where(is_smaller, [one, other], [other, one])

        comparable = size[one] * size[other] - left[one] * right[other] - right[one] * left[other]
        is_known = (self.total(~is_query) > 0)[large]
        features = features_of(edges.sums, comparable, size[small], is_known, evidence)
        log_odds = features @ self.model.weights
        log_odds = np.where(
            edges.sums[-1] > 0, np.maximum(log_odds, self.model.encounter), log_odds
        )
        is_far = np.isin(self._keys(edges.photos), self._keys(evidence.too_far))
        log_odds[is_far] = np.minimum(log_odds[is_far] - _TOO_FAR_COST, _TOO_FAR_MOST)

        # A cluster can be only one of the anchored animals, so those compete.
        odds = np.exp(np.minimum(log_odds, _SURE)) * anchored[large]
        others = np.bincount(small, odds, self.count)[small] - odds
        is_contested = anchored[large] & (others > 1)
        log_odds[is_contested] = np.minimum(log_odds[is_contested], _SURE)
        chances = expit(log_odds - np.log1p(others.clip(0)) * anchored[large])
        shown = np.where(edges.shown == _NONE, -1, edges.shown)
        return Links(small, large, chances, features, shown, self.total(is_query)[small])

    def compatible(self, links: Links) -> Links:
        """Those that can be made together. A cluster moves once, and then takes in no other."""
        ends = self.labels[np.hstack([self._barred, self.evidence.too_far])]
        ends = ends[:, (ends >= 0).all(axis=0)]
        apart = sparse.csr_array(
            (np.ones(2 * ends.shape[1], bool), (ends.ravel(), ends[::-1].ravel())),
            (self.count, self.count),
        )
        waiting: set[int] = set()
        moved: set[int] = set()
        taken_in: dict[int, set[int]] = {}
        chosen = []
        for row in np.argsort(-links.chances, kind="stable").tolist():
            small, large = links.small.item(row), links.large.item(row)
            if not (small in waiting or small in taken_in or large in moved):
                foes = apart.indices[apart.indptr[small] : apart.indptr[small + 1]]
                if taken_in.setdefault(large, set()).isdisjoint(foes.tolist()):
                    taken_in[large].add(small)
                    moved.add(small)
                    chosen.append(row)
            waiting.add(small)
        return links.take(np.array(chosen, int))

    def merge(self, links: Links) -> None:
        target = np.append(np.arange(self.count), -1)
        target[links.small] = links.large
        self.labels = target[self.labels]


def poorly_backed(evidence: Evidence, clusters: Clusters, given: Constraints) -> np.ndarray:
    """(2, n): for each such cluster, a query that does not match, and a gallery photo to ask of."""
    labels, count = clusters.labels, evidence.queries
    photos = pd.DataFrame({"cluster": labels, "flank": evidence.flanks}).reset_index(names="photo")
    pairs = photos[:count].merge(photos[count:].drop_duplicates(["cluster", "flank"]), on="cluster")
    pairs = pairs[pairs["flank_x"] * pairs["flank_y"] != LEFT * RIGHT].drop_duplicates("photo_x")
    if pairs.empty:
        return np.zeros((2, 0), int)
    query, other = evidence.pairs[:, evidence.strengths > _MATCH]
    backed = query[(other >= count) & (labels[query] == labels[other])]
    pairs = pairs.assign(
        burst=evidence.nodes[pairs["photo_x"]],
        is_backed=pairs["photo_x"].isin(backed),
        is_said=given.anchored[pairs["photo_x"]],
    )
    bursts = pairs.groupby(["cluster", "burst"])["is_backed"].any()
    hits, tries = bursts.groupby("cluster").agg(["sum", "size"]).to_numpy(int).T
    is_poor = bdtr(hits, tries, _HARDER * bursts.mean()) < _SURPRISE
    is_poor &= ~pairs.groupby("cluster")["is_said"].any().to_numpy()
    poor = pairs["cluster"].isin(np.unique(pairs["cluster"])[is_poor]) & ~pairs["is_backed"]
    return pairs[poor].drop_duplicates("cluster")[["photo_x", "photo_y"]].to_numpy().T


def held_back(
    evidence: Evidence, unaided: Clusters, verdicts: Verdicts
) -> tuple[Evidence, np.ndarray]:
    """The evidence without the ties of each such photo, and a pair that would confirm its `yes`."""
    labels, left = unaided.labels, unaided.left
    links, yes = left.keys, verdicts.that_say(YES)
    keys, first, votes = np.unique(pair_keys(labels[yes]), True, return_counts=True)
    is_lone = (votes == 1) & np.isin(keys, links[left.chances < _SURPRISING])
    if not is_lone.any():
        return evidence, np.zeros((2, 0), int)
    keys, (one, other) = keys[is_lone], yes[:, first[is_lone]]
    order = np.argsort(links)
    smaller = left.small[order[np.searchsorted(links, keys, sorter=order)]]
    photos = np.where(labels[one] == smaller, one, other)

    moves = np.zeros(len(labels), bool)
    moves[: evidence.queries] = np.isin(evidence.nodes, evidence.nodes[photos])
    others = evidence.pairs[:, evidence.is_comparable & ~moves[evidence.pairs].any(axis=0)]
    _, askable, checks = np.intersect1d(keys, pair_keys(labels[others]), return_indices=True)
    # With no other pair to ask about, the one answer has to do.
    moves[: evidence.queries] = np.isin(evidence.nodes, evidence.nodes[photos[askable]])

    def is_kept(pairs: np.ndarray) -> np.ndarray:
        return ~moves[pairs].any(axis=0) | np.not_equal(*labels[pairs])

    kept, together = is_kept(evidence.pairs), evidence.same_encounter
    loosened = replace(
        evidence,
        pairs=evidence.pairs[:, kept],
        strengths=evidence.strengths[kept],
        same_encounter=together[:, is_kept(together)],
    )
    return loosened, others[:, checks]
