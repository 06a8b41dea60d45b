"""The table of photos that every command works on, with any embeddings of the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.columns import GALLERY, QUERY, UNLABELLED
from wildmatch.io.dates import parse_dates
from wildmatch.io.formats.exif import exif_date
from wildmatch.io.images import Animal
from wildmatch.io.name_cells import flank_in
from wildmatch.io.names import KINDS, whose
from wildmatch.io.paths import Locator
from wildmatch.io.regions import is_inline_mask, parse_box
from wildmatch.io.tables import numbers
from wildmatch.vectors import unit


@dataclass(frozen=True, eq=False)
class Photos:
    """One row per animal in a photo. Made by `wildmatch.load`.

    `table` holds text only, "" where a value is missing. It has the input's columns, and always
    `path`, `id` and `identity`. Its index is the row number in the input.
    """

    table: pd.DataFrame = field(repr=False)
    root: Path
    source: str
    day_first: bool | None = field(default=None, repr=False)
    embeddings: pd.DataFrame | None = field(default=None, repr=False)  # The user's own, by index.
    shown: str | None = field(default=None, repr=False)  # As in `Animal`.
    empty_frames: pd.DataFrame | None = field(
        default=None, repr=False
    )  # Frames that were left out.
    account: Account = field(default_factory=Account, repr=False)
    # For a study's kept pictures, by index: their `hashes`, and the content of the `original`.
    kept: pd.DataFrame | None = field(default=None, repr=False)
    year_first: bool = field(default=False, repr=False)  # As the user said, for station tables too.
    time_zone: str | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.table)

    def to_frame(self) -> pd.DataFrame:
        return self.table.reset_index(drop=True)


def column(photos: Photos, name: str) -> pd.Series:
    if name in photos.table:
        return photos.table[name]
    return pd.Series("", photos.table.index, object)


def select(photos: Photos, rows: np.ndarray | pd.Series) -> Photos:
    """The rows at these positions, or where this is true."""
    return replace(photos, table=photos.table.iloc[np.asarray(rows)])


def skipped_table(rows: pd.DataFrame, reasons: Mapping[int, str]) -> pd.DataFrame:
    order = sorted(reasons)
    table = rows.iloc[order].assign(reason=np.array([reasons[row] for row in order], object))
    return table[["path", "reason", "id"]].drop_duplicates().reset_index(drop=True)


def sides(photos: Photos) -> tuple[Photos, Photos]:
    """The gallery and the queries. With no split, the unlabelled photos are the queries."""
    split, labelled = column(photos, "split"), column(photos, "identity") != ""
    if not split.isin([GALLERY, QUERY]).any():
        return select(photos, labelled), select(photos, ~labelled)
    return select(photos, split == GALLERY), select(photos, split == QUERY)


def flanks(photos: Photos) -> pd.Series:
    """Which side each photo shows: "left", "right", or "" for any other view or none."""
    return column(photos, "viewpoint").map(flank_in).astype(object)


def is_guess(photos: Photos) -> pd.Series:
    """Whether a photo was enrolled under a name that nobody has confirmed."""
    return column(photos, "confirmed").str.casefold().isin(["no", "n", "false", "0"])


def individuals(*sides: Photos) -> np.ndarray:
    """An integer per row of the `sides`, end to end, or -1 where the row has no name.

    One name is several animals if it is used in several data sets, or for several species.
    """
    table = whose(
        pd.concat([side.table.filter([*KINDS, "identity"]) for side in sides], ignore_index=True)
    )
    keys = table["identity"] + "\x1f" + table["dataset"] + "\x1f" + table["species"]
    return pd.factorize(keys.where(table["identity"] != ""))[0]


def locate(photos: Photos) -> list[Path | None]:
    """Each row's file, or None if it is not there."""
    return list(map(Locator(photos.root).find, photos.table["path"]))


def animals(photos: Photos) -> list[Animal]:
    locator = Locator(photos.root)

    def file(spelled: str) -> Path:
        return locator.find(spelled) or photos.root / spelled

    found, thetas = [], numbers(column(photos, "theta")).replace([np.nan, np.inf, -np.inf], 0)
    cells = (column(photos, name) for name in ("path", "bbox", "mask"))
    for row, theta, path, box, mask in zip(photos.table.index, thetas, *cells, strict=True):
        try:
            corners = parse_box(box)
        except ValueError as error:
            raise InputError(
                f"{photos.source}, row {row}: the bbox {box!r} {error}. "
                "Write it as [x, y, width, height] in pixels, or leave it empty."
            ) from None
        if mask.casefold() in UNLABELLED | {"[]", "nan", "none"}:
            given = None
        else:
            given = mask if is_inline_mask(mask) else file(mask)
        found.append(Animal(file(path), corners, given, photos.shown, theta if corners else 0))
    return found


def dates(photos: Photos, use_exif: bool = True) -> pd.Series:
    """When each photo was taken: from the table, else from EXIF, else NaT."""
    taken = parse_dates(column(photos, "date"), photos.day_first, photos.source)
    missing = taken.isna()
    if use_exif and missing.any():
        from_exif = [file and exif_date(file) for file in locate(select(photos, missing))]
        taken[missing] = pd.Series(from_exif, taken.index[missing], taken.dtype)
    return taken


def encounter_names(photos: Photos, taken: pd.Series | None = None) -> pd.Series:
    """Each photo's encounter, else the day it was taken, else ""."""
    names = column(photos, "encounter")
    names = names.where(~names.str.casefold().isin(UNLABELLED), "")
    unnamed = names == ""
    if unnamed.any():
        days = dates(select(photos, unnamed)) if taken is None else taken[unnamed]
        names[unnamed] = days.dt.strftime("%Y-%m-%d").fillna("")
    return names


def encounter_codes(photos: Photos) -> np.ndarray:
    """An integer per photo, shared within an encounter. A photo with none has its own.

    A named encounter may hold several animals, unless the table counts each animal's encounters
    anew (1, 2, 3). A day is an encounter of one animal only.
    """
    names = encounter_names(photos)
    identities = pd.Series(individuals(photos), names.index).astype(str).astype(object)
    shared = (names == column(photos, "encounter")) & (names != "")
    most_animals = identities[shared].groupby(names[shared]).nunique().max()
    if most_animals > max(2, identities.nunique() / 2):
        shared[:] = False
    keys = column(photos, "dataset") + "\x1f" + names + "\x1f" + identities.where(~shared, "")
    return codes(keys.where(names != "", ""))


def codes(names: pd.Series | np.ndarray) -> np.ndarray:
    """An integer per name. Each empty name gets one of its own."""
    names = np.asarray(names, object)
    ranks = pd.factorize(names)[0]
    return pd.factorize(np.where(names == "", len(names) + np.arange(len(names)), ranks))[0]


def is_own(backbone: Any) -> bool:
    return isinstance(backbone, np.ndarray) or str(backbone).lower().endswith(".npy")


def with_embeddings(tables: Sequence[Photos], backbone: Any) -> list[Photos]:
    """If `backbone` is embeddings, they have one row for each of the tables', end to end."""
    if not is_own(backbone):
        return list(tables)
    name, rows = "The embeddings", sum(map(len, tables))
    if not isinstance(backbone, np.ndarray):
        name = str(backbone)
        try:
            backbone = np.lib.format.open_memmap(backbone, "r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{name} cannot be read ({error}). Write it with numpy.save."
            ) from None
    if backbone.ndim != 2 or len(backbone) != rows or not backbone.size:
        raise InputError(
            f"{name} must have shape ({rows}, dimensions), not {backbone.shape}: a row for each "
            f"photo of {' and then of '.join(photos.source for photos in tables)}."
        )
    if backbone.dtype.kind not in "fiu" or not np.isfinite(backbone).all():
        raise InputError(f"{name} must hold finite numbers only. Embed those photos again.")
    values = unit(np.asarray(backbone, np.float64)).astype(np.float32)
    parts = np.split(values, np.cumsum([len(photos) for photos in tables])[:-1])
    return [
        replace(photos, embeddings=pd.DataFrame(part, photos.table.index))
        for photos, part in zip(tables, parts, strict=True)
    ]


def embeddings_of(photos: Photos) -> np.ndarray:
    assert photos.embeddings is not None
    return photos.embeddings.loc[photos.table.index].to_numpy()
