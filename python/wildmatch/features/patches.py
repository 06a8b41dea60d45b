"""A photo's DINOv2 patches, as they are stored. Their grid covers a frame within its box."""

import numpy as np

from wildmatch.cache import Arrays
from wildmatch.io.regions import Box
from wildmatch.vectors import unit


def compact_patches(
    patches: np.ndarray, inside: np.ndarray, frame: Box, shape: tuple[int, ...]
) -> Arrays:
    """Those `inside` the animal, in 8 bits. `shape` is that of the frame's picture."""
    cells = np.flatnonzero(inside)
    values = patches[cells] * (127 / np.abs(patches[cells]).max(axis=1, keepdims=True).clip(1e-6))
    return {
        "patches": np.rint(values).astype(np.int8),
        "cells": cells,
        "grid": np.array(inside.shape),
        "frame": np.reshape(frame, (2, 2)).astype(np.float32),
        "shape": np.array(shape),
    }


def directions(photo: Arrays) -> np.ndarray:
    return unit(photo["patches"].astype(np.float32))


def as_grid(photo: Arrays, values: np.ndarray, elsewhere: float) -> np.ndarray:
    """From a value for each patch on the animal."""
    grid = np.full(photo["grid"], elsewhere, np.float32)
    grid.flat[photo["cells"]] = values
    return grid


def in_grid(photo: Arrays, fractions: np.ndarray) -> np.ndarray:
    """Where (n, 2) fractions of the box lie in the grid."""
    first, last = photo["frame"]
    return (fractions - first) * (photo["grid"] / (last - first))


def cells_at(photo: Arrays, fractions: np.ndarray) -> np.ndarray:
    side = photo["grid"][0]
    return in_grid(photo, fractions).astype(int).clip(0, side - 1) @ [1, side]


def in_box(photo: Arrays, corners: np.ndarray) -> Box:
    """From (2, 2) fractions of the frame to fractions of the box."""
    first, last = photo["frame"]
    return tuple((first + corners * (last - first)).ravel().tolist())
