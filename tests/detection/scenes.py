"""Drawn camera-trap frames: rocks that stay, and a spotted animal that walks."""

import cv2
import numpy as np
import pandas as pd

from wildmatch.io.regions import parse_box

WIDTH, HEIGHT, LONG, TALL = 640, 480, 170, 110


def noise(seed, grain, shape=(HEIGHT, WIDTH)):
    values = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), grain)
    return values / values.std()


def frame(scene, *animals, light=1.0, knock=0, wind=None, caption=None):
    """Each animal is its coat's number, and the left and top of its box."""
    grey = np.roll(110 + 18 * noise(scene, 2) + 18 * noise(scene + 100, 12), knock, axis=1)
    if wind is not None:  # Grass along the bottom sways by a few pixels.
        rows, columns = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
        sway = 2 * noise([7, wind], 25) * (rows > 0.7 * HEIGHT)
        grey = cv2.remap(grey, np.float32(columns + sway), rows, cv2.INTER_LINEAR, None, 2)
    body = np.zeros((TALL, LONG), np.uint8)
    cv2.ellipse(body, (LONG // 2, TALL // 2), (LONG // 2, TALL // 2), 0, 0, 360, 1, -1)
    for coat, left, top in animals:
        spots = np.where(noise([1, coat], 3, body.shape) > 0.5, 40, 180)
        grey[top : top + TALL, left : left + LONG][body > 0] = spots[body > 0]
    grey = (grey * light).clip(0, 255).astype(np.uint8)
    if caption:
        grey[:36] = 0
        cv2.putText(grey, caption, (10, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def save(path, pixels):
    """On Windows, OpenCV cannot open every path."""
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1])


def written(folder, *bursts):
    """A table of these bursts of frames, which are a day apart."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for day, burst in enumerate(bursts, 1):
        for second, pixels in enumerate(burst):
            save(path := folder / f"{day}-{second}.jpg", pixels)
            rows.append((str(path), f"2020-01-{day:02} 10:00:{second:02}"))
    return pd.DataFrame(rows, columns=["path", "date"])


def walk(scene, coat, lefts=(20, 230, 440), top=200, **conditions):
    return [frame(scene, (coat, left, top), **conditions) for left in lefts]


def is_around(cell, left, top):
    return np.abs(np.subtract(parse_box(cell), [left, top, left + LONG, top + TALL])).max() < 40
