"""What to ask a person, in which order, and when to stop.

The photos that are almost surely one animal form a piece, which is confirmed at one look. Each
piece is then asked about its likeliest candidates, and is proposed as new when none is left.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.openset.answers import UNSURE, PairAnswers
from wildmatch.openset.choices import Chances
from wildmatch.openset.doubts import DOUBTED
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.linking import Clusters, pair_keys, total

SURE = 0.95  # The least chance of each photo of a piece.
# A question is due if one like it for each sighting would correct the count by this share.
_WORTH = 0.2
_LEAST_CHANCE, _MOST_CHANCE = 0.01, 0.12
_NARROW, _MOST_WHILE_WIDE = 0.17, 0.025
# Answers for each sighting, and in all, after which only likely pairs are due.
_BUDGET, _LEAST_BUDGET, _LIKELY = 1.85, 45, 0.12
_NEW = 0.35  # The least chance at which an animal is proposed as new. Others are set aside.
# Of the others, a random few are asked as well, each in proportion to its chance.
_SAMPLED = 0.05
_MOST_UNSURE = 3  # Answers about a group, with no other, before it is taken to show too little.
_LEAST_QUESTIONS = 50  # Room for them in a run. A larger batch has room for one per query.

Kind = Literal["check", "sure", "new", "ask", "pair"]


class Item(NamedTuple):
    """One question. A `check` doubts an answer, and a `pair` is of two confirmed individuals."""

    kind: Kind
    photos: list[int]  # The first is shown beside `other`.
    other: int  # -1 proposes a new animal.
    probability: float


@dataclass(frozen=True, eq=False)
class Agenda:
    evidence: Evidence
    clusters: Clusters
    answers: PairAnswers
    chances: Chances
    animals: float  # Among the queries.
    width: float  # Of the interval of the count, as a share of the count.
    doubted: np.ndarray  # (2, n), from `doubted_names`.
    checks: np.ndarray  # (2, n), from `loosen_for_surprises`.

    @cached_property
    def _of_rows(self) -> np.ndarray:
        return self.chances.matched + self.chances.missed

    @cached_property
    def _paths(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Per group: its piece, the chance that it belongs there, and that it is its cluster's."""
        links, targets = self.clusters.links, self.clusters.choices.rows.target
        pieces, within, whole = np.arange(len(links)), np.ones(len(links)), np.ones(len(links))
        linked = self.clusters.order[(links < 0).sum() :]
        steps = linked.tolist(), targets[links[linked]].tolist(), self._of_rows[links[linked]]
        for group, parent, chance in zip(*steps, strict=True):
            whole[group] = chance * whole[parent]
            if chance * within[parent] >= SURE:
                pieces[group], within[group] = pieces[parent], chance * within[parent]
        return pieces, within, whole

    def _per_photo(self, values: np.ndarray, unplaced: float) -> np.ndarray:
        return np.append(values, np.array(unplaced, values.dtype))[self.clusters.given.groups]

    @cached_property
    def pieces(self) -> np.ndarray:
        """Per photo, as the group at its head, or -1."""
        return self._per_photo(self._paths[0], -1)

    @cached_property
    def certainty(self) -> np.ndarray:
        """Per photo, the chance that it belongs with the head of its cluster."""
        labels = self.clusters.labels
        is_doubted = np.isin(labels, labels[self.doubted[0]]) & ~self.clusters.given.confirmed
        return self._per_photo(self._paths[2], 1) * np.where(is_doubted, DOUBTED, 1)

    @cached_property
    def leads(self) -> pd.DataFrame:
        """Each `piece`'s candidates, the likeliest first, with the photos `first` and `second`."""
        rows, groups = self.clusters.choices.rows, self.clusters.given.groups
        kept = np.flatnonzero(
            (self._paths[0][rows.chooser] == rows.chooser) & (rows.shown[:, 0] >= 0)
        )
        doubted = self.doubted[:, ~np.isin(pair_keys(self.doubted), pair_keys(self.answers.pairs))]
        first, second = np.hstack([rows.shown[kept].T, doubted])
        chance = np.append(self._of_rows[kept], [DOUBTED] * doubted.shape[1])
        pieces = np.append(rows.chooser[kept], self.pieces[doubted[0]])

        least = self._least_chance()
        # Each pair has its own lot, so that the sample stays the same from answer to answer.
        lots = pd.util.hash_array(pair_keys(np.stack([first, second]))) / 2.0**64
        is_due = (chance >= least) | (lots < _SAMPLED * chance / least) & (least < _LIKELY)
        is_due &= ~self._shows_too_little[groups[first]]

        photos = total(self.clusters.labels, self.evidence.is_query, len(self.clusters.links))
        moved = total(self.pieces, self.evidence.is_query, len(photos))[pieces]
        # The first term is its share of the pairs that ARI counts, and the second is one animal.
        stake = moved * photos[self.clusters.labels[second]] / max(photos @ photos / 2, 1)
        worth = chance * (1 - chance) * (stake + 1 / max(self.animals, 1))
        worth[len(kept) :] = 1
        columns = {"piece": pieces, "first": first, "second": second, "probability": chance}
        table = pd.DataFrame(columns | {"is_due": is_due, "worth": worth})
        return table.sort_values("probability", ascending=False, kind="stable")

    @cached_property
    def _sightings(self) -> float:
        return max(self.evidence.sightings[: self.evidence.queries].sum(), 1)

    @cached_property
    def _budget_left(self) -> float:
        # Each piece costs an answer, whether or not it has had it.
        spent = len(self.answers.same) + len(np.unique(self.pieces[: self.evidence.queries]))
        return max(_BUDGET * self._sightings, _LEAST_BUDGET) - spent

    def _least_chance(self) -> float:
        if self._budget_left < 0:
            return _LIKELY
        most = _MOST_WHILE_WIDE if self.width > _NARROW else _MOST_CHANCE
        return float(np.clip(_WORTH * self.animals / self._sightings, _LEAST_CHANCE, most))

    @cached_property
    def _shows_too_little(self) -> np.ndarray:
        """Per group. An `unsure` about a photo and itself says so outright."""
        answers, groups, count = self.answers, self.clusters.given.groups, len(self.clusters.links)
        is_unsure = answers.same == UNSURE
        weights = np.where(np.equal(*answers.pairs), _MOST_UNSURE, 1) * is_unsure
        unsure = total(groups[answers.pairs[0]], weights, count)
        judged = total(groups[answers.pairs].ravel(), np.tile(~is_unsure, 2), count)
        outright = total(groups[answers.pairs[0]], weights > 1, count) > 0
        return outright | ((unsure >= _MOST_UNSURE) & (judged == 0))

    def questions(self) -> pd.DataFrame:
        """The pairs for a run's questions.csv, each led by a query."""
        first, second = self.checks
        checks = {"first": first, "second": second, "probability": DOUBTED, "worth": 2.0}
        table = pd.concat([pd.DataFrame(checks), self.leads[self.leads["is_due"]]])
        table = table[
            ~np.isin(
                pair_keys(table[["first", "second"]].to_numpy().T), pair_keys(self.answers.pairs)
            )
        ]
        ends = np.sort(table[["first", "second"]].to_numpy(int)).T
        table = table.assign(first=ends[0], second=ends[1])[list(checks)]
        table = table[~self.clusters.given.anchored[ends].all(axis=0) | (table["worth"] > 1)]
        table = table.drop_duplicates(["first", "second"])
        return table.nlargest(max(self.evidence.queries, _LEAST_QUESTIONS), "worth")

    def items(self) -> list[Item]:
        """For a study: one for each piece that is still open. None is left when it is done."""
        given = self.clusters.given
        waiting = np.flatnonzero(self._is_waiting & (self.pieces >= 0))
        within = self._per_photo(self._paths[1], 1)
        waiting = waiting[np.argsort(within[waiting], kind="stable")]
        members = pd.Series(waiting).groupby(self.pieces[waiting]).indices
        is_confirmed = total(given.groups, given.confirmed, len(self.clusters.links)) > 0

        def all_of(photos: list[int]) -> float:
            """The chance that every one belongs to its piece."""
            links = self.clusters.links[np.unique(given.groups[photos])]
            return min(self._of_rows[links[links >= 0]].prod(), within[photos[0]])

        due = self.leads[self.leads["is_due"]]
        is_pair = given.confirmed[due["first"]] & given.confirmed[due["second"]]
        # A confirmed photo may be the best of a piece that is not, and the other way round.
        is_pair |= is_confirmed[due["piece"]] & (due["worth"] < 1)
        asks, pairs = (
            due[part].drop_duplicates("piece").sort_values("worth", ascending=False)
            for part in (~is_pair, is_pair)
        )
        asked, whole = set(asks["piece"].tolist()), []
        for piece, rows in sorted(members.items(), key=lambda one: -len(one[1])):
            photos = waiting[rows].tolist()
            if piece in asked:
                continue
            if is_confirmed[piece]:
                whole.append(Item("sure", photos, self._best_of(piece, photos[0]), all_of(photos)))
            elif (new := self.chances.new[piece]) >= _NEW and not self._shows_too_little[piece]:
                whole.append(Item("new", photos, -1, new))

        def listed(kind: Kind, table: pd.DataFrame) -> list[Item]:
            rows = table[["first", "second", "probability"]].itertuples(index=False)
            return [Item(kind, [first], second, chance) for first, second, chance in rows]

        checks = [Item("check", [one], other, DOUBTED) for one, other in self.checks.T.tolist()]
        return [*checks, *whole, *listed("ask", asks), *listed("pair", pairs)]

    @cached_property
    def answers_left(self) -> float:
        """How many the open pieces are expected to take, besides the last of each."""
        due = self.leads[self.leads["is_due"]]
        settled = due.groupby("piece")["probability"].cumsum() - due["probability"]
        expected = (1 - settled).clip(lower=0)
        likely = expected[due["probability"] >= _LIKELY].sum()
        return float(min(expected.sum(), max(self._budget_left, 0) + likely))

    def chances_of(self, photo: int) -> list[tuple[int, float]]:
        """A photo of each animal that this one could be, the likeliest first. The rest is none."""
        clusters, rows = self.clusters, self.clusters.choices.rows
        if (group := clusters.given.groups[photo]) < 0:
            return []
        is_named = clusters.given.confirmed[self.faces[clusters.labels[photo]]]
        found: dict[int, tuple[int, float]] = {}
        reach, link = 1.0, -1

        def add(target: int, shown: int, chance: float) -> None:
            cluster = clusters.labels[self.faces[target]]
            shown, before = found.get(cluster, (shown if shown >= 0 else self.faces[target], 0))
            found[cluster] = shown, before + chance

        while True:
            if clusters.given.confirmed[self.faces[group]] and (
                link >= 0 or self._is_waiting[photo]
            ):
                add(group, self.faces[group], reach)
                break
            link = clusters.links[group]
            for row in range(*rows.chooser.searchsorted([group, group + 1])):
                if row != link and rows.target[row] >= 0:
                    add(rows.target[row], rows.shown[row, 1], reach * self._of_rows[row])
            if link < 0:
                break
            group, reach = rows.target[link], reach * self._of_rows[link]
            if not is_named and self._paths[0][group] != self.pieces[photo]:
                add(group, rows.shown[link, 1], reach)
                break
        return sorted(((int(a), float(b)) for a, b in found.values()), key=lambda one: -one[1])

    def _best_of(self, group: int, photo: int) -> int:
        """The group's confirmed photo to show beside this one."""
        return self._partners.get((photo, group), self.faces[group])

    @cached_property
    def _is_waiting(self) -> np.ndarray:
        """A burst is confirmed with any of its photos, but each gets its name from a person."""
        is_waiting = self.evidence.is_query
        is_waiting[self.answers.named] = False
        return is_waiting

    @cached_property
    def _partners(self) -> dict[tuple[int, int], int]:
        pairs = self.evidence.pairs[:, self.evidence.is_comparable]
        pairs = pairs[:, np.equal(*self.pieces[pairs]) & np.not_equal(*self._is_waiting[pairs])]
        photos, others = np.where(self._is_waiting[pairs[0]], pairs, pairs[::-1])[:, ::-1]
        keys = zip(photos.tolist(), self.clusters.given.groups[others].tolist(), strict=True)
        return dict(zip(keys, others.tolist(), strict=True))

    @cached_property
    def faces(self) -> np.ndarray:
        """Per group, its clearest photo. That has a name if any has."""
        groups, faces = self.clusters.given.groups, np.zeros(len(self.clusters.links) + 1, int)
        order = np.lexsort((self.evidence.clarity, ~self._is_waiting))
        faces[groups[order]] = order
        return faces[:-1]
