"""Runs a YOLOv5 checkpoint, such as MegaDetector 5, without the code that it was pickled with.

The file holds the layers themselves. Each class that it names is read as one of those here, so
nothing in it is executed.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


class _Layer(nn.Module):
    def __getattr__(self, name: str) -> Any:
        """Its parts come from the file, under these names."""
        return super().__getattr__(name)


class Conv(_Layer):
    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        return self.act(self.bn(x) if hasattr(self, "bn") else x)


class Bottleneck(_Layer):
    def forward(self, x: Tensor) -> Tensor:
        change = self.cv2(self.cv1(x))
        return x + change if self.add else change


class C3(_Layer):
    def forward(self, x: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))


class SPPF(_Layer):
    def forward(self, x: Tensor) -> Tensor:
        scales = [self.cv1(x)]
        for _ in range(3):
            scales.append(self.m(scales[-1]))
        return self.cv2(torch.cat(scales, 1))


class Concat(_Layer):
    def forward(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, self.d)


class Detect(_Layer):
    def forward(self, levels: list[Tensor]) -> Tensor:
        """(pictures, boxes, values): centre and size in pixels, objectness, and each class."""
        found = []
        for level, head, anchors, stride in zip(
            levels, self.m, self.anchors, self.stride.tolist(), strict=True
        ):
            values = head(level).sigmoid().unflatten(1, (len(anchors), -1)).movedim(2, -1)
            rows, columns = (torch.arange(n, device=level.device) for n in level.shape[2:])
            cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)
            centres = (2 * values[..., :2] - 0.5 + cells) * stride
            sizes = (2 * values[..., 2:4]) ** 2 * anchors.to(level)[:, None, None] * stride
            found.append(torch.cat([centres, sizes, values[..., 4:]], -1).flatten(1, 3))
        return torch.cat(found, 1)


class Model(_Layer):
    def forward(self, picture: Tensor) -> Tensor:
        """A layer's `f` says which earlier ones it takes; -1 is the last."""
        kept: dict[int, Tensor] = {-1: picture}
        for number, layer in enumerate(self.model):
            kept[-1] = layer(
                kept[layer.f] if isinstance(layer.f, int) else [kept[f] for f in layer.f]
            )
            if number in self.save:
                kept[number] = kept[-1]
        return kept[-1]


class _Unused:
    """Stands for all else that a checkpoint holds, such as the records of its training."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


_CLASSES: dict[str, type] = {
    **{f"models.common.{one.__name__}": one for one in (Conv, Bottleneck, C3, SPPF, Concat)},
    **{"models.yolo.Detect": Detect, "models.yolo.Model": Model},
    "models.yolo.DetectionModel": Model,
    **{
        f"{one.__module__}.{one.__name__}": one
        for one in (nn.Sequential, nn.ModuleList, nn.Conv2d, nn.BatchNorm2d, nn.SiLU, nn.MaxPool2d)
    },
    "torch.nn.modules.upsampling.Upsample": nn.Upsample,
}


def read_network(path: Path) -> nn.Module:
    names = set(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    for name in names - _CLASSES.keys():
        if name.startswith(("models.", "torch.nn.")):
            raise ValueError(f"it has a layer {name}, which MegaDetector 5 has not")
    with torch.serialization.safe_globals([(_CLASSES.get(n, _Unused), n) for n in names]):
        content = torch.load(path, "cpu", weights_only=True)
    return content.get("ema") or content["model"]
