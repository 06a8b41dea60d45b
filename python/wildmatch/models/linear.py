"""A linear layer, in 8 bits where that is allowed and faster. Importing this imports torch."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def linear_layer(weight: Tensor, bias: Tensor, exact: bool) -> Callable[[Tensor], Tensor]:
    if exact or weight.is_cuda or "x86" not in torch.backends.quantized.supported_engines:
        return lambda values: functional.linear(values, weight, bias)
    scales = weight.abs().amax(1).clamp(min=1e-8).double() / 127
    with warnings.catch_warnings(action="ignore"):  # torch would rather we took another package.
        rounded = torch.quantize_per_channel(weight, scales, scales.long() * 0, 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(rounded, bias)
    # The inputs get 7 bits, since AVX2's sums would saturate with 8.
    return lambda values: torch.ops.quantized.linear_dynamic(values, packed, True)
