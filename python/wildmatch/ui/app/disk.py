"""What the page may see of the disk in order to choose from it: names, and never contents."""

import os
import string
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import Response
from natsort import natsorted, ns

from wildmatch.errors import InputError
from wildmatch.io.paths import is_photo
from wildmatch.study.store.database import is_study
from wildmatch.ui.app.replies import Text, as_json

_SHEETS = ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".json"
_MOUNTS = "/Volumes", "/media", "/run/media", "/mnt"
_MOST = 1000

disk_routes = APIRouter()


def typed_path(text: str) -> Path:
    """Of something that exists. Windows puts quotes around a path that is copied."""
    path = Path(text.strip().strip('"'))
    with suppress(RuntimeError, ValueError):  # `~photos` is no user's home, and may be a folder.
        path = path.expanduser()
    if not text.strip() or not os.path.exists(path):  # noqa: PTH110 (Path raises on long names)
        raise InputError(f"There is no {text.strip() or 'such folder'}. Give its whole path.")
    return Path(os.path.abspath(path))  # noqa: PTH100 (links stay as they were typed)


def typed_folder(text: str) -> Path:
    if not (path := typed_path(text)).is_dir():
        raise InputError(f"{path} is a file. Choose a folder.")
    return path


@disk_routes.post("/api/folder")
def folder(path: Text) -> Response:
    place = typed_path(path) if path else Path.cwd()
    file = None if place.is_dir() else str(place)
    return as_json(_listing(place.parent if file else place) | {"file": file})


def _listing(place: Path) -> dict[str, Any]:
    folders, sheets, photos = [], [], 0
    try:
        entries = [one for one in os.scandir(place) if not one.name.startswith((".", "$"))]
    except OSError as error:
        raise InputError(f"{place} cannot be opened: {error.strerror}.") from None
    for entry in entries:
        with suppress(OSError):
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.name.lower().endswith(_SHEETS):
                sheets.append(entry.name)
            else:
                photos += is_photo(Path(entry.name), clips=True)

    def listed(names: list[str]) -> list[dict[str, Any]]:
        paths = (place / name for name in natsorted(names, alg=ns.IGNORECASE)[:_MOST])
        return [{"name": one.name, "path": str(one), "isStudy": is_study(one)} for one in paths]

    return {
        "path": str(place),
        "parent": str(place.parent) if place.parent != place else None,
        "isStudy": is_study(place),
        "folders": listed(folders),
        "sheets": listed(sheets),
        "isCut": max(len(folders), len(sheets)) > _MOST,
        "photos": photos,
        "starts": _starts(),
    }


def _starts() -> dict[str, str]:
    """The home folder, and where cards and disks appear."""
    drives = [f"{letter}:\\" for letter in string.ascii_uppercase] if os.name == "nt" else _MOUNTS
    starts = {}
    with suppress(RuntimeError):
        starts["Home"] = str(Path.home())
    for drive in drives:
        with suppress(OSError):
            starts |= {drive: drive} if any(Path(drive).iterdir()) else {}
    return starts
