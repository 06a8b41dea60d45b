"""What is left to decide in a study: its questions, their candidates, and its count."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from wildmatch.study.guesses import Guesses, LikelyPair
from wildmatch.study.store.individuals import FullName, Individual
from wildmatch.study.store.records import Records

LIKELY = 0.5
_CANDIDATES = 5


class Candidate(NamedTuple):
    photo: int  # The photo in question that fits it best,
    other: int  # and its own.
    probability: float | None


class Question(NamedTuple):
    photos: list[int]
    candidates: list[Candidate]  # The first is asked about. There may be none.


class Review:
    def __init__(
        self, records: Records, guesses: Guesses, alike: Sequence[LikelyPair] = ()
    ) -> None:
        """`alike` are the likely pairs among individuals that were named apart."""
        self._alike = alike
        self.records, self.catalogue, self.guesses = records, records.catalogue, guesses
        self.group_of = records.groups
        self.groups = [group for photo, group in self.group_of.items() if photo == group[0]]

    @property
    def waiting(self) -> int:
        """How many groups of photos, and individuals that may be another, are left to review."""
        return len(self.groups) + len(self.pair_questions)

    def animal(self, photo: int) -> Collection[int]:
        """All the photos that are known to show it. None if the photo is not in use."""
        one = self.catalogue.owner.get(photo)
        return one.photos if one else self.group_of.get(photo, ())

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

    def question(self, photo: int, other: int | None = None, again: bool = False) -> Question:
        """About this photo's group: whether it is `other`, or else its likeliest candidate."""
        photos, matching = self.group_of[photo], self.guesses.matching
        pairs = matching.alike(photos) if matching else []
        if isinstance(guess := self.guess(photos), Individual):
            best = (pair for pair in pairs if pair[1] in guess.photos)
            pairs.insert(0, next(best, (photos[0], min(guess.photos))))
        claimed = self._claimed(photos[0])
        for theirs in reversed(claimed):
            best = (pair for pair in pairs if pair[1] in self.animal(theirs))
            pairs.insert(0, next(best, (photos[0], theirs)))
        if other is not None:
            pairs.insert(0, (photo, other))
        candidates: list[Candidate] = []
        seen: set[int] = set()
        for own, theirs in pairs:
            animal = id(self.animal(theirs))
            if animal not in seen and self.could_be(photos, theirs, again):
                candidates.append(Candidate(own, theirs, self._chance(photos, theirs)))
            seen.add(animal)
            if len(candidates) == _CANDIDATES:
                break
        first = {photo for theirs in claimed for photo in self.animal(theirs)}
        candidates.sort(
            key=lambda one: (one.other != other, one.other not in first, -(one.probability or 0))
        )
        return Question(photos, candidates)

    def _claimed(self, photo: int) -> list[int]:
        """A photo of each animal that a copy of the study took it for."""
        said = self.catalogue.disputes.get(photo, ())
        photos = (
            min(one.photos, default=0) if isinstance(one, Individual) else one for one in said
        )
        return list(filter(None, photos))

    @cached_property
    def pair_questions(self) -> list[Question]:
        """Whether two individuals are one. Each is about all photos of the first."""
        catalogue, candidates = self.catalogue, dict[Individual, dict[Individual, Candidate]]()
        doubted = (
            [min(catalogue.now(one).photos, default=0) for one in pair] for pair in catalogue.doubts
        )
        for pair in [*(Candidate(photo, other, None) for photo, other in doubted), *self._alike]:
            one, other = map(catalogue.owner.get, pair[:2])
            is_open = one and other and self.could_be(sorted(one.photos), pair[1])
            if one and other and is_open and catalogue.may_be_one(one, other):
                candidates.setdefault(one, {}).setdefault(other, Candidate(*pair))
        return [Question(sorted(one.photos), list(own.values())) for one, own in candidates.items()]

    def _chance(self, photos: list[int], other: int) -> float | None:
        """That they are one animal. None where the matcher does not think it worth a figure."""
        guesses, theirs = self.guesses, self.animal(other)
        asked = (pair for photo in photos for pair in guesses.chances.get(photo, {}).items())
        if chances := [chance for one, chance in asked if one in theirs]:
            return max(chances)
        for photo in photos:
            individual, chance = guesses.likeliest.get(photo, (0, 0))
            if individual and other in self.catalogue.now(individual).photos:
                chances.append(chance)
            elif guesses.cluster.get(photo, -1) == guesses.cluster.get(other):
                chances.append(min(guesses.certainty[photo], guesses.certainty[other]))
        return max(chances, default=None)

    def questions(self) -> Iterator[Question]:
        """Disagreements, then those that settle the most. Then each guess, animal by animal."""
        clusters = self.guesses.cluster
        asked = {self.group_of[photo][0] for photo in self.catalogue.disputes}
        yield from map(self.question, sorted(asked))
        yield from self.pair_questions
        for pair in self.guesses.questions:
            photo, other = pair if pair[0] in self.group_of else pair[::-1]
            is_open = photo in self.group_of and photo not in self.catalogue.disputes
            if is_open and self.could_be(self.group_of[photo], other):
                asked.add(self.group_of[photo][0])
                yield self.question(photo, other)
        for group in sorted(self.groups, key=lambda group: clusters.get(group[0], len(clusters))):
            if group[0] not in asked and not self.is_set_aside(group):
                yield self.question(group[0])

    def is_set_aside(self, photos: list[int]) -> bool:
        """Someone was unsure of it, and it is not likely to be any other animal."""
        if not any(photo in self.catalogue.unsure for photo in photos):
            return False
        best = self.question(photos[0]).candidates[:1]
        return not any((one.probability or 0) >= LIKELY for one in best)

    def guess(self, photos: list[int]) -> Individual | str:
        """An individual of the catalogue; a name for an animal that seems new; "" if unmatched."""
        given, cluster = self._given_guess(photos), self.guesses.cluster.get(photos[0])
        for one in (given, self._individuals_of_clusters.get(cluster)):
            if one and one.photos and self.could_be(photos, next(iter(one.photos)), again=True):
                return one
        if given and given.is_dormant and not self._rejects(photos, given):
            return given.name
        if not any(photo in self.guesses.cluster for photo in photos):
            return ""
        first = photos[0] if cluster is None else self.guesses.members[cluster][0]
        return f"new-{first if first in self.group_of else photos[0]}"

    def guessed_as(self, one: Individual) -> list[list[int]]:
        """The groups. Only those that could be are looked at closely, since there are many."""
        clusters, of_photo = self._individuals_of_clusters, self.guesses.cluster
        return [
            group
            for group in self.groups
            if one in (clusters.get(of_photo.get(group[0])), self._given_guess(group))
            and self.guess(group) is one
        ]

    def _given_guess(self, photos: list[int]) -> Individual | None:
        number = self.catalogue.guessed.get(photos[0])
        return self.catalogue.now(number) if number else None

    @cached_property
    def _individuals_of_clusters(self) -> dict[int | None, Individual]:
        catalogue, cluster = self.catalogue, self.guesses.cluster
        named: dict[Any, Any] = {
            cluster[photo]: catalogue.owner[photo]
            for photo in cluster.keys() & catalogue.owner.keys()
        }
        return named | {key: catalogue.now(one) for key, one in self.guesses.known.items()}

    @cached_property
    def unmatched(self) -> list[list[int]]:
        """The groups that the last matching did not ask about."""
        return [
            group for group in self.groups if not any(one in self.guesses.cluster for one in group)
        ]

    @cached_property
    def one_sided(self) -> list[int]:
        """How many individuals have only photos of the left flank, and only of the right."""
        owner = self.catalogue.owner
        seen = set(zip(owner.values(), map(self.records.flank_of, owner), strict=True))
        kinds = Counter(one for one, _ in seen)
        sides = Counter(side for one, side in seen if kinds[one] == 1)
        return [sides["left"], sides["right"]]

    def census(self) -> dict[str, int]:
        """The catalogue's individuals, and those that the unnamed photos add to them."""
        catalogue, guesses = self.catalogue, self.guesses
        gallery = guesses.matching.gallery if guesses.matching else {}
        everyone = catalogue.individuals
        # The matcher's new animals include those that have since been named or found unusable.
        owners = filter(None, {catalogue.owner.get(photo) for photo in guesses.cluster})
        founded = {one for one in owners if one.photos.isdisjoint(gallery)}
        touched = {guesses.cluster[one] for one in catalogue.unusable & guesses.cluster.keys()}
        unusable = sum(
            catalogue.unusable.issuperset(guesses.members[cluster])
            for cluster in touched - guesses.known.keys()
        )
        waiting = len(self.groups) - len(self.unmatched)
        low, more, high = (min(max(n - len(founded) - unusable, 0), waiting) for n in guesses.new)

        # An individual with no picture may be any of the animals that seem new.
        seen = {*gallery, *guesses.cluster}
        hidden = sum(one.photos.isdisjoint(seen) for one in everyone)
        share_seen_again = (len(guesses.known) + 1) / (len(everyone) - hidden + 2)
        low, more = max(low - hidden, 0), max(more - round(hidden * share_seen_again), 0)
        chances = [one.candidates[0].probability or 0 for one in self.pair_questions]
        return {
            "individuals": len(everyone) + more - sum(chance >= LIKELY for chance in chances),
            "low": len(everyone) - min(self.one_sided) + low - len(chances),
            "high": len(everyone) + high + len(self.unmatched),
            "confirmed": len(everyone),
        }
