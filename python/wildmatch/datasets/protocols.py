"""The recipes that divide a table into gallery and queries. None needs the photos."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from natsort import natsorted

from wildmatch.errors import InputError
from wildmatch.io.columns import GALLERY, QUERY, SIDES, UNLABELLED, find_column, simplified
from wildmatch.io.names import whose
from wildmatch.io.photos import (
    Photos,
    column,
    dates,
    encounter_codes,
    encounter_names,
    individuals,
    select,
)
from wildmatch.messages import counted, log


@dataclass
class Split:
    protocol: str
    photos: Photos
    settings: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, pd.DataFrame] = field(default_factory=dict)  # Rows, by the reason.

    def leave_out(self, rows: np.ndarray | pd.Series, reason: str) -> None:
        rows = np.asarray(rows)
        if rows.any():
            self.left_out[reason] = self.photos.table[rows]
            self.photos = select(self.photos, ~rows)

    def assign(self, is_query: np.ndarray | pd.Series, cure: str) -> "Split":
        if not np.any(is_query):
            raise InputError(f"{self.photos.source}: this split would have no queries. {cure}")
        table = self.photos.table.assign(split=np.where(is_query, QUERY, GALLERY))
        self.photos = replace(self.photos, table=table)
        return self


def _labelled(protocol: str, photos: Photos, **settings: Any) -> Split:
    photos.account.require("name")
    split = Split(protocol, photos, settings)
    split.leave_out(_bare_names(photos).str.casefold().isin(UNLABELLED), "unlabelled")
    if not len(split.photos):
        raise InputError(
            f"{photos.source} has no identities, which a split needs. Add an `identity` column, "
            "name one with --column identity=NAME, or keep each individual in its own folder."
        )
    return split


def _bare_names(photos: Photos) -> pd.Series:
    """Identities without the `<dataset>_` that collections of data sets put in front."""
    names = photos.table["identity"]
    if "dataset" in photos.table:
        prefixes = photos.table["dataset"] + "_"
        return pd.Series(list(map(str.removeprefix, names, prefixes)), names.index, object)
    common = os.path.commonprefix(list(set(names) - {""}))  # noqa: RUF071 (these are not paths)
    return names.str.removeprefix(common[: common.rfind("_") + 1])


def _individuals(photos: Photos) -> pd.Series:
    return pd.Series(individuals(photos), photos.table.index)


def closed_split(photos: Photos) -> Split:
    """The published 80 / 20 split of each individual's photos, row for row."""
    split = _labelled("closed-split", photos)
    names, codes = _bare_names(split.photos).to_numpy(), individuals(split.photos)
    is_query = np.zeros(len(names), bool)
    for rows in whose(split.photos.table).groupby("dataset").indices.values():
        of_individual = pd.Series(rows).groupby([names[rows], codes[rows]]).indices
        order = sorted(of_individual)
        if all(name.isdecimal() for name, _ in order):
            order.sort(key=lambda individual: int(individual[0]))
        generator = _published_generator()
        for individual in order:
            own = rows[of_individual[individual]]
            shuffled = own[np.argsort([next(generator) for _ in own], kind="stable")]
            in_gallery = max(1, min(round(0.8 * len(own)), len(own) - 1))
            is_query[shuffled[in_gallery:]] = True
    return split.assign(is_query, "It needs an individual with two photos.")


def _published_generator() -> Iterator[int]:
    state = 666
    while True:
        state = (1103515245 * state + 12345) % 2**31
        yield state


def time_split(photos: Photos, use_exif: bool = True) -> Split:
    """An individual's last day is its queries, if it was seen on two days or more."""
    split = _labelled("time-split", photos)
    photos.account.require("date")
    days = dates(split.photos, use_exif).dt.normalize()
    split.leave_out(days.isna(), "no date")
    days = days.dropna()
    own_days = days.groupby(_individuals(split.photos))
    is_query = (days == own_days.transform("max")) & (days > own_days.transform("min"))
    return split.assign(
        is_query, "It needs an individual with two dates, in a `date` column or in EXIF."
    )


def unseen_split(photos: Photos, split_column: str | None = None) -> Split:
    """Of the individuals not in the training part, the first encounter is the gallery.

    `split_column` is the one that the photos were loaded with, if any.
    """
    split = _labelled("unseen-split", photos)
    if split_column is None:
        header = _choose_split_column(split.photos)
    else:
        header = None if split_column == "none" else "split"
    split.settings["split_column"] = split_column or header
    if header:
        unseen = _unseen_rows(split.photos, header)
        if not unseen.any():
            raise InputError(_nobody_unseen(photos, [split_column or header]))
        split.leave_out(~unseen, "not an unseen individual's test photo")

    photos.account.require("date")
    taken = dates(split.photos)
    encounters = encounter_names(split.photos, taken)
    if (encounters == "").all():
        raise InputError(
            f"{photos.source} has neither encounters nor dates, in the table or in EXIF, and this "
            "split is never made at random. Add an `encounter` or `date` column, or use "
            "`wildmatch prepare closed-split`."
        )
    name_rank = {name: rank for rank, name in enumerate(natsorted(sorted(set(encounters))))}
    rows = pd.DataFrame(
        {"animal": _individuals(split.photos), "name": encounters.map(name_rank), "date": taken}
    )[encounters != ""]
    split.leave_out(encounters == "", "no encounter or date")

    rows["start"] = rows.groupby(["animal", "name"])["date"].transform("min")
    if undated := rows["start"].isna().sum():
        log.warning(
            f"Encounters with no date ({counted(undated, 'photo')}) are taken in the natural order "
            "of their names, after any dated ones. That may not be their order in time."
        )
    first = rows.sort_values(["start", "name"]).groupby("animal")["name"].transform("first")
    is_query = rows["name"] != first.reindex(rows.index)
    met_again = is_query.groupby(rows["animal"]).transform("any")
    split.leave_out(~met_again, "individual with one encounter")
    return split.assign(is_query[met_again], "It needs an unseen individual with two encounters.")


def _parts(photos: Photos, header: str) -> pd.Series:
    return photos.table[header].str.casefold().map(SIDES)


def _unseen_rows(photos: Photos, header: str) -> pd.Series:
    parts, individuals = _parts(photos, header), _individuals(photos)
    return (parts == QUERY) & ~individuals.isin(individuals[parts == GALLERY])


def _choose_split_column(photos: Photos) -> str | None:
    if published := find_column(photos.table, "split-time_open"):
        return published
    parts = {name: _parts(photos, name) for name in photos.table if "split" in simplified(name)}
    distinct = {tuple(part.fillna("")): name for name, part in parts.items() if part.notna().any()}
    headers = list(distinct.values())
    useful = [name for name in headers if _unseen_rows(photos, name).any()]
    if len(useful) > 1:
        raise InputError(
            f"{photos.source}: the columns {' and '.join(useful)} each leave individuals unseen. "
            "Choose one with --split-column."
        )
    if headers and not useful:
        raise InputError(_nobody_unseen(photos, headers))
    return useful[0] if useful else None


def _nobody_unseen(photos: Photos, headers: list[str]) -> str:
    return (
        f"{photos.source}: in {' and '.join(headers)}, every test individual is in the training "
        "part too, so none is unseen. Choose another --split-column, or add --split-column none "
        "to count everyone as unseen."
    )


def open_split(photos: Photos, held_out: float = 1 / 3, seed: int = 0) -> Split:
    """Per species, a share of the individuals is only in the queries.

    The others give a fifth of their encounters, and at least one if they have two.
    """
    if not 0 < held_out < 1:
        raise InputError(f"--held-out must be a share between 0 and 1, not {held_out}.")
    split = _labelled("open-split", photos, held_out=held_out, seed=seed)
    if not column(photos, "encounter").all():
        photos.account.require("date")
    photos, who = split.photos, whose(split.photos.table)
    rows = pd.DataFrame(
        {
            "species": who["dataset"] + "/" + who["species"],
            "animal": _individuals(photos),
            "animal_draw": _draws(photos.table["identity"], seed),
            "encounter": encounter_codes(photos),
            "encounter_draw": _draws(photos.table["path"], seed),
        }
    )
    place = rows.groupby("species")["animal_draw"].rank(method="dense")
    animal_count = place.groupby(rows["species"]).transform("max")
    is_new = place <= (held_out * animal_count).round().clip(lower=1).clip(upper=animal_count - 1)

    rows["encounter_draw"] = rows.groupby("encounter")["encounter_draw"].transform("min")
    place = rows.groupby("animal")["encounter_draw"].rank(method="dense")
    encounter_count = place.groupby(rows["animal"]).transform("max")
    is_drawn = place <= (encounter_count / 5).round().clip(lower=1)

    def whole_encounters(flags: pd.Series) -> pd.Series:
        return flags.groupby(rows["encounter"]).transform("any")

    stays_known = whole_encounters(place == encounter_count)
    is_query = whole_encounters(is_new) | (whole_encounters(is_drawn) & ~stays_known)
    if is_query.all():
        raise InputError(f"{photos.source}: no gallery would be left. Lower --held-out.")
    return split.assign(is_query, "It needs two individuals of one species.")


def _draws(names: pd.Series, seed: int) -> list[int]:
    """Random numbers that depend on neither the rows' order nor a library's version."""
    digests = (hashlib.sha256(f"{seed}/{name}".encode(errors="replace")).digest() for name in names)
    return [int.from_bytes(digest[:6], "big") for digest in digests]
