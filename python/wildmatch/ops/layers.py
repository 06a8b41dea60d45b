"""A transformer's layers in 8 bits, for the processor. See csrc/network.

Where no kernel has fast dot products of bytes, NumPy computes them in floats.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wildmatch.ops.hardware import extension, host_backend

HEAD_WIDTH = 64  # Every width is a multiple of it.
_LARGEST_WEIGHT = 63
_CACHE_LINE = 64


@dataclass(frozen=True, eq=False)
class Linear:
    panels: np.ndarray  # As `Weights` in layers_kernel.h.
    steps: np.ndarray
    biases: np.ndarray
    sums: np.ndarray

    @staticmethod
    def of(weight: np.ndarray, bias: np.ndarray) -> "Linear":
        """From (outputs, inputs) weights."""
        steps = np.maximum(weight.max(axis=1), -weight.min(axis=1)).clip(1e-12) / _LARGEST_WEIGHT
        levels = np.rint(weight / steps[:, None]).astype(np.int8, order="C")
        quads = levels.view(np.int32).reshape(len(weight) // HEAD_WIDTH, HEAD_WIDTH, -1).mT
        room = np.empty(levels.size + _CACHE_LINE, np.int8)  # A vector then spans one line.
        panels = room[-room.ctypes.data % _CACHE_LINE :][: levels.size]
        panels.view(np.int32).reshape(quads.shape)[:] = quads
        return Linear(panels, steps.astype("f4"), bias.astype("f4"), levels.sum(1, np.int32))

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.panels, self.steps, self.biases, self.sums

    @cached_property
    def _matrix(self) -> np.ndarray:
        quads = self.panels.reshape(len(self.steps) // HEAD_WIDTH, -1, HEAD_WIDTH, 4)
        return quads.swapaxes(1, 2).reshape(len(self.steps), -1).T * self.steps

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if instruction_set := _instruction_set():
            return extension().linear(rows, self.arrays, instruction_set)
        return rows @ self._matrix + self.biases


class Block(NamedTuple):
    """Its two norms have no weights: they are folded into the layers that follow them."""

    queries_keys_values: Linear
    after_attention: Linear
    widen: Linear
    narrow: Linear


def attend(queries: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each is (tokens, its heads side by side), as is the result."""
    if instruction_set := _instruction_set():
        return extension().attend(queries, keys, values, instruction_set)
    return (attention(queries, keys) @ _heads(values)).swapaxes(0, 1).reshape(queries.shape)


def attention(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """(heads, queries, keys) shares, in floats."""
    from scipy.special import softmax

    return softmax(_heads(queries) @ _heads(keys).mT / HEAD_WIDTH**0.5, axis=2)


def transform(
    tokens: np.ndarray, blocks: Sequence[Block], epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The tokens after a vision transformer's blocks, and its last queries, keys and values."""
    if instruction_set := _instruction_set():
        layers = [[layer.arrays for layer in block] for block in blocks]
        return extension().transform(tokens, layers, epsilon, instruction_set)
    for block in blocks:
        projected = block.queries_keys_values(normalised(tokens, epsilon))
        tokens = tokens + block.after_attention(attend(*np.split(projected, 3, axis=1)))
        tokens += block.narrow(_gelu(block.widen(normalised(tokens, epsilon))))
    return tokens, projected


def normalised(rows: np.ndarray, epsilon: float) -> np.ndarray:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + epsilon)


def _gelu(x: np.ndarray) -> np.ndarray:
    return x / 2 * (1 + np.tanh(x * (0.797885 + 0.0356774 * x * x)))


def _heads(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1, HEAD_WIDTH).swapaxes(0, 1)


def _instruction_set() -> str | None:
    name = host_backend("auto", 1).instruction_set
    return None if name == "portable" else name
