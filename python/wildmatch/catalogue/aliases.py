"""Joining two names. A row keeps its former names in the column `alias`."""

import unicodedata
from collections.abc import Mapping, Sequence

import pandas as pd

from wildmatch.data.columns import UNLABELLED
from wildmatch.errors import InputError
from wildmatch.messages import counted, log

_BETWEEN = " | "

Merges = Mapping[str, str] | Sequence[str] | str


def current_names(table: pd.DataFrame) -> dict[str, str]:
    """From each former name that is no longer in use."""
    if "alias" not in table:
        return {}
    in_use, rows = set(table["identity"]), table[["alias", "identity"]].drop_duplicates()
    return {
        former: name
        for cell, name in rows.itertuples(index=False)
        for former in (cell, *cell.split(_BETWEEN))
        if former and name and former not in in_use
    }


def merged(table: pd.DataFrame, merges: Merges, source: str) -> pd.DataFrame:
    listed = [merges] if isinstance(merges, str) else merges
    for given in listed.items() if isinstance(listed, Mapping) else listed:
        formers, names = current_names(table), set(table["identity"]) - {""}
        old, new = _pair(given, names | formers.keys(), source)
        old, new = formers.get(old, old), formers.get(new, new)
        if old == new:
            continue
        rows = table["identity"] == old
        for path in table["path"][rows & table["path"].isin(_frames(table, new))]:
            raise InputError(
                f"{old} and {new} are both in {path}, so they are two animals. If one of those "
                f"rows is wrong, correct it in {source} first."
            )
        if new not in names:
            log.warning(f"No individual is called {new} yet, so {old} is only renamed.")
        before = table.get("alias", table["identity"].str[:0])
        after = (before + _BETWEEN).where(before != "", "") + old
        table = table.assign(
            identity=table["identity"].where(~rows, new), alias=before.where(~rows, after)
        )
        log.info(f"{old} is now {new}: {counted(rows.sum(), 'photo')}.")
    return table


def _frames(table: pd.DataFrame, name: str) -> pd.Series:
    """Those in which it has a place of its own. A photo may also be listed whole, twice."""
    placed = table.reindex(columns=["bbox", "mask"], fill_value="").ne("").any(axis=1)
    return table["path"][(table["identity"] == name) & placed]


def _pair(given: str | tuple[str, str], names: set[str], source: str) -> tuple[str, str]:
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
    usable = [(old, new) for old, new in pairs if old in names and new.casefold() not in UNLABELLED]
    if not usable:
        raise InputError(
            f"--merge takes OLD=NEW, where OLD is an individual of {source}, not {given!r}."
        )
    return max(usable, key=lambda pair: pair[1] in names)
