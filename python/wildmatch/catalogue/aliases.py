"""Joining two names. A row keeps its former names in the column `alias`."""

import unicodedata
from collections.abc import Mapping, Sequence

import pandas as pd

from wildmatch.catalogue.roll import Individual, Roll, individuals_in, put
from wildmatch.data.columns import UNLABELLED
from wildmatch.data.names import warn_of_letter_case
from wildmatch.data.study.catalogue import BETWEEN_ALIASES
from wildmatch.errors import InputError
from wildmatch.messages import counted, log

Merges = Mapping[str, str] | Sequence[str] | str


def merged(table: pd.DataFrame, merges: Merges, source: str) -> pd.DataFrame:
    listed = [merges] if isinstance(merges, str) else merges
    for given in listed.items() if isinstance(listed, Mapping) else listed:
        old, new = _pair(given, Roll(table), source)
        if old == new:
            continue
        everyone = individuals_in(table)
        rows, joined = (
            pd.Series([one == who for one in everyone], table.index) for who in (old, new)
        )
        # A photo may be listed whole twice, but not with a place of its own for each.
        placed = table.reindex(columns=["bbox", "mask"], fill_value="").ne("").any(axis=1)
        for path in table["path"][rows & table["path"].isin(table["path"][joined & placed])]:
            raise InputError(
                f"{old} and {new} are both in {path}, so they are two animals. If one of those "
                f"rows is wrong, correct it in {source} first."
            )
        if not joined.any():
            log.warning(f"No individual is called {new} yet, so {old} is only renamed.")
            warn_of_letter_case([new.identity], "--merge", table["identity"][~rows])
        before = table.get("alias", table["identity"].str[:0])
        after = (before + BETWEEN_ALIASES).where(before != "", "") + old.identity
        table = table.assign(alias=before.where(~rows, after))
        both = table.index[rows | joined]
        one = Individual(new.dataset or old.dataset, new.species or old.species, new.identity)
        put(table, both, [one] * len(both))
        log.info(f"{old} is now {new}: {counted(rows.sum(), 'photo')}.")
    return table


def _pair(given: str | tuple[str, str], roll: Roll, source: str) -> tuple[Individual, Individual]:
    """A name may itself hold an equals sign."""
    cuts = (
        [given]
        if isinstance(given, tuple)
        else [
            (given[:place], given[place + 1 :])
            for place, letter in enumerate(given)
            if letter == "="
        ]
    )
    pairs = [[unicodedata.normalize("NFC", name.strip()) for name in cut] for cut in cuts]
    usable = [(a, b) for a, b in pairs if roll.meant_by(a) and b.casefold() not in UNLABELLED]
    if not usable:
        typed = {old.casefold() for old, _ in pairs if not roll.meant_by(old)}
        alike = sorted(name for name in roll.names if name.casefold() in typed)
        raise InputError(
            f"--merge takes OLD=NEW, where OLD is an individual of {source}, not {given!r}."
            + f" Letter case counts: it has {' and '.join(alike)}." * bool(alike)
        )
    first, second = max(usable, key=lambda pair: bool(roll.meant_by(pair[1])))
    old = _the_one(first, roll.meant_by(first), source)
    new = _the_one(second, roll.meant_by(second, old) or [old._replace(identity=second)], source)
    if not new.is_of_kind(old):
        raise InputError(
            f"{old} and {new} are of different data sets or species. If they are one animal, "
            f"correct those columns in {source} first."
        )
    return old, new


def _the_one(name: str, meant: list[Individual], source: str) -> Individual:
    if meant[1:]:
        raise InputError(
            f"--merge: {source} has several animals called {name}. Write "
            f"{' or '.join(map(str, meant))}."
        )
    return meant[0]
