"""Whether the folders of a batch are named after individuals or after stations."""

from dataclasses import replace

from wildmatch.errors import InputError
from wildmatch.io.columns import QUERY
from wildmatch.io.folder_levels import (
    LEVEL,
    THE_FOLDERS,
    is_of_a_camera,
    with_first_level_as_stations,
    with_levels_read_again,
    with_stations_from,
)
from wildmatch.io.photos import Photos, column
from wildmatch.messages import counted, examples, log
from wildmatch.study.intake.batch import SILENT, Batch, as_flags, with_columns
from wildmatch.study.name_lookup import is_automatic
from wildmatch.study.store.photo_rows import FOLDERED, FRAME, NAME
from wildmatch.study.store.records import Records


def with_folder_names(
    batch: Batch,
    records: Records,
    photos: Photos,
    folders: str,
    station_from: int | None,
    are_frames: bool,
) -> Photos:
    """Only what a person meant as an individual's name stays in `identity`."""
    is_query, origin = column(photos, "split") == QUERY, photos.account.used.get("identity", "")
    is_silent = is_query | (not photos.table["identity"].any())
    if station_from is not None:
        photos = with_stations_from(photos, station_from, folders == "individuals")
    elif folders == "individuals":
        photos = with_levels_read_again(photos, None, has_names=True)
    is_guessed = photos.account.used.get("identity") == THE_FOLDERS and not is_query.any()
    if folders != "stations" or origin != THE_FOLDERS:
        # Whether the first level holds stations is for the study to say, below.
        doubts = [doubt for doubt in photos.account.doubts if not doubt.instead]
        replace(photos.account, doubts=doubts, name_fault="").require("name")
    filled = "identity" if origin == THE_FOLDERS or origin.startswith(LEVEL) else ""
    if is_guessed and station_from is None and folders != "individuals":
        if folders == "auto" and _have_only_moved(records, photos):
            photos, is_silent = with_columns(photos, {"identity": ""}), is_query | True
        elif folders == "stations" or _are_stations(batch, records, photos, are_frames):
            photos, filled = with_first_level_as_stations(photos), "station"
    if filled == "identity" and photos.account.name_fault:
        raise InputError(photos.account.name_fault)
    if filled and not is_query.any():
        photos = with_columns(photos, {FOLDERED: filled})
    names = photos.table["identity"]
    if labelled := (is_query & (names != "")).sum():
        log.info(f"The names of {counted(labelled, 'query', 'queries')} are not used.")
    return with_columns(photos, {"identity": names.mask(is_query, ""), SILENT: as_flags(is_silent)})


def _have_only_moved(records: Records, photos: Photos) -> bool:
    """The study has them all, each from a folder of the same name that is no longer there."""
    files = records.files
    return all(
        frame in records.rows.frames
        and files.file(frame).parent.name == (photos.root / path).parent.name
        and not files.file(frame).exists()
        for frame, path in zip(photos.table[FRAME], photos.table["path"], strict=True)
    )


def _are_stations(batch: Batch, records: Records, photos: Photos, are_frames: bool) -> bool:
    folders, everyone = set(photos.table["identity"]) - {""}, records.catalogue.individuals
    if not folders:
        return False
    called = {name for one in everyone for name in (one.name, *one.aliases)}
    called |= {row.get(NAME, "") for row in records.photos.values()}
    places = {row.get("station") for row in records.rows.cells.values()}
    places |= {station for _, station in (*records.stations.setups, *batch.stations)}
    are_names = bool(folders & called) or any(map(is_automatic, folders))
    are_places, listed = bool(folders & places), examples(sorted(folders))
    are_places |= not are_names and all(map(is_of_a_camera, folders))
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
    return taken_for == "stations"
