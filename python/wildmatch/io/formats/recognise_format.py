"""Telling which program wrote a file, and handing it to that format's reader."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.formats import camtrap_dp, wild_me, wildbook
from wildmatch.io.formats.camera_trap_tables import read_addaxai, read_camtrapr, read_timelapse
from wildmatch.io.formats.detected_animals import as_translation
from wildmatch.io.formats.detector_json import read_detections
from wildmatch.io.formats.translation import JSON_FAULTS, Translation
from wildmatch.io.formats.wild_me import read_coco, read_miewid

# Headers that mark a header row, in tables that have no column of paths by a usual name.
KEY_HEADERS = [wildbook.FIRST_PHOTO, "relative_path", "observationID"]
_TABLE_READERS = (
    wildbook.read_wildbook,
    camtrap_dp.read_joined,
    read_addaxai,
    read_timelapse,
    read_camtrapr,
    wild_me.read_hotspotter,
    read_miewid,
)


def translate_table(table: pd.DataFrame, source: str, root: Path) -> Translation:
    found = Translation(table, source, root)
    if table.empty:
        raise InputError(f"{source} lists no photos. Name a table or folder that has some.")
    if {"path", "identity"} <= set(table):  # Ours carry the other's columns along.
        return found
    if not any(read(found) for read in _TABLE_READERS) and found.has("observationID", "mediaID"):
        package = Path(source).with_name(camtrap_dp.PACKAGE)
        if package.is_file() and not found.has("filePath"):
            return translate_json(package, root)
    return found


def translate_json(path: Path, root: Path | None) -> Translation:
    cure = "Name a Camtrap DP's datapackage.json, a COCO file, or what a detector wrote."
    with explaining_faults(path, "a list of photos", cure):
        content = json.loads(path.read_bytes())
        if camtrap_dp.is_package(content):
            return camtrap_dp.read_package(content, path, root)
        if isinstance(content, dict) and "annotations" in content:
            return read_coco(content, path, root)
        return as_translation(*read_detections(content), path, root)


@contextmanager
def explaining_faults(path: Path, kind: str, cure: str) -> Iterator[None]:
    """JSON of another shape fails wherever it is first touched."""
    try:
        yield
    except InputError:
        raise
    except (OSError, *JSON_FAULTS) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else cause
        raise InputError(f"{path} cannot be read as {kind} ({cause}). {cure}") from None


def listing_in(files: dict[str, Path]) -> Path | None:
    """Of a folder's files, by their names in lower case, the one that lists its photos."""
    if package := files.get(camtrap_dp.PACKAGE):
        with explaining_faults(package, "a data package", "Mend it, or move it out of the folder."):
            if camtrap_dp.is_package(json.loads(package.read_bytes())):
                return package
    return files.get(wild_me.TABLE) or files.get(wildbook.SHEET)
