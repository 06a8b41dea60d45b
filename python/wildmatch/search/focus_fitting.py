"""Fitting a focus to the places where a gallery's photos of one individual match."""

from dataclasses import dataclass

import numpy as np

from wildmatch.cache import Arrays
from wildmatch.features.extractors import SpareKeypoints
from wildmatch.features.focus import Focus, as_fractions
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.keys import unkeyed
from wildmatch.models.sift import KEYPOINTS, Sift
from wildmatch.ops.scoring import find_correspondences
from wildmatch.search.labels import Labels

_AMONG = 2048  # Only the first rows count, so that a growing gallery comes to keep its focus.
_PHOTOS, _LEAST_PHOTOS = 256, 20
_IMPOSTORS = 24
_MARGIN = 1.5  # By which a pair must beat every impostor.
_LEAST_MATCHES, _LEAST_SHARE = 8, 0.1  # Matches, with this share of the pair's best match.


def focused(store: FeatureStore, gallery: FeatureSet, labels: Labels, seed: int) -> FeatureSet:
    """With the keypoints that prove worth most in its first photos, which are those of `labels`."""
    if not (gallery.has_spare_keypoints and len(gallery) >= _LEAST_PHOTOS):
        return gallery
    first = labels.take(np.arange(among := min(len(labels.groups), _AMONG)))
    rows = first.trial_rows(first.encounters, _PHOTOS, seed)
    if len(rows) < _LEAST_PHOTOS:
        rows = np.sort(np.argsort(gallery.content[:among], kind="stable")[:_PHOTOS])
    trial = _Trial(gallery.take(rows).only(Sift.name), labels.take(rows), seed, store)
    with store.stopwatch.stage("focus"):
        fit = store.cache.remembered("fits", _fit, trial)
        if not fit["slopes"].size:
            return gallery
        return store.focused(gallery, Focus(fit["slopes"], float(fit["offset"][0])))


@dataclass(frozen=True)
class _Trial:
    photos: FeatureSet
    labels: Labels
    seed: int
    store: FeatureStore = unkeyed()


def _fit(trial: _Trial) -> Arrays:
    photos, places = trial.photos, _matched_places(trial)
    if len(places) < _LEAST_PHOTOS:  # The thick of the body is then the best guess.
        bank = photos.banks[Sift.name]
        places = {row: bank[row].keypoints[: KEYPOINTS // 4] for row in range(len(photos))}
    spare = trial.store.get(SpareKeypoints(), photos)
    patches = [photos.subjects[row].patches for row in places]
    if not any(len(one["cells"]) for one in patches):
        return {"slopes": np.zeros(0, np.float32), "offset": np.zeros(1, np.float32)}
    focus = Focus.on(patches, [as_fractions(spare[row], pixels) for row, pixels in places.items()])
    return {"slopes": focus.slopes, "offset": np.array([focus.offset], np.float32)}


def _matched_places(trial: _Trial) -> dict[int, np.ndarray]:
    """By photo, the keypoints that surely match in another encounter with its individual."""
    who, when, bank = trial.labels.confirmed, trial.labels.encounters, trial.photos.banks[Sift.name]
    is_own = (who[:, None] == who) & (when[:, None] != when) & (who >= 0)
    is_other = (who[:, None] != who) & (who >= 0) & is_own.any(axis=1, keepdims=True)
    order = np.argsort(np.random.default_rng(trial.seed).random(is_other.shape) - is_other, axis=1)
    impostors = np.where(np.take_along_axis(is_other, order, 1), order, -1)[:, :_IMPOSTORS]
    candidates = np.hstack([impostors, np.where(is_own, np.arange(len(who)), -1)])
    backend = trial.store.backend
    terms = find_correspondences(
        bank, bank, candidates, who, backend=backend.name, threads=backend.threads
    )
    scores = np.bincount(terms["pair"], terms["score"], candidates.size).reshape(candidates.shape)
    is_sure = scores > _MARGIN * scores[:, : impostors.shape[1]].max(axis=1, keepdims=True)
    starts = np.searchsorted(terms["pair"], np.arange(candidates.size + 1))
    places: dict[int, list[np.ndarray]] = {}
    for pair in np.flatnonzero(is_sure).tolist():
        found = terms[starts[pair] : starts[pair + 1]]
        found = found[found["score"] >= _LEAST_SHARE * found["score"].max()]
        ends = {
            "query_keypoint": pair // candidates.shape[1],
            "gallery_keypoint": candidates.item(pair),
        }
        for end, photo in ends.items() if len(found) >= _LEAST_MATCHES else ():
            places.setdefault(photo, []).append(bank[photo].keypoints[found[end]])
    return {photo: np.concatenate(found) for photo, found in places.items()}
