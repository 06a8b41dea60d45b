"""From what a person types to an individual of the catalogue, and back."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, count

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED
from wildmatch.io.names import whose
from wildmatch.study.store.catalogue import Catalogue
from wildmatch.study.store.individuals import ANYONE, BETWEEN_ALIASES, FullName, Individual

_LONGEST = 200
_AUTOMATIC = re.compile(r"ID-\d{3,}")


def full_names(catalogue: Catalogue) -> dict[Individual, str]:
    """A name that two species share is written as `zebra/1`."""
    everyone = catalogue.individuals
    uses = Counter(one.name for one in everyone)
    return {one: str(one.full_name) if uses[one.name] > 1 else one.name for one in everyone}


def checked_name(typed: str) -> str:
    name = unicodedata.normalize("NFC", str(typed).strip())
    if name.casefold() in UNLABELLED:
        raise InputError(f"{name!r} names no animal. Choose another name.")
    if len(name) > _LONGEST or any(unicodedata.category(letter) == "Cc" for letter in name):
        raise InputError(f"A name is one line of up to {_LONGEST} letters. Choose another.")
    return name


def find(catalogue: Catalogue, typed: str, kind: FullName = ANYONE) -> Individual | None:
    """By its name, in any letter case if need be, or else by an alias."""
    name = checked_name(typed)
    folded, named = name.casefold(), full_names(catalogue)
    for fits in (
        lambda one: name in (one.name, named[one]),
        lambda one: folded in (one.name.casefold(), named[one].casefold()),
        lambda one: folded in map(str.casefold, one.aliases),
    ):
        found = [one for one in named if fits(one) and one.full_name.is_of_kind(kind)]
        if found[1:]:
            choices = " or ".join(named[one] for one in found)
            raise InputError(f"Several animals are called {name}. Write {choices}.")
        if found:
            return found[0]
    return None


def find_dormant(catalogue: Catalogue, name: str, kind: FullName) -> Individual | None:
    """One whose photos have all been taken back, or that is only a guess so far."""
    latest_first = reversed(catalogue.entered.values())
    fitting = (one for one in latest_first if one.name == name and one.is_dormant)
    return next((one for one in fitting if one.full_name.is_of_kind(kind)), None)


def require(catalogue: Catalogue, typed: str) -> Individual:
    if one := find(catalogue, typed):
        return one
    raise InputError(f"No individual is called {typed}. Check the spelling.")


def full_names_in(table: pd.DataFrame) -> list[FullName]:
    """Per row."""
    return list(map(FullName._make, whose(table).itertuples(index=False, name=None)))


def put_names(table: pd.DataFrame, rows: pd.Index, individuals: list[FullName]) -> None:
    """Names the rows. The data set and species go with the name, or it might be another's."""
    for name, cells in pd.DataFrame(individuals, rows, FullName._fields, object).items():
        before = table.get(name, pd.Series("", table.index, object))
        differs = cells != before[rows]
        if name == "species":
            differs = cells.str.casefold() != before[rows].str.casefold()
        if len(cells := cells[differs & (cells != "")]):
            table[name] = cells.reindex(table.index).fillna(before).astype(object)


class NameIndex:
    """An individual answers to its name, such as `1`; to `zebra/1`; and to its former names."""

    def __init__(self, individuals: Iterable[tuple[FullName, Iterable[str]]]) -> None:
        """Each comes with its former names."""
        self._current: dict[str, set[FullName]] = defaultdict(set)
        self._former: dict[str, set[FullName]] = defaultdict(set)
        self._in_full: dict[str, set[FullName]] = defaultdict(set)
        for one, formers in individuals:
            self._current[one.identity].add(one)
            for name in formers:
                self._former[name].add(one)
            for species in {one.species, one.species.casefold()}:
                for kind in {one.dataset, species, f"{one.dataset}/{species}".strip("/")} - {""}:
                    self._in_full[f"{kind}/{one.identity}"].add(one)
        self.names = {*self._current, *self._former}

    @staticmethod
    def of(table: pd.DataFrame) -> "NameIndex":
        rows = set(zip(full_names_in(table), table.get("alias", [""] * len(table)), strict=True))
        return NameIndex(
            (one, {cell, *cell.split(BETWEEN_ALIASES)} - {""}) for one, cell in rows if one.identity
        )

    def meant_by(self, name: str, kind: FullName = ANYONE) -> list[FullName]:
        """Of the data set and species of `kind`, unless the name gives its own."""
        for index in (self._current, self._former):
            if found := sorted(one for one in index.get(name, ()) if one.is_of_kind(kind)):
                return found
        return sorted(self._in_full.get(name, ()))


class IndividualsByName:
    """These individuals by their names as a file spells them, where letter case counts."""

    def __init__(self, individuals: Iterable[Individual]) -> None:
        self.individuals = {one.full_name: one for one in individuals}
        self.index = NameIndex((key, one.aliases) for key, one in self.individuals.items())

    def meant_by(self, who: FullName) -> list[Individual]:
        return [self.individuals[key] for key in self.index.meant_by(who.identity, who)]


def is_automatic(name: str) -> bool:
    """Any study gives such names, each to animals of its own."""
    return bool(_AUTOMATIC.fullmatch(name))


def names_ever_used(catalogue: Catalogue) -> set[str]:
    """In lower case. They are not given again, since they may stand in someone's notes."""
    return {n.casefold() for one in catalogue.entered.values() for n in (one.name, *one.aliases)}


def automatic_names() -> Iterator[str]:
    return (f"ID-{number:03}" for number in count(1))


def marked_names(name: str, source: str) -> Iterator[str]:
    """For another project's name that is taken here."""
    yield f"{name} ({source})"
    yield from (f"{name} ({source}) {number}" for number in count(2))


def first_unused(names: Iterable[str], taken: Collection[str]) -> str:
    return next(name for name in names if name.casefold() not in taken)


def namesakes(individuals: Iterable[Individual]) -> Iterator[tuple[Individual, Individual]]:
    """Pairs of one kind whose names differ at most in letter case, the older first."""
    alike = defaultdict(list)
    for one in individuals:
        alike[one.name.casefold(), one.species.casefold(), one.dataset].append(one)
    return (pair for same in alike.values() for pair in combinations(same, 2))
