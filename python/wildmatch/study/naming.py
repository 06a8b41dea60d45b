"""From what a person types to an individual of the catalogue, and back."""

import unicodedata
from collections import Counter
from itertools import count

from wildmatch.catalogue import roll
from wildmatch.data.columns import UNLABELLED
from wildmatch.data.study.catalogue import Catalogue, Individual
from wildmatch.errors import InputError

_LONGEST = 200


def kind_of(one: Individual) -> roll.Individual:
    return roll.Individual(one.dataset, one.species, one.name)


def full_names(catalogue: Catalogue) -> dict[Individual, str]:
    """A name that two species share is written as `zebra/1`."""
    everyone = catalogue.individuals
    uses = Counter(one.name for one in everyone)
    return {one: str(kind_of(one)) if uses[one.name] > 1 else one.name for one in everyone}


def checked_name(typed: str) -> str:
    name = unicodedata.normalize("NFC", str(typed).strip())
    if name.casefold() in UNLABELLED:
        raise InputError(f"{name!r} names no animal. Choose another name.")
    if len(name) > _LONGEST or any(unicodedata.category(letter) == "Cc" for letter in name):
        raise InputError(f"A name is one line of up to {_LONGEST} letters. Choose another.")
    return name


def find(
    catalogue: Catalogue, typed: str, kind: roll.Individual = roll.ANYONE
) -> Individual | None:
    """By its name, in any letter case if need be, or else by an alias."""
    name = checked_name(typed)
    folded, named = name.casefold(), full_names(catalogue)
    for fits in (
        lambda one: name in (one.name, named[one]),
        lambda one: folded in (one.name.casefold(), named[one].casefold()),
        lambda one: folded in map(str.casefold, one.aliases),
    ):
        found = [one for one in named if fits(one) and kind_of(one).is_of_kind(kind)]
        if found[1:]:
            choices = " or ".join(named[one] for one in found)
            raise InputError(f"Several animals are called {name}. Write {choices}.")
        if found:
            return found[0]
    return None


def require(catalogue: Catalogue, typed: str) -> Individual:
    if one := find(catalogue, typed):
        return one
    raise InputError(f"No individual is called {typed}. Check the spelling.")


def unused_name(catalogue: Catalogue) -> str:
    """Nor was it ever used, since it may stand in someone's notes."""
    taken = {n.casefold() for one in catalogue.entered.values() for n in (one.name, *one.aliases)}
    return next(name for n in count(1) if (name := f"ID-{n:03}").casefold() not in taken)
