"""A tuned model on disk: a folder with its weights and a JSON card."""

import math
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.data.files import content_hash
from wildmatch.errors import InputError
from wildmatch.models.sift import Sift
from wildmatch.ops.bank import Features
from wildmatch.storage import map_arrays, read_json, write_arrays, write_json

CARD, WEIGHTS = "model.json", "model.safetensors"
LEARNED = "learned"
_KIND, _FORMAT = "tuned model", 1
_TYPE = "descriptor"
TRAINED_ON = "trained_on"  # Stored with the tensors: the `content` of each photo.


def write_model(
    folder: Path, tensors: Mapping[str, np.ndarray], card: Mapping[str, Any]
) -> dict[str, Any]:
    """The card is written last, so a folder that has one is whole. Returns the card."""
    (folder / CARD).unlink(missing_ok=True)
    write_arrays(folder / WEIGHTS, tensors, _KIND, _FORMAT)
    header = {
        "kind": _KIND,
        "format": _FORMAT,
        "type": _TYPE,
        "sha256": content_hash(folder / WEIGHTS),
    }
    write_json(folder / CARD, {**header, **card})
    return {**header, **card}


class TunedDescriptor:
    """An extractor. The net is built on first use, so a cached run never imports torch."""

    name = LEARNED

    def __init__(self, folder: Path, device: str) -> None:
        if not (folder / CARD).is_file():
            raise InputError(
                f"{folder} is not a tuned model: it has no {CARD}. Name the folder that "
                "`wildmatch finetune descriptor` wrote, or run that again to finish it."
            )
        card = read_json(folder / CARD, _KIND, _FORMAT)
        if card.get("type") != _TYPE:
            raise InputError(f"{folder} holds a {card.get('type')!r} model. Name a descriptor.")
        self._tensors = map_arrays(folder / WEIGHTS, _KIND, _FORMAT)
        self.trained_on = self._tensors.pop(TRAINED_ON, np.zeros(0, np.int64))
        self.fingerprint = content_hash(folder / WEIGHTS)
        self.weights = _usable_weights(card.get("weights"))
        if self.fingerprint != card.get("sha256") or not self.weights:
            raise InputError(
                f"{folder} is damaged: {CARD} does not describe its {WEIGHTS}. "
                "Restore it from a copy, or train it again."
            )
        self._folder, self._device = folder, device
        self._net: Any = None
        self._lock = threading.Lock()

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        with self._lock:
            from wildmatch.models import coat_net

            if self._net is None:
                self._net = self._load()
        return coat_net.describe(self._net, pixels, depth)

    def _load(self) -> Any:
        import torch

        from wildmatch.models.coat_net import CoatNet
        from wildmatch.models.devices import torch_device

        net = CoatNet()
        try:
            net.load_state_dict({name: torch.tensor(t) for name, t in self._tensors.items()})
        except RuntimeError:
            raise InputError(f"{self._folder} holds another network. Train it again.") from None
        return net.to(torch_device(self._device, 1)).frozen()


def _usable_weights(weights: Any) -> dict[str, float]:
    """Each score's weight in the sum, without those of 0. Empty if they make no sense."""
    if not isinstance(weights, dict) or set(weights) != {LEARNED, Sift.name}:
        return {}
    if not all(isinstance(w, int | float) and 0 <= w < math.inf for w in weights.values()):
        return {}
    return {name: weights[name] for name in (Sift.name, LEARNED) if weights[name] > 0}
