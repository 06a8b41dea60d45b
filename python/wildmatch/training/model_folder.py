"""The folder that training writes: a checkpoint while it runs, and then the model."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.models.tuned import CARD, WEIGHTS
from wildmatch.storage import (
    Damaged,
    check_output,
    in_the_way,
    map_arrays,
    require_no_input,
    require_writable,
    write_arrays,
)

CHECKPOINT, LOSS_PLOT = "checkpoint.safetensors", "loss.png"
_KIND, _FORMAT = "checkpoint", 2
_SIGNS = {CARD: b'"tuned model"', WEIGHTS: b'"wildmatch"', CHECKPOINT: b'"wildmatch"'}
_SECONDS_BETWEEN_SAVES = 10
_SAVING_SHARE = 0.03  # Of the time at most, however large the network.


def check_model_folder(out: Path, force: bool, inputs: Iterable[Any]) -> None:
    """`force` replaces a model of ours, unless it is one of the `inputs` of this training."""
    require_writable(out)
    require_no_input(out, inputs)
    for name, sign in _SIGNS.items():
        check_output(out / name, sign, force=True)
    unfinished = (out / CHECKPOINT).exists() and not (out / CARD).exists()
    if (out / LOSS_PLOT).exists() and not (unfinished or (out / CARD).exists()):
        raise in_the_way(out / LOSS_PLOT)
    if not (force or unfinished) and any((out / name).exists() for name in (CARD, WEIGHTS)):
        raise InputError(f"{out} holds a model already. Choose another --out, or add --force.")


@dataclass
class Checkpoint:
    """It is resumed only by a run that has the same `arguments`."""

    folder: Path
    arguments: Mapping[str, Any]
    notes: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    _due: float = 0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def resume(self) -> bool:
        path = self.folder / CHECKPOINT
        if not path.exists():
            return False
        try:
            # Copied, since Windows cannot replace a file that is mapped.
            arrays = {name: np.array(a) for name, a in map_arrays(path, _KIND, _FORMAT).items()}
        except Damaged:
            log.warning(f"{path} is damaged, so training starts over.")
            return False
        arguments, notes = json.loads(arrays.pop("json").tobytes())
        if arguments != self.arguments:
            log.warning(f"{path} is from other photos or settings, so training starts over.")
            return False
        self.notes, self.arrays = notes, arrays
        log.info(f"Resuming at step {len(notes['losses']):,}.")
        return True

    def under(self, part: str) -> dict[str, np.ndarray]:
        """The arrays that were resumed, as they were given to `save`."""
        named = ((key.partition("/"), array) for key, array in self.arrays.items())
        return {name: array for (first, _, name), array in named if first == part}

    def save(self, notes: Mapping[str, Any], **parts: Mapping[str, np.ndarray]) -> None:
        started = time.monotonic()
        arrays = {f"{part}/{name}": a for part, named in parts.items() for name, a in named.items()}
        text = np.frombuffer(json.dumps([self.arguments, notes], default=int).encode(), np.uint8)
        write_arrays(self.folder / CHECKPOINT, {**arrays, "json": text}, _KIND, _FORMAT)
        took = time.monotonic() - started
        self._due = started + max(_SECONDS_BETWEEN_SAVES, took / _SAVING_SHARE)

    def discard(self) -> None:
        (self.folder / CHECKPOINT).unlink(missing_ok=True)
