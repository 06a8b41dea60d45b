"""SIFT's kernels without the extension. They follow csrc/features, with the same bits."""

import math

import numpy as np
from numba import float32, njit

_BINS = 8


@njit(nogil=True, cache=True)
def _is_highest(picture: np.ndarray, x: int, y: int, radius: int) -> bool:
    for row in range(max(y - radius, 0), min(y + radius + 1, picture.shape[0])):
        for at in range(max(x - radius, 0), min(x + radius + 1, picture.shape[1])):
            other, is_earlier = picture[row, at], row < y or (row == y and at < x)
            if other > picture[y, x] or (other == picture[y, x] and is_earlier):
                return False
    return True


@njit(nogil=True, cache=True, error_model="numpy")
def _vertex(before: float, own: float, after: float) -> float:
    offset = (after - before) / (float32(2) * ((own - before) + (own - after)))
    return offset if -0.5 <= offset <= 0.5 else float32(0)


@njit(nogil=True, cache=True)
def find_peaks(contrast: np.ndarray, radius: int, least: float) -> np.ndarray:
    peaks, count = np.empty((contrast.size // 2, 3), np.float32), 0
    for y in range(1, contrast.shape[0] - 1):
        for x in range(1, contrast.shape[1] - 1):
            left, own, right = contrast[y, x - 1], contrast[y, x], contrast[y, x + 1]
            above, below = contrast[y - 1, x], contrast[y + 1, x]
            is_local = own > least and own > left and own >= right and own > above and own >= below
            if is_local and _is_highest(contrast, x, y, radius):
                peaks[count, 0] = float32(x) + _vertex(left, own, right)
                peaks[count, 1] = float32(y) + _vertex(above, own, below)
                peaks[count, 2] = own
                count += 1
    return peaks[:count].copy()


@njit(nogil=True, cache=True, error_model="numpy")
def _orientation(dx: float, dy: float) -> float:
    one, two = float32(1), float32(2)
    ratio = (abs(dy) - abs(dx)) / (abs(dy) + abs(dx) + float32(1e-30))
    within_quadrant = one + ratio + float32(0.3476) * ratio * (one - abs(ratio))
    return float32(4) - math.copysign(two + math.copysign(two - within_quadrant, dx), dy)


@njit(nogil=True, cache=True)
def _votes(grey: np.ndarray) -> np.ndarray:
    height, width = grey.shape
    votes = np.zeros((height // 2, width // 2 * _BINS), np.float32)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            dx, dy = grey[y, x + 1] - grey[y, x - 1], grey[y + 1, x] - grey[y - 1, x]
            angle, energy = _orientation(dx, dy), dx * dx + dy * dy
            if angle >= 0:
                lower = int(angle)
                upper_share = (angle - float32(lower)) * energy
                votes[y // 2, x // 2 * _BINS + lower % _BINS] += energy - upper_share
                votes[y // 2, x // 2 * _BINS + (lower + 1) % _BINS] += upper_share
    return votes


@njit(nogil=True, cache=True)
def _add_scaled(source: np.ndarray, scale: float, target: np.ndarray) -> None:
    for i in range(min(len(source), len(target))):
        target[i] += scale * source[i]


@njit(nogil=True, cache=True)
def _blurred(votes: np.ndarray, taps: np.ndarray) -> np.ndarray:
    result, radius = np.zeros_like(votes), len(taps) // 2
    for y in range(len(votes)):
        padded = np.zeros(votes.shape[1] + 2 * radius * _BINS, np.float32)
        for tap in range(max(radius - y, 0), min(len(votes) + radius - y, len(taps))):
            _add_scaled(votes[y + tap - radius], taps[tap], padded[radius * _BINS :])
        for tap in range(len(taps)):
            _add_scaled(padded[tap * _BINS :], taps[tap], result[y])
    return result


@njit(nogil=True, cache=True)
def orientation_histograms(grey: np.ndarray, taps: np.ndarray, places: np.ndarray) -> np.ndarray:
    blocks, one = _blurred(_votes(grey), taps), float32(1)
    height, width = len(blocks), blocks.shape[1] // _BINS
    histograms = np.zeros((len(places), _BINS), np.float32)
    for place in range(len(places)):
        x, y = places[place, 0], places[place, 1]
        if -1 < x < width and -1 < y < height:
            left, top = math.floor(x), math.floor(y)
            for row in range(max(top, 0), min(top + 2, height)):
                for at in range(max(left, 0), min(left + 2, width)):
                    share = (one - abs(x - float32(at))) * (one - abs(y - float32(row)))
                    _add_scaled(blocks[row, at * _BINS :], share, histograms[place])
    return histograms
