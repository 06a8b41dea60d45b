"""A session's stations, as a table that a person edits or reads from a file."""

import re
from collections import Counter
from typing import Any
from zlib import crc32

import pandas as pd
from natsort import natsorted
from pydantic import BaseModel

from wildmatch.errors import InputError
from wildmatch.io.station_columns import CAMTRAP_DP_NAMES, SPELLINGS
from wildmatch.io.station_positions import DEGREES, METRES
from wildmatch.io.stations import read_stations
from wildmatch.messages import examples
from wildmatch.study.history import in_words
from wildmatch.study.intake import station_changes
from wildmatch.study.store import photo_rows
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.ui.app.disk import typed_path
from wildmatch.ui.app.jobs import taking_notes
from wildmatch.ui.app.replies import Stale
from wildmatch.ui.app.sheet_columns import (
    UNUSED,
    DateOrder,
    columns_of,
    date_options,
    headers_by_use,
    lacks,
    sheets_of,
    usual_uses,
)
from wildmatch.ui.app.wording import in_app_words

Rows = list[dict[str, str]]
_DATES = ["start", "end", "Problem1_from", "Problem1_to"]


class Edited(BaseModel):
    session: str
    version: int
    rows: Rows


class StationFile(BaseModel):
    path: str
    session: str = ""
    columns: dict[str, str] = {}  # The use of each header that a person has chosen one for.
    without: list[str] = []  # Sheets of a workbook.
    dates: DateOrder = ""
    zone: str = ""
    occasions: str = ""
    replace: bool = False


def _rows(records: Records, session: str) -> Rows:
    """A position is shown once: in degrees if those are known of all."""
    setups = records.stations.of(session)
    rows = [{"station": name, **one} for name in natsorted(setups) for one in setups[name]]
    hidden = ("projection", *(METRES if all("latitude" in one for one in rows) else DEGREES))
    return [{n: one[n] for n in one if n not in hidden and n[:1] != "@"} for one in rows]


def _version(records: Records) -> int:
    return crc32(ascii(records.stations.setups).encode())


def photos_at(records: Records, session: str) -> Counter[str]:
    """The session "" has those of all."""
    rows = (row for row in records.photos.values() if session in ("", row.get("session")))
    return Counter(row["station"] for row in rows if row.get("station"))


def positions(records: Records, session: str) -> dict[str, tuple[float, float]]:
    table = records.stations_for([session]) if session else None
    if table is None:
        return records.positions
    return {row.station: (row.x, row.y) for row in table.rows.itertuples()}


def screen(records: Records, session: str | None) -> dict[str, Any]:
    """A session with no table of its own starts from the one that stands in for it."""
    given = natsorted({own for own, _ in records.stations.setups})
    sessions = natsorted({*given, *(row.get("session", "") for row in records.photos.values()), ""})
    if session is None:  # The latest, unless one table serves them all.
        session = "" if given == [""] else sessions[-1]
    source = records.stations.stand_in(session) if session else ""
    rows, counts = _rows(records, source), photos_at(records, session)
    if not given:  # The photos' own table may have placed them.
        rows = [dict(zip(photo_rows.DEGREES, one, strict=True)) for one in records.rows.degrees]
    unplaced = natsorted(counts.keys() - {one["station"] for one in rows})
    is_metric = any("x" in one for one in rows)
    fixed = ["station", *(METRES if is_metric else DEGREES[::-1]), *_DATES]
    return {
        "session": session,
        "sessions": sessions,
        "standIn": source if given and source != session else None,
        "version": _version(records),
        "columns": list(dict.fromkeys([*fixed, *(name for one in rows for name in one)])),
        "rows": rows + [{"station": name} for name in unplaced],
        "unplaced": unplaced,
        "photos": list(counts.items()),
        "hasMap": bool(positions(records, session)),
    }


def save(study: Study, edited: Edited) -> dict[str, Any]:
    """The whole table is checked, and only the stations that were edited change."""
    rows = [{n: cell.strip() for n, cell in one.items() if cell.strip()} for one in edited.rows]
    bare = {one["station"] for one in rows if one.keys() == {"station"}}
    rows, session = [one for one in rows if one.keys() - {"station"}], edited.session
    table = station_changes.in_session(_checked(rows) if rows else {}, session)
    with study.writing() as records:
        if edited.version != _version(records):
            raise Stale("The stations were changed in another window, so nothing was saved.")
        if lost := bare - photos_at(records, session).keys():  # Those with photos stay listed.
            raise InputError(f"Give the position of {examples(sorted(lost))}, or remove the row.")
        before, after = _by_station(_rows(records, session)), _by_station(rows)
        changed = (name for name in before | after if before.get(name) != after.get(name))
        wanted = {(session, name): table.get((session, name), []) for name in changed}
        changes = records.stations.changes(wanted)
        return _said(study, study.record("stations", stations=changes) if changes else None)


def _by_station(rows: Rows) -> dict[str, Rows]:
    grouped: dict[str, Rows] = {}
    for row in rows:
        grouped.setdefault(row["station"], []).append(row)
    return grouped


def _checked(rows: Rows) -> station_changes.Table:
    if not all("station" in one for one in rows):
        raise InputError("A row has no station. Give it a name, or remove it.")
    try:
        return station_changes.read(pd.DataFrame(rows, dtype=object).fillna(""), None)
    except InputError as error:  # The page has no row numbers.
        names = {str(place): one["station"] for place, one in enumerate(rows)}
        words = re.sub(r"\brow (\d+)", lambda row: names.get(row[1], row[0]), str(error))
        raise InputError(words) from None


def _said(study: Study, decision: int | None) -> dict[str, Any]:
    with study.reading() as records:
        text = in_words(records, records.log.numbered[decision]) if decision else "Nothing changed"
    return {"decision": decision, "text": text}


def _choices(file: StationFile) -> dict[str, list[str]]:
    headers = headers_by_use(file.columns)
    headers["ignore"] = [*headers.pop(UNUSED, ()), *file.without]
    given = {"zone": file.zone.strip(), "occasions": file.occasions.strip()}
    return headers | {name: [value] for name, value in given.items() if value}


def preview(study: Study, file: StationFile) -> dict[str, Any]:
    path, chosen = typed_path(file.path), _choices(file)
    shown: dict[str, Any] = {}
    sheets = sheets_of(path, [*chosen.get("station", ()), *SPELLINGS["station"], *CAMTRAP_DP_NAMES])
    used = usual_uses(sheets, SPELLINGS, chosen)
    problem = ""
    with taking_notes(study.folder, is_reading=True) as notes:
        try:
            found = read_stations(
                path, chosen, time_zone=study.time_zone(), **date_options(file.dates)
            )
            used, shown["stations"] = found.account.used, found.rows["station"].nunique()
        except InputError as error:
            problem = str(error).removeprefix(f"{path}: ")
    kept = [one for one in sheets if one.name not in file.without]
    doubts = problem if "seems to hold" in problem else ""
    shown["columns"] = columns_of(kept, used, file.columns, doubts)
    if lacks("station", shown["columns"], problem):
        problem = "Say which column holds the stations' names."
    shown["problem"] = in_app_words(problem, study.folder, is_reading=True)
    return shown | {"sheets": [one.name for one in sheets] if sheets[1:] else [], "notes": notes}


def read(study: Study, file: StationFile) -> dict[str, Any]:
    options: dict[str, Any] = date_options(file.dates) | {
        "replace": file.replace,
        "station_columns": _choices(file),
    }
    return _said(study, study.set_stations(typed_path(file.path), file.session, **options))
