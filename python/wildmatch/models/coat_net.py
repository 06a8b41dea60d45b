"""The small convolutional net that learns a coat descriptor. Importing this imports torch."""

import copy
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from wildmatch.io.images import logarithm
from wildmatch.models.batching import Pooled
from wildmatch.ops.bank import Features

STRIDE = 8  # Cell (i, j) of the output is centred on pixel (8 i, 8 j).
DIMENSIONS = 64
KEYPOINTS = 512
_LEAST_DEPTH = 0.12
_DEPTH_POWER = 0.25  # Low, so that a pattern on a thin part such as the head can win.
_CONTEXT = 16  # Pixels kept around the cells that are described.


def _block(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class CoatNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            _block(3, 16, stride=2),
            _block(16, 32, stride=2),
            _block(32, 32),
            _block(32, 64, stride=2),
        )
        self.context = nn.ModuleList(_block(64, 64, dilation=dilation) for dilation in (1, 2, 3))
        self.head = nn.Conv2d(64, DIMENSIONS + 1, 1)

    def forward(self, contrast: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """From (n, height, width, 3): descriptor maps, and logits of how identifying a place is."""
        maps = self.stem(contrast.permute(0, 3, 1, 2))
        for block in self.context:
            maps = maps + block(maps)
        maps = self.head(maps)
        return maps[:, :DIMENSIONS], maps[:, DIMENSIONS]

    def frozen(self) -> "CoatNet":
        """A copy for describing photos, with the batch norms folded into the convolutions."""
        net = copy.deepcopy(self).eval().requires_grad_(False)
        for block in [*net.stem, *net.context]:
            assert isinstance(block, nn.Sequential)
            convolution, norm = block[0], block[1]
            assert isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
            block[0], block[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
        return net


def local_contrast(logarithms: np.ndarray) -> np.ndarray:
    """The net's input. Less their local mean, logarithms hardly depend on the light."""
    height, width = logarithms.shape[:2]
    small = cv2.resize(logarithms, (width // 4, height // 4), interpolation=cv2.INTER_AREA)
    mean = cv2.resize(cv2.GaussianBlur(small, (0, 0), 2), (width, height))
    return cv2.addWeighted(logarithms, 4, mean, -4, 0)


def describer(net: CoatNet) -> Callable[[np.ndarray, np.ndarray], Features]:
    """From pixels and depth, by the net as it now is."""
    device = net.head.weight.device
    return partial(_describe, Pooled(net.frozen(), device), device)


def _describe(net: Pooled, device: torch.device, pixels: np.ndarray, depth: np.ndarray) -> Features:
    """Descriptors on the animal's most identifying cells."""
    depths = depth[::STRIDE, ::STRIDE]
    y, x = np.nonzero((depths > _LEAST_DEPTH) & _has_texture(pixels))
    if not len(x):
        return Features(np.zeros((0, DIMENSIONS)), np.zeros((0, 2)), np.zeros(0))

    top, left = (max(0, STRIDE * cells.min() - _CONTEXT) for cells in (y, x))
    part = pixels[top : STRIDE * y.max() + _CONTEXT, left : STRIDE * x.max() + _CONTEXT]
    # Sizes in steps of 32 let torch reuse the convolutions that it has prepared.
    part = cv2.copyMakeBorder(
        part, 0, -part.shape[0] % 32, 0, -part.shape[1] % 32, cv2.BORDER_REPLICATE
    )
    contrast = torch.from_numpy(local_contrast(logarithm(part))[None]).to(device)
    torch.set_num_threads(1)  # The caller spreads photos over the threads.
    with torch.inference_mode():
        maps, logits = net(contrast)
    rows, columns = y - top // STRIDE, x - left // STRIDE
    weights = depths[y, x] ** _DEPTH_POWER * logits[0].sigmoid().cpu().numpy()[rows, columns]
    best = np.argsort(-weights, kind="stable")[:KEYPOINTS]
    descriptors = maps[0].permute(1, 2, 0).cpu().numpy()[rows[best], columns[best]]
    return Features(descriptors, STRIDE * np.stack([x, y], axis=1)[best], weights[best])


def _has_texture(pixels: np.ndarray) -> np.ndarray:
    """Per cell. Flat places all get one descriptor, so two blank frames would match."""
    green = np.ascontiguousarray(pixels[::2, ::2, 1])
    spread = cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    return spread[:: STRIDE // 2, :: STRIDE // 2] > 1
