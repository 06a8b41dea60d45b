"""How far two observers agree on who is who, where neither had seen the other's answer.

Each names the new animals that they find, so their names cannot be compared. Their animals are
paired one to one so as to share the most encounters, and an encounter that is left over is a
disagreement. An animal that both knew beforehand is paired only with itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from wildmatch.study.store.catalogue import UNUSABLE, Verdict
from wildmatch.study.store.log import Decision
from wildmatch.study.store.records import Records

_VERDICTS = "name", "unname", "unusable"


class Observer(NamedTuple):
    """One person is two, if they also reviewed blind."""

    who: str
    is_blind: bool


class Opinion(NamedTuple):
    observer: Observer
    verdict: Verdict  # An individual is the first of all that this observer took for one.
    decision: Decision


class Pair(NamedTuple):
    observers: tuple[Observer, Observer]
    encounters: int  # That both decided.
    agreed: int
    individuals: tuple[int, int]  # That each saw in those.
    differing: dict[int, tuple[Opinion, Opinion]]  # By photo.


class Difference(NamedTuple):
    photos: list[int]  # Of one encounter.
    opinions: list[Opinion]
    settlement: Decision | None


def observer_of(decision: Decision) -> Observer:
    return Observer(decision.who, decision.is_blind)


def verdict_of(decision: Decision) -> Verdict:
    return UNUSABLE if decision.action == "unusable" else decision.details.get("individual")


class Agreement:
    """An encounter is what one answer covers: a photo, where the study decides by photo."""

    def __init__(self, records: Records) -> None:
        self._records, self._log = records, records.log
        self._said: dict[Observer, dict[int, list[Decision]]] = {}
        self._settled: dict[int, Decision] = {}
        self._merges: list[tuple[Decision, int, int]] = []
        # The decisions from which one could know an individual.
        self._sources: dict[int, list[Decision]] = defaultdict(list)
        for one in self._log.decisions:
            for part in (*one.details.get("entered", ()), *one.details.get("names", ())):
                self._sources[part["individual"]].append(one)
        for one in self._log.standing(of_everyone=True):
            self._take(one)

    def _take(self, decision: Decision) -> None:
        details = decision.details
        for merge in [details] if decision.action == "merge" else details.get("agreed", ()):
            self._merges.append((decision, merge["individual"], merge["into"]))
        if decision.action not in _VERDICTS:
            return
        for photo in filter(self._records.photos.__contains__, details["photos"]):
            if self._settles(decision, photo):
                self._settled[photo] = decision
            else:
                own = self._said.setdefault(observer_of(decision), {})
                own.setdefault(photo, []).append(decision)

    def _settles(self, decision: Decision, photo: int) -> bool:
        """An answer is no opinion of its own once two others could be seen side by side."""
        if decision.is_blind:
            return False
        details, could_see, own = decision.details, self._log.could_see, observer_of(decision)
        others = (said for one, said in self._said.items() if one != own and photo in said)
        return (
            "upheld" in details
            or photo in details.get("released", ())
            or (photo in self._settled and could_see(decision, self._settled[photo]))
            or sum(could_see(decision, said[photo][0]) for said in others) > 1
        )

    @property
    def observers(self) -> list[Observer]:
        return list(self._said)

    def name_of(self, observer: Observer) -> str:
        is_twice = observer.is_blind and Observer(observer.who, False) in self._said
        return f"{observer.who} (blind)" if is_twice else observer.who

    def decided_by(self, observer: Observer) -> list[int]:
        said = self._said.get(observer, {})
        return [photo for photo in said if verdict_of(said[photo][-1])]

    @cached_property
    def pairs(self) -> list[Pair]:
        return [self._compare(*two) for two in combinations(self._said, 2)]

    @cached_property
    def differences(self) -> list[Difference]:
        """Settled or not."""
        parties: dict[int, dict[Observer, Opinion]] = defaultdict(dict)
        for pair in self.pairs:
            for photo, two in pair.differing.items():
                parties[photo] |= {one.observer: one for one in two}
        found: dict[object, Difference] = {}
        for photo in sorted(parties):
            opinions = sorted(parties[photo].values(), key=lambda one: one.decision.uid)
            last = self._settled.get(photo)
            if last and not all(self._log.could_see(last, one.decision) for one in opinions):
                last = None
            key = self._records.rows.pools[photo], last and last.id, *(n[:2] for n in opinions)
            found.setdefault(key, Difference([], opinions, last)).photos.append(photo)
        return list(found.values())

    @property
    def open(self) -> list[Difference]:
        return [one for one in self.differences if not one.settlement]

    @cached_property
    def _latest(self) -> dict[Observer, dict[int, Opinion]]:
        """What each says now of each photo."""
        latest = {}
        for observer, said in self._said.items():
            last = {photo: said[photo][-1] for photo in self.decided_by(observer)}
            own = (one for one in self._merges if _counts_for(observer, one[0]))
            latest[observer] = _opinions(observer, last, _classes(own))
        return latest

    @cached_property
    def _animals(self) -> dict[tuple[Observer, Verdict], list[int]]:
        animals = defaultdict(list)
        for observer, opinions in self._latest.items():
            for photo, one in opinions.items():
                animals[observer, one.verdict].append(photo)
        return animals

    @cached_property
    def _overruled(self) -> set[tuple[Observer, int]]:
        """Photos on which an observer's opinion is contested, and has not been upheld."""
        return {
            (one.observer, photo)
            for photos, opinions, settlement in self.differences
            for one in opinions
            if not settlement or settlement.details.get("upheld") != one.decision.id
            for photo in photos
        }

    def kin(self, observer: Observer, photo: int) -> list[int]:
        """The other encounters' photos that this observer took for the same animal."""
        pools, own = self._records.rows.pools, self._latest[observer].get(photo)
        same = self._animals[observer, own.verdict] if own and own.verdict != UNUSABLE else []
        return [one for one in same if pools[one] != pools[photo]]

    def in_catalogue(self, opinion: Opinion, photo: int) -> int | None:
        """The individual that an opinion means, or None for one that the catalogue lacks."""
        catalogue, number = self._records.catalogue, opinion.decision.details["individual"]
        for one in (number, opinion.verdict):
            if one in catalogue.entered:
                return catalogue.now(one).id
        kin = self.kin(opinion.observer, photo)
        held = (one for one in kin if (opinion.observer, one) not in self._overruled)
        owners = Counter(catalogue.owner[one].id for one in held if one in catalogue.owner)
        return max(owners, key=owners.__getitem__, default=None)

    def only_blind(self) -> list[tuple[list[int], Opinion]]:
        """Encounters that wait for review, though blind observers answered and none differs."""
        records, found = self._records, dict[object, tuple[list[int], Opinion]]()
        taken = {photo for one in self.differences for photo in one.photos}
        for observer in (one for one in self._latest if one.is_blind):
            for photo, opinion in self._latest[observer].items():
                if photo in records.groups and photo not in taken and self._is_untouched(photo):
                    taken.add(photo)
                    key = records.rows.pools[photo], *opinion[:2]
                    found.setdefault(key, ([], opinion))[0].append(photo)
        return list(found.values())

    def _is_untouched(self, photo: int) -> bool:
        """By those who are not blind: a match that they made or ruled out must not be overruled."""
        records, pools = self._records, self._records.rows.pools
        return not (
            any(photo in said for one, said in self._said.items() if not one.is_blind)
            or photo in self._settled
            or records.catalogue.different.get(photo)
            or any(pools[other] != pools[photo] for other in records.groups[photo])
        )

    def _compare(self, first: Observer, second: Observer) -> Pair:
        pools, ours, theirs = self._records.rows.pools, self._said[first], self._said[second]
        own, other = {}, {}
        for photo in sorted(ours.keys() & theirs.keys()):
            one = self._unaided(ours[photo], theirs[photo])
            two = self._unaided(theirs[photo], ours[photo])
            if one and two:
                own[photo], other[photo] = one, two
        if not own:
            return Pair((first, second), 0, 0, (0, 0), {})
        classes = self._merged_by(own, other), self._merged_by(other, own)
        sides = _opinions(first, own, classes[0]), _opinions(second, other, classes[1])

        alike, shared = set(), defaultdict(set)
        for photo in own:
            verdicts = sides[0][photo].verdict, sides[1][photo].verdict
            a, b = (side.get(one, {one}) for side, one in zip(classes, verdicts, strict=True))
            if not a.isdisjoint(b):
                alike.add(photo)
            elif UNUSABLE in verdicts or self._knew(other[photo], a) or self._knew(own[photo], b):
                continue
            shared[verdicts].add(photo)
        paired = _one_to_one({key: len({pools[n] for n in shared[key]}) for key in shared})
        alike.update(photo for key in paired for photo in shared[key])

        differing = {n: (sides[0][n], sides[1][n]) for n in own if n not in alike}
        encounters = len({pools[photo] for photo in own})
        agreed = encounters - len({pools[photo] for photo in differing})
        seen, also_seen = (len({n.verdict for n in side.values()} - {UNUSABLE}) for side in sides)
        return Pair((first, second), encounters, agreed, (seen, also_seen), differing)

    def _unaided(self, own: list[Decision], others: list[Decision]) -> Decision | None:
        """The last answer from before the other's could be seen, unless it was taken back."""
        for one in reversed(own):
            # A blind answer shows nowhere until there is another to compare it with.
            shown = (other for other in others if not (other.is_blind and one is own[0]))
            if not any(self._log.could_see(one, other) for other in shown):
                return one if verdict_of(one) else None
        return None

    def _merged_by(
        self, own: dict[int, Decision], others: dict[int, Decision]
    ) -> dict[Verdict, set[Verdict]]:
        """By the merges that an observer had seen, or made before the answers were compared."""
        last, others_last = (max(side.values(), key=lambda n: n.uid) for side in (own, others))
        observer, could_see = observer_of(last), self._log.could_see

        def counts(merge: Decision) -> bool:
            is_unaided = observer_of(merge) == observer and not could_see(merge, others_last)
            return is_unaided or (could_see(last, merge) and _counts_for(observer, merge))

        return _classes(one for one in self._merges if counts(one[0]))

    def _knew(self, answer: Decision, individuals: set[Verdict]) -> bool:
        """Whether the answer's author could have chosen one of these."""
        sources = (one for n in individuals if isinstance(n, int) for one in self._sources[n])
        return any(
            self._log.could_see(answer, one) and (answer.is_blind or not one.is_blind)
            for one in sources
        )


def _counts_for(observer: Observer, merge: Decision) -> bool:
    return observer_of(merge) == observer or not (observer.is_blind or merge.is_blind)


def _classes(merges: Iterable[tuple[Decision, int, int]]) -> dict[Verdict, set[Verdict]]:
    """For each individual that was merged, all that are one with it."""
    classes: dict[Verdict, set[Verdict]] = {}
    for _, one, other in merges:
        whole = classes.get(one, {one}) | classes.get(other, {other})
        classes.update(dict.fromkeys(whole, whole))
    return classes


def _opinions(
    observer: Observer, answers: dict[int, Decision], classes: dict[Verdict, set[Verdict]]
) -> dict[int, Opinion]:
    first = {one: min(n for n in whole if isinstance(n, int)) for one, whole in classes.items()}
    verdicts = {photo: verdict_of(one) for photo, one in answers.items()}
    return {n: Opinion(observer, first.get(one, one), answers[n]) for n, one in verdicts.items()}


def _one_to_one(weights: dict[tuple[Verdict, Verdict], int]) -> Iterator[tuple[Verdict, Verdict]]:
    """The pairs with the greatest total weight, among which no animal is twice."""
    from scipy.optimize import linear_sum_assignment

    uses = [Counter(key[side] for key in weights) for side in (0, 1)]
    contested = [key for key in weights if uses[0][key[0]] > 1 or uses[1][key[1]] > 1]
    yield from weights.keys() - contested
    rows, columns = (list(dict.fromkeys(key[side] for key in contested)) for side in (0, 1))
    row_of, column_of = ({one: n for n, one in enumerate(side)} for side in (rows, columns))
    table = np.zeros((len(rows), len(columns)))
    for one, other in contested:
        table[row_of[one], column_of[other]] = weights[one, other]
    for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True):
        if table[row, column]:
            yield rows[row], columns[column]


def interval(agreed: int, encounters: int) -> tuple[float, float]:
    """Wilson's, of 95%."""
    from scipy.stats import binomtest

    low, high = binomtest(agreed, encounters).proportion_ci(method="wilson")
    return float(low), float(high)
