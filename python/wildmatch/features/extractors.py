"""Extractors: each turns one photo into arrays, and knows nothing of caches or workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from wildmatch.cache import Arrays, Job
from wildmatch.features.foreground import View
from wildmatch.features.views import Foreground, Framing, Subject
from wildmatch.io.images import filled
from wildmatch.keys import unkeyed
from wildmatch.models.backbones import Backbone
from wildmatch.models.resolving import Descriptor
from wildmatch.models.sift import Sift
from wildmatch.ops.bank import Bank, pack
from wildmatch.vectors import unit

_GPU_BATCH = 32
_SPARE = 768


class Extractor:
    """A frozen dataclass, whose fields make its cache key. It overrides `read` or `extract`."""

    activity, per_shard = "Describing photos", Job.per_shard

    @property
    def name(self) -> str:
        """As `wildmatch cache` and run.json list it."""
        return self.model.name if hasattr(self, "model") else type(self).__name__.lower()

    @property
    def batch(self) -> int:
        return 1

    @property
    def threaded(self) -> bool:
        return True

    def read(self, subject: Subject, foreground: Foreground) -> Any:
        return foreground.view(subject)

    def extract(self, views: Sequence[Any]) -> Sequence[Arrays]:
        """For a batch of what `read` gave. All photos get arrays of the same names and types."""
        return views


@dataclass(frozen=True)
class Keypoints(Extractor):
    model: Descriptor
    activity = "Describing coats"

    def extract(self, views: Sequence[View]) -> list[Arrays]:
        found = [self.model.describe(view.pixels, view.depth) for view in views]
        return keypoint_arrays(pack(*zip(*found, strict=True)))


@dataclass(frozen=True)
class SpareKeypoints(Extractor):
    """More of SIFT's keypoints than are scored, for each gallery's focus to choose among."""

    model: Sift = Sift()  # noqa: RUF009 (frozen)
    activity = Keypoints.activity

    def read(self, subject: Subject, foreground: Foreground) -> Arrays:
        view = foreground.view(subject)
        found = self.model.describe(view.pixels, view.depth, _SPARE)
        (arrays,) = keypoint_arrays(pack(*zip(found, strict=True)))
        return {**arrays, "to_box": view.to_box.astype(np.float32)}


def keypoint_arrays(bank: Bank) -> list[Arrays]:
    width = {"dimensions": np.array([bank.dimensions], np.int64)}
    return [bank[photo]._asdict() | width for photo in range(len(bank))]


@dataclass(frozen=True)
class Embedding(Extractor):
    model: Backbone
    framing: Framing | None = None  # In place of the model's own.
    activity = "Embedding photos"

    @property
    def batch(self) -> int:
        return _GPU_BATCH if self.model.on_gpu else 1

    def read(self, subject: Subject, foreground: Foreground) -> Any:
        framing = self.framing or Framing.of(**self.model.framing)
        view = framing.view(subject, foreground)
        mask = view.depth > 0 if view.outline == "given" else None
        return framing.both_ways(filled(view.pixels, mask))

    def extract(self, views: Sequence[Any]) -> list[Arrays]:
        found = sum(unit(self.model.embed(pictures)) for pictures in zip(*views, strict=True))
        return [{"embedding": one} for one in unit(np.asarray(found))]


@dataclass(frozen=True)
class Description(Extractor):
    """What a matcher, or anything with its `describe`, makes of a photo. Its names may vary."""

    fingerprint: str | None
    model: Any = unkeyed()

    @staticmethod
    def by(model: Any) -> "Description":
        return Description(getattr(model, "description_fingerprint", model.fingerprint), model)

    def _cache_key(self) -> Any:
        return self.fingerprint and (self.name, str(self.fingerprint))

    @property
    def threaded(self) -> bool:
        return self.model.thread_safe

    def arrays(self, view: View) -> dict[str, np.ndarray]:
        arrays = self.model.describe(view.pixels, view.depth)
        return {name: np.asarray(array, order="C") for name, array in arrays.items()}

    def extract(self, views: Sequence[View]) -> list[Arrays]:
        return [as_bytes(save(self.arrays(view))) for view in views]

    @staticmethod
    def unpacked(stored: Arrays) -> dict[str, np.ndarray]:
        return load(stored["bytes"].tobytes())


def as_bytes(content: bytes) -> Arrays:
    return {"bytes": np.frombuffer(content, np.uint8)}
