"""From a table's rows to their masks and features, with the models in use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

import cv2
import numpy as np
from scipy import ndimage

from wildmatch.cache import Arrays
from wildmatch.features.extractors import Embedding, Extractor, as_bytes
from wildmatch.features.foreground import enlarged, extent_of
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore, content_of, unmasked_content
from wildmatch.features.views import Foreground, Hashes, Subject
from wildmatch.io.images import Animal, Crop, read_crop, read_size, upright_box
from wildmatch.io.photos import Photos, animals, column, embeddings_of, flanks
from wildmatch.io.regions import Box, encode_mask
from wildmatch.models import dinov2
from wildmatch.models.resolving import Models, open_backbone
from wildmatch.models.segmenters import Segmenter
from wildmatch.models.sift import Sift

_CONTEXT = 0.1  # Around the box, as a share of its size.
_SPECK = 0.005  # Of the mask: smaller parts and holes go.

_Prompt = tuple[Crop, Box, np.ndarray | None]


def segment(
    store: FeatureStore,
    model: Segmenter,
    animals: Sequence[Animal],
    known: Mapping[int, Hashes] = {},
) -> FeatureSet:
    """The photos with the model's masks, as COCO RLE. One is empty where no animal was found."""
    photos = store.open([replace(one, mask=None) for one in animals], known=known)
    if model.needs_a_place:
        estimator = open_backbone(dinov2.NAME, model.device)
        assert isinstance(estimator, dinov2.Dinov2)
        photos = store.first_look(estimator, photos, estimate=True)
    photos, found = store.get_readable(Mask(model), photos)
    subjects = [
        Subject(replace(one.animal, mask=mask["bytes"].tobytes().decode()), one.hashes)
        for one, mask in zip(photos.subjects, found, strict=True)
    ]
    content = np.array(list(map(content_of, subjects)), np.int64)
    return FeatureSet(
        Foreground(), content, np.array(subjects, object), photos.rows, photos.skipped
    )


@dataclass(frozen=True)
class Mask(Extractor):
    model: Segmenter
    activity, per_shard = "Masking", 4

    def read(self, subject: Subject, foreground: Foreground) -> _Prompt:
        file, given = subject.animal.file, upright_box(subject.animal)
        size = np.array(read_size(file) * 2)
        frame = np.clip(given or (0, 0, *size[:2]), 0, size).reshape(2, 2)
        box, estimated = frame, None if subject.animal.theta else subject.estimate
        if estimated is not None and not given:
            box = frame[1] * np.reshape(extent_of(estimated), (2, 2))
        context = _CONTEXT * np.outer([-1, 1], box[1] - box[0])
        crop = read_crop(Animal(file, tuple((box + context).flat)), self.model.side, use_mask=False)
        corners, rough = np.reshape(crop.extent, (2, 2)), None
        if estimated is not None:
            part = (corners - frame[0]) / (frame[1] - frame[0])
            rough = enlarged(estimated, tuple(part.flat), crop.pixels.shape[:2])
        return crop, tuple(((box - corners[0]) * _scale(crop)).flat), rough

    def extract(self, views: Sequence[_Prompt]) -> list[Arrays]:
        masks = (
            _in_the_photo(_without_specks(self.model(crop.pixels, box, rough) > 0), crop)
            for crop, box, rough in views
        )
        return [as_bytes(encode_mask(mask).encode()) for mask in masks]


def _scale(crop: Crop) -> np.ndarray:
    return np.divide(crop.pixels.shape[1::-1], np.subtract(crop.extent[2:], crop.extent[:2]))


def _without_specks(inside: np.ndarray) -> np.ndarray:
    least = _SPECK * inside.sum()
    for _ in ("parts", "holes"):
        parts = ndimage.label(inside)[0]
        inside = ~(inside & (np.bincount(parts.ravel()) >= least)[parts])
    return inside


def _in_the_photo(inside: np.ndarray, crop: Crop) -> np.ndarray:
    """At the crop's resolution, or the photo's if that is lower."""
    scale = _scale(crop)
    size = np.rint(np.multiply(crop.photo_size, min(scale.max(), 1))).clip(1).astype(int)
    step = scale * crop.photo_size / size
    to_crop = np.column_stack([np.diag(step), step / 2 - 0.5 - scale * crop.extent[:2]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(inside.astype(np.float32), to_crop, size.tolist(), flags=flags) >= 0.5


def find_animals(
    store: FeatureStore, models: Models, *tables: Photos, known: Mapping[int, Hashes] = {}
) -> FeatureSet:
    """Ready to be viewed. If DINOv2 has looked at them, they have its embeddings.

    Their `rows` count through the tables, end to end.
    """
    rows = [animal for table in tables for animal in animals(table)]
    if models.segmenter:
        with store.stopwatch.stage("masks"):
            photos = segment(store, models.segmenter, rows, known)
    else:
        with store.stopwatch.stage("reading"):
            photos = store.open(rows, models.masks, known)
    if model := models.estimator or _as_first_look(models):
        with store.stopwatch.stage("foreground"):
            photos = store.first_look(model, photos, estimate=bool(models.estimator))
    return replace(photos, foreground=replace(photos.foreground, enhance=models.enhance))


def describe(
    store: FeatureStore,
    models: Models,
    table: Photos,
    local: bool,
    known: Mapping[int, Hashes] = {},
) -> FeatureSet:
    """With the backbone's embeddings and, if `local`, keypoints to score."""
    if table.kept is not None:
        known = dict(enumerate(table.kept["hashes"][table.table.index]))
    photos = find_animals(store, models, table, known=known)
    if not (local and _as_first_look(models)):  # A glance is too rough to rank by.
        photos = replace(photos, embeddings=None)
        if models.backbone:
            with store.stopwatch.stage("backbone"):
                photos, found = store.get_readable(Embedding(models.backbone), photos)
                photos = replace(photos, embeddings=np.array([one["embedding"] for one in found]))
        elif models.own_embeddings:
            photos = replace(photos, embeddings=embeddings_of(table)[photos.rows])
    with store.stopwatch.stage("features"):
        if local:
            photos = replace(
                store.with_keypoints(photos, models.descriptors), weights=models.weights
            )
        elif photos.embeddings is None:  # VLAD then stands in for the backbone.
            photos = store.with_keypoints(photos, {Sift.name: Sift()})
    return replace(photos, traits=_traits(table)[photos.rows])


def is_trained_on(models: Models, photos: FeatureSet, table: Photos | None = None) -> np.ndarray:
    """A model that has seen an original has seen the picture that a study keeps of it."""
    if not len(seen := models.trained_on):
        return np.zeros(len(photos), bool)
    found = np.isin(photos.content, seen) | np.isin(unmasked_content(photos), seen)
    if table is None or table.kept is None:
        return found
    originals = table.kept["original"][table.table.index[photos.rows]]
    subjects = [
        replace(one, hashes=own) for one, own in zip(photos.subjects, originals, strict=True)
    ]
    content = np.array(list(map(content_of, subjects)), np.int64)
    as_given = replace(photos, subjects=np.array(subjects, object), content=content)
    return found | is_trained_on(models, as_given)


def _as_first_look(models: Models) -> dinov2.Dinov2 | None:
    """The backbone, if its embedding comes with the search for the animal."""
    model = models.backbone
    is_it = isinstance(model, dinov2.Dinov2) and model.name == dinov2.NAME and not models.enhance
    return model if is_it else None  # type: ignore[return-value]


def _traits(table: Photos) -> np.ndarray:
    """The same text gives the same number in every table, and no text gives 0."""
    texts = flanks(table), column(table, "species").str.casefold()
    numbers = [[crc32(text.encode(errors="replace")) for text in one] for one in texts]
    return np.array(numbers, np.int64).reshape(2, -1).T
