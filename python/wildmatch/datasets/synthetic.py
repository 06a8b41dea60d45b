"""Drawn animals, for the demo and the tests: a coat per individual, and a new scene per photo."""

from collections.abc import Mapping
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from wildmatch.io.tables import write_table
from wildmatch.messages import progress

_WIDTH, _HEIGHT = 512, 384


def draw_collection(folder: Path, individuals: int = 24, sightings: int = 5, seed: int = 0) -> Path:
    """Write photos and their table, and return the table. The last two sightings are queries."""
    rows, animals = [], {}
    for individual, sighting in product(range(individuals), range(sightings)):
        name = f"cat-{individual + 1:02}"
        animals[path := f"{name}/{sighting + 1}.jpg"] = individual
        day = date(2024, 3, 1) + timedelta(days=30 * sighting + individual)
        rows.append([path, name, "query" if sighting >= sightings - 2 else "database", day])
    draw_sightings(folder, animals, seed)
    write_table(
        folder / "metadata.csv", pd.DataFrame(rows, None, ["path", "identity", "split", "date"])
    )
    return folder / "metadata.csv"


def draw_sightings(folder: Path, animals: Mapping[str, int], seed: int) -> None:
    """Write a photo at each path, of the individual with that number."""
    with progress("Drawing animals", len(animals)) as advance:
        for individual in set(animals.values()):
            coat = _coat(np.random.default_rng([seed, individual]))
            paths = [folder / path for path, shown in animals.items() if shown == individual]
            for sighting, path in enumerate(paths, 1):
                photo = _photo(coat, np.random.default_rng([seed, individual, sighting]))
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(photo).save(path, quality=88)
                advance(1)


def _noise(random: np.random.Generator, grain: float) -> np.ndarray:
    coarse = random.standard_normal((int(_HEIGHT / grain) + 2, int(_WIDTH / grain) + 2), np.float32)
    return cv2.resize(coarse, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC)


def _coat(random: np.random.Generator) -> np.ndarray:
    """How dark the fur is at each place: spots, and rings that are open here and there."""
    marks = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    centres = np.zeros((0, 2))
    for centre in random.uniform(0, (_WIDTH, _HEIGHT), (1500, 2)):
        if (np.hypot(*(centres - centre).T) > 17).all():
            centres = np.vstack([centres, centre])
            radii = random.integers(3, 9, 2).tolist()
            arc, thickness = (random.uniform(200, 360), 3) if min(radii) > 4 else (360, -1)
            turn = random.uniform(0, 360)
            cv2.ellipse(marks, centre.astype(int).tolist(), radii, turn, 0, arc, 255, thickness)
    return cv2.GaussianBlur(marks.astype(np.float32) / 255, (0, 0), 0.9)


def _silhouette(random: np.random.Generator) -> np.ndarray:
    body = np.zeros((_HEIGHT, _WIDTH), np.uint8)

    def limb(start: tuple[int, int], *segments: tuple[float, int, int]) -> list[int]:
        """Each segment is (direction in degrees, length, thickness)."""
        at = np.array(start)
        for degrees, length, thickness in segments:
            angle = np.radians(degrees + random.uniform(-18, 18))
            end = at + (length * np.array([np.cos(angle), np.sin(angle)])).astype(int)
            cv2.line(body, at.tolist(), end.tolist(), 255, thickness)
            at = end
        return at.tolist()

    cv2.ellipse(body, (262, 178), (140, 72), 0, 0, 360, 255, -1)
    for hip in (170, 195, 335, 362):
        limb((hip, 200), (90, 72, 40), (90, 62, 22))
    limb((392, 160), (30, 50, 15), (-20, 45, 13))
    x, y = limb((160, 160), (205, 72, 62))
    cv2.ellipse(body, (x - 10, y), (44, 34), -15, 0, 360, 255, -1)
    for ear in (x - 8, x + 18):
        cv2.fillConvexPoly(
            body, np.array([[ear - 14, y - 22], [ear + 12, y - 20], [ear + 4, y - 58]]), 255
        )
    return cv2.GaussianBlur(body.astype(np.float32) / 255, (0, 0), 1.2)


def _photo(coat: np.ndarray, random: np.random.Generator) -> np.ndarray:
    turn, size = random.uniform(-10, 10), random.uniform(0.85, 1.15)
    pose = cv2.getRotationMatrix2D((_WIDTH / 2, _HEIGHT / 2), turn, size)
    pose[:, 2] += random.uniform(-16, 16, 2)
    y, x = np.indices((_HEIGHT, _WIDTH), np.float32)
    source = [(row[0] * x + row[1] * y + row[2] + 4 * _noise(random, 130)) for row in pose.tolist()]
    marks, inside = (
        cv2.remap(layer, *source, cv2.INTER_LINEAR)[..., None]
        for layer in (coat, _silhouette(random))
    )
    fur = np.array([205, 160, 100]) * (1 - 0.78 * marks) + 7 * _noise(random, 2)[..., None]
    leaves = sum(
        strength * _noise(random, grain) for strength, grain in ((22, 60), (16, 12), (12, 4))
    )
    ground = random.uniform((60, 80, 40), (130, 135, 85)) + np.asarray(leaves)[..., None]
    light = random.uniform(0.6, 1.1) * np.exp(0.16 * _noise(random, 110))[..., None]
    scene = (inside * fur + (1 - inside) * ground) * light * random.uniform(0.92, 1.08, 3)
    return cv2.GaussianBlur(scene, (0, 0), random.uniform(0.4, 1.3)).clip(0, 255).astype(np.uint8)
