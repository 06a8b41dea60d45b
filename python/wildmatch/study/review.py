"""What is left to decide in a study: its questions and their candidates."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from wildmatch.openset.agenda import Item, Kind
from wildmatch.study.guesses import Guesses, LikelyPair
from wildmatch.study.store.individuals import FullName, Individual
from wildmatch.study.store.records import Records

LIKELY = 0.5
_CANDIDATES = 5
_AT_ONE_LOOK = 24  # Groups of photos.


class Candidate(NamedTuple):
    photo: int  # The photo in question that fits it best,
    other: int  # and its own.
    probability: float | None  # None if it is too small to tell.


class Question(NamedTuple):
    photos: list[int]
    candidates: list[Candidate]  # The first is asked about, unless the animal is proposed as new.
    kind: Kind
    new: float | None = None  # The chance of that.


class Review:
    def __init__(
        self, records: Records, guesses: Guesses, alike: Sequence[LikelyPair] = ()
    ) -> None:
        """`alike` are the likely pairs among individuals that were named apart."""
        self._alike = alike
        self.records, self.catalogue, self.guesses = records, records.catalogue, guesses
        self.group_of, self.animal = records.groups, records.animal

    @cached_property
    def groups(self) -> list[list[int]]:
        return [group for photo, group in self.group_of.items() if photo == group[0]]

    @cached_property
    def unmatched(self) -> list[list[int]]:
        """The groups that the last matching did not ask about."""
        return [group for group in self.groups if self.guesses.places.keys().isdisjoint(group)]

    @cached_property
    def left(self) -> int:
        """About how many answers the review will still take."""
        items, species = self._open_items, self.guesses.species
        # A piece that is asked about needs a last answer too, which confirms it.
        looks = sum(
            1 + (len(one.photos) - 1) // _AT_ONE_LOOK for one in items if one.kind != "pair"
        )
        pairs = sum(one.linked.agenda.answers_left for one in species)
        has_pairs = any(one.kind in ("ask", "pair") for one in items)
        others = len(self.unmatched) + len(self.strangers) + len(self._disputed)
        return looks + has_pairs * max(round(pairs), 1) + others

    def questions(self) -> Iterator[Question]:
        """What a colleague has taken away comes last, so that nobody does it twice."""
        lent, later = self.catalogue.lent, []
        for one in self._in_order():
            photo = one.photos[0]
            if photo in lent and photo in self.group_of and photo not in self.catalogue.disputes:
                later.append(one)
            else:
                yield one
        yield from later

    def _in_order(self) -> Iterator[Question]:
        """Disagreements and doubted answers, then what is sure, and last the pairs of names."""
        yield from map(self.question, self._disputed)
        yield from self.strangers
        for item in self._open_items:
            yield from self._questions_of(item)
        for group in self.unmatched:
            if group[0] not in self.catalogue.disputes and not self.catalogue.unsure.keys() & group:
                yield self.question(group[0])

    def about(self, photo: int, other: int | None) -> Question | None:
        """The one that holds this photo, if it is still open or has no name."""
        animal = self.animal(photo)
        items = (one for one in self._open_items if any(n in animal for n in one.photos))
        for asked in chain(self.strangers, *map(self._questions_of, items)):
            offered = {None, *(n for one in asked.candidates for n in self.animal(one.other))}
            if photo in asked.photos and other in offered:
                return asked
        return self.question(photo, other, again=True) if photo in self.group_of else None

    @cached_property
    def _disputed(self) -> list[int]:
        return sorted({self.group_of[photo][0] for photo in self.catalogue.disputes})

    @cached_property
    def _open_items(self) -> list[Item]:
        """Less those that a decision has touched since they were worked out."""
        touched = set(self.catalogue.disputes)
        for decision in self.records.log.decisions[self.guesses.decisions :]:
            touched.update(decision.details.get("photos", ()))
            touched.update(decision.details.get("others", ()))

        asked = {
            frozenset(id(self.animal(photo)) for photo in pair[:2])
            for one in self.strangers
            for pair in one.candidates
        }

        def still(item: Item) -> Item:
            photos, other = [one for one in item.photos if one not in touched], item.other
            is_gone = other and (not self.animal(other) or other in self.catalogue.disputes)
            if item.kind in ("sure", "new"):
                photos = [one for one in photos if one in self.group_of]
            elif photos and item.kind != "check":
                animals = {id(self.animal(one)) for one in (photos[0], other)}
                is_gone = is_gone or len(animals) == 1 or animals in asked
            is_stale = item.kind == "new" and len(photos) < len(item.photos)
            return item._replace(photos=[] if is_gone or is_stale else photos)

        return [one for one in map(still, self.guesses.items) if one.photos]

    def _questions_of(self, item: Item) -> Iterator[Question]:
        kind, (photo, *_), other, chance = item
        owner = self.catalogue.owner
        if kind in ("sure", "new"):
            for photos in self._bundles(item.photos):
                candidates = self.question(photos[0], other or None).candidates
                if kind == "new":  # The rest are sure to be this animal once it has a name.
                    yield Question(photos, candidates, kind, chance)
                    break
                own = chance ** (len(photos) / len(item.photos))
                if not self.catalogue.mixed.keys().isdisjoint(photos):
                    own = min(own, LIKELY)  # A stranger is in this half or in the other.
                candidates[0] = candidates[0]._replace(probability=own)
                yield Question(photos, candidates, kind)
        elif other in (animal := self.animal(photo)):
            pools = self.records.rows.pools
            own = sorted(one for one in animal if pools[one] == pools[photo] and one != other)
            yield Question(_led_by(photo, own), [Candidate(photo, other, chance)], "check")
        elif photo in self.group_of:
            yield self.question(photo, other, chance)
        elif other in self.group_of:
            yield self.question(other, photo, chance)
        elif photo in owner and other in owner:
            own = _led_by(photo, sorted(animal))
            yield Question(own, [Candidate(photo, other, chance)], "pair")

    def _bundles(self, photos: list[int]) -> Iterator[list[int]]:
        """Whole groups. Those that were refused together are halved."""
        mixed, bundle, room = self.catalogue.mixed, list[list[int]](), _AT_ONE_LOOK
        firsts: dict[int, int] = {}
        for photo in photos:
            firsts.setdefault(id(self.group_of[photo]), photo)
        for group in firsts.values():
            most = (mixed[group] + 1) // 2 if group in mixed else _AT_ONE_LOOK
            if len(bundle) >= (room := min(room, most)):
                yield [one for part in bundle for one in part]
                bundle, room = [], most
            bundle.append(_led_by(group, self.group_of[group]))
        yield [one for part in bundle for one in part]

    def could_be(self, photos: list[int], other: int, again: bool = False) -> bool:
        """Whether it is still worth asking. With `again`, an earlier "unsure" does not count."""
        records, catalogue, theirs = self.records, self.catalogue, self.animal(other)
        if not theirs or photos[0] in theirs:
            return False
        # What is disputed is asked again, whatever was said of it.
        is_disputed, one = photos[0] in catalogue.disputes, catalogue.owner.get(other)
        said = [records.rows.beside]
        if not is_disputed:
            said += [catalogue.different] if again else [catalogue.different, catalogue.unsure]
        if any(one in theirs for pairs in said for photo in photos for one in pairs.get(photo, ())):
            return False
        if one and not is_disputed and self._rejects(photos, one):
            return False
        own, kind = (FullName(*records.kind_of(photo), "") for photo in (photos[0], other))
        return own.is_of_kind(kind)

    def _rejects(self, photos: list[int], one: Individual) -> bool:
        return bool(self.catalogue.rejected) and any(self.records.rules_out(n, one) for n in photos)

    def question(
        self, photo: int, other: int | None = None, chance: float | None = None, again: bool = False
    ) -> Question:
        """About this photo's group: whether it is `other`, or else its likeliest candidate.

        No two candidates are likely to be one animal, so their chances add up to 1 at most.
        """
        photos, guesses = _led_by(photo, self.group_of[photo]), self.guesses
        pairs = guesses.matching.alike(photos) if guesses.matching else []
        likely = guesses.chances(photos)
        chances = {self._cluster(theirs): value for theirs, value in reversed(likely)}

        def best_pair(theirs: int) -> tuple[int, int]:
            animal = self.animal(theirs)
            return next((pair for pair in pairs if pair[1] in animal), (photo, theirs))

        given = self._given_guess(photos)
        wanted = sorted(self._claimed(photo), key=lambda one: -chances.get(self._cluster(one), 0))
        wanted += [theirs for theirs, _ in likely]
        wanted += [min(given.photos)] if given and given.photos else []
        candidates, own = [], self._cluster(photo)
        # Where its whole cluster is asked about, the cluster's own photos are no alternative.
        seen = {self._cluster(other), own} if other else set()
        if other:
            found = filter(None, [chances.get(self._cluster(other)), chance])
            candidates.append(Candidate(photo, other, max(found, default=None)))
        rest = (pair for pair in pairs if self._cluster(pair[1]) != own)
        for pair in (*map(best_pair, wanted[: 4 * _CANDIDATES]), *rest):
            if len(candidates) == _CANDIDATES:
                break
            cluster = self._cluster(pair[1])
            if cluster not in seen and self.could_be(photos, pair[1], again):
                candidates.append(Candidate(*pair, chances.get(cluster)))
                seen.add(cluster)
        return Question(photos, candidates, "ask" if candidates else "new")

    def _cluster(self, photo: int | None) -> Any:
        """Its individual, or the photo at the head of its cluster."""
        owner, cluster = self.catalogue.owner, self.guesses.cluster
        head = cluster.get(photo or 0, photo)
        return owner.get(photo or 0) or owner.get(head or 0) or head

    def _claimed(self, photo: int) -> list[int]:
        """A photo of each animal that a copy of the study took it for."""
        said = self.catalogue.disputes.get(photo, ())
        photos = (
            min(one.photos, default=0) if isinstance(one, Individual) else one for one in said
        )
        return list(filter(None, photos))

    @cached_property
    def strangers(self) -> list[Question]:
        """Whether two individuals that were named with no sight of each other are one."""
        catalogue, candidates = self.catalogue, dict[Individual, dict[Individual, Candidate]]()
        doubted = (
            [min(catalogue.now(one).photos, default=0) for one in pair] for pair in catalogue.doubts
        )
        for pair in [*(Candidate(photo, other, None) for photo, other in doubted), *self._alike]:
            one, other = map(catalogue.owner.get, pair[:2])
            is_open = one and other and self.could_be(sorted(one.photos), pair[1])
            if one and other and is_open and catalogue.may_be_one(one, other):
                candidates.setdefault(one, {}).setdefault(other, Candidate(*pair))
        return [
            Question(sorted(one.photos), list(own.values()), "pair")
            for one, own in candidates.items()
        ]

    def guess(self, photos: list[int]) -> Individual | str:
        """An individual of the catalogue; a name for an animal that seems new; "" if unmatched."""
        given, cluster = self._given_guess(photos), self.guesses.cluster
        head = next(filter(None, map(cluster.get, photos)), 0)
        for one in (given, self.catalogue.owner.get(head)):
            if one and one.photos and self.could_be(photos, next(iter(one.photos)), again=True):
                return one
        if given and given.is_dormant and not self._rejects(photos, given):
            return given.name
        return f"new-{head if head in self.group_of else photos[0]}" if head else ""

    def guessed_as(self, one: Individual) -> list[list[int]]:
        """The groups. Only those that could be are looked at closely, since there are many."""
        return [
            group
            for group in self.groups
            if one in (self._cluster(group[0]), self._given_guess(group))
            and self.guess(group) is one
        ]

    def _given_guess(self, photos: list[int]) -> Individual | None:
        number = self.catalogue.guessed.get(photos[0])
        return self.catalogue.now(number) if number else None


def _led_by(photo: int, photos: Collection[int]) -> list[int]:
    return [photo, *(one for one in photos if one != photo)]
