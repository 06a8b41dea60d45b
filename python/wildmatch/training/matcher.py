"""`wildmatch.finetune_matcher`: tune LightGlue or LoMa on a gallery's labels."""

import time
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.data.loading import Data
from wildmatch.errors import InputError, require_whole_number
from wildmatch.features.descriptions import descriptions
from wildmatch.messages import counted, log
from wildmatch.models.glue_matcher import Recipe
from wildmatch.models.tuned import MATCHER, write_model
from wildmatch.training import jobs
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.gallery import TrainingGallery, read_gallery
from wildmatch.training.holdout import askable, open_set_holdout
from wildmatch.training.triplets import (
    MOST_PHOTOS,
    PHOTOS_PER_INDIVIDUAL,
    Triplets,
    partners_of,
    training_triplets,
)

_K = 100
_MOST_QUERIES = {"cpu": 100, "cuda": 1000}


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
    `tuned` for the mining. A run that was killed resumes when it is started again.
    """
    out, settings = Path(out), jobs.settings_of(options, "matcher", "tuned")
    given = {"steps": steps, "layers": layers, "keypoints": keypoints, "batch": batch, "rate": rate}
    _check(minutes, given := {name: value for name, value in given.items() if value is not None})
    jobs.check_model_folder(out, force)
    photos, describer = jobs.opened(data, settings)
    if MATCHER in describer.tuned or not isinstance(settings.matcher or "", str):
        raise InputError("Only aliked, disk and loma can be tuned, from their published weights.")
    matcher = describer.matcher(str(settings.matcher or "aliked"), Recipe())
    gallery = read_gallery(photos, describer, MOST_PHOTOS, PHOTOS_PER_INDIVIDUAL)
    held = open_set_holdout(gallery.individuals, gallery.sightings, gallery.species, settings.seed)

    from wildmatch.models.devices import torch_device
    from wildmatch.plots import plot_losses
    from wildmatch.training import guard, matcher_lesson

    device = torch_device(settings.device, describer.backend.threads)
    training, held_out = _triplets(gallery, held, describer.weights, _MOST_QUERIES[device.type])
    contents = gallery.features.content.tolist()
    described = descriptions(gallery.extraction, matcher, contents, prepare=False)
    syllabus = matcher_lesson.Syllabus(
        matcher, lambda row: described(contents[row]), gallery, training, held_out, device
    )
    minutes_used, started = None if steps else minutes, time.monotonic()
    job = {"gallery": gallery.digest(), "models": describer.hashes, "seed": settings.seed}
    checkpoint = Checkpoint(out, job | given | {"minutes": minutes_used})
    if checkpoint.resume():
        course = guard.Course(**checkpoint.notes)
    else:
        before, plan = syllabus.ranks(), matcher_lesson.SIZES[0]._asdict() | given
        if not steps:
            plan = matcher_lesson.plan(syllabus, started + 60 * minutes, time.monotonic() - started)
        course = guard.Course(plan, {"0": before.tolist()}, time.monotonic() - started)
    size = matcher_lesson.Size(*(course.plan[name] for name in matcher_lesson.Size._fields))
    log.info(
        f"Tuning {counted(size.layers, 'layer')} on {counted(len(training.anchors), 'anchor')}, "
        f"for {counted(course.plan['steps'], 'step')} of {counted(size.batch, 'triplet')}."
    )
    lesson = matcher_lesson.MatcherLesson(syllabus, size)
    individuals = gallery.individuals[held_out.anchors]
    best = guard.train(lesson, course, individuals, checkpoint, settings.seed)

    plot_losses(course.losses, [course.plan["steps"]], out / "loss.png")
    known = gallery.is_trained_on(held)[held_out.anchors]
    card = {
        "base": matcher.name,
        "improved": bool(best),
        "features": matcher.extractor_sha256,
        "layers": size.layers,
        "data": jobs.about_data(photos.source, gallery, held) | {"anchors": len(training.anchors)},
        "settings": jobs.about_settings(describer)
        | {"minutes": minutes_used, "device": device.type, **course.plan},
        "validation": guard.evidence(course.ranks, course.kept, known),
        "seconds": round(course.seconds, 1),
    }
    card = write_model(out, MATCHER, best, gallery.features.content[~held & bool(best)], card)
    checkpoint.discard()
    return card


def _check(minutes: float, given: dict[str, Any]) -> None:
    jobs.require_positive("minutes", minutes)
    jobs.require_positive("rate", given.get("rate", 1))
    for name in given.keys() - {"rate"}:
        require_whole_number(name, given[name], 1)
    if given.get("layers", 1) > 9:
        raise InputError(f"The matchers have 9 layers, not {given['layers']}. Lower --layers.")
    if given and "steps" not in given:
        raise InputError(f"--minutes chooses --{next(iter(given))} by itself. Add --steps.")


def _triplets(
    gallery: TrainingGallery, held: np.ndarray, weights: dict[str, float], most_queries: int
) -> tuple[Triplets, Triplets]:
    """To train on, and to judge by. Both name rows of the whole gallery."""
    found = training_triplets(gallery.take(~held), weights, _K)
    rows = np.append(np.flatnonzero(~held), -1)
    training = replace(
        found,
        **{name: rows[getattr(found, name)] for name in ("anchors", "positives", "negatives")},
    )
    queries = askable(gallery.individuals, gallery.sightings, held)
    queries = np.sort(np.random.default_rng(gallery.seed).permutation(queries)[:most_queries])
    held_out = partners_of(gallery, queries, weights, _K)
    if not len(held_out.anchors):
        raise InputError(
            "No held-out photo has a match in another encounter, so training could not be checked. "
            "Add individuals that were seen twice from the same side."
        )
    return training, held_out
