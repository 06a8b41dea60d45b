"""Which photos are the gallery, the queries and the user's own candidates, and their limits."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.detection.whole_frames import with_animals_found
from wildmatch.errors import InputError
from wildmatch.io.columns import GALLERY, QUERY, find_column
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.names import warn_of_letter_case
from wildmatch.io.photos import Photos, column, flanks, is_own, select, sides, with_embeddings
from wildmatch.io.tables import as_text, read_table
from wildmatch.messages import counted, examples, log
from wildmatch.ops.backends import choose_backend
from wildmatch.options import Options
from wildmatch.runs.ranking import Exclusion

MAX_PAIRS = 200_000_000

_FORMS = "a table with the columns `query` and `candidate`, or (queries, k) gallery rows"


class NoneReadable(InputError):
    """Not one photo of the gallery, or not one query, can be read."""


def animals_in(photos: Photos, options: Options, are_new: bool) -> Photos:
    """Whole frames become a row per animal, unless the options speak of the rows as they are."""
    if options.mask == "none" or options.candidates is not None or is_own(options.backbone):
        return photos
    return with_animals_found(photos, choose_backend(options.backend, options.threads), are_new)


def gallery_and_queries(
    data: Data, query: Data | None, options: Options, needs_gallery: bool = True
) -> tuple[Photos, Photos]:
    tables = [as_photos(table) for table in (data, query) if table is not None]
    # Only a folder of new photos can be one of stations. A gallery's folders are its individuals.
    are_new = [query is None and not options.leave_one_out, True]
    tables = [animals_in(table, options, new) for table, new in zip(tables, are_new, strict=False)]
    photos, *others = with_embeddings(tables, options.backbone)
    if options.leave_one_out:
        if query is not None:
            raise InputError("--leave-one-out makes every photo a query. Leave out --query.")
        return photos, photos
    if others:
        warn_of_letter_case(others[0].table["identity"], others[0].source, photos.table["identity"])
        return _without_folder_of(others[0], photos), others[0]

    gallery, queries = sides(photos)
    if not len(queries) or (needs_gallery and not len(gallery)):
        raise InputError(
            f"{photos.source} has no {'gallery' if len(queries) else 'queries'}. "
            "Name both with `wildmatch match GALLERY --query FOLDER`; or mark rows `database` and "
            "`query` in a `split` column; or make a split with `wildmatch prepare`; or add "
            "--leave-one-out. If identities were not found, add --column identity=NAME."
        )
    if neither := len(photos) - len(gallery) - len(queries):
        values = sorted(set(column(photos, "split")) - {GALLERY, QUERY})
        log.warning(
            f"Left out {counted(neither, 'row')} whose split is neither gallery nor query "
            f"({examples(map(repr, values))})."
        )
    return gallery, queries


def _without_folder_of(queries: Photos, photos: Photos) -> Photos:
    """A folder of new photos inside the gallery's folder is not one more individual."""
    outer, inner = Path(photos.source).resolve(), Path(queries.source).resolve()
    if not (outer.is_dir() and outer in inner.parents):
        return photos
    inside = (photos.table["path"] + "/").str.startswith(f"{inner.relative_to(outer).as_posix()}/")
    return photos if inside.all() else select(photos, ~inside)


def note_unmatched_sides(gallery: Photos, queries: Photos) -> None:
    if not ((asked := flanks(queries)) != "").any():
        return
    known = set(flanks(select(gallery, ~column(gallery, "viewpoint").duplicated())))
    for side, other in (("left", "right"), ("right", "left")):
        if known == {other} and (count := (asked == side).sum()):
            log.warning(
                f"The gallery has no photo of a {side} side, and an animal's two sides share no "
                f"pattern, so {counted(count, 'query', 'queries')} of that side cannot be matched."
            )


def gallery_in(photos: Photos) -> Photos:
    return sides(photos)[0] if {GALLERY, QUERY} <= set(column(photos, "split")) else photos


def none_readable(side: str, photos: Photos, example: pd.Series) -> InputError:
    return NoneReadable(
        f"{photos.source}: no {side} can be read ({example['path']}: {example['reason']}). "
        f"Paths start from {photos.root}; --root changes that."
    )


def capped(budgets: Sequence[int | str], gallery_size: int) -> list[int]:
    return sorted({gallery_size if k == "all" else min(int(k), gallery_size) for k in budgets})


def require_bearable(queries: int, k: int) -> None:
    if queries * k > MAX_PAIRS:
        raise InputError(
            f"{queries:,} queries with {k:,} candidates each is over the limit of {MAX_PAIRS:,} "
            "pairs. Lower --k, or match the queries in parts."
        )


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
