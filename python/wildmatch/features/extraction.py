"""Describing photos: whatever the cache lacks is computed and added to it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from wildmatch.data.files import content_hash
from wildmatch.data.images import Animal, Crop, Unreadable, read_crop
from wildmatch.errors import InputError
from wildmatch.features import foreground
from wildmatch.features.cache import Arrays, Store, concatenated
from wildmatch.messages import progress
from wildmatch.models import dinov2
from wildmatch.ops.bank import Bank, Features, bank_from_arrays, bank_to_arrays, pack
from wildmatch.parallel import map_in_threads
from wildmatch.vectors import unit

# Raise this when a change to reading, the foreground or an extractor changes their results.
_REVISION = 1
_BATCH = 32
_BACKBONE_BATCH = 4
_FILL = (123, 116, 103)

_Item = TypeVar("_Item")


class Extractor(Protocol):
    """Local features. `describe` is called from several threads at once."""

    name: str

    @property
    def fingerprint(self) -> str:
        """Tells its features from any others in the cache."""

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        """Centred descriptors, keypoints and weights."""


@dataclass(frozen=True)
class Described:
    """The features of the readable photos."""

    content: np.ndarray  # An integer per photo, equal for the same file, box and mask.
    embeddings: np.ndarray | None
    banks: dict[str, Bank]

    def take(self, rows: np.ndarray) -> "Described":
        return Described(
            self.content[rows],
            None if self.embeddings is None else self.embeddings[rows],
            {name: bank.take(rows) for name, bank in self.banks.items()},
        )


class Extraction:
    """The work on one list of animals. Those that cannot be read go into `skipped`."""

    def __init__(self, animals: Sequence[Animal], mask: str, threads: int, strict: bool) -> None:
        self._animals, self._mask, self._threads, self._strict = animals, mask, threads, strict
        self.skipped: dict[int, str] = {}
        self.computed: dict[str, int] = {}  # Per stage, the photos that the cache lacked.
        self._keys: dict[int, bytes] = {}
        self._estimates: dict[int, np.ndarray] = {}
        self._estimator: str | None = None
        self._embeddings: dict[int, np.ndarray] = {}
        self._stores: dict[str, Store] = {}
        with progress("Reading photos", len(animals)) as advance:
            for rows in _batches(range(len(animals)), 8 * _BATCH):
                self._keys |= self._map(self._key, rows)
                advance(len(rows))

    @property
    def readable(self) -> list[int]:
        return [row for row in self._keys if row not in self.skipped]

    def run_backbone(self, model: dinov2.Dinov2, embed: bool) -> None:
        """Estimate each foreground, unless the mask setting rules that out, and embed."""
        use_mask = self._mask != "none"

        def read(row: int) -> Crop:
            return read_crop(self._animals[row], 2 * dinov2.SIDE, use_mask)

        def compute(crops: list[Crop]) -> Arrays:
            batches = _batches([_filled(crop) for crop in crops], _BACKBONE_BATCH)
            found = [tokens for batch in batches for tokens in model(batch)]
            whole = np.ones((dinov2.GRID, dinov2.GRID), np.float32)
            estimates = [
                foreground.estimate(tokens) if crop.mask is None else whole
                for tokens, crop in zip(found, crops, strict=True)
            ]
            embeddings = unit(np.stack([tokens.embedding for tokens in found]))
            return {"embedding": embeddings, "foreground": np.stack(estimates)}

        settings = {"model": model.sha256, "use_mask": use_mask}
        store = self._fill(dinov2.NAME, settings, "Finding the animals", read, compute)
        if rows := self.readable:
            shards, places = store.lookup(self._keys[row] for row in rows)
            stored = concatenated(shards)
            if embed:
                self._embeddings = dict(zip(rows, stored["embedding"][places], strict=True))
            if self._mask == "auto":
                self._estimates = dict(zip(rows, stored["foreground"][places], strict=True))
                self._estimator = model.sha256

    def view(self, row: int) -> foreground.View:
        return foreground.read_view(self._animals[row], self._mask, self._estimates.get(row))

    def run_extractor(self, extractor: Extractor) -> None:
        def read(row: int) -> Features:
            view = self.view(row)
            return extractor.describe(view.pixels, view.depth)

        def compute(photos: list[Features]) -> Arrays:
            return bank_to_arrays(pack(*zip(*photos, strict=True)))

        settings = {"model": extractor.fingerprint, "mask": [self._mask, self._estimator]}
        store = self._fill(extractor.name, settings, "Describing coats", read, compute)
        self._stores[extractor.name] = store

    def described(self) -> Described:
        rows = self.readable
        keys = [self._keys[row] for row in rows]
        banks = {}
        for name, store in self._stores.items():
            shards, places = store.lookup(keys)
            banks[name] = Bank.join(map(bank_from_arrays, shards)).take(places)
        numbers: dict[bytes, int] = {}
        return Described(
            np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64),
            np.array([self._embeddings[row] for row in rows]) if self._embeddings else None,
            banks,
        )

    def _fill(
        self,
        name: str,
        settings: Mapping[str, Any],
        description: str,
        read: Callable[[int], _Item],
        compute: Callable[[list[_Item]], Arrays],
    ) -> Store:
        row_of_key = {self._keys[row]: row for row in self.readable}
        store = Store(name, {**settings, "revision": _REVISION}, row_of_key)
        pending = [row for key, row in row_of_key.items() if key in store.missing]
        with progress(description, len(pending)) as advance:
            for rows in _batches(pending, _BATCH):
                if items := self._map(read, rows):
                    store.add([self._keys[row] for row in items], compute(list(items.values())))
                advance(len(rows))
        self.computed[name] = len(pending) - len(store.missing)
        for row in self.readable:
            if self._keys[row] in store.missing:
                self.skipped[row] = self.skipped[row_of_key[self._keys[row]]]
        return store

    def _map(self, read: Callable[[int], _Item], rows: Sequence[int]) -> dict[int, _Item]:
        def attempt(row: int) -> _Item | None:
            try:
                return read(row)
            except Unreadable as error:
                if self._strict:
                    raise InputError(
                        f"{self._animals[row].file} cannot be used: {error}. "
                        "Replace it, or leave out --strict to skip it."
                    ) from None
                self.skipped[row] = str(error)
                return None

        items = zip(rows, map_in_threads(attempt, rows, self._threads), strict=True)
        return {row: item for row, item in items if item is not None}

    def _key(self, row: int) -> bytes:
        animal = self._animals[row]
        mask = None if self._mask == "none" else animal.mask
        if isinstance(mask, Path):
            mask = _hash(mask, f"its mask {mask}")
        parts = (_hash(animal.file, "the file"), animal.box, mask)
        return hashlib.sha256(repr(parts).encode()).digest()[:16]


def _hash(file: Path, name: str) -> str:
    try:
        return content_hash(file)
    except FileNotFoundError:
        raise Unreadable(f"{name} is missing") from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"{name} cannot be opened: {getattr(error, 'strerror', error)}") from None


def _filled(crop: Crop) -> np.ndarray:
    pixels = crop.pixels
    if crop.mask is not None:
        pixels = np.where(crop.mask[..., None], pixels, np.array(_FILL, np.uint8))
    return pixels


def _batches(items: Sequence[_Item], size: int) -> Iterator[Sequence[_Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))
