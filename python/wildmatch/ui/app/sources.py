"""A folder or a sheet on its way into the study: how it was read, and what a person corrects."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.columns import SPELLINGS
from wildmatch.io.folder_levels import THE_FOLDERS, is_of_a_camera, read_levels
from wildmatch.io.formats.digikam import read_tags
from wildmatch.io.formats.recognise_format import KEY_HEADERS
from wildmatch.io.formats.translation import Translation
from wildmatch.io.loading import load, table_in
from wildmatch.io.paths import is_clip, walk_photos
from wildmatch.io.photos import Photos, animals, column, select
from wildmatch.io.times import iso_dates, moments
from wildmatch.io.workbooks import TITLE, TITLES
from wildmatch.messages import examples
from wildmatch.study.history import in_words
from wildmatch.study.store.database import is_study
from wildmatch.study.study import Study
from wildmatch.ui.app.disk import typed_folder, typed_path
from wildmatch.ui.app.jobs import taking_notes
from wildmatch.ui.app.sheet_columns import (
    UNDECIDED,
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

_PARTS = {"date": ("year", "month", "day"), "time": ("hour", "minute")}
_IN_A_LAYOUT = {"identity": "individual", "viewpoint": "side", UNUSED: "any"}
_NEEDS = "name", "date", "time", "station"
_SHOWN = 6


class Source(BaseModel):
    path: str
    columns: dict[str, str] = {}  # The use of each header that a person has chosen one for.
    levels: dict[int, str] = {}  # The same, for each level of folders from 0.
    without: list[str] = []  # Sheets of a workbook.
    titles: Literal["", "identity", "station", "unused"] = ""  # What those are named after.
    root: str = ""
    dates: DateOrder = ""
    time_zone: str = ""
    keep_names: str = ""  # With commas between them, like the next.
    unlabelled: str = ""
    station: str = ""  # For the photos that have none, like the next.
    species: str = ""
    # These are the options of `add`.
    session: str = ""
    detector: str = "auto"
    by: str = "auto"
    gap: str = "30min"
    names: str = "auto"


def preview(study: Study, source: Source) -> dict[str, Any]:
    """It can be added if it has no `problem`."""
    path = typed_path(source.path)
    shown: dict[str, Any] = {"path": str(path), "isStudy": is_study(path)}
    levels, account, problem = list[dict[str, str]](), Account(), ""
    with taking_notes(study.folder, is_reading=True) as notes:
        try:
            if not is_study(path):
                photos = _read(study, source, levels)
                account = photos.account
                shown |= _summary(photos)
                _require_settled(photos, levels)
        except InputError as error:
            problem = str(error).removeprefix(f"{path}: ")
    if not is_study(path) and (file := table_in(path) or path).is_file():
        named = headers_by_use(source.columns).get("path", [])
        sheets = sheets_of(file, [*SPELLINGS["path"], *named, *KEY_HEADERS])
        used = account.used or usual_uses(sheets, SPELLINGS, source.columns.values())
        doubts = " ".join(one.part for one in account.doubts if one.need in _NEEDS)
        kept = [one for one in sheets if one.name not in source.without]
        shown["columns"] = columns_of(kept, used, source.columns, doubts)
        for one in shown["columns"] if account.used else ():  # As of another program's sheet.
            is_read = one["name"] not in source.columns and f"`{one['name']}`" not in account.unused
            if is_read and one["use"] == UNUSED:
                one["use"] = "As its format says"
        shown["sheets"] = [one.name for one in sheets] if sheets[1:] else []
        if lacks("path", shown["columns"], problem):
            problem = "Say which column holds each photo's file."
    shown["problem"] = in_app_words(problem, study.folder, is_reading=True)
    others = [one for one in account.unused if not one.startswith(("`", "folder level"))]
    return shown | {"levels": levels, "notes": notes, "unused": others}


def add(study: Study, source: Source) -> list[str]:
    """Returns what it changed, in the History's words."""
    data: Path | Photos = typed_path(source.path)
    if not is_study(typed_path(source.path)):
        data = _read(study, source, levels := list[dict[str, str]]())
        _require_settled(data, levels)
    with study.reading() as records:
        before = set(records.log.numbered)
    options = source.model_dump(include={"detector", "by", "gap", "names"})
    study.add(data, source.session, **options)
    study.updated_guesses()
    with study.reading() as records:
        later = (one for one in records.log.decisions if one.id not in before)
        return [in_words(records, one) for one in later if one.action in ("add", "revise", "sync")]


def _read(study: Study, source: Source, levels: list[dict[str, str]]) -> Photos:
    """It fills in the `levels` of a folder."""
    path, headers = typed_path(source.path), headers_by_use(source.columns)
    columns = {use: headers[use][-1] for use in headers.keys() & SPELLINGS.keys()}
    for use, parts in _PARTS.items():
        if headers.keys() >= set(parts):
            columns[use] = "+".join(headers[part][-1] for part in parts)
        elif lacking := [part for part in parts if part not in headers and headers.keys() & parts]:
            raise InputError(f"Say which column holds the {lacking[0]}.")
    if source.titles not in ("", UNUSED):
        columns[source.titles] = TITLE
    options: dict[str, Any] = date_options(source.dates) | {
        "root": typed_folder(source.root) if source.root.strip() else None,
        "columns": columns,
        "ignore": [*headers.get(UNUSED, ()), *source.without],
        "keep_names": {*study.names(), *_listed(source.keep_names)},
        "unlabelled": _listed(source.unlabelled),
        "time_zone": source.time_zone.strip() or None,
        "clips": True,
    }
    if path.is_dir() and not table_in(path):
        levels += _levels(study, path, source.levels)
    uses = [_IN_A_LAYOUT.get(one["use"], one["use"]) or "any" for one in levels]
    photos = load(path, layout="/".join(uses) or None, **options)
    given = {"station": source.station.strip(), "species": source.species.strip()}
    cells = {name: column(photos, name).replace("", one) for name, one in given.items() if one}
    doubts = [one for one in photos.account.doubts if not (source.titles and one.part == TITLES)]
    account = replace(photos.account, doubts=doubts)
    return replace(photos, table=photos.table.assign(**cells), account=account)


def _listed(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(","))))


def _levels(study: Study, folder: Path, chosen: dict[int, str]) -> list[dict[str, str]]:
    """There are none if the photos' own tags name the animals."""
    files = (file.relative_to(folder).as_posix() for file in walk_photos(folder, clips=True))
    paths = pd.Series(list(files), dtype=object)
    table = pd.DataFrame({"path": paths, "identity": ""}, dtype=object)
    read_tags(tagged := Translation(table, str(folder), folder))
    if tagged.format:
        return []
    parts = pd.DataFrame([path.split("/")[:-1] for path in paths], paths.index, dtype=object)
    parts = parts.fillna("")
    found = read_levels(paths, account := Account())
    uses = [next((use for use in found if found[use].equals(parts[n])), UNUSED) for n in parts]
    if any(not one.instead for one in account.doubts):
        uses = [UNDECIDED] * len(uses)
    elif account.used.get("identity") == THE_FOLDERS and "identity" in uses:
        names = set(found["identity"]) - {""}
        uses[uses.index("identity")] = _named_after(study, names)
    return [
        {
            "name": f"Level {n + 1}",
            "examples": examples(parts[n][parts[n] != ""].unique()),
            "use": chosen.get(n, use),
        }
        for n, use in enumerate(uses)
    ]


def _named_after(study: Study, folders: set[str]) -> str:
    """To take a station for an individual would confirm all of its photos as one animal."""
    with study.reading() as records:
        places = {row.get("station") for row in records.rows.cells.values()}
        places |= {station for _, station in records.stations.setups}
    are_names = bool(folders & study.names())
    are_places = bool(folders & places) or all(map(is_of_a_camera, folders))
    return UNDECIDED if are_names == are_places else "identity" if are_names else "station"


def _require_settled(photos: Photos, levels: list[dict[str, str]]) -> None:
    if any(one["use"] == UNDECIDED for one in levels):
        raise InputError("Say what each level of folders is named after.")
    photos.account.require(*_NEEDS)


def _summary(photos: Photos) -> dict[str, Any]:
    """Only the rows that are shown have their files opened."""
    names, stations = photos.table["identity"], column(photos, "station")
    moments(photos, use_exif=False)  # A date that cannot be read stops it now.
    step = -(-len(photos) // _SHOWN)
    sample = select(photos, pd.Series(range(len(photos)), photos.table.index) % step == 0)
    cells = {name: column(sample, name) for name in ("path", "identity", "station", "session")}
    cells["date"] = iso_dates(*moments(sample))
    cells["isFound"] = pd.Series(
        [one.file.is_file() for one in animals(sample)], sample.table.index
    )
    return {
        "files": photos.table["path"].nunique(),
        "clips": int(photos.table["path"].map(is_clip).sum()),
        "named": int((names != "").sum()),
        "individuals": len(set(names) - {""}),
        "stations": len(set(stations) - {""}),
        "sample": pd.DataFrame(cells).to_dict("records"),
    }
