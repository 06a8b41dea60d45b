"""Backbones that timm builds, with no remote code. Importing this imports torch."""

import json
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from wildmatch.models.backbones import IMAGENET
from wildmatch.models.weights import read_tensors


class GeneralisedMean(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.p = nn.Parameter(torch.full((1,), 3.0))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.float().clamp(min=1e-6).pow(self.p).mean((2, 3)).pow(1 / self.p)


class MiewId(nn.Module):
    side, statistics = 440, IMAGENET

    def __init__(self) -> None:
        super().__init__()
        backbone: Any = timm.create_model("efficientnetv2_rw_m", num_classes=0)
        backbone.global_pool = GeneralisedMean()
        self.backbone, self.bn = backbone, nn.BatchNorm1d(backbone.num_features)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self.bn(self.backbone(batch))


def load_miewid(weights: Path) -> nn.Module:
    network, tensors = MiewId(), read_tensors(weights)
    network.load_state_dict({k: t for k, t in tensors.items() if not k.startswith("final.")})
    return network


def load_timm(weights: Path, force_imagenet: bool) -> nn.Module:
    config = json.loads(weights.with_name("config.json").read_bytes())
    if not timm.is_model(config["architecture"]):  # Such a name could point timm elsewhere.
        raise ValueError(f"timm has no architecture {config['architecture']!r}")
    network: Any = timm.create_model(
        config["architecture"], num_classes=0, **config.get("model_args", {})
    )
    settings = network.pretrained_cfg | config.get("pretrained_cfg", config)
    tensors, expected = read_tensors(weights), network.state_dict().keys()
    upgrade = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    if upgrade and expected - tensors.keys():
        tensors = upgrade(tensors, network)  # It was saved by an older timm.
    heads = settings["classifier"]
    heads = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    network.load_state_dict(
        {key: t for key, t in tensors.items() if key in expected or not key.startswith(heads)}
    )
    network.side = settings["input_size"][-1]
    network.statistics = IMAGENET if force_imagenet else (settings["mean"], settings["std"])
    return network
