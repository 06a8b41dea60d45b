"""Detectors that need no weights."""

import numpy as np

from wildmatch.detection import networks
from wildmatch.models.detectors import ANIMAL, PERSON
from wildmatch.models.weights import WeightsUnavailable


class ByBrightness:
    """It sees something across the middle of each picture, which in a dark one is a person."""

    name, sha256, side, close_side, sure = "stand-in", "", 64, 64, 0.5
    box = 0, 0.3, 1, 0.7

    def __init__(self, knows_camera_traps=False, of_people=0.95):
        self.knows_camera_traps, self.of_people, self.calls = knows_camera_traps, of_people, 0

    def __call__(self, pixels, threads):
        self.calls += 1
        seen = (self.of_people, PERSON) if pixels.mean() < 80 else (0.95, ANIMAL)
        return np.array([[*self.box, *seen]], np.float32)


def unavailable(*_):
    raise WeightsUnavailable("No network.")


unavailable.name = "megadetector"


def use(monkeypatch, detector=None):
    """As if MegaDetector and DINOv2 could not be fetched."""
    others = {"detr": lambda _: detector} if detector else {}
    monkeypatch.setattr(networks, "DETECTORS", {"megadetector": unavailable} | others)
    monkeypatch.setattr(networks, "open_backbone", unavailable)
    return detector
