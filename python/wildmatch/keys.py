"""The key under which a result is cached, derived from the value that computes it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import field, fields, is_dataclass
from inspect import isfunction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.ops.backends import Backend
from wildmatch.storage import content_hash

# Raise this when a change alters every result. A class whose own results change raises its own
# `revision` instead.
REVISION = 6


class Key(NamedTuple):
    digest: str
    lasting: (
        bool  # Otherwise a part is known only by its address, so the key ends with the process.
    )


def unkeyed(**options: Any) -> Any:
    """A field that cannot change the result, or that the other fields determine."""
    return field(compare=False, repr=False, **options)


def key_of(value: Any) -> Key:
    """Every field counts, and a file by its content. A `_cache_key` method may stand for them."""
    opaque = []

    def plain(part: Any) -> Any:
        if hasattr(part, "_cache_key") and (key := part._cache_key()) is not None:
            return plain(key)
        if isinstance(part, Backend):
            return part.name  # No result depends on the threads or the instruction set.
        if is_dataclass(part) and not hasattr(part, "_cache_key"):
            values = {one.name: getattr(part, one.name) for one in fields(part) if one.compare}
            return type(part).__name__, getattr(part, "revision", 0), plain(values)
        if isinstance(part, np.ndarray) and part.dtype != object:
            return part.shape, part.dtype.str, hashlib.sha256(part.tobytes()).hexdigest()
        if isinstance(part, np.ndarray | np.generic):
            return part.tolist()
        if isinstance(part, Mapping):
            return [(name, plain(one)) for name, one in part.items()]
        if isinstance(part, list | tuple):
            return list(map(plain, part))
        if isinstance(part, Path):
            return content_hash(part)
        if isfunction(part) and "<" not in part.__qualname__:
            return part.__qualname__
        if part is None or isinstance(part, str | int | float):
            return part
        opaque.append(part)
        return id(part)

    return Key(hashlib.sha256(ascii([REVISION, plain(value)]).encode()).hexdigest(), not opaque)


def row_keys(*columns: Iterable[ArrayLike]) -> np.ndarray:
    """An integer for each row of these arrays of integers."""
    rows = (np.hstack(parts, dtype=np.int64) for parts in zip(*columns, strict=True))
    return np.frombuffer(b"".join(hashlib.sha256(row.data).digest()[:8] for row in rows), "<i8")
