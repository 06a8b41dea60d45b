"""`--merge OLD=NEW`, as a decision. If no individual is called NEW, it renames OLD."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence

from wildmatch.catalogue.roll import Individual, Roll
from wildmatch.data.columns import UNLABELLED
from wildmatch.data.names import warn_of_letter_case
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.study import naming
from wildmatch.study.deciding import Deciding

Merges = Mapping[str, str] | Sequence[str] | str


def record_merges(book: Deciding, merges: Merges, among: Collection[int], source: str) -> None:
    """`among` has the individuals that can be meant. Some may be only guesses."""
    listed = [merges] if isinstance(merges, str) else merges
    for given in listed.items() if isinstance(listed, Mapping) else listed:
        with book._writing() as records:
            names = naming.Register(map(records.catalogue.now, among))
            old, new = _pair(given, names.roll, source)
            if old == new:
                continue
            if new in names.individuals:
                book._merge(records, names.individuals[old], names.individuals[new])
            else:
                log.warning(f"No individual is called {new} yet, so {old} is only renamed.")
                others = (one.identity for one in names.individuals if one != old)
                warn_of_letter_case([new.identity], "--merge", others)
                book._record("rename", **names.individuals[old].renamed(new.identity))
        log.info(f"{old} is now {new}.")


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
