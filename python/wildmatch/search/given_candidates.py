"""The user's own candidates, in place of a shortlist."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column
from wildmatch.io.photos import Photos
from wildmatch.io.tables import as_text, read_table
from wildmatch.runs.ranking import Exclusion

_FORMS = "a table with the columns `query` and `candidate`, or (queries, k) gallery rows"


def given_candidates(given: Any, gallery: Photos, queries: Photos) -> np.ndarray:
    """(queries, k) gallery rows, with -1 for none. A table names photos by their id or path."""
    source = "candidates"
    if isinstance(given, str | PathLike):
        source, given = str(given), read_table(Path(given), ["query", "query_id"], _FORMS)
    elif not isinstance(given, pd.DataFrame):
        given = np.asarray(given)
        if given.dtype.kind in "iu":
            return _from_rows(given, len(gallery), len(queries))
        if given.ndim != 2 or given.shape[1] != 2:
            raise InputError(f"candidates must be {_FORMS}.")
        given = pd.DataFrame(given, columns=["query", "candidate"])
    ends = _rows(given, "query", queries, source), _rows(given, "candidate", gallery, source)
    return _padded(*ends, len(queries), source)


def _from_rows(rows: np.ndarray, gallery_size: int, query_count: int) -> np.ndarray:
    if rows.ndim != 2 or len(rows) != query_count or ((rows < -1) | (rows >= gallery_size)).any():
        raise InputError(
            f"candidates must have shape ({query_count}, k), and hold gallery rows under "
            f"{gallery_size}, or -1 for none."
        )
    return _padded(np.nonzero(rows >= 0)[0], rows[rows >= 0], query_count, "candidates")


def _rows(table: pd.DataFrame, side: str, photos: Photos, source: str) -> np.ndarray:
    headers = list(map(str, table))
    header = find_column(headers, f"{side}_id") or find_column(headers, side)
    if header is None:
        raise InputError(f"{source} has no column {side!r}. It must be {_FORMS}.")
    own, names = photos.to_frame(), table[header].map(as_text)
    row_of = {name: row for key in ("path", "id") for row, name in own[key][::-1].items()}
    for row, name in names[~names.isin(row_of)].items():
        raise InputError(
            f"{source}, row {row}: {name!r} is no {side} of {photos.source}. Give its id, or its "
            f"path as spelled there, such as {own['path'][0]}."
        )
    return names.map(row_of).to_numpy(int)


def _padded(queries: np.ndarray, candidates: np.ndarray, count: int, source: str) -> np.ndarray:
    pairs = pd.DataFrame({"query": queries, "candidate": candidates}).drop_duplicates()
    if pairs.empty:
        raise InputError(f"{source} has no pairs. It must be {_FORMS}.")
    place = pairs.groupby("query").cumcount()
    rows = np.full((count, place.max() + 1), -1, np.int32)
    rows[pairs["query"], place] = pairs["candidate"]
    return rows


def readable_candidates(
    given: np.ndarray, readable: np.ndarray, gallery_size: int, barred: Exclusion | None
) -> np.ndarray:
    """As places among the `readable` gallery rows, without the others and the barred ones."""
    place = np.full(gallery_size + 1, -1, np.int32)
    place[readable] = np.arange(len(readable))
    rows = place[given]
    for query, row in enumerate(rows):
        if barred:
            row[barred.barred(query)[row]] = -1
    return np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable"), axis=1)
