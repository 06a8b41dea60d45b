"""Whether the folders of a batch are named after individuals or after stations."""

import re
from dataclasses import replace

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import QUERY
from wildmatch.io.encounters import stations_of
from wildmatch.io.photos import Photos, column
from wildmatch.messages import counted, examples, log
from wildmatch.study.intake.batch import SILENT, Batch, as_flags, with_columns
from wildmatch.study.name_lookup import is_automatic
from wildmatch.study.store.photo_rows import FOLDERED, FRAME, NAME
from wildmatch.study.store.records import Records

_OF_A_CAMERA = re.compile(r"(?i)(?<![a-z])(station|site|cam(era)?|trap|card|dcim)(?![a-z]{2})")


def with_folder_names(
    batch: Batch,
    records: Records,
    photos: Photos,
    folders: str,
    station_from: int | None,
    are_frames: bool,
) -> Photos:
    """Only what a person meant as an individual's name stays in `identity`."""
    table, is_query = photos.table, column(photos, "split") == QUERY
    names = table["identity"]
    is_silent = is_query | (not names.any())
    if station_from is not None:
        table = table.assign(station=stations_of(photos, station_from))
    if photos.account.used.get("identity") == "the folders" and names.any() and not is_query.any():
        if station_from is not None:
            taken_for = folders if folders == "individuals" else None
        elif folders != "auto":
            taken_for = folders
        elif _have_only_moved(records, photos):
            taken_for, is_silent = None, is_query | True
        else:
            taken_for = _taken_for(batch, records, names, are_frames)
        if taken_for == "stations":
            table = table.assign(station=names, identity="", **{FOLDERED: "station"})
        else:
            table = table.assign(identity=names if taken_for else "", **{FOLDERED: "identity"})
    if labelled := (is_query & (names != "")).sum():
        log.info(f"The names of {counted(labelled, 'query', 'queries')} are not used.")
    names = table["identity"].mask(is_query, "")
    return with_columns(
        replace(photos, table=table), {"identity": names, SILENT: as_flags(is_silent)}
    )


def _have_only_moved(records: Records, photos: Photos) -> bool:
    """The study has them all, each from a folder of the same name that is no longer there."""
    files = records.files
    return all(
        frame in records.rows.frames
        and files.file(frame).parent.name == (photos.root / path).parent.name
        and not files.file(frame).exists()
        for frame, path in zip(photos.table[FRAME], photos.table["path"], strict=True)
    )


def _taken_for(batch: Batch, records: Records, names: pd.Series, are_frames: bool) -> str:
    folders, everyone = set(names) - {""}, records.catalogue.individuals
    called = {name for one in everyone for name in (one.name, *one.aliases)}
    called |= {row.get(NAME, "") for row in records.photos.values()}
    places = {row.get("station") for row in records.rows.cells.values()}
    places |= {station for _, station in (*records.stations.setups, *batch.stations)}
    are_names = bool(folders & called) or any(map(is_automatic, folders))
    are_places, listed = bool(folders & places), examples(sorted(folders))
    are_places |= not are_names and all(map(_OF_A_CAMERA.search, folders))
    if are_names == are_places and (everyone or are_names):
        raise InputError(
            f"It is not clear whether the folders of {batch.source} ({listed}) are named after "
            "individuals or after stations. Add --folders individuals or --folders stations."
        )
    if are_places or (are_frames and not are_names):
        taken_for, other = "stations", "individuals"
    else:
        taken_for, other = "individuals", "stations"
    log.info(
        f"The folders {listed} are taken for {taken_for}. If they are {other}, undo this, and add "
        f"them with --folders {other}."
    )
    return taken_for
