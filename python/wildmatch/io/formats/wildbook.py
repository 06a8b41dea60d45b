"""Wildbook's sheets, for bulk import or from its exports. A row is an encounter with its photos."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.formats.translation import JSON_FAULTS, Translation
from wildmatch.io.paths import found_under
from wildmatch.io.tables import numbers
from wildmatch.messages import counted, examples, log

SHEET = "wildbook.xlsx"
FIRST_PHOTO = "Encounter.mediaAsset0"
# Wildbook has no fields for these, nor for seconds, so our sheets note them in a comment.
NOTE, NOTED = (
    "wildmatch ",
    ("encounter", "bbox", "theta", "viewpoint", "confirmed", "session", "split", "dataset"),
)
_PHOTO = re.compile(r"encounter\.media[ _]?asset ?(\d+)", re.IGNORECASE)
_NAMES = (
    "MarkedIndividual.individualID",
    "Encounter.individualID",
    "Name0.value",
    "MarkedIndividual.name0.value",
)
_TIME = "year", "month", "day", "hour", "minutes"


def photo_folder(sheet: Path) -> Path:
    return sheet.with_name(f"{sheet.stem}-photos")


def read_wildbook(found: Translation) -> bool:
    assets = {int(one[1]): one[0] for one in map(_PHOTO.fullmatch, found.table) if one}
    if not assets:
        return False
    found.format = "Wildbook's sheet"
    found.read.update(assets.values())
    found.leave_out(found.table[[*assets.values()]].any(axis=1).map({True: "", False: "no photo"}))
    found.take("identity", *_NAMES)
    found.take("station", "Encounter.locationID", "Encounter.verbatimLocality")
    found.take("sex", "Encounter.sex")
    found.take("latitude", "Encounter.decimalLatitude")
    found.take("longitude", "Encounter.decimalLongitude")
    species = found.cells("Encounter.genus") + " " + found.cells("Encounter.specificEpithet")
    found.put("species", species.str.strip(), "Encounter.genus + specificEpithet")
    found.put("date", _dates(found), "Encounter.year to minutes")
    # A row's number would also be that of another encounter, in another sheet.
    names = (found.cells("date") + " " + found.table[assets[min(assets)]]).str.strip()
    again = names.groupby(names).cumcount()
    found.put(
        "encounter", names.where(again == 0, names + "#" + (again + 1).astype(str)), "each row"
    )
    if (numbered := found.cells("Encounter.catalogNumber", "Encounter.id")).all():
        found.put("encounter", numbered, str(numbered.name))

    photos = [_photos(found, number, header) for number, header in sorted(assets.items())]
    found.table = pd.concat(photos).sort_index(kind="stable").fillna("").reset_index(drop=True)
    listed = found.cells("path")
    if (found.root / (own := photo_folder(Path(found.source)).name)).is_dir():
        listed = f"{own}/" + listed
    found.put("path", found_under(found.root, listed, found.source), "Encounter.mediaAsset")
    return True


def _dates(found: Translation) -> pd.Series:
    parts = pd.DataFrame({name: found.cells(f"Encounter.{name}") for name in _TIME})
    stamps = numbers(found.cells("Encounter.dateInMilliseconds"))
    dates = pd.Series("", parts.index, object)
    for row, *cells in parts.itertuples(name=None):
        try:
            # Its exports write 0 or -1 for a part that is not known.
            year, month, day, hour, minute = (_whole(cell) for cell in cells)
            if min(year, month, day) > 0:
                taken = datetime(year, month, day, max(hour, 0), max(minute, 0))
                dates[row] = str(taken if hour >= 0 else taken.date())
            elif stamps[row] > 0:
                dates[row] = str(datetime(1970, 1, 1) + timedelta(seconds=stamps[row] // 1000))
        except (ValueError, OverflowError):
            raise InputError(
                f"{found.source}, row {row}: Encounter.year to Encounter.minutes are no date "
                f"({' '.join(cells)}). Write each as a number, or leave it empty."
            ) from None
    if len(vague := dates.index[(dates == "") & (numbers(parts["year"]) > 0)]):
        log.warning(
            f"{found.source}: {counted(len(vague), 'encounter')} with a year but no day (row "
            f"{examples(vague)}). Their photos are dated by EXIF, if at all."
        )
    return dates


def _whole(cell: str) -> int:
    return -1 if cell.casefold() in ("", "na", "null") else int(float(cell.replace(",", ".")))


def _photos(found: Translation, number: int, header: str) -> pd.DataFrame:
    own = {"bbox": f"Annotation{number}.bbox", "viewpoint": f"Annotation{number}.ViewPoint"}
    given = {name: found.cells(theirs) for name, theirs in own.items() if found.has(theirs)}
    table = found.table.assign(path=found.table[header], **given)[found.table[header] != ""]
    table = table.replace({"bbox": {"null": ""}})
    rows = table.to_dict("index")
    for row, comment in found.cells("Encounter.researcherComments")[table.index].items():
        if comment.startswith(NOTE):
            # One that was edited is a comment like any other.
            with suppress(*JSON_FAULTS, OverflowError):
                noted = json.loads(comment.removeprefix(NOTE))[number]
                rows[row] |= {"encounter": ""} | {
                    key: str(noted[key]) for key in NOTED if key in noted
                }
                if seconds := noted.get("seconds"):
                    taken = datetime.fromisoformat(rows[row]["date"]) + timedelta(seconds=seconds)
                    rows[row]["date"] = str(taken if " " in rows[row]["date"] else taken.date())
    return pd.DataFrame(rows.values(), table.index, dtype=object)
