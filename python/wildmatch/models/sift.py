"""Upright RootSIFT (Lowe 2004; Arandjelovic and Zisserman 2012), adapted to coats.

Upright descriptors of one scale share their gradient histograms, so those are blurred once per
photo with OpenCV and then only sampled, also for a turned photo. docs/methods.md has what differs
from OpenCV's SIFT.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from wildmatch.ops.bank import Features
from wildmatch.ops.histograms import ORIENTATIONS, orientation_histograms
from wildmatch.vectors import unit

KEYPOINTS = 512
DIMENSIONS = 64
_APART = 9  # In pixels. A keypoint is the highest peak in a square of this side.
_BLURS = (1.6, 2.55, 4.05)  # In pixels. Keypoints are peaks of their differences.
# Each difference's descriptor scale. The two lie close, so that a mark found in one still matches
# itself in the other; the view has already brought the animal to a like size.
_SCALES = (1.6, 2.0)
_LEAST_CONTRAST = 0.3  # In grey levels; low, for night frames.
_CONTRAST_POWER = 0.3  # Faint marks deep in the coat are worth more than the strong outline.
_CELL = 4  # A histogram cell's width, in scales.
_POOLING = 1.32  # The blur that makes a cell, in pixels of the halved histograms.
_CLIP = 0.2
_SHRINKAGE = 150  # Whitening adds the mean variance, times this over the count of keypoints.
_LIGHT_REACH = 16  # In pixels.
_CONTRAST, _FAINT = 30, 0.02  # After evening, in grey levels; and what is not raised to that.

_CELLS = np.stack(np.meshgrid(np.arange(4) - 1.5, np.arange(4) - 1.5), axis=-1).reshape(16, 2)
_WINDOW = np.exp(-(_CELLS**2).sum(axis=1, keepdims=True) / 8).astype(np.float32)


def _smooth_patterns() -> np.ndarray:
    """(128, DIMENSIONS): the waves over cells and orientations that a shift changes least."""
    waves = unit(np.cos(np.pi * np.outer(np.arange(4), np.arange(4) + 0.5) / 4))
    harmonics, is_sine = np.divmod(np.arange(1, ORIENTATIONS + 1), 2)
    is_sine[0] = 0
    phases = 2 * np.pi * np.outer(harmonics, np.arange(ORIENTATIONS)) / ORIENTATIONS
    turns = unit(np.cos(phases - np.pi / 2 * is_sine[:, None]))
    across = np.add.outer(np.arange(4) ** 2, np.arange(4) ** 2)
    roughness = np.add.outer(across, np.array([0, 0, 1.5, 8.2, 9.7])[harmonics])
    best = np.argsort(roughness.ravel(), kind="stable")[:DIMENSIONS]
    return np.kron(np.kron(waves, waves), turns)[best].T.astype(np.float32)


_PATTERNS = _smooth_patterns()


@dataclass(frozen=True)
class Sift:
    name, revision = "sift", 2

    def describe(self, pixels: np.ndarray, depth: np.ndarray, spare: int = 0) -> Features:
        """The best keypoints, and after them `spare` more, which do not change the first."""
        return at_angles(evened(pixels, _LIGHT_REACH), depth, KEYPOINTS, [0], _APART, spare)[0]


def evened(pixels: np.ndarray, reach: float) -> np.ndarray:
    """Grey with the same contrast in shade and sun, so that no bright patch outvotes the coat."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    marks = np.log(grey + 4 + 0.05 * grey.mean())
    marks -= _local_mean(marks, reach)
    return _CONTRAST * marks / np.sqrt(_local_mean(marks * marks, reach) + _FAINT**2)


def _local_mean(layer: np.ndarray, reach: float) -> np.ndarray:
    size = [max(1, round(2 * side / reach)) for side in layer.shape[::-1]]
    small = cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), 2), layer.shape[::-1])


def at_angles(
    grey: np.ndarray,
    depth: np.ndarray,
    count: int,
    degrees: Sequence[float],
    apart: int = 5,
    spare: int = 0,
) -> list[Features]:
    """The features that the picture would have if it were turned anticlockwise by each angle."""
    keypoints, scales = _detect(grey, depth, count + spare, apart)
    angles = np.radians(degrees)
    cos, sin = np.cos(angles), np.sin(angles)
    turns = np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)
    cells = np.zeros((len(keypoints), len(angles), len(_CELLS), ORIENTATIONS), np.float32)
    for scale in np.unique(scales):
        offsets = (_CELLS @ turns.swapaxes(1, 2)).reshape(-1, 2) * _CELL * scale
        found = _histograms(grey, keypoints[scales == scale, None] + offsets, scale)
        cells[scales == scale] = found.reshape(-1, *cells.shape[1:])
    weights, features = np.sqrt(depth[keypoints[:, 1], keypoints[:, 0]]), []
    for angle, turn, own in zip(angles, turns, cells.swapaxes(0, 1), strict=True):
        # The orientations shift by part of a bin, which a Fourier transform does without blur.
        phases = np.exp(1j * angle * np.arange(ORIENTATIONS // 2 + 1))
        shift = np.fft.irfft(np.fft.rfft(np.eye(ORIENTATIONS)) * phases).astype(np.float32)
        own = (own.reshape(-1, ORIENTATIONS) @ shift).reshape(own.shape).clip(0) * _WINDOW
        descriptors = unit(own.reshape(len(own), len(_CELLS) * ORIENTATIONS))
        descriptors = _whitened(unit(np.sqrt(np.minimum(descriptors, _CLIP))), count)
        features.append(Features(descriptors, keypoints @ turn if angle else keypoints, weights))
    return features


def _detect(
    grey: np.ndarray, depth: np.ndarray, count: int, apart: int
) -> tuple[np.ndarray, np.ndarray]:
    """The best peaks of the difference of Gaussians: their pixels, and their scales."""
    blurred = [cv2.GaussianBlur(grey, (0, 0), blur) for blur in _BLURS]
    points, scales, merits = [], [], []
    for scale, (fine, coarse) in zip(_SCALES, pairwise(blurred), strict=True):
        contrast = cv2.absdiff(fine, coarse)
        peaks = contrast == cv2.dilate(contrast, np.ones((apart, apart), np.uint8))
        y, x = np.divmod(
            np.flatnonzero(peaks & (contrast > _LEAST_CONTRAST) & (depth > 0)), grey.shape[1]
        )
        points.append(np.stack([x, y], axis=1))
        scales.append(np.full(len(x), scale))
        merits.append(depth[y, x] * contrast[y, x] ** _CONTRAST_POWER)
    best = np.argsort(-np.concatenate(merits), kind="stable")[:count]
    return np.concatenate(points)[best], np.concatenate(scales)[best]


def _whitened(descriptors: np.ndarray, count: int) -> np.ndarray:
    """What the photo's first `count` descriptors have in common says little about the individual.

    So the way in which its stripes run is taken out, and what varies most among them is turned
    down. The whitening is symmetric (ZCA), which keeps the axes the same in every photo.
    """
    if not len(descriptors):
        return descriptors @ _PATTERNS
    cells = descriptors.reshape(len(descriptors), len(_CELLS), ORIENTATIONS)
    window = np.sqrt(_WINDOW / _WINDOW.sum())
    per_orientation = (cells * window).sum(axis=1, keepdims=True)
    overall = per_orientation.mean(axis=2, keepdims=True)
    cells = cells - window * (0.7 * per_orientation + 0.3 * overall)
    values = cells.reshape(descriptors.shape) @ _PATTERNS
    own = (values := unit(values - values[:count].mean(axis=0)))[:count]
    variances, axes = np.linalg.eigh(own.T @ own)
    floor = _SHRINKAGE / len(own) * variances.mean() + 1e-9
    return values @ (axes / np.sqrt(variances + floor) @ axes.T)


def _histograms(grey: np.ndarray, centres: np.ndarray, scale: float) -> np.ndarray:
    """Of the gradients' orientations, around each of (n, m, 2) places."""
    # Every scale is worked at the resolution where it is as fine as the first.
    height, width = grey.shape
    size = [2 * max(1, round(side * _SCALES[0] / scale / 2)) for side in (width, height)]
    level = cv2.resize(cv2.GaussianBlur(grey, (0, 0), 0.65 * scale), size)
    # They are about to be blurred widely, so half the resolution loses nothing.
    places = (centres + 0.5) * size / [2 * width, 2 * height] - 0.5
    return orientation_histograms(level, places, _POOLING)
