"""ALIKED and DISK, from kornia's modules. Importing this imports torch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from kornia.feature import ALIKED, DISK
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from wildmatch.models.batching import Pooled, is_gpu
from wildmatch.models.registry import DISK_SHA256
from wildmatch.models.weights import read_tensors

# From a map of scores and the least that counts, to the pixels of the keypoints to describe.
Choose = Callable[[np.ndarray, float], np.ndarray]

_SELU_SCALE, _SELU_LEAST = 1.05070099, -1.75809934
_VALUES_IN_CACHE = 2**16


def _padded(pixels: np.ndarray, step: int, device: torch.device) -> tuple[torch.Tensor, int, int]:
    """As a batch of one whose sides are multiples of `step`, and the margins left and on top."""
    down, across = (-side % step for side in pixels.shape[:2])
    margins = down // 2, down - down // 2, across // 2, across - across // 2
    padded = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_REPLICATE)
    return torch.from_numpy(padded).to(device)[None].permute(0, 3, 1, 2) / 255, *margins[2::-2]


class _Selu(nn.Module):
    """In place. On a processor, torch's own takes longer than all of ALIKED's convolutions."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if values.is_cuda:
            return torch.selu_(values)
        for part in values.as_strided([values.numel()], [1]).split(_VALUES_IN_CACHE):
            flat = part.numpy()
            below = cv2.exp(part.clamp(max=0).numpy())
            part.relu_()
            cv2.addWeighted(flat, _SELU_SCALE, below, -_SELU_LEAST, _SELU_LEAST, flat)
        return values


def _product(values: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
    """Over the last axis. On AMD's processors, torch's own takes several times as long."""
    if values.is_cuda:
        return values @ matrix
    rows = values.flatten(0, -2).numpy() @ matrix.numpy()
    return torch.from_numpy(rows).unflatten(0, values.shape[:-1])


def _sizes(maps: torch.Tensor) -> torch.Tensor:
    return maps.new_tensor(maps.shape[:1:-1])


def _sampled(level: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """(places, channels), interpolated at each x and y. Outside, the level is 0."""
    (left, across), (top, down) = map(_neighbours, places.reshape(-1, 2).T, level.shape[:1:-1])
    rows, weights = top[:, None] * level.shape[3] + left, down[:, None] * across
    rows, weights = (one.flatten(0, 1).T.contiguous() for one in (rows, weights))
    pixels = level[0].permute(1, 2, 0).flatten(0, 1)  # Unlike `grid_sample`, this reads whole rows.
    return functional.embedding_bag(rows, pixels, mode="sum", per_sample_weights=weights)


def _neighbours(places: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """(2, places) pixels along one axis, and their weights."""
    pixels = places.contiguous().floor() + places.new_tensor([[0], [1]])
    inside = pixels.clamp(0, size - 1)
    return inside.long(), (1 - (pixels - places).abs()) * (inside == pixels)


def _pointwise(maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """A 1 x 1 convolution, which torch is slow at on one thread."""
    return _product(maps.permute(0, 2, 3, 1), weight.flatten(1).T).permute(0, 3, 1, 2)


class _Deformable(nn.Module):
    """kornia's deformable 3 x 3 convolution, for one picture."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.offsets = layer.offset_conv
        self._matrix = layer.regular_conv.weight.permute(2, 3, 1, 0).flatten(0, 2)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        shape, reach = maps.shape[2:], max(maps.shape[2:]) / 4
        offsets = self.offsets(maps)[0].clamp(-reach, reach).permute(1, 2, 0).reshape(-1, 9, 2)
        pixels, window = (torch.cartesian_prod(*map(torch.arange, one)) for one in (shape, (3, 3)))
        samples = _sampled(maps, (pixels[:, None] + window - 1 + offsets).flip(2))
        return _product(samples.reshape(1, *shape, -1), self._matrix).permute(0, 3, 1, 2)


class Aliked:
    """kornia's ALIKED, without its map of 128 channels at full size, which is most of its cost.

    The score head's first layer is linear, so it can come before the levels are enlarged. The
    descriptor head reads only some places, so those are sampled from the levels themselves.
    """

    def __init__(self, weights: Path, device: torch.device) -> None:
        net: Any = ALIKED("aliked-n16").eval().requires_grad_(False)
        net.load_state_dict(read_tensors(weights))
        for block in (net.block1, net.block2):
            block.conv1, block.bn1 = fuse_conv_bn_eval(block.conv1, block.bn1), nn.Identity()
            block.conv2, block.bn2 = fuse_conv_bn_eval(block.conv2, block.bn2), nn.Identity()
        for block in () if is_gpu(device) else (net.block3, net.block4):
            block.conv1, block.conv2 = _Deformable(block.conv1), _Deformable(block.conv2)
        for name, part in list(net.named_modules(remove_duplicate=False)):
            if isinstance(part, nn.SELU):
                net.set_submodule(name, _Selu())
        self._net, self._device = net.to(device, memory_format=torch.channels_last), device
        self._pooled = Pooled(self._levels, device)

    def _levels(self, images: torch.Tensor) -> list[torch.Tensor]:
        net = self._net
        maps = [net.block1(images)]
        maps.append(net.block2(net.pool2(maps[0])))
        with torch.autocast(images.device.type, enabled=False):  # These two sample between pixels.
            maps.append(net.block3(net.pool4(maps[1].float())))
            maps.append(net.block4(net.pool4(maps[2])))
        heads = net.conv1, net.conv2, net.conv3, net.conv4
        return [net.gate(_pointwise(m, head.weight)) for head, m in zip(heads, maps, strict=True)]

    def __call__(self, pixels: np.ndarray, choose: Choose) -> tuple[np.ndarray, torch.Tensor]:
        net, (height, width) = self._net, pixels.shape[:2]
        image, left, top = _padded(pixels, 32, self._device)
        levels = self._pooled(image)
        first, *coarse = map(_pointwise, levels, net.score_head[0].weight.chunk(4, 1))
        for part in coarse:
            first += functional.interpolate(part, first.shape[2:], None, "bilinear", True)
        scores = net.score_head[1:](first)[0, 0, top : top + height, left : left + width]
        scores = scores.sigmoid().cpu().numpy()
        keypoints = _refined(choose(scores, 0.2), scores)

        def sample(places: torch.Tensor) -> torch.Tensor:
            shares = (places + places.new_tensor([left, top])) / (_sizes(image) - 1)
            parts = [_sampled(level, shares * (_sizes(level) - 1)) for level in levels]
            found = functional.normalize(torch.cat(parts, 1))
            last = places.new_tensor([width - 1, height - 1])
            # On a GPU, `prod` would first spend seconds on compiling itself.
            across, down = (1 + torch.minimum(places, last - places)).clamp(0, 1).split(1, 2)
            return across * down * found.unflatten(0, places.shape[:2])

        head, places = net.desc_head, torch.from_numpy(keypoints).to(self._device)
        window = torch.cartesian_prod(*[torch.arange(3).to(places)] * 2).flip(1)
        patches = sample((places.floor() - 1)[:, None] + window).unflatten(1, (3, 3))
        offsets = head.offset_conv(patches.permute(0, 3, 1, 2)).reshape(-1, 2, head.n_pos).mT
        samples = _product(sample(places[:, None] + offsets), head.sf_conv.weight.flatten(1).T)
        return keypoints, _product(net.gate(samples).flatten(1), head.agg_weights.flatten(0, 1))


def _refined(peaks: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """To a fraction of a pixel, by ALIKED's soft arg-max."""
    window = np.indices((5, 5)).reshape(2, -1).T - 2
    around = peaks[:, None] + window
    weights = np.exp(scores[around[..., 1], around[..., 0]] / 0.1)
    return (peaks + weights @ window / weights.sum(axis=1, keepdims=True)).astype(np.float32)


class Disk:
    def __init__(self, weights: Path, device: torch.device) -> None:
        net = DISK().eval().requires_grad_(False)
        net.load_state_dict(read_tensors(weights, vetted=DISK_SHA256))
        self._device = device
        self._pooled = Pooled(net.to(device).heatmap_and_dense_descriptors, device)

    def __call__(self, pixels: np.ndarray, choose: Choose) -> tuple[np.ndarray, torch.Tensor]:
        image, left, top = _padded(pixels, 32, self._device)
        scores, descriptors = (
            maps[0, :, top : top + pixels.shape[0], left : left + pixels.shape[1]]
            for maps in self._pooled(image)
        )
        peaks = choose(scores[0].cpu().numpy(), 0)
        return peaks.astype(np.float32), descriptors[:, peaks[:, 1], peaks[:, 0]].T
