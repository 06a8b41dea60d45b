"""What each kind of model makes of photos. A job holds no photo, so it can be sent to a worker."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from wildmatch.data.images import Animal, Crop, filled, read_crop
from wildmatch.features import foreground
from wildmatch.features.cache import Arrays
from wildmatch.models import dinov2
from wildmatch.models.backbones import Backbone
from wildmatch.ops.bank import Features, bank_to_arrays, pack
from wildmatch.vectors import unit

BATCH = 32


class Source(Protocol):
    """The photos, by row."""

    animals: list[Animal]
    estimates: dict[int, np.ndarray]

    def view(self, row: int) -> foreground.View: ...


class Extractor(Protocol):
    """Local features. `describe` is called from several threads at once."""

    name: str

    @property
    def fingerprint(self) -> str:
        """Tells its features from any others in the cache."""

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        """Centred descriptors, keypoints and weights."""


class Job(NamedTuple):
    name: str
    description: str
    read: Callable[[Source, int], Any]  # Per row.
    compute: Callable[[list[Any]], Arrays]  # Per batch.
    threaded: bool = True  # Whether `read` may be.
    batch: int = BATCH  # What a killed run can lose.
    backbone: Backbone | None = None  # If `compute` runs one.


def finding(model: dinov2.Dinov2, use_mask: bool) -> Job:
    def read(source: Source, row: int) -> Crop:
        return read_crop(source.animals[row], 2 * dinov2.SIDE, use_mask)

    def compute(crops: list[Crop]) -> Arrays:
        found = model.tokens([filled(crop.pixels, crop.mask) for crop in crops])
        whole = np.ones((dinov2.GRID, dinov2.GRID), np.float32)
        estimates = [
            foreground.estimate(tokens) if crop.mask is None else whole
            for tokens, crop in zip(found, crops, strict=True)
        ]
        embeddings = unit(np.stack([tokens.embedding for tokens in found]))
        return {"embedding": embeddings, "foreground": np.stack(estimates)}

    return Job(dinov2.NAME, "Finding the animals", read, compute, backbone=model)


def embedding(model: Backbone) -> Job:
    def read(source: Source, row: int) -> np.ndarray:
        view = foreground.close_up(source.view(row)) if model.wants_close_ups else source.view(row)
        return filled(view.pixels, view.depth > 0 if view.outline == "given" else None)

    def compute(pictures: list[np.ndarray]) -> Arrays:
        return {"embedding": unit(model.embed(pictures))}

    return Job("backbone", "Embedding photos", read, compute, backbone=model)


def extracting(extractor: Extractor) -> Job:
    def read(source: Source, row: int) -> Features:
        view = source.view(row)
        return extractor.describe(view.pixels, view.depth)

    def compute(photos: list[Features]) -> Arrays:
        return bank_to_arrays(pack(*zip(*photos, strict=True)))

    return Job(extractor.name, "Describing coats", read, compute)


def end_to_end(records: list[bytes]) -> Arrays:
    sizes = np.array([len(record) for record in records], np.int64)
    return {"records": np.frombuffer(b"".join(records), np.uint8), "sizes": sizes}
