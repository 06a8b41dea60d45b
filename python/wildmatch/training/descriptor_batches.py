"""Training batches: pairs of crops, with points that are the same place on the animal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wildmatch.features.foreground import View
from wildmatch.models.coat_net import STRIDE, local_contrast
from wildmatch.training.augmentation import random_linear, relit, warp
from wildmatch.training.descriptor_pairs import Pairs

CROP = 160
PAIRS = 16
POINTS = 64
_FIT_RADIUS = 25
_SCATTER = 10
_BORNE_ZOOM, _BORNE_TURN = 0.35, np.radians(25)  # The first is a logarithm.
_MARGIN = 6
_NEAR_A_MATCH = 12
# Against a pair from two encounters, which shows how the coat really changes.
_SAME_ENCOUNTER_WEIGHT = 0.25
_SINGLE_PHOTO_WEIGHT = 0.2


class Batch(NamedTuple):
    crops: np.ndarray  # (2, PAIRS, CROP, CROP, 3)
    points: np.ndarray  # (2, PAIRS, POINTS, 2)
    valid: np.ndarray  # (PAIRS, POINTS): whether a point is inside both crops
    individuals: np.ndarray  # (PAIRS,)
    matched: np.ndarray  # (2, PAIRS, cells, cells): whether a mined match is near
    across_encounters: np.ndarray  # (PAIRS,)


def carry_across(points: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Where points of the first photo are in the second, by an affine fit to nearby matches."""
    here, there = matches[:, :2].astype(float), matches[:, 2:].astype(float)
    offsets = (here - points[:, None]) / _FIT_RADIUS
    # The floor leaves a point far from all matches to the fit of the whole pair.
    weights = np.exp(-(offsets**2).sum(axis=2) / 2) + 0.05 / len(matches)
    design = np.dstack([np.ones(weights.shape), offsets])
    weighted = (design * weights[..., None]).transpose(0, 2, 1)
    # Matches along one stripe fix no stretch across it, so the fit leans towards a pure shift.
    normal = weighted @ design + np.diag([0, 0.1, 0.1])
    return points + np.linalg.solve(normal, weighted @ (there - here))[:, 0]


def _excess_undone(matches: np.ndarray) -> np.ndarray:
    """A 2 x 2 matrix that leaves the second photo no more turned or scaled than the net bears."""
    here, there = ((one - one.mean(axis=0)) @ [1, 1j] for one in np.hsplit(matches, 2))
    change = np.log((np.vdot(here, there) + 1e-3) / (np.vdot(here, here) + 1e-3))
    borne = change.real.clip(-_BORNE_ZOOM, _BORNE_ZOOM) + 1j * change.imag.clip(
        -_BORNE_TURN, _BORNE_TURN
    )
    undo = np.exp(borne - change)
    return np.array([[undo.real, -undo.imag], [undo.imag, undo.real]])


class Sampler:
    """Draws mined pairs, and single photos paired with a warp of themselves."""

    def __init__(
        self, views: Sequence[View], individuals: np.ndarray, encounters: np.ndarray, pairs: Pairs
    ) -> None:
        self._views, self._individuals = views, individuals
        self._photos = np.vstack([pairs.photos, np.arange(len(views)).repeat(2).reshape(-1, 2)])
        self._matches = np.split(pairs.matches, pairs.counts.cumsum())[:-1]
        self._across = np.not_equal(*encounters[self._photos].T)
        weights = np.where(self._across, 1, _SAME_ENCOUNTER_WEIGHT)
        weights[len(pairs) :] = _SINGLE_PHOTO_WEIGHT
        self._chances = weights / weights.sum()

    def batch(self, random: np.random.Generator) -> Batch:
        drawn = random.choice(len(self._photos), PAIRS, p=self._chances)
        crops, points, matched = (
            np.stack(part, axis=1).astype(np.float32)
            for part in zip(*(self._example(item, random) for item in drawn), strict=True)
        )
        valid = ((points >= _MARGIN) & (points <= CROP - STRIDE)).min(axis=(0, 3))
        individuals = self._individuals[self._photos[drawn, 0]]
        return Batch(crops, points, valid, individuals, matched, self._across[drawn])

    def _example(self, item: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        views = [self._views[photo] for photo in self._photos[item]]
        matches = self._matches[item] if item < len(self._matches) else _to_itself(views[0], random)
        centre = matches[random.integers(len(matches), size=2), :2].mean(axis=0)
        nearness = (
            np.exp(-((np.abs(matches[:, :2] - centre).max(axis=1) / (0.45 * CROP)) ** 4)) + 1e-9
        )
        seeds = random.choice(
            len(matches), POINTS, p=nearness.astype(float) / nearness.sum(dtype=float)
        )
        scattered = matches[seeds, :2] + random.normal(0, _SCATTER, (POINTS, 2))
        undo = _excess_undone(matches)
        alike = np.hstack([matches[:, :2], matches[:, 2:] @ undo.T])
        ends = scattered, carry_across(scattered, alike) @ np.linalg.inv(undo).T

        shared = random_linear(random, 20, 0.2, 0) * [random.choice([-1, 1]), 1]
        # Two encounters differ already. Anything less needs the difference made up.
        separate = (5, 0.08, 0.06) if self._across[item] else (12, 0.2, 0.18)
        crops, points, matched = [], [], []
        sides = zip(views, ends, np.hsplit(matches, 2), (np.eye(2), undo), strict=True)
        for view, end, found, own in sides:
            linear = random_linear(random, *separate) @ shared @ own
            shift = CROP / 2 + random.uniform(-12, 12, 2) - linear @ end.mean(axis=0)
            pixels = warp(view.pixels, np.column_stack([linear, shift]), (CROP, CROP))
            crops.append(local_contrast(relit(pixels, random)))
            points.append(end @ linear.T + shift)
            matched.append(_near_cells(found @ linear.T + shift))
        return np.stack(crops), np.stack(points), np.stack(matched)


def _to_itself(view: View, random: np.random.Generator) -> np.ndarray:
    """Matches of a photo with itself, more of them where the animal is thick."""
    chances = view.depth[::STRIDE, ::STRIDE].astype(float) + 1e-9
    cells = random.choice(chances.size, 128, p=chances.ravel() / chances.sum())
    y, x = np.divmod(cells, chances.shape[1])
    return STRIDE * np.column_stack([x, y, x, y]).astype(np.float32)


def _near_cells(points: np.ndarray) -> np.ndarray:
    centres = np.arange(0, CROP, STRIDE)
    near_x, near_y = (np.abs(axis[:, None] - centres) <= _NEAR_A_MATCH for axis in points.T)
    return near_y.T.astype(np.float32) @ near_x.astype(np.float32) > 0
