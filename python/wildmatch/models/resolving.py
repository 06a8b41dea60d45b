"""Choosing the models that `auto` or a name stands for, and opening those of a plan."""

import functools
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wildmatch.cache import Arrays, Cache
from wildmatch.errors import InputError
from wildmatch.io.photos import is_own
from wildmatch.keys import unkeyed
from wildmatch.messages import log
from wildmatch.models import dinov2
from wildmatch.models.backbones import Backbone, OwnBackbone, TunedBackbone
from wildmatch.models.devices import torch_device
from wildmatch.models.dinov2 import NAME, Dinov2, SmallDinov2
from wildmatch.models.matcher import Matcher, TunableMatcher
from wildmatch.models.published_matchers import GlueMatcher, LomaMatcher, Recipe
from wildmatch.models.registry import MIEWID, MODELS, TIMM_FILES
from wildmatch.models.segmenters import SEGMENTERS, Segmenter, open_segmenter
from wildmatch.models.sift import Sift
from wildmatch.models.token_head import ARCHITECTURE, TunedHead
from wildmatch.models.tuned import (
    BACKBONE,
    CARD,
    DESCRIPTOR,
    MATCHER,
    TunedModel,
    model_folders,
    read_model,
    read_models,
)
from wildmatch.models.tuned_descriptor import TunedDescriptor
from wildmatch.models.weights import CONFIG, Source, WeightsUnavailable, loading
from wildmatch.ops.bank import Features
from wildmatch.options import OWN, Plan
from wildmatch.storage import cache_folder, holds, write_bytes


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


def open_if_available(name: str, device: str, cache: Cache) -> Backbone | None:
    """A published backbone that `auto` can do without. It is fetched at most once a day."""
    source, cure = MODELS[name].sources[0], f"`wildmatch models --fetch {name}`"
    failure, today = cache_folder() / f"{name}-not-fetched", str(date.today()).encode()
    if holds(failure, today) and not source.on_disk():
        log.info(f"{name} might help, but could not be fetched earlier today. Try {cure}.")
        return None
    try:
        cache.remembered("checks", _built, backbone := open_backbone(name, device))
    except WeightsUnavailable as error:
        log.warning(f"{error} For now {name} is not used. To try again today, run {cure}.")
        with suppress(OSError):
            write_bytes(failure, today)
        return None
    return backbone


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


class Descriptor(Protocol):
    """Finds and describes keypoints. `describe` is called from several threads at once."""

    name: str

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        """Centred descriptors, keypoints and weights."""


# What every photo is described with, and the weight of each in the support score.
DESCRIPTORS: dict[Descriptor, float] = {Sift(): 1.0}


@dataclass(frozen=True)
class Models:
    backbone: Backbone | None
    own_embeddings: bool
    estimator: dinov2.Dinov2 | None  # It finds the animal where no mask is given.
    segmenter: Segmenter | None
    masks: bool  # Otherwise every pixel counts the same.
    enhance: str | None
    descriptors: Mapping[str, Descriptor]
    weights: dict[str, float]  # Of each descriptor.
    tuned: Mapping[str, TunedModel]
    matcher: str | Matcher | None  # If one was asked for, or tuned.
    device: str = unkeyed()

    @property
    def backbone_name(self) -> str:
        return "embeddings" if self.own_embeddings else getattr(self.backbone, "name", "vlad")

    @property
    def knows_individuals(self) -> bool:
        """Whether the global embedding was trained to tell them apart."""
        return self.own_embeddings or bool(self.backbone and self.backbone.knows_individuals)

    @property
    def main_descriptor(self) -> dict[str, Descriptor]:
        """The one that weighs most, by its name."""
        name = max(self.weights, key=self.weights.__getitem__)
        return {name: self.descriptors[name]}

    @property
    def trained_on(self) -> np.ndarray:
        """The content of each photo that a tuned model has seen."""
        return np.concatenate([np.zeros(0, np.int64), *(m.trained_on for m in self.tuned.values())])

    @property
    def hashes(self) -> dict[str, str]:
        networks = self.segmenter, self.estimator, self.backbone
        hashes = {one.name: one.sha256 for one in networks if one}
        if DESCRIPTOR in self.tuned:
            hashes[TunedDescriptor.name] = self.tuned[DESCRIPTOR].sha256
        return hashes

    def open_matcher(self, recipe: Recipe, name: str | None = None) -> TunableMatcher:
        """Its weights are fetched only now, since most runs need none."""
        name = name or str(self.matcher or "aliked")
        matcher = LomaMatcher() if name == "loma" else GlueMatcher(name, recipe, self.device)
        if MATCHER in self.tuned and name == self.tuned[MATCHER].card["base"]:
            matcher.use(model := self.tuned[MATCHER])
            if model.card.get(DESCRIPTOR) and isinstance(matcher, GlueMatcher):
                matcher.read_with(self.tuned[DESCRIPTOR])
        return matcher


def tuned_folders(tuned: Any) -> tuple[Path, ...]:
    """The models that the option `tuned` names. A folder of `finetune` may hold several."""
    given = [tuned] if isinstance(tuned, str | os.PathLike) else tuned
    return tuple(folder for one in given or () for folder in model_folders(Path(one)))


def choose_models(plan: Plan, cache: Cache, scores_keypoints: bool) -> Plan:
    """`auto` becomes the best that can be loaded.

    In a preset that `scores_keypoints`, the backbone only helps to make the shortlist.
    """
    if plan.device == "cuda":
        torch_device(plan.device, 1)
    folders, contender = tuned_folders(plan.tuned), None
    tuned, backbone, matcher, mask = read_models(folders), plan.backbone, plan.matcher, plan.mask

    @functools.cache
    def has_dinov2() -> bool:
        try:
            cache.remembered("checks", _built, open_backbone(dinov2.NAME, plan.device))
        except WeightsUnavailable as error:
            centred = " An animal with no mask is taken to be in the centre." * (mask == "auto")
            log.warning(f"{error} For now it is not used.{centred}")
            return False
        return True

    if mask == "auto" and not has_dinov2():
        mask = "centre"
    if MATCHER in tuned:
        matcher = _base_of(tuned[MATCHER], "matcher", getattr(matcher, "name", matcher or "auto"))
        _require_descriptor(tuned[MATCHER], tuned.get(DESCRIPTOR))
    is_named = isinstance(backbone, str | os.PathLike)
    is_auto = is_named and backbone == "auto" and BACKBONE not in tuned
    if BACKBONE in tuned:
        backbone = _base_of(tuned[BACKBONE], "backbone", str(backbone) if is_named else OWN)
    elif is_auto and scores_keypoints and mask == "auto" and not plan.for_gpu:
        # DINOv2's embedding comes free with the foreground. On a GPU, another costs little.
        backbone, contender = dinov2.NAME, MIEWID
    elif is_auto and open_if_available(MIEWID, plan.device, cache):
        backbone = MIEWID
    elif is_auto:
        backbone = dinov2.NAME if has_dinov2() else "vlad"
        log.info(f"The backbone is {backbone}.")
    elif is_named and str(backbone) not in (*MODELS, "vlad") and Path(backbone).exists():
        backbone = str(Path(backbone).absolute())
    tuned_paths = [str(folder.absolute()) for folder in folders]
    chosen = {"backbone": backbone, "matcher": matcher, "mask": mask, "tuned": tuned_paths}
    return replace(plan, contender=contender, **chosen)


def open_models(plan: Plan) -> Models:
    """Each of the plan's models loads, or the run stops. Their networks are built on first use."""
    device, own, tuned = plan.device, is_own(plan.backbone), read_models(tuned_folders(plan.tuned))
    backbone: Any = None
    if BACKBONE in tuned:
        backbone = open_tuned(tuned[BACKBONE], device)
    elif callable(plan.backbone):
        backbone = OwnBackbone(plan.backbone)
    elif not own and plan.backbone != "vlad":
        backbone = open_backbone(os.fspath(plan.backbone), device)

    segmenter = None
    estimator: Any = None
    if plan.mask in SEGMENTERS:
        segmenter = open_segmenter(plan.mask, plan.prompt, "best", device)
    elif plan.mask == "auto":
        is_it = backbone and backbone.name == dinov2.NAME
        estimator = backbone if is_it else open_backbone(dinov2.NAME, device)
    if backbone and backbone.framing.get("part") is not None and not estimator:
        log.warning(
            "The tuned backbone knows one part of the body, which only --mask auto can find. It is "
            "now shown whole animals, and will do worse."
        )
    return Models(
        backbone,
        own,
        estimator,
        segmenter,
        plan.mask != "none",
        plan.enhance,
        *_descriptors(tuned, device),
        tuned,
        plan.matcher,
        device,
    )


def _built(model: Backbone) -> Arrays:
    """That it can be built is cached, so that a run with cached features need not import torch."""
    return {"built": np.array([model.network is not None])}


def _descriptors(
    tuned: Mapping[str, TunedModel], device: str
) -> tuple[dict[str, Descriptor], dict[str, float]]:
    models = {one.name: one for one in DESCRIPTORS}
    weights = {one.name: weight for one, weight in DESCRIPTORS.items()}
    if DESCRIPTOR in tuned:
        learned = TunedDescriptor(tuned[DESCRIPTOR], device)
        models[learned.name], weights = learned, learned.weights
        if learned.name not in weights:
            log.info(
                f"{learned.model.folder} did no better than SIFT when trained, so SIFT is used."
            )
    return {name: models[name] for name in weights}, weights


def _require_descriptor(matcher: TunedModel, given: TunedModel | None) -> None:
    if (wanted := matcher.card.get(DESCRIPTOR)) and wanted != (given and given.sha256):
        raise InputError(
            f"{matcher.folder} was tuned on the keypoints of a learned descriptor, and needs that "
            "very one. Give its folder as a further --tuned."
        )


def _base_of(model: TunedModel, option: str, name: str) -> str:
    """What it was tuned from, which is all that the option may name."""
    if name not in ("auto", base := model.entry("base", str)):
        raise InputError(
            f"{model.folder} was tuned from {base}, and cannot serve --{option} {name}. "
            f"Leave out --{option}, or tune that one."
        )
    if not model.entry("improved", bool):
        log.info(f"{model.folder} did no better than {base} when trained, so it is the same.")
    return base
