"""What has changed in a frame, against other frames of a camera that does not move.

Light changes too much between frames for them to be subtracted, so their textures are compared: the
local correlation of band-passed log brightness.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from wildmatch.io.images import logarithm

_CELL = 4  # Pixels of a glance at a frame, to one cell of a map.
_WINDOW, _SMOOTHING = 1.25, 1.5  # In cells.
_NOISE = 0.012**2  # The energy of a texture that means nothing.
# Values of `likeness`. Frames of different places stay under 0.5.
_SAME_SCENE, SAME_LIGHT, _ALIGNED = 0.6, 0.8, 0.9
_OF_ITS_BURST, _OF_OTHER_BURSTS = 5, 4  # Frames to compare with.
_SLACK = 0.2  # Agreement that a still background may lose between two bursts.
_LEAST_CHANGE, _OUTLINE = 0.35, 0.45
_LEAST_AREA = 0.004  # Of the frame.
_CAPTION = 0.12  # Of the frame's height.
_SECOND_ANIMAL = 0.5  # Of the first one's change.
_LEAST_SHADING, _GHOST = 0.07**2, 0.28
_STANDS_OUT = 0.2  # What a second animal must do, if it keeps perfectly still.
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


class Blob(NamedTuple):
    box: np.ndarray  # Left, top, right and bottom, in fractions of the frame.
    strength: float  # From 0 to 1.
    inside: np.ndarray  # A map.


class Change(NamedTuple):
    likeness: float  # To the frame that is most like it. 0 if none shows its scene.
    blobs: list[Blob]  # The strongest first.
    # Whether another burst shows the scene in its light. If not, a still animal passes for a rock.
    is_seen_again: bool


class _Comparison(NamedTuple):
    agreement: np.ndarray
    likeness: float
    other: "Texture"


class Texture:
    def __init__(self, band: np.ndarray, shade: np.ndarray) -> None:
        """`shade` is a map of what is coarser than the `band`."""
        self.band, self.shade, self.energy = band, shade, _local(band * band)
        self.strength, self.has_texture = cv2.sqrt(self.energy + _NOISE), self.energy > 2 * _NOISE

    @staticmethod
    def of(glance: np.ndarray) -> "Texture":
        size = [_CELL * max(8, round(side / _CELL)) for side in glance.shape[::-1]]
        grey = cv2.resize(glance, size)
        light = cv2.GaussianBlur(logarithm(grey), (0, 0), 0.8)
        shade = cv2.GaussianBlur(_cells(light), (0, 0), 0.9)
        band = light - cv2.resize(shade, size)
        band[_captions(grey)] = 0
        return Texture(band, shade)

    @cached_property
    def even(self) -> np.ndarray:
        """At half the size, and with the same contrast everywhere."""
        half = cv2.resize(self.band, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return half / cv2.resize(cv2.sqrt(self.energy + 4 * _NOISE), half.shape[::-1])

    def compared(self, other: "Texture") -> _Comparison:
        """The likeness is what the best quarter of the places with texture in both reaches."""
        shared = _local(self.band * other.band)
        agreement = (shared + _NOISE) / (self.strength * other.strength)
        values = agreement[self.has_texture & other.has_texture]
        cut, is_enough = 3 * len(values) // 4, len(values) > agreement.size / 50
        likeness = float(np.partition(values, cut)[cut]) if is_enough else 0
        return _Comparison(agreement, likeness, other)

    @cached_property
    def looks(self) -> np.ndarray:
        """Two flattened maps: its shade, and how strong its texture is."""
        return np.stack([self.shade.ravel(), np.log(self.energy.ravel() + _NOISE) / 4])

    def shift_to(self, other: "Texture") -> tuple[float, float]:
        x, y = cv2.phaseCorrelate(self.even, other.even)[0]
        return 2 * x, 2 * y

    def shifted(self, x: float, y: float) -> "Texture":
        def moved(layer: np.ndarray, scale: int, border: int) -> np.ndarray:
            move = np.array([[1, 0, x / scale], [0, 1, y / scale]], np.float32)
            return cv2.warpAffine(layer, move, layer.shape[::-1], borderMode=border)

        band = moved(self.band, 1, cv2.BORDER_CONSTANT)
        return Texture(band, moved(self.shade, _CELL, cv2.BORDER_REPLICATE))


def changes(frames: Sequence[Texture], bursts: np.ndarray) -> list[Change]:
    """The frames have one shape, and are in the order of time."""
    flat = np.array([frame.even.ravel() for frame in frames])
    by_likeness = np.argsort(-(flat @ flat.T), axis=1, kind="stable")
    shifts: dict[tuple[int, int], tuple[float, float]] = {}

    def compared(one: int, other: int) -> _Comparison:
        own, theirs, pair = frames[one], frames[other], (bursts[one], bursts[other])
        found = own.compared(theirs)
        if found.likeness >= _ALIGNED or pair[0] == pair[1]:
            return found
        if pair not in shifts:  # The camera may have been knocked.
            shifts[pair] = theirs.shift_to(own)
        again = own.compared(theirs.shifted(*shifts[pair]))
        return again if again.likeness > found.likeness else found

    found = []
    for one, others in enumerate(by_likeness):
        is_near = bursts[others] == bursts[one]
        near = others[is_near & (others != one)]
        near = near[np.linspace(0, len(near) - 1, min(len(near), _OF_ITS_BURST)).astype(int)]
        far = others[~is_near][:_OF_OTHER_BURSTS]
        groups = ([compared(one, other) for other in group] for group in (near, far))
        near, far = ([c for c in group if c.likeness > _SAME_SCENE] for group in groups)
        found.append(_change(frames[one], near, far))
    return found


def change_against(frame: Texture, others: Sequence[Texture]) -> Change:
    """For a frame with no burst. The `others` have its shape, and may be of any camera."""
    compared = sorted(map(frame.compared, others), key=lambda one: -one.likeness)
    far = []
    for one in compared[: 2 * _OF_OTHER_BURSTS]:
        again = frame.compared(one.other.shifted(*one.other.shift_to(frame)))
        far.append(again if again.likeness > one.likeness else one)
    far = sorted((one for one in far if one.likeness > _SAME_SCENE), key=lambda c: -c.likeness)
    return _change(frame, [], far[:_OF_OTHER_BURSTS])


def _change(frame: Texture, near: list[_Comparison], far: list[_Comparison]) -> Change:
    if not (every := near + far):
        return Change(0, [], False)
    has_texture = frame.energy / (frame.energy + 2 * _NOISE)
    # An animal that stands through a whole burst is not there in the others.
    alike = [one for one in far if one.likeness > SAME_LIGHT]
    most = np.max([one.agreement / one.likeness for one in alike], axis=0) + _SLACK if alike else 1

    def moved(still: np.ndarray) -> np.ndarray:
        lost = (1 - np.minimum(still, most)).clip(0, 1)
        return cv2.GaussianBlur(lost * has_texture, (0, 0), _SMOOTHING)

    # Another frame may show part of the animal in the same place, so its outline goes by the second
    # best agreement. Whether it is one goes by the best, as what an animal uncovers differs too.
    maps = [one.agreement for one in every]
    best = second = np.full_like(maps[0], -np.inf)
    for one in maps:
        best, second = np.maximum(best, one), np.maximum(second, np.minimum(best, one))
    outline = moved(best if len(maps) < 4 else second)
    if len(maps) > 2 and near:
        differs = [(moved(one.agreement) > 0.5).mean() for one in near]
        if min(differs) < _LEAST_AREA:  # The animal may have kept still for one frame.
            del maps[np.argmin(differs)]
    evidence = moved(np.max(maps, axis=0))
    parts = [(outline[inside].sum(), box, inside) for box, inside in _parts(outline)]
    others, blobs, least = [one.other for one in near + alike or far], [], 0
    for mass, box, inside in sorted(parts, key=lambda part: -part[0]):
        if mass >= least and _is_a_body(frame, inside, others, _is_scenery(inside, near)):
            blobs.append(Blob(box, float(evidence[inside].max()), inside))
            least = least or _SECOND_ANIMAL * mass
    return Change(max(one.likeness for one in every), blobs, bool(alike))


def _parts(moved: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if moved.max() < _LEAST_CHANGE:
        return
    inside = (moved > _OUTLINE * moved.max()).astype(np.uint8)
    closed = cv2.morphologyEx(inside, cv2.MORPH_CLOSE, _DISC)
    _, parts, boxes, _ = cv2.connectedComponentsWithStats(closed)
    for part, (left, top, width, height, area) in enumerate(boxes[1:], 1):
        # A caption cannot be told from a dark scene, and its numbers change.
        is_at_edge = min(top + height, len(moved) - top) <= _CAPTION * len(moved)
        if area >= _LEAST_AREA * moved.size and not is_at_edge:
            corners = np.array([left, top, left + width, top + height])
            yield corners / (moved.shape[::-1] * 2), parts == part


def _is_scenery(inside: np.ndarray, near: list[_Comparison]) -> bool:
    """Whether a frame of the burst shows this place unchanged, and an animal elsewhere."""
    return any(
        one.agreement[inside].mean() > _ALIGNED
        and (one.agreement[~inside] < _LEAST_CHANGE).mean() > 2 * _LEAST_AREA
        for one in near
    )


def _is_a_body(frame: Texture, inside: np.ndarray, others: list[Texture], is_still: bool) -> bool:
    """Waving grass keeps its shade. The place that an animal has left stood out only before."""
    around = (cv2.dilate(inside.astype(np.uint8), _DISC, iterations=2) > 0) & ~inside
    if not around.any():
        return True
    within, beside = inside.ravel(), around.ravel()
    looks = np.stack([one.looks for one in (frame, *others)])
    shifts = looks[0, 0] - looks[1:, 0]
    shading = np.square(shifts[:, within] - np.median(shifts[:, beside], axis=1)[:, None])
    weights = (within / within.sum() - beside / beside.sum()).astype(np.float32)
    now, *before = np.abs(looks @ weights).sum(axis=1)  # How much the place stands out.
    least = max(_GHOST * np.median(before), _STANDS_OUT * is_still)
    return bool(shading.mean(axis=1).max() > _LEAST_SHADING and now > least)


def _cells(layer: np.ndarray) -> np.ndarray:
    """The mean of each. OpenCV halves a picture much faster than it quarters one."""
    for _ in range(_CELL.bit_length() - 1):
        layer = cv2.resize(layer, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return layer


def _local(layer: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(_cells(layer), (0, 0), _WINDOW)


def _captions(grey: np.ndarray) -> np.ndarray:
    """The rows of a bar at the top or bottom edge, which is mostly black or white."""
    bar, most = np.zeros(len(grey), bool), len(grey) // 8
    for rows in (np.arange(most), np.arange(-1, -1 - most, -1)):
        is_plain = np.maximum((grey[rows] < 24).mean(axis=1), (grey[rows] > 245).mean(axis=1)) > 0.9
        if is_plain.any() and not is_plain[-2:].any():
            bar[rows[: np.flatnonzero(is_plain)[-1] + 4]] = True
    return bar
