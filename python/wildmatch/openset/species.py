"""Dividing a table into the parts that are identified on their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos, column


class Species(NamedTuple):
    name: str  # Its data set and species; "" if the table has neither.
    gallery: np.ndarray  # Rows.
    queries: np.ndarray
    gallery_names: np.ndarray  # Per gallery row: `name`, with any blank filled in from that row.


def split_by_species(gallery: Photos, queries: Photos) -> list[Species]:
    """A row that lacks its data set or species could be of any. With no queries, by the gallery."""
    table = pd.DataFrame(
        {
            name: pd.concat([column(side, name) for side in (gallery, queries)], ignore_index=True)
            for name in ("dataset", "species")
        }
    )
    table["species"] = table["species"].str.casefold()
    # Where only one value is ever given, a blank is an omission.
    for name, within in (("dataset", np.zeros(len(table))), ("species", "dataset")):
        given = table.assign(value=table[name].where(table[name] != "")).groupby(within)["value"]
        table[name] = given.transform("first").where(given.transform("nunique") == 1, table[name])
    known, asked = table[: len(gallery)].to_numpy(), table[len(gallery) :].to_numpy()
    parts = []
    for key in dict.fromkeys(map(tuple, asked if len(asked) else known)):
        values = np.array(key, object)
        fits = ((known == values) | (known == "") | (values == "")).all(axis=1)
        rows = np.flatnonzero(fits), np.flatnonzero((asked == values).all(axis=1))
        names = np.array(list(map(_name, np.where(values == "", known[fits], values))), object)
        parts.append(Species(_name(values), *rows, names))
    return parts


def species_of_queries(gallery: Photos, queries: Photos) -> np.ndarray:
    names = np.full(len(queries), "", object)
    for one in split_by_species(gallery, queries):
        names[one.queries] = one.name
    return names


def _name(values: np.ndarray) -> str:
    return "/".join(filter(None, values))
