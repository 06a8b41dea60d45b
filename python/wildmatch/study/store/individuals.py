"""An individual, and what is said of it. Each keeps its own through a merge, for the undo."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

BETWEEN_ALIASES = " | "  # In a table's column `alias`.
BLANKS: Mapping[str, Any] = {
    "aliases": [],
    "mother": None,
    **dict.fromkeys(["sex", "notes", "age_class", "born", "died"], ""),
}
_REWORDED = 0.8  # The least likeness of a line of notes and a correction of it.


class FullName(NamedTuple):
    """One name is several animals if several data sets or species use it."""

    dataset: str
    species: str
    identity: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))

    def is_of_kind(self, other: "FullName") -> bool:
        """A blank could be any."""
        pairs = (self.dataset, other.dataset), (self.species.casefold(), other.species.casefold())
        return all(own == theirs or not own or not theirs for own, theirs in pairs)

    def leaves_out_part_of(self, other: "FullName") -> bool:
        """As `1` does of `zebra/1`."""
        return self != other and all(own in ("", its) for own, its in zip(self, other, strict=True))


ANYONE = FullName("", "", "")


@dataclass(eq=False)
class Individual:
    """It is in the catalogue for as long as it has photos."""

    id: int
    name: str
    species: str
    dataset: str
    own: dict[str, Any]  # Some of `BLANKS`.
    listed: dict[str, Any]  # What a sheet last said of those.
    photos: set[int] = field(default_factory=set)
    merged_into: "Individual | None" = None
    heir: "Individual | None" = None  # It was given this one's last photos.
    lends_name: bool = True  # As an alias, to the one that it is merged into.
    joined: list["Individual"] = field(default_factory=list)  # By a merge, or as their heir.
    # What was written for this one and its parts together, and the numbers of those parts.
    joint: dict[str, tuple[Any, set[int]]] = field(default_factory=dict)
    alias_order: list[str] = field(
        default_factory=list
    )  # Its aliases, in the order that they came.

    def __post_init__(self) -> None:
        self.first_name = self.name

    @property
    def full_name(self) -> FullName:
        return FullName(self.dataset, self.species, self.name)

    @property
    def aliases(self) -> list[str]:
        return [name for name in self.detail("aliases") if name != self.name]

    @property
    def sex(self) -> str:
        return self.detail("sex")

    @property
    def notes(self) -> str:
        return self.detail("notes")

    @property
    def is_dormant(self) -> bool:
        """It has no photos, and no other animal has taken its place."""
        return not (self.photos or self.merged_into or self.heir)

    def parts(self) -> list["Individual"]:
        """Those that turned out to be this animal."""
        return [one for one in self.joined if not one.photos]

    def all_parts(self) -> Iterator["Individual"]:
        for part in self.parts():
            yield part
            yield from part.all_parts()

    def part_called(self, name: str) -> "Individual":
        """The one that brought this name into a merge, or else itself."""
        for part in self.parts():
            if name.casefold() in map(str.casefold, part.lent("aliases")):
                return part.part_called(name)
        return self

    def number_under(self, name: str) -> int:
        """Photos that get this name go back with the part that had it, if a merge is undone."""
        part = self.part_called(name)
        return (part if part.merged_into else self).id

    def detail(self, name: str) -> Any:
        """Its own, with what its parts add."""
        value = self.own.get(name, BLANKS[name])
        if not self.joined:
            return value
        whole, covered = self.joint.get(name, (value, set()))
        if not covered <= {one.id for one in self.all_parts()}:
            whole, covered = value, set()
        values = [whole, *(one.lent(name) for one in self.parts() if one.id not in covered)]
        if name == "aliases":
            names = dict.fromkeys(alias for aliases in values for alias in aliases)
            return list(dict.fromkeys([*filter(names.__contains__, self.alias_order), *names]))
        if name == "notes":
            return "\n".join(dict.fromkeys(filter(None, values)))
        return next(filter(None, values), BLANKS[name])

    def lent(self, name: str) -> Any:
        """What it adds to that detail of the individual that it is a part of."""
        if name != "aliases":
            return self.detail(name)
        if not self.merged_into:
            return []
        return [self.name, *self.aliases] if self.lends_name else self.aliases

    def merge_into(self, other: "Individual") -> None:
        self.leave_to(None)
        other.leave_to(None)
        self.merged_into = other
        other.joined.append(self)
        other.photos |= self.photos
        other.species, other.dataset = other.species or self.species, other.dataset or self.dataset
        self.photos = set()
        other.alias_order = other.aliases

    def leave_to(self, heir: "Individual | None") -> None:
        if self.heir:
            self.heir.joined.remove(self)
        self.heir = heir
        if heir:
            heir.joined.append(self)

    def rename(self, name: str) -> None:
        former, self.name = self.name, name
        self.own["aliases"] = list(dict.fromkeys([*self.own.get("aliases", []), former]))
        if "aliases" in self.joint:
            whole, covered = self.joint["aliases"]
            self.joint["aliases"] = [*whole, former], covered

    def put(self, changes: Mapping[str, Any]) -> None:
        self.own |= changes
        one: Individual | None = self
        while one:
            for name in changes:
                one.joint.pop(name, None)
            one = one.merged_into or one.heir

    def put_jointly(self, changes: Mapping[str, Any], parts: set[int]) -> None:
        """It holds for as long as these are its parts."""
        self.alias_order = changes.get("aliases", self.alias_order)
        self.joint |= {name: (value, parts) for name, value in changes.items()}

    def described(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The details of a decision that makes these changes to it."""
        details = {
            "individual": self.id,
            "changes": dict(changes),
            "was": {name: self.detail(name) for name in changes},
        }
        if not (parts := list(self.all_parts())):
            return details
        own = {name: value for name, value in changes.items() if value != self.detail(name)}
        shares: dict[Individual, dict[str, Any]] = {self: own}
        if "aliases" in own:
            lent = {name for one in self.parts() for name in one.lent("aliases")}
            lent -= {*self.own.get("aliases", [])}
            own["aliases"] = [name for name in own["aliases"] if name not in lent]
        if "notes" in own:
            for one, notes in _notes_apart(own["notes"], self, parts).items():
                shares.setdefault(one, {})["notes"] = notes
        return details | {
            "individuals": [one.id for one in parts],
            "shares": [{"individual": one.id, "changes": share} for one, share in shares.items()],
        }

    def renamed(self, name: str) -> dict[str, Any]:
        """The details of a decision that renames it. A part's name goes back with that part."""
        details: dict[str, Any] = {"individual": self.id, "name": name, "was": self.name}
        giver = self.part_called(name)
        return details if giver is self else details | {"individuals": [giver.id]}


def _notes_apart(text: str, one: Individual, parts: list[Individual]) -> dict[Individual, str]:
    """Whose each line is. A part keeps what it brought, and gets the corrections of that."""
    authors = {
        line: author
        for author in (*parts, one)
        for line in author.own.get("notes", "").splitlines()
        if line.strip()
    }
    theirs = sorted((line for line in authors if authors[line] is not one), key=len, reverse=True)
    brought = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, theirs)) or '(?!)'})(?!\w)")
    vanished = [line for line in authors if line not in text]
    notes, kept = dict[Individual, str](), []
    for line in text.splitlines():
        before = next(iter(get_close_matches(line, vanished, 1, _REWORDED)), None)
        if authors.get(line) is one:
            kept.append(line)
        elif brought.search(line):
            kept += filter(None, [brought.sub("", line).strip(" ,;").lstrip(". ")])
        elif before and (author := authors[before]) is not one:
            notes[author] = notes.get(author, author.own["notes"]).replace(before, line)
        else:
            kept.append(line)
    return notes | {one: "\n".join(kept).strip()}
