"""`wildmatch.enrol`: next season's gallery, from this one and a run's corrected answers."""

import re
import unicodedata
from contextlib import suppress
from os import PathLike
from pathlib import Path

import pandas as pd

from wildmatch.data.columns import GALLERY, UNLABELLED, find_column, require_column
from wildmatch.data.dates import parse_dates
from wildmatch.data.loading import Data, as_photos
from wildmatch.data.manifests import relative_path
from wildmatch.data.photos import Photos, animals, column
from wildmatch.data.table_files import save_table
from wildmatch.data.tables import read_table
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log
from wildmatch.openset.clustering import KNOWN, NEW, UNCERTAIN
from wildmatch.openset.evaluation import open_identified
from wildmatch.openset.result import IdentifyResult


def enrol(
    run: str | PathLike[str],
    out: str | PathLike[str] = "gallery.csv",
    *,
    gallery: Data | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Write the run's gallery, or `gallery`, with the photos of its identities.csv added.

    Returns the added rows. An uncertain photo is added only once its name or status is corrected.
    """
    result, out = open_identified(run), Path(out)
    old = result.gallery if gallery is None else as_photos(gallery)
    answers = _corrected(Path(run, "identities.csv"), result)
    if waiting := ((answers["status"] == UNCERTAIN) & (answers["identity"] == "")).sum():
        log.info(f"Left out {counted(waiting, 'uncertain photo')}. To add one, correct its name.")

    rows = _as_seen_from(result.queries, old.root).assign(
        identity=answers["identity"].to_numpy(), confirmed=answers["confirmed"].to_numpy()
    )
    present = set(_animals(old))
    added = rows.loc[[one not in present for one in _animals(result.queries)]]
    added = added[added["identity"] != ""]
    kept = old.table.assign(confirmed=column(old, "confirmed").replace("", "yes"))
    table = pd.concat([kept, added], ignore_index=True).fillna("")
    if "split" in table:
        table["split"] = GALLERY
    sources = [old.source, result.gallery.source, result.queries.source]
    details = {"protocol": "enrol", "day_first": old._day_first}
    save_table(table, out, old.root, details, sources, force)
    return added.reset_index(drop=True)


def _corrected(path: Path, result: IdentifyResult) -> pd.DataFrame:
    """In the order of the run's queries. The identity is "" for a photo that is not to be added."""
    table = read_table(path, ["query", "query_id"], "the table that `wildmatch identify` wrote")
    guesses = result.to_frame()
    key = "query_id" if find_column(table, "query_id") else "query"
    names, identity = (require_column(table, name, str(path)) for name in (key, "identity"))
    strays = table[~table[names].isin(guesses[key]) | table[names].duplicated()]
    for row, name in strays[names].items():
        raise InputError(
            f"{path}, row {row}: {name!r} is listed twice, or is no query of this run. "
            f"Leave the column `{key}` as it was written."
        )
    table = table.set_index(names).reindex(guesses[key]).fillna("").reset_index(drop=True)
    typed = table[identity].map(lambda name: unicodedata.normalize("NFC", name))
    typed = typed.where(~typed.str.casefold().isin(UNLABELLED), "")
    retyped = pd.Series(map(_is_retyped, typed, guesses["identity"]), dtype=bool)
    retyped &= ~typed.isin(result.gallery.table["identity"])
    if retyped.any():
        log.warning(
            f"A spreadsheet seems to have turned names into numbers in {path}. They are restored: "
            f"{examples(guesses['identity'][retyped].unique())}"
        )
    typed = typed.where(~retyped, guesses["identity"])
    status = table.get(find_column(table, "status"), guesses["status"]).str.casefold()
    decided = (typed != guesses["identity"]) | (
        (status != guesses["status"]) & status.isin([KNOWN, NEW])
    )
    return pd.DataFrame(
        {
            "identity": typed.where(decided | (guesses["status"] != UNCERTAIN), ""),
            "status": guesses["status"],
            "confirmed": decided.map({True: "yes", False: "no"}),
        }
    )


def _is_retyped(typed: str, written: str) -> bool:
    with suppress(ValueError):
        return typed != written and float(typed.replace(",", ".")) == float(written)
    return False


def _animals(photos: Photos) -> list[tuple[object, ...]]:
    return [
        (
            one.file.resolve(),
            one.box,
            one.mask.resolve() if isinstance(one.mask, Path) else one.mask,
        )
        for one in animals(photos)
    ]


def _as_seen_from(photos: Photos, root: Path) -> pd.DataFrame:
    """The table, with paths that start from another root and dates that read only one way."""
    table, found = photos.table.copy(), animals(photos)
    if photos.root.resolve() != root.resolve():
        paths = [relative_path(one.file, root) for one in found]
        table["id"] = [
            path + name.removeprefix(old)
            if re.fullmatch(rf"{re.escape(old)}(#\d+)*", name)
            else name
            for path, old, name in zip(paths, table["path"], table["id"], strict=True)
        ]
        table["path"] = paths
        if "mask" in table:
            table["mask"] = [
                relative_path(one.mask, root) if isinstance(one.mask, Path) else one.mask or ""
                for one in found
            ]
    if "date" in table:
        with suppress(InputError):
            taken = parse_dates(table["date"], photos._day_first, photos.source)
            table["date"] = taken.astype(str).where(taken.notna(), "")
    return table
