"""DINOv2, through torch or our 8-bit layers: a global embedding, and the patches of a photo.

A few channels of its tokens are far larger than the rest, so rounding them as they are costs
accuracy. The tokens are therefore kept rotated (as in QuaRot, Ashkboos et al. 2024), which spreads
those channels over all. The rotation is folded into the weights, and costs no time.
"""

import json
import math
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from safetensors import safe_open

from wildmatch.models.backbones import Backbone, as_batch
from wildmatch.models.registry import IMAGENET
from wildmatch.ops import layers
from wildmatch.ops.hardware import thread_count
from wildmatch.parallel import map_in_threads, one_thread_per_call

NAME = "dinov2-small"
GRID = 16  # Patches along each side, as it was trained.
PATCH = 14
_ATTENTION = "wildmatch"


class QuantisedDinov2:
    """For the models with no registers and a plain MLP. Several threads may call it at once."""

    def __init__(self, file: Path) -> None:
        config, weights = json.loads(file.with_name("config.json").read_bytes()), _Weights(file)
        if config["hidden_size"] != layers.HEAD_WIDTH * config["num_attention_heads"]:
            raise ValueError("its heads have another width")
        self._epsilon, self._patch_size = config["layer_norm_eps"], config["patch_size"]
        mean, deviation = 255 * np.array(IMAGENET, np.float32)
        self._mean = np.tile(mean, self._patch_size**2)
        kernel, self._bias = weights.pair("embeddings.patch_embeddings.projection")
        kernel = (kernel.transpose(2, 3, 1, 0) / deviation[:, None]).reshape(-1, len(kernel))
        with one_thread_per_call():
            self._rotation = _rotation(config["hidden_size"])
            self._kernel = kernel @ self._rotation
        block, count = partial(_block, weights, self._rotation), config["num_hidden_layers"]
        self._blocks = map_in_threads(block, range(count), thread_count(None))
        scale, self._shift = weights.pair("layernorm")
        self._back = self._rotation.T * scale
        self._first = weights["embeddings.cls_token"][0]
        self._places = weights["embeddings.position_embeddings"][0]
        self._start = lru_cache(self._embedded_places)

    def __call__(self, picture: np.ndarray, grid: int) -> tuple[np.ndarray, np.ndarray]:
        """The tokens, with the embedding's first, and how much that one attends to each."""
        size = self._patch_size
        square = cv2.resize(picture, (grid * size,) * 2, interpolation=cv2.INTER_AREA)
        tokens = self._start(grid).copy()
        patches = square.reshape(grid, size, grid, -1).swapaxes(1, 2).reshape(grid * grid, -1)
        tokens[1:] += (patches - self._mean) @ self._kernel
        tokens, projected = layers.transform(tokens, self._blocks, self._epsilon)
        queries, keys, _ = np.split(projected, 3, axis=1)
        attention = layers.attention(queries[:1], keys).mean(axis=(0, 1))
        return layers.normalised(tokens, self._epsilon) @ self._back + self._shift, attention

    def _embedded_places(self, grid: int) -> np.ndarray:
        side = round((len(self._places) - 1) ** 0.5)
        maps = self._places[1:].T.reshape(-1, side, side)
        resized = [cv2.resize(one, (grid, grid), interpolation=cv2.INTER_CUBIC) for one in maps]
        patches = np.reshape(resized, (len(maps), -1)).T + self._bias
        return np.vstack([self._first + self._places[:1], patches]) @ self._rotation


class _Weights:
    def __init__(self, file: Path) -> None:
        self._file = safe_open(file, "numpy")

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name)

    def pair(self, layer: str) -> tuple[np.ndarray, np.ndarray]:
        return self[f"{layer}.weight"], self[f"{layer}.bias"]


def _rotation(size: int) -> np.ndarray:
    """A random one that keeps a row's mean, so that normalising before or after it is the same."""
    random = np.random.default_rng(0)
    bases = [np.column_stack([np.ones(size), random.normal(size=(size, size - 1))]) for _ in "ab"]
    one, other = (np.linalg.qr(basis)[0] for basis in bases)
    return (one @ other.T).astype(np.float32)


def _block(weights: _Weights, rotation: np.ndarray, number: int) -> layers.Block:
    block = f"encoder.layer.{number}."

    def reading(norm: str, *names: str) -> layers.Linear:
        """It takes in the norm's scale and shift, and undoes the rotation."""
        scale, shift = weights.pair(block + norm)
        pairs = (weights.pair(block + name) for name in names)
        weight, bias = map(np.concatenate, zip(*pairs, strict=True))
        return layers.Linear.of(weight @ (scale[:, None] * rotation), bias + weight @ shift)

    def writing(name: str, scaling: str) -> layers.Linear:
        weight, bias = weights.pair(block + name)
        turn = rotation.T * weights[f"{block}{scaling}.lambda1"]
        return layers.Linear.of(turn @ weight, turn @ bias)

    return layers.Block(
        reading("norm1", *(f"attention.attention.{name}" for name in ("query", "key", "value"))),
        writing("attention.output.dense", "layer_scale1"),
        reading("norm2", "mlp.fc1"),
        writing("mlp.fc2", "layer_scale2"),
    )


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
