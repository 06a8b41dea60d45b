"""Reading a person's answers to whether two photos show one animal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column
from wildmatch.io.photos import Photos
from wildmatch.io.tables import as_text, read_table
from wildmatch.messages import counted, examples, log

YES, NO, UNSURE = "yes", "no", "unsure"

_Table: TypeAlias = str | PathLike[str] | pd.DataFrame
AnswerTables: TypeAlias = _Table | Sequence[_Table] | None
_FORM = "a table with the columns `query`, `other` and `same`"
_COLUMNS = ["query", "other", "same", "query_id", "other_id", "other_identity"]
_WORDS = {
    **dict.fromkeys([YES, "y", "true", "1"], YES),
    **dict.fromkeys([NO, "n", "false", "0"], NO),
    **dict.fromkeys([UNSURE, "?"], UNSURE),
}
_SEVERAL = -2


@dataclass(frozen=True)
class PairAnswers:
    """About the photos of one species, numbered through its queries and then its named gallery."""

    pairs: np.ndarray = field(default_factory=partial(np.zeros, (2, 0), int))
    same: np.ndarray = field(default_factory=partial(np.zeros, 0, str))  # YES, NO or UNSURE.
    # A photo of each animal that is certain not to be in the gallery.
    new: np.ndarray = field(default_factory=partial(np.zeros, 0, int))
    # A photo of each that was given a name for want of a match, and may yet be another.
    founded: np.ndarray = field(default_factory=partial(np.zeros, 0, int))
    named: np.ndarray = field(default_factory=partial(np.zeros, 0, int))  # Queries, by a person.
    unusable: np.ndarray = field(default_factory=partial(np.zeros, 0, int))
    # (2, n) photos that are one animal as those of a `yes` are, but were not compared as a pair.
    joined: np.ndarray = field(default_factory=partial(np.zeros, (2, 0), int))

    def __len__(self) -> int:
        return sum(getattr(self, one.name).size for one in fields(self)[1:])

    def that_say(self, word: str) -> np.ndarray:
        return self.pairs[:, self.same == word]


def read_answers(given: AnswerTables, queries: Photos, gallery: Photos) -> pd.DataFrame:
    """The rows that are filled in, with `where` each stands.

    `first` and `second` number its two photos through the queries and then the gallery.
    """
    if isinstance(given, str | PathLike | pd.DataFrame):
        given = [given]
    nothing = pd.DataFrame(columns=[*_COLUMNS, "where"], dtype=object)
    table = pd.concat([nothing, *map(_read_table, given or ())], ignore_index=True)
    first, second = (_photo_numbers(table, side, queries, gallery) for side in ("query", "other"))
    table, fits = table.assign(first=first, second=second), (first >= 0) & (second >= 0)
    if len(unknown := table[~fits]):
        row = unknown.iloc[0]
        side = "query" if row["first"] < 0 else "other"
        problem = f"{row['where']}: {row[side] or row[side + '_id']!r} is no photo of this run."
        if not fits.any():
            raise InputError(f"{problem} Spell the paths as in questions.csv.")
        log.warning(f"{problem} Passed over {counted(len(unknown), 'such answer')}.")
    for where in table["where"][fits & (first == second) & (table["same"] == NO)]:
        raise InputError(f"{where}: a photo cannot differ from itself. Correct the row.")
    return table[fits].reset_index(drop=True)


def rows_of_new(ids: Sequence[str], queries: Photos) -> np.ndarray:
    rows = pd.Index(queries.table["id"]).get_indexer(list(ids))
    if (rows < 0).any():
        raise InputError(f"`new` takes ids of queries, not {examples(np.array(ids)[rows < 0])}.")
    return rows


def _read_table(given: _Table) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        source, table = "The answers", given.rename(columns=str)
        if table.empty:
            return pd.DataFrame()
    else:
        source, table = str(given), read_table(Path(given), ["query", "query_id"], _FORM)
    headers = {name: find_column(table, name) for name in _COLUMNS}
    for name in _COLUMNS[:3]:
        if not (headers[name] or headers.get(f"{name}_id")):
            raise InputError(f"{source} has no column `{name}`. It must be {_FORM}.")
    cells = {name: list(map(as_text, table[one])) if one else "" for name, one in headers.items()}
    where = [f"{source}, row {row}" for row in table.index]
    table = pd.DataFrame(cells | {"where": where}, dtype=object)
    if not headers["other_identity"]:
        table["other_identity"] = None
    table = table[table["same"] != ""]
    words = table["same"].str.casefold().map(_WORDS)
    for where, word in table[words.isna()][["where", "same"]].to_numpy():
        raise InputError(f"{where}: {word!r} is no answer. Write {YES}, {NO} or {UNSURE}.")
    return table.assign(same=words.astype(object))


def _photo_numbers(table: pd.DataFrame, side: str, queries: Photos, gallery: Photos) -> np.ndarray:
    """-1 for a photo that is not in the run."""
    asked, known = (_find_rows(table, side, photos) for photos in (queries, gallery))
    is_both = (asked != -1) & (known != -1)
    is_known = asked == -1
    if side == "other":  # Two folders may each have a file of this name.
        names = table["other_identity"]
        is_itself = asked == _find_rows(table, "query", queries)
        is_known |= is_both & (is_itself | (names.notna() & (names != "")).to_numpy())
        for where, name in table[is_both & names.isna() & ~is_itself][["where", side]].to_numpy():
            raise InputError(
                f"{where}: a query and a gallery photo are both called {name!r}. Keep the column "
                "`other_identity` of questions.csv, which tells them apart."
            )
    rows = np.where(is_known, known, asked)
    for where, name in table[rows == _SEVERAL][["where", side]].to_numpy():
        raise InputError(
            f"{where}: {name} holds several animals. Keep the column `{side}_id` of questions.csv."
        )
    return rows + len(queries) * (is_known & (rows >= 0))


def _find_rows(table: pd.DataFrame, side: str, photos: Photos) -> np.ndarray:
    """An id counts only with its own path, since it may be a row number of another table."""
    paths, ids = (photos.table[key].tolist() for key in ("path", "id"))
    by_id, by_path = {name: row for row, name in enumerate(ids)}, {}
    for row, path in enumerate(paths):
        by_path[path] = _SEVERAL if path in by_path else row

    def row_of(path: str, name: str) -> int:
        if name in by_id and path in ("", paths[by_id[name]]):
            return by_id[name]
        return by_path.get(path, by_id.get(path, -1))

    return np.array(list(map(row_of, table[side], table[f"{side}_id"])), int)
