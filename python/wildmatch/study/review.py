"""What is left to decide in a study, and what the matcher guesses meanwhile."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos
from wildmatch.openset.identify_photos import identify
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.paper.clustering import KNOWN
from wildmatch.study import gallery_names
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.records import Records

_WORTH_ASKING, _MOST_EACH, _LOOKALIKES = 0.05, 3, 50

LIKELY = 0.5
_CANDIDATES = 5


class Matching:
    """A run of `identify`, whose ids are the study's photos and whose names are its individuals."""

    def __init__(self, name: str, result: IdentifyResult) -> None:
        self.name, self.result = name, result
        self.queries = [int(one) for one in result.queries.table["id"]]
        known = result.gallery.table[["id", "identity"]].to_numpy(int)
        self.gallery: dict[int, int] = dict(known.tolist())
        photos, parts = np.array([*self.queries, *self.gallery]), result._parts
        ends = np.hstack([photos[part.rows[part.case.evidence.pairs]] for part in parts])
        strengths = np.concatenate([part.case.evidence.strengths for part in parts])
        # Each pair stands both ways, in order of its first photo.
        ends, strengths = np.hstack([ends, ends[::-1]]), np.tile(strengths, 2)
        order = np.lexsort((-strengths, ends[0]))
        self._pairs, self._strengths = np.ascontiguousarray(ends[:, order]), strengths[order]

    def alike(self, photos: Sequence[int]) -> list[tuple[int, int]]:
        """Pairs of one of these photos and any other. Those that match best come first."""
        own = self._pairs[0]
        spans = zip(own.searchsorted(photos), own.searchsorted(photos, "right"), strict=True)
        rows = np.concatenate([np.arange(*span) for span in spans])
        rows = rows[np.argsort(-self._strengths[rows], kind="stable")]
        return list(zip(*self._pairs[:, rows].tolist(), strict=True))


class Briefing(NamedTuple):
    """The decisions, in the terms of a run."""

    answers: pd.DataFrame
    new: list[int]  # A query of each individual that the run's gallery lacks.


def briefing(records: Records, matching: Matching) -> Briefing:
    catalogue, queries = records.catalogue, set(matching.queries)
    anchors: dict[Individual | None, int] = {}
    for photo, individual in matching.gallery.items():
        if catalogue.owner.get(photo) is (one := catalogue.now(individual)):
            anchors.setdefault(one, photo)
    in_gallery, rows = set(anchors), []
    for photo in matching.queries:
        if (owner := catalogue.owner.get(photo)) and anchors.setdefault(owner, photo) != photo:
            rows.append((photo, anchors[owner], "yes"))
    groups = records.groups
    for photo in sorted(
        (queries & groups.keys() & catalogue.regrouped.keys()) - catalogue.disputes.keys()
    ):
        if photo != (first := next(one for one in groups[photo] if one in queries)):
            rows.append((photo, first, "yes"))

    for word, pairs in (("no", catalogue.different), ("unsure", catalogue.unsure)):
        for photo in sorted(queries & pairs.keys() & groups.keys()):
            for other in (
                () if photo in catalogue.disputes else sorted(pairs[photo] - {*groups[photo]})
            ):
                stand_in = other if other in queries else anchors.get(catalogue.owner.get(other))
                rows += [] if stand_in is None else [(photo, stand_in, word)]
    answers = pd.DataFrame(rows, columns=["query_id", "other_id", "same"]).astype(str)
    return Briefing(answers, [photo for one, photo in anchors.items() if one not in in_gallery])


@dataclass(frozen=True)
class Outlook:
    """It may lag behind the log, so its readers check it against the catalogue."""

    decisions: int = 0  # How many it knows of.
    matching: Matching | None = None
    cluster: dict[int, int] = field(default_factory=dict)  # By photo.
    members: dict[int, list[int]] = field(default_factory=dict)  # By cluster.
    known: dict[int, int] = field(default_factory=dict)  # A cluster's individual in the gallery.
    certainty: dict[int, float] = field(default_factory=dict)  # That a photo is in its cluster.
    # By photo: its likeliest individual in the gallery, and the chance of that.
    likeliest: dict[int, tuple[int, float]] = field(default_factory=dict)
    questions: list[tuple[int, int]] = field(default_factory=list)
    chances: dict[int, dict[int, float]] = field(default_factory=dict)  # Of those, both ways.
    # The fewest, the likeliest number and the most of the queries' animals that the gallery lacks.
    new: tuple[int, ...] = (0, 0, 0)

    @staticmethod
    def of(matching: Matching, told: Briefing, decisions: int) -> "Outlook":
        result = matching.result.answered(told.answers, new=list(map(str, told.new)))
        frame, members = result.to_frame(), defaultdict(list)
        cluster = dict(zip(matching.queries, result._clusters.tolist(), strict=True))
        for photo, number in cluster.items():
            members[number].append(photo)
        known = frame[frame["status"] == KNOWN][["query_id", "identity"]].to_numpy(int).tolist()
        candidates = zip(
            matching.queries, frame["candidate"], frame["probability"].tolist(), strict=True
        )
        asked = result.questions[["query_id", "other_id"]].to_numpy(int).tolist()
        chances: dict[int, dict[int, float]] = defaultdict(dict)
        for (photo, other), chance in zip(
            asked, result.questions["probability"].tolist(), strict=True
        ):
            chances[photo][other] = chances[other][photo] = chance
        return Outlook(
            decisions,
            matching,
            cluster,
            dict(members),
            {cluster[photo]: individual for photo, individual in known},
            dict(zip(matching.queries, frame["score"].tolist(), strict=True)),
            {photo: (int(one), chance) for photo, one, chance in candidates if one},
            asked,
            dict(chances),
            tuple(result.census[key] for key in ("new_low", "new", "new_high")),
        )


class Likeness(NamedTuple):
    photo: int
    other: int
    probability: float


def likely_pairs(arrived: Photos, others: Photos, **options: Any) -> list[Likeness]:
    """A pair of photos for each likely pair of individuals, the likeliest first."""
    table, keys = arrived.table, ["own", "identity"]
    queries = replace(arrived, table=table.assign(encounter=table["identity"], identity=""))
    result, owner = identify(others, queries, by="encounter", **options), table.set_index("id")
    named = result.to_frame()
    named = named.assign(identity=named["candidate"])
    asked = result.questions.rename(columns={"other_identity": "identity"})
    pairs, matches = (
        one.assign(own=one["query_id"].map(owner["identity"]))
        for one in (pd.concat([named, asked]), result.matches.to_frame(_LOOKALIKES))
    )
    pairs = pairs[(pairs["identity"] != "") & (pairs["probability"] >= _WORTH_ASKING)]
    pairs = pairs.sort_values("probability", ascending=False, kind="stable").drop_duplicates(keys)
    clearest = matches.sort_values(["probability", "score"], ascending=False).drop_duplicates(keys)
    shown = clearest.set_index(keys)[["query_id", "candidate_id"]].apply(tuple, axis=1).to_dict()
    any_of = others.table.groupby("identity")["id"].first()
    return [
        Likeness._make([*map(int, shown.get((own, name), (photo, any_of[name]))), round(chance, 3)])
        for own, name, photo, chance in pairs.groupby("own")
        .head(_MOST_EACH)[[*keys, "query_id", "probability"]]
        .itertuples(index=False)
    ]


class Candidate(NamedTuple):
    photo: int  # The photo in question that fits it best,
    other: int  # and its own.
    probability: float | None


class Question(NamedTuple):
    photos: list[int]
    candidates: list[Candidate]  # The first is asked about. There may be none.


class Review:
    def __init__(self, records: Records, outlook: Outlook, alike: Sequence[Likeness] = ()) -> None:
        """`alike` are the likely pairs among individuals that were named apart."""
        self._alike = alike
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
        # What is disputed is asked again, whatever was said of it.
        is_disputed, one = photos[0] in catalogue.disputes, catalogue.owner.get(other)
        said = [records.rows.beside]
        said += [] if is_disputed else [catalogue.different, *[catalogue.unsure] * (not again)]
        if any(one in theirs for pairs in said for photo in photos for one in pairs.get(photo, ())):
            return False
        if one and not is_disputed and self._rejects(photos, one):
            return False
        own, kind = (
            gallery_names.Individual(*records.kind_of(photo), "") for photo in (photos[0], other)
        )
        return own.is_of_kind(kind)

    def _rejects(self, photos: list[int], one: Individual) -> bool:
        return bool(self.catalogue.rejected) and any(self.records.rules_out(n, one) for n in photos)

    def question(self, photo: int, other: int | None = None, again: bool = False) -> Question:
        """About this photo's group: whether it is `other`, or else its likeliest candidate."""
        photos, matching = self.group_of[photo], self.outlook.matching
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
            if (animal := id(self.animal(theirs))) not in seen and self.could_be(
                photos, theirs, again
            ):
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
        """Disagreements, then those that settle the most. Then each guess, animal by animal."""
        clusters = self.outlook.cluster
        asked = {self.group_of[photo][0] for photo in self.catalogue.disputes}
        yield from map(self.question, sorted(asked))
        yield from self.pair_questions
        for pair in self.outlook.questions:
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
        given, cluster = self._given_guess(photos), self.outlook.cluster.get(photos[0])
        for one in (given, self._individuals_of_clusters.get(cluster)):
            if one and one.photos and self.could_be(photos, next(iter(one.photos)), again=True):
                return one
        if given and given.is_dormant and not self._rejects(photos, given):
            return given.name
        if not any(photo in self.outlook.cluster for photo in photos):
            return ""
        first = photos[0] if cluster is None else self.outlook.members[cluster][0]
        return f"new-{first if first in self.group_of else photos[0]}"

    def guessed_as(self, one: Individual) -> list[list[int]]:
        """The groups. Only those that could be are looked at closely, since there are many."""
        clusters, of_photo = self._individuals_of_clusters, self.outlook.cluster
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

        # An individual with no picture may be any of the animals that seem new.
        seen = {*gallery, *outlook.cluster}
        hidden = sum(one.photos.isdisjoint(seen) for one in everyone)
        share_seen_again = (len(outlook.known) + 1) / (len(everyone) - hidden + 2)
        low, more = max(low - hidden, 0), max(more - round(hidden * share_seen_again), 0)
        chances = [one.candidates[0].probability or 0 for one in self.pair_questions]
        return {
            "individuals": len(everyone) + more - sum(chance >= LIKELY for chance in chances),
            "low": len(everyone) - min(self.one_sided) + low - len(chances),
            "high": len(everyone) + high + len(self.unmatched),
            "confirmed": len(everyone),
        }
