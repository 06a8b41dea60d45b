"""The rows of a table, as a study's log has them now."""

from collections.abc import Sequence

import pandas as pd

from wildmatch.study import name_lookup
from wildmatch.study.store.individuals import ANYONE, BETWEEN_ALIASES, Individual
from wildmatch.study.store.photo_rows import FRAME
from wildmatch.study.store.records import Records


def individual_of(records: Records, photo: int) -> int | None:
    """Before any merge: the one that it was given to, or else a guess that nobody has ruled out."""
    catalogue = records.catalogue
    if photo in catalogue.owner:
        return catalogue.given_to[photo]
    guess = catalogue.guessed.get(photo)
    if not guess or photo in catalogue.unusable or records.rules_out(photo, catalogue.now(guess)):
        return None
    return guess


def with_names(records: Records, table: pd.DataFrame, photos: Sequence[int]) -> pd.DataFrame:
    """`photos` has each row's."""
    catalogue, table = records.catalogue, table.copy()
    numbers = [individual_of(records, photo) for photo in photos]
    everyone = [catalogue.now(one) if one else None for one in numbers]
    before = table["identity"].tolist()
    table["identity"] = ""
    names = [one.full_name if one else ANYONE for one in everyone]
    name_lookup.put_names(table, table.index, names)
    rows = zip(photos, everyone, strict=True)
    table["confirmed"] = ["no" if one and n not in catalogue.owner else "yes" for n, one in rows]

    aliases = []
    given = table.get("alias", [""] * len(table))
    for number, name, cell in zip(numbers, before, given, strict=True):
        formers = _former_names(catalogue.entered[number]) if number else []
        is_its_own = number and name == catalogue.entered[number].first_name
        aliases.append(BETWEEN_ALIASES.join(filter(None, [cell if is_its_own else "", *formers])))
    if any(aliases) or "alias" in table:
        table["alias"] = aliases
    for row, photo, one in zip(table.index, photos, everyone, strict=True):
        changes = records.rows.corrections_of(photo)
        changes |= {"sex": one.sex} if one and one.sex != one.listed.get("sex", "") else {}
        for name, cell in changes.items():
            if name[0] != "@" and (cell or name in table):
                table.loc[row, name] = cell
    return table.astype(object).fillna("")


def _former_names(first: Individual) -> list[str]:
    """Those that a photo of this individual has lost since, to merges and to renaming."""
    line = [first]
    while line[-1].merged_into:
        line.append(line[-1].merged_into)
    names = (name for one in line for name in (one.first_name, one.name))
    return [name for name in dict.fromkeys(names) if name != line[-1].name]


def rejections(
    records: Records, paths: Sequence[str], photos: Sequence[int]
) -> set[tuple[str, str]]:
    """As a manifest holds them: a path, and a name that it does not show."""
    catalogue, found = records.catalogue, set()
    unmerged = (one for one in catalogue.entered.values() if not one.merged_into)
    names = name_lookup.IndividualsByName(unmerged).index
    for path, photo in zip(paths, photos, strict=True):
        denied = (catalogue.owner.get(other) for other in catalogue.different.get(photo, ()))
        listed = map(catalogue.now, catalogue.rejected.get(records.cell(photo, FRAME), ()))
        for one in filter(None, [*listed, *(() if photo in catalogue.owner else denied)]):
            is_shared = names.meant_by(one.name)[1:]
            found.add((path, str(one.full_name) if is_shared else one.name))
    return found
