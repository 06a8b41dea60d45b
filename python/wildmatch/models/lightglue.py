"""LightGlue (Lindenberger et al. 2023), and the part of it that is trained. This imports torch.

kornia's module defines the weights. Here pairs of any sizes run as one padded batch, which each
pair leaves when it is decided, and each attention's output layer is folded into the next layer.
"""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from kornia.feature import LightGlue
from torch import Tensor, nn
from torch.nn import functional

from wildmatch.errors import InputError
from wildmatch.models.batching import Batches, half_precision, is_gpu
from wildmatch.models.weights import read_tensors
from wildmatch.ops import layers

_HEADS = 4
_DECIDED_SHARE = 0.95
_UNMATCHABLE = 0.01

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # Keypoints here and there, and confidences.


def load_lightglue(weights: Path) -> LightGlue:
    module = LightGlue(None, input_dim=128).eval().requires_grad_(False)
    tensors = {
        re.sub(r"^(self_attn|cross_attn)\.(\d+)", r"transformers.\2.\1", name): tensor
        for name, tensor in read_tensors(weights).items()
        if not re.fullmatch(r"log_assignment\.\d+\.r", name)  # DISK's has these, and none is used.
    }
    module.load_state_dict({"confidence_thresholds": module.confidence_thresholds} | tensors)
    return module


@dataclass(frozen=True)
class Tokens:
    """One side of a batch of pairs."""

    states: Tensor  # (pairs, points, 256)
    turns: Tensor  # (pairs, points, 32) complex: the rotary encoding of each position
    indices: Tensor  # (pairs, points): which keypoint it is, or -1 for padding

    @staticmethod
    def stack(photos: Sequence["Tokens"]) -> "Tokens":
        def padded(name: str, fill: int) -> Tensor:
            parts = [getattr(photo, name)[0] for photo in photos]
            return torch.nn.utils.rnn.pad_sequence(parts, True, fill)

        return Tokens(padded("states", 0), padded("turns", 0), padded("indices", -1))

    @property
    def real(self) -> Tensor:
        return self.indices >= 0

    @property
    def mask(self) -> Tensor | None:
        return None if len(self.indices) == 1 else self.real[:, None, None]

    def pairs(self, chosen: Tensor, keep: Tensor | None = None) -> "Tokens":
        """These pairs, with only the points in `keep`."""
        keep = (self.real if keep is None else keep)[chosen]
        order = (~keep).byte().argsort(dim=1, stable=True)[:, : int(keep.sum(1).max())]
        places = chosen[:, None], order
        indices = self.indices[places].where(keep.gather(1, order), -1)
        return Tokens(self.states[places], self.turns[places], indices)


def _linear(weight: Tensor, bias: Tensor, in_8_bits: bool) -> Callable[[Tensor], Tensor]:
    if not in_8_bits:
        return lambda values: functional.linear(values, weight, bias)
    layer = layers.Linear.of(weight.numpy(), bias.numpy())
    return lambda x: torch.from_numpy(layer(x.flatten(0, 1).numpy())).unflatten(0, x.shape[:2])


def _update(block: Any, output: Any, in_8_bits: bool) -> Callable[[Tensor, Tensor], Tensor]:
    """From the states and the attention's result, to the next states."""
    first, norm, _, last = block.ffn
    own, other = first.weight.chunk(2, 1)
    widen = _linear(
        torch.cat([own, other @ output.weight], 1), first.bias + other @ output.bias, in_8_bits
    )
    narrow = _linear(last.weight, last.bias, in_8_bits)
    return lambda x, context: x + narrow(functional.gelu(norm(widen(torch.cat([x, context], 2)))))


class _Layer:
    def __init__(self, layer: Any, in_8_bits: bool) -> None:
        self._in_8_bits = in_8_bits
        own, cross = layer.self_attn, layer.cross_attn
        order = torch.arange(len(own.Wqkv.bias)).reshape(-1, 3).T.flatten()
        self._own = _linear(own.Wqkv.weight[order], own.Wqkv.bias[order], in_8_bits)
        self._cross = _linear(
            torch.cat([cross.to_qk.weight, cross.to_v.weight]),
            torch.cat([cross.to_qk.bias, cross.to_v.bias]),
            in_8_bits,
        )
        self._after_own = _update(own, own.out_proj, in_8_bits)
        self._after_cross = _update(cross, cross.to_out, in_8_bits)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        parts = queries, keys, values
        if self._in_8_bits and mask is None:
            return torch.from_numpy(layers.attend(*(p[0].flatten(1).numpy() for p in parts)))[None]
        q, k, v = (part.transpose(1, 2) for part in parts)
        return functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)

    def within(self, side: Tokens) -> Tokens:
        parts = self._own(side.states).unflatten(2, (3, _HEADS, -1))
        paired = torch.view_as_complex(parts[:, :, :2].float().unflatten(4, (-1, 2)))
        turned = (
            torch.view_as_real(paired * side.turns[:, :, None, None]).flatten(4).to(parts.dtype)
        )
        context = self._attend(turned[:, :, 0], turned[:, :, 1], parts[:, :, 2], side.mask)
        return replace(side, states=self._after_own(side.states, context))

    def across(self, sides: Sequence[Tokens]) -> list[Tokens]:
        parts = [self._cross(side.states).unflatten(2, (2, _HEADS, -1)).unbind(2) for side in sides]
        contexts = (
            self._attend(parts[own][0], parts[other][0], parts[other][1], sides[other].mask)
            for own, other in ((0, 1), (1, 0))
        )
        return [replace(s, states=self._after_cross(s.states, next(contexts))) for s in sides]


@dataclass(frozen=True)
class Effort:
    early_exit: bool = True  # With the pruning of points, as published.
    exact: bool = True  # Else 8 bits on a processor, and 16 on a GPU.
    # From `patience` layers on, points under this matchability go, confident or not.
    least_matchability: float = 0
    patience: int = 2


THRIFTY = Effort(exact=False, least_matchability=0.1)


class Engine:
    def __init__(self, module: LightGlue, device: torch.device, effort: Effort) -> None:
        self._module: Any = module.to(device)
        self._device, self._effort = device, effort
        in_8_bits = not (effort.exact or is_gpu(device))
        self._layers = [_Layer(layer, in_8_bits) for layer in module.transformers]
        self.batches = Batches(device)

    @torch.inference_mode()
    def prepare(self, keypoints: np.ndarray, descriptors: np.ndarray, size: np.ndarray) -> Tokens:
        """All that depends on one photo alone. `size` is its width and height."""
        places, values = (
            torch.tensor(array, dtype=torch.float32, device=self._device)[None]
            for array in ((keypoints - size / 2) / (size.max() / 2), descriptors)
        )
        angles = self._module.posenc.Wr(places)
        turns = torch.polar(torch.ones_like(angles), angles)
        indices = torch.arange(len(keypoints), device=self._device)[None]
        tokens = Tokens(self._module.input_proj(values), turns, indices)
        return self._layers[0].within(tokens) if len(keypoints) else tokens

    @torch.inference_mode()
    def match(self, query: Tokens, candidates: Sequence[Tokens]) -> list[Found]:
        found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))] * len(candidates)
        usable = [i for i, c in enumerate(candidates) if c.indices.numel() * query.indices.numel()]

        def run(batch: Sequence[int]) -> list[Found]:
            sides = [query] * len(batch), [candidates[i] for i in batch]
            matched = self._run(list(map(Tokens.stack, sides)))
            return [matched.get(pair, found[i]) for pair, i in enumerate(batch)]

        with nullcontext() if self._effort.exact else half_precision(self._device):
            for index, matches in zip(usable, self.batches.map(run, usable), strict=True):
                found[index] = matches
        return found

    def _run(self, sides: list[Tokens]) -> dict[int, Found]:
        found: dict[int, Found] = {}
        pairs = torch.arange(len(sides[0].indices), device=self._device)
        points = sides[0].real.sum(1) + sides[1].real.sum(1)
        for depth, layer in enumerate(self._layers):
            sides = layer.across([layer.within(side) for side in sides] if depth else sides)
            if depth == len(self._layers) - 1:
                return found | dict(zip(pairs.tolist(), self._assign(depth, *sides), strict=True))
            if not self._effort.early_exit:
                continue
            unsure, keep = zip(*(self._judge(depth, side) for side in sides), strict=True)
            decided = unsure[0] + unsure[1] < (1 - _DECIDED_SHARE) * points[pairs]
            if len(leaving := decided.nonzero()[:, 0]):
                matches = self._assign(depth, *(side.pairs(leaving) for side in sides))
                found.update(zip(pairs[leaving].tolist(), matches, strict=True))
            staying = (~decided & keep[0].any(1) & keep[1].any(1)).nonzero()[:, 0]
            if not len(staying):
                break
            pairs = pairs[staying]
            sides = [side.pairs(staying, kept) for side, kept in zip(sides, keep, strict=True)]
        return found

    def _judge(self, depth: int, side: Tokens) -> tuple[Tensor, Tensor]:
        """How many points of each pair are undecided, and which are worth keeping."""
        module, effort = self._module, self._effort
        confidence = module.token_confidence[depth].token(side.states)[..., 0]
        unsure = (confidence < module.confidence_thresholds[depth]) & side.real
        matchability = module.log_assignment[depth].get_matchability(side.states)
        keep = unsure | (matchability > _UNMATCHABLE) & side.real
        if depth + 1 >= effort.patience:
            keep &= matchability >= effort.least_matchability
        return unsure.sum(1), keep

    def _assign(self, depth: int, here: Tokens, there: Tokens) -> list[Found]:
        head = self._module.log_assignment[depth]
        first, second = (head.final_proj(side.states) / head.dim**0.25 for side in (here, there))
        real = here.real[:, :, None] & there.real[:, None]
        similarity = (first @ second.mT).float().where(real, -1e9)
        sure = [functional.logsigmoid(head.matchability(side.states)) for side in (here, there)]
        logits = similarity.log_softmax(1) + similarity.log_softmax(2) + sure[0] + sure[1].mT
        return mutual_matches(logits.where(real, -torch.inf), here.indices, there.indices)


def mutual_matches(logits: Tensor, here: Tensor, there: Tensor) -> list[Found]:
    """From the logarithms of (pairs, n, m) assignments, and the keypoint of each row and column."""
    best, partners = logits.max(2)
    rows = torch.arange(logits.shape[1], device=logits.device)
    mutual = (logits.argmax(1).gather(1, partners) == rows) & best.isfinite()
    arrays = (t.cpu().numpy() for t in (mutual, here, there.gather(1, partners), best.exp()))
    return [(a[kept], b[kept], c[kept]) for kept, a, b, c in zip(*arrays, strict=True)]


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
