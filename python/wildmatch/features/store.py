"""Getting the features of photos, by way of the cache."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch import distributed
from wildmatch.cache import Arrays, Cache, Entry, Job, Shard
from wildmatch.errors import InputError
from wildmatch.features.extractors import Extractor, Keypoints, SpareKeypoints
from wildmatch.features.first_look import FirstLook
from wildmatch.features.focus import Focus
from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.views import Foreground, Hashes, Pose, Subject
from wildmatch.io.images import Animal, Unreadable
from wildmatch.messages import Stopwatch, progress
from wildmatch.models import sift
from wildmatch.models.dinov2 import Dinov2
from wildmatch.models.resolving import Descriptor
from wildmatch.ops.backends import Backend
from wildmatch.ops.bank import Bank, Features
from wildmatch.storage import content_hash

_FILES_PER_TASK = 32


@dataclass(frozen=True)
class FeatureStore:
    cache: Cache
    scores: Cache  # The same one, unless scores are to be worked out anew.
    strict: bool = False
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @property
    def backend(self) -> Backend:
        return self.cache.backend

    def restart(self) -> None:
        """Count seconds and photos from zero, for the next run's record."""
        self.stopwatch.seconds.clear()
        self.cache.computed.clear()

    def get(self, extractor: Extractor, photos: FeatureSet) -> list[Entry]:
        """The extractor's arrays for each photo. All were readable before, and must be now."""
        return self._extract(extractor, photos, "can no longer be read: {}. Run again.")[1]

    def get_readable(
        self, extractor: Extractor, photos: FeatureSet
    ) -> tuple[FeatureSet, list[Entry]]:
        """The photos that can be read, and their arrays. The others are added to `skipped`."""
        return self._extract(extractor, photos, _STRICT if self.strict else None)

    def _extract(
        self, extractor: Extractor, photos: FeatureSet, complaint: str | None
    ) -> tuple[FeatureSet, list[Entry]]:
        def on_failure(photo: int, error: Exception) -> None:
            if complaint:
                raise InputError(f"{photos.subjects[photo].animal.file} {complaint.format(error)}")

        job, subjects = _Extraction(extractor, photos.foreground), photos.subjects.__getitem__
        found = self.cache.get(job, photos.content, subjects, extractor.batch, None, on_failure)
        is_read = np.array([isinstance(one, Entry) for one in found], bool)
        failed = {int(photos.rows[n]): str(found[n]) for n in np.flatnonzero(~is_read)}
        if failed:
            photos = replace(
                photos.take(np.flatnonzero(is_read)), skipped={**photos.skipped, **failed}
            )
        return photos, [one for one in found if isinstance(one, Entry)]

    def open(
        self, animals: Sequence[Animal], masks: bool = True, known: Mapping[int, Hashes] = {}
    ) -> FeatureSet:
        """Tell the photos by their content. The files of rows that are `known` are not read."""
        if not masks:
            animals = [one if one.shown else replace(one, mask=None) for one in animals]
        hashes: dict[int, Any] = dict(known)
        rows = [row for row in range(len(animals)) if row not in known]
        tasks = [rows[n : n + _FILES_PER_TASK] for n in range(0, len(rows), _FILES_PER_TASK)]
        with progress("Reading photos", len(rows)) as advance:
            for number, found in distributed.map(
                _hashes, len(tasks), lambda n: [animals[row] for row in tasks[n]], self.backend
            ):
                hashes.update(zip(tasks[number], found, strict=True))
                advance(len(found))
        skipped = {row: one for row, one in sorted(hashes.items()) if isinstance(one, str)}
        for row, reason in skipped.items() if self.strict else ():
            raise InputError(f"{animals[row].file} {_STRICT.format(reason)}")
        rows = sorted(hashes.keys() - skipped.keys())
        subjects = [Subject(animals[row], hashes[row]) for row in rows]
        return FeatureSet(
            Foreground(masks),
            np.array(list(map(content_of, subjects)), np.int64),
            np.array(subjects, object),
            np.array(rows, int),
            skipped,
        )

    def first_look(self, model: Dinov2, photos: FeatureSet, estimate: bool) -> FeatureSet:
        """With the model's embeddings and, if asked, its estimate of the foreground."""
        photos, found = self.get_readable(FirstLook(model), photos)
        photos = replace(photos, embeddings=np.array([one["embedding"] for one in found]))
        if not estimate:
            return photos
        pairs = zip(photos.subjects, found, strict=True)
        subjects = np.array(
            [replace(one, estimate=new["estimate"], patches=new) for one, new in pairs], object
        )
        foreground = replace(photos.foreground, estimator=model)
        return replace(photos, subjects=subjects, foreground=foreground)

    def with_keypoints(self, photos: FeatureSet, models: Mapping[str, Descriptor]) -> FeatureSet:
        photos = replace(photos, descriptors={**photos.descriptors, **models})
        for name in models:
            photos, found = self.get_readable(_extractor(name, photos), photos)
            photos = replace(
                photos, banks={**photos.banks, name: self._scored(name, photos, found)}
            )
        return photos

    def keypoints(self, name: str, photos: FeatureSet) -> Bank:
        """By one of their descriptors, as the photos now lie."""
        return self._scored(name, photos, self.get(_extractor(name, photos), photos))

    def _scored(self, name: str, photos: FeatureSet, found: Sequence[Entry]) -> Bank:
        if not isinstance(_extractor(name, photos), SpareKeypoints):
            return _bank(found)
        if not photos.focus:
            return _bank(found).first(sift.KEYPOINTS)
        chosen: Any = self.cache.get(
            _Choosing(photos.focus, _Extraction(SpareKeypoints(), photos.foreground)),
            photos.content,
            lambda rows: [(found[row], photos.subjects[row].patches) for row in rows],
            _FILES_PER_TASK,
        )
        return _bank(chosen)

    def focused(self, photos: FeatureSet, focus: Focus | None) -> FeatureSet:
        if focus is photos.focus or not photos.has_spare_keypoints:
            return photos
        photos, name = replace(photos, focus=focus), sift.Sift.name
        return replace(photos, banks={**photos.banks, name: self.keypoints(name, photos)})

    def bank(self, extractor: Extractor, photos: FeatureSet) -> Bank:
        """For an extractor that gives keypoints."""
        return _bank(self.get(extractor, photos))

    def described(self, posed: FeatureSet) -> FeatureSet:
        """With the keypoints of the photos as they now lie."""
        return replace(
            posed, banks={name: self.keypoints(name, posed) for name in posed.descriptors}
        )

    def posed(self, photos: FeatureSet, pose: Pose) -> FeatureSet:
        """The same photos and descriptors, turned or mirrored."""
        return self.described(photos.posed([pose] * len(photos)))

    def at_all_angles(self, photos: FeatureSet) -> FeatureSet:
        poses = map(Pose, DEGREES[1:])
        with self.stopwatch.stage("features"):
            return replace(photos, turned=tuple(self.posed(photos, pose) for pose in poses))


_STRICT = "cannot be used: {}. Replace it, or leave out --strict to skip it."


def _extractor(name: str, photos: FeatureSet) -> Extractor:
    has_spare = name == sift.Sift.name and photos.has_spare_keypoints
    return SpareKeypoints() if has_spare else Keypoints(photos.descriptors[name])


@dataclass(frozen=True)
class _Choosing(Job):
    focus: Focus
    among: Job  # It only makes the cache key.
    name, activity, per_shard = "focus", "Choosing keypoints", 512

    def __call__(self, task: Sequence[tuple[Arrays, Arrays]], _: Backend) -> list[Arrays]:
        return [self.focus.chosen(*one) for one in task]


@dataclass(frozen=True)
class _Extraction(Job):
    extractor: Extractor
    foreground: Foreground
    essential = True

    def __post_init__(self) -> None:
        vars(self).update(
            {n: getattr(self.extractor, n) for n in ("name", "activity", "threaded", "per_shard")}
        )

    def __call__(self, task: Sequence[Subject], _: Backend) -> list[Arrays | Exception]:
        views = list(map(self._read, task))
        readable = [view for view in views if not isinstance(view, Unreadable)]
        found = iter(self.extractor.extract(readable) if readable else ())
        return [view if isinstance(view, Unreadable) else next(found) for view in views]

    def _read(self, subject: Subject) -> Any:
        try:
            if _hashes_of(subject.animal)[0] != subject.hashes[0]:
                raise Unreadable("it has changed since it was first read")
            return self.extractor.read(subject, self.foreground)
        except Unreadable as error:
            return Unreadable(str(error))  # Without the traceback, which holds the pixels.


def content_of(subject: Subject) -> int:
    """Tuned models list their training photos by this number, so it must never change."""
    animal, (file, mask) = subject.animal, subject.hashes
    mask = mask if isinstance(animal.mask, Path) else animal.mask
    parts = file, animal.box, mask, *filter(None, [animal.shown, animal.theta])
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def unmasked_content(photos: FeatureSet) -> np.ndarray:
    """What their content would be with no masks, and so whatever `--mask` says."""
    bare = (
        Subject(replace(one.animal, mask=None, shown=None), one.hashes) for one in photos.subjects
    )
    return np.array(list(map(content_of, bare)), np.int64)


def _hashes(animals: Sequence[Animal], _: Backend) -> list[Hashes | str]:
    """For each, its hashes or why it has none."""
    found: list[Hashes | str] = []
    for animal in animals:
        try:
            found.append(_hashes_of(animal))
        except Unreadable as error:
            found.append(str(error))
    return found


def _hashes_of(animal: Animal) -> Hashes:
    mask = _hash(animal.mask, f"its mask {animal.mask}") if isinstance(animal.mask, Path) else None
    return _hash(animal.file, "the file"), mask


def _hash(file: Path, name: str) -> str:
    try:
        return content_hash(file)
    except FileNotFoundError:
        raise Unreadable(f"{name} is missing") from None
    except (OSError, ValueError) as error:
        raise Unreadable(f"{name} cannot be opened: {getattr(error, 'strerror', error)}") from None


class _Segment(Features):
    """A shard's keypoints. They reach a worker as the name of their file."""

    path: Path | None

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path and self.path.exists():
            return _read_segment, (self.path.absolute(),)
        return Features, tuple(self)


def _segment(shard: Shard) -> _Segment:
    parts = (
        (shard.arrays[f"values/{n}"], shard.arrays[f"shapes/{n}"][0]) for n in Features._fields
    )
    segment = _Segment(*(values.reshape(-1, *shape[1:]) for values, shape in parts))
    segment.path = shard.path
    return segment


@lru_cache(512)
def _read_segment(path: Path) -> _Segment:
    return _segment(Shard.read(path, verify=False))


def _bank(entries: Sequence[Entry]) -> Bank:
    """It copies no features."""
    shards: dict[Shard, int] = {}
    spans = [(shards.setdefault(one.shard, len(shards)), *one.span("weights")) for one in entries]
    places = np.array(spans, np.int64).reshape(-1, 3)
    places[:, 2] -= places[:, 1]
    dimensions = int(entries[0]["dimensions"][0]) if entries else 0
    return Bank(tuple(map(_segment, shards)), places, dimensions)
