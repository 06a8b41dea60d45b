"""Training a head on DINOv2's patches. The network is frozen, so its patches are stored once."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildmatch.cache import Arrays
from wildmatch.features.extractors import Embedding, Extractor
from wildmatch.features.views import Foreground, Subject
from wildmatch.keys import unkeyed
from wildmatch.messages import counted, log
from wildmatch.models.devices import has_bfloat16
from wildmatch.models.dinov2 import PATCH, Dinov2
from wildmatch.models.token_head import ARCHITECTURE, EPSILON, FLOOR, GRID, WIDTH
from wildmatch.training.backbone_trainer import (
    GlobalTask,
    Pictures,
    Square,
    embedded,
    ranks_by,
    references,
)
from wildmatch.training.loop import Trainer, torch_seed
from wildmatch.training.losses import HEADS
from wildmatch.vectors import unit

_RATE, _BATCH = 2e-3, 32
_DECAY, _WARM_UP = 0.05, 0.05
_EPOCHS, _LEAST_STEPS = 12, 200  # For each copy of the photos, since it soon learns them by heart.
_MOST_COPIES, _MOST_STORED, _MOST_SQUARES = 12, 20_000, 5000  # Each takes 110 kB.
_STORING_SHARE = 0.7  # Of the time.


@dataclass(frozen=True)
class StoredPatches(Extractor):
    """Of a varied copy, from 1 up. Copy 0 is the photo as it is, and -1 is that upside down."""

    model: Dinov2
    pictures: Pictures
    copy: int
    square: Callable[[Subject, Foreground], Square] = unkeyed()
    name, activity = "patches", "Storing patches"

    def read(self, subject: Subject, foreground: Foreground) -> np.ndarray:
        square = self.square(subject, foreground)
        if self.copy <= 0:
            return self.pictures.framing.both_ways(self.pictures.shown(square))[self.copy]
        random = np.random.default_rng([self.copy, int(subject.hashes[0][:15], 16)])
        return self.pictures.shown(square, random)

    def extract(self, views: Sequence[np.ndarray]) -> list[Arrays]:
        return [{"patches": one.patches.astype("f2")} for one in self.model.tokens(views, GRID)]


class TokenHead(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", sample.mean((0, 1)))
        self.register_buffer("deviation", sample.std((0, 1)) + EPSILON)
        self.layer = nn.Linear(sample.shape[2], WIDTH + 1)  # The last is the patch's weight.
        self.norm = nn.BatchNorm1d(WIDTH, EPSILON, affine=False)

    def forward(self, patches: Tensor) -> Tensor:
        values = self.layer((patches - self.mean) / self.deviation)
        pooled = values[..., -1:].softmax(1).mT @ values[..., :-1].relu().square()
        return self.norm((pooled[:, 0].float() + FLOOR).sqrt())


@dataclass
class TokenTask(GlobalTask):
    base: Dinov2

    @staticmethod
    def default_rate(base: Dinov2) -> float:
        return _RATE

    @staticmethod
    def default_batch(base: Dinov2) -> int:
        return _BATCH

    @property
    def shown_as(self) -> Pictures:
        return self.pictures(PATCH * GRID, True)

    @cached_property
    def _square(self) -> Callable[[Subject, Foreground], Square]:
        """The copies share it, since finding a part takes as long as storing its patches."""
        return lru_cache(_MOST_SQUARES)(self.shown_as.square)

    def patches(self, rows: np.ndarray, copy: int) -> list[np.ndarray]:
        extractor = StoredPatches(self.base, self.shown_as, copy, self._square)
        return [one["patches"] for one in self.gallery.extracted(extractor, rows)]

    def initial_ranks(self) -> np.ndarray:
        embed = partial(embedded, self.gallery, Embedding(self.base))
        return ranks_by(embed, self.gallery, self.holdout)

    def plan(self, deadline: float, validation_seconds: float) -> dict[str, Any]:
        """As many varied copies as there is time to store."""
        count = int((~self.holdout.held).sum())
        most = int(np.clip(_MOST_STORED // count, 1, _MOST_COPIES))
        if self.options.steps:
            copies = round(self.options.steps * self.options.batch / _EPOCHS / count)
            return {"copies": int(np.clip(copies, 1, most)), "steps": self.options.steps}
        self.patches(references(self.gallery, self.holdout.held), 0)
        copies, started, took = 0, time.monotonic(), 0.0
        until = started + _STORING_SHARE * (deadline - started)
        while copies < most and time.monotonic() + took < until:
            copies, before = copies + 1, time.monotonic()
            self.patches(np.flatnonzero(~self.holdout.held), copies)
            took = time.monotonic() - before
        steps = round(_EPOCHS * (1 + copies) * count / self.options.batch)
        return {"copies": copies, "steps": max(steps, _LEAST_STEPS)}

    def trainer(self, plan: dict[str, Any]) -> Trainer:
        log.info(
            f"Tuning a head on {self.base.name} for {counted(plan['steps'], 'step')}, "
            f"with {counted(plan['copies'], 'varied copy', 'varied copies')} of each photo."
        )
        return TokenTrainer(self, plan["copies"])

    def model(self, plan: dict[str, Any], best: Any) -> tuple[Any, dict[str, Any]]:
        framing = self.shown_as.entries
        return best and best | self.shown_as.tensors, {
            "base": self.base.name,
            "knows_individuals": bool(best),
            "network": {"architecture": ARCHITECTURE, **framing},
            "settings": {"backbone": self.base.name} | self.options._asdict() | plan | framing,
        }


class TokenTrainer(Trainer):
    def __init__(self, task: TokenTask, copies: int) -> None:
        self._task, rows = task, np.flatnonzero(~task.holdout.held)
        self._classes = np.unique(task.gallery.individuals[rows], return_inverse=True)[1]
        # The photo as it is would undo a mix of 1.
        first = 1 if copies and task.options.foreground_mix else 0
        self._copies = [task.patches(rows, copy) for copy in range(first, copies + 1)]
        with torch_seed(task.gallery.seed, task.device):
            sample = self._tensor(self._copies[0][:: len(rows) // 256 + 1])
            self.network = TokenHead(sample).to(task.device)
            self.head = HEADS[task.options.loss](WIDTH, np.bincount(self._classes)).to(task.device)
        weights = [*self.network.parameters(), *self.head.parameters()]
        self._adam = torch.optim.AdamW(weights, weight_decay=_DECAY, fused=True)
        self.optimisers = [self._adam]

    def _tensor(self, patches: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(patches)).to(self._task.device).float()

    def draw(self, random: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
        count = len(self._classes)
        chosen = random.choice(count, min(self._task.options.batch, count), False)
        # With half of its patches hidden, no one accident of a photo can stand for its animal.
        patches = [
            random.permutation(self._copies[random.integers(len(self._copies))][photo])[::2]
            for photo in chosen
        ]
        return patches, self._classes[chosen]

    def step(self, batch: tuple[list[np.ndarray], np.ndarray], done: float) -> float:
        options, device, (patches, classes) = self._task.options, self._task.device, batch
        torch.set_num_threads(1)  # The steps are too small to share.
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            embeddings = self.network.train()(self._tensor(patches))
        loss = self.head(embeddings.float(), torch.from_numpy(classes).to(device))
        self._adam.zero_grad()
        loss.backward()
        self._adam.param_groups[0]["lr"] = options.rate * min(0.1 + done / _WARM_UP, 1 - done)
        self._adam.step()
        return loss.item()

    @torch.no_grad()
    def _embeddings(self, rows: np.ndarray) -> np.ndarray:
        def embed(copy: int) -> np.ndarray:
            patches, network = self._task.patches(rows, copy), self.network.eval()
            parts = (patches[start : start + _BATCH] for start in range(0, len(patches), _BATCH))
            return unit(torch.cat([network(self._tensor(part)) for part in parts]).cpu().numpy())

        return embed(0) + embed(-1) if self._task.shown_as.framing.level else embed(0)

    def ranks(self) -> np.ndarray:
        return ranks_by(self._embeddings, self._task.gallery, self._task.holdout)
