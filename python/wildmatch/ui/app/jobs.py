"""Work that takes too long for the page to wait for."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.messages import Step, log, watcher
from wildmatch.ui.app.wording import in_app_words

_MOST_NOTES = 40


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[logging.LogRecord], None]) -> None:
        super().__init__()
        self._hear, self._thread = hear, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._hear(record)


@contextmanager
def taking_notes(study: Path, is_reading: bool = False) -> Iterator[list[dict[str, Any]]]:
    """Yields a list that gets each note and warning of this thread once, in the app's words."""
    notes: list[dict[str, Any]] = []

    def hear(record: logging.LogRecord) -> None:
        text = in_app_words(record.getMessage(), study, is_reading)
        note = {"text": text, "isWarning": record.levelno >= logging.WARNING}
        if note not in notes:
            notes[:] = [*notes, note][-_MOST_NOTES:]

    log.addHandler(listener := _Listener(hear))
    try:
        yield notes
    finally:
        log.removeHandler(listener)


class _Cancelled(BaseException):
    """Like Ctrl-C, it passes every handler of faults."""


class Jobs:
    """One at a time. A job that is cut off keeps only what it had finished."""

    def __init__(self, study: Path) -> None:
        self.state: dict[str, Any] | None = None
        self._study, self._running = study, threading.Lock()

    def start(self, name: str, work: Callable[[], Any]) -> None:
        """What `work` returns becomes the state's `result`."""
        if not self._running.acquire(blocking=False):
            raise InputError("Another job is still running. Wait for it to finish, or cancel it.")
        state: dict[str, Any] = {"name": name, "number": (self.state or {}).get("number", 0) + 1}
        state |= {"isRunning": True, "isCancelled": False, "step": None, "result": None}
        self.state = state = state | {"notes": [], "error": ""}
        threading.Thread(target=self._run, args=[state, work], daemon=True).start()

    def cancel(self, number: int) -> None:
        """It stops at its next step of progress."""
        if (state := self.state) and state["number"] == number and state["isRunning"]:
            state["isCancelled"] = True

    def _run(self, state: dict[str, Any], work: Callable[[], Any]) -> None:
        def watch(step: Step) -> None:
            if state["isCancelled"]:
                raise _Cancelled
            state["step"] = step._asdict() if step.done < step.total else None

        watcher.set(watch)
        was_cut_off, about = False, (self._study, state["name"] == "add")
        try:
            with taking_notes(*about) as state["notes"]:
                state["result"] = work()
        except _Cancelled:
            was_cut_off = True
        except Exception as error:
            state["error"] = in_app_words(str(error) or type(error).__name__, *about)
            if not isinstance(error, InputError | OSError):
                raise
        finally:
            self._running.release()
            state.update(isRunning=False, isCancelled=was_cut_off, step=None)
