"""Training a global model: first its head alone, then all of it."""

import copy
import math
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from wildmatch.features.views import Framing
from wildmatch.messages import counted, log
from wildmatch.models.backbones import Backbone, as_batch
from wildmatch.models.devices import has_bfloat16
from wildmatch.models.timm_networks import Embedder
from wildmatch.models.tuned import BACKBONE
from wildmatch.parallel import map_in_threads
from wildmatch.training.backbone_heads import HEADS
from wildmatch.training.backbone_views import Showing, best_framing, ranks_by, references
from wildmatch.training.loop import VALIDATED_AT, Arrays, Task, Trainer
from wildmatch.training.state_dicts import arrays_of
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


class BackboneOptions(NamedTuple):
    loss: str
    rate: float
    batch: int
    foreground_mix: float | None  # None shows each photo as `match` does.
    steps: int | None
    side: int | None
    close_up: bool | None


@dataclass
class GlobalTask(Task):
    type = BACKBONE
    base: Backbone
    options: BackboneOptions

    def showing(self, side: int, may_close_in: bool) -> Showing:
        close_up, mix = self.options.close_up, self.options.foreground_mix
        if may_close_in and close_up is None and mix is None:  # Mixing needs the background.
            return Showing(side, self._best_framing)
        return Showing(side, Framing(bool(close_up), self.gallery.lies_at_any_angle), mix)

    @cached_property
    def _best_framing(self) -> Framing:
        return best_framing(self.gallery, self.held)


def default_rate(base: Backbone) -> float:
    is_convolutional = any("running_mean" in name for name in base.network.backbone.state_dict())
    return _RATE if is_convolutional and not base.knows_individuals else _CAREFUL_RATE


@dataclass
class BackboneTask(GlobalTask):
    def initial_ranks(self) -> np.ndarray:
        side = self.base.network.design["side"]
        return BackboneTrainer(self, Showing(side, Framing.of(**self.base.framing))).ranks()

    def plan(self, deadline: float, validation_seconds: float) -> dict[str, Any]:
        """The largest side at which enough steps fit, and the steps that do fit."""
        start, side = self.base.network, self.options.side
        if start.backbone.pretrained_cfg.get("fixed_input_size"):
            side = start.design["side"]
        if self.options.steps:
            return {"side": side or start.design["side"], "steps": self.options.steps}
        trial_side = side or (_TRIAL_SIDE if self.device.type == "cpu" else _SIDES[0])
        trial = BackboneTrainer(self, Showing(trial_side))
        timed = {trial_side: trial.seconds_per_step()}
        epoch = max((~self.held).sum() / self.options.batch, 1)
        validating = len(VALIDATED_AT) * trial.epochs_per_validation() * epoch

        def affordable(side: int) -> int:
            per_step = timed.get(side) or timed[trial_side] * (side / trial_side) ** 2
            whole_steps = (deadline - time.monotonic()) / per_step
            return int(0.95 * (whole_steps - validating) / (1 - _HEAD_SHARE * 2 / 3))

        wanted = max(round(_EPOCHS * epoch), _ENOUGH_STEPS)
        fitting = (one for one in _SIDES if affordable(one) >= wanted)
        is_free, side = not side, side or next(fitting, _SIDES[-1])
        plan = {"side": side, "may_close_in": is_free and side < _SMALL_SIDE}
        showing = self._showing(plan)
        if side not in timed:  # Time follows the count of pixels only roughly.
            timed[side] = BackboneTrainer(self, showing).seconds_per_step()
        steps = min(affordable(side), wanted) if side == _SIDES[0] else affordable(side)
        return plan | {"steps": max(steps, _LEAST_STEPS)}

    def _showing(self, plan: dict[str, Any]) -> Showing:
        return self.showing(plan["side"], plan.get("may_close_in", False))

    def trainer(self, plan: dict[str, Any]) -> Trainer:
        log.info(
            f"Tuning {self.base.name} at {plan['side']} px, "
            f"for {counted(plan['steps'], 'step')} of {self.options.batch} photos."
        )
        return BackboneTrainer(self, self._showing(plan))

    def model(self, plan: dict[str, Any], best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        base, showing = self.base, self._showing(plan)
        settings = self.options._asdict() | {"steps": plan["steps"]} | showing.entries
        return best | showing.tensors if best else arrays_of(base.network), {
            "base": base.name,
            "knows_individuals": bool(best) or base.knows_individuals,
            "network": base.network.design | (showing.entries if best else {}),
            "settings": {"backbone": base.name} | settings,
        }


class BackboneTrainer(Trainer):
    network: Embedder

    def __init__(self, task: BackboneTask, showing: Showing) -> None:
        self._task, self._showing, self._side = task, showing, showing.side
        gallery, device, start = task.gallery, task.device, task.base.network
        self._threads = gallery.backend.threads
        self._rows = np.flatnonzero(~task.held)
        self._classes = np.unique(gallery.individuals[self._rows], return_inverse=True)[1]
        self._square = lru_cache(int(_PICTURE_BYTES / 4 / showing.side**2))(
            lambda row: showing.square(gallery.features.subjects[row], gallery.features.foreground)
        )
        self.network = copy.deepcopy(start).to(device, memory_format=torch.channels_last)
        self.network.bn.bias.requires_grad_(False)  # It would let all embeddings drift together.
        weights = list(self.network.backbone.parameters())
        so_far = np.cumsum([tensor.numel() for tensor in weights])
        fixed = so_far <= so_far[-1] * _FIXED_ON_CPU * (device.type == "cpu")
        self._fixed = weights[: fixed.sum()]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(gallery.seed)
            head = HEADS[task.options.loss](start.bn.num_features, np.bincount(self._classes))
        self.head = head.to(device)
        groups = [
            {"params": self.network.parameters(), "weight_decay": _DECAY},
            {"params": self.head.parameters(), "weight_decay": 0},
        ]
        self.optimiser = torch.optim.AdamW(groups, fused=True)

    def _shown(self, row: int, random: np.random.Generator | None = None) -> np.ndarray:
        return self._showing.shown(self._square(row), random)

    def _embedded(self, pictures: list[np.ndarray]) -> torch.Tensor:
        device = self._task.device
        batch = as_batch(pictures, self._side, self.network.design["statistics"]).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            features = self.network.backbone(batch)
        return self.network.bn(features.float())

    def step(self, done: float, random: np.random.Generator) -> float:
        task, whole = self._task, done >= _HEAD_SHARE
        chosen = random.choice(len(self._rows), min(task.options.batch, len(self._rows)), False)
        draws = zip(self._rows[chosen].tolist(), random.spawn(len(chosen)), strict=True)
        pictures = map_in_threads(lambda draw: self._shown(*draw), draws, self._threads)

        torch.set_num_threads(self._threads)
        self.network.train().backbone.train(whole).requires_grad_(whole)
        for tensor in self._fixed:
            tensor.requires_grad_(False)
        classes = torch.from_numpy(self._classes[chosen]).to(task.device)
        loss = self.head(self._embedded(pictures), classes)
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_([*self.network.parameters(), *self.head.parameters()], 1)
        since = max(done - _HEAD_SHARE, 0) / (1 - _HEAD_SHARE)
        decayed = (1 + math.cos(math.pi * since)) / 2
        body, head = self.optimiser.param_groups
        body["lr"] = task.options.rate * decayed * min(since / _WARM_UP, 1)
        head["lr"] = _HEAD_RATE * decayed
        self.optimiser.step()
        return loss.item()

    @torch.no_grad()
    def _embeddings(self, rows: np.ndarray) -> np.ndarray:
        self.network.eval()
        parts = np.array_split(rows, math.ceil(len(rows) / self._task.options.batch))

        def embed(part: np.ndarray) -> np.ndarray:
            shown = map_in_threads(self._shown, part.tolist(), self._threads)
            ways = zip(*map(self._showing.framing.both_ways, shown), strict=True)
            return np.sum([unit(self._embedded(list(way)).cpu().numpy()) for way in ways], axis=0)

        return np.concatenate([embed(part) for part in parts])

    def ranks(self) -> np.ndarray:
        return ranks_by(self._embeddings, self._task.gallery, self._task.held, self._task.queries)

    def epochs_per_validation(self) -> float:
        """What one costs, since a forward pass is a third of a step."""
        return len(references(self._task.gallery, self._task.held)) / len(self._rows) / 3
