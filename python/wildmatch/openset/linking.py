"""Joining photos into clusters, the surest links first, and listing what else each could be."""

from dataclasses import dataclass, replace
from itertools import chain, repeat

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from wildmatch.openset import link_features as features
from wildmatch.openset.answers import NO, UNSURE, PairAnswers
from wildmatch.openset.choices import UNLISTED, Candidates, Choices
from wildmatch.openset.constraints import Constraints, constrain
from wildmatch.openset.evidence import LEFT, NO_LIKENESS, RIGHT, Evidence, are_opposite
from wildmatch.openset.link_features import FAINT, Between
from wildmatch.openset.matchability import Matchability
from wildmatch.openset.odds import LinkModel

JOIN = 0.5  # The least chance at which two clusters are joined.
_FIRST_ROUNDS = 5, 5, 4, 3, 3, 2, 1.5, 1, 0.5  # The least log odds in the first rounds.
_SURE = 5  # Log odds. Two confirmed individuals that both reach it are equally likely.
# A match between places too far apart is never made. A good one is asked about, as clocks go wrong.
_TOO_FAR_COST, _TOO_FAR_MOST = 4, -0.6
# A faint likeness counts as a miss and not as a match, so that the answers about the best
# candidates tell how many misses there are in all.
_FAINT_COST = (0, 2), (4, 0)
_COMMONEST = 16  # Animals that are candidates without any score: of all, and at each station.
_LISTED = 32  # Candidates with a row of their own.
_NONE = np.iinfo(np.int64).max
_ANSWERED = 2**40  # Added to a pair's place among those to show.


@dataclass(frozen=True)
class Clusters:
    """A cluster is numbered as the group at its head, which is confirmed if any of them is."""

    given: Constraints
    labels: np.ndarray  # Per photo, or -1.
    choices: Choices  # Of every group.
    links: np.ndarray  # Per group: the row by which it was joined to another, or -1 for a head.
    order: np.ndarray  # The groups, each after all that it could choose.

    def total(self, values: np.ndarray) -> np.ndarray:
        """Per cluster, the sum of its photos' values."""
        return total(self.labels, values, len(self.links))


def link(
    evidence: Evidence, given: Constraints, answers: PairAnswers, model: LinkModel
) -> Clusters:
    graph = _Graph(evidence, given, answers, model)
    # Faint pairs are most of all, so they are left out until the rounds are over.
    edges, parts, moves = graph.edges(FAINT), [], []
    sightings = graph.total(evidence.sightings)  # Each group's, with those that have joined it.
    parents, pieces = np.full(graph.count, -1), np.zeros(graph.count + 1)
    np.maximum.at(pieces, given.groups, graph.matchability.sizes)
    for level in chain(expit(_FIRST_ROUNDS), repeat(JOIN)):
        edges = graph.joinable(graph.contracted(edges))
        rows, chances = graph.candidates(edges)
        chosen = graph.compatible(rows, np.where(chances > level, chances, 0))
        if level <= JOIN and not len(chosen):
            break
        moves.append(small := rows.chooser[chosen])
        parents[small] = rows.target[chosen]
        is_confirmed = graph.is_confirmed[rows.target]
        is_rival = is_confirmed & np.isin(rows.chooser, small[is_confirmed[chosen]])
        parts.append(rows.take(np.union1d(chosen, np.flatnonzero(is_rival))))
        graph.merge(small, rows.target[chosen])
        np.maximum.at(pieces, parents[small], pieces[small])
        is_head = parents < 0
        sightings[is_head] = graph.total(evidence.sightings)[is_head]

    is_linked = parents >= 0
    listed = graph.open_candidates()
    unlisted, before = graph.unlisted(listed, is_linked)
    made = [replace(part, number=0 * part.number) for part in parts]
    rows = Candidates.joined([*made, listed, unlisted])
    rows = rows.take(np.argsort(rows.chooser, kind="stable"))
    known = evidence.sightings[evidence.queries :].sum() / max(evidence.sightings.sum(), 1)
    traits = features.miss_features(
        sightings, pieces[:-1], before, is_linked, known, graph.matchability
    )
    links = np.full(graph.count, -1)
    links[is_linked] = np.flatnonzero((rows.target == parents[rows.chooser]) & (rows.target >= 0))
    heads = np.argsort(graph.places())[: (~is_linked).sum()]
    order = np.concatenate([heads, *moves[::-1]])
    return Clusters(given, graph.labels, Choices(rows, traits), links, order)


def link_unaided(evidence: Evidence, model: LinkModel) -> Clusters:
    """With no answers from a person."""
    return link(evidence, constrain(evidence, PairAnswers()), PairAnswers(), model)


@dataclass(frozen=True)
class _Edges:
    photos: np.ndarray  # (2, n): a photo of each cluster, and the pair to show if there is one.
    sums: np.ndarray  # (k, n): those of `Between`.
    turns: np.ndarray  # The pair's place among those to show, or _NONE.

    def take(self, rows: np.ndarray) -> "_Edges":
        """Indexing would leave the arrays transposed in memory, and all that follows slow."""
        return _Edges(self.photos.take(rows, 1), self.sums.take(rows, 1), self.turns[rows])


class _Graph:
    """The clusters so far, which start as the groups of the constraints."""

    def __init__(
        self, evidence: Evidence, given: Constraints, answers: PairAnswers, model: LinkModel
    ) -> None:
        self.evidence, self.given, self.answers, self.model = evidence, given, answers, model
        self.labels, self.count = given.groups, given.groups.max(initial=-1) + 1
        self.matchability = Matchability.of(evidence)
        self._barred = np.hstack([evidence.same_frame, answers.that_say(NO)])
        # These never change, since only a head can be one.
        self.is_anchored, self.is_confirmed, self.is_known = (
            self.total(one) > 0 for one in (given.anchored, given.confirmed, ~evidence.is_query)
        )

    def total(self, values: np.ndarray) -> np.ndarray:
        return total(self.labels, values, self.count)

    def places(self) -> np.ndarray:
        """Per cluster: the confirmed come first, and then the largest."""
        sizes = self.total(self.evidence.shares).round(6)
        order = np.lexsort((-sizes, ~self.is_confirmed, ~self.is_anchored))
        return np.argsort(order)

    def _keys(self, photos: np.ndarray) -> np.ndarray:
        return pair_keys(self.labels[photos])

    def edges(self, least: float, unscored: np.ndarray | None = None) -> _Edges:
        evidence, together = self.evidence, self.evidence.same_encounter
        kept = np.flatnonzero(evidence.strengths > least)
        pairs = evidence.pairs.take(kept, 1)
        sums = features.pair_terms(evidence.strengths[kept], evidence.at_one_station(pairs))
        photos = np.hstack([pairs, together, *([] if unscored is None else [unscored])])
        rest = np.zeros((len(sums), photos.shape[1] - len(kept)))
        Between(*rest).odds[:] = np.exp(NO_LIKENESS) / 100
        Between(*rest).encounters[: together.shape[1]] = 1
        sums = np.hstack([sums * evidence.shares[pairs].prod(axis=0), rest])

        groups, is_usable = self.given.groups, evidence.is_usable
        unsure = pair_keys(groups[self.answers.that_say(UNSURE)])
        askable = ~are_opposite(evidence.flanks, photos) & is_usable[photos].all(axis=0)
        askable &= ~np.isin(pair_keys(groups[photos]), unsure)
        is_answered = np.isin(pair_keys(photos), pair_keys(self.answers.pairs))
        turns = np.arange(photos.shape[1]) + _ANSWERED * is_answered
        return _Edges(photos, sums, np.where(askable, turns, _NONE))

    def contracted(self, edges: _Edges) -> _Edges:
        """One edge for each two clusters."""
        keys, ends = self._keys(edges.photos), self.labels[edges.photos]
        kept = np.flatnonzero((keys >= 0) & (ends[0] != ends[1]))
        kept = kept[np.argsort(edges.turns[kept], kind="stable")]
        _, first, place = np.unique(keys[kept], True, True)
        sums = np.stack([np.bincount(place, one, len(first)) for one in edges.sums.take(kept, 1)])
        return replace(edges.take(kept[first]), sums=sums)

    def joinable(self, edges: _Edges) -> _Edges:
        """Only a person joins what a person has kept apart."""
        is_barred = np.isin(self._keys(edges.photos), self._keys(self._barred))
        are_confirmed = self.is_confirmed[self.labels[edges.photos]].all(axis=0)
        return edges.take(np.flatnonzero(~(is_barred | are_confirmed)))

    def candidates(self, edges: _Edges) -> tuple[Candidates, np.ndarray]:
        """A row for each edge, and the chance that its two clusters match."""
        evidence, sums, places = self.evidence, Between(*edges.sums), self.places()
        is_later = np.greater(*places[self.labels[edges.photos]])
        photos = np.where(is_later, edges.photos, edges.photos[::-1])
        small, large = self.labels[photos]
        size, left, right = (
            self.total(evidence.shares * which)
            for which in (1, evidence.flanks == LEFT, evidence.flanks == RIGHT)
        )
        comparable = size[small] * size[large] - left[small] * right[large]
        comparable -= right[small] * left[large]
        match = features.match_features(
            sums,
            comparable,
            size[small],
            self.total(evidence.sightings)[small],
            self.is_known[large],
            self.matchability,
        )
        by_scores = match @ self.model.weights.match
        log_odds = by_scores - np.interp(sums.best, *_FAINT_COST)
        log_odds = np.where(sums.encounters, np.maximum(log_odds, self.model.encounter), log_odds)
        is_far = np.isin(self._keys(photos), self._keys(evidence.too_far))
        log_odds[is_far] = np.minimum(log_odds[is_far] - _TOO_FAR_COST, _TOO_FAR_MOST)

        # A cluster can be only one of the confirmed animals, so those compete.
        competes = self.is_confirmed[large]
        odds = np.exp(np.minimum(log_odds, _SURE)) * competes
        others = (np.bincount(small, odds, self.count)[small] - odds).clip(0) * competes
        log_odds[others > 1] = np.minimum(log_odds[others > 1], _SURE)

        likeness = features.likeness_features(
            np.where(sums.scored, sums.best, np.nan),
            np.log(self.total(evidence.sightings).clip(1))[large],
            np.zeros(len(small)),
            (self.total(evidence.is_query) == 0)[large],
            np.ones(len(small)),
        )
        rows = Candidates(
            small,
            large,
            match,
            by_scores - log_odds,
            likeness,
            1.0 * ((comparable > 1e-6) & ~is_far),
            np.zeros(len(small)),
            np.where(edges.turns < _ANSWERED, photos, -1).T,
        )
        return rows, expit(log_odds - np.log1p(others))

    def compatible(self, rows: Candidates, chances: np.ndarray) -> np.ndarray:
        """The rows that can be joined at once. A cluster that moves takes in no other."""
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
        for row in np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)].tolist():
            small, large = rows.chooser.item(row), rows.target.item(row)
            if not (small in waiting or small in taken_in or large in moved):
                barred = apart.indices[apart.indptr[small] : apart.indptr[small + 1]]
                if taken_in.setdefault(large, set()).isdisjoint(barred.tolist()):
                    taken_in[large].add(small)
                    moved.add(small)
                    chosen.append(row)
            waiting.add(small)
        return np.array(chosen, int)

    def merge(self, small: np.ndarray, large: np.ndarray) -> None:
        target = np.append(np.arange(self.count), -1)
        target[small] = large
        self.labels = target[self.labels]

    def open_candidates(self) -> Candidates:
        """For each cluster, the likeliest of those before it, and those that were ruled out."""
        usual, local = self._usual_suspects()
        edges = self.edges(-np.inf, np.hstack([local, usual, self._barred]))
        # Two names are doubted only if a photo that was confirmed as one matches the other.
        are_named = self.is_known[self.labels[edges.photos]].all(axis=0)
        is_bridge = are_named & self.given.anchored[edges.photos].all(axis=0)
        are_anchored = self.is_anchored[self.labels[edges.photos]].all(axis=0)
        edges = self.contracted(edges.take(np.flatnonzero(is_bridge | ~are_anchored)))
        rows, keys = self.candidates(edges)[0], self._keys(edges.photos)
        rows.likeness[:, features.SHARES_A_STATION] = np.isin(keys, self._keys(local))
        by_score = pd.Series(Between(*edges.sums).odds * rows.number).groupby(rows.chooser)
        rows.likeness[:, features.RANK] = np.log(by_score.rank(ascending=False))

        said, times = np.unique(self._keys(self.answers.that_say(NO)), return_counts=True)
        is_named = self.is_anchored[rows.chooser]
        denials = pd.Series(times, said).reindex(keys, fill_value=0).to_numpy(float) + is_named
        denials[np.isin(keys, self._keys(self.evidence.same_frame))] = np.inf
        # With no other pair to show, two confirmed individuals may be shown by the same one.
        may_repeat = (edges.turns < _NONE) & self.is_confirmed[rows.chooser]
        is_later = self.labels[edges.photos[0]] == rows.chooser
        pairs = np.where(is_later, edges.photos, edges.photos[::-1]).T
        shown = np.where(may_repeat[:, None], pairs, rows.shown)
        rows = replace(rows, number=rows.number * ~is_named, denials=denials, shown=shown)

        weights = self.model.weights
        merit = np.where(denials > 0, np.inf, rows.likeness @ weights.likeness)
        merit[rows.match @ weights.match - rows.handicap > -4] = np.inf
        turn = pd.Series(merit).groupby(rows.chooser).rank(method="min", ascending=False)
        return rows.take(np.flatnonzero((turn <= _LISTED) & ((denials < np.inf) | ~is_named)))

    def _usual_suspects(self) -> tuple[np.ndarray, np.ndarray]:
        """(2, n) photos: of each cluster with the commonest animals, and with a station's."""
        evidence = self.evidence
        photos = pd.DataFrame(
            {"cluster": self.labels, "flank": evidence.flanks, "station": evidence.stations}
        )
        photos["size"] = np.append(self.total(evidence.sightings), 0)[self.labels]
        photos["clarity"] = evidence.clarity
        photos = photos[(self.labels >= 0) & evidence.is_usable].reset_index(names="photo")
        photos = photos.sort_values(["size", "clarity"], ascending=False)
        found = []
        for part in (photos.assign(station=0), photos[photos["station"] >= 0]):
            best = part.drop_duplicates(["cluster", "flank", "station"])
            loose = best[~self.is_anchored[best["cluster"]]]
            pairs = loose.merge(best.groupby(["station", "flank"]).head(_COMMONEST), on="station")
            found.append(pairs[["photo_x", "photo_y"]].to_numpy(int).T)
        return found[0], found[1]

    def unlisted(self, listed: Candidates, is_linked: np.ndarray) -> tuple[Candidates, np.ndarray]:
        """A row per group for all other animals before it, and the share of sightings before it."""
        evidence, places = self.evidence, self.places()
        sightings, count = self.total(evidence.sightings), self.count
        is_unseen = self.total(evidence.is_query) == 0
        # Per cluster: one animal, and its features.
        own = np.stack([np.ones(count), np.log(sightings.clip(1)), is_unseen, sightings])
        own[:, is_linked] = 0
        side = np.zeros(count, int)
        for one in (LEFT, RIGHT):
            side[(self.total(evidence.flanks != one) == 0) & ~is_linked] = one
        sums, order, before = np.zeros(own.shape), np.argsort(places), np.zeros(count)
        for one in (0, LEFT, RIGHT):
            comparable = (own * (side * one != LEFT * RIGHT))[:, order]
            sums[:, side == one] = (comparable.cumsum(axis=1) - comparable)[:, places[side == one]]
            before[side == one] = sums[3, side == one] / max(comparable[3].sum(), 1)
        sums -= [
            np.bincount(listed.chooser, one[listed.target] * listed.number, count) for one in own
        ]
        number, zeros = sums[0].round().clip(0) * ~self.is_anchored, np.zeros(count)
        ranks = np.bincount(listed.chooser, listed.number, count) + (number + 1) / 2
        likeness = features.likeness_features(
            zeros + np.nan, sums[1] / number.clip(1), zeros, sums[2] / number.clip(1), ranks
        )
        rows = Candidates(
            np.arange(count),
            np.full(count, UNLISTED),
            np.zeros((count, listed.match.shape[1])),
            zeros + np.inf,
            likeness * (number > 0)[:, None],
            number,
            zeros,
            np.full((count, 2), -1),
        )
        return rows, before


def pair_keys(ends: np.ndarray) -> np.ndarray:
    """For (2, n) labels: equal for the same two in either order, and negative if one is -1."""
    return np.minimum(*ends).astype(np.int64) * 2**32 + np.maximum(*ends).clip(0)


def total(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sum of the values of each label but -1."""
    return np.bincount(labels + 1, values, count + 1)[1:].astype(float)
