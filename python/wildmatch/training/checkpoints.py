"""The state of a training run, kept in the model's folder until the model is written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.storage import map_arrays, write_arrays

CHECKPOINT = "checkpoint.safetensors"
_KIND, _FORMAT = "checkpoint", 1


@dataclass
class Checkpoint:
    """`job` is what the run was asked to do. A checkpoint of another job is not resumed."""

    folder: Path
    job: Mapping[str, Any]
    notes: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def resume(self) -> bool:
        path = self.folder / CHECKPOINT
        if not path.exists():
            return False
        try:
            # Copied, since Windows cannot replace a file that is mapped.
            arrays = {name: np.array(a) for name, a in map_arrays(path, _KIND, _FORMAT).items()}
        except InputError:
            log.warning(f"{path} is damaged, so training starts over.")
            return False
        job, notes = json.loads(arrays.pop("json").tobytes())
        if job != self.job:
            log.warning(f"{path} is from other photos or settings, so training starts over.")
            return False
        self.notes, self.arrays = notes, arrays
        return True

    def save(self) -> None:
        text = np.frombuffer(json.dumps([self.job, self.notes]).encode(), np.uint8)
        write_arrays(self.folder / CHECKPOINT, {**self.arrays, "json": text}, _KIND, _FORMAT)

    def discard(self) -> None:
        (self.folder / CHECKPOINT).unlink(missing_ok=True)
