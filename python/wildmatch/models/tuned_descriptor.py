"""The learned coat descriptor, as an extractor."""

import math
from typing import Any

import numpy as np

from wildmatch.models.devices import BuiltOnUse, precision, torch_device
from wildmatch.models.sift import Sift
from wildmatch.models.tuned import TunedModel
from wildmatch.ops.bank import Features

LEARNED = "learned"


class TunedDescriptor(BuiltOnUse):
    """The net is built on first use, so a cached run never imports torch."""

    name = LEARNED
    _built_parts = ("_describe",)
    _describe: Any

    def __init__(self, model: TunedModel, device: str) -> None:
        super().__init__()
        self.weights = _usable_weights(model.entry("weights", dict))
        if not self.weights:
            raise model.damaged()
        self.model, self.device, self.on_gpu = model, device, precision(device) == "float16"

    @property
    def identity(self) -> tuple[str, str, bool]:
        """What a description depends on, which its share of the score is not."""
        return self.name, self.model.sha256, self.on_gpu

    def _cache_key(self) -> Any:
        return self.identity

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        with self._lock:
            from wildmatch.models import coat_net

            if self._describe is None:
                net = self.model.load_into(coat_net.CoatNet())
                self._describe = coat_net.describer(net.to(torch_device(self.device, 1)))
        return self._describe(pixels, depth)


def _usable_weights(weights: dict[str, Any]) -> dict[str, float]:
    """Each score's weight in the sum, without those of 0. Empty if they make no sense."""
    if set(weights) != {LEARNED, Sift.name}:
        return {}
    if not all(isinstance(w, int | float) and 0 <= w < math.inf for w in weights.values()):
        return {}
    return {name: weights[name] for name in (Sift.name, LEARNED) if weights[name] > 0}
