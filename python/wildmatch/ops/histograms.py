"""The histograms of gradient orientations that SIFT is made of. See csrc/features."""

import numpy as np

from wildmatch.ops.hardware import extension, host_backend

ORIENTATIONS = 8


def orientation_histograms(
    grey: np.ndarray, places: np.ndarray, blur: float, backend: str = "auto"
) -> np.ndarray:
    """(..., ORIENTATIONS) at (..., 2) places of a picture whose sides are even.

    The places and the blur are in blocks of 2 × 2 pixels.
    """
    radius = round(3 * blur)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / blur) ** 2)
    arguments = grey, taps / taps.sum(), places.reshape(-1, 2)
    if host_backend(backend, 1).name == "numba":
        from wildmatch.ops.numba_histograms import orientation_histograms as kernel
    else:
        kernel = extension().orientation_histograms
    found = kernel(*(np.ascontiguousarray(one, np.float32) for one in arguments))
    return found.reshape(*places.shape[:-1], ORIENTATIONS)
