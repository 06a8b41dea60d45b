"""Global embeddings for the shortlist. All that is fitted here is fitted on gallery photos."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from wildmatch.cache import Arrays, Cache
from wildmatch.features.sets import FeatureSet
from wildmatch.io.photos import codes
from wildmatch.ops.backends import Backend
from wildmatch.ops.bank import DESCRIPTOR_SCALE, Bank, Features
from wildmatch.parallel import map_in_threads, one_thread_per_call
from wildmatch.search.labels import Groups, find_groups
from wildmatch.vectors import unit

_VLAD_DIMENSIONS, _BACKBONE_DIMENSIONS = 768, 256
_BACKBONE_WHITENING = 0.5
_BACKBONE_SHARE, _TRAINED_BACKBONE_SHARE = 0.3, 0.6
_WORDS = 128
_DESCRIPTORS_FOR_WORDS = 40_000
_PHOTOS_FOR_FITTING = 2048
_PHOTOS_PER_GROUP = 32
_PHOTOS_IN_CACHE, _BLOCK, _JOINED_AT_ONCE = 4, 128, 8192


def _fitting_sample(groups: np.ndarray, content: np.ndarray, seed: int) -> np.ndarray:
    """Distinct photos, spread over the groups, so that a burst cannot tilt what is fitted."""
    distinct = np.random.default_rng(seed).permutation(np.unique(content, return_index=True)[1])
    place = pd.Series(distinct).groupby(groups[distinct]).cumcount().to_numpy()
    order = np.argsort(place, kind="stable")
    return np.sort(distinct[order[place[order] < _PHOTOS_PER_GROUP]][:_PHOTOS_FOR_FITTING])


def _projection(rows: np.ndarray, dimensions: int, whitening: float = 0) -> dict[str, np.ndarray]:
    """Principal components, the largest last, over their deviations to the power `whitening`."""
    # Counting one more row, of zeros, leaves a gallery of one photo something to compare.
    mean = rows.sum(axis=0) / (len(rows) + 1)
    centred = rows - mean
    with one_thread_per_call():
        if len(rows) > rows.shape[1]:
            variances, axes = np.linalg.eigh(centred.T @ centred)
        else:
            variances, of_rows = np.linalg.eigh(centred @ centred.T)
            axes = centred.T @ of_rows[:, -dimensions:]
        variances, axes = variances[-dimensions:].clip(0), unit(axes[:, -dimensions:].T).T
    variances /= max(variances.mean(), 1e-12)
    scales = np.where(variances > 1e-4, (variances + 0.1) ** (-whitening / 2), 0)
    return {"mean": mean, "axes": np.ascontiguousarray(axes * scales)}


def _projected(rows: Any, projection: Arrays) -> np.ndarray:
    with one_thread_per_call():
        return unit((rows - projection["mean"]) @ projection["axes"])


class Embedder:
    """The VLAD of each bank that is scored, joined with the backbone's embedding.

    With no such bank it is the backbone's alone, and VLAD only if there is no backbone.
    """

    def __init__(
        self,
        gallery: FeatureSet,
        groups: np.ndarray,
        seed: int,
        knows_individuals: bool,
        cache: Cache,
        fitted_on: int | None = None,
    ) -> None:
        """It is `fitted_on` so many of the first photos; by default, on all."""
        self._backend, self._weights = cache.backend, dict(gallery.weights)
        self._is_local = bool(gallery.weights)
        self._share = _TRAINED_BACKBONE_SHARE if knows_individuals else _BACKBONE_SHARE
        first, later = np.split(np.arange(len(gallery)), [fitted_on or len(gallery)])
        sample = _fitting_sample(codes(groups[first]), gallery.content[first], seed)
        fitted, self._backbone = gallery.take(first) if len(later) else gallery, None
        if gallery.embeddings is None and not gallery.weights:
            self._weights = {next(iter(gallery.banks)): 1}
        if gallery.embeddings is not None and gallery.weights:
            self._backbone = cache.remembered(
                "shortlist", _fit_backbone, gallery.embeddings[sample]
            )
        self._vlads = {
            name: cache.remembered(
                "shortlist", _fit_vlad, fitted.only(name), sample, seed, cache.backend
            )
            for name in self._weights
        }
        vlads = [one["gallery"] for one in self._vlads.values()]
        if len(later):
            threads, fits = self._backend.threads, self._vlads.items()
            rest = (_vlad(gallery.banks[name].take(later), fit, threads) for name, fit in fits)
            vlads = list(map(np.concatenate, zip(vlads, rest, strict=True)))
        self.gallery = self._joined_in_blocks(vlads, gallery)
        self.groups = Groups(codes(groups), np.arange(len(groups)))
        if gallery.weights:
            self.groups = find_groups(groups, self._cut(vlads[0]))

    def __call__(self, photos: FeatureSet) -> np.ndarray:
        threads = self._backend.threads
        return self._joined(
            [_vlad(photos.banks[n], fit, threads) for n, fit in self._vlads.items()], photos
        )

    def _joined_in_blocks(self, vlads: list[np.ndarray], photos: FeatureSet) -> np.ndarray:
        """All at once, a large gallery would be in memory three times over."""
        if len(photos) <= _JOINED_AT_ONCE:
            return self._joined(vlads, photos)
        whole = None
        for start in range(0, len(photos), _JOINED_AT_ONCE):
            rows = np.arange(start, min(start + _JOINED_AT_ONCE, len(photos)))
            block = self._joined([one[rows] for one in vlads], photos.take(rows))
            whole = np.empty((len(photos), block.shape[1]), block.dtype) if whole is None else whole
            whole[rows] = block
        return np.asarray(whole)

    def _cut(self, vlad: np.ndarray) -> np.ndarray:
        return unit(vlad[:, -(_VLAD_DIMENSIONS // len(self._vlads)) :])

    def _joined(self, vlads: list[np.ndarray], photos: FeatureSet) -> np.ndarray:
        if not self._is_local:
            return self._cut(vlads[0]) if photos.embeddings is None else photos.embeddings
        total = sum(self._weights.values())
        parts = [
            self._cut(v) * (w / total) ** 0.5
            for v, w in zip(vlads, self._weights.values(), strict=True)
        ]
        if self._backbone and photos.embeddings is None:  # Made-up queries never meet the backbone.
            parts.append(np.zeros((len(photos), self._backbone["axes"].shape[1]), np.float32))
        elif self._backbone:
            scale = (self._share / (1 - self._share)) ** 0.5
            parts.append(_projected(photos.embeddings, self._backbone) * scale)
        return unit(np.hstack(parts))


def _fit_backbone(embeddings: np.ndarray) -> Arrays:
    return _projection(embeddings, _BACKBONE_DIMENSIONS, _BACKBONE_WHITENING)


def _fit_vlad(gallery: FeatureSet, sample: np.ndarray, seed: int, backend: Backend) -> Arrays:
    """Sums of a photo's weighted residuals to visual words (Jegou et al. 2010), compressed."""
    (bank,) = gallery.banks.values()
    fit = {"words": _visual_words(bank.take(sample), seed, backend.threads)}
    rows = _vlad(bank.take(sample), fit, backend.threads)
    fit |= _projection(rows, _VLAD_DIMENSIONS)
    others = np.setdiff1d(np.arange(len(bank)), sample)
    vectors = np.empty((len(bank), fit["axes"].shape[1]), np.float32)
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    vectors[sample] = np.concatenate(
        map_in_threads(lambda b: _projected(b, fit), blocks, backend.threads)
    )
    vectors[others] = _vlad(bank.take(others), fit, backend.threads)
    return fit | {"gallery": vectors}


def _vlad(bank: Bank, fit: Arrays, threads: int) -> np.ndarray:
    """Projected, if the fit has come so far."""
    words, is_whole = fit["words"], "axes" in fit

    def block(start: int) -> np.ndarray:
        photos = np.arange(start, min(start + _BLOCK, len(bank)))
        few = np.split(photos, range(_PHOTOS_IN_CACHE, len(photos), _PHOTOS_IN_CACHE))
        rows = np.concatenate([_residuals([bank[photo] for photo in one], words) for one in few])
        return _projected(rows, fit) if is_whole else rows

    empty = np.zeros((0, fit["axes"].shape[1] if is_whole else words.size), np.float32)
    return np.concatenate([empty, *map_in_threads(block, range(0, len(bank), _BLOCK), threads)])


def _residuals(photos: Sequence[Features], words: np.ndarray) -> np.ndarray:
    values = np.concatenate([one.descriptors for one in photos]) / np.float32(DESCRIPTOR_SCALE)
    owners = np.repeat(np.arange(len(photos)), [len(one.weights) for one in photos])
    weights = np.concatenate([one.weights for one in photos])
    bins = _nearest(values, words) + len(words) * owners
    sums, totals = _sums_per_bin(values, weights, bins, len(photos) * len(words))
    residuals = unit(sums - totals * np.tile(words, (len(photos), 1)))
    return unit(residuals.reshape(len(photos), -1))


def _nearest(values: np.ndarray, words: np.ndarray) -> np.ndarray:
    nearness = values @ words.T
    nearness -= (words * words).sum(axis=1) / 2
    return nearness.argmax(axis=1)


def _sums_per_bin(
    values: np.ndarray, weights: np.ndarray, bins: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    members = csc_array((weights, bins, np.arange(len(values) + 1)), (count, len(values)))
    return members @ values, np.bincount(bins, weights, count).astype(np.float32)[:, None]


def _visual_words(sample: Bank, seed: int, threads: int) -> np.ndarray:
    """k-means. scikit-learn's takes longer to import, and varies with the number of threads."""
    random = np.random.default_rng(seed)
    each = _DESCRIPTORS_FOR_WORDS // len(sample)
    drawn = [random.permutation(sample[photo].descriptors)[:each] for photo in range(len(sample))]
    values = np.concatenate(drawn) / np.float32(DESCRIPTOR_SCALE)
    if not len(values):
        return np.zeros((1, values.shape[1]), np.float32)
    # With few descriptors to a word, each word would sit on its own and leave no residual.
    words = random.choice(values, min(_WORDS, 1 + len(values) // 64), replace=False)
    parts, ones = np.array_split(values, 1 + len(values) // 2048), np.ones(len(values), np.float32)
    for _ in range(8):
        bins = np.concatenate(map_in_threads(partial(_nearest, words=words), parts, threads))
        sums, totals = _sums_per_bin(values, ones, bins, len(words))
        words = np.where(totals > 0, sums / np.maximum(totals, 1), words)
    return words
