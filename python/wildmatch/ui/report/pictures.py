"""A run's photos as the run saw them, and the small pictures beside report.html."""

import hashlib
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from wildmatch.cache import Arrays
from wildmatch.errors import InputError
from wildmatch.features.describe import find_animals
from wildmatch.features.extractors import Extractor, as_bytes
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Foreground, Subject
from wildmatch.io.images import Animal, Unreadable, read_crop, upright_box
from wildmatch.io.paths import PICTURES
from wildmatch.io.photos import Photos
from wildmatch.models.dinov2 import NAME as DINOV2
from wildmatch.models.resolving import Models, open_models
from wildmatch.options import Options
from wildmatch.parallel import map_in_threads
from wildmatch.search.planning import choose_plan, open_store

_MOST, _FAINTEST = 30, 0.02  # Of the query's strongest match with any candidate.
_RIVALS = 10
_SPACING = 24  # One to a cell of this many pixels, so that the coat stays visible.

_OUTLINED_SIDE = 320
_OUTLINE, _BOX = (255, 230, 0), (0, 220, 255)


def usual_term(terms: np.ndarray, groups: np.ndarray) -> float:
    """What one query's best mark on a wrong animal scores. `groups` has each pair's animal."""
    best = np.zeros(groups.max() + 1 + _RIVALS)
    np.maximum.at(best, groups[terms["pair"]], terms["score"])
    return float(np.sort(best)[-_RIVALS:-2].mean())  # The best two may be its own animal.


def marks_to_draw(
    terms: np.ndarray, here: np.ndarray, there: np.ndarray, strongest: float, usual: float
) -> np.ndarray:
    """From a pair's correspondences and keypoints: x and y here and there, and a strength to 1."""
    terms = terms[terms["score"] > max(_FAINTEST * strongest, usual)]
    terms = terms[np.argsort(-terms["score"])]
    cells = here[terms["query_keypoint"]] // _SPACING @ [1, 1024]
    terms = terms[np.sort(np.unique(cells, return_index=True)[1])[:_MOST]]
    ends = here[terms["query_keypoint"]], there[terms["gallery_keypoint"]]
    return np.column_stack([*ends, np.sqrt(terms["score"] / strongest)])


def reopened(
    record: Mapping[str, Any], sides: Sequence[Photos], enhance: str | None
) -> tuple[FeatureStore, Models, FeatureSet]:
    """With the run's settings, so that all comes from the cache."""
    used, roots = record["settings"], record["roots"]
    has_points = record["command"] == "match" and "tuned" in roots
    options = Options(
        backbone="vlad",
        mask="auto" if used["foreground"] == DINOV2 else used["foreground"],
        prompt=used["prompt"],
        tuned=Path(roots["tuned"]) if has_points else None,
        enhance=enhance,
        threads=used["threads"],
    )
    store, models = open_store(plan := choose_plan(options)), open_models(plan)
    if not len(found := find_animals(store, models, *sides)):
        raise InputError(f"The run's photos are no longer in {roots['query']}. Put them back.")
    return store, models, found


class Pictures:
    """Files are named by their content. A photo that cannot be read gets none."""

    def __init__(self, run: Path) -> None:
        self._folder = run / PICTURES
        self._contents: dict[str, bytes | memoryview] = {}

    def of_views(
        self, store: FeatureStore, photos: FeatureSet, rows: Iterable[int]
    ) -> dict[int, str]:
        """What the matcher saw of these `rows` of the photos' table."""
        wanted = photos.take(np.flatnonzero(np.isin(photos.rows, list(rows))))
        wanted, found = store.get_readable(_Picture(), wanted)
        return {
            row: self._named(one["bytes"].data)
            for row, one in zip(wanted.rows.tolist(), found, strict=True)
        }

    def outlined(
        self, animals: dict[int, Animal], threads: int, in_frame: bool = False
    ) -> dict[int, str]:
        """The box or the whole photo, with a line around the mask. `in_frame` draws the box."""

        def make(animal: Animal) -> bytes | None:
            with suppress(Unreadable):
                shown = replace(animal, box=None) if in_frame else animal
                crop = read_crop(shown, _OUTLINED_SIDE, whole=True)
                pixels = crop.pixels.copy()
                if in_frame and (around := upright_box(animal)):
                    box = np.rint(np.multiply(around, _OUTLINED_SIDE / max(crop.photo_size)))
                    cv2.rectangle(pixels, *box.astype(int).reshape(2, 2).tolist(), _BOX, 2)
                if crop.mask is not None:
                    inside, square = crop.mask.astype(np.uint8), np.ones((3, 3), np.uint8)
                    pixels[cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, square) > 0] = _OUTLINE
                return jpeg(pixels)
            return None

        made = zip(animals, map_in_threads(make, animals.values(), threads), strict=True)
        return {row: self._named(content) for row, content in made if content}

    def size_of(self, name: str) -> tuple[int, int]:
        return Image.open(io.BytesIO(self._contents[name])).size

    def write(self) -> None:
        """The page is written after this, so no page names a picture that is cut short."""
        for name, content in self._contents.items():
            path = self._folder / name
            if not (path.is_file() and path.stat().st_size == len(content)):
                self._folder.mkdir(exist_ok=True)
                path.write_bytes(content)

    def _named(self, content: bytes | memoryview) -> str:
        name = f"{hashlib.sha256(content).hexdigest()[:14]}.jpg"
        self._contents[name] = content
        return name


@dataclass(frozen=True)
class _Picture(Extractor):
    name, activity = "picture", "Making the report's pictures"
    revision = 2

    def read(self, subject: Subject, foreground: Foreground) -> Arrays:
        return as_bytes(jpeg(foreground.view(subject).pixels))


def jpeg(pixels: np.ndarray, quality: int = 70) -> bytes:
    colours = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", colours, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
