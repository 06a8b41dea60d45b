"""`finetune_descriptor`, `finetune_matcher` and `finetune_backbone`, which each train one model.

Each checks its arguments and reads the gallery, and only then imports its trainer, and torch.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import Photos
from wildmatch.io.rebasing import followed_by
from wildmatch.messages import log
from wildmatch.models.backbones import Backbone
from wildmatch.models.devices import torch_device
from wildmatch.models.dinov2 import Dinov2
from wildmatch.models.published_matchers import GlueMatcher, Recipe
from wildmatch.models.registry import MIEWID
from wildmatch.models.resolving import open_backbone, open_models, tuned_folders
from wildmatch.models.tuned import DESCRIPTOR, MATCHER, read_models
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.method import KNOWN, NEW
from wildmatch.search.planning import choose_plan
from wildmatch.training.gallery import read_gallery, settings_of
from wildmatch.training.model_folder import check_model_folder
from wildmatch.training.triplets import MOST_PHOTOS, PHOTOS_PER_INDIVIDUAL, split_triplets

LOSSES = ("arcface", "sphereface2")
_STAND_IN = "timm:resnet18.a1_in1k"
_MOST_MATCHER_QUERIES = {"cpu": 200, "cuda": 1000}
# The most photos in all, and of one individual. For the descriptor, each takes about 1.5 MB.
_DESCRIPTOR_PHOTOS, _BACKBONE_PHOTOS = (2000, 30), (50_000, 1000)


class LinkedPhotos(NamedTuple):
    """A gallery, some of whose names are only what the matching found."""

    photos: Photos


def finetune_descriptor(
    data: Data | IdentifyResult | LinkedPhotos,
    out: str | PathLike[str],
    *,
    minutes: float = 15,
    steps: Sequence[int] | None = None,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a model for `match(tuned=out)`, and return its card. Queries are never read.

    Given a result of `identify`, it learns from its gallery and from the links that it found.

    `minutes` becomes a count of steps for each round, which the card keeps. Pass those as `steps`
    to repeat a run. A run that was killed resumes when it is started again. The options are
    `backbone`, `mask`, `prompt`, `enhance`, `strict`, `backend`, `device`, `threads` and `seed`.
    """
    out, settings = Path(out), settings_of(options)
    require_positive("minutes", minutes)
    for count in [] if steps is None else list(steps) or [0]:
        require_whole_number("Each count of steps", count, 1)
    check_model_folder(out, force, [settings.backbone, *tuned_folders(settings.tuned)])
    source = _as_gallery(data) if isinstance(data, IdentifyResult) else data
    photos = source.photos if isinstance(source, LinkedPhotos) else source
    gallery = read_gallery(photos, choose_plan(settings), *_DESCRIPTOR_PHOTOS)
    holdout = gallery.hold_out(open_set=False)
    if isinstance(source, LinkedPhotos):  # SIFT found these links, so it is right on all of them.
        holdout = replace(holdout, warped=True)

    from wildmatch.training.descriptor_trainer import DescriptorTask
    from wildmatch.training.loop import train

    steps = None if steps is None else [int(count) for count in steps]
    device = torch_device(settings.device, gallery.backend.threads)
    task = DescriptorTask(gallery, holdout, device, steps)
    return train(task, out, minutes, {"steps": steps})


def _as_gallery(result: IdentifyResult) -> LinkedPhotos:
    """Its gallery, and its queries under the names that it gave them.

    Any names of their own are dropped. A wrong name does little harm, since a pair is trained on
    only if its marks match.
    """
    answers, table = result.to_frame(), result.queries.table
    names = np.where(answers["status"].isin([KNOWN, NEW]), answers["identity"], "")
    table = table.drop(columns=["split", "confirmed"], errors="ignore").assign(identity=names)
    linked, gallery = replace(result.queries, table=table.astype(object)), result.gallery
    gallery = replace(gallery, table=gallery.table.drop(columns="split", errors="ignore"))
    return LinkedPhotos(followed_by(gallery, linked) if len(gallery) else linked)


def finetune_matcher(
    data: Data,
    out: str | PathLike[str],
    *,
    minutes: float = 25,
    steps: int | None = None,
    layers: int | None = None,
    keypoints: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a model for `match(tuned=out)`, and return its card. Queries are never read.

    `minutes` becomes the five settings after it, which the card keeps. With `steps`, the other four
    are the paper's unless given. The options are those of `finetune_descriptor`, `matcher`, and
    `tuned` for a learned descriptor, whose keypoints LightGlue then learns to match. A run that was
    killed resumes when it is started again.
    """
    out, settings = Path(out), settings_of(options, "matcher", "tuned")
    given = {"steps": steps, "layers": layers, "keypoints": keypoints, "batch": batch, "rate": rate}
    given = {name: value for name, value in given.items() if value is not None}
    _check_matcher(minutes, given)
    check_model_folder(out, force, [settings.backbone, *tuned_folders(settings.tuned)])
    is_published = isinstance(settings.matcher or "", str)
    if not is_published or MATCHER in read_models(tuned_folders(settings.tuned)):
        raise InputError("Only aliked, disk and loma can be tuned, from their published weights.")
    matcher = open_models(plan := choose_plan(settings)).open_matcher(Recipe())
    gallery = read_gallery(data, plan, MOST_PHOTOS, PHOTOS_PER_INDIVIDUAL)
    holdout = gallery.hold_out(open_set=True)

    from wildmatch.training.loop import train
    from wildmatch.training.matcher_trainer import MatcherTask

    device = torch_device(settings.device, gallery.backend.threads)
    training, validation = split_triplets(gallery, holdout, _MOST_MATCHER_QUERIES[device.type])
    holdout = replace(holdout, queries=validation.anchors)
    descriptor = None
    if LEARNED in gallery.models.weights and isinstance(matcher, GlueMatcher):
        matcher.read_with(descriptor := gallery.models.tuned[DESCRIPTOR])
    task = MatcherTask(gallery, holdout, device, matcher, descriptor, training, validation, given)
    return train(task, out, minutes, {"models": gallery.models.hashes | matcher.hashes, **given})


def _check_matcher(minutes: float, given: dict[str, Any]) -> None:
    require_positive("minutes", minutes)
    require_positive("rate", given.get("rate", 1))
    for name in given.keys() - {"rate"}:
        require_whole_number(name, given[name], 1)
    if given.get("layers", 1) > 9:
        raise InputError(f"The matchers have 9 layers, not {given['layers']}. Lower --layers.")
    if given and "steps" not in given:
        raise InputError(f"--minutes chooses --{next(iter(given))} by itself. Add --steps.")


def finetune_backbone(
    data: Data,
    out: str | PathLike[str],
    *,
    loss: str = "arcface",
    foreground_mix: float | None = None,
    minutes: float = 25,
    steps: int | None = None,
    side: int | None = None,
    close_up: bool | None = None,
    batch: int | None = None,
    rate: float | None = None,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a model for `match(tuned=out)`, and return its card. Queries are never read.

    `minutes` becomes a `side` and a count of `steps`, which the card keeps. The options are those
    of `finetune_descriptor`, and `tuned` for a descriptor whose held-out photos it should spare. A
    run that was killed resumes when it is started again.
    """
    out, settings = Path(out), settings_of(options, "tuned")
    _check_backbone(loss, foreground_mix, settings.mask)
    require_positive("minutes", minutes)
    require_positive("rate", 1 if rate is None else rate)
    for name, count, least in (("steps", steps, 1), ("side", side, 32), ("batch", batch, 2)):
        require_whole_number(name, least if count is None else count, least)
    check_model_folder(out, force, [settings.backbone, *tuned_folders(settings.tuned)])
    photos = as_photos(data)
    base = _open_base(str(settings.backbone), settings.device)
    if side and isinstance(base, Dinov2):
        raise InputError(f"The head on {base.name} has pictures of one size. Leave out --side.")
    settings = replace(settings, backbone="vlad")
    gallery = read_gallery(photos, choose_plan(settings), *_BACKBONE_PHOTOS)
    holdout = gallery.hold_out(open_set=True)

    from wildmatch.training.backbone_trainer import BackboneOptions, BackboneTask
    from wildmatch.training.loop import train
    from wildmatch.training.token_trainer import TokenTask

    kind: Any = TokenTask if isinstance(base, Dinov2) else BackboneTask
    rate, batch = rate or kind.default_rate(base), int(batch or kind.default_batch(base))
    asked = BackboneOptions(loss, rate, batch, foreground_mix, steps, side, close_up)
    task = kind(
        gallery, holdout, torch_device(settings.device, gallery.backend.threads), base, asked
    )
    return train(task, out, minutes, {"base": base.sha256, **asked._asdict()})


def _check_backbone(loss: str, mix: float | None, mask: str) -> None:
    if loss not in LOSSES:
        raise InputError(f"There is no loss {loss!r}. Use one of: {', '.join(LOSSES)}.")
    if mix is not None and not (isinstance(mix, Real) and 0 <= mix <= 1):
        raise InputError(f"--foreground-mix must be a share from 0 to 1, not {mix!r}.")
    if mix and mask == "none":
        raise InputError("--foreground-mix needs the animal's outline. Leave out --mask none.")


def _open_base(name: str, device: str) -> Backbone:
    if name == "auto":
        try:
            return open_backbone(MIEWID, device)
        except WeightsUnavailable as error:
            log.warning(f"{error} For now {(name := _STAND_IN)} is tuned.")
    base = None if name == "vlad" else open_backbone(name, device)
    if base is None or base.name.startswith("tuned:"):
        raise InputError(
            f"--backbone {name} cannot be tuned. Name miewid, a MegaDescriptor, a DINOv2, or a "
            f"timm model, as in {_STAND_IN}."
        )
    return base


def require_positive(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")
