"""Which of a gallery's individuals a typed name can mean."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from wildmatch.io.names import whose
from wildmatch.study.store.individuals import BETWEEN_ALIASES


class Individual(NamedTuple):
    dataset: str
    species: str
    identity: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))

    def is_of_kind(self, other: "Individual") -> bool:
        """A blank could be any."""
        pairs = (self.dataset, other.dataset), (self.species.casefold(), other.species.casefold())
        return all(own == theirs or not own or not theirs for own, theirs in pairs)


ANYONE = Individual("", "", "")


def individuals_in(table: pd.DataFrame) -> list[Individual]:
    """Per row."""
    return list(map(Individual._make, whose(table).itertuples(index=False, name=None)))


class Roll:
    """An individual answers to its name, such as `1`; to `zebra/1`; and to its former names."""

    def __init__(self, individuals: Iterable[tuple[Individual, Iterable[str]]]) -> None:
        """Each comes with its former names."""
        self._current: dict[str, set[Individual]] = defaultdict(set)
        self._former: dict[str, set[Individual]] = defaultdict(set)
        self._in_full: dict[str, set[Individual]] = defaultdict(set)
        for one, formers in individuals:
            self._current[one.identity].add(one)
            for name in formers:
                self._former[name].add(one)
            for species in {one.species, one.species.casefold()}:
                for kind in {one.dataset, species, f"{one.dataset}/{species}".strip("/")} - {""}:
                    self._in_full[f"{kind}/{one.identity}"].add(one)
        self.names = {*self._current, *self._former}

    @staticmethod
    def of(table: pd.DataFrame) -> "Roll":
        rows = set(zip(individuals_in(table), table.get("alias", [""] * len(table)), strict=True))
        return Roll(
            (one, {cell, *cell.split(BETWEEN_ALIASES)} - {""}) for one, cell in rows if one.identity
        )

    def meant_by(self, name: str, kind: Individual = ANYONE) -> list[Individual]:
        """Of the data set and species of `kind`, unless the name gives its own."""
        for index in (self._current, self._former):
            if found := sorted(one for one in index.get(name, ()) if one.is_of_kind(kind)):
                return found
        return sorted(self._in_full.get(name, ()))


def put(table: pd.DataFrame, rows: pd.Index, individuals: list[Individual]) -> None:
    """Names the rows. The data set and species go with the name, or it might be another's."""
    for name, cells in pd.DataFrame(individuals, rows, Individual._fields, object).items():
        before = table.get(name, pd.Series("", table.index, object))
        differs = cells != before[rows]
        if name == "species":
            differs = cells.str.casefold() != before[rows].str.casefold()
        if len(cells := cells[differs & (cells != "")]):
            table[name] = cells.reindex(table.index).fillna(before).astype(object)
