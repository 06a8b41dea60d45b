"""Training a global model: first its head alone, then all of it."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from wildmatch.features.extractors import Embedding
from wildmatch.features.views import Foreground, Framing, Subject
from wildmatch.io.images import filled
from wildmatch.messages import counted, log
from wildmatch.models.backbones import Backbone, as_batch
from wildmatch.models.devices import has_bfloat16
from wildmatch.models.timm_networks import Embedder
from wildmatch.models.tuned import BACKBONE, PART
from wildmatch.parallel import map_in_threads
from wildmatch.training.augmentation import varied_square
from wildmatch.training.gallery import TrainingGallery
from wildmatch.training.holdout import Holdout
from wildmatch.training.loop import (
    VALIDATED_AT,
    Arrays,
    PretrainedTask,
    Trainer,
    arrays_of,
    torch_seed,
)
from wildmatch.training.losses import HEADS
from wildmatch.vectors import unit

_HEAD_EPOCHS, _EPOCHS = 3, 18
_HEAD_SHARE = _HEAD_EPOCHS / _EPOCHS
_WARM_UP = 0.05
_RATE, _CAREFUL_RATE = 1e-3, 1e-4
_HEAD_RATE, _DECAY = 2e-3, 0.05
_SIDES = 440, 384, 320, 256, 224, 192, 160, 128, 96
_FIXED_ON_CPU = 0.015  # Of the weights, from the first layer on. They cost a quarter of a step.
_SMALL_SIDE = 224
_TRIAL_SIDE, _LEAST_STEPS = 128, 6
_PICTURE_BYTES = 2e9
_ENOUGH_STEPS = 6000  # A small gallery needs many more epochs than the paper's.
_TRIAL_PHOTOS = 400
_REFERENCES = 3000  # The training photos that validation ranks, at most.

Square = tuple[np.ndarray, bool]  # With the animal's outline as alpha; and whether that was given.


class BackboneOptions(NamedTuple):
    loss: str
    rate: float
    batch: int
    foreground_mix: float | None  # None shows each photo as `match` does.
    steps: int | None
    side: int | None
    close_up: bool | None


@dataclass(frozen=True)
class Pictures:
    """What a global model is shown, while it trains and when it is judged."""

    side: int
    framing: Framing = Framing()  # noqa: RUF009 (frozen)
    foreground_mix: float | None = None  # None shows each photo as `match` does.

    @property
    def entries(self) -> dict[str, int]:
        """For the model's card."""
        framing = self.framing
        flags = {"close_up": framing.close_up, "level": framing.level, PART: bool(framing.part)}
        return {"side": self.side, **flags}

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        part = self.framing.part
        return {PART: np.vstack([part.mean, part.centres])} if part else {}

    def square(self, subject: Subject, foreground: Foreground) -> Square:
        view = self.framing.view(subject, foreground)
        layers = np.dstack([view.pixels, np.uint8(255) * (view.depth > 0)])
        square = cv2.resize(layers, (self.side, self.side), interpolation=cv2.INTER_AREA)
        return square, view.outline == "given"

    def shown(self, square: Square, random: np.random.Generator | None = None) -> np.ndarray:
        (picture, alone), mix = square, self.foreground_mix
        if random:
            picture = varied_square(picture, random, self.framing.level)
            alone = alone if mix is None else random.random() < mix
        return filled(picture[..., :3], picture[..., 3] >= 128 if alone else None)


def best_framing(gallery: TrainingGallery, held: np.ndarray) -> Framing:
    """The view that tells the individuals apart best."""
    level, model = gallery.lies_at_any_angle, gallery.models.estimator
    if part := gallery.best_part():  # Without the held-out photos, too few may be left to tell.
        return Framing(False, level, part)
    rows = gallery.sample_seen_twice(~held, _TRIAL_PHOTOS)
    if not (model and len(rows)):
        return Framing(True, level)
    trial, every = gallery.take(rows), Holdout(np.ones(len(rows), bool), np.arange(len(rows)))

    def merit(framing: Framing) -> float:
        embed = partial(embedded, trial, Embedding(model, framing))
        return np.mean(1 / ranks_by(embed, trial, every))

    return max((Framing(one, level) for one in (False, True)), key=merit)


def embedded(gallery: TrainingGallery, extractor: Embedding, rows: np.ndarray) -> np.ndarray:
    return np.array([one["embedding"] for one in gallery.extracted(extractor, rows)])


def references(gallery: TrainingGallery, held: np.ndarray) -> np.ndarray:
    """The rows of the held-out photos, their individuals' others, and a sample of the rest."""
    asked = np.isin(gallery.individuals, gallery.individuals[held])
    rest = np.random.default_rng(gallery.seed).permutation(np.flatnonzero(~asked))
    return np.union1d(np.flatnonzero(asked), rest[: max(_REFERENCES - asked.sum(), 500)])


def ranks_by(
    embed: Callable[[np.ndarray], np.ndarray], gallery: TrainingGallery, holdout: Holdout
) -> np.ndarray:
    """Where each query's individual first comes, by what `embed` gives for some rows."""
    rows, queries = references(gallery, holdout.held), holdout.queries
    embeddings = unit(embed(rows))
    cosines = embeddings[np.searchsorted(rows, queries)] @ embeddings.T
    cosines[gallery.encounters[queries, None] == gallery.encounters[rows]] = -np.inf
    right = gallery.individuals[queries, None] == gallery.individuals[rows]
    best = np.where(right, cosines, -np.inf).max(axis=1, keepdims=True)
    return 1.0 + (~right & ~(cosines < best)).sum(axis=1)


@dataclass
class GlobalTask(PretrainedTask):
    """What tuning a whole network has in common with tuning a head on one."""

    type = BACKBONE
    base: Backbone
    options: BackboneOptions

    def pictures(self, side: int, may_close_in: bool) -> Pictures:
        close_up, mix = self.options.close_up, self.options.foreground_mix
        if may_close_in and close_up is None and mix is None:  # Mixing needs the background.
            return Pictures(side, self._best_framing)
        return Pictures(side, Framing(bool(close_up), self.gallery.lies_at_any_angle), mix)

    @cached_property
    def _best_framing(self) -> Framing:
        return best_framing(self.gallery, self.holdout.held)


@dataclass
class BackboneTask(GlobalTask):
    @staticmethod
    def default_rate(base: Backbone) -> float:
        is_convolutional = any("running_mean" in key for key in base.network.backbone.state_dict())
        return _RATE if is_convolutional and not base.knows_individuals else _CAREFUL_RATE

    @staticmethod
    def default_batch(base: Backbone) -> int:
        return 32 if base.on_gpu else 16  # Where photos are dear, more steps learn more from them.

    def initial_ranks(self) -> np.ndarray:
        side = self.base.network.design["side"]
        return BackboneTrainer(self, Pictures(side, Framing.of(**self.base.framing))).ranks()

    def plan(self, deadline: float, validation_seconds: float) -> dict[str, Any]:
        """The largest side at which enough steps fit, and the steps that do fit."""
        start, side = self.base.network, self.options.side
        if start.backbone.pretrained_cfg.get("fixed_input_size"):
            side = start.design["side"]
        if self.options.steps:
            return {"side": side or start.design["side"], "steps": self.options.steps}
        trial_side = side or (_TRIAL_SIDE if self.device.type == "cpu" else _SIDES[0])
        trial = BackboneTrainer(self, Pictures(trial_side))
        timed = {trial_side: trial.seconds_per_step()}
        epoch = max((~self.holdout.held).sum() / self.options.batch, 1)
        validating = len(VALIDATED_AT) * trial.epochs_per_validation() * epoch

        def affordable(side: int) -> int:
            per_step = timed.get(side) or timed[trial_side] * (side / trial_side) ** 2
            whole_steps = (deadline - time.monotonic()) / per_step
            return int(0.95 * (whole_steps - validating) / (1 - _HEAD_SHARE * 2 / 3))

        wanted = max(round(_EPOCHS * epoch), _ENOUGH_STEPS)
        fitting = (one for one in _SIDES if affordable(one) >= wanted)
        is_free, side = not side, side or next(fitting, _SIDES[-1])
        plan = {"side": side, "may_close_in": is_free and side < _SMALL_SIDE}
        pictures = self._pictures(plan)
        if side not in timed:  # Time follows the count of pixels only roughly.
            timed[side] = BackboneTrainer(self, pictures).seconds_per_step()
        steps = min(affordable(side), wanted) if side == _SIDES[0] else affordable(side)
        return plan | {"steps": max(steps, _LEAST_STEPS)}

    def _pictures(self, plan: dict[str, Any]) -> Pictures:
        return self.pictures(plan["side"], plan.get("may_close_in", False))

    def trainer(self, plan: dict[str, Any]) -> Trainer:
        log.info(
            f"Tuning {self.base.name} at {plan['side']} px, "
            f"for {counted(plan['steps'], 'step')} of {self.options.batch} photos."
        )
        return BackboneTrainer(self, self._pictures(plan))

    def model(self, plan: dict[str, Any], best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        base, pictures = self.base, self._pictures(plan)
        settings = self.options._asdict() | {"steps": plan["steps"]} | pictures.entries
        return best | pictures.tensors if best else arrays_of(base.network), {
            "base": base.name,
            "knows_individuals": bool(best) or base.knows_individuals,
            "network": base.network.design | (pictures.entries if best else {}),
            "settings": {"backbone": base.name} | settings,
        }


class BackboneTrainer(Trainer):
    network: Embedder

    def __init__(self, task: BackboneTask, pictures: Pictures) -> None:
        self._task, self._pictures, self._side = task, pictures, pictures.side
        gallery, device, start = task.gallery, task.device, task.base.network
        self._threads = gallery.backend.threads
        self._rows = np.flatnonzero(~task.holdout.held)
        self._classes = np.unique(gallery.individuals[self._rows], return_inverse=True)[1]
        self._square = lru_cache(int(_PICTURE_BYTES / 4 / pictures.side**2))(
            lambda row: pictures.square(gallery.features.subjects[row], gallery.features.foreground)
        )
        self.network = copy.deepcopy(start).to(device, memory_format=torch.channels_last)
        self.network.bn.bias.requires_grad_(False)  # It would let all embeddings drift together.
        weights = list(self.network.backbone.parameters())
        so_far = np.cumsum([tensor.numel() for tensor in weights])
        fixed = so_far <= so_far[-1] * _FIXED_ON_CPU * (device.type == "cpu")
        self._fixed = weights[: fixed.sum()]
        with torch_seed(gallery.seed, device):
            head = HEADS[task.options.loss](start.bn.num_features, np.bincount(self._classes))
        self.head = head.to(device)
        groups = [
            {"params": self.network.parameters(), "weight_decay": _DECAY},
            {"params": self.head.parameters(), "weight_decay": 0},
        ]
        self._adam = torch.optim.AdamW(groups, fused=True)
        self.optimisers = [self._adam]

    def _shown(self, row: int, random: np.random.Generator | None = None) -> np.ndarray:
        return self._pictures.shown(self._square(row), random)

    def _embedded(self, shown: list[np.ndarray]) -> torch.Tensor:
        device = self._task.device
        batch = as_batch(shown, self._side, self.network.design["statistics"]).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            features = self.network.backbone(batch)
        return self.network.bn(features.float())

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, list[np.random.Generator]]:
        """The pictures are made in the step, since torch's threads slow down beside others."""
        count = len(self._rows)
        chosen = random.choice(count, min(self._task.options.batch, count), False)
        return chosen, random.spawn(len(chosen))

    def step(self, batch: tuple[np.ndarray, list[np.random.Generator]], done: float) -> float:
        task, whole, (chosen, generators) = self._task, done >= _HEAD_SHARE, batch
        draws = zip(self._rows[chosen].tolist(), generators, strict=True)
        shown = map_in_threads(lambda draw: self._shown(*draw), draws, self._threads)

        torch.set_num_threads(self._threads)
        self.network.train().backbone.train(whole).requires_grad_(whole)
        for tensor in self._fixed:
            tensor.requires_grad_(False)
        classes = torch.from_numpy(self._classes[chosen]).to(task.device)
        loss = self.head(self._embedded(shown), classes)
        self._adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_([*self.network.parameters(), *self.head.parameters()], 1)
        since = max(done - _HEAD_SHARE, 0) / (1 - _HEAD_SHARE)
        decayed = (1 + math.cos(math.pi * since)) / 2
        body, head = self._adam.param_groups
        body["lr"] = task.options.rate * decayed * min(since / _WARM_UP, 1)
        head["lr"] = _HEAD_RATE * decayed
        self._adam.step()
        return loss.item()

    @torch.no_grad()
    def _embeddings(self, rows: np.ndarray) -> np.ndarray:
        self.network.eval()
        parts = np.array_split(rows, math.ceil(len(rows) / self._task.options.batch))

        def embed(part: np.ndarray) -> np.ndarray:
            shown = map_in_threads(self._shown, part.tolist(), self._threads)
            ways = zip(*map(self._pictures.framing.both_ways, shown), strict=True)
            return np.sum([unit(self._embedded(list(way)).cpu().numpy()) for way in ways], axis=0)

        return np.concatenate([embed(part) for part in parts])

    def ranks(self) -> np.ndarray:
        return ranks_by(self._embeddings, self._task.gallery, self._task.holdout)

    def epochs_per_validation(self) -> float:
        """What one costs, since a forward pass is a third of a step."""
        return len(references(self._task.gallery, self._task.holdout.held)) / len(self._rows) / 3
