"""Some photos, with all that has been computed on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from wildmatch.features.focus import Focus
from wildmatch.features.foreground import View
from wildmatch.features.views import Foreground, Pose
from wildmatch.keys import row_keys, unkeyed
from wildmatch.models.resolving import Descriptor
from wildmatch.models.sift import Sift
from wildmatch.ops.bank import Bank

ANGLES = 12  # Upright features bear half the step between them.
DEGREES = tuple(360 * step / ANGLES for step in range(ANGLES))
Turning = Literal["always", "if unclear"] | None
Origin = tuple[Foreground, Descriptor, Focus | None]
_PER_PHOTO = "content", "subjects", "rows", "embeddings", "traits", "leaning"


@dataclass(frozen=True, eq=False)
class FeatureSet:
    foreground: Foreground
    content: np.ndarray  # An integer per photo that stands for its file's content, box and mask.
    subjects: np.ndarray = unkeyed()
    rows: np.ndarray = unkeyed()  # In the table that they were read from.
    skipped: Mapping[int, str] = unkeyed(
        default_factory=dict
    )  # Why that table's other rows are not.
    embeddings: np.ndarray | None = None
    descriptors: Mapping[str, Descriptor] = field(default_factory=dict)
    banks: Mapping[str, Bank] = unkeyed(default_factory=dict)  # What those descriptors gave.
    weights: Mapping[str, float] = field(default_factory=dict)  # Of the banks that are scored.
    # (photos, n) integers, 0 for unknown. Photos that differ in one, like the flank, seldom match.
    traits: np.ndarray | None = None
    turned: tuple["FeatureSet", ...] = ()  # The same photos at other angles.
    # For queries that are not all `turned`: when the angles that suit each are looked for.
    turning: Turning = None
    # Per query, the angle at which it lies like an upright gallery's animals, if that was sought.
    leaning: np.ndarray | None = unkeyed(default=None)
    focus: Focus | None = None  # It chose SIFT's keypoints. Otherwise they are the deepest.

    def __len__(self) -> int:
        return len(self.content)

    def view(self, photo: int) -> View:
        return self.foreground.view(self.subjects[photo])

    @property
    def main(self) -> str:
        """The bank that weighs most."""
        return max(self.weights, key=self.weights.__getitem__)

    @property
    def has_spare_keypoints(self) -> bool:
        return bool(self.foreground.estimator) and isinstance(self.descriptors.get(Sift.name), Sift)

    @property
    def angles(self) -> tuple["FeatureSet", ...]:
        return self, *self.turned

    def posed(self, poses: Sequence[Pose]) -> "FeatureSet":
        """Each photo turned or mirrored, and not yet described."""
        subjects = [
            replace(one, pose=Pose(pose.degrees, pose.mirrored != one.pose.mirrored))
            for one, pose in zip(self.subjects, poses, strict=True)
        ]
        steps = [(round(1000 * pose.degrees), pose.mirrored) for pose in poses]
        content = np.where(list(map(any, steps)), row_keys(self.content, steps), self.content)
        return replace(
            self, subjects=np.array(subjects, object), content=content, banks={}, turned=()
        )

    def at(self, angles: np.ndarray) -> "FeatureSet":
        """Each photo at one of the `DEGREES`, by its index."""
        return self.posed([Pose(DEGREES[angle]) for angle in angles])

    def in_pairs(self, angles: np.ndarray, wanted: np.ndarray) -> tuple["FeatureSet", np.ndarray]:
        """Each photo at each angle at which it is `wanted`, and each pair's place among those.

        All three arrays are (photos, n).
        """
        places = np.zeros(wanted.shape, int)
        pairs = ANGLES * np.nonzero(wanted)[0] + angles[wanted]
        distinct, places[wanted] = np.unique(pairs, return_inverse=True)
        return self.take(distinct // ANGLES).at(distinct % ANGLES), places

    def origin_of(self, bank: str) -> Origin:
        """All that a bank depends on beside the photos, for a cache key."""
        return self.foreground, self.descriptors[bank], self.focus

    def only(self, bank: str) -> "FeatureSet":
        """Without what else would go into a cache key."""
        kept: Any = {name: {bank: getattr(self, name)[bank]} for name in ("descriptors", "banks")}
        return FeatureSet(
            self.foreground, self.content, self.subjects, self.rows, focus=self.focus, **kept
        )

    def take(self, photos: Any) -> "FeatureSet":
        arrays = {n: a[photos] for n in _PER_PHOTO if (a := getattr(self, n)) is not None}
        banks = {name: bank.take(photos) for name, bank in self.banks.items()}
        return replace(
            self, **arrays, banks=banks, turned=tuple(t.take(photos) for t in self.turned)
        )

    def followed_by(self, other: "FeatureSet") -> "FeatureSet":
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in _PER_PHOTO}
        arrays: Any = {
            name: None if any(one is None for one in pair) else np.concatenate(pair)
            for name, pair in pairs.items()
        }
        banks = {name: Bank.join([bank, other.banks[name]]) for name, bank in self.banks.items()}
        return replace(self, **arrays, banks=banks, turned=())
