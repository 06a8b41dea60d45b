"""`wildmatch.finetune_backbone`: tune a global model on a gallery's labels."""

from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.loading import Data, as_photos
from wildmatch.messages import log
from wildmatch.models.backbone_names import open_backbone
from wildmatch.models.backbones import Backbone
from wildmatch.models.devices import torch_device
from wildmatch.models.dinov2 import Dinov2
from wildmatch.models.registry import MIEWID
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.search.options import Options
from wildmatch.search.setup import Setup
from wildmatch.training import arguments
from wildmatch.training.gallery import read_gallery
from wildmatch.training.holdout import validation_queries

LOSSES = ("arcface", "sphereface2")
_STAND_IN = "timm:resnet18.a1_in1k"
_BATCH, _BATCH_ON_CPU = 32, 16  # Where photos are dear, more steps learn more from them.
_MOST_PHOTOS, _MOST_PER_INDIVIDUAL = 50_000, 1000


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
    out, settings = Path(out), arguments.settings_of(options, "tuned")
    _check(loss, foreground_mix, settings)
    for name, value in {"minutes": minutes, "rate": rate or 1}.items():
        arguments.require_positive(name, value)
    for name, count, least in (("steps", steps, 1), ("side", side, 32), ("batch", batch, 2)):
        require_whole_number(name, least if count is None else count, least)
    arguments.check_model_folder(out, force, settings)
    photos = as_photos(data)
    base = _base(settings)
    if side and isinstance(base, Dinov2):
        raise InputError(f"The head on {base.name} has pictures of one size. Leave out --side.")
    settings = replace(settings, backbone="vlad")
    gallery = read_gallery(photos, Setup.of(settings), _MOST_PHOTOS, _MOST_PER_INDIVIDUAL)
    held = gallery.held_out()
    queries = validation_queries(gallery.individuals, gallery.encounters, held)

    from wildmatch.training import token_trainer
    from wildmatch.training.backbone_trainer import BackboneOptions, BackboneTask, default_rate
    from wildmatch.training.loop import finetune

    kind: Any = token_trainer.TokenTask if isinstance(base, Dinov2) else BackboneTask
    if isinstance(base, Dinov2):
        rate, batch = rate or token_trainer.RATE, batch or token_trainer.BATCH
    batch = int(batch or (_BATCH if base.on_gpu else _BATCH_ON_CPU))
    asked = BackboneOptions(
        loss, rate or default_rate(base), batch, foreground_mix, steps, side, close_up
    )
    device = torch_device(settings.device, gallery.backend.threads)
    task = kind(gallery, held, queries, device, base, asked)
    return finetune(task, out, minutes, {"base": base.sha256, **asked._asdict()})


def _check(loss: str, mix: float | None, settings: Options) -> None:
    if loss not in LOSSES:
        raise InputError(f"There is no loss {loss!r}. Use one of: {', '.join(LOSSES)}.")
    if mix is not None and not (isinstance(mix, Real) and 0 <= mix <= 1):
        raise InputError(f"--foreground-mix must be a share from 0 to 1, not {mix!r}.")
    if mix and settings.mask == "none":
        raise InputError("--foreground-mix needs the animal's outline. Leave out --mask none.")


def _base(settings: Options) -> Backbone:
    name = str(settings.backbone)
    if name == "auto":
        try:
            return open_backbone(MIEWID, settings.device)
        except WeightsUnavailable as error:
            log.warning(f"{error} For now {(name := _STAND_IN)} is tuned.")
    base = None if name == "vlad" else open_backbone(name, settings.device)
    if base is None or base.name.startswith("tuned:"):
        raise InputError(
            f"--backbone {name} cannot be tuned. Name miewid, a MegaDescriptor, a DINOv2, or a "
            f"timm model, as in {_STAND_IN}."
        )
    return base
