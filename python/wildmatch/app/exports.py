"""Exports that are asked for in the app. Each goes into a folder of its own in the study."""

import logging
import shutil
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wildmatch.app.jobs import listening
from wildmatch.catalogue.exporting import export
from wildmatch.data.loading import load
from wildmatch.data.photos import select
from wildmatch.data.table_files import save_table
from wildmatch.errors import InputError
from wildmatch.study.study import Study

_FILES = {
    "mark": "histories.inp",
    "secr": "captures.txt",
    "camtrapr": "records.csv",
    "camtrap-dp": "camtrap-dp",
    "wildbook": "wildbook.xlsx",
    "table": "catalogue.csv",
}


class Export(BaseModel):
    to: Literal["mark", "secr", "camtrapr", "camtrap-dp", "wildbook", "table"]
    session: str = ""
    occasion: str = "7d"
    flank: str = ""
    utc_offset: str = ""


class Exports:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._written: list[Path] = []

    def write(self, wanted: Export) -> dict[str, Any]:
        photos = load(self._study, where={"session": wanted.session} if wanted.session else None)
        is_named = photos.table["identity"] != ""
        if not is_named.any():
            raise InputError(
                "No photo is confirmed yet, and guesses are not exported. Review some."
            )
        photos, name = select(photos, is_named), f"{datetime.now():%Y-%m-%d-%H%M%S-%f}"[:-3]
        folder, notes = self._study.folder / "exports" / f"{name}-{wanted.to}", []
        out = folder / _FILES[wanted.to]

        def hear(record: logging.LogRecord) -> None:
            notes.append(record.getMessage())

        try:
            with listening(hear):
                if wanted.to == "table":
                    save_table(
                        photos.table, out, photos.root, {"rejected": []}, [photos.source], False
                    )
                    done = {
                        "photos": len(photos),
                        "individuals": photos.table["identity"].nunique(),
                    }
                else:
                    options = wanted.model_dump(exclude={"session"}, exclude_defaults=True)
                    done = export(photos, out, **options)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        files = sorted(
            (one for one in folder.rglob("*") if one.is_file()), key=lambda one: (one != out, one)
        )
        links = [
            {"name": one.name, "number": len(self._written) + n} for n, one in enumerate(files)
        ]
        self._written += files
        counts = {key: int(done[key]) for key in ("photos", "individuals")}
        about = {"folder": str(folder.absolute()), "unconfirmed": int((~is_named).sum())}
        return counts | about | {"files": links, "notes": notes}

    def file(self, number: int) -> Path:
        if number not in range(len(self._written)) or not self._written[number].is_file():
            raise InputError("That file is no longer there. Export it again.")
        return self._written[number]
