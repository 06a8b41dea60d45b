"""SIFT's kernels: finding peaks, and histograms of gradient orientations. See csrc/features."""

from typing import Any

import numpy as np

from wildmatch.ops.hardware import extension, host_backend

ORIENTATIONS = 8


def find_peaks(
    contrast: np.ndarray, radius: int, least: float, backend: str = "auto"
) -> np.ndarray:
    """(n, 3): the x, y and contrast of what is above `least`, and the highest within `radius`."""
    picture = np.ascontiguousarray(contrast, np.float32)
    return _kernels(backend).find_peaks(picture, radius, np.float32(least))


def orientation_histograms(
    grey: np.ndarray, places: np.ndarray, blur: float, backend: str = "auto"
) -> np.ndarray:
    """(..., ORIENTATIONS) at (..., 2) places of a picture whose sides are even.

    The places and the blur are in blocks of 2 × 2 pixels.
    """
    radius = round(3 * blur)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / blur) ** 2)
    arguments = grey, taps / taps.sum(), places.reshape(-1, 2)
    found = _kernels(backend).orientation_histograms(
        *(np.ascontiguousarray(one, np.float32) for one in arguments)
    )
    return found.reshape(*places.shape[:-1], ORIENTATIONS)


def _kernels(backend: str) -> Any:
    if host_backend(backend, 1).name != "numba":
        return extension()
    from wildmatch.ops import numba_keypoints

    return numba_keypoints
