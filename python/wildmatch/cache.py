"""The one cache, for features, scores and fits.

Each job has a folder of shards, which never change once written. There is no index and no lock, so
any number of runs can share a cache, and a killed one loses a few seconds of work.
"""

import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch import distributed
from wildmatch.errors import InputError
from wildmatch.keys import all_edits, key_of
from wildmatch.messages import log, progress
from wildmatch.ops.backends import Backend
from wildmatch.storage import Damaged, cache_folder, map_arrays, mark_as_used, write_arrays

Arrays = Mapping[str, np.ndarray]

_KIND, _FORMAT = "cache shard", 2
_SECONDS_PER_SHARD = 20
# A process can map only so many files, so small shards are read whole, and merged.
_SMALL_BYTES, _SHARDS_PER_MERGE = 2**25, 32


class Job(ABC):
    """A frozen dataclass that computes arrays for items. Its fields make its key."""

    name = "scores"  # As `wildmatch cache` lists it.
    activity: str  # As the progress bar shows it.
    threaded = True  # Whether several threads may run it. If not, one call gets all the threads.
    per_shard = 32  # Results, and so what a killed run can lose.
    essential = False  # Whether a run must stop if the results cannot be stored.

    @abstractmethod
    def __call__(self, task: Any, backend: Backend) -> Sequence[Arrays | Exception]:
        """A result for each item of the task. All have arrays of the same names and types."""


def _with_the_same_constants(job: Job, edits: list[str], task: Any, backend: Backend) -> Any:
    """A worker may have imported the code before it was edited."""
    if differing := sorted({*edits} ^ {*all_edits()}):
        raise InputError(f"The workers' code differs in `{differing[0]}`. Update and restart them.")
    return job(task, backend)


class Shard:
    """The results of some items, with the arrays of each name end to end."""

    def __init__(self, arrays: Arrays, path: Path | None = None) -> None:
        self.size, self.path = sum(array.nbytes for array in arrays.values()), path
        self.arrays = (
            arrays if self.size >= _SMALL_BYTES else {n: a.copy() for n, a in arrays.items()}
        )

    @staticmethod
    def of(results: Mapping[int, Arrays]) -> "Shard":
        arrays = {"keys": np.array(list(results), np.int64)}
        for name in next(iter(results.values())):
            parts = [result[name] for result in results.values()]
            arrays[f"values/{name}"] = np.concatenate([part.ravel() for part in parts])
            arrays[f"shapes/{name}"] = np.array([part.shape for part in parts], np.int64)
            arrays[f"starts/{name}"] = np.cumsum(
                [0, *(part.size for part in parts)], dtype=np.int64
            )
        return Shard(arrays)

    @staticmethod
    def read(path: Path, verify: bool = True) -> "Shard":
        return Shard(map_arrays(path, _KIND, _FORMAT, verify), path)

    def write(self, folder: Path) -> Path:
        write_arrays(path := folder / f"{uuid.uuid4().hex}.shard", self.arrays, _KIND, _FORMAT)
        return path

    @cached_property
    def names(self) -> list[str]:
        return [name.removeprefix("values/") for name in self.arrays if name.startswith("values/")]

    def entries(self) -> dict[int, "Entry"]:
        return {key: Entry(self, row) for row, key in enumerate(self.arrays["keys"].tolist())}


class Entry(Mapping[str, np.ndarray]):
    """One item's arrays, which are views of its shard."""

    __slots__ = "row", "shard"

    def __init__(self, shard: Shard, row: int) -> None:
        self.shard, self.row = shard, row

    def span(self, name: str) -> np.ndarray:
        return self.shard.arrays[f"starts/{name}"][self.row : self.row + 2]

    def __getitem__(self, name: str) -> np.ndarray:
        values = self.shard.arrays[f"values/{name}"][slice(*self.span(name))]
        return values.reshape(self.shard.arrays[f"shapes/{name}"][self.row])

    def __iter__(self) -> Iterator[str]:
        return iter(self.shard.names)

    def __len__(self) -> int:
        return len(self.shard.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # A worker gets this item, and not the whole shard.


class _Store:
    """One job's results. New ones go to `folder`, or stay in memory if that is None."""

    def __init__(self, label: str, folder: Path | None, sources: list[Path], job: Any) -> None:
        self.label, self._folder, self._sources = label, folder, sources
        self._job = job  # While it lives, no other value can take an address that is in its key.
        self.entries: dict[int, Entry] = {}
        self._opened: set[Path] = set()
        self._small: list[Shard] = []

    def missing(self, keys: Sequence[int]) -> set[int]:
        missing = {key for key in keys if key not in self.entries}
        for path in (path for source in self._sources for path in sorted(source.glob("*.shard"))):
            if not missing:
                break
            if path not in self._opened and (shard := self._read(path, missing)):
                missing.difference_update(shard.arrays["keys"].tolist())
                self._hold(shard)
        return missing

    def _read(self, path: Path, wanted: set[int]) -> Shard | None:
        try:
            if not wanted.isdisjoint(map_arrays(path, _KIND, _FORMAT, False)["keys"].tolist()):
                mark_as_used(path)
                return Shard.read(path)
        except (Damaged, KeyError):
            log.warning(f"The cache file {path} is damaged, so its content is worked out again.")
            self._remove(path)
        except InputError as error:
            if path.exists():  # Otherwise another run has merged it.
                log.warning(f"{error} Its content is worked out again.")
        return None

    def add(self, results: Mapping[int, Arrays]) -> None:
        if results:
            self._hold(self._written(Shard.of(results)))

    def _written(self, shard: Shard) -> Shard:
        try:
            return Shard.read(shard.write(self._folder), False) if self._folder else shard
        except (OSError, InputError) as error:
            if getattr(self._job, "essential", False):
                raise InputError(
                    f"The cache {self._folder} cannot be written ({error.__cause__ or error}). "
                    "Make room there, or set WILDMATCH_CACHE to another folder."
                ) from None
            return shard

    def _hold(self, shard: Shard) -> None:
        self.entries |= shard.entries()
        if shard.path:
            self._opened.add(shard.path)
            if shard.size < _SMALL_BYTES and shard.path.parent == self._folder:
                self._small.append(shard)
        small = self._small
        if len(small) >= _SHARDS_PER_MERGE or sum(one.size for one in small) > 2 * _SMALL_BYTES:
            self._small = []
            merged = self._written(Shard.of({k: e for s in small for k, e in s.entries().items()}))
            self._hold(merged)
            for one in small if merged.path else ():
                self._remove(one.path)

    def _remove(self, path: Path | None) -> None:
        # Windows keeps a file that another run has mapped. A second copy does no harm.
        with suppress(OSError):
            if path and path.parent == self._folder:
                path.unlink()


class Cache:
    """Kept in `folder`, or in memory alone if that is None. `also` is read and never written."""

    def __init__(self, backend: Backend, folder: Path | None, also: Path | None = None) -> None:
        self.backend, self._folder, self._also = backend, folder, also
        self.computed: dict[str, int] = {}  # Per job, the items that the cache lacked.
        self._used: dict[str, dict[int, Entry]] | None = None
        self._stores: dict[str, _Store] = {}

    @staticmethod
    def on_disk(backend: Backend, also: Path | None = None) -> "Cache":
        """The user's own."""
        return Cache(backend, cache_folder() / "features", also)

    def get(
        self,
        job: Job,
        keys: np.ndarray,
        task: Callable[[np.ndarray], Any],
        size: int = 1,
        apart: np.ndarray | None = None,
        on_failure: Callable[[int, Exception], None] | None = None,
    ) -> list[Entry | Exception]:
        """The job's result for each key: from the cache, else from the workers, else from here.

        `task` gives the job's input for some places of `keys`. One task has `size` items at most,
        and none that differ in `apart`.
        """
        store, wanted = self._store(job.name, job), keys.tolist()
        missing = store.missing(wanted)
        pending = np.sort(np.unique(keys, return_index=True)[1])
        pending = pending[np.isin(keys[pending], list(missing))]
        if job.threaded:
            size = max(1, min(size, -(-len(pending) // self.backend.threads)))
        runs = np.split(
            pending, [] if apart is None else 1 + np.flatnonzero(np.diff(apart[pending]))
        )
        tasks = [run[start : start + size] for run in runs for start in range(0, len(run), size)]

        failures: dict[int, Exception] = {}
        unsaved: dict[int, Arrays] = {}
        work = partial(_with_the_same_constants, job, all_edits())
        results = distributed.map(
            work, len(tasks), lambda n: task(tasks[n]), self.backend, job.threaded
        )
        due = time.monotonic() + _SECONDS_PER_SHARD
        try:
            with progress(job.activity, len(pending)) as advance:
                for number, found in results:
                    for place, result in zip(tasks[number].tolist(), found, strict=True):
                        if not isinstance(result, Exception):
                            unsaved[wanted[place]] = result
                            continue
                        failures[wanted[place]] = result
                        if on_failure:
                            on_failure(place, result)
                    advance(len(found))
                    if len(unsaved) >= job.per_shard or time.monotonic() > due:
                        saving, unsaved, due = unsaved, {}, time.monotonic() + _SECONDS_PER_SHARD
                        store.add(saving)
        finally:
            results.close()
            store.add(unsaved)
        self.computed[job.name] = self.computed.get(job.name, 0) + len(pending) - len(failures)
        return [failures.get(key) or self._use(store, key) for key in wanted]

    def stacked(self, job: Job, keys: np.ndarray, *task: Any, **options: Any) -> np.ndarray:
        """As `get`, for a job that cannot fail and gives `scores` of one shape."""
        entries: list[Any] = self.get(job, keys, *task, **options)
        return np.array([entry["scores"] for entry in entries], np.float32)

    def remembered(self, name: str, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        """`function(*arguments)`. The key is made of the same two, so it can lack nothing."""
        key = key_of((function, arguments))
        # What is known only by its address makes the store's own key one that does not last.
        store = self._store(name, function if key.lasting else (function, arguments))
        if store.missing([number := int(key.digest[:15], 16)]):
            store.add({number: function(*arguments)})
        return self._use(store, number)

    @contextmanager
    def listing(self) -> Iterator[dict[str, dict[int, Entry]]]:
        """Yields the results that are used meanwhile, by the name of their folder."""
        self._used = {}
        try:
            yield self._used
        finally:
            self._used = None

    def _use(self, store: _Store, key: int) -> Entry:
        if self._used is not None and store.label:
            self._used.setdefault(store.label, {})[key] = store.entries[key]
        return store.entries[key]

    def _store(self, name: str, job: Any) -> _Store:
        digest, lasting = key_of(job)
        if digest not in self._stores:
            label = re.sub(r"[^\w-]", "_", name)[:40] + f"-{digest[:16]}" if lasting else ""
            own = self._folder / label if self._folder and label else None
            sources = [root / label for root in (self._also, self._folder) if root and label]
            self._stores[digest] = _Store(label, own, sources, job)
        return self._stores[digest]
