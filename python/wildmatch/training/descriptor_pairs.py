"""What the descriptor learns from: pairs of photos with trusted matches, and crops of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from wildmatch.features.foreground import View
from wildmatch.features.sets import DEGREES
from wildmatch.messages import progress
from wildmatch.models.coat_net import STRIDE, local_contrast
from wildmatch.models.sift import Sift
from wildmatch.ops.bank import Bank, pack
from wildmatch.ops.scoring import find_correspondences
from wildmatch.parallel import map_in_threads
from wildmatch.training.augmentation import random_linear, relit, warp
from wildmatch.training.gallery import TrainingGallery

_IMPOSTORS, _IMPOSTORS_OF_A_POSE = 32, 8
_MOST_TO_POSE = 300  # Photos.
_SCALES = (1.0, 0.65, 1.5)
_LEAST_MATCHES, _BEYOND_LUCK = 8, 20
_LEAST_WORTH = 0.1  # Of the pair's best match.
_ANCHORS_PER_CALL = 64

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


@dataclass(frozen=True)
class Pairs:
    photos: np.ndarray  # (pairs, 2)
    counts: np.ndarray  # Matches per pair.
    matches: np.ndarray  # All pairs' end to end: x and y in the first photo, then in the second.

    def __len__(self) -> int:
        return len(self.photos)

    def each(self) -> list[np.ndarray]:
        """Each pair's matches."""
        return np.split(self.matches, self.counts.cumsum())[:-1]


NO_PAIRS = Pairs(np.zeros((0, 2), np.int64), np.zeros(0, np.int64), np.zeros((0, 4), np.float32))


_Pair = tuple[int, int, np.ndarray]  # Two photos, and their matches.


def mine_pairs(gallery: TrainingGallery, bank_name: str, earlier: Pairs | None = None) -> Pairs:
    """Keep a pair if it outscores all of the most similar photos of other individuals.

    `earlier` pairs stay unless they are found again. Without any, other poses are tried too.
    """
    rows, bank = np.arange(len(gallery)), gallery.features.banks[bank_name]
    impostors = gallery.impostors(rows, _IMPOSTORS, {bank_name: 1})
    candidates = np.hstack([impostors, gallery.own_photos()])
    kept: dict[frozenset[int], _Pair] = {}

    def keep(anchor: int, partner: int, matches: np.ndarray) -> None:
        key = frozenset((anchor, partner))
        if key not in kept or len(matches) >= len(kept[key][2]):
            kept[key] = anchor, partner, matches

    with progress("Mining matches", len(bank)) as advance:
        for part in np.split(rows, range(_ANCHORS_PER_CALL, len(rows), _ANCHORS_PER_CALL)):
            for place, partner, matches in _verified(
                gallery, bank.take(part), bank, candidates[part]
            ):
                keep(part.item(place), partner, matches)
            advance(len(part))
    if earlier is None:
        sure = {key for key, pair in kept.items() if len(pair[2]) >= _BEYOND_LUCK}
        for pair in _in_other_poses(gallery, candidates, sure):
            keep(*pair)
    else:
        for ends, matches in zip(earlier.photos.tolist(), earlier.each(), strict=True):
            kept.setdefault(frozenset(ends), (ends[0], ends[1], matches))
    return Pairs(
        np.array([pair[:2] for pair in kept.values()], np.int64).reshape(-1, 2),
        np.array([len(pair[2]) for pair in kept.values()], np.int64),
        np.vstack([NO_PAIRS.matches, *(pair[2] for pair in kept.values())]),
    )


def _verified(
    gallery: TrainingGallery, anchors: Bank, bank: Bank, candidates: np.ndarray
) -> Iterator[_Pair]:
    """Each pair starts with a place in `anchors`. The candidates start with the impostors."""
    name, threads = gallery.backend.name, gallery.backend.threads
    terms = find_correspondences(
        anchors, bank, candidates, gallery.individuals, backend=name, threads=threads
    )
    scores = np.bincount(terms["pair"], terms["score"], candidates.size).reshape(candidates.shape)
    starts = np.searchsorted(terms["pair"], np.arange(candidates.size + 1))
    for pair in np.flatnonzero(scores > scores[:, :_IMPOSTORS].max(axis=1, keepdims=True)).tolist():
        found = terms[starts[pair] : starts[pair + 1]]
        found = found[found["score"] >= _LEAST_WORTH * found["score"].max()]
        if len(found) >= _LEAST_MATCHES:
            place, partner = pair // candidates.shape[1], candidates.item(pair)
            here = anchors[place].keypoints[found["query_keypoint"]]
            there = bank[partner].keypoints[found["gallery_keypoint"]]
            yield place, partner, np.hstack([here, there])


def _in_other_poses(
    gallery: TrainingGallery, candidates: np.ndarray, found: set[frozenset[int]]
) -> Iterator[_Pair]:
    """Miniatures suggest an angle and a size for a pair, and SIFT must then verify it."""
    impostors, own = np.hsplit(candidates.copy(), [_IMPOSTORS])
    for row, place in np.argwhere(own >= 0).tolist():
        if frozenset((row, own.item(row, place))) in found:
            own[row, place] = -1
    lacking = np.flatnonzero((own >= 0).any(axis=1))
    rows = np.sort(np.random.default_rng([gallery.seed, 4]).permutation(lacking)[:_MOST_TO_POSE])
    if not len(rows):
        return
    wanted = np.hstack([impostors[rows, :_IMPOSTORS_OF_A_POSE], own[rows]])
    scores = gallery.pose_scores(rows, wanted, _SCALES)
    wrong, right = np.split(scores, [_IMPOSTORS_OF_A_POSE], axis=2)
    poses, best = right.argmax(axis=1), right.max(axis=1)
    hopes = {}  # By photo and pose, a partner.
    for at, place in np.argwhere((best > wrong.max(axis=(1, 2))[:, None]) & (poses > 0)).tolist():
        hopes[rows.item(at), poses.item(at, place)] = own.item(rows[at], place)

    def posed(hope: tuple[int, int]) -> tuple[Bank, np.ndarray]:
        view, (size, angle) = gallery.views[hope[0]], divmod(hope[1], len(DEGREES))
        areas = [np.count_nonzero(one.depth) + 1 for one in (view, gallery.views[hopes[hope]])]
        scale = np.clip(_SCALES[size] * np.sqrt(areas[1] / areas[0]), 0.4, 2)
        turn = cv2.getRotationMatrix2D((0, 0), DEGREES[angle], scale)
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * view.depth.shape[::-1] @ turn.T[:2]
        turn[:, 2], frame = -corners.min(axis=0), np.ceil(np.ptp(corners, 0)).astype(int).tolist()
        layers = warp(view.pixels, turn, frame), cv2.warpAffine(view.depth, turn, frame)
        return pack(*zip(Sift().describe(*layers), strict=True)), cv2.invertAffineTransform(turn)

    described = map_in_threads(posed, hopes, gallery.backend.threads)
    anchors = [row for row, _ in hopes]
    asked, lists_of = Bank.join(bank for bank, _ in described), np.hstack([impostors, own])[anchors]
    upright = gallery.features.banks[Sift.name]
    for place, partner, matches in _verified(gallery, asked, upright, lists_of):
        matches[:, :2] = cv2.transform(matches[None, :, :2], described[place][1])[0]
        yield anchors[place], partner, matches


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
        self, views: Sequence[View], individuals: np.ndarray, encounters: np.ndarray
    ) -> None:
        self._views, self._individuals, self._encounters = views, individuals, encounters
        self.use(NO_PAIRS)

    def use(self, pairs: Pairs) -> None:
        self.pairs, self._matches = pairs, pairs.each()
        singles = np.arange(len(self._views)).repeat(2).reshape(-1, 2)
        self._photos = np.vstack([pairs.photos, singles])
        self._across = np.not_equal(*self._encounters[self._photos].T)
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
