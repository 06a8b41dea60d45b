"""The feature cache: per set of settings, a folder of shards that never change once written.

A shard holds the keys of some photos and their arrays, and is mapped into memory. There is no
index and no lock, so any number of runs can share a cache, and a killed one loses one batch.
"""

import hashlib
import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.ops.bank import Bank, Features, bank_from_arrays
from wildmatch.storage import cache_folder, map_arrays, mark_as_used, write_arrays

Arrays = dict[str, np.ndarray]

_KIND, _FORMAT = "cache shard", 1
# Each mapped file takes a file descriptor, so small shards are merged.
_SHARDS_PER_MERGE = 32
_SMALL_SHARD = 256


class Shard(Arrays):
    path: Path


class _StoredFeatures(Features):
    """They reach a worker as the name of their file."""

    path: Path

    def __reduce__(self) -> tuple[Any, ...]:
        return _mapped_features, (self.path.absolute(),)


@lru_cache(512)
def _mapped_features(path: Path) -> Features:
    return bank_from_arrays(map_arrays(path, _KIND, _FORMAT, verify=False))._segments[0]


def bank_of(shard: Shard) -> Bank:
    bank = bank_from_arrays(shard)
    features = _StoredFeatures(*bank._segments[0])
    features.path = shard.path
    return replace(bank, _segments=(features,))


class Store:
    """The shards that hold any of the `wanted` keys. Unless `mapped`, they are read whole."""

    def __init__(
        self, name: str, settings: Mapping[str, Any], wanted: Iterable[bytes], mapped: bool = True
    ) -> None:
        self._mapped = mapped
        digest = hashlib.sha256(json.dumps([_FORMAT, settings], sort_keys=True).encode())
        label = re.sub(r"[^\w-]", "_", name)[:40]
        self._folder = cache_folder() / "features" / f"{label}-{digest.hexdigest()[:16]}"
        self._shards: dict[Path, Shard] = {}
        self.missing = set(wanted)
        for path in sorted(self._folder.glob("*.shard")):
            if self.missing:
                self._open_if_wanted(path)
                self._merge()  # Workers leave many small ones.

    def _open_if_wanted(self, path: Path) -> None:
        try:
            if self.missing.isdisjoint(_keys(map_arrays(path, _KIND, _FORMAT, verify=False))):
                return
            self._open(path)
            mark_as_used(path)
        except (InputError, KeyError):
            if path.exists():  # Else another run has merged it.
                log.warning(f"The cache file {path} is damaged. Its photos are described again.")
                _remove(path)

    def _open(self, path: Path) -> None:
        self._shards[path] = shard = Shard(map_arrays(path, _KIND, _FORMAT))
        if not self._mapped:
            shard.update({name: array.copy() for name, array in shard.items()})
        shard.path = path
        self.missing.difference_update(_keys(shard))

    def add(self, keys: Sequence[bytes], arrays: Arrays) -> None:
        """Store a batch. Its arrays must be such that two batches can be concatenated."""
        self._write({**arrays, "keys": np.array([list(key) for key in keys], np.uint8)})
        self._merge()

    def _merge(self) -> None:
        small = [path for path, shard in self._shards.items() if len(shard["keys"]) < _SMALL_SHARD]
        if len(small) >= _SHARDS_PER_MERGE:
            self._write(concatenated([self._shards.pop(path) for path in small]))
            for path in small:
                _remove(path)

    def _write(self, arrays: Arrays) -> None:
        path = self._folder / f"{uuid.uuid4().hex}.shard"
        try:
            write_arrays(path, arrays, _KIND, _FORMAT)
        except OSError as error:
            raise InputError(
                f"The cache {cache_folder()} cannot be written ({error.__cause__ or error}). "
                "Make room there, or set WILDMATCH_CACHE to another folder."
            ) from None
        self._open(path)

    def lookup(self, keys: Iterable[bytes]) -> tuple[list[Shard], np.ndarray]:
        """The shards, and each key's place among their photos."""
        shards = list(self._shards.values())
        stored = (key for shard in shards for key in _keys(shard))
        place = {key: index for index, key in enumerate(stored)}
        return shards, np.array([place[key] for key in keys], np.int64)


def concatenated(shards: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]}


def _keys(shard: Arrays) -> list[bytes]:
    return [row.tobytes() for row in shard["keys"]]


def _remove(path: Path) -> None:
    # Windows keeps a file that another run has mapped. A second copy does no harm.
    with suppress(OSError):
        path.unlink()
