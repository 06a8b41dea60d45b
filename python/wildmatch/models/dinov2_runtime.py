"""DINOv2 in 8 bits on ONNX Runtime, built from its published weights without torch.

A few channels of its tokens are far larger than the rest, so rounding them as they are costs
accuracy. The tokens are therefore kept rotated (as in QuaRot, Ashkboos et al. 2024), which spreads
those channels over all. The rotation is folded into the weights, and costs no time.
"""

import json
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from wildmatch.models.registry import IMAGENET
from wildmatch.parallel import one_thread_per_call

_LEVELS = 63  # The weights get 7 bits, since AVX2's sums would saturate with 8.
_RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's own operators.


class QuantisedDinov2:
    """For the models with no registers and a plain MLP. Several threads may call it at once."""

    def __init__(self, file: Path) -> None:
        config, weights = json.loads(file.with_name("config.json").read_bytes()), load_file(file)
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self.patch_size = config["patch_size"]
        with one_thread_per_call():
            graph = _Graph(weights, self._heads, self._epsilon)
            self._session = graph.session(config["num_hidden_layers"])
        self._rotation = graph.rotation
        self._ends = {name: one for name, one in weights.items() if ".layer." not in name}
        self._start = lru_cache(self._embedded_places)

        mean, deviation = 255 * np.array(IMAGENET, np.float32)
        kernel = weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
        self._mean = mean
        self._kernel = (kernel / deviation[:, None]).reshape(-1, kernel.shape[3]) @ self._rotation

    def __call__(self, picture: np.ndarray, grid: int) -> tuple[np.ndarray, np.ndarray]:
        """The tokens, with the embedding's first, and how much that one attends to each."""
        size = self.patch_size
        square = cv2.resize(picture, (grid * size,) * 2, interpolation=cv2.INTER_AREA) - self._mean
        tokens = self._start(grid).copy()
        patches = square.reshape(grid, size, grid, -1).swapaxes(1, 2).reshape(grid * grid, -1)
        tokens[1:] += patches @ self._kernel
        tokens, query, key = (one[0] for one in self._session.run(None, {"tokens": tokens[None]}))

        logits = (key * query[0]).reshape(len(key), self._heads, -1)
        logits = logits.sum(axis=2) / logits.shape[2] ** 0.5
        odds = np.exp(logits - logits.max(axis=0))
        scale, shift = self._ends["layernorm.weight"], self._ends["layernorm.bias"]
        return tokens @ self._rotation.T * scale + shift, (odds / odds.sum(axis=0)).mean(axis=1)

    def _embedded_places(self, grid: int) -> np.ndarray:
        places = self._ends["embeddings.position_embeddings"][0]
        side = round((len(places) - 1) ** 0.5)
        layers = places[1:].T.reshape(-1, side, side)
        resized = [cv2.resize(one, (grid, grid), interpolation=cv2.INTER_CUBIC) for one in layers]
        patches = np.reshape(resized, (len(layers), -1)).T
        patches += self._ends["embeddings.patch_embeddings.projection.bias"]
        first = self._ends["embeddings.cls_token"][0] + places[:1]
        return np.vstack([first, patches]) @ self._rotation


def _rotation(size: int) -> np.ndarray:
    """A random one that keeps a row's mean, so that normalising before or after it is the same."""
    random = np.random.default_rng(0)
    bases = [np.column_stack([np.ones(size), random.normal(size=(size, size - 1))]) for _ in "ab"]
    one, other = (np.linalg.qr(basis)[0] for basis in bases)
    return (one @ other.T).astype(np.float32)


class _Graph:
    def __init__(self, weights: dict[str, np.ndarray], heads: int, epsilon: float) -> None:
        self._weights, self._heads, self._epsilon = weights, heads, epsilon
        self.rotation = _rotation(len(weights["layernorm.bias"]))
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def session(self, blocks: int) -> Any:
        tokens = "tokens"
        for block in range(blocks):
            tokens, query, key = self._block(tokens, f"encoder.layer.{block}.")
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
            for names in (["tokens"], [self._normalised(tokens), query, key])
        )
        model = helper.make_model(
            helper.make_graph(self._nodes, "dinov2", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME, 1)],
            ir_version=9,
        )
        # Unless this is set before it is imported, it reports its use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Each of our threads takes a photo.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def _block(self, tokens: str, block: str) -> tuple[str, str, str]:
        seen = self._normalised(tokens)
        query, key, value = (
            self._reading(seen, f"{block}norm1", f"{block}attention.attention.{name}")
            for name in ("query", "key", "value")
        )
        found = self._node(
            "MultiHeadAttention", [query, key, value], num_heads=self._heads, domain=_RUNTIME
        )
        tokens = self._added(
            tokens, found, f"{block}attention.output.dense", f"{block}layer_scale1"
        )
        wide = self._reading(self._normalised(tokens), f"{block}norm2", f"{block}mlp.fc1")
        wide = self._node("Gelu", [wide])
        return self._added(tokens, wide, f"{block}mlp.fc2", f"{block}layer_scale2"), query, key

    def _normalised(self, tokens: str) -> str:
        ones = np.ones(len(self.rotation), np.float32)
        return self._node("LayerNormalization", [tokens, ones], epsilon=self._epsilon)

    def _reading(self, tokens: str, norm: str, layer: str) -> str:
        """A layer that takes in the norm's scale and shift, and undoes the rotation."""
        (scale, shift), (weight, bias) = self._pair(norm), self._pair(layer)
        return self._linear(tokens, self.rotation.T @ (weight * scale).T, bias + weight @ shift)

    def _added(self, tokens: str, values: str, layer: str, scaling: str) -> str:
        (weight, bias), scale = self._pair(layer), self._weights[f"{scaling}.lambda1"]
        back = scale[:, None] * self.rotation
        return self._node("Add", [tokens, self._linear(values, weight.T @ back, bias @ back)])

    def _pair(self, layer: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{layer}.weight"], self._weights[f"{layer}.bias"]

    def _linear(self, values: str, weight: np.ndarray, bias: np.ndarray) -> str:
        steps = np.abs(weight).max(axis=0).clip(1e-12) / _LEVELS
        rounded = np.rint(weight / steps).astype(np.int8)
        return self._node(
            "DynamicQuantizeMatMul", [values, rounded, steps, "", bias], domain=_RUNTIME
        )

    def _node(self, kind: str, inputs: Sequence[str | np.ndarray], **attributes: Any) -> str:
        name = f"{kind}{len(self._nodes)}"
        names = [one if isinstance(one, str) else f"{name}.{n}" for n, one in enumerate(inputs)]
        self._constants += [
            numpy_helper.from_array(np.ascontiguousarray(one), own)
            for one, own in zip(inputs, names, strict=True)
            if isinstance(one, np.ndarray)
        ]
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name
