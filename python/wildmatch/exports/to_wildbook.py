"""Wildbook's bulk import: sheets with a row per encounter, each with a flat folder of photos."""

import io
import json
import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from wildmatch.errors import InputError
from wildmatch.exports.destinations import Contents, present, unlike
from wildmatch.exports.safe_names import safe_names
from wildmatch.io.formats.wildbook import NOTE, NOTED
from wildmatch.io.images import Animal, Unreadable, read_crop, read_size
from wildmatch.io.stations import Stations
from wildmatch.io.tables import numbers
from wildmatch.messages import counted, examples, log
from wildmatch.population.captures import Records, sexes

_MOST_PHOTOS = 50  # In one row, whose note must fit into a cell.
_PER_UPLOAD = 200  # Photos, unless the server is set otherwise.
_ACCEPTED = (".jpg", ".jpeg", ".png")
_DEGREES = ["latitude", "longitude"]
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def wildbook_uploads(
    records: Records, stations: Stations | None, location: str | None
) -> list[tuple[bytes, Contents]]:
    """Each workbook, and its photos by the names that it gives them."""
    if not location and len(paths := records.rows["path"][records.rows["station"] == ""]):
        records.photos.account.require("station")
        raise InputError(
            f"Wildbook needs a location for every photo, and {records.photos.source} has "
            f"{counted(len(paths), 'photo')} with no station: {examples(paths)}. Add --location, "
            "with a locationID that your Wildbook knows."
        )
    files = records.rows["file"].unique()
    # Wildbook drops all but these characters from a file's name.
    flat = unlike(map(_plain, files), lambda name: re.sub(r"[^a-z0-9. ]", "", name.casefold()))
    names = dict(zip(files, flat, strict=True))
    rows = records.rows.assign(
        name=_writable(records.rows["name"]),
        frame=pd.factorize(records.rows["file"])[0],
        asset=records.rows["file"].map(names),
        is_withheld=records.may_show_people(),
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
    encounters = [own for _, own in rows.groupby(keys, sort=False)]
    if not rows["species"].str.contains(" ").all():
        log.warning(
            "Wildbook needs a species such as Equus quagga in every row. Fill in "
            "Encounter.specificEpithet."
        )
    if rows["taken"].isna().any():
        log.warning("Wildbook needs a date in every row. Fill in Encounter.year.")
    copies = present(names, rows["file"][rows["is_withheld"]])
    for file, name in names.items():
        if name in copies and file.suffix.lower() not in _ACCEPTED:
            copies[name] = partial(_as_jpeg, file)
    uploads = []
    for batch in _batches(encounters):
        sheet = pd.DataFrame([_encounter(own, location) for own in batch], dtype=object)
        assets = (name for own in batch for name in own["asset"] if name in copies)
        uploads.append((_workbook(sheet), {name: copies[name] for name in assets}))
    if len(uploads) > 1:
        log.info(f"Wildbook takes {_PER_UPLOAD} photos at a time, so upload each sheet on its own.")
    return uploads


def _batches(encounters: list[pd.DataFrame]) -> Iterator[list[pd.DataFrame]]:
    """The animals of one frame come one after another, so that it is seldom uploaded twice."""
    batch: list[pd.DataFrame] = []
    assets: set[str] = set()
    for own in sorted(encounters, key=lambda own: own["frame"].min()):
        if len(assets.union(own["asset"])) > _PER_UPLOAD:
            yield batch
            batch, assets = [], set()
        batch.append(own)
        assets.update(own["asset"])
    yield batch


def _writable(names: pd.Series) -> pd.Series:
    """Only to drop what a workbook cannot hold would join two animals."""
    unfit = {name for name in names if _NOT_IN_XML.search(name)}
    if not unfit:
        return names
    spelled = safe_names(names, lambda name: not _NOT_IN_XML.search(name))
    changes = (f"{name!r} is {spelled[name]}" for name in sorted(unfit))
    log.warning(f"A workbook cannot hold some names, so in it {examples(changes)}.")
    return names.mask(names.isin(unfit), names.map(spelled))


def _plain(file: Path) -> str:
    name = file.name if file.suffix.lower() in _ACCEPTED else f"{file.stem}.jpg"
    name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.sub(r"^(?=[^A-Za-z0-9])", "photo", re.sub(r"[^\w. -]", "", name))


def _as_jpeg(file: Path) -> bytes:
    try:
        pixels = read_crop(Animal(file), max(read_size(file)), use_mask=False, whole=True).pixels
    except Unreadable as reason:
        raise InputError(
            f"Wildbook takes only JPEG and PNG, and {file} cannot be converted: {reason}. "
            "Replace it, or remove its row."
        ) from None
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=95)
    return content.getvalue()


def _encounter(rows: pd.DataFrame, location: str | None) -> dict[str, Any]:
    first, taken = rows.iloc[0], rows["taken"].min()
    rows = rows[~rows["is_withheld"]]  # Wildbook would ask for their pictures.
    genus, _, epithet = first["species"].partition(" ")
    cells = {f"mediaAsset{number}": name for number, name in enumerate(rows["asset"])}
    cells |= {"genus": genus, "specificEpithet": epithet}
    cells |= {"locationID": location or first["station"]}
    cells |= {"verbatimLocality": first["station"]} if location else {}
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


def _workbook(sheet: pd.DataFrame) -> bytes:
    import openpyxl

    sheet = sheet.replace("", None).dropna(axis=1, how="all")
    sheet = sheet[sorted(sheet, key=lambda header: "mediaAsset" not in header)]
    book = openpyxl.Workbook()
    for row in [list(sheet), *sheet.where(sheet.notna(), None).to_numpy().tolist()]:
        book.active.append(
            [_NOT_IN_XML.sub("\ufffd", one) if isinstance(one, str) else one for one in row]
        )
    for cells in book.active.iter_rows():
        for cell in cells:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # Or a name such as =A1 would be a formula.
    book.save(content := io.BytesIO())
    return content.getvalue()
