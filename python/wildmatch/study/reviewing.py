"""What is left to decide, and the guesses meanwhile. It is quick to make after each decision."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from wildmatch.catalogue import roll
from wildmatch.data.study.catalogue import Individual
from wildmatch.data.study.records import Records
from wildmatch.study.outlook import Outlook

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
    def __init__(self, records: Records, outlook: Outlook) -> None:
        self.records, self.catalogue, self.outlook = records, records.catalogue, outlook
        self.group_of = records.groups
        self.groups = [group for photo, group in self.group_of.items() if photo == group[0]]

    def animal(self, photo: int) -> Collection[int]:
        """All the photos that are known to show it. None if the photo is not in use."""
        one = self.catalogue.owner.get(photo)
        return one.photos if one else self.group_of.get(photo, ())

    def could_be(self, photos: list[int], other: int, again: bool = False) -> bool:
        """Whether it is still worth asking. With `again`, an earlier "unsure" does not count."""
        records, catalogue, theirs = self.records, self.catalogue, self.animal(other)
        if not theirs or photos[0] in theirs:
            return False
        said = [catalogue.different, records.beside, *[catalogue.unsure] * (not again)]
        if any(one in theirs for pairs in said for photo in photos for one in pairs.get(photo, ())):
            return False
        if (one := catalogue.owner.get(other)) and self._rejects(photos, one.name, *one.aliases):
            return False
        own, kind = (roll.Individual(*records.kind_of(photo), "") for photo in (photos[0], other))
        return own.is_of_kind(kind)

    def _rejects(self, photos: list[int], *names: str) -> bool:
        rejected, given = self.catalogue.rejected, self.records.given
        return bool(rejected) and any(
            not rejected.get(given[photo].content, set()).isdisjoint(names) for photo in photos
        )

    def question(self, photo: int, other: int | None = None, again: bool = False) -> Question:
        """About this photo's group: whether it is `other`, or else its likeliest candidate."""
        photos, matching = self.group_of[photo], self.outlook.matching
        pairs = matching.alike(photos) if matching else []
        if isinstance(guess := self.guess(photos), Individual):
            best = (pair for pair in pairs if pair[1] in guess.photos)
            pairs.insert(0, next(best, (photos[0], min(guess.photos))))
        if other is not None:
            pairs.insert(0, (photo, other))
        candidates: list[Candidate] = []
        seen: set[int] = set()
        for own, theirs in pairs:
            if (animal := id(self.animal(theirs))) not in seen and self.could_be(
                photos, theirs, again
            ):
                candidates.append(Candidate(own, theirs, self._chance(photos, theirs)))
            seen.add(animal)
            if len(candidates) == _CANDIDATES:
                break
        candidates.sort(key=lambda one: (one.other != other, -(one.probability or 0)))
        return Question(photos, candidates)

    def _chance(self, photos: list[int], other: int) -> float | None:
        """That they are one animal. None where the outlook does not think it worth a figure."""
        outlook, theirs = self.outlook, self.animal(other)
        asked = (pair for photo in photos for pair in outlook.chances.get(photo, {}).items())
        chances = [chance for one, chance in asked if one in theirs]
        for photo in photos if not chances else ():
            individual, chance = outlook.likeliest.get(photo, (0, 0))
            if individual and other in self.catalogue.now(individual).photos:
                chances.append(chance)
            elif outlook.cluster.get(photo, -1) == outlook.cluster.get(other):
                chances.append(min(outlook.certainty[photo], outlook.certainty[other]))
        return max(chances, default=None)

    def questions(self) -> Iterator[Question]:
        """Those that settle the most come first. Then each guess is confirmed, animal by animal."""
        asked, clusters = set(), self.outlook.cluster
        for pair in self.outlook.questions:
            photo, other = pair if pair[0] in self.group_of else pair[::-1]
            if photo in self.group_of and self.could_be(self.group_of[photo], other):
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
        """An individual of the catalogue, or a name for an animal that seems new."""
        given, cluster = self._given_guesses.get(photos[0], ""), self.outlook.cluster.get(photos[0])
        for one in (self._by_name.get(given), self._individuals_of_clusters.get(cluster)):
            if one and one.photos and self.could_be(photos, next(iter(one.photos)), again=True):
                return one
        if given and given not in self._by_name and not self._rejects(photos, given):
            return given
        first = photos[0] if cluster is None else self.outlook.members[cluster][0]
        return f"new-{first if first in self.group_of else photos[0]}"

    def guessed_as(self, one: Individual) -> list[list[int]]:
        """The groups. Only those that could be are looked at closely, since there are many."""
        names, clusters, given = (
            {one.name, *one.aliases},
            self._individuals_of_clusters,
            self._given_guesses,
        )
        return [
            group
            for group in self.groups
            if (
                clusters.get(self.outlook.cluster.get(group[0])) is one
                or given.get(group[0]) in names
            )
            and self.guess(group) is one
        ]

    @cached_property
    def _given_guesses(self) -> dict[int, str]:
        guesses = self.records.photos["guess"]
        return guesses[guesses != ""].to_dict()

    @cached_property
    def _by_name(self) -> dict[str, Individual]:
        everyone = self.catalogue.individuals if self._given_guesses else []
        formers = {name: one for one in everyone for name in one.aliases}
        return formers | {one.name: one for one in everyone}

    @cached_property
    def _individuals_of_clusters(self) -> dict[int | None, Individual]:
        catalogue, cluster = self.catalogue, self.outlook.cluster
        named: dict[Any, Any] = {
            cluster[photo]: catalogue.owner[photo]
            for photo in cluster.keys() & catalogue.owner.keys()
        }
        return named | {key: catalogue.now(one) for key, one in self.outlook.known.items()}

    @cached_property
    def unmatched(self) -> list[list[int]]:
        """The groups that the last matching did not ask about."""
        return [
            group for group in self.groups if not any(one in self.outlook.cluster for one in group)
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
        catalogue, outlook = self.catalogue, self.outlook
        gallery = outlook.matching.gallery if outlook.matching else {}
        everyone = catalogue.individuals
        # The outlook's new animals include those that have since been named or found unusable.
        founded = {
            one
            for one in {catalogue.owner.get(photo) for photo in outlook.cluster} - {None}
            if one and one.photos.isdisjoint(gallery)
        }
        unusable = sum(
            catalogue.unusable.issuperset(outlook.members[key])
            for key in {outlook.cluster.get(photo) for photo in catalogue.unusable}
            - {None, *outlook.known}
            if key is not None
        )
        waiting = len(self.groups) - len(self.unmatched)
        low, more, high = (min(max(n - len(founded) - unusable, 0), waiting) for n in outlook.new)
        return {
            "individuals": len(everyone) + more,
            "low": len(everyone) - min(self.one_sided) + low,
            "high": len(everyone) + high + len(self.unmatched),
            "confirmed": len(everyone),
        }
