"""The loop that trains every kind of model, and keeps it only if it gains on held-out photos.

Training runs in rounds of steps. Before a round a task may look for new examples, and after it the
task may validate.
"""

import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from wildmatch.errors import InputError
from wildmatch.io.plots import plot_losses
from wildmatch.keys import key_of
from wildmatch.messages import progress
from wildmatch.models.tuned import write_model
from wildmatch.parallel import stream_from_threads
from wildmatch.training.gallery import TrainingGallery
from wildmatch.training.holdout import Holdout, surest_gain
from wildmatch.training.model_folder import LOSS_PLOT, Checkpoint

VALIDATED_AT = 0.5, 0.75, 1  # Of the steps that tune a pretrained model.

Arrays = dict[str, np.ndarray]
# By candidate, where each held-out query's individual first comes: 1 for the top. A candidate is a
# step or a weight, and candidate 0 is what would be used without training.
Ranks = dict[float, np.ndarray]


class Round(NamedTuple):
    steps: int
    start: float  # Its part of the whole schedule, which runs from 0 to 1.
    end: float


@dataclass
class History:
    """All that is needed to resume, except the tensors. It is stored as JSON."""

    plan: dict[str, Any]
    rounds: list[Round] = field(default_factory=list)  # Those that have begun.
    losses: list[float] = field(default_factory=list)  # Per step.
    tried: list[tuple[float, list[float]]] = field(default_factory=list)
    kept: float = 0  # The best candidate.
    seconds: float = 0
    training_seconds: float = 0

    def __post_init__(self) -> None:
        self.rounds = [Round(*one) for one in self.rounds]

    @property
    def ranks(self) -> Ranks:
        return {candidate: np.array(ranks) for candidate, ranks in self.tried}

    @property
    def steps_left(self) -> range:
        """Of the latest round."""
        return range(len(self.losses), sum(one.steps for one in self.rounds))

    def validation(self, candidates: str) -> dict[str, Any]:
        """For the card, where the candidates are given this name."""
        tried = [
            {candidates: key, "top1": _top1(ranks), "reciprocal_rank": np.mean(1 / ranks).item()}
            for key, ranks in self.ranks.items()
        ]
        return self.before_and_after(slice(None)) | {"tried": tried}

    def before_and_after(self, queries: np.ndarray | slice) -> dict[str, Any]:
        before, after = self.ranks[0][queries], self.ranks[self.kept][queries]
        return {"queries": len(before), "top1_before": _top1(before), "top1_after": _top1(after)}


def _top1(ranks: np.ndarray) -> float | None:
    return np.mean(ranks == 1).item() if len(ranks) else None


class Trainer(ABC):
    """`network` is what is kept. `head` helps to train it, and is discarded."""

    network: torch.nn.Module
    head: torch.nn.Module = torch.nn.Identity()
    optimisers: Sequence[torch.optim.Optimizer]

    @abstractmethod
    def draw(self, random: np.random.Generator) -> Any:
        """A step's examples. They are drawn in another thread, while earlier steps run."""

    @abstractmethod
    def step(self, batch: Any, done: float) -> float:
        """`done` runs from 0 to 1 over the training. Returns the loss."""

    def seconds_per_step(self, steps: int = 3) -> float:
        """This trains, so ask a trainer that is then thrown away."""
        marks, random = [], np.random.default_rng(0)
        for _ in range(steps):
            self.step(self.draw(random), 1)
            marks.append(time.monotonic())
        return statistics.median_low(np.diff(marks).tolist())

    def state(self) -> dict[str, Arrays]:
        moments = {f"optimiser {n}": _moments_of(one) for n, one in enumerate(self.optimisers)}
        return {"network": arrays_of(self.network), "head": arrays_of(self.head), **moments}

    def restore(self, checkpoint: Checkpoint) -> None:
        for name, module in {"network": self.network, "head": self.head}.items():
            module.load_state_dict({k: torch.tensor(a) for k, a in checkpoint.under(name).items()})
        for number, optimiser in enumerate(self.optimisers):
            _restore_moments(optimiser, checkpoint.under(f"optimiser {number}"))


@dataclass
class Task(ABC):
    """What is particular to one type of model. A `deadline` is a `time.monotonic()`."""

    type: ClassVar[str]
    gallery: TrainingGallery
    holdout: Holdout
    device: torch.device

    @abstractmethod
    def begin(self, deadline: float) -> History:
        """Called once, and not again on resuming."""

    @abstractmethod
    def trainer(self, plan: dict[str, Any]) -> Trainer: ...

    @abstractmethod
    def next_round(self, trainer: Any, history: History, deadline: float) -> Round | None:
        """None when training is over."""

    @abstractmethod
    def validate(self, trainer: Any, history: History) -> Ranks:
        """The candidates that the latest round has given, if any."""

    @abstractmethod
    def best_candidate(self, history: History) -> float:
        """Of those that were tried. It is 0 if training should be thrown away."""

    @abstractmethod
    def result(self, history: History, best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        """The tensors to save, and this type's entries on the card. `best` may be empty."""


class PretrainedTask(Task):
    """It is validated three times on the way, and each time against the published model."""

    @abstractmethod
    def initial_ranks(self) -> np.ndarray: ...

    @abstractmethod
    def plan(self, deadline: float, validation_seconds: float) -> dict[str, Any]:
        """The settings that fit the time, `steps` among them."""

    @abstractmethod
    def model(self, plan: dict[str, Any], best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        """As `result`, without the validation."""

    def begin(self, deadline: float) -> History:
        started, before = time.monotonic(), self.initial_ranks().tolist()
        return History(self.plan(deadline, time.monotonic() - started), tried=[(0, before)])

    def next_round(self, trainer: Any, history: History, deadline: float) -> Round | None:
        done, steps = len(history.losses), history.plan["steps"]
        for share in VALIDATED_AT:
            if (end := round(share * steps)) > done:
                return Round(end - done, done / steps, end / steps)
        return None

    def validate(self, trainer: Any, history: History) -> Ranks:
        return {len(history.losses): trainer.ranks()}

    def best_candidate(self, history: History) -> float:
        """A rise from 100th to 20th counts too, so that a few hard photos can show a gain."""
        individuals = self.gallery.individuals[self.holdout.queries]
        return surest_gain(history.ranks, individuals, lambda ranks: -np.log(ranks))

    def result(self, history: History, best: Arrays) -> tuple[Arrays, dict[str, Any]]:
        individuals = self.gallery.individuals
        known = np.isin(individuals[self.holdout.queries], individuals[~self.holdout.held])
        validation = history.validation("step") | {
            "known": history.before_and_after(known),
            "unseen": history.before_and_after(~known),
            "kept_step": history.kept,
        }
        tensors, card = self.model(history.plan, best)
        return tensors, card | {"improved": bool(best), "validation": validation}


def train(task: Task, out: Path, minutes: float, arguments: dict[str, Any]) -> dict[str, Any]:
    """Begin or resume, train, and write the model. Returns its card.

    The `arguments` tell this run from others. If they have `steps`, the `minutes` mean nothing.
    """
    gallery, started = task.gallery, time.monotonic()
    budget = {"minutes": None if arguments.get("steps") else minutes}
    data = {"gallery": gallery.digest(), "held": key_of(task.holdout.held).digest}
    checkpoint = Checkpoint(out, data | {"seed": gallery.seed} | budget | arguments)
    is_resumed = checkpoint.resume()
    history = History(**checkpoint.notes) if is_resumed else task.begin(started + 60 * minutes)
    started -= history.seconds
    trainer, best = task.trainer(history.plan), checkpoint.under("best")
    if is_resumed:
        trainer.restore(checkpoint)

    while True:
        if not history.steps_left:
            if not (following := task.next_round(trainer, history, started + 60 * minutes)):
                break
            history.rounds.append(following)
        with closing(_batches(trainer, history, gallery.seed)) as batches:
            for batch in batches:
                if checkpoint.is_due():
                    history.seconds = time.monotonic() - started
                    checkpoint.save(asdict(history), best=best, **trainer.state())
                history.losses.append(_step(task, trainer, batch, history))
        if candidates := task.validate(trainer, history):
            history.tried += [(key, ranks.tolist()) for key, ranks in candidates.items()]
            history.kept = task.best_candidate(history)
            best = arrays_of(trainer.network) if history.kept in candidates else best

    history.seconds = time.monotonic() - started
    card = _write(task, history, best, out, budget)
    checkpoint.discard()
    return card


def _batches(trainer: Trainer, history: History, seed: int) -> Generator[Any, None, None]:
    """For the rest of the round. Seeded by its number, a step draws the same after a resume."""
    steps, last = history.steps_left, time.monotonic()
    generators = (np.random.default_rng([seed, 3, step]) for step in steps)
    with (
        closing(stream_from_threads(trainer.draw, generators, 1)) as batches,
        progress(f"Training, round {len(history.rounds)}", len(steps)) as advance,
    ):
        for batch in batches:
            yield batch
            advance(1)
            now = time.monotonic()
            history.training_seconds, last = history.training_seconds + now - last, now


def _step(task: Task, trainer: Trainer, batch: Any, history: History) -> float:
    (count, start, end), number = history.rounds[-1], len(history.losses)
    done = start + (end - start) * (count - len(history.steps_left)) / count
    for_dropout = np.random.default_rng([task.gallery.seed, 7, number]).integers(2**31)
    with torch_seed(int(for_dropout), task.device):
        loss = trainer.step(batch, done)
    if not np.isfinite(loss):
        raise InputError(
            f"Training diverged at step {number:,}. Try a lower --rate, or another --seed."
        )
    return loss


def _write(
    task: Task, history: History, best: Arrays, out: Path, budget: dict[str, Any]
) -> dict[str, Any]:
    """A model that did not improve counts as trained on no photo."""
    gallery, held = task.gallery, task.holdout.held
    tensors, card = task.result(history, best)
    plot_losses(history.losses, np.ravel(card["settings"]["steps"]).tolist(), out / LOSS_PLOT)
    data = {
        "source": Path(gallery.whole.source).name,
        "sha256": gallery.digest(),
        "photos": len(gallery),
        "individuals": len(set(gallery.individuals)),
        "held_out_photos": int(held.sum()),
    }
    card |= {
        "data": data | card.get("data", {}),
        "settings": gallery.settings() | budget | {"device": task.device.type} | card["settings"],
        "seconds": round(history.seconds, 1),
    }
    return write_model(out, task.type, tensors, gallery.seen_with(~held & bool(history.kept)), card)


@contextmanager
def torch_seed(seed: int, device: torch.device) -> Iterator[None]:
    """The caller's own random numbers go on afterwards as if nothing had been drawn."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def arrays_of(network: torch.nn.Module) -> Arrays:
    return {name: t.cpu().numpy().copy() for name, t in network.state_dict().items()}


def _moments_of(optimiser: torch.optim.Optimizer) -> Arrays:
    return {
        f"{index}/{name}": tensor.cpu().numpy()
        for index, moments in optimiser.state_dict()["state"].items()
        for name, tensor in moments.items()
    }


def _restore_moments(optimiser: torch.optim.Optimizer, arrays: Mapping[str, np.ndarray]) -> None:
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    moments: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        index, name = key.split("/")
        value = torch.tensor(array)
        # A fused step reads moments in their weight's memory layout.
        value = torch.empty_like(weights[int(index)]).copy_(value) if value.ndim else value
        moments.setdefault(int(index), {})[name] = value
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
