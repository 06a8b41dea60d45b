"""`wildmatch.audit`: measures of each photo, and flags for those at fault. Nothing is removed."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage

from wildmatch.cache import Entry
from wildmatch.errors import InputError
from wildmatch.features.describe import find_animals
from wildmatch.features.extractors import Extractor
from wildmatch.features.foreground import SIDE, estimated_mask
from wildmatch.features.sets import FeatureSet
from wildmatch.features.views import Foreground, Subject
from wildmatch.io.images import Animal, read_crop
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.paths import resolved
from wildmatch.io.photos import Photos, animals, column, select, skipped_table
from wildmatch.io.tables import write_table
from wildmatch.messages import log
from wildmatch.models.resolving import open_models
from wildmatch.openset.identify_result import evaluate, matches_of
from wildmatch.options import Options
from wildmatch.runs.folders import check_run_folder, files_of, writing_run
from wildmatch.runs.record import run_record
from wildmatch.search.planning import choose_plan, open_store

MEASURES = (
    "area_share",
    "area_pixels",
    "parts",
    "largest_part",
    "overexposed_share",
    "brightness",
    "contrast",
    "sharpness",
    "flat_band",
    "colour",
)
MINIATURE = 32
_SMALLEST_PART = 0.005
_LEAST_PIXELS = 64

FLAGS = {
    "empty_mask": "The mask covers under 0.5% of the photo.",
    "tiny": "The animal covers under 5% of the photo, or under 4,096 pixels.",
    "fragmented": "The mask is in five parts or more, and none is half of it.",
    "overexposed": "Over 30% of the animal is burnt out to white.",
    "dark": "The animal is almost black.",
    "low_contrast": "The animal is almost one flat tone.",
    "blurred": "The animal has no fine detail.",
    "corrupted": "The file cannot be read, or part of the picture is missing.",
    "no_animal": "It looks unlike the other photos, so it may show no animal, or another species.",
    "duplicate": "Another row has the same picture, or all but the same.",
}
_BLURRED = 0.07  # About what a Gaussian blur of 2 px leaves.
_FLAT_BAND = 0.08
_UNLIKE = 0.6  # Of a usual photo's likeness.
_LEAST_TO_COMPARE, _COMPARED = 10, 2000
_SAME_PICTURE = 6  # Grey levels, at the worst place of two miniatures.


@dataclass(frozen=True)
class Measures(Extractor):
    activity = "Measuring photos"

    def read(self, subject: Subject, foreground: Foreground) -> dict[str, Any]:
        return measure(subject.animal, subject.estimate)


def measure(animal: Animal, estimated: np.ndarray | None) -> dict[str, Any]:
    """On the animal's pixels: its mask, else the estimate, else all of its box or photo."""
    crop = read_crop(animal, SIDE)
    if (side := max(np.subtract(crop.extent[2:], crop.extent[:2]))) < SIDE:
        crop = read_crop(animal, max(round(side), MINIATURE))  # Enlarged, it would look blurred.
    grey, inside = cv2.cvtColor(crop.pixels, cv2.COLOR_RGB2GRAY), crop.mask
    if inside is None:
        inside = np.ones(grey.shape, bool)
        if estimated is not None:
            inside = estimated_mask(estimated, grey.shape)
    area = inside.mean() * np.prod(np.subtract(crop.extent[2:], crop.extent[:2]))
    sizes = np.bincount(ndimage.label(inside, np.ones((3, 3)))[0].ravel())[1:]
    sizes = sizes[sizes >= _SMALLEST_PART * sizes.sum()]
    if inside.sum() < _LEAST_PIXELS:
        inside = np.ones(grey.shape, bool)
    whole = grey
    if animal.box or crop.mask is not None:
        whole = read_crop(Animal(animal.file), SIDE, use_mask=False).pixels[..., 1]
    values = (
        area / np.prod(crop.photo_size),
        round(area),
        len(sizes),
        sizes.max() / sizes.sum() if len(sizes) else 0,
        (grey[inside] >= 245).mean(),
        grey[inside].mean(),
        grey[inside].std(),
        _sharpness(grey, inside),
        _flat_band(whole),
        np.ptp(crop.pixels[inside][::7], axis=1).mean(),
    )
    return {
        "values": np.array(values, np.float32),
        "has_mask": np.array([crop.mask is not None], np.uint8),
        "miniature": cv2.resize(grey, (MINIATURE, MINIATURE), interpolation=cv2.INTER_AREA),
    }


def _sharpness(grey: np.ndarray, inside: np.ndarray) -> float:
    """The variance of a fine Laplacian over that of a coarse one, in which contrast cancels."""
    core = cv2.erode(inside.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    core = core if core.sum() >= _LEAST_PIXELS else inside
    fine, coarse = (
        sigma**4 * cv2.Laplacian(cv2.GaussianBlur(np.float32(grey), (0, 0), sigma), -1)[core].var()
        for sigma in (1, 3)
    )
    return float(fine / (coarse + 0.01))


def _flat_band(grey: np.ndarray) -> float:
    """The share of the photo at one edge that a decoder filled in, where a file stopped short.

    It ends in a straight line against the picture, and the far edge has no such band. That tells
    it from a removed background, a burnt-out sky and a letterbox.
    """
    found = 0.0
    for turns in range(4):
        lines = np.rot90(grey, turns).astype(np.int16)
        flat = np.abs(np.diff(lines, axis=0)).max(axis=1, initial=0) <= 1
        if flat.all() or min(lines.shape) < 64:
            continue
        band, opposite = int(np.argmin(flat)), int(np.argmin(flat[::-1]))
        # A JPEG stops within a row of blocks, so the picture is whole only one row further on.
        beyond = lines[min(band + 18, len(lines) - 1)]
        abrupt = (np.abs(beyond - lines[0]) > 3).mean() > 0.8
        if abrupt and opposite < band / 2 and (turns == 2 or np.ptp(lines[0]) <= 2):
            found = max(found, band / len(lines))
    return found


def audit(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    run: str | PathLike[str] | None = None,
    mask: str = Options.mask,
    prompt: str = Options.prompt,
    force: bool = False,
    device: str = Options.device,
    threads: int | None = None,
) -> pd.DataFrame:
    """The rows of audit.csv, which is written if `out` names a run folder.

    With the `run` of a `match` or `identify`, the column `right` says how each query fared.
    """
    settings = Options(backbone="vlad", mask=mask, prompt=prompt, device=device, threads=threads)
    photos = as_photos(data)
    if out is not None:
        inputs = [photos.source, run and Path(run, "run.json")]
        check_run_folder(Path(out), force, files_of("audit"), inputs)
    right = None if run is None else _outcomes(run, photos)
    plan = choose_plan(settings)
    store, models = open_store(plan), open_models(plan)
    found = find_animals(store, models, photos)
    with store.stopwatch.stage("measuring"):
        found, measures = store.get_readable(Measures(), found)
        table = _flagged(photos, found, measures)
    if right is not None:
        table["right"] = right
    if out is not None:
        record = run_record(
            "audit", plan, models, store, {"query": photos.root}, run=run and str(run)
        )
        with writing_run(Path(out), record | summary(table), force, {"query": photos}):
            write_table(Path(out, "audit.csv"), table)
            write_table(Path(out, "skipped.csv"), skipped_table(photos.table, found.skipped))
    return table


def summary(table: pd.DataFrame) -> dict[str, Any]:
    """Per flag, the photos; and with a run, the labelled queries among them and their accuracy."""
    sets = {flag: table["flags"].str.contains(flag) for flag in FLAGS}
    sets |= {"any": table["flags"] != "", "none": table["flags"] == ""}
    flags: dict[str, Any] = {name: {"photos": int(rows.sum())} for name, rows in sets.items()}
    for name, rows in sets.items() if "right" in table else ():
        right = table["right"][rows].dropna()
        flags[name] |= {"queries": len(right), "top1": float(right.mean()) if len(right) else None}
    return {"flags": flags}


def _flagged(photos: Photos, found: FeatureSet, measures: list[Entry]) -> pd.DataFrame:
    rows, every = found.rows.tolist(), photos.to_frame()
    m = pd.DataFrame([one["values"] for one in measures], rows, list(MEASURES), float)
    has_mask = pd.Series([one["has_mask"][0] for one in measures], rows, bool)
    m["sharpness_percentile"] = 100 * m["sharpness"].rank(pct=True)
    m["likeness"] = _likeness(select(photos, found.rows), found.embeddings)
    miniatures = np.array([one["miniature"] for one in measures], np.float32)
    copies = _copies(miniatures.reshape(len(rows), MINIATURE**2))

    is_empty = has_mask & (m["area_share"] < 0.005)
    flags = pd.DataFrame(
        {
            "empty_mask": is_empty,
            "tiny": ~is_empty & ((m["area_share"] < 0.05) | (m["area_pixels"] < 4096)),
            "fragmented": has_mask & (m["parts"] >= 5) & (m["largest_part"] < 0.5),
            "overexposed": m["overexposed_share"] > 0.3,
            "dark": m["brightness"] < 25,
            "low_contrast": m["contrast"] < 10,
            "blurred": m["sharpness"] < _BLURRED,
            "corrupted": m["flat_band"] > _FLAT_BAND,
            "no_animal": m["likeness"] < _UNLIKE,
            "duplicate": copies >= 0,
        }
    )
    names = pd.Series([";".join(flags.columns[row]) for row in flags.to_numpy()], rows, object)
    ids = np.append(every["id"].to_numpy()[rows], "")
    return pd.DataFrame(
        {
            "path": every["path"],
            "flags": names.reindex(every.index, fill_value="corrupted"),
            "id": every["id"],
            **dict(m.round(4).items()),
            "duplicate_of": pd.Series(ids[copies], rows).reindex(every.index, fill_value=""),
            "reason": pd.Series(found.skipped).reindex(every.index, fill_value=""),
        }
    )


def _likeness(photos: Photos, embeddings: np.ndarray | None) -> np.ndarray:
    """Each photo's cosine to the nearest fifth of its species, over that of a usual photo."""
    likeness = np.full(len(photos), np.nan)
    kinds = (column(photos, "dataset") + "/" + column(photos, "species").str.casefold()).to_numpy()
    for places in pd.Series(kinds).groupby(kinds).indices.values():
        if embeddings is not None and len(places) >= _LEAST_TO_COMPARE:
            own = embeddings[places]
            others = np.random.default_rng(0).permutation(own)[:_COMPARED]
            blocks = np.array_split(own, 1 + len(own) // 1024)
            near = np.concatenate([np.quantile(block @ others.T, 0.8, axis=1) for block in blocks])
            likeness[places] = near / np.median(near)
    if np.isnan(likeness).any():
        log.info(f"no_animal needs DINOv2 and {_LEAST_TO_COMPARE} photos of a species to go by.")
    return likeness


def _copies(miniatures: np.ndarray) -> np.ndarray:
    """For each, another with the same picture, or -1."""
    from sklearn.neighbors import NearestNeighbors

    if len(miniatures) < 2:
        return np.full(len(miniatures), -1)
    coarse = miniatures.reshape(len(miniatures), MINIATURE // 2, 2, -1, 2).mean(axis=(2, 4))
    search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(coarse.reshape(len(coarse), -1))
    nearest = search.kneighbors(return_distance=False)[:, 0]
    # Two dark or hazy photos differ by little, however different they are.
    allowed = np.minimum(_SAME_PICTURE, miniatures.std(axis=1) / 3)
    return np.where(np.abs(miniatures - miniatures[nearest]).max(axis=1) <= allowed, nearest, -1)


def _outcomes(run: str | PathLike[str], photos: Photos) -> pd.Series:
    """Per row of `photos`, whether the run had it right; missing if it was no labelled query."""
    result = evaluate(run)
    queries = matches_of(result).photos["query"]

    def keys(side: Photos) -> list[tuple[Path, Any]]:
        return [(resolved(one.file), one.box) for one in animals(side)]

    asked = keys(queries)
    right = {asked[row]: bool(value) for row, value in result.is_right.items()}
    found = pd.Series([right.get(key) for key in keys(photos)], dtype="boolean")
    if found.isna().all():
        raise InputError(
            f"{run} has no labelled query that is a photo of {photos.source}. Audit the DATA that "
            "the run was made from, or leave out --run."
        )
    return found
