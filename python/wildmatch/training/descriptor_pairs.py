"""Pairs of one individual's photos whose matches can be trusted as labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from wildmatch.features.sets import DEGREES
from wildmatch.messages import progress
from wildmatch.models.sift import Sift
from wildmatch.ops.bank import Bank, pack
from wildmatch.ops.scoring import find_correspondences
from wildmatch.parallel import map_in_threads
from wildmatch.search.posing import pose_scores
from wildmatch.search.shortlist import Shortlists
from wildmatch.training.augmentation import warp
from wildmatch.training.gallery import TrainingGallery

_IMPOSTORS, _IMPOSTORS_OF_A_POSE = 32, 8
_MOST_TO_POSE = 300  # Photos.
_SCALES = (1.0, 0.65, 1.5)
_LEAST_MATCHES, _BEYOND_LUCK = 8, 20
_LEAST_WORTH = 0.1  # Of the pair's best match.
_ANCHORS_PER_CALL = 64


@dataclass(frozen=True)
class Pairs:
    photos: np.ndarray  # (pairs, 2)
    counts: np.ndarray  # Matches per pair.
    matches: np.ndarray  # All pairs' end to end: x and y in the first photo, then in the second.

    def __len__(self) -> int:
        return len(self.photos)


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
        each = np.split(earlier.matches, earlier.counts.cumsum())
        for ends, matches in zip(earlier.photos.tolist(), each, strict=False):
            kept.setdefault(frozenset(ends), (ends[0], ends[1], matches))
    return Pairs(
        np.array([pair[:2] for pair in kept.values()], np.int64).reshape(-1, 2),
        np.array([len(pair[2]) for pair in kept.values()], np.int64),
        np.vstack([np.zeros((0, 4), np.float32), *(pair[2] for pair in kept.values())]),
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
    photos, wanted = (
        gallery.features,
        np.hstack([impostors[rows, :_IMPOSTORS_OF_A_POSE], own[rows]]),
    )
    lists = Shortlists(wanted, np.zeros(wanted.shape), photos, gallery.individuals)
    scores = pose_scores(gallery.setup.store, photos.take(rows), lists, None, DEGREES, _SCALES)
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
    for place, partner, matches in _verified(gallery, asked, photos.banks[Sift.name], lists_of):
        matches[:, :2] = cv2.transform(matches[None, :, :2], described[place][1])[0]
        yield anchors[place], partner, matches
