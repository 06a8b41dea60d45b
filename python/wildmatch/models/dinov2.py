"""DINOv2: a global embedding, and patch tokens from which the foreground is estimated."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wildmatch.models.backbones import Backbone, as_batch
from wildmatch.models.dinov2_quantised import QuantisedDinov2

NAME = "dinov2-small"
GRID = 16  # Patches along each side, as it was trained.
PATCH = 14
_ATTENTION = "wildmatch"


class Tokens(NamedTuple):
    embedding: np.ndarray  # (dimensions,)
    patches: np.ndarray  # (grid², dimensions)
    attention: np.ndarray  # (grid²,): how much the embedding draws on each patch

    @property
    def grid(self) -> int:
        return math.isqrt(len(self.patches))


def _attend(
    _module: Any, query: Any, key: Any, value: Any, _mask: Any, scaling: float, **_: Any
) -> tuple[Any, Any]:
    """Fused attention, which keeps no weights, and those of the embedding's token beside it."""
    from torch.nn.functional import scaled_dot_product_attention

    attended = scaled_dot_product_attention(query, key, value, scale=scaling).transpose(1, 2)
    return attended, (query[:, :, :1] @ key.mT * scaling).softmax(-1)


class Dinov2(Backbone):
    def _build(self) -> Any:
        import torch
        from transformers import AttentionInterface, AutoModel
        from transformers.utils import logging

        logging.disable_progress_bar()
        AttentionInterface.register(_ATTENTION, _attend)
        # Twice as fast, but only with plain attention. A GPU halves the precision as it runs.
        halved = self.precision == "bfloat16"
        network, report = AutoModel.from_pretrained(
            self.weights.parent,
            use_safetensors=True,
            trust_remote_code=False,
            dtype=torch.bfloat16 if halved else torch.float32,
            attn_implementation="eager" if halved else _ATTENTION,
            output_loading_info=True,
        )
        if any(report.values()):
            raise ValueError("its tensors are another model's")
        return network

    def tokens(self, pictures: Sequence[np.ndarray], grid: int = GRID) -> list[Tokens]:
        return self._in_batches(partial(self._tokens, PATCH * grid), pictures)

    def _tokens(self, side: int, network: Any, pictures: Sequence[np.ndarray]) -> list[Tokens]:
        output = network(as_batch(pictures, side).to(self.place), output_attentions=True)
        hidden = output.last_hidden_state.float().cpu().numpy()
        first = 1 + getattr(network.config, "num_register_tokens", 0)  # The patches come last.
        attention = output.attentions[-1][:, :, 0, first:].float().mean(1).cpu().numpy()
        return list(map(Tokens, hidden[:, 0], hidden[:, first:], attention))

    def embed(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([tokens.embedding for tokens in self.tokens(pictures)])

    def maps(self, picture: np.ndarray) -> np.ndarray:
        (tokens,) = self.tokens([picture])
        return tokens.patches.T.reshape(-1, tokens.grid, tokens.grid)


class SmallDinov2(Dinov2):
    """The one that every photo meets. On a processor it runs in 8 bits, and needs no torch."""

    def __init__(self, name: str, weights: Path, device: str) -> None:
        super().__init__(name, weights, device)
        self.precision = self.precision if self.on_gpu else "int8"

    def _loaded(self) -> Any:
        return super()._loaded() if self.on_gpu else QuantisedDinov2(self.weights)

    def tokens(self, pictures: Sequence[np.ndarray], grid: int = GRID) -> list[Tokens]:
        if self.on_gpu:
            return super().tokens(pictures, grid)
        found = (self.network(picture, grid) for picture in pictures)
        return [Tokens(tokens[0], tokens[1:], attention[1:]) for tokens, attention in found]
