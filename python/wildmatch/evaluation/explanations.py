"""Why two photos match, where a backbone looks, and how it lays the individuals out."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from wildmatch.errors import InputError, require_extra
from wildmatch.features.describe import find_animals
from wildmatch.features.foreground import View
from wildmatch.features.store import FeatureStore
from wildmatch.io.images import Unreadable
from wildmatch.io.photos import Photos, animals, codes, select
from wildmatch.messages import progress
from wildmatch.models.backbones import Backbone
from wildmatch.models.resolving import Models, open_models, tuned_folders
from wildmatch.models.tuned import DESCRIPTOR, read_models
from wildmatch.ops.scoring import find_correspondences
from wildmatch.options import Options
from wildmatch.parallel import map_in_threads
from wildmatch.search.index import Index
from wildmatch.search.labels import Labels
from wildmatch.search.planning import choose_plan, open_store
from wildmatch.search.stages.glue import RECIPE

_BYSTANDERS = 30
_CHANNELS = 64
_LEAST_FOR_A_MAP = 5


class Pair(NamedTuple):
    pictures: list[np.ndarray]
    here: np.ndarray  # (n, 2) pixels
    there: np.ndarray
    strength: np.ndarray


def matched_points(pair: Sequence[Photos], others: Photos | None, settings: Options) -> Pair:
    """`others` show which of the matches are distinctive."""
    store, models = open_store(plan := choose_plan(settings)), open_models(plan)
    views = views_of(store, models, sides := list(pair))
    pictures = [view.pixels for view in views]
    if isinstance(settings.matcher, str):
        matcher = models.open_matcher(RECIPE)
        query, *rest = (matcher.prepare(matcher.describe(v.pixels, v.depth)) for v in views)
        found = matcher.match(query, rest)[0]
        kept = found.confidence > matcher.least_confidence
        return Pair(pictures, found.query[kept], found.candidate[kept], found.confidence[kept])

    if others is not None:
        groups = pd.Series(codes(Labels.of(others).groups))
        taken = others.to_frame()["id"].isin([side.table["id"].item() for side in pair])
        strangers = groups[~groups.isin(groups[taken])].drop_duplicates()
        sides.append(select(others, strangers.index[:_BYSTANDERS].to_numpy()))
    photos = find_animals(store, models, *sides)
    (bank,) = store.with_keypoints(photos, models.main_descriptor).banks.values()
    terms = find_correspondences(bank.take([0]), bank, [np.arange(1, len(bank))])
    terms = terms[terms["pair"] == 0]
    ends = bank[0].keypoints[terms["query_keypoint"]], bank[1].keypoints[terms["gallery_keypoint"]]
    return Pair(pictures, *ends, terms["score"])


def views_of(store: FeatureStore, models: Models, sides: Sequence[Photos]) -> list[View]:
    """All must be readable."""
    found, views = find_animals(store, models, *sides), []
    for row, animal in enumerate(one for photos in sides for one in animals(photos)):
        try:
            if row in found.skipped:
                raise Unreadable(found.skipped[row])
            views.append(found.view(row))
        except Unreadable as error:
            raise InputError(f"{animal.file} cannot be used: {error}. Name another.") from None
    return views


def score_cam(
    model: Backbone, picture: np.ndarray, target: np.ndarray, threads: int = 1
) -> np.ndarray:
    """From 0 to 1 per pixel: how much showing that place makes the picture embed like `target`.

    After Wang et al. 2020, with the cosine for the class score, on the channels that vary most.
    """
    maps = model.maps(picture)
    maps = maps[np.argsort(-maps.std(axis=(1, 2)))[:_CHANNELS]]
    maps = (maps - maps.min(axis=(1, 2), keepdims=True)) / (
        np.ptp(maps, (1, 2), keepdims=True) + 1e-9
    )
    wanted, size, grey = model.embed([target])[0], picture.shape[1::-1], picture.mean((0, 1))

    def likeness(channel: np.ndarray) -> float:
        shown = grey + cv2.resize(channel, size)[..., None] * (picture - grey)
        embedding = model.embed([shown.astype(np.uint8)])[0]
        advance(1)
        return embedding @ wanted / (np.linalg.norm(embedding) + 1e-9)

    with progress(f"Asking {model.name}", len(maps)) as advance:
        scores = map_in_threads(likeness, maps, threads)
    # Cosines differ by too little for a softmax, so they are standardised first.
    weights = np.exp((np.array(scores) - np.mean(scores)) / (np.std(scores) + 1e-9))
    heat = cv2.resize(np.tensordot(weights, maps, 1), size, interpolation=cv2.INTER_CUBIC)
    return (heat - heat.min()) / (np.ptp(heat) + 1e-9)


def umap_layout(photos: Photos, settings: Options) -> tuple[pd.DataFrame, str]:
    """`path, id, identity, x, y` of the readable photos, and the backbone that placed them."""
    require_extra("umap", "explain", "UMAP")
    preset = "fast" if DESCRIPTOR in read_models(tuned_folders(settings.tuned)) else "global"
    index = Index.of(photos, choose_plan(replace(settings, preset=preset, upright=True)))
    if len(index.features) < _LEAST_FOR_A_MAP:
        raise InputError(f"A map needs {_LEAST_FOR_A_MAP} photos. {photos.source} has fewer.")
    embeddings = index.embedder.gallery
    with warnings.catch_warnings(action="ignore"):  # That a seed means one thread, and the like.
        import umap

        options: dict[str, Any] = {"metric": "cosine", "random_state": settings.seed % 2**32}
        x, y = umap.UMAP(min(15, len(embeddings) - 1), **options).fit_transform(embeddings).T
    table = index.readable_rows.assign(x=x, y=y)
    return table, "tuned shortlist" if preset == "fast" else index.models.backbone_name
