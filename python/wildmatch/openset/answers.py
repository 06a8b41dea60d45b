"""A person's answers: reading them, what they settle, and which cannot all be right."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column
from wildmatch.io.photos import Photos
from wildmatch.io.tables import as_text, read_table
from wildmatch.messages import counted, examples, log
from wildmatch.openset.evidence import Evidence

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
class Verdicts:
    """Answers about the photos of one `Evidence`."""

    pairs: np.ndarray = field(default_factory=partial(np.zeros, (2, 0), int))
    same: np.ndarray = field(default_factory=partial(np.zeros, 0, str))
    new: np.ndarray = field(
        default_factory=partial(np.zeros, 0, int)
    )  # A photo of each new animal.

    def __len__(self) -> int:
        return len(self.same) + len(self.new)

    def that_say(self, word: str) -> np.ndarray:
        return self.pairs[:, self.same == word]


@dataclass(frozen=True)
class Constraints:
    groups: np.ndarray  # Per photo. A group is one animal for certain; -1 takes no part.
    # Per photo: it is of a known individual, or was called new. No two such groups are one animal.
    anchored: np.ndarray
    # By each `yes` that was set aside, the answers that it contradicts. With none, it contradicts
    # the gallery's names.
    set_aside: dict[int, list[int]]


def constrain(evidence: Evidence, verdicts: Verdicts) -> Constraints:
    """A `no` outweighs a `yes`, since a wrong merge is the harder to notice."""
    count, known = evidence.queries, evidence.individuals
    # All photos of a known individual are one vertex.
    vertex = np.append(np.arange(count), count + known)
    pairs, sets = vertex[verdicts.pairs], _Sets(count + known.max(initial=-1) + 1)
    for answer in np.flatnonzero(verdicts.same == NO).tolist():
        sets.keep_apart(pairs.item(0, answer), pairs.item(1, answer), answer)
    sets.anchors = {one: one for one in range(count, len(sets.leader))}
    sets.is_new = set(verdicts.new.tolist())

    kept, conflicts = [], {}
    for answer in np.flatnonzero(verdicts.same == YES).tolist():
        if (obstacle := sets.join(*pairs[:, answer].tolist())) is None:
            kept.append(answer)
        else:
            conflicts[answer] = obstacle
    set_aside = _explained(conflicts, pairs, kept, len(sets.leader))

    sets.anchors |= {sets.find(one): one for one in sets.is_new}
    usable = np.flatnonzero(evidence.nodes >= 0)
    leaders = usable[np.unique(evidence.nodes[usable], return_index=True)[1]]
    for photo, leader in zip(
        usable.tolist(), leaders[evidence.nodes[usable]].tolist(), strict=True
    ):
        sets.join(photo, leader)  # A burst, unless the answers part it.

    groups = np.array([sets.find(one) for one in range(len(sets.leader))], int)[vertex]
    anchored = np.isin(groups, list(sets.anchors))
    is_placed = np.isin(groups, groups[usable]) | anchored
    is_placed[verdicts.pairs[:, kept]] = True
    return Constraints(np.where(is_placed, groups, -1), anchored, set_aside)


class _Sets:
    """Disjoint sets that refuse to join what must stay apart."""

    def __init__(self, count: int) -> None:
        self.leader = list(range(count))
        self.anchors: dict[int, int] = {}  # By leader.
        self.is_new: set[int] = set()  # Leaders that may take no anchor.
        self._apart: dict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def find(self, one: int) -> int:
        while self.leader[one] != one:
            self.leader[one] = self.leader[self.leader[one]]
            one = self.leader[one]
        return one

    def keep_apart(self, one: int, other: int, answer: int) -> None:
        self._apart[one].append((one, other, answer))
        self._apart[other].append((other, one, answer))

    def join(self, one: int, other: int) -> tuple[int, int, int] | None:
        """Or give what stands in the way: a member on each side, and its answer or -1."""
        small, large = sorted(map(self.find, (one, other)), key=lambda at: len(self._apart[at]))
        if small == large:
            return None
        for obstacle in self._apart[small]:
            if self.find(obstacle[1]) == large:
                return obstacle
        if small in self.anchors and large in self.anchors:
            return self.anchors[small], self.anchors[large], -1
        for new, known in ((small, large), (large, small)):
            if new in self.is_new and known in self.anchors:
                return new, self.anchors[known], -1
        self.leader[small] = large
        self._apart[large] += self._apart.pop(small)
        if small in self.anchors:
            self.anchors[large] = self.anchors.pop(small)
        if small in self.is_new:
            self.is_new.remove(small)
            self.is_new.add(large)
        return None


def _explained(
    conflicts: dict[int, tuple[int, int, int]], pairs: np.ndarray, kept: list[int], count: int
) -> dict[int, list[int]]:
    """The chains of `yes` that lead from a refused pair to what stood in its way."""
    graph = sparse.csr_array((np.ones(len(kept)), tuple(pairs[:, kept])), (count, count))
    answer_of = {frozenset(pairs[:, answer].tolist()): answer for answer in kept * bool(conflicts)}
    explained = {}
    for answer, (*ends, denial) in conflicts.items():
        chain = {denial} - {-1}
        for start in pairs[:, answer]:
            before = breadth_first_order(graph, start, directed=False)[1]
            for end in ends:
                while before[end] >= 0:
                    chain.add(answer_of[frozenset((end, end := before[end]))])
        explained[answer] = sorted(chain)
    return explained


def read_answers(given: AnswerTables, queries: Photos, gallery: Photos) -> pd.DataFrame:
    """The rows that are filled in, with `where` each stands.

    `first` and `second` number its two photos through the queries and then the gallery.
    """
    if isinstance(given, str | PathLike | pd.DataFrame):
        given = [given]
    nothing = pd.DataFrame(columns=[*_COLUMNS, "where"], dtype=object)
    table = pd.concat([nothing, *map(_read, given or ())], ignore_index=True)
    first, second = (_photos(table, side, queries, gallery) for side in ("query", "other"))
    table, fits = table.assign(first=first, second=second), (first >= 0) & (second >= 0)
    if len(strays := table[~fits]):
        row = strays.iloc[0]
        side = "query" if row["first"] < 0 else "other"
        problem = f"{row['where']}: {row[side] or row[side + '_id']!r} is no photo of this run."
        if not fits.any():
            raise InputError(f"{problem} Spell the paths as in questions.csv.")
        log.warning(f"{problem} Passed over {counted(len(strays), 'such answer')}.")
    for where in table["where"][fits & (first == second) & (table["same"] == NO)]:
        raise InputError(f"{where}: a photo cannot differ from itself. Correct the row.")
    return table[fits].reset_index(drop=True)


def rows_of_new(ids: Sequence[str], queries: Photos) -> np.ndarray:
    rows = pd.Index(queries.table["id"]).get_indexer(list(ids))
    if (rows < 0).any():
        raise InputError(f"`new` takes ids of queries, not {examples(np.array(ids)[rows < 0])}.")
    return rows


def _read(given: _Table) -> pd.DataFrame:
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


def _photos(table: pd.DataFrame, side: str, queries: Photos, gallery: Photos) -> np.ndarray:
    """-1 for a photo that is not in the run."""
    asked, known = (_rows(table, side, photos) for photos in (queries, gallery))
    is_both = (asked != -1) & (known != -1)
    is_known = asked == -1
    if side == "other":  # Two folders may each have a file of this name.
        names = table["other_identity"]
        is_itself = asked == _rows(table, "query", queries)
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


def _rows(table: pd.DataFrame, side: str, photos: Photos) -> np.ndarray:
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
