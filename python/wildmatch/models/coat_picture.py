"""Laying one coat over another, and measuring how much of the pattern agrees."""

from collections.abc import Mapping
from functools import lru_cache

import cv2
import numpy as np

_SCALE = 0.5  # Of the view.
_CELL = 4  # Pixels of the picture in a cell of the comparison.
_GREY, _CONTRAST = 128, 40
_CHANCE_CORRELATION = 0.5  # What any two coats reach once they have been bent to fit.
_DEPTH_POWER = 0.75
# A finer flow takes longer, and also bends a stranger's coat to fit.
_FLOW_HALVINGS, _FLOW_STRIDE = 1, 5
_STIFFNESS = np.diag([60, 60, 1e-3])  # Holds a fit to few matches close to a shift.

Picture = Mapping[str, np.ndarray]


class CoatPicture:
    """A photo's marks, at even contrast whatever the light."""

    name, fingerprint, thread_safe = "coat", "1", True

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Picture:
        logarithm = np.log(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32) + 16)
        size = [max(1, round(side * _SCALE)) for side in depth.shape[::-1]]
        marks = cv2.resize(_blurred(logarithm, 0.8), size, interpolation=cv2.INTER_AREA)
        marks -= _blurred(marks, 2.5)
        marks /= np.sqrt(_blurred(marks * marks, 8) + 1e-4)
        layers = (_CONTRAST * marks).clip(-_GREY, _GREY - 1), cv2.resize(depth, size)
        # Optical flow needs room for its patches.
        padding = [(0, max(-side % _CELL, 64 - side)) for side in marks.shape]
        marks, depth = (np.pad(layer, padding) for layer in layers)
        return {
            "marks": (marks + _GREY).astype(np.uint8),
            "depth": _cells(depth).astype(np.float16),
        }

    def prepare(self, description: Picture) -> Picture:
        return {**description, "depth": description["depth"].astype(np.float32)}


def agreement(
    query: Picture, candidate: Picture, here: np.ndarray, there: np.ndarray, scores: np.ndarray
) -> float:
    """From matched points of the two views: an affine fit, optical flow, then local correlation."""
    if not len(scores):
        return 0
    affine, own = _affine(here * _SCALE, there * _SCALE, scores), query["marks"]
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, own.shape[::-1]
    laid = cv2.warpAffine(candidate["marks"], affine, size, flags=flags, borderValue=_GREY)
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    flow.setFinestScale(_FLOW_HALVINGS)
    flow.setPatchSize(8)
    flow.setPatchStride(_FLOW_STRIDE)
    flow.setGradientDescentIterations(8)
    flow.setCoarsestScale(2)
    places = cv2.transform(flow.calc(own, laid, None) + _grid(*size), affine)
    bent = cv2.remap(candidate["marks"], places, None, cv2.INTER_LINEAR, borderValue=_GREY)

    a, b = (np.subtract(layer, _GREY, dtype=np.float32) for layer in (own, bent))
    ab, aa, bb = (_blurred(_cells(product), 1.5) for product in (a * b, a * a, b * b))
    excess = (ab / np.sqrt((aa + 50) * (bb + 50)) - _CHANCE_CORRELATION).clip(0)
    cells = (_cells(places) + 0.5) / _CELL - 0.5
    depth = query["depth"] * cv2.remap(candidate["depth"], cells, None, cv2.INTER_LINEAR)
    return float(np.square(excess * depth**_DEPTH_POWER).sum())


def _affine(here: np.ndarray, there: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Grown from the best match, by least squares that heed only the matches that agree so far."""
    best, shifts = scores.argmax(), there - here
    terms = np.column_stack([here - here[best], np.ones(len(here))])
    reach, fit = np.hypot(terms[:, 0], terms[:, 1]), np.vstack([np.zeros((2, 2)), shifts[best]])
    for slack in (0.2, 0.12, 0.08, 0.06):
        errors = np.square(terms @ fit - shifts).sum(axis=1) / (2 + slack * reach) ** 2
        weighted = terms.T * np.sqrt(scores / scores[best]) * np.exp(-errors / 2)
        fit = np.linalg.solve(weighted @ terms + _STIFFNESS, weighted @ shifts)
    return np.column_stack([np.eye(2) + fit[:2].T, fit[2] - here[best] @ fit[:2]])


@lru_cache(16)
def _grid(width: int, height: int) -> np.ndarray:
    return np.dstack([*np.indices((height, width), np.float32)[::-1]])


def _cells(layer: np.ndarray) -> np.ndarray:
    return cv2.resize(layer, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)


def _blurred(layer: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (0, 0), sigma)
