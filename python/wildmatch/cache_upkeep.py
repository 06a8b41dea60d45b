"""What the cache holds, and pruning it. Weights and data sets are never pruned."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from wildmatch.storage import cache_folder

LEFTOVERS, WEIGHTS = "left by killed runs", "weights"
_ABANDONED = timedelta(days=1)  # A younger unfinished file may be a running command's.
_UNFINISHED = re.compile(r"\..+\.part")


class Entry(NamedTuple):
    kind: str
    path: Path
    size: int
    used: datetime


def entries() -> Iterator[Entry]:
    cache = cache_folder()
    for pattern in (".*.part", "features/*/*", "weights/*"):
        for path in cache.glob(pattern):
            if _UNFINISHED.fullmatch(path.name):
                kind = LEFTOVERS
            elif path.suffix == ".shard":
                kind = path.parent.name.rpartition("-")[0]
            elif path.parent.name == WEIGHTS:
                kind = path.parent.name
            else:
                continue
            with suppress(FileNotFoundError):  # Another run has merged it.
                status = path.stat()
                yield Entry(kind, path, status.st_size, datetime.fromtimestamp(status.st_mtime))


def prune(unused_for: timedelta) -> int:
    """Returns the bytes that were freed."""
    freed, now = 0, datetime.now()
    for entry in list(entries()):
        limit = _ABANDONED if entry.kind == LEFTOVERS else unused_for
        if entry.kind != WEIGHTS and now - entry.used >= limit:
            with suppress(OSError):  # Windows keeps a file that another run has mapped.
                entry.path.unlink()
                freed += entry.size
    return freed
