"""Who is who, as it follows from a study's decisions. Photos are their numbers."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import mode
from typing import Any

from wildmatch.study.store.individuals import BLANKS, Individual
from wildmatch.study.store.log import Claims, Decision, Log
from wildmatch.study.store.photo_rows import PhotoRows

UNUSABLE = "unusable"
Verdict = int | str | None  # An individual's number, `UNUSABLE`, or None for no name.
_Details = Mapping[str, Any]


class Catalogue:
    """It holds what people said. A photo on which two copies disagree has no name."""

    def __init__(self, log: Log, rows: PhotoRows) -> None:
        self._log, self._rows = log, rows
        self.entered: dict[int, Individual] = {}
        self.owner: dict[int, Individual] = {}
        self.unusable: set[int] = set()
        # The individual that a photo was given to, before any merge, in the order of naming.
        self.given_to: dict[int, int] = {}
        self.listed: dict[int, int] = {}  # The same, by a sheet.
        self.guessed: dict[int, int] = {}  # A sheet's unconfirmed name for a photo.
        self.in_frame: dict[int, list[int]] = {}  # Its names for a frame of several animals.
        # The decision that last put a photo with some others, or took it out of its encounter.
        self.regrouped: dict[int, int] = {}
        self.different: dict[int, set[int]] = defaultdict(set)
        self.unsure: dict[int, set[int]] = defaultdict(set)
        # By photo, how many groups it was last shown with that were not all one animal.
        self.mixed: dict[int, int] = {}
        self.rejected: dict[str, set[int]] = defaultdict(set)  # Individuals, by frame.
        self.dismissed: list[_Details] = []
        self.lent: dict[int, str] = {}  # By photo, the colleague who was given it to review.
        # By a decision's id, two sets of individuals that were named with no sight of each other.
        self.strangers: dict[str, tuple[list[int], list[int]]] = {}
        self.doubts: list[tuple[int, int]] = []  # Individuals that a copy or a sheet took for one.
        # Photos, each with the individuals and the unnamed photos that it was said to be.
        self.disputes: dict[int, list[Individual | int]] = {}
        self.verdicts, self.claims = Claims(log), Claims(log)  # By photo; by individual and detail.
        self._denials: list[tuple[Decision, int, int]] = []
        self._withheld: dict[int, Verdict] = {}

        self._enter(log.entries())
        standing = list(log.standing())
        opposed = self._opposed_merges(standing) if log.has_branches else set()
        for decision in standing:
            if decision.id not in opposed:
                self._apply(decision)
        self._put((self.owner.keys() | self.unusable) - rows.photos.keys(), None)
        self._withhold_disputed()

    @property
    def individuals(self) -> list[Individual]:
        return [one for one in self.entered.values() if one.photos]

    def now(self, individual: int) -> Individual:
        """What it has been merged into, or else itself."""
        one = self.entered[individual]
        while one.merged_into:
            one = one.merged_into
        return one

    def may_be_one(self, one: Individual, other: Individual) -> bool:
        """Whether a question may join them. Otherwise people have told them apart."""
        sides = [*self.strangers.values(), *(([a], [b]) for a, b in self.doubts)]
        first, second = ({whole.id, *(n.id for n in whole.all_parts())} for whole in (one, other))
        return one is not other and any(
            not (first.isdisjoint(own) or second.isdisjoint(theirs))
            for pair in sides
            for own, theirs in (pair, pair[::-1])
        )

    def heirs(self, moves: Mapping[int, int]) -> list[dict[str, int]]:
        """One that loses its last photos leaves its notes to the one that gets most of them.

        `moves` has the individual that each photo goes to.
        """
        gaining = {self.now(one) if one in self.entered else None for one in moves.values()}
        losing = dict.fromkeys(self.owner[photo] for photo in moves if photo in self.owner)
        return [
            {"individual": one.id, "into": mode(moves[photo] for photo in sorted(one.photos))}
            for one in losing
            if one not in gaining and one.photos <= moves.keys()
        ]

    def left_behind(self, moves: Mapping[int, int]) -> list[dict[str, list[int]]]:
        """If all that sheets gave to a name goes to one other, the rest may be that animal too."""
        goes_to: dict[int, set[int | None]] = defaultdict(set)
        for photo, one in self.listed.items():
            if self.owner.get(photo) is self.now(one):
                goes_to[one].add(moves.get(photo))
        return [
            {"individuals": [one, other]}
            for one, others in goes_to.items()
            if len(others) == 1 and (other := others.pop()) and self.now(one).photos - moves.keys()
        ]

    def apply(self, decision: Decision) -> None:
        """Each kind of decision is carried out by the method `_on_` and its action."""
        for photo, verdict in self._withheld.items():
            self._put([photo], verdict)
        self._enter(decision.details.get("entered", ()))
        self._apply(decision)
        self._withhold_disputed()

    def _enter(self, entries: Iterable[_Details]) -> None:
        for one in entries:
            if (number := one["individual"]) not in self.entered:
                own = {name: one[name] for name in BLANKS if name in one}
                kind = one["name"], one["species"], one["dataset"]
                self.entered[number] = Individual(number, *kind, own, dict(own))

    def _apply(self, decision: Decision) -> None:
        self._deciding, details = decision, decision.details
        # Any decision on a group of photos may leave some of them out, or end a dispute.
        if "left_out" in details:
            self.regrouped.update(dict.fromkeys(details["left_out"], -decision.id))
        if "released" in details:
            self._decide(details["released"], None)
        if handler := getattr(self, f"_on_{decision.action}", None):
            handler(details)
        for one in details.get("heirs", ()):
            old, new = self.entered[one["individual"]], self.now(one["into"])
            if old is not new and not old.merged_into and new not in old.all_parts():
                old.leave_to(new)
        self.doubts += [tuple(pair["individuals"]) for pair in details.get("namesakes", ())]
        if "strangers" in details:
            arrived, others = (side["individuals"] for side in details["strangers"])
            self.strangers[decision.uid] = arrived, others

    def _decide(self, photos: Sequence[int], verdict: Verdict) -> None:
        self._put(photos, verdict)
        if self._log.has_branches:
            for photo in photos:
                self.verdicts.make(self._deciding, photo, verdict)
        if isinstance(verdict, int) and photos:
            for photo in self.given_to.keys() & photos:
                del self.given_to[photo]
            self.given_to.update(dict.fromkeys(photos, verdict))
            self.now(verdict).leave_to(None)

    def _put(self, photos: Collection[int], verdict: Verdict) -> None:
        for photo in self.owner.keys() & photos:
            self.owner.pop(photo).photos.remove(photo)
        self.unusable.difference_update(photos)
        if isinstance(verdict, int):
            (one := self.now(verdict)).photos.update(photos)
            self.owner.update(dict.fromkeys(photos, one))
        elif verdict:
            self.unusable.update(photos)

    def _on_add(self, details: _Details) -> None:
        for one in details.get("names", ()):
            self._decide(one["photos"], one["individual"])
            self.listed.update(dict.fromkeys(one["photos"], one["individual"]))
        for one in details.get("guessed", ()):
            self.guessed.update(dict.fromkeys(one["photos"], one["individual"]))
        in_frame = defaultdict(list)
        for one in details.get("in_frame", ()):
            for photo in one["photos"]:
                in_frame[photo].append(one["individual"])
        self.in_frame |= in_frame
        for one in details.get("rejected", ()):
            self.rejected[one["frame"]].add(one["individual"])
        for one in details.get("described", ()):
            self._on_describe(one)
            self.entered[one["individual"]].listed |= one["changes"]
        self._on_correct(details)

    _on_revise = _on_add

    def _on_correct(self, details: _Details) -> None:
        for one in details.get("kinds", ()):
            self.entered[one["individual"]].species = one["species"]

    def _on_name(self, details: _Details) -> None:
        self._decide(details["photos"], details["individual"])

    def _on_unname(self, details: _Details) -> None:
        self._decide(details["photos"], None)
        self.regrouped.update(dict.fromkeys(details["photos"], self._deciding.id))
        if details["other"] is not None:
            self._on_different(details)

    def _on_same(self, details: _Details) -> None:
        joined = *details["photos"], *details["others"]
        self.regrouped.update(dict.fromkeys(joined, self._deciding.id))

    def _on_different(self, details: _Details) -> None:
        photos, other = details["photos"], details["other"]
        _link(self.different, photos, other)
        if self._log.has_branches:
            self._denials += [(self._deciding, photo, other) for photo in photos]

    def _on_mixed(self, details: _Details) -> None:
        self.mixed.update(dict.fromkeys(details["photos"], details["groups"]))

    def _on_unsure(self, details: _Details) -> None:
        _link(self.unsure, details["photos"], details["other"] or details["photos"][0])

    def _on_unusable(self, details: _Details) -> None:
        self._decide(details["photos"], UNUSABLE)

    def _on_rename(self, details: _Details) -> None:
        one = self.entered[details["individual"]]
        # A name that came with a merge goes back to its owner when that is undone.
        if {part.id for part in one.all_parts()}.issuperset(details.get("individuals", ())):
            self.claims.make(self._deciding, (one.id, "name"), details["name"])
            one.rename(details["name"])

    def _on_describe(self, details: _Details) -> None:
        for share in details.get("shares", [details]):
            self.entered[share["individual"]].put(share["changes"])
        if "individuals" in details:
            one = self.entered[details["individual"]]
            one.put_jointly(details["changes"], set(details["individuals"]))
        for name, value in details["changes"].items():
            self.claims.make(self._deciding, (details["individual"], name), value)

    def _on_settle(self, details: _Details) -> None:
        for one in details["described"]:
            self._on_describe(one)
        for one in details["renamed"]:
            self._on_rename(one)

    def _on_merge(self, details: _Details) -> None:
        old, new = self.now(details["individual"]), self.now(details["into"])
        if old is new:
            return
        thing = details["individual"], "merge"
        if self.claims.rivals_of(self._deciding, thing):
            self.doubts.append((old.id, new.id))  # Each copy took it for another animal.
            return
        self.claims.make(self._deciding, thing, None)
        self.owner.update(dict.fromkeys(old.photos, new))
        old.merge_into(new)

    def _on_dismiss(self, details: _Details) -> None:
        self.dismissed.append(details)

    def _on_share(self, details: _Details) -> None:
        if not details["is_blind"]:
            self.lent.update(dict.fromkeys(details["lent"], details["to"]))

    def _on_sync(self, details: _Details) -> None:
        for twins in details["agreed"]:
            self._on_merge(twins)
            self.entered[twins["individual"]].lends_name = False
        for change in details["renamed"]:
            if (one := self.entered[change["individual"]]).name == change["was"]:
                one.name = change["name"]

    def _opposed_merges(self, standing: Sequence[Decision]) -> set[int]:
        """A merge in one copy and its denial in another are both set aside, and asked again."""
        denials, opposed = defaultdict(list), set()
        for one in standing:
            if one.action == "different" and "individuals" in one.details:
                denials[frozenset(one.details["individuals"])].append(one)
        for merge in (one for one in standing if one.action == "merge"):
            pair = merge.details["individual"], merge.details["into"]
            for denial in denials[frozenset(pair)]:
                if self._log.are_unaware(merge, denial):
                    opposed |= {merge.id, denial.id}
                    self.doubts.append(pair)
        return opposed

    def _withhold_disputed(self) -> None:
        if not self._log.has_branches:
            return
        disputes: dict[int, list[Individual | int]] = defaultdict(list)
        for photo, claims in self.verdicts.contested().items():
            said = [self.now(one) if isinstance(one, int) else one for _, one in claims]
            if len(set(said)) > 1:
                disputes[photo] += [one for one in said if isinstance(one, Individual)]
        for denial, photo, other in self._denials:
            disputed = self._joined_despite(denial, photo, other)
            if disputed is not None:
                rest = other if disputed == photo else photo
                disputes[disputed].append(self.owner.get(rest, rest))
        for photo in filter(self.owner.__contains__, self._rows.beside):
            for other in self._rows.beside[photo] & self.owner[photo].photos:
                if (
                    self._joined_despite(self.verdicts.on(other)[-1].decision, photo, other)
                    == photo
                ):
                    disputes[photo].append(self.owner[photo])
        self.disputes = {
            photo: said for photo, said in disputes.items() if photo in self._rows.photos
        }
        self._withheld = {
            photo: self.owner[photo].id if photo in self.owner else UNUSABLE
            for photo in self.disputes
            if photo in self.owner or photo in self.unusable
        }
        self._put(self._withheld, None)

    def _joined_despite(self, denial: Decision, *pair: int) -> int | None:
        """Which of two photos was put with the other by someone who did not know of the denial."""
        owners, joins = (list(map(held.get, pair)) for held in (self.owner, self.regrouped))
        if owners[0] and owners[0] is owners[1]:
            for photo in pair:
                if self._log.are_unaware(self.verdicts.on(photo)[-1].decision, denial):
                    return photo
        elif not any(owners) and joins[0] == joins[1] and joins[0] in self._log.numbered:
            joining = self._log.numbered[joins[0]]
            if joining.action == "same" and self._log.are_unaware(joining, denial):
                return pair[0]
        return None


def by_individual(photos: Mapping[int, list[int]]) -> list[dict[str, Any]]:
    """As a decision holds the photos of each."""
    return [{"individual": one, "photos": own} for one, own in photos.items()]


def _link(pairs: dict[int, set[int]], photos: Sequence[int], other: int) -> None:
    pairs[other].update(photos)
    for photo in photos:
        pairs[photo].add(other)
