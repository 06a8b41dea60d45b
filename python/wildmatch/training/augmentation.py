"""Random changes of pose and light."""

import cv2
import numpy as np

from wildmatch.features.foreground import View
from wildmatch.io.images import FILL, logarithm


def random_linear(
    random: np.random.Generator, degrees: float, zoom: float, shear: float
) -> np.ndarray:
    """A 2 x 2 matrix. `zoom` bounds the logarithm of its scale."""
    angle = np.radians(random.uniform(-degrees, degrees))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    squeeze = np.eye(2) + random.uniform(-shear, shear, (2, 2))
    return np.exp(random.uniform(-zoom, zoom)) * turn @ squeeze


def warp(image: np.ndarray, to_output: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.warpAffine(image, to_output, size, borderMode=cv2.BORDER_REPLICATE)


def relit(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The logarithm of the pixels, blurred, with other contrast and with shadows."""
    if random.random() < 0.1:  # Small, dark and noisy, as from a camera trap at night.
        scale = random.uniform(0.4, 0.8)
        small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        small = small * random.uniform(0.2, 0.6) + random.normal(0, 1.5, (*small.shape[:2], 1))
        pixels = cv2.resize(small.clip(0, 255).astype(np.uint8), pixels.shape[1::-1])
    if random.random() < 0.3:
        pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.5))
    gains = np.exp(random.uniform(-0.35, 0.35) + random.uniform(-0.08, 0.08, 3))
    colour = random.uniform(0.6, 1.2)
    mixing = gains[:, None] * (colour * np.eye(3) + (1 - colour) / 3)
    light = cv2.transform(logarithm(pixels), mixing)
    if random.random() < 0.3:
        height, width = light.shape[:2]
        grain = random.uniform(16, 64)
        field = random.standard_normal(
            (int(height / grain) + 2, int(width / grain) + 2), np.float32
        )
        field = cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC)
        shadow = (field * random.uniform(0.5, 4)).clip(-1, 1) * random.uniform(0.05, 0.3)
        light += cv2.merge([shadow] * 3)
    return light


def another_day(view: View, random: np.random.Generator) -> View:
    """A harsh stand-in for a later encounter: turned, bent, shaded, blurred and noisy."""
    height, width = view.depth.shape
    centre = np.array([width, height]) / 2
    y, x = np.indices((height, width), np.float32)
    source = (np.dstack([x, y]) - centre) @ random_linear(random, 15, 0.25, 0.2).T + centre
    bend = random.normal(0, 7, (6, 6, 2))
    source = (source + cv2.resize(bend, (width, height), interpolation=cv2.INTER_CUBIC)).astype(
        "f4"
    )
    pixels = cv2.remap(view.pixels, source, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    light = relit(cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.7, 2)), random)
    light += logarithm(pixels).mean(axis=(0, 1)) - light.mean(axis=(0, 1))
    pixels = np.exp(light) - 16 + random.normal(0, 5, light.shape)
    return View(
        pixels.clip(0, 255).astype(np.uint8), cv2.remap(view.depth, source, None, cv2.INTER_LINEAR)
    )


def varied_square(picture: np.ndarray, random: np.random.Generator, either_way: bool) -> np.ndarray:
    """Never mirrored, since that would make one flank look like the other."""
    side = len(picture)
    linear = random_linear(random, 10, 0.2, 0.1) * (random.choice([-1, 1]) if either_way else 1)
    shift = side * (0.5 + random.uniform(-0.08, 0.08, 2)) - linear @ [side / 2, side / 2]
    matrix = np.column_stack([linear, shift])
    picture = warp(picture, matrix, (side, side))
    colour, mixing = random.uniform(0.4, 1.3), np.eye(4, 5)
    gains = np.exp(random.uniform(-0.35, 0.35) + random.uniform(-0.1, 0.1, (3, 1)))
    mixing[:3, :3] = gains * (colour * np.eye(3) + (1 - colour) / 3)
    mixing[:3, 4] = random.uniform(-20, 20)
    picture = cv2.transform(picture, mixing)
    # With a part hidden, no one accident of a photo can stand for its animal.
    (top, left), (height, width) = random.integers(side, size=2), random.integers(side // 2, size=2)
    picture[top : top + height, left : left + width, :3] = FILL
    return picture
