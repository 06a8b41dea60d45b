"""The open-set paper's preprocessing per species. It gives no strengths; these were set by eye."""

import cv2
import numpy as np


def _sharpened(pixels: np.ndarray, amount: float) -> np.ndarray:
    return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), 1.5), -amount, 0)


def _gamma(pixels: np.ndarray, power: float) -> np.ndarray:
    return cv2.LUT(pixels, np.rint(255 * np.linspace(0, 1, 256) ** power).astype(np.uint8))


def _lynx(pixels: np.ndarray, _: np.ndarray) -> np.ndarray:
    lab = cv2.cvtColor(_sharpened(pixels, 0.6), cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2, (8, 8)).apply(lab[..., 0])
    return cv2.bilateralFilter(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), 5, 30, 3)


def _salamander(pixels: np.ndarray, depth: np.ndarray) -> np.ndarray:
    return np.where(depth[..., None] > 0, _gamma(_sharpened(pixels, 1), 0.85), np.uint8(255))


def _turtle(pixels: np.ndarray, _: np.ndarray) -> np.ndarray:
    return _gamma(cv2.transform(pixels, np.diag([1.3, 1, 1])), 0.85)


ENHANCEMENTS = {"lynx": _lynx, "salamander": _salamander, "turtle": _turtle}
