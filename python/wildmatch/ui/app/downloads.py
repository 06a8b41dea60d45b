"""An export, as one file that the browser saves."""

import re
import shutil
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wildmatch.errors import InputError
from wildmatch.exports.export_table import export
from wildmatch.io.loading import load
from wildmatch.io.paths import is_photo
from wildmatch.io.photos import select
from wildmatch.io.tables import csv_bytes
from wildmatch.messages import progress
from wildmatch.study.study import Study

_FILES = {
    "mark": "histories.inp",
    "secr": "captures.txt",
    "camtrapr": "records.csv",
    "camtrap-dp": "camtrap-dp",
    "wildbook": "wildbook.xlsx",
}
_CHOOSING = {"session", "species"}


class Export(BaseModel):
    to: Literal["mark", "secr", "camtrapr", "camtrap-dp", "wildbook", "table"]
    session: str = ""
    species: str = ""
    sessions: str = ""
    occasion: str = ""
    start: str = ""
    end: str = ""
    flank: str = ""
    utc_offset: str = ""
    location: str = ""


class Downloads:
    """Only the latest is kept, and only as long as the app runs."""

    def __init__(self, study: Study, scratch: Path) -> None:
        self._study, self._folder = study, scratch / "export"
        self._latest: Path | None = None

    def write(self, wanted: Export) -> dict[str, Any]:
        self._latest = None
        shutil.rmtree(self._folder, ignore_errors=True)
        photos = load(
            self._study, where=wanted.model_dump(include=_CHOOSING, exclude_defaults=True)
        )
        is_named = photos.table["identity"] != ""
        if not is_named.any():
            raise InputError(
                "No photo is confirmed yet, and guesses are not exported. Review some."
            )
        photos, parts = select(photos, is_named), self._folder / "parts"
        study = re.sub(r"\W+", "-", self._study.folder.resolve().name)[:40]
        name = f"{study}-{wanted.to}-{datetime.now():%Y-%m-%d-%H%M%S}"
        parts.mkdir(parents=True)
        if wanted.to == "table":
            (file := self._folder / f"{name}.csv").write_bytes(csv_bytes(photos.table))
            done = {"photos": len(photos), "individuals": photos.table["identity"].nunique()}
        else:
            options = wanted.model_dump(exclude=_CHOOSING, exclude_defaults=True)
            done = export(photos, out := parts / _FILES[wanted.to], **options)
            _pack(out if out.is_dir() else parts, file := self._folder / f"{name}.zip")
        self._latest = file
        counts = {key: int(done[key]) for key in ("photos", "individuals")}
        about = {"name": file.name, "bytes": file.stat().st_size}
        return counts | about | {"unconfirmed": int((~is_named).sum())}

    def file(self, name: str) -> Path:
        if not (latest := self._latest) or latest.name != name:
            raise InputError("That file is no longer there. Export it again.")
        return latest


def _pack(folder: Path, archive: Path) -> None:
    """Each file goes once it is packed, so that the photos take their space only once."""
    files = sorted(one for one in folder.rglob("[!.]*") if one.is_file())
    with (
        zipfile.ZipFile(archive, "w", strict_timestamps=False) as packed,
        progress("Packing files", len(files)) as advance,
    ):
        for file in files:
            method = zipfile.ZIP_STORED if is_photo(file, clips=True) else zipfile.ZIP_DEFLATED
            packed.write(file, file.relative_to(folder), method)
            file.unlink()
            advance(1)
