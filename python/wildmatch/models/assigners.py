"""The trainable part of LightGlue and LoMa, which are alike. Importing this imports torch."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wildmatch.errors import InputError


class Assigner(nn.Module):
    """A copy of a matcher's first layers, under the names that they have there.

    It stays in evaluation mode, which is where LoMa gives the assignment that it matches by.
    """

    def __init__(self, matcher: Any, layers: int, is_lightglue: bool) -> None:
        super().__init__()
        self.input_proj, self.posenc = copy.deepcopy((matcher.input_proj, matcher.posenc))
        self.transformers = copy.deepcopy(matcher.transformers[:layers])
        self._last, self._is_lightglue = str(layers - 1), is_lightglue
        head = copy.deepcopy(matcher.log_assignment[layers - 1])
        self.log_assignment = nn.ModuleDict({self._last: head})
        self.eval().requires_grad_(True)

    def forward(self, *sides: Sequence[Tensor]) -> Tensor:
        """(pairs, n, m) chances, from each side's batched keypoints, descriptors and size."""
        states, encodings = [], []
        for keypoints, descriptors, size in sides:
            half = size[:, None] / 2
            scale = half.amax(2, keepdim=True) if self._is_lightglue else half
            encodings.append(self.posenc((keypoints - half) / scale))
            states.append(self.input_proj(descriptors))
        for layer in self.transformers:
            states = layer(*states, *encodings)
        with torch.autocast(states[0].device.type, enabled=False):  # Chances need the precision.
            scores = self.log_assignment[self._last](*(one.float() for one in states))[0]
        return scores[:, :-1, :-1].exp() if self._is_lightglue else scores


def put_into(matcher: Any, tensors: Mapping[str, np.ndarray], layers: int) -> None:
    """Give a matcher an `Assigner`'s weights, and drop its later layers."""
    expected = Assigner(matcher, layers, True).state_dict() if 0 < layers <= 9 else {}
    if {n: tuple(t.shape) for n, t in expected.items()} != {n: t.shape for n, t in tensors.items()}:
        raise InputError("The tuned matcher holds another network. Train it again.")
    matcher.load_state_dict({name: torch.tensor(t) for name, t in tensors.items()}, strict=False)
    matcher.transformers = matcher.transformers[:layers]
