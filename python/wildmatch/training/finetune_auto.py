"""`wildmatch.finetune`: learn whatever pays on this gallery, within the time allowed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import Photos
from wildmatch.keys import key_of
from wildmatch.models import dinov2
from wildmatch.models.tuned import BACKBONE, CHOICE, CHOICE_FORMAT, DESCRIPTOR, MATCHER
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.options import OF_DESCRIBING
from wildmatch.storage import read_json, require_writable, write_json
from wildmatch.training.finetune_model import (
    finetune_backbone,
    finetune_descriptor,
    finetune_matcher,
    require_positive,
)
from wildmatch.training.gallery import Pipeline, settings_of
from wildmatch.training.model_folder import check_model_folder

_DESCRIPTOR_MINUTES, _DESCRIPTOR_SHARE = 12, 0.55  # It gets the larger of the two.
_LEAST_MINUTES = 3  # For a further model.
_TRAINING_SHARE = 0.6  # Of its time. The rest goes to trying it in the whole pipeline.
_WORTH_TRYING = 0.03  # The share of held-out photos that a further model could put right.

_Outcome = tuple[bool, str]  # Whether a model is kept, and why.


def finetune(
    data: Data,
    out: str | PathLike[str],
    *,
    minutes: float = 25,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write models for `match(tuned=out)`. Returns which were `kept`, and the `reasons`.

    The descriptor comes first. With the time that is left, a backbone is tried if the shortlist
    loses animals, and a matcher if the first stage ranks them too low. The options are those of
    `finetune_descriptor`. A run that was killed resumes when it is started again.
    """
    out, settings, photos = Path(out), settings_of(options), as_photos(data)
    require_positive("minutes", minutes)
    require_writable(out)
    asked = key_of([photos.table.to_numpy(), minutes, settings.recorded(OF_DESCRIBING)]).digest
    kind, version = CHOICE_FORMAT
    record: Any = {"kind": kind, "format": version, "asked": asked, "finished": False}
    record |= {"kept": [], "reasons": {}, "minutes": 0}
    if (out / CHOICE).exists():
        earlier = read_json(out / CHOICE, kind, version)
        if earlier.get("finished") and not force:
            raise InputError(f"{out} holds models already. Choose another --out, or add --force.")
        record = earlier if earlier.get("asked") == asked and not earlier["finished"] else record
    else:
        for folder in (out, *(out / name for name in _STEPS)):
            check_model_folder(folder, force, [settings.backbone])

    for name, step in _STEPS.items():
        if name in record["reasons"]:
            continue
        write_json(out / CHOICE, record)
        left, started = minutes - record["minutes"], time.monotonic()
        trial = _Trial(photos, out / name, [out / one for one in record["kept"]], options)
        if name != DESCRIPTOR and left < _LEAST_MINUTES:
            is_kept, reason = False, "There was no time left for it."
        else:
            is_kept, reason = step(trial, left)
        record["kept"] += [name] * is_kept
        record["reasons"][name] = reason
        record["minutes"] += round((time.monotonic() - started) / 60, 1)
    write_json(out / CHOICE, record := record | {"finished": True})
    return record


@dataclass
class _Trial:
    """One more model, beside those that are `kept`."""

    photos: Photos
    out: Path
    kept: list[Path]
    options: dict[str, Any]

    def pipeline(self, *more: Path) -> Pipeline:
        return Pipeline(self.photos, [*self.kept, *more], self.options)

    def train(self, function: Callable[..., Any], minutes: float, **more: Any) -> dict[str, Any]:
        return function(self.photos, self.out, minutes=minutes, force=True, **self.options | more)


def _descriptor(trial: _Trial, minutes: float) -> _Outcome:
    own = min(minutes, max(_DESCRIPTOR_MINUTES, _DESCRIPTOR_SHARE * minutes))
    card = trial.train(finetune_descriptor, own if minutes - own >= _LEAST_MINUTES else minutes)
    before, after = (card["validation"][f"top1_{when}"] for when in ("before", "after"))
    return card["weights"][LEARNED] > 0, f"Held-out top-1 went from {before:.1%} to {after:.1%}."


def _backbone(trial: _Trial, minutes: float) -> _Outcome:
    pipeline = trial.pipeline()
    before = pipeline.recall()
    if pipeline.recall(whole_gallery=True) - before < _WORTH_TRYING:
        return False, "The shortlist loses few animals as it is."
    if trial.options.get("backbone", "auto") not in ("auto", dinov2.NAME):
        return False, "Only DINOv2's is tried, and --backbone names another."
    try:
        own = _TRAINING_SHARE * minutes / 2
        card = trial.train(finetune_backbone, own, backbone=dinov2.NAME, tuned=trial.kept)
    except InputError as error:
        return False, str(error)
    after = trial.pipeline(trial.out).recall() if card["improved"] else before
    return bool(after > before), f"The shortlist's recall went from {before:.1%} to {after:.1%}."


def _matcher(trial: _Trial, minutes: float) -> _Outcome:
    if not trial.pipeline().later_stages_could_help():
        return False, "Few held-out photos have their animal just below the top."
    try:
        card = trial.train(finetune_matcher, _TRAINING_SHARE * minutes, tuned=trial.kept)
    except InputError as error:
        return False, str(error)
    if not card["improved"]:
        return False, "It did no better than the published one."
    if not (top1 := trial.pipeline(trial.out).top1_with(MATCHER)):
        return False, "It did better than the published one, but added nothing to the other stages."
    before, after = top1
    return True, f"With it, the later stages took held-out top-1 from {before:.1%} to {after:.1%}."


_STEPS = {DESCRIPTOR: _descriptor, BACKBONE: _backbone, MATCHER: _matcher}
