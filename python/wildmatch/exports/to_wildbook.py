"""Wildbook's bulk import: a sheet with a row per encounter, and one flat folder of photos."""

import io
import json
import re
import unicodedata
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.exports.destinations import present, unlike
from wildmatch.io.formats.wildbook import NOTE, NOTED
from wildmatch.io.stations import Stations
from wildmatch.io.tables import numbers
from wildmatch.messages import log
from wildmatch.population.captures import Records, sexes

_MOST_PHOTOS = 50  # In one row, whose note must fit into a cell.
_DEGREES = ["latitude", "longitude"]


def wildbook_sheet(
    records: Records, stations: Stations | None
) -> tuple[pd.DataFrame, dict[str, Path | bytes]]:
    """The sheet, and the photos by the names that it gives them."""
    files = records.rows["file"].unique()
    # Wildbook drops all but these characters from a file's name.
    flat = unlike(map(_plain, files), lambda name: re.sub(r"[^a-z0-9. ]", "", name.casefold()))
    names = dict(zip(files, flat, strict=True))
    rows = records.rows.assign(
        asset=records.rows["file"].map(names),
        sex=sexes(records.of_the_animal("sex")),
        **{name: records.cells(name) for name in NOTED},
        **{name: numbers(records.cells(name)) for name in _DEGREES},
    )
    if stations:
        places = stations.rows.groupby("station")[_DEGREES].first()
        rows = rows.fillna({name: rows["station"].map(places[name]) for name in _DEGREES})
    # An encounter is one animal. So two unnamed ones share a row only if no frame shows both.
    visit = rows["encounter"].where(rows["encounter"] != "", rows["asset"])
    crowded = rows.duplicated(["file", "identity"], keep=False).groupby(visit).transform("any")
    apart = pd.Series(range(len(rows)), rows.index).where(crowded & (rows["identity"] == ""), -1)
    keys = [
        visit,
        apart,
        rows["taken"].isna(),
        "identity",
        "station",
        "species",
        "is_guess",
        "has_time",
    ]
    keys.append(rows.groupby(keys).cumcount() // _MOST_PHOTOS)
    sheet = pd.DataFrame(
        [_encounter(own) for _, own in rows.groupby(keys, sort=False)], dtype=object
    )
    sheet = sheet.replace("", None).dropna(axis=1, how="all")
    for needed, cure in {
        "specificEpithet": "a species such as Equus quagga",
        "year": "a date",
    }.items():
        if sheet.reindex(columns=[f"Encounter.{needed}"]).isna().any(axis=None):
            log.warning(f"Wildbook needs {cure} in every row. Fill in Encounter.{needed}.")
    return sheet[sorted(sheet, key=lambda header: "mediaAsset" not in header)], present(names)


def _plain(file: Path) -> str:
    name = unicodedata.normalize("NFKD", file.name).encode("ascii", "ignore").decode()
    return re.sub(r"^(?=[^A-Za-z0-9])", "photo", re.sub(r"[^\w. -]", "", name))


def _encounter(rows: pd.DataFrame) -> dict[str, Any]:
    first, taken = rows.iloc[0], rows["taken"].min()
    genus, _, epithet = first["species"].partition(" ")
    cells = {f"mediaAsset{number}": name for number, name in enumerate(rows["asset"])}
    cells |= {"genus": genus, "specificEpithet": epithet, "locationID": first["station"]}
    cells |= {f"decimal{name.title()}": first[name] for name in _DEGREES}
    notes = rows[list(NOTED)].copy()
    if pd.notna(taken):
        cells |= {"year": taken.year, "month": taken.month, "day": taken.day}
        if first["has_time"]:
            cells |= {"hour": taken.hour, "minutes": taken.minute}
        start = taken.floor("min")
        notes["seconds"] = (rows["taken"] - start).dt.total_seconds().astype(int)
    noted = [
        {key: value for key, value in one.items() if value} for one in notes.to_dict("records")
    ]
    cells |= {
        "sex": first["sex"],
        "state": "unapproved" if first["is_guess"] or not first["name"] else "approved",
        "researcherComments": NOTE + json.dumps(noted),
    }
    encounter = {f"Encounter.{field}": value for field, value in cells.items()}
    return encounter | {"MarkedIndividual.individualID": first["name"]}


def workbook_bytes(sheet: pd.DataFrame) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    for row in [list(sheet), *sheet.where(sheet.notna(), None).to_numpy().tolist()]:
        book.active.append(
            [ILLEGAL_CHARACTERS_RE.sub("", one) if isinstance(one, str) else one for one in row]
        )
    for cells in book.active.iter_rows():
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Or a name such as =A1 would be a formula.
    book.save(content := io.BytesIO())
    return content.getvalue()
