"""Making a study, or choosing one to open."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from wildmatch.errors import InputError
from wildmatch.exports.safe_names import fits_a_folder
from wildmatch.storage import write_bytes
from wildmatch.study.logbook import settings_folder
from wildmatch.study.share_files import unpack_share
from wildmatch.study.store.database import folder_of, is_study
from wildmatch.study.study import Study
from wildmatch.ui.app.disk import disk_routes, typed_folder
from wildmatch.ui.app.replies import Text, as_json, new_app, received

_MOST_RECENT = 12


def _recent() -> list[str]:
    with suppress(OSError, ValueError, TypeError):
        return list(map(str, json.loads((settings_folder() / "studies.json").read_bytes())))
    return []


def remember(study: Study) -> None:
    latest = list(dict.fromkeys([str(study.folder.resolve()), *_recent()]))[:_MOST_RECENT]
    with suppress(OSError):
        write_bytes(settings_folder() / "studies.json", json.dumps(latest).encode())


def routes_for_choosing(address_of: Callable[[Path], str], scratch: Path) -> FastAPI:
    """`address_of` opens a study, unless it is open already."""
    app, opening = new_app(), threading.Lock()
    app.include_router(disk_routes)

    @app.get("/api/studies")
    def recent() -> Response:
        there = [one for one in map(Path, _recent()) if is_study(one)]
        listed = [{"name": one.name, "path": str(one)} for one in there]
        return as_json({"recent": listed, "folder": str(Path.cwd())})

    @app.post("/api/studies/open")
    def open_study(path: Text) -> Response:
        if not is_study(folder := folder_of(typed_folder(path))):
            raise InputError(
                f"{folder} is not a study. Make a new one, and add these photos to it."
            )
        with opening:
            return as_json({"address": address_of(folder)})

    @app.post("/api/studies/new")
    def new_study(folder: Text, name: Text) -> Response:
        if not (name := name.strip()) or not fits_a_folder(name):
            raise InputError("Give the study a name that a folder can have, such as lynx-2026.")
        if (place := typed_folder(folder) / name).exists():
            raise InputError(f"{place} exists already. Choose another name, or open that study.")
        Study(place).create()
        return open_study(str(place))

    @app.post("/api/studies/share")
    async def open_share(request: Request, name: str, folder: str) -> Response:
        file = await received(request, scratch)
        try:
            place = await run_in_threadpool(unpack_share, file, typed_folder(folder), name)
        finally:
            file.unlink()
        return await run_in_threadpool(open_study, str(place))

    return app
