"""Small 8-bit pictures that one step of a command leaves for a later one, in a temporary file."""

import math
import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from wildmatch.storage import cache_folder


class Spool:
    """It only saves work, so it holds nothing while it is closed or its disk is full."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: dict[Hashable, tuple[int, tuple[int, ...]]] = {}
        self._lock = threading.Lock()

    @property
    def is_open(self) -> bool:
        return self._file is not None

    @contextmanager
    def opened(self) -> Iterator[None]:
        with ExitStack() as stack:
            with self._lock, suppress(OSError):
                if not self._file:
                    # The usual temporary folder may be in memory.
                    (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
                    self._file = stack.enter_context(TemporaryFile(buffering=0, dir=folder))
                    stack.callback(self._close)
            yield

    def _close(self) -> None:
        with self._lock:
            self._file, self._places = None, {}

    def put(self, key: Hashable, pixels: np.ndarray) -> None:
        with self._lock, suppress(OSError):
            if self._file:
                place = self._file.seek(0, 2)
                if self._file.write(pixels.tobytes()) == pixels.size:
                    self._places[key] = place, pixels.shape

    def get(self, key: Hashable) -> np.ndarray | None:
        with self._lock:
            if not self._file or key not in self._places:
                return None
            place, shape = self._places[key]
            self._file.seek(place)
            return np.frombuffer(self._file.read(math.prod(shape)), np.uint8).reshape(shape)
