"""A tuned head on DINOv2's patches. It weighs each patch, and pools what it sees in them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from wildmatch.models.backbones import Backbone, framing_of
from wildmatch.models.dinov2 import Dinov2
from wildmatch.models.tuned import WEIGHTS, TunedModel

ARCHITECTURE = "token head"
GRID, WIDTH = 12, 768
FLOOR, EPSILON = 1e-4, 1e-5
_PARTS = "mean", "deviation", "layer.weight", "layer.bias", "norm.running_mean", "norm.running_var"


class TunedHead(Backbone):
    """It computes what `training.token_trainer.TokenHead` does, without torch."""

    def __init__(self, model: TunedModel, base: Dinov2) -> None:
        super().__init__(f"tuned:{base.name}", model.folder / WEIGHTS, base.device)
        if not model.tensors.keys() >= {*_PARTS}:
            raise model.damaged()
        self._model, self._base, self.framing = model, base, framing_of(model)

    @property
    def knows_individuals(self) -> bool:
        return True

    def embed(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        mean, deviation, weight, bias, centre, variance = (self._model.tensors[n] for n in _PARTS)
        patches = np.stack([one.patches for one in self._base.tokens(pictures, GRID)])
        values = (patches - mean) / deviation @ weight.T + bias
        pooled = (softmax(values[..., -1:], axis=1) * values[..., :-1].clip(0) ** 2).sum(axis=1)
        return (np.sqrt(pooled + FLOOR) - centre) / np.sqrt(variance + EPSILON)

    def maps(self, picture: np.ndarray) -> np.ndarray:
        return self._base.maps(picture)
