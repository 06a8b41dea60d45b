"""From a table's rows to their features, with the models in use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from zlib import crc32

import numpy as np

from wildmatch.data.images import Animal
from wildmatch.data.own_embeddings import embeddings_of
from wildmatch.data.photos import Photos, animals, column, flanks
from wildmatch.features.extractors import Embedding
from wildmatch.features.segmentation import segment
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Hashes
from wildmatch.models import dinov2
from wildmatch.models.resolving import Models
from wildmatch.models.sift import Sift


def find_animals(
    store: FeatureStore, models: Models, rows: Sequence[Animal], known: Mapping[int, Hashes] = {}
) -> FeatureSet:
    """Ready to be viewed. If DINOv2 has looked at them, they have its embeddings."""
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
    photos = find_animals(store, models, animals(table), known)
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
