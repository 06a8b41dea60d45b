"""Describing photos: whatever the cache lacks is computed and added to it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import cv2
import numpy as np

from wildmatch.data.files import content_hash
from wildmatch.data.images import FILL, Animal, Crop, Unreadable, read_crop
from wildmatch.errors import InputError
from wildmatch.features import foreground
from wildmatch.features.cache import Arrays, Store, concatenated
from wildmatch.features.described import Described
from wildmatch.features.enhancement import ENHANCEMENTS
from wildmatch.messages import progress
from wildmatch.models import dinov2
from wildmatch.models.backbones import Backbone
from wildmatch.ops.bank import Bank, Features, bank_from_arrays, bank_to_arrays, pack
from wildmatch.parallel import map_in_threads
from wildmatch.vectors import unit

# Raise this when a change to reading, the foreground or an extractor changes their results.
_REVISION = 1
_BATCH = 32
_BACKBONE_BATCH = 4

_Item = TypeVar("_Item")


class Extractor(Protocol):
    """Local features. `describe` is called from several threads at once."""

    name: str

    @property
    def fingerprint(self) -> str:
        """Tells its features from any others in the cache."""

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        """Centred descriptors, keypoints and weights."""


class Pose(NamedTuple):
    degrees: float = 0
    mirrored: bool = False


class Extraction:
    """The work on one list of animals. Those that cannot be read go into `skipped`."""

    def __init__(
        self, animals: Sequence[Animal], mask: str, enhance: str | None, threads: int, strict: bool
    ) -> None:
        self.animals, self._mask, self._enhance = list(animals), mask, enhance
        self._threads, self._strict = threads, strict
        self.skipped: dict[int, str] = {}
        self.computed: dict[str, int] = {}  # Per stage, the photos that the cache lacked.
        self.embeddings: dict[int, np.ndarray] = {}
        self.estimates: dict[int, np.ndarray] = {}  # As `foreground.estimate` gives them.
        self._keys: dict[int, bytes] = {}
        self._poses: dict[int, Pose] = {}  # Of the rows that `posed` has added.
        self._estimator: str | None = None
        self._extractors: list[Extractor] = []
        self._stores: dict[str, Store] = {}
        with progress("Reading photos", len(animals)) as advance:
            for rows in _batches(range(len(animals)), 8 * _BATCH):
                self._keys |= self._map(self._key, rows, threads)
                advance(len(rows))
        self._rows = {_content(key): row for row, key in self._keys.items()}

    @property
    def readable(self) -> list[int]:
        return [row for row in self._keys if row not in self.skipped and row not in self._poses]

    def row_of(self, content: int) -> int:
        return self._rows[content]

    def run_dinov2(self, model: dinov2.Dinov2, embed: bool) -> None:
        """Estimate each foreground, unless the mask setting rules that out, and embed."""
        use_mask = self._mask != "none"

        def read(row: int) -> Crop:
            return read_crop(self.animals[row], 2 * dinov2.SIDE, use_mask)

        def compute(crops: list[Crop]) -> Arrays:
            batches = _batches([_filled(c.pixels, c.mask) for c in crops], _BACKBONE_BATCH)
            found = [tokens for batch in batches for tokens in model.tokens(batch)]
            whole = np.ones((dinov2.GRID, dinov2.GRID), np.float32)
            estimates = [
                foreground.estimate(tokens) if crop.mask is None else whole
                for tokens, crop in zip(found, crops, strict=True)
            ]
            embeddings = unit(np.stack([tokens.embedding for tokens in found]))
            return {"embedding": embeddings, "foreground": np.stack(estimates)}

        settings = {"model": model.sha256, "use_mask": use_mask}
        job = _Job(dinov2.NAME, settings, "Finding the animals", read, compute, self._threads)
        store = self._fill(job, self.readable)
        if embed:
            self.embeddings = self._per_row(store, "embedding")
        if self._mask == "auto":
            self.estimates, self._estimator = self._per_row(store, "foreground"), model.sha256

    def run_backbone(self, model: Backbone) -> None:
        def read(row: int) -> np.ndarray:
            view = self.view(row)
            return _filled(view.pixels, view.depth > 0 if view.outline == "given" else None)

        def compute(pictures: list[np.ndarray]) -> Arrays:
            batches = _batches(pictures, _BACKBONE_BATCH)
            return {"embedding": unit(np.concatenate([model.embed(batch) for batch in batches]))}

        settings = self.settings(model.sha256)
        job = _Job("backbone", settings, "Embedding photos", read, compute, self._threads)
        self.embeddings = self._per_row(self._fill(job, self.readable), "embedding")

    def run_extractor(self, extractor: Extractor) -> None:
        self._extractors.append(extractor)
        self._stores[extractor.name] = self._fill(self._extracting(extractor), self.readable)

    def view(self, row: int) -> foreground.View:
        view = foreground.read_view(self.animals[row], self._mask, self.estimates.get(row))
        if self._enhance:
            view = replace(view, pixels=ENHANCEMENTS[self._enhance](view.pixels, view.depth))
        degrees, mirrored = self._poses.get(row, Pose())
        if mirrored:
            view = replace(view, pixels=cv2.flip(view.pixels, 1), depth=cv2.flip(view.depth, 1))
        return foreground.turned(view, degrees) if degrees else view

    def settings(self, fingerprint: str) -> dict[str, Any]:
        """All that decides what a model makes of a photo's view."""
        enhanced = {"enhance": self._enhance} if self._enhance else {}
        mask = "centre" if self._mask == "auto" and not self._estimator else self._mask
        return {"model": fingerprint, "mask": [mask, self._estimator], **enhanced}

    def described(self) -> Described:
        """The readable photos."""
        rows = self.readable
        embeddings = np.array([self.embeddings[row] for row in rows]) if self.embeddings else None
        return Described(self._contents(rows), embeddings, self._banks(self._stores, rows))

    def posed(self, photos: Described, pose: Pose) -> Described:
        """The local features of these photos, turned or mirrored. The rest stays as it is."""
        rows = []
        for source in map(self.row_of, photos.content.tolist()):
            rows.append(row := len(self.animals))
            self.animals.append(self.animals[source])
            self._keys[row] = _digest((self._keys[source], pose))
            before = self._poses.get(source, Pose())
            self._poses[row] = Pose(pose.degrees, pose.mirrored != before.mirrored)
            self._rows[_content(self._keys[row])] = row
            if source in self.estimates:
                self.estimates[row] = self.estimates[source]
        stores = {one.name: self._fill(self._extracting(one), rows) for one in self._extractors}
        self.require_read(rows)
        return replace(
            photos, content=self._contents(rows), banks=self._banks(stores, rows), turned=()
        )

    def records(
        self,
        rows: Sequence[int],
        name: str,
        fingerprint: str,
        description: str,
        make: Callable[[int], bytes],
        threaded: bool = True,
        batch: int = _BATCH,
    ) -> dict[int, memoryview]:
        """What `make` gives for each of these rows that can be read, by way of the cache."""

        def end_to_end(records: list[bytes]) -> Arrays:
            sizes = np.array([len(record) for record in records], np.int64)
            return {"records": np.frombuffer(b"".join(records), np.uint8), "sizes": sizes}

        threads, settings = self._threads if threaded else 1, self.settings(fingerprint)
        store = self._fill(
            _Job(name, settings, description, make, end_to_end, threads, batch), rows
        )
        rows = [row for row in rows if row not in self.skipped]
        shards, places = store.lookup(self._keys[row] for row in rows)
        every = [part for s in shards for part in np.split(s["records"], s["sizes"].cumsum()[:-1])]
        return {row: every[place].data for row, place in zip(rows, places, strict=True)}

    def require_read(self, rows: Sequence[int]) -> None:
        """For photos that were readable a moment ago."""
        for row in self.skipped.keys() & set(rows):
            raise InputError(
                f"{self.animals[row].file} can no longer be read: {self.skipped[row]}. Run again."
            )

    def _extracting(self, extractor: Extractor) -> "_Job":
        def read(row: int) -> Features:
            view = self.view(row)
            return extractor.describe(view.pixels, view.depth)

        def compute(photos: list[Features]) -> Arrays:
            return bank_to_arrays(pack(*zip(*photos, strict=True)))

        settings = self.settings(extractor.fingerprint)
        return _Job(extractor.name, settings, "Describing coats", read, compute, self._threads)

    def _contents(self, rows: Sequence[int]) -> np.ndarray:
        return np.array([_content(self._keys[row]) for row in rows], np.int64)

    def _banks(self, stores: Mapping[str, Store], rows: Sequence[int]) -> dict[str, Bank]:
        banks = {}
        for name, store in stores.items():
            shards, places = store.lookup(self._keys[row] for row in rows)
            banks[name] = Bank.join(map(bank_from_arrays, shards)).take(places)
        return banks

    def _per_row(self, store: Store, name: str) -> dict[int, np.ndarray]:
        rows = self.readable
        shards, places = store.lookup(self._keys[row] for row in rows)
        return dict(zip(rows, concatenated(shards)[name][places], strict=True)) if rows else {}

    def _fill(self, job: "_Job", wanted: Sequence[int]) -> Store:
        row_of_key = {self._keys[row]: row for row in wanted}
        store = Store(job.name, {**job.settings, "revision": _REVISION}, row_of_key)
        pending = [row for key, row in row_of_key.items() if key in store.missing]
        with progress(job.description, len(pending)) as advance:
            for rows in _batches(pending, job.batch):
                if items := self._map(job.read, rows, job.threads):
                    store.add([self._keys[row] for row in items], job.compute(list(items.values())))
                advance(len(rows))
        self.computed[job.name] = self.computed.get(job.name, 0) + len(pending) - len(store.missing)
        for row in wanted:
            if self._keys[row] in store.missing:
                self.skipped[row] = self.skipped[row_of_key[self._keys[row]]]
        return store

    def _map(
        self, read: Callable[[int], _Item], rows: Sequence[int], threads: int
    ) -> dict[int, _Item]:
        def attempt(row: int) -> _Item | None:
            try:
                return read(row)
            except Unreadable as error:
                if self._strict:
                    raise InputError(
                        f"{self.animals[row].file} cannot be used: {error}. "
                        "Replace it, or leave out --strict to skip it."
                    ) from None
                self.skipped[row] = str(error)
                return None

        items = zip(rows, map_in_threads(attempt, rows, threads), strict=True)
        return {row: item for row, item in items if item is not None}

    def _key(self, row: int) -> bytes:
        animal = self.animals[row]
        mask = None if self._mask == "none" and not animal.shown else animal.mask
        if isinstance(mask, Path):
            mask = _hash(mask, f"its mask {mask}")
        shown = [animal.shown] if animal.shown else []
        return _digest((_hash(animal.file, "the file"), animal.box, mask, *shown))


class _Job(NamedTuple):
    name: str
    settings: Mapping[str, Any]
    description: str
    read: Callable[[int], Any]  # Per row, on `threads` threads.
    compute: Callable[[list[Any]], Arrays]  # Per batch.
    threads: int
    batch: int = _BATCH  # What a killed run can lose.


def _digest(parts: tuple[Any, ...]) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()[:16]


def _content(key: bytes) -> int:
    return int.from_bytes(key[:7])


def _hash(file: Path, name: str) -> str:
    try:
        return content_hash(file)
    except FileNotFoundError:
        raise Unreadable(f"{name} is missing") from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"{name} cannot be opened: {getattr(error, 'strerror', error)}") from None


def _filled(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return pixels if mask is None else np.where(mask[..., None], pixels, np.array(FILL, np.uint8))


def _batches(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
