"""Work that takes too long for the page to wait for, such as an export."""

import logging
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from wildmatch.errors import InputError
from wildmatch.exports.export_table import export
from wildmatch.io.loading import load
from wildmatch.io.photos import select
from wildmatch.io.table_files import save_table
from wildmatch.messages import log
from wildmatch.study.study import Study

_FILES = {
    "mark": "histories.inp",
    "secr": "captures.txt",
    "camtrapr": "records.csv",
    "camtrap-dp": "camtrap-dp",
    "wildbook": "wildbook.xlsx",
    "table": "catalogue.csv",
}


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._hear, self._thread = hear, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._hear(record)


@contextmanager
def listening(hear: Callable[[logging.LogRecord], None]) -> Iterator[None]:
    """To the notes and warnings of this thread."""
    log.addHandler(listener := _Listener(hear))
    try:
        yield
    finally:
        log.removeHandler(listener)


class Jobs:
    """One at a time. A job that is cut off leaves the study as it was."""

    def __init__(self) -> None:
        self.state: dict[str, Any] | None = None
        self._running = threading.Lock()

    def start(self, name: str, work: Callable[[], None]) -> None:
        if not self._running.acquire(blocking=False):
            raise InputError("Another job is still running. Wait for it to finish.")
        self.state = state = {"name": name, "isRunning": True, "note": "", "error": ""}

        def run() -> None:
            try:
                with listening(lambda record: state.update(note=record.getMessage())):
                    work()
            except Exception as error:
                state["error"] = str(error) or type(error).__name__
                if not isinstance(error, InputError | OSError):
                    raise
            finally:
                self._running.release()
                state["isRunning"] = False

        threading.Thread(target=run, daemon=True).start()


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
            (one for one in folder.rglob("[!.]*") if one.is_file()),
            key=lambda one: (one != out, one),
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
