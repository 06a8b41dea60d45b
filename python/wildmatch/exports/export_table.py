"""`wildmatch.export`: a labelled table, as another program reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.exports.destinations import (
    CLEARING,
    Contents,
    Destination,
    Files,
    are_in,
    folder_per_individual,
    require_free,
    write_folder,
)
from wildmatch.exports.model_input import ModelInput
from wildmatch.exports.safe_names import fits_a_folder, safe_names
from wildmatch.exports.to_camtrap_dp import camtrap_dp_folder
from wildmatch.exports.to_camtrapr import camtrapr_files
from wildmatch.exports.to_mark import mark_files, time_intervals
from wildmatch.exports.to_secr import secr_files
from wildmatch.exports.to_wildbook import wildbook_uploads
from wildmatch.io.formats.wildbook import SHEET, photo_folder
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.manifests import manifest_path
from wildmatch.io.photos import Photos, animals, is_guess
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.stations import Stations, StationTable
from wildmatch.io.tables import csv_bytes
from wildmatch.io.times import parse_duration
from wildmatch.messages import counted, log
from wildmatch.population.captures import Records, covariate, independent
from wildmatch.population.flanks import count_flanks, may_count_twice
from wildmatch.population.habitat import Habitat, habitat_of
from wildmatch.population.sessions import Session, Window
from wildmatch.population.survey import keep_dated, keep_placed, plan_survey, require_one_species
from wildmatch.storage import check_outputs, replacing, write_bytes
from wildmatch.study.store.database import is_study
from wildmatch.study.survey_stations import stations_of

_MODELS = {"camtrapr": camtrapr_files, "secr": secr_files, "mark": mark_files}
_FORMATS = (*_MODELS, "camtrap-dp", "wildbook", "folders")
# The formats that an option has a meaning for.
_FOR = {
    "--stations": (*_MODELS, "camtrap-dp", "wildbook"),
    "--sessions": (*_MODELS,),
    "--covariates": (*_MODELS,),
    "--groups": ("mark",),
    "--detector count": ("secr", "camtrapr"),
    "--independence": (*_MODELS,),
    "--flank apart": (*_MODELS,),
    "--utc-offset": ("camtrap-dp",),
    "--location": ("wildbook",),
    "--habitat": ("secr",),
}
_BURST = "30min"


@dataclass(frozen=True)
class _Design:
    to: str
    window: Window
    sessions: str | None
    covariates: list[str] | None
    groups: list[str]
    detector: str
    independence: timedelta | None
    flank: str | None
    utc_offset: str | None
    location: str | None


@dataclass
class _Output:
    files: Files = field(default_factory=dict)
    folders: dict[Path, Contents] = field(default_factory=dict)
    sessions: list[Session] = field(default_factory=list)


def export(
    data: Data,
    out: str | PathLike[str],
    *,
    to: str,
    occasion: str | timedelta = "7d",
    start: str | date | None = None,
    end: str | date | None = None,
    stations: StationTable | None = None,
    confirmed_only: bool = True,
    force: bool = False,
    sessions: str | None = None,
    covariates: str | Sequence[str] | None = None,
    groups: str | Sequence[str] | None = None,
    detector: str = "proximity",
    independence: str | timedelta | None = None,
    flank: str | None = None,
    utc_offset: str | None = None,
    location: str | None = None,
    station_columns: StationColumns | None = None,
    habitat: str | PathLike[str] | pd.DataFrame | None = None,
) -> dict[str, Any]:
    """Write for "camtrapr", "secr", "mark", "camtrap-dp" or "wildbook", or copy into "folders".

    `occasion` is a length of time, or "session" for one occasion in each session.
    `sessions`, `covariates` and `groups` name columns. `flank` is "left", "right" or "apart".
    `habitat` bounds the fit in secr's script, and is given as for `estimate`.
    A table's guesses count as photos with no name, unless `confirmed_only` is False.
    Returns the `files`; counts of `photos`, `guesses`, `individuals`, `occasions` and `flanks`;
    each of the `sessions` with its number of occasions; MARK's `time_intervals`; and the
    `account` of what was read, as lines of text.
    """
    out, to = Path(out), to.casefold()
    _require_choice("format", to, _FORMATS)
    _require_choice("detector", detector, ("proximity", "count"))
    _require_choice("flank", flank or "apart", ("left", "right", "apart"))
    has_stations = isinstance(stations, pd.DataFrame) or stations or station_columns
    given = [has_stations, sessions, covariates, groups, detector == "count", independence]
    given += [flank == "apart", utc_offset, location, habitat is not None]
    for (flag, formats), value in zip(_FOR.items(), given, strict=True):
        if value and to not in formats:
            raise InputError(f"{flag} is for --to {' or '.join(formats)}. Leave it out.")
    photos = as_photos(data)
    window = Window.of(occasion, start, end, photos.day_first)
    independence = independence or (_BURST if detector == "count" else None)
    interval = parse_duration(independence, "--independence") if independence else None
    design = _Design(
        to,
        window,
        sessions,
        _listed(covariates),
        _listed(groups) or [],
        detector,
        interval,
        flank,
        utc_offset,
        location,
    )
    places = None
    if to in _FOR["--stations"]:
        places = stations_of(photos, stations, station_columns, needs_effort=to != "wildbook")

    records = _records(_without_guesses(photos) if confirmed_only else photos, design)
    if to in _MODELS:
        output = _for_models(records, design, places, habitat_of(habitat, places), out)
    else:
        output = _with_photos(records, design, places, out)
    inputs = [*_files_of(photos), *(places.files if places else ())]
    inputs += [Path(habitat)] if isinstance(habitat, str | PathLike) else []
    check_outputs(output.files, force, inputs)
    for folder in output.folders:
        require_free(folder)
    for folder, contents in output.folders.items():
        write_folder(folder, contents)
    for path, content in output.files.items():
        with replacing(path, content):
            write_bytes(path, content)

    rows, planned = records.rows, output.sessions if to != "camtrapr" or places else []
    return {
        "files": [*output.folders, *output.files],
        "photos": len(rows),
        "guesses": int(rows["is_guess"].sum()),
        "individuals": len(set(rows["identity"]) - {""}),
        "occasions": sum(session.count for session in planned) or None,
        "flanks": count_flanks(rows["identity"], rows["flank"]),
        "sessions": {session.name: session.count for session in planned},
        "time_intervals": time_intervals(planned) if to == "mark" and planned[1:] else None,
        "account": records.photos.account.lines() + (places.account.lines() if places else []),
    }


def _require_choice(what: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise InputError(f"There is no {what} {given!r}. Use one of: {', '.join(choices)}.")


def _listed(columns: str | Sequence[str] | None) -> list[str] | None:
    if columns is None:
        return None
    names = ",".join([columns] if isinstance(columns, str) else columns).split(",")
    return [name for name in map(str.strip, names) if name not in ("", "none")]


def _without_guesses(photos: Photos) -> Photos:
    table = photos.table
    if not (is_guessed := is_guess(photos) & (table["identity"] != "")).any():
        return photos
    cure = "Review them, or add --with-guesses."
    if is_guessed.all():
        raise InputError(
            f"All names in {photos.source} are guesses that nobody has confirmed. {cure}"
        )
    log.warning(f"Left out {counted(is_guessed.sum(), 'name')} that nobody has confirmed. {cure}")
    blanks = {
        name: table[name].mask(is_guessed, "")
        for name in table.filter(["identity", "confirmed", "alias"])
    }
    return replace(photos, table=table.assign(**blanks))


def _records(photos: Photos, design: _Design) -> Records:
    records, to = Records(photos), design.to
    is_timed = design.independence or to in ("camtrapr", "camtrap-dp", "wildbook")
    records.count_as_read({name: name for name in [*design.groups, *(design.covariates or ())]})
    records.photos.account.require("name", *["time"] * bool(is_timed))
    if to in (*_MODELS, "folders"):
        is_ours = is_study(Path(photos.source))
        cure = "Confirm some in the app." if is_ours else "Add --column identity=NAME."
        records.keep(records.rows["identity"] != "", "with no identity", cure)
    if design.flank:
        sides = ["left", "right"] if design.flank == "apart" else [design.flank]
        lack = f"that show no {' or '.join(sides)} flank"
        records.keep(records.rows["flank"].isin(sides), lack, "Add --column viewpoint=NAME.")
    if to == "folders":
        records.keep(records.rows["file"].map(Path.is_file), "that cannot be found", "Add --root.")
        records.keep(~records.may_show_people(), "that may show people", CLEARING)
    return records


def _for_models(
    records: Records, design: _Design, stations: Stations | None, habitat: Habitat | None, out: Path
) -> _Output:
    to = design.to
    if to == "camtrapr" and not design.window.has_whole_days():
        raise InputError(
            "camtrapR's occasions are whole days from midnight. Change --occasion or --start, or "
            "use --to secr."
        )
    survey = plan_survey(
        records,
        stations,
        design.window,
        design.sessions,
        is_spatial=to != "mark",
        is_in_sequence=to == "mark",
    )
    if to != "camtrapr":
        require_one_species(records)
    if to == "mark" and design.window.length is None and len(survey.sessions) < 2:
        raise InputError(
            "--occasion session needs several sessions, one after another. Add a column "
            "`session`, or --sessions year."
        )
    rows, output = survey.rows, _Output(sessions=survey.sessions)
    headers = design.covariates
    if headers is None:  # MARK's columns depend on them, so there they must be asked for.
        headers = ["sex"] if to != "mark" and records.cells("sex").any() else []
    covariates = pd.DataFrame(
        {header: covariate(records, header) for header in [*design.groups, *headers]}, rows.index
    )
    for path, own in _by_flank(rows, design.flank, out).items():
        own = independent(own, design.independence) if design.independence else own
        given = ModelInput(
            own,
            survey.sessions,
            covariates.loc[own.index],
            design.groups,
            design.detector,
            habitat,
            Destination.of(path),
        )
        output.files |= _MODELS[to](given)
        output.files[given.to.names] = _names_file(given.renamed)
    return output


def _by_flank(rows: pd.DataFrame, flank: str | None, out: Path) -> dict[Path, pd.DataFrame]:
    if flank == "apart":
        return {out.with_stem(f"{out.stem}-{side}"): own for side, own in rows.groupby("flank")}
    if may_count_twice(rows):
        log.warning(
            "An animal that has a name for each flank is counted twice. --flank apart writes the "
            "left and the right histories separately."
        )
    return {out: rows}


def _with_photos(
    records: Records, design: _Design, stations: Stations | None, out: Path
) -> _Output:
    to, window = design.to, design.window
    if to == "camtrap-dp" or window.first or window.last:
        keep_dated(records, window)
    elif to == "wildbook":
        records.add_times()
    if to == "camtrap-dp":
        keep_placed(records)
        folder = camtrap_dp_folder(records, stations, window, design.utc_offset, out.name)
        return _Output({}, {out: folder})
    if to == "folders":
        names = safe_names(records.rows["identity"], fits_a_folder)
        listed = _names_file([("identity", *pair) for pair in names.items()])
        folder = folder_per_individual(records.rows, names)
        return _Output({Destination.of(out).names: listed}, {out: folder})
    return _for_wildbook(records, stations, design.location, out)


def _for_wildbook(
    records: Records, stations: Stations | None, location: str | None, out: Path
) -> _Output:
    if out.suffix.lower() in (".csv", ".tsv", ".txt", ".xls"):
        raise InputError(
            f"Wildbook is safe only with .xlsx: from a CSV, it takes 007 and 7 for one animal. "
            f"Use --out {out.with_suffix('.xlsx')}."
        )
    is_folder = out.suffix.lower() != ".xlsx"
    uploads, named = (
        wildbook_uploads(records, stations, location),
        Path(SHEET) if is_folder else out,
    )
    output, inside = _Output(), Contents()
    for number, (workbook, copies) in enumerate(uploads, 1):
        sheet = named.with_stem(f"{named.stem}-{number}") if uploads[1:] else named
        folder = photo_folder(sheet)
        inside |= {str(sheet): workbook} | {f"{folder}/{name}": copies[name] for name in copies}
        output.files[sheet] = workbook
        if not is_folder and not are_in(folder, copies):
            output.folders[folder] = copies
    return _Output({}, {out: inside}) if is_folder else output


def _names_file(renamed: list[tuple[str, str, str]]) -> bytes:
    """Every individual, station and species, and whatever else had to be changed."""
    always = ("identity", "station", "species")
    listed = [row for row in renamed if row[0] in always or row[1] != row[2]]
    return csv_bytes(pd.DataFrame(listed, columns=["kind", "name", "exported"]))


def _files_of(photos: Photos) -> list[Path]:
    table = Path(photos.source)
    pictures = (file for one in animals(photos) for file in (one.file, one.mask))
    own = [table, manifest_path(table)] if table.is_file() else []
    return [*own, *(file for file in pictures if isinstance(file, Path))]
