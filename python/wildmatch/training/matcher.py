"""`wildmatch.finetune_matcher`: tune LightGlue or LoMa on a gallery's labels."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.loading import Data
from wildmatch.models.published_matchers import GlueMatcher, Recipe
from wildmatch.models.tuned import DESCRIPTOR, MATCHER, read_models
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.search.setup import Setup
from wildmatch.training import arguments
from wildmatch.training.gallery import TrainingGallery, read_gallery
from wildmatch.training.holdout import validation_queries
from wildmatch.training.triplets import (
    MOST_PHOTOS,
    PHOTOS_PER_INDIVIDUAL,
    Triplets,
    partners_of,
    training_triplets,
)

_K = 100
_MOST_QUERIES = {"cpu": 200, "cuda": 1000}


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
    out, settings = Path(out), arguments.settings_of(options, "matcher", "tuned")
    given = {"steps": steps, "layers": layers, "keypoints": keypoints, "batch": batch, "rate": rate}
    _check(minutes, given := {name: value for name, value in given.items() if value is not None})
    arguments.check_model_folder(out, force, settings)
    if MATCHER in read_models(settings.tuned_folders) or not isinstance(
        settings.matcher or "", str
    ):
        raise InputError("Only aliked, disk and loma can be tuned, from their published weights.")
    setup = Setup.of(settings)
    matcher = setup.models.open_matcher(Recipe())
    gallery = read_gallery(data, setup, MOST_PHOTOS, PHOTOS_PER_INDIVIDUAL)
    held = gallery.held_out()

    from wildmatch.models.devices import torch_device
    from wildmatch.training.loop import finetune
    from wildmatch.training.matcher_trainer import MatcherTask

    device = torch_device(settings.device, gallery.backend.threads)
    training, held_out = _triplets(gallery, held, _MOST_QUERIES[device.type])
    descriptor = None
    if LEARNED in setup.models.weights and isinstance(matcher, GlueMatcher):
        matcher.read_with(descriptor := setup.models.tuned[DESCRIPTOR])
    task = MatcherTask(
        gallery, held, held_out.anchors, device, matcher, descriptor, training, held_out, given
    )
    return finetune(task, out, minutes, {"models": setup.models.hashes | matcher.hashes, **given})


def _check(minutes: float, given: dict[str, Any]) -> None:
    arguments.require_positive("minutes", minutes)
    arguments.require_positive("rate", given.get("rate", 1))
    for name in given.keys() - {"rate"}:
        require_whole_number(name, given[name], 1)
    if given.get("layers", 1) > 9:
        raise InputError(f"The matchers have 9 layers, not {given['layers']}. Lower --layers.")
    if given and "steps" not in given:
        raise InputError(f"--minutes chooses --{next(iter(given))} by itself. Add --steps.")


def _triplets(
    gallery: TrainingGallery, held: np.ndarray, most_queries: int
) -> tuple[Triplets, Triplets]:
    """To train on, and to validate on. Both name rows of the whole gallery."""
    found = training_triplets(gallery.take(~held), _K)
    rows = np.append(np.flatnonzero(~held), -1)
    training = replace(
        found,
        **{name: rows[getattr(found, name)] for name in ("anchors", "positives", "negatives")},
    )
    queries = validation_queries(gallery.individuals, gallery.encounters, held)
    queries = np.sort(np.random.default_rng(gallery.seed).permutation(queries)[:most_queries])
    held_out = partners_of(gallery, queries, _K)
    if not len(held_out.anchors):
        raise InputError(
            "No held-out photo has a match in another encounter, so training could not be checked. "
            "Add individuals that were seen twice from the same side."
        )
    return training, held_out
