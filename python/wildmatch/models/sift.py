"""Upright RootSIFT (Lowe 2004; Arandjelovic and Zisserman 2012), adapted to coats.

Upright descriptors of one scale share their gradient histograms, so those are blurred once per
photo and then only sampled, also for a turned photo. docs/methods.md has what differs
from OpenCV's SIFT.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from wildmatch.ops.bank import Features
from wildmatch.ops.keypoints import ORIENTATIONS, find_peaks, orientation_histograms
from wildmatch.vectors import unit

KEYPOINTS = 512
DIMENSIONS = 64
_APART = 2  # In halved pixels. A keypoint is the highest peak within this distance.
_BLURS = (1.6, 2.55, 4.05)  # In pixels. Keypoints are peaks of their differences.
# Each difference's descriptor scale. The two lie close, so that a mark found in one still matches
# itself in the other; the view has already brought the animal to a like size.
_SCALES = (1.6, 2.0)
_LEAST_CONTRAST = 0.3  # In grey levels; low, for night frames.
_CONTRAST_POWER = 0.3  # Faint marks deep in the coat are worth more than the strong outline.
_CELL = 4  # A histogram cell's width, in scales.
_GRADIENT_BLUR = 1.1  # In pixels.
_POOLING = 1.4  # The blur that makes a cell, in pixels of the halved histograms.
_CLIP = 0.2
_SHRINKAGE = 150  # Whitening adds the mean variance, times this over the count of keypoints.
_ROOT_STEPS = 7  # Enough for the worst spread that the shrinkage allows.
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


def _without_overall_run() -> np.ndarray:
    """(128, 128). It takes out of a descriptor what all of its cells have in common."""
    window = np.sqrt(_WINDOW / _WINDOW.sum())
    shared = 0.7 * np.eye(ORIENTATIONS) + 0.3 / ORIENTATIONS
    return np.eye(len(_CELLS) * ORIENTATIONS) - np.kron(window @ window.T, shared)


_PATTERNS = (_without_overall_run() @ _smooth_patterns()).astype(np.float32)


@dataclass(frozen=True)
class Sift:
    name, revision = "sift", 3

    def describe(self, pixels: np.ndarray, depth: np.ndarray, spare: int = 0) -> Features:
        """The best keypoints, and after them `spare` more, which do not change the first."""
        return at_angles(evened(pixels, _LIGHT_REACH), depth, KEYPOINTS, [0], _APART, spare)[0]


def evened(pixels: np.ndarray, reach: float) -> np.ndarray:
    """Grey with the same contrast in shade and sun, so that no bright patch outvotes the coat."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    marks = cv2.LUT(grey, np.log(np.arange(4, 260, dtype=np.float32) + 0.05 * cv2.mean(grey)[0]))
    size = grey.shape[::-1]
    marks -= cv2.resize(_local_mean(marks, reach), size)
    gain = _CONTRAST / np.sqrt(_local_mean(marks * marks, reach) + _FAINT**2)
    return marks * cv2.resize(gain, size)


def _local_mean(layer: np.ndarray, reach: float) -> np.ndarray:
    """At a lower resolution."""
    halvings = int(np.log2(reach / 2))
    for _ in range(halvings):
        layer = _halved(layer)
    return cv2.GaussianBlur(layer, (0, 0), reach / 2**halvings)


def _halved(layer: np.ndarray) -> np.ndarray:
    return cv2.resize(layer, [max(1, side // 2) for side in layer.shape[::-1]])


def _blurred(layer: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (2 * round(3 * sigma) + 1,) * 2, sigma)


def at_angles(
    grey: np.ndarray,
    depth: np.ndarray,
    count: int,
    degrees: Sequence[float],
    apart: int = 1,
    spare: int = 0,
) -> list[Features]:
    """The features that the picture would have if it were turned anticlockwise by each angle."""
    padding = [(0, side % 2) for side in grey.shape]
    smooth = _blurred(np.pad(grey, padding, "edge"), _GRADIENT_BLUR)
    keypoints, scales, depths = _detect(_halved(smooth), depth, count + spare, apart)
    # Quarter turns only reorder a descriptor, so each is made from one of these angles.
    within = sorted({one % 90 for one in degrees})
    # The histograms are about to be blurred widely, so half the resolution loses nothing.
    offsets = np.array([(_CELLS @ _turn(one).T).ravel() * _CELL / 2 for one in within], np.float32)
    places = offsets[:, None] * scales[:, None] + np.tile(keypoints / 2 - 0.25, len(_CELLS))
    cells = orientation_histograms(smooth, places.reshape(-1, 2), _POOLING)
    descriptors = {}
    for angle, own in zip(within, np.split(cells, len(within)), strict=True):
        own = (own @ _shift_by(angle)).clip(0) if angle else own
        own = own.reshape(len(keypoints), len(_PATTERNS)) * _WINDOW.repeat(ORIENTATIONS)
        descriptors[angle] = _whitened(np.sqrt(np.minimum(unit(own), _CLIP)), count)
    return [
        Features(
            descriptors[angle] @ _quarter_turns(quarters) if quarters else descriptors[angle],
            keypoints @ _turn(90 * quarters + angle),
            np.sqrt(depths),
        )
        for quarters, angle in (divmod(one % 360, 90) for one in degrees)
    ]


def _turn(degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]], np.float32)


@lru_cache(4)
def _quarter_turns(count: float) -> np.ndarray:
    """What they do to a finished descriptor."""
    sampled = np.isclose(_CELLS[:, None], _CELLS @ _turn(90 * count).T, atol=0.1).all(axis=2)
    patterns = _smooth_patterns()
    return patterns.T @ np.kron(sampled, _shift_by(90 * count)) @ patterns


@lru_cache(256)
def _shift_by(degrees: float) -> np.ndarray:
    """The orientations shift by part of a bin, which a Fourier transform does without blur."""
    phases = np.exp(1j * np.radians(degrees) * np.arange(ORIENTATIONS // 2 + 1))
    return np.fft.irfft(np.fft.rfft(np.eye(ORIENTATIONS)) * phases).astype(np.float32)


def _detect(
    halved: np.ndarray, depth: np.ndarray, count: int, apart: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best peaks of the difference of Gaussians: their places, scales and depths."""
    blurred = [halved]
    for before, after in pairwise([np.hypot(_GRADIENT_BLUR, 0.5), *_BLURS]):
        blurred.append(_blurred(blurred[-1], (after**2 - before**2) ** 0.5 / 2))
    found = [find_peaks(cv2.absdiff(*two), apart, _LEAST_CONTRAST) for two in pairwise(blurred[1:])]
    peaks, scales = np.concatenate(found), np.repeat(_SCALES, list(map(len, found)))
    points = 2 * peaks[:, :2] + 0.5
    depths = depth[*points.astype(int).T[::-1]]
    best = np.argsort(-depths * peaks[:, 2] ** _CONTRAST_POWER, kind="stable")[:count]
    best = best[depths[best] > 0]
    return points[best], scales[best].astype(np.float32), depths[best]


def _whitened(descriptors: np.ndarray, count: int) -> np.ndarray:
    """What the photo's first `count` descriptors have in common says little about the individual.

    So the way in which its stripes run is taken out, and what varies most among them is turned
    down. The whitening is symmetric (ZCA), which keeps the axes the same in every photo.
    """
    values = descriptors @ _PATTERNS
    if not len(values):
        return values
    values /= np.sqrt(np.einsum("ij,ij->i", descriptors, descriptors)).clip(1e-12)[:, None]
    own = (values := unit(values - values[:count].mean(axis=0)))[:count]
    spread = own.T @ own
    floor = _SHRINKAGE / len(own) * np.trace(spread) / DIMENSIONS + 1e-9
    return values @ _inverse_root(spread + floor * np.eye(DIMENSIONS, dtype=np.float32))


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Up to a factor, by Newton and Schulz's iteration. Eigenvectors take four times as long."""
    root, identity = matrix * (2.5 / np.linalg.norm(matrix)), np.eye(len(matrix), dtype=np.float32)
    inverse = identity
    for _ in range(_ROOT_STEPS):
        step = 1.5 * identity - inverse @ root / 2
        root, inverse = root @ step, step @ inverse
    return inverse
