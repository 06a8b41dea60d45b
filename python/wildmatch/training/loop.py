"""The loop that tunes a matcher or a backbone, and keeps its best checkpoint."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from wildmatch.errors import InputError
from wildmatch.messages import progress
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.gallery import TrainingGallery
from wildmatch.training.holdout import surest_gain
from wildmatch.training.saving import save_model
from wildmatch.training.state_dicts import (
    arrays_of,
    optimiser_state,
    restore_network,
    restore_optimiser,
)

VALIDATED_AT = 0.5, 0.75, 1  # Of the steps.

Arrays = dict[str, np.ndarray]


class Trainer(ABC):
    """`network` is what is kept. `head` helps to train it, and is discarded."""

    network: torch.nn.Module
    head: torch.nn.Module = torch.nn.Identity()
    optimiser: torch.optim.Optimizer

    @abstractmethod
    def step(self, done: float, random: np.random.Generator) -> float:
        """`done` runs from 0 to 1 over the training. Returns the loss."""

    @abstractmethod
    def ranks(self) -> np.ndarray:
        """Per held-out query, where its individual first comes: 1 for the top."""

    def seconds_per_step(self) -> float:
        marks = []
        for _ in range(3):
            self.step(1, np.random.default_rng(0))
            marks.append(time.monotonic())
        return float(np.diff(marks).min())


@dataclass
class History:
    """All that is needed to resume, except the tensors."""

    plan: dict[str, Any]  # It has the count of `steps`.
    ranks: dict[str, list[float]]  # By the step after which they were found. "0" is the start.
    seconds: float
    losses: list[float] = field(default_factory=list)
    kept: int = 0


@dataclass
class Task(ABC):
    """What is particular to one type of model."""

    type: ClassVar[str]
    gallery: TrainingGallery
    held: np.ndarray  # Per photo.
    queries: np.ndarray  # The held-out rows that validation ranks.
    device: torch.device

    @abstractmethod
    def initial_ranks(self) -> np.ndarray:
        """As `Trainer.ranks`, by the pretrained model."""

    @abstractmethod
    def plan(self, deadline: float, validation_seconds: float) -> dict[str, Any]:
        """The settings that fit the time, `steps` among them."""

    @abstractmethod
    def trainer(self, plan: dict[str, Any]) -> Trainer: ...

    @abstractmethod
    def model(self, plan: dict[str, Any], best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        """The tensors to save, and this type's entries on the card. `best` may be empty."""


def finetune(task: Task, out: Path, minutes: float, arguments: dict[str, Any]) -> dict[str, Any]:
    """Plan or resume, train, and write the model. Returns its card."""
    gallery, started = task.gallery, time.monotonic()
    budget = {"minutes": None if arguments.get("steps") else minutes}
    data = {"gallery": gallery.digest(), "seed": gallery.seed}
    checkpoint = Checkpoint(out, data | budget | arguments)
    if checkpoint.resume():
        history = History(**checkpoint.notes)
    else:
        before = task.initial_ranks().tolist()
        plan = task.plan(started + 60 * minutes, time.monotonic() - started)
        history = History(plan, {"0": before}, time.monotonic() - started)
    best = _train(task, history, checkpoint)

    tensors, card = task.model(history.plan, best)
    known = np.isin(gallery.individuals[task.queries], gallery.individuals[~task.held])
    card |= {
        "improved": bool(best),
        "settings": budget | {"device": task.device.type} | card["settings"],
        "validation": _validation_summary(history.ranks, history.kept, known),
        "seconds": round(history.seconds, 1),
    }
    return save_model(
        checkpoint, task.type, tensors, card, gallery, task.held, bool(best), history.losses
    )


def _train(task: Task, history: History, checkpoint: Checkpoint) -> Arrays:
    """The best checkpoint's tensors; none if the start is best."""
    trainer, individuals = task.trainer(history.plan), task.gallery.individuals[task.queries]
    parts = torch.nn.ModuleDict({"network": trainer.network, "head": trainer.head})
    if checkpoint.arrays:
        restore_network(parts, checkpoint.under("now"))
        restore_optimiser(trainer.optimiser, checkpoint.under("optimiser"))
    best, steps = checkpoint.under("best"), history.plan["steps"]
    started = time.monotonic() - history.seconds

    with progress("Training", steps - len(history.losses)) as advance:
        for step in range(len(history.losses), steps):
            if checkpoint.is_due():
                history.seconds = time.monotonic() - started
                state = optimiser_state(trainer.optimiser)
                checkpoint.save(asdict(history), now=arrays_of(parts), best=best, optimiser=state)
            history.losses.append(_seeded_step(trainer, step, steps, task.gallery.seed))
            if step + 1 in (round(share * steps) for share in VALIDATED_AT):
                history.ranks[str(step + 1)] = trainer.ranks().tolist()
                ranks = {int(key): np.array(value) for key, value in history.ranks.items()}
                if surest_gain(ranks, individuals, _merit) == step + 1:
                    history.kept, best = step + 1, arrays_of(trainer.network)
            advance(1)
    history.seconds = time.monotonic() - started
    return best


def _merit(ranks: np.ndarray) -> np.ndarray:
    """A rise from 100th to 20th counts too, so that a few hard photos can show a gain."""
    return -np.log(ranks)


def _seeded_step(trainer: Trainer, step: int, steps: int, seed: int) -> float:
    """Seeded by its number, a step is the same after a resume, dropout included."""
    random = np.random.default_rng([seed, 3, step])
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(random.integers(2**31))
        loss = trainer.step(step / steps, random)
    if not np.isfinite(loss):
        raise InputError(f"Training diverged at step {step:,}. Start again with a lower --rate.")
    return loss


def _validation_summary(
    ranks: Mapping[str, list[float]], kept: int, known: np.ndarray
) -> dict[str, Any]:
    """For the card. `known` marks the queries whose individual was trained on."""

    def top1(step: int | str, chosen: np.ndarray | slice = slice(None)) -> float | None:
        hits = np.array(ranks[str(step)])[chosen] == 1
        return hits.mean().item() if len(hits) else None

    def before_and_after(chosen: np.ndarray) -> dict[str, Any]:
        return {
            "queries": int(chosen.sum()),
            "top1_before": top1(0, chosen),
            "top1_after": top1(kept, chosen),
        }

    return {
        **before_and_after(np.ones_like(known)),
        "known": before_and_after(known),
        "unseen": before_and_after(~known),
        "kept_step": kept,
        "tried": [
            {"step": int(step), "top1": top1(step), "reciprocal_rank": np.mean(1 / np.array(r))}
            for step, r in ranks.items()
        ],
    }
