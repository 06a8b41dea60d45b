"""From the user's choices, with their `auto`, to the networks and weights in use."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wildmatch.cache import Arrays, Cache
from wildmatch.errors import InputError
from wildmatch.io.photos import is_own
from wildmatch.keys import unkeyed
from wildmatch.messages import log
from wildmatch.models import dinov2
from wildmatch.models.backbone_names import open_backbone, open_tuned
from wildmatch.models.backbones import OWN_FUNCTION, Backbone, OwnBackbone
from wildmatch.models.devices import torch_device
from wildmatch.models.matcher import Matcher, TunableMatcher
from wildmatch.models.published_matchers import GlueMatcher, LomaMatcher, Recipe
from wildmatch.models.registry import MIEWID
from wildmatch.models.segmenters import SEGMENTERS, Segmenter, open_segmenter
from wildmatch.models.sift import Sift
from wildmatch.models.tuned import BACKBONE, DESCRIPTOR, MATCHER, TunedModel, read_models
from wildmatch.models.tuned_descriptor import TunedDescriptor
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.ops.bank import Features


class Descriptor(Protocol):
    """Finds and describes keypoints. `describe` is called from several threads at once."""

    name: str

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Features:
        """Centred descriptors, keypoints and weights."""


# What every photo is described with, and the weight of each in the support score.
DESCRIPTORS: dict[Descriptor, float] = {Sift(): 1.0}


@dataclass(frozen=True)
class ModelChoices:
    backbone: Any = "auto"
    mask: str = "auto"
    prompt: str = "animal"
    enhance: str | None = None
    tuned_folders: tuple[Path, ...] = ()
    matcher: str | Matcher | None = None
    device: str = "auto"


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
    contender: Backbone | None = unkeyed(default=None)  # A dearer backbone, used where it pays.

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


def resolve(choices: ModelChoices, cache: Cache, scores_keypoints: bool = False) -> Models:
    """`auto` takes the best that can be loaded. A model that is named loads, or the run stops.

    In a preset that `scores_keypoints`, the backbone only helps to make the shortlist.
    """
    device, own, lacking = choices.device, is_own(choices.backbone), {}
    if device == "cuda":
        torch_device(device, 1)
    tuned, matcher = read_models(choices.tuned_folders), choices.matcher
    if MATCHER in tuned:
        _require_base(tuned[MATCHER], "matcher", getattr(matcher, "name", matcher or "auto"))
        _require_descriptor(tuned[MATCHER], tuned.get(DESCRIPTOR))
        matcher = matcher or tuned[MATCHER].card["base"]

    def if_it_loads(name: str) -> Any:
        try:
            if name not in lacking:
                cache.remembered("checks", _built, model := open_backbone(name, device))
                return model
        except WeightsUnavailable as error:
            lacking[name] = str(error)
        return None

    is_function = callable(choices.backbone)
    named = "embeddings" if own else OWN_FUNCTION if is_function else os.fspath(choices.backbone)
    backbone: Any = None
    if BACKBONE in tuned:
        _require_base(tuned[BACKBONE], "backbone", named)
        backbone, named = open_tuned(tuned[BACKBONE], device), "tuned"
    elif is_function:
        backbone = OwnBackbone(choices.backbone)
    elif named == "auto":
        backbone = if_it_loads(MIEWID) or if_it_loads(dinov2.NAME)
    elif named != "vlad" and not own:
        backbone = open_backbone(named, device)

    segmenter = estimator = None
    if choices.mask in SEGMENTERS:
        segmenter = open_segmenter(choices.mask, choices.prompt, "best", device)
    elif choices.mask == "auto":
        is_it = backbone and backbone.name == dinov2.NAME
        estimator = backbone if is_it else if_it_loads(dinov2.NAME)

    if backbone and backbone.framing.get("part") is not None and not estimator:
        log.warning(
            "The tuned backbone knows one part of the body, which only --mask auto can find. It is "
            "now shown whole animals, and will do worse."
        )

    contender = None
    if named == "auto" and scores_keypoints and estimator and estimator is not backbone:
        # DINOv2's embedding comes free with the foreground. On a GPU, another costs little.
        backbone, contender = (backbone, None) if estimator.on_gpu else (estimator, backbone)

    models = Models(
        backbone,
        own,
        estimator,
        segmenter,
        choices.mask != "none",
        choices.enhance,
        *_descriptors(tuned, device),
        tuned,
        matcher,
        device,
        contender,
    )
    if lacking:
        log.warning(
            " ".join(lacking.values())
            + f" For now the backbone is {models.backbone_name}." * (named == "auto")
            + " An animal with no mask is taken to be in the centre."
            * (choices.mask == "auto" and not estimator)
        )
    return models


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


def _require_base(model: TunedModel, option: str, name: Any) -> None:
    if name not in ("auto", base := model.entry("base", str)):
        raise InputError(
            f"{model.folder} was tuned from {base}, and cannot serve --{option} {name}. "
            f"Leave out --{option}, or tune that one."
        )
    if not model.entry("improved", bool):
        log.info(f"{model.folder} did no better than {base} when trained, so it is the same.")
