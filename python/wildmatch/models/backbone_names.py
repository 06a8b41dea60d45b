"""From what `--backbone` says to a model."""

import json
from contextlib import suppress
from pathlib import Path

from wildmatch.errors import InputError
from wildmatch.models.backbones import Backbone, TunedBackbone
from wildmatch.models.dinov2 import NAME, Dinov2, SmallDinov2
from wildmatch.models.registry import MIEWID, MODELS, TIMM_FILES
from wildmatch.models.token_head import ARCHITECTURE, TunedHead
from wildmatch.models.tuned import BACKBONE, CARD, TunedModel, read_model
from wildmatch.models.weights import CONFIG, Source, loading


def open_backbone(name: str, device: str) -> Backbone:
    """By its name, as `timm:NAME`, or from a folder."""
    if name.startswith("timm:"):
        return Backbone(name, timm_source(name).find(), device)
    if name in MODELS and MODELS[name].role.startswith("backbone"):
        kind = SmallDinov2 if name == NAME else Dinov2 if name.startswith("dinov2") else Backbone
        return kind(name, MODELS[name].sources[0].find(), device)

    if Path(name, CARD).is_file() and (model := read_model(Path(name))).card["type"] == BACKBONE:
        return open_tuned(model, device)
    weights = Source(name, TIMM_FILES, beside=CONFIG).in_folder(Path(name))
    if not weights:
        named = [key for key, model in MODELS.items() if model.role.startswith("backbone")]
        raise InputError(
            f"There is no backbone {name!r}. Use auto, vlad, {', '.join(named)}, timm:NAME, a .npy "
            "of embeddings, or a folder with config.json and model.safetensors."
        )
    with loading(weights.with_name("config.json"), "a backbone's settings"):
        model_type = json.loads(weights.with_name("config.json").read_bytes()).get("model_type")
    if model_type == "miewid":
        return Backbone(MIEWID, weights, device)
    kind = Dinov2 if model_type in ("dinov2", "dinov2_with_registers") else Backbone
    return kind(name, weights, device)


def open_tuned(model: TunedModel, device: str) -> Backbone:
    if model.entry("network", dict).get("architecture") != ARCHITECTURE:
        return TunedBackbone(model, device)
    base = open_backbone(model.entry("base", str), device)
    if not isinstance(base, Dinov2):
        raise model.damaged()
    return TunedHead(model, base) if model.entry("improved", bool) else base


def timm_source(name: str) -> Source:
    name = name.removeprefix("timm:").removeprefix("hf-hub:")
    if "/" not in name:
        import timm

        with suppress(RuntimeError):
            known = timm.get_pretrained_cfg(name, allow_unregistered=False)
            name = (known and known.hf_hub_id) or name
        if "/" not in name:
            raise InputError(
                f"timm has no pretrained model {name!r}. Name one as in timm:resnet50.a1_in1k."
            )
    return Source(name, TIMM_FILES, beside=CONFIG)
