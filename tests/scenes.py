"""Drawn animals with exact masks, before backgrounds that may give them away."""

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from wildmatch.datasets import synthetic


def draw_scenes(folder, own_background, individuals=10, sightings=3):
    folder.mkdir(exist_ok=True)
    rows = []
    for individual in range(individuals):
        coat = synthetic._coat(np.random.default_rng([7, individual]))
        for sighting in range(sightings):
            random = np.random.default_rng([8, individual, sighting])
            place = np.random.default_rng([9, individual]) if own_background else random
            ground = 110 + sum(25 * synthetic._noise(place, grain) for grain in (6, 20))
            inside = np.zeros(coat.shape, np.uint8)
            centre, radii = random.integers((230, 170), (280, 210)), random.integers(110, 150, 2)
            cv2.ellipse(inside, centre.tolist(), radii.tolist(), 0, 0, 360, 1, -1)
            fur = (1 - 0.8 * np.roll(coat, random.integers(-9, 9, 2), (0, 1)))[..., None]
            pixels = np.where(inside[..., None], fur * [205, 160, 100], ground[..., None])
            name = f"{individual}-{sighting}"
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{name}.jpg")
            Image.fromarray(inside * 255).save(folder / f"{name}.png")
            rows.append(
                [f"{name}.jpg", f"cat {individual}", f"{name}.png", f"{individual}-{sighting // 2}"]
            )
    table = pd.DataFrame(rows, columns=["path", "identity", "mask", "encounter"])
    table.to_csv(folder / "metadata.csv", index=False)
    return table


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()
