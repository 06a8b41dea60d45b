"""The descriptor's rounds of mining and training, fitted into the time allowed."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from wildmatch.messages import counted, log, progress
from wildmatch.models import coat_net
from wildmatch.models.sift import Sift
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.parallel import stream_from_threads
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.descriptor_batches import Batch, Sampler
from wildmatch.training.descriptor_pairs import Pairs, mine_pairs
from wildmatch.training.descriptor_trainer import DescriptorTrainer
from wildmatch.training.gallery import Describe, TrainingGallery

_MOST_ROUNDS = 3
_MINING_SHARE = 0.12  # Of the time, at most, goes to mining again.
_LEAST_STEPS = 5
_SAFETY = 0.93


@dataclass
class History:
    round_count: int = 0
    steps: list[int] = field(default_factory=list)  # Per round that has begun.
    pairs: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)  # Per step.
    seconds: float = 0
    training_seconds: float = 0
    pause_seconds: float = 0  # What mining again, or validating, is expected to take.


class Rounds:
    """Give `steps` for each round, or they are worked out from `seconds` as each round begins."""

    def __init__(
        self,
        gallery: TrainingGallery,
        device: torch.device,
        checkpoint: Checkpoint,
        seconds: float,
        steps: Sequence[int] | None,
    ) -> None:
        self._gallery, self._device, self._checkpoint = gallery, device, checkpoint
        self._seconds, self._given_steps = seconds, steps
        self.trainer = DescriptorTrainer(device, gallery.seed, gallery.backend.threads)
        self.history = History()
        self._pairs: Pairs
        if checkpoint.resume():
            self.history = History(**checkpoint.notes)
            self.trainer.restore(checkpoint)
            self._pairs = Pairs(**checkpoint.under("pairs"))
        self._started = time.monotonic() - self.history.seconds

    def describer(self) -> Describe:
        return coat_net.describer(self.trainer.net)

    def run(self) -> None:
        history = self.history
        while True:
            if len(history.losses) < sum(history.steps):
                self._train()
            if history.steps and len(history.steps) == history.round_count:
                return
            self._begin_round()

    def _begin_round(self) -> None:
        history, gallery, name = self.history, self._gallery, Sift.name
        started = time.monotonic()
        if history.steps:
            gallery, name = gallery.described_by(LEARNED, self.describer()), LEARNED
        self._pairs = mine_pairs(gallery, name, self._pairs if history.steps else None)
        history.pause_seconds = time.monotonic() - started
        history.pairs.append(len(self._pairs))
        if self._given_steps:
            history.round_count = len(self._given_steps)
            history.steps.append(self._given_steps[len(history.steps)])
        else:
            history.steps.append(self._steps_that_fit())
        log.info(
            f"Round {len(history.steps)} of {history.round_count}: "
            f"{counted(len(self._pairs), 'verified pair')}, {counted(history.steps[-1], 'step')}."
        )
        self._save()

    def _steps_that_fit(self) -> int:
        history, done = self.history, len(self.history.steps)
        if done:
            step_seconds = history.training_seconds / len(history.losses)
        else:
            step_seconds, describing_seconds = self._trial()
            history.pause_seconds += describing_seconds
            affordable = int(_MINING_SHARE * self._seconds / history.pause_seconds)
            history.round_count = min(1 + max(affordable, 0), _MOST_ROUNDS)
        left = (
            self._seconds
            - self._elapsed()
            - history.pause_seconds * (history.round_count - done + 0.3)
        )
        start, end = _span(done, history.round_count)
        return max(_LEAST_STEPS, int(_SAFETY * left * (end - start) / (1 - start) / step_seconds))

    def _trial(self) -> tuple[float, float]:
        """Seconds for one step, and for describing the gallery, on a net that is thrown away."""
        trainer = DescriptorTrainer(self._device, 0, self._gallery.backend.threads)
        sampler, random = self._sampler(), np.random.default_rng(0)
        marks = []
        for _ in range(8):
            trainer.step(sampler.batch(random), 0)
            marks.append(time.monotonic())
        sample = self._gallery.take(random.integers(len(self._gallery), size=32))
        sample.described_by(LEARNED, self.describer())
        per_photo = (time.monotonic() - marks[-1]) / len(sample)
        return float(np.median(np.diff(marks))), per_photo * len(self._gallery)

    def _sampler(self) -> Sampler:
        gallery = self._gallery
        return Sampler(gallery.views, gallery.individuals, gallery.encounters, self._pairs)

    def _train(self) -> None:
        history, sampler = self.history, self._sampler()
        first, count = sum(history.steps[:-1]), history.steps[-1]
        start, end = _span(len(history.steps) - 1, history.round_count)
        remaining = range(len(history.losses), first + count)

        def drawn(step: int) -> Batch:
            """Seeded by its number, a step draws the same batch after a resume."""
            return sampler.batch(np.random.default_rng([self._gallery.seed, 3, step]))

        with (
            closing(stream_from_threads(drawn, remaining, 1)) as batches,
            progress(f"Training, round {len(history.steps)}", len(remaining)) as advance,
        ):
            for step in remaining:
                started, batch = time.monotonic(), next(batches)
                fraction = start + (end - start) * (step - first) / count
                history.losses.append(self.trainer.step(batch, fraction))
                history.training_seconds += time.monotonic() - started
                advance(1)
                if self._checkpoint.is_due():
                    self._save()
        self._save()

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _save(self) -> None:
        self.history.seconds = self._elapsed()
        self._checkpoint.save(asdict(self.history), pairs=vars(self._pairs), **self.trainer.state())


def _span(index: int, count: int) -> tuple[float, float]:
    """A round's part of the whole schedule. Later rounds have better pairs, and last longer."""
    return (index / count) ** 1.5, ((index + 1) / count) ** 1.5
