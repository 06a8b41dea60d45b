"""Training a pretrained network, keeping whichever checkpoint does best on held-out photos."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch

from wildmatch.errors import InputError
from wildmatch.messages import log, progress
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.states import arrays_of, optimiser_state, restore_network, restore_optimiser
from wildmatch.training.validation import surest_gain

JUDGED_AT = 0.5, 0.75, 1  # Of the steps.
_SECONDS_BETWEEN_CHECKPOINTS = 20
_SAVING_SHARE = 0.03  # Of the time at most, however large the network.


class Lesson(ABC):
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

    def seconds_a_step(self) -> float:
        marks = []
        for _ in range(3):
            self.step(1, np.random.default_rng(0))
            marks.append(time.monotonic())
        return float(np.diff(marks).min())


@dataclass
class Course:
    """All that is needed to go on, except the tensors."""

    plan: dict[str, Any]  # It has the count of `steps`.
    ranks: dict[str, list[float]]  # By the step after which they were found. "0" is the start.
    seconds: float
    losses: list[float] = field(default_factory=list)
    kept: int = 0


def train(
    lesson: Lesson, course: Course, individuals: np.ndarray, checkpoint: Checkpoint, seed: int
) -> dict[str, np.ndarray]:
    """The best checkpoint's tensors; none if the start is best. `individuals` are the queries'."""
    parts = torch.nn.ModuleDict({"network": lesson.network, "head": lesson.head})
    if checkpoint.arrays:
        restore_network(parts, checkpoint.under("now"))
        restore_optimiser(lesson.optimiser, checkpoint.under("optimiser"))
        log.info(f"Resuming at step {len(course.losses):,}.")
    best, steps = checkpoint.under("best"), course.plan["steps"]
    started, due = time.monotonic() - course.seconds, 0.0

    with progress("Training", steps - len(course.losses)) as advance:
        for step in range(len(course.losses), steps):
            if (now := time.monotonic()) >= due:
                course.seconds = now - started
                state = optimiser_state(lesson.optimiser)
                checkpoint.save(asdict(course), now=arrays_of(parts), best=best, optimiser=state)
                due = now + max(
                    _SECONDS_BETWEEN_CHECKPOINTS, (time.monotonic() - now) / _SAVING_SHARE
                )
            course.losses.append(_seeded_step(lesson, step, steps, seed))
            if step + 1 in (round(share * steps) for share in JUDGED_AT):
                course.ranks[str(step + 1)] = lesson.ranks().tolist()
                ranks = {int(key): np.array(value) for key, value in course.ranks.items()}
                if surest_gain(ranks, individuals) == step + 1:
                    course.kept, best = step + 1, arrays_of(lesson.network)
            advance(1)
    course.seconds = time.monotonic() - started
    return best


def _seeded_step(lesson: Lesson, step: int, steps: int, seed: int) -> float:
    """Seeded by its number, a step is the same after a resume, dropout included."""
    random = np.random.default_rng([seed, 3, step])
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(random.integers(2**31))
        loss = lesson.step(step / steps, random)
    if not np.isfinite(loss):
        raise InputError(f"Training diverged at step {step:,}. Start again with a lower --rate.")
    return loss


def evidence(ranks: Mapping[str, list[float]], kept: int, known: np.ndarray) -> dict[str, Any]:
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
