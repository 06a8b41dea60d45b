"""Work that takes too long for the page to wait for."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from wildmatch.errors import InputError
from wildmatch.messages import log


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
