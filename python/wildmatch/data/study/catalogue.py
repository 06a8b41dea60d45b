"""The catalogue that follows from a study's decisions, taken in order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BETWEEN_ALIASES = " | "  # In a table's column `alias`.


class Decision(NamedTuple):
    id: int
    time: str
    who: str
    action: str  # "undo", or a method of `Catalogue` without its `_on_`.
    details: dict[str, Any]  # That method's arguments, and what else a history shows.


@dataclass(eq=False)
class Individual:
    """It is in the catalogue for as long as it has photos."""

    id: int
    name: str
    species: str
    dataset: str
    aliases: list[str]
    sex: str
    notes: str
    photos: set[int] = field(default_factory=set)
    merged_into: "Individual | None" = None

    def also_called(self, names: Iterable[str]) -> None:
        self.aliases = [one for one in dict.fromkeys([*self.aliases, *names]) if one != self.name]


def undone_in(decisions: Sequence[Decision]) -> set[int]:
    """An undo can itself be undone."""
    undone: set[int] = set()
    for one in reversed(decisions):
        if one.action == "undo" and one.id not in undone:
            undone.add(one.details["decision"])
    return undone


class Catalogue:
    """Photos are their numbers. It holds what people said, and no guess."""

    def __init__(
        self, entered: Iterable[Individual], decisions: Sequence[Decision], gone: set[int]
    ) -> None:
        """`gone` are the photos of an `add` that was undone."""
        self.entered = {one.id: one for one in entered}
        self.undone = undone_in(decisions)
        self.owner: dict[int, Individual] = {}
        # The individual that a photo was given to, before any merge.
        self.given_to: dict[int, int] = {}
        # The decision that last put a photo with some others, or took it out of its encounter.
        self.regrouped: dict[int, int] = {}
        self.different: dict[int, set[int]] = defaultdict(set)
        self.unsure: dict[int, set[int]] = defaultdict(set)
        self.rejected: dict[str, set[str]] = defaultdict(set)  # Names, by a file's content.
        self.unusable: set[int] = set()
        self.touched: set[int] = set()  # Photos that were ever given a name or a verdict.
        self.boxes: dict[int, str] = {}
        self.flanks: dict[int, str] = {}
        self.dismissed: set[str] = set()
        for decision in decisions:
            if decision.action != "undo" and decision.id not in self.undone:
                self.apply(decision)
        self._release(list(gone))

    @property
    def individuals(self) -> list[Individual]:
        return [one for one in self.entered.values() if one.photos]

    def now(self, individual: int) -> Individual:
        """What it has been merged into, or else itself."""
        one = self.entered[individual]
        while one.merged_into:
            one = one.merged_into
        return one

    def apply(self, decision: Decision) -> None:
        details = dict(decision.details)
        # Any decision on a group of photos may leave some of them out.
        self.regrouped.update(dict.fromkeys(details.pop("left_out", ()), -decision.id))
        self._deciding = decision.id
        getattr(self, f"_on_{decision.action}")(**details)

    def _release(self, photos: Sequence[int]) -> None:
        for photo in photos:
            if before := self.owner.pop(photo, None):
                before.photos.remove(photo)
        self.unusable.difference_update(photos)
        self.touched.update(photos)

    def _on_add(
        self, names: Mapping[str, list[int]], rejected: Sequence[Sequence[str]], **_: Any
    ) -> None:
        for individual, photos in names.items():
            self._on_name(photos, int(individual))
        for content, name in rejected:
            self.rejected[content].add(name)

    def _on_name(self, photos: Sequence[int], individual: int, **_: Any) -> None:
        self._release(photos)
        one = self.now(individual)
        one.photos.update(photos)
        self.owner.update(dict.fromkeys(photos, one))
        self.given_to.update(dict.fromkeys(photos, individual))

    def _on_unname(self, photos: Sequence[int], other: int | None) -> None:
        self._release(photos)
        self.regrouped.update(dict.fromkeys(photos, self._deciding))
        if other is not None:
            self._on_different(photos, other)

    def _on_same(self, photos: Sequence[int], others: Sequence[int], **_: Any) -> None:
        self.regrouped.update(dict.fromkeys([*photos, *others], self._deciding))

    def _on_different(self, photos: Sequence[int], other: int) -> None:
        _pair_up(self.different, photos, other)

    def _on_unsure(self, photos: Sequence[int], other: int | None) -> None:
        _pair_up(self.unsure, photos, photos[0] if other is None else other)

    def _on_unusable(self, photos: Sequence[int]) -> None:
        self._release(photos)
        self.unusable.update(photos)

    def _on_rename(self, individual: int, name: str, **_: Any) -> None:
        one = self.now(individual)
        former, one.name = one.name, name
        one.also_called([former])

    def _on_describe(self, individual: int, **fields: Any) -> None:
        vars(self.now(individual)).update(fields)

    def _on_merge(self, individual: int, into: int, **_: Any) -> None:
        old, new = self.now(individual), self.now(into)
        if old is new:
            return
        self.owner.update(dict.fromkeys(old.photos, new))
        new.photos |= old.photos
        old.photos, old.merged_into = set(), new
        new.also_called([old.name, *old.aliases])
        new.notes = "\n".join(dict.fromkeys(filter(None, [new.notes, old.notes])))
        for name in ("sex", "species", "dataset"):
            setattr(new, name, getattr(new, name) or getattr(old, name))

    def _on_box(self, photos: Sequence[int], bbox: str) -> None:
        self.boxes.update(dict.fromkeys(photos, bbox))

    def _on_flank(self, photos: Sequence[int], flank: str) -> None:
        self.flanks.update(dict.fromkeys(photos, flank))

    def _on_dismiss(self, finding: str, **_: Any) -> None:
        self.dismissed.add(finding)


def _pair_up(pairs: dict[int, set[int]], photos: Sequence[int], other: int) -> None:
    pairs[other].update(photos)
    for photo in photos:
        pairs[photo].add(other)
