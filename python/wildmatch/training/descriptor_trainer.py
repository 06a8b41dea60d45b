"""Training the coat descriptor, in rounds that each begin by mining better pairs."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildmatch.messages import counted, log
from wildmatch.models.coat_net import DIMENSIONS, CoatNet, describer
from wildmatch.models.devices import has_bfloat16
from wildmatch.models.sift import Sift
from wildmatch.models.tuned import DESCRIPTOR
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.parallel import map_in_threads
from wildmatch.training.augmentation import another_day
from wildmatch.training.descriptor_pairs import Batch, Pairs, Sampler, mine_pairs
from wildmatch.training.gallery import Describe, TrainingGallery
from wildmatch.training.holdout import best_blend
from wildmatch.training.loop import Arrays, History, Ranks, Round, Task, Trainer, torch_seed
from wildmatch.training.losses import coat_loss
from wildmatch.training.model_folder import Checkpoint

_MOST_ROUNDS, _LEAST_STEPS = 3, 5
_MINING_SHARE = 0.12  # Of the time, at most, goes to mining again.
_SAFETY = 0.93
_K = 100
_LEAST_WARPS = 120
_ENOUGH_EVIDENCE = 60  # Held-out photos.
_FILTER_RATE, _OTHER_RATE = 0.03, 6e-3
_MOMENTUM, _DECAY, _WARM_UP = 0.9, 0.02, 0.01
_MOST_SHARDS = 8  # Batch norms need a few pictures to a shard.


@dataclass
class DescriptorTask(Task):
    """Its candidates are the learned score's shares of the whole score. The rest is SIFT's."""

    type = DESCRIPTOR
    steps: Sequence[int] | None  # Per round. Without them, each round takes what fits the time.

    def __post_init__(self) -> None:
        self._leads: dict[float, np.ndarray] = {}
        if self.holdout.warped:  # Each photo can give many warps.
            rows = self.holdout.queries
            self.holdout = replace(
                self.holdout, queries=np.resize(rows, max(len(rows), _LEAST_WARPS))
            )

    @cached_property
    def _all_photos(self) -> TrainingGallery:
        return self.gallery.with_views()

    @cached_property
    def _training_photos(self) -> TrainingGallery:
        return self._all_photos.take(~self.holdout.held)

    def begin(self, deadline: float) -> History:
        return History({"rounds": len(self.steps) if self.steps else _MOST_ROUNDS, "pairs": []})

    def trainer(self, plan: dict[str, Any]) -> Trainer:
        photos = self._training_photos
        sampler = Sampler(photos.views, photos.individuals, photos.encounters)
        return DescriptorTrainer(sampler, self.device, photos.seed, photos.backend.threads)

    def next_round(
        self, trainer: "DescriptorTrainer", history: History, deadline: float
    ) -> Round | None:
        plan, done, started = history.plan, len(history.rounds), time.monotonic()
        if done == plan["rounds"]:
            return None
        if done:
            described = self._training_photos.described_by(LEARNED, describer(trainer.network))
            pairs = mine_pairs(described, LEARNED, trainer.sampler.pairs)
        else:
            pairs = mine_pairs(self._training_photos, Sift.name)
        trainer.sampler.use(pairs)
        plan["pairs"].append(len(pairs))
        if self.steps:
            steps = self.steps[done]
        else:
            steps = self._fit_time(trainer, history, deadline, time.monotonic() - started)
        log.info(
            f"Round {done + 1} of {plan['rounds']}: "
            f"{counted(len(pairs), 'verified pair')}, {counted(steps, 'step')}."
        )
        return Round(steps, *_span(done, plan["rounds"]))

    def _fit_time(
        self, trainer: "DescriptorTrainer", history: History, deadline: float, pause: float
    ) -> int:
        """The steps of the next round. Before the first, it also settles how many rounds fit.

        `pause` is how long mining took, which is about what validating will take too.
        """
        plan, done, photos = history.plan, len(history.rounds), self._training_photos
        if done:
            per_step = history.training_seconds / len(history.losses)
        else:
            allowed = deadline - time.monotonic() + pause
            trial = DescriptorTrainer(trainer.sampler, self.device, 0, photos.backend.threads)
            per_step, started = trial.seconds_per_step(8), time.monotonic()
            sample = photos.take(np.random.default_rng(0).integers(len(photos), size=32))
            sample.described_by(LEARNED, describer(trial.network))
            pause += (time.monotonic() - started) / len(sample) * len(photos)
            plan["rounds"] = min(1 + max(int(_MINING_SHARE * allowed / pause), 0), _MOST_ROUNDS)
        left = deadline - time.monotonic() - pause * (plan["rounds"] - done + 0.3)
        start, end = _span(done, plan["rounds"])
        return max(_LEAST_STEPS, int(_SAFETY * left * (end - start) / (1 - start) / per_step))

    def validate(self, trainer: "DescriptorTrainer", history: History) -> Ranks:
        if len(history.rounds) < history.plan["rounds"]:
            return {}
        describe, rows = describer(trainer.network), self.holdout.queries
        gallery = self._all_photos.described_by(LEARNED, describe)
        queries, barred = gallery.take(rows), None
        if self.holdout.warped:
            queries = _warped(queries, describe)
            # A warp is barred from its source if its individual has other photos.
            barred = np.where(np.bincount(gallery.individuals)[queries.individuals] > 1, rows, -1)
        else:
            gallery = gallery.take(~self.holdout.held)

        ranks = {}
        for share in (0.0, *self._shares_to_try()):
            weights = {name: weight for name, weight in _weights(share).items() if weight > 0}
            found = gallery.search(queries, _K, weights, barred)
            hits = gallery.individuals[found.candidates] == queries.individuals[:, None]
            hits &= found.candidates >= 0
            ranks[share] = np.where(hits.any(axis=1), 1 + hits.argmax(axis=1), np.inf)
            own, rival = ((found.score * one).max(axis=1) for one in (hits, ~hits))
            self._leads[share] = own / np.maximum(own + rival, 1e-12)
        return ranks

    def _shares_to_try(self) -> tuple[float, ...]:
        """The weaker the evidence, the more of SIFT is kept whatever it says."""
        if self.holdout.warped:
            return (0.3,)  # Warps flatter a net that was trained on such changes.
        is_enough = len(self.holdout.queries) >= _ENOUGH_EVIDENCE
        return (0.25, 0.5, 0.75, 1.0) if is_enough else (0.25, 0.5)

    def best_candidate(self, history: History) -> float:
        return best_blend(history.ranks, self._leads)

    def result(self, history: History, best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        steps = [one.steps for one in history.rounds]
        who = self.gallery.individuals
        asked = set(who[self.holdout.queries])
        held_out = {
            "held_out": "encounters" if asked & set(who[~self.holdout.held]) else "individuals",
            "warped": self.holdout.warped,
            "individuals": len(asked),
        }
        return best, {
            "weights": _weights(history.kept),
            "data": {"pairs": history.plan["pairs"]},
            "settings": {"steps": steps, "bfloat16": has_bfloat16(self.device)},
            "validation": held_out | history.validation("learned_weight"),
        }


def _span(index: int, count: int) -> tuple[float, float]:
    """A round's part of the whole schedule. Later rounds have better pairs, and last longer."""
    return (index / count) ** 1.5, ((index + 1) / count) ** 1.5


def _weights(share: float) -> dict[str, float]:
    return {Sift.name: round(1 - share, 2), LEARNED: share}


def _warped(photos: TrainingGallery, describe: Describe) -> TrainingGallery:
    random = np.random.default_rng([photos.seed, 2])
    photos = replace(photos, views=[another_day(view, random) for view in photos.views])
    photos = photos.described_by(Sift.name, Sift().describe).described_by(LEARNED, describe)
    # The backbone saw the source, not the warp, so it would give the answer away.
    made_up = replace(photos.features, embeddings=None, content=-1 - np.arange(len(photos)))
    return replace(photos, features=made_up)


class DescriptorTrainer(Trainer):
    """Muon on the hidden filters, and Adam on the rest."""

    network: CoatNet

    def __init__(self, sampler: Sampler, device: torch.device, seed: int, threads: int) -> None:
        self.sampler, self._device = sampler, device
        with torch_seed(seed, device), torch.no_grad():
            self.network = CoatNet()
            # Until pairs of encounters teach it otherwise, every place counts the same.
            self.network.head.weight[DIMENSIONS] = 0
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._shards = Shards(self.network, threads, has_bfloat16(device))
        filters = [one for one in self.network.parameters() if one.ndim == 4][1:-1]
        others = [one for one in self.network.parameters() if all(one is not f for f in filters)]
        adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
        self.optimisers = Muon(filters, {}), adam

    def draw(self, random: np.random.Generator) -> Batch:
        return self.sampler.batch(random)

    def step(self, batch: Batch, done: float) -> float:
        crops = torch.from_numpy(batch.crops).flatten(0, 1).to(self._device)
        loss = self._shards.gradients(crops, partial(coat_loss, batch=batch))
        for optimiser, peak in zip(self.optimisers, (_FILTER_RATE, _OTHER_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = peak * min(0.1 + done / _WARM_UP, 1 - done)
            optimiser.step()
        return loss

    def state(self) -> dict[str, Arrays]:
        return super().state() | {"pairs": vars(self.sampler.pairs)}

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        self.sampler.use(Pairs(**checkpoint.under("pairs")))


class Muon(torch.optim.Optimizer):
    """Jordan et al. 2024. torch's own takes only matrices, and needs bfloat16 even if emulated."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
            velocity.mul_(_MOMENTUM).add_(weight.grad)
            direction = _orthogonalised((weight.grad + _MOMENTUM * velocity).flatten(1))
            weight.mul_(1 - rate * _DECAY).sub_(direction.view(weight.shape), alpha=rate)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value of a wide matrix near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Shards:
    """Shares a batch among threads, each of which runs torch on one core.

    torch's own threads meet after every operation, and spin while they wait. Beside another busy
    program that makes training many times slower. These meet twice a step, and sleep.

    Each shard has batch statistics of its own. The network keeps those of the first.
    """

    def __init__(self, network: nn.Module, threads: int, bfloat16: bool) -> None:
        self._weights, self._bfloat16 = list(network.parameters()), bfloat16
        count = min(threads, _MOST_SHARDS) if self._weights[0].is_cpu else 1
        twins = (
            copy.deepcopy(network, {id(w): w for w in self._weights}) for _ in range(count - 1)
        )
        self._networks = [network, *twins]

    def gradients(self, batch: Tensor, loss_of: Callable[..., Tensor]) -> float:
        """Set each weight's `grad`, and return the loss. The network gives several tensors."""
        torch.set_num_threads(1)
        count = len(self._networks)
        shards = map_in_threads(self._forward, enumerate(batch.tensor_split(count)), count)
        whole = [torch.cat(parts).detach().requires_grad_() for parts in zip(*shards, strict=True)]
        loss = loss_of(*whole)
        slopes = torch.autograd.grad(loss, whole, materialize_grads=True)
        shares = zip(shards, *(one.tensor_split(count) for one in slopes), strict=True)
        found = map_in_threads(
            lambda one: torch.autograd.grad(one[0], self._weights, one[1:]), shares, count
        )
        for weight, first, *others in zip(self._weights, *found, strict=True):
            weight.grad = torch.empty_like(weight).copy_(sum(others, first))
        return loss.item()

    def _forward(self, shard: tuple[int, Tensor]) -> Sequence[Tensor]:
        number, batch = shard
        # The threads would share autocast's cache, and the result would depend on their timing.
        with torch.autocast(batch.device.type, torch.bfloat16, self._bfloat16, cache_enabled=False):
            return [one.float() for one in self._networks[number](batch)]
