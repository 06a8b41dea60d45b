"""DINOv2: a global embedding, and patch tokens from which the foreground is estimated."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wildmatch.models.backbones import Backbone, as_batch

NAME = "dinov2-small"
SIDE = 224
GRID = 16


class Tokens(NamedTuple):
    embedding: np.ndarray  # (384,)
    patches: np.ndarray  # (GRID², 384)
    attention: np.ndarray  # (GRID²,): how much the embedding draws on each patch


class Dinov2(Backbone):
    def _build(self) -> Any:
        from transformers import Dinov2Model
        from transformers.utils import logging

        logging.disable_progress_bar()
        network, report = Dinov2Model.from_pretrained(
            self.weights.parent,
            use_safetensors=True,
            attn_implementation="eager",
            output_loading_info=True,
        )
        if any(report.values()):
            raise ValueError("its tensors are another model's")
        # Fused attention keeps no weights, and only the last layer's are needed.
        fused = copy.deepcopy(network.config)
        fused._attn_implementation = "sdpa"
        for module in network.encoder.layer[:-1].modules():
            if hasattr(module, "config"):
                module.config = fused
        return network

    def tokens(self, pictures: Sequence[np.ndarray]) -> list[Tokens]:
        return self._in_batches(self._tokens, pictures)

    def _tokens(self, network: Any, pictures: Sequence[np.ndarray]) -> list[Tokens]:
        output = network(as_batch(pictures, SIDE).to(self.device), output_attentions=True)
        hidden = output.last_hidden_state.float().cpu().numpy()
        attention = output.attentions[-1][:, :, 0, 1:].float().mean(1).cpu().numpy()
        return list(map(Tokens, hidden[:, 0], hidden[:, 1:], attention))

    def embed(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([tokens.embedding for tokens in self.tokens(pictures)])

    def maps(self, picture: np.ndarray) -> np.ndarray:
        patches = self.tokens([picture])[0].patches
        side = round(len(patches) ** 0.5)
        return patches.T.reshape(-1, side, side)
