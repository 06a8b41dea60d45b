"""Training a matcher to assign more points between photos of one individual than of two."""

import math
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from wildmatch.messages import counted, log
from wildmatch.models.devices import has_bfloat16
from wildmatch.models.matcher import TunableMatcher
from wildmatch.models.published_matchers import Recipe
from wildmatch.models.tuned import DESCRIPTOR, MATCHER, TunedModel
from wildmatch.parallel import map_in_threads, stream_from_threads
from wildmatch.training.loop import VALIDATED_AT, Arrays, PretrainedTask, Trainer, arrays_of
from wildmatch.training.losses import triplet_loss
from wildmatch.training.triplets import Triplets

_RANDOM_NEGATIVES = 0.3
_DECAY, _CLIP, _EPOCHS = 1e-4, 1, 300
_ENOUGH_STEPS, _LEAST_STEPS = 300, 4
_TRIPLETS_AT_ONCE = {"cpu": 1, "cuda": 8}
_VALIDATION_POSITIVES, _VALIDATION_NEGATIVES = 1, 4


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


@dataclass
class MatcherTask(PretrainedTask):
    type = MATCHER
    matcher: TunableMatcher
    descriptor: TunedModel | None  # If the matcher reads its keypoints.
    training: Triplets
    validation: Triplets
    given: dict[str, Any]  # Empty, or `steps` and any fields of `Size`.

    def initial_ranks(self) -> np.ndarray:
        return self.ranks(self.gallery.models.open_matcher(Recipe(thrifty=True)))

    def ranks(self, matcher: TunableMatcher) -> np.ndarray:
        """Each held-out anchor's best positive among negatives."""
        found = self.validation
        parts = (
            found.positives[:, :_VALIDATION_POSITIVES],
            found.negatives[:, :_VALIDATION_NEGATIVES],
        )
        described = self.gallery.descriptions_for(matcher, found.anchors, *parts)

        def rank(rows: np.ndarray) -> float:
            anchor, *others = (matcher.prepare(described(r)) for r in rows[rows >= 0].tolist())
            right, wrong = np.split(matcher.score(anchor, others), [_VALIDATION_POSITIVES])
            return 1.0 + (wrong >= right.max()).sum()

        threads = self.gallery.backend.threads if matcher.thread_safe else 1
        return np.array(map_in_threads(rank, np.column_stack([found.anchors, *parts]), threads))

    def plan(self, deadline: float, validation_seconds: float) -> dict[str, Any]:
        """The largest size at which enough steps fit, and the steps that do fit."""
        if self.given:
            return SIZES[0]._asdict() | self.given
        for size in reversed(SIZES):
            per_step = MatcherTrainer(self, size).seconds_per_step()
            validating = len(VALIDATED_AT) * validation_seconds * size.layers / SIZES[0].layers
            steps = int(0.9 * (deadline - time.monotonic() - validating) / per_step)
            if size == SIZES[-1] or steps >= _ENOUGH_STEPS:
                most = math.ceil(_EPOCHS * len(self.training.anchors) / size.batch)
                chosen = {**size._asdict(), "steps": max(min(steps, most), _LEAST_STEPS)}
            if steps < 2 * _ENOUGH_STEPS:  # Each size costs at least twice the one before.
                break
        return chosen

    def trainer(self, plan: dict[str, Any]) -> Trainer:
        size, anchors = Size(*(plan[name] for name in Size._fields)), len(self.training.anchors)
        log.info(
            f"Tuning {counted(size.layers, 'layer')} on {counted(anchors, 'anchor')}, "
            f"for {counted(plan['steps'], 'step')} of {counted(size.batch, 'triplet')}."
        )
        return MatcherTrainer(self, size)

    def model(self, plan: dict[str, Any], best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        return best, {
            "base": self.matcher.name,
            "features": self.matcher.extractor_sha256,
            DESCRIPTOR: self.descriptor.sha256 if best and self.descriptor else None,
            "layers": plan["layers"],
            "data": {"anchors": len(self.training.anchors)},
            "settings": plan,
        }


class MatcherTrainer(Trainer):
    def __init__(self, task: MatcherTask, size: Size) -> None:
        self._task, self._size = task, size
        self.network = task.matcher.assigner(size.layers).to(task.device)
        self._adam = torch.optim.AdamW(self.network.parameters(), weight_decay=_DECAY)
        self.optimisers = [self._adam]
        found = task.training
        self._seen = np.setdiff1d(np.append(found.anchors, found.negatives), -1)
        self._described = task.gallery.descriptions_for(task.matcher, self._seen, found.positives)

    def draw(self, random: np.random.Generator) -> list[list[int]]:
        return [self._triplet(random) for _ in range(self._size.batch)]

    def _triplet(self, random: np.random.Generator) -> list[int]:
        found, individuals = self._task.training, self._task.gallery.individuals
        index = random.integers(len(found.anchors))
        anchor, negatives = found.anchors[index], found.negatives[index]
        if random.random() < _RANDOM_NEGATIVES:
            negatives = self._seen[individuals[self._seen] != individuals[anchor]]
        # A weak positive may show another part of the animal, and would teach false matches.
        odds = np.sqrt(found.positive_scores[index])
        positive = random.choice(found.positives[index], p=odds / odds.sum())
        return [int(row) for row in (anchor, positive, random.choice(negatives[negatives >= 0]))]

    def _inputs(self, row: int) -> list[torch.Tensor]:
        photo, most = self._described(row), self._size.keypoints
        arrays = photo["keypoints"][:most], photo["descriptors"][:most], photo["size"]
        return [torch.tensor(a, dtype=torch.float32, device=self._task.device) for a in arrays]

    def step(self, batch: list[list[int]], done: float) -> float:
        torch.set_num_threads(1)  # Each thread takes a triplet, as in the descriptor's shards.
        alike: dict[tuple[int, ...], list[Any]] = {}  # Only these can run as one batch.
        for triplet in batch:
            photos = list(map(self._inputs, triplet))
            if all(counts := tuple(len(photo[0]) for photo in photos)):
                alike.setdefault(counts, []).append(photos)

        device, weights = self._task.device, list(self.network.parameters())
        at_once = _TRIPLETS_AT_ONCE[device.type]
        parts = [
            one[n : n + at_once] for one in alike.values() for n in range(0, len(one), at_once)
        ]
        threads = self._task.gallery.backend.threads if device.type == "cpu" else 1
        self._adam.zero_grad()
        total = 0.0
        for loss, slopes in stream_from_threads(self._gradients, parts, threads):
            total += loss
            for weight, slope in zip(weights, slopes, strict=True):
                weight.grad = slope if weight.grad is None else weight.grad + slope
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _CLIP)
        self._adam.param_groups[0]["lr"] = self._size.rate * (1 + math.cos(math.pi * done)) / 2
        self._adam.step()
        return total

    def _gradients(self, triplets: list[Any]) -> tuple[float, tuple[torch.Tensor, ...]]:
        anchors, *others = (
            [torch.stack(parts) for parts in zip(*role, strict=True)]
            for role in zip(*triplets, strict=True)
        )
        device = self._task.device
        # The threads would share autocast's cache, and the result would depend on their timing.
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device), cache_enabled=False):
            assignments = [self.network(anchors, other) for other in others]
        loss = triplet_loss(*(one.float() for one in assignments)).sum() / self._size.batch
        weights = list(self.network.parameters())
        return loss.item(), torch.autograd.grad(loss, weights, materialize_grads=True)

    def ranks(self) -> np.ndarray:
        self._task.matcher.adopt(arrays_of(self.network), self._size.layers)
        return self._task.ranks(self._task.matcher)
