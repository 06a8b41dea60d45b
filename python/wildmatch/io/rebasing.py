"""Bringing rows from one table into another, whose paths start elsewhere."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.dates import parse_dates
from wildmatch.io.loading import with_ids
from wildmatch.io.manifests import REJECTED
from wildmatch.io.paths import relative_path
from wildmatch.io.photos import Photos, animals, embeddings_of


def as_seen_from(photos: Photos, root: Path) -> pd.DataFrame:
    """The table, with paths that start from another root and dates that read only one way."""
    table, found = photos.table.drop(columns=REJECTED, errors="ignore"), animals(photos)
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
            taken = parse_dates(table["date"], photos.day_first, photos.source)
            table["date"] = taken.astype(str).where(taken.notna(), "")
    return table


def followed_by(photos: Photos, more: Photos) -> Photos:
    """Without the rows of `more` that only repeat an animal and its name."""
    table = pd.concat([photos.table, as_seen_from(more, photos.root)], ignore_index=True).fillna("")
    is_new = ~table.filter(["path", "bbox", "mask", "identity"]).duplicated()
    is_kept = is_new | (table.index < len(photos))
    own = None
    if photos.embeddings is not None:
        own = pd.DataFrame(np.concatenate([embeddings_of(photos), embeddings_of(more)]))
    return replace(photos, table=with_ids(table[is_kept].astype(object)), embeddings=own)
