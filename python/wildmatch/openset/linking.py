"""Joining photos into animals, the surest links first."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import chain, repeat

import numpy as np
from scipy import sparse
from scipy.special import expit

from wildmatch.openset.answers import NO, UNSURE, PairAnswers
from wildmatch.openset.constraints import Constraints, constrain
from wildmatch.openset.evidence import LEFT, NO_LIKENESS, RIGHT, Evidence
from wildmatch.openset.odds import FAINT, LinkModel, link_features, pair_terms

JOIN = 0.4  # The least chance at which two clusters are joined.
_FIRST_ROUNDS = 4, 4, 3, 3, 2, 1.5, 1, 0.5, 0  # The least log odds in the first rounds.
_SURE = 5  # Log odds. Two known individuals that both reach it are equally likely.
# A match between places too far apart is never made. A good one is asked about, as clocks go wrong.
_TOO_FAR_COST, _TOO_FAR_MOST = 4, -0.6
_NONE = np.iinfo(np.int32).max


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
    anchored: np.ndarray  # Per cluster: it is a known individual, or was called new.
    made: Links
    left: Links  # Those that could still be made.

    def total(self, values: np.ndarray) -> np.ndarray:
        """Per cluster, the sum of its photos' values."""
        return _total(self.labels, values, len(self.sizes))

    @property
    def loose(self) -> np.ndarray:
        """Per cluster: it has photos, and could still join any other."""
        return (self.sizes > 0) & ~self.anchored

    @property
    def leads(self) -> np.ndarray:
        """Per cluster, the sum of its chances with those that it could join."""
        return _total(self.left.small, self.left.chances, len(self.sizes))


def link(
    evidence: Evidence, given: Constraints, answers: PairAnswers, model: LinkModel
) -> Clusters:
    graph = _Graph(evidence, given, answers, model)
    # Faint pairs are most of all, so they are left out until the rounds are over.
    edges, certainty, made = graph.edges(FAINT), np.ones(len(given.groups)), []
    for level in chain(expit(_FIRST_ROUNDS), repeat(JOIN)):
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
    sizes = graph.total(evidence.shares)
    return Clusters(graph.labels, certainty, sizes, graph.anchored, Links.joined(made), left)


def link_unaided(evidence: Evidence, model: LinkModel) -> Clusters:
    """With no answers from a person."""
    return link(evidence, constrain(evidence, PairAnswers()), PairAnswers(), model)


@dataclass(frozen=True)
class _Edges:
    photos: np.ndarray  # (2, n): a photo of each cluster.
    sums: np.ndarray  # (k, n): the `pair_terms`, and then the encounters in common.
    shown: np.ndarray


class _Graph:
    """The clusters so far, which start as the groups of the constraints."""

    def __init__(
        self, evidence: Evidence, given: Constraints, answers: PairAnswers, model: LinkModel
    ) -> None:
        self.evidence, self.given, self.answers, self.model = evidence, given, answers, model
        self.labels, self.count = given.groups, given.groups.max(initial=0) + 1
        self._barred = np.hstack([evidence.same_frame, answers.that_say(NO)])

    def total(self, values: np.ndarray) -> np.ndarray:
        return _total(self.labels, values, self.count)

    @property
    def anchored(self) -> np.ndarray:
        return self.total(self.given.anchored) > 0

    def _keys(self, photos: np.ndarray) -> np.ndarray:
        return pair_keys(self.labels[photos])

    def edges(self, least: float) -> _Edges:
        evidence, groups = self.evidence, self.given.groups
        kept = np.flatnonzero(evidence.strengths > least)
        pairs, together = evidence.pairs[:, kept], evidence.same_encounter
        strengths = np.append(evidence.strengths[kept], [NO_LIKENESS] * together.shape[1])
        photos = np.hstack([pairs, together])
        sums = pair_terms(strengths) * evidence.shares[photos].prod(axis=0)
        unsure = pair_keys(groups[self.answers.that_say(UNSURE)])
        askable = evidence.is_comparable[kept] & ~np.isin(pair_keys(groups[pairs]), unsure)
        shown = np.append(np.where(askable, kept, _NONE), np.full(together.shape[1], _NONE))
        return _Edges(photos, np.vstack([sums, np.arange(len(shown)) >= len(kept)]), shown)

    def contracted(self, edges: _Edges) -> _Edges:
        """One edge for each two clusters that may be one animal."""
        keys, ends = self._keys(edges.photos), self.labels[edges.photos]
        is_open = (keys >= 0) & (ends[0] != ends[1]) & ~self.anchored[ends].all(axis=0)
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
        anchored, is_query = self.anchored, evidence.is_query
        rank = np.where(anchored, np.inf, size)
        is_smaller = (rank[one] < rank[other]) | ((rank[one] == rank[other]) & (one > other))
        small, large = np.where(is_smaller, [one, other], [other, one])

        comparable = size[one] * size[other] - left[one] * right[other] - right[one] * left[other]
        is_known = (self.total(~is_query) > 0)[large]
        features = link_features(edges.sums, comparable, size[small], is_known, evidence)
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
                barred = apart.indices[apart.indptr[small] : apart.indptr[small + 1]]
                if taken_in.setdefault(large, set()).isdisjoint(barred.tolist()):
                    taken_in[large].add(small)
                    moved.add(small)
                    chosen.append(row)
            waiting.add(small)
        return links.take(np.array(chosen, int))

    def merge(self, links: Links) -> None:
        target = np.append(np.arange(self.count), -1)
        target[links.small] = links.large
        self.labels = target[self.labels]


def pair_keys(ends: np.ndarray) -> np.ndarray:
    """For (2, n) labels: equal for the same two in either order, and negative if one is -1."""
    return ends.min(axis=0).astype(np.int64) * 2**32 + ends.max(axis=0).clip(0)


def _total(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of the values of each label but -1."""
    return np.bincount(labels + 1, values, count + 1)[1:].astype(float)
