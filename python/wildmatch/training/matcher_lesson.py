"""Teaching a matcher to assign more points between photos of one individual than of two."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from wildmatch.models.matcher import TunableMatcher
from wildmatch.parallel import map_in_threads
from wildmatch.training.gallery import TrainingGallery
from wildmatch.training.guard import JUDGED_AT, Lesson
from wildmatch.training.losses import triplet_loss
from wildmatch.training.states import arrays_of
from wildmatch.training.triplets import Triplets

_RANDOM_NEGATIVES = 0.3
_DECAY, _CLIP, _EPOCHS = 1e-4, 1, 300
_ENOUGH_STEPS, _LEAST_STEPS = 300, 4
_TRIPLETS_AT_ONCE = {"cpu": 1, "cuda": 8}
_JUDGED_POSITIVES, _JUDGED_NEGATIVES = 1, 4


class Size(NamedTuple):
    layers: int
    keypoints: int
    batch: int
    rate: float


# The paper's, and then what ever smaller machines can bear. Few steps need a higher rate.
SIZES = (
    Size(9, 512, 32, 1e-5),
    Size(9, 512, 8, 3e-5),
    Size(5, 384, 8, 1e-4),
    Size(3, 256, 4, 1e-4),
)


@dataclass(frozen=True)
class Syllabus:
    matcher: TunableMatcher
    described: Callable[[int], Mapping[str, np.ndarray]]  # By the row of the gallery.
    gallery: TrainingGallery
    training: Triplets
    held_out: Triplets
    device: torch.device

    def ranks(self) -> np.ndarray:
        """By the matcher as it now is: each held-out anchor's best positive among negatives."""
        found, matcher = self.held_out, self.matcher
        parts = found.positives[:, :_JUDGED_POSITIVES], found.negatives[:, :_JUDGED_NEGATIVES]

        def rank(rows: np.ndarray) -> float:
            anchor, *others = (matcher.prepare(self.described(r)) for r in rows[rows >= 0].tolist())
            right, wrong = np.split(matcher.score(anchor, others), [_JUDGED_POSITIVES])
            return 1.0 + (wrong >= right.max()).sum()

        threads = self.gallery.backend.threads if matcher.thread_safe else 1
        return np.array(map_in_threads(rank, np.column_stack([found.anchors, *parts]), threads))


class MatcherLesson(Lesson):
    def __init__(self, syllabus: Syllabus, size: Size) -> None:
        self._syllabus, self._size = syllabus, size
        self.network = syllabus.matcher.assigner(size.layers).to(syllabus.device)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=_DECAY)
        found = syllabus.training
        self._seen = np.setdiff1d(np.append(found.anchors, found.negatives), -1)

    def _draw(self, random: np.random.Generator) -> list[int]:
        found, individuals = self._syllabus.training, self._syllabus.gallery.individuals
        index = random.integers(len(found.anchors))
        anchor, negatives = found.anchors[index], found.negatives[index]
        if random.random() < _RANDOM_NEGATIVES:
            negatives = self._seen[individuals[self._seen] != individuals[anchor]]
        # A weak positive may show another part of the animal, and would teach false matches.
        odds = np.sqrt(found.positive_scores[index])
        positive = random.choice(found.positives[index], p=odds / odds.sum())
        return [int(row) for row in (anchor, positive, random.choice(negatives[negatives >= 0]))]

    def _inputs(self, row: int) -> list[torch.Tensor]:
        photo, most = self._syllabus.described(row), self._size.keypoints
        arrays = photo["keypoints"][:most], photo["descriptors"][:most], photo["size"]
        return [torch.tensor(a, dtype=torch.float32, device=self._syllabus.device) for a in arrays]

    def step(self, done: float, random: np.random.Generator) -> float:
        torch.set_num_threads(self._syllabus.gallery.backend.threads)
        alike: dict[tuple[int, ...], list[Any]] = {}  # Only these can run as one batch.
        for _ in range(self._size.batch):
            photos = list(map(self._inputs, self._draw(random)))
            if all(counts := tuple(len(photo[0]) for photo in photos)):
                alike.setdefault(counts, []).append(photos)

        self.optimiser.zero_grad()
        total, at_once = 0.0, _TRIPLETS_AT_ONCE[self._syllabus.device.type]
        for triplets in alike.values():
            for start in range(0, len(triplets), at_once):
                anchors, *others = (
                    [torch.stack(parts) for parts in zip(*role, strict=True)]
                    for role in zip(*triplets[start : start + at_once], strict=True)
                )
                assignments = (self.network(anchors, other) for other in others)
                loss = triplet_loss(*assignments).sum() / self._size.batch
                loss.backward()
                total += loss.item()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _CLIP)
        self.optimiser.param_groups[0]["lr"] = self._size.rate * (1 + math.cos(math.pi * done)) / 2
        self.optimiser.step()
        return total

    def ranks(self) -> np.ndarray:
        self._syllabus.matcher.adopt(arrays_of(self.network), self._size.layers)
        return self._syllabus.ranks()


def plan(syllabus: Syllabus, deadline: float, judging_seconds: float) -> dict[str, Any]:
    """The largest size at which enough steps fit, and the steps that do fit."""
    for size in reversed(SIZES):
        a_step = MatcherLesson(syllabus, size).seconds_a_step()
        judging = len(JUDGED_AT) * judging_seconds * size.layers / SIZES[0].layers
        steps = int(0.9 * (deadline - time.monotonic() - judging) / a_step)
        if size == SIZES[-1] or steps >= _ENOUGH_STEPS:
            most = math.ceil(_EPOCHS * len(syllabus.training.anchors) / size.batch)
            chosen = {**size._asdict(), "steps": max(min(steps, most), _LEAST_STEPS)}
        if steps < 2 * _ENOUGH_STEPS:  # Each size costs at least twice the one before.
            break
    return chosen
