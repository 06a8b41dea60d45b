"""Camera cards for timing, made from the snow leopards' frames by adding grain."""

import json
from itertools import cycle

import cv2
import numpy as np
import pandas as pd

_LARGE, _SMALL, _GRAIN, _QUALITY = (4608, 2592), (1280, 720), 4, 90
_CATS = 10


class _Card:
    def __init__(self, folder, size):
        self._folder, self._size, self._random = folder, size, np.random.default_rng(0)
        grain = self._random.normal(128, _GRAIN, (size[1] + 512, size[0], 1))
        self._grain, self._rows = grain.astype(np.uint8).repeat(3, axis=2), []
        folder.mkdir(parents=True)

    def take(self, pixels, station, date):
        """No two files are the same."""
        grain = self._grain[self._random.integers(512) :][: self._size[1]]
        light = self._random.uniform(0.95, 1.05)
        pixels = cv2.addWeighted(cv2.resize(pixels, self._size), light, grain, 1, -128)
        path = str(self._folder / f"{len(self._rows):05}.jpg")
        cv2.imwrite(path, pixels, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])
        self._rows.append((path, station, str(date)))

    def table(self):
        return pd.DataFrame(self._rows, columns=["path", "station", "date"])


def mostly_empty(frames, folder, cameras):
    """Frames of 12 megapixels. Each camera has 10 of a cat, and 40 of none.

    When the real cameras run out they are used again, under other names and at other times.
    """
    card, groups = _Card(folder, _LARGE), frames.groupby(["station", "camera"])
    real = sorted((own for _, own in groups if len(own) >= _CATS), key=len, reverse=True)
    for camera in range(cameras):
        again, own = camera // len(real), real[camera % len(real)]
        own = own.iloc[np.sort((_CATS * again + np.arange(_CATS)) % len(own))]
        pictures = [cv2.resize(cv2.imread(path), _SMALL) for path in own["path"]]
        scene, station = np.median(pictures, axis=0).astype(np.uint8), f"S{camera}"
        for pixels, date in zip(pictures, own["date"], strict=True):
            card.take(pixels, station, pd.Timestamp(date) + pd.Timedelta(hours=25 * again))
        for number in range(4 * _CATS):
            later = pd.Timedelta(days=number // 3, seconds=number % 3)
            card.take(scene, station, pd.Timestamp("2013-06-01") + later)
    return card.table()


def one_encounter(frames, folder, count):
    """A cat that stays in front of one camera, in the poses of the longest real encounter."""
    card, random = _Card(folder, _SMALL), np.random.default_rng(1)
    frames = frames[frames["motion_box"] != ""]
    longest = frames[frames["encounter"] == frames["encounter"].mode()[0]]
    for second, row in zip(range(count), cycle(longest.itertuples())):
        pixels = cv2.imread(row.path)
        left, top, width, height = json.loads(row.motion_box)
        step = np.array([[1, 0, random.uniform(-25, 25)], [0, 1, random.uniform(-12, 12)]])
        place = np.s_[top : top + height, left : left + width]
        pixels[place] = cv2.warpAffine(pixels, step, _SMALL, borderMode=cv2.BORDER_REFLECT)[place]
        card.take(pixels, row.station, pd.Timestamp("2013-06-01") + pd.Timedelta(seconds=second))
    return card.table()
