"""What a person's answers make certain, and which of them cannot all be right."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from wildmatch.openset.answers import NO, YES, PairAnswers
from wildmatch.openset.evidence import Evidence


@dataclass(frozen=True)
class Constraints:
    groups: np.ndarray  # Per photo. A group is one animal for certain; -1 takes no part.
    # Per photo: it is of a known individual, or was called new. No two such groups are one animal.
    anchored: np.ndarray
    confirmed: np.ndarray  # Per photo: it is anchored, or of an individual that a review founded.
    # By each `yes` that was set aside, the answers that it contradicts. With none, it contradicts
    # the gallery's names.
    set_aside: dict[int, list[int]]


def constrain(evidence: Evidence, answers: PairAnswers) -> Constraints:
    """A `no` outweighs a `yes`, since a wrong merge is the harder to notice."""
    count, known = evidence.queries, evidence.individuals
    # All photos of a known individual are one vertex.
    vertex = np.append(np.arange(count), count + known)
    pairs, sets = vertex[answers.pairs], _DisjointSets(count + known.max(initial=-1) + 1)
    for answer in np.flatnonzero(answers.same == NO).tolist():
        sets.keep_apart(pairs.item(0, answer), pairs.item(1, answer), answer)
    sets.anchors = {one: one for one in range(count, len(sets.leader))}
    sets.is_new = set(answers.new.tolist())

    for one, other in vertex[answers.joined].T.tolist():
        sets.join(one, other)
    kept, conflicts = [], {}
    for answer in np.flatnonzero(answers.same == YES).tolist():
        if (obstacle := sets.join(*pairs[:, answer].tolist())) is None:
            kept.append(answer)
        else:
            conflicts[answer] = obstacle
    set_aside = _trace_conflicts(conflicts, pairs, kept, len(sets.leader))

    sets.anchors |= {sets.find(one): one for one in sets.is_new}
    usable = np.setdiff1d(np.flatnonzero(evidence.nodes >= 0), answers.unusable)
    founded = {sets.find(one) for one in answers.founded.tolist()} - sets.anchors.keys()
    anchors, sets.anchors = list(sets.anchors), sets.anchors | {one: one for one in founded}
    leaders: dict[int, int] = {}
    for photo, node in zip(usable.tolist(), evidence.nodes[usable].tolist(), strict=True):
        sets.join(photo, leaders.setdefault(node, photo))  # A burst, unless the answers part it.

    groups = np.array([sets.find(one) for one in range(len(sets.leader))], int)[vertex]
    anchored = np.isin(groups, list(map(sets.find, anchors)))
    confirmed = np.isin(groups, list(sets.anchors))
    is_placed = np.isin(groups, groups[usable]) | confirmed
    is_placed[np.hstack([answers.pairs[:, kept], answers.joined])] = True
    is_placed[answers.unusable] = False
    groups[is_placed], groups[~is_placed] = pd.factorize(groups[is_placed])[0], -1
    return Constraints(groups, anchored & is_placed, confirmed & is_placed, set_aside)


class _DisjointSets:
    """They refuse to join what must stay apart."""

    def __init__(self, count: int) -> None:
        self.leader = list(range(count))
        self.anchors: dict[int, int] = {}  # By leader.
        self.is_new: set[int] = set()  # Leaders that may take no anchor.
        self._apart: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def find(self, one: int) -> int:
        while self.leader[one] != one:
            self.leader[one] = self.leader[self.leader[one]]
            one = self.leader[one]
        return one

    def keep_apart(self, one: int, other: int, answer: int) -> None:
        self._apart[one].append((one, other, answer))
        self._apart[other].append((other, one, answer))

    def join(self, one: int, other: int) -> tuple[int, int, int] | None:
        """Or give what stands in the way: a member on each side, and its answer or -1."""
        small, large = sorted(map(self.find, (one, other)), key=lambda at: len(self._apart[at]))
        if small == large:
            return None
        for obstacle in self._apart[small]:
            if self.find(obstacle[1]) == large:
                return obstacle
        if small in self.anchors and large in self.anchors:
            return self.anchors[small], self.anchors[large], -1
        for new, known in ((small, large), (large, small)):
            if new in self.is_new and known in self.anchors:
                return new, self.anchors[known], -1
        self.leader[small] = large
        self._apart[large] += self._apart.pop(small)
        if small in self.anchors:
            self.anchors[large] = self.anchors.pop(small)
        if small in self.is_new:
            self.is_new.remove(small)
            self.is_new.add(large)
        return None


def _trace_conflicts(
    conflicts: dict[int, tuple[int, int, int]], pairs: np.ndarray, kept: list[int], count: int
) -> dict[int, list[int]]:
    """The chains of `yes` that lead from a refused pair to what stood in its way."""
    if not conflicts:
        return {}
    graph = sparse.csr_array((np.ones(len(kept)), tuple(pairs[:, kept])), (count, count))
    answer_of = {frozenset(pairs[:, answer].tolist()): answer for answer in kept}
    explained = {}
    for answer, (*ends, denial) in conflicts.items():
        chain = {denial} - {-1}
        for start in pairs[:, answer]:
            before = breadth_first_order(graph, start, directed=False)[1]
            for end in ends:
                while before[end] >= 0:
                    chain.add(answer_of[frozenset((end, end := before[end]))])
        explained[answer] = sorted(chain)
    return explained
