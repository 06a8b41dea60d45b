"""`wildmatch.finetune_descriptor`: learn a coat descriptor from a gallery's labels."""

import math
import time
from collections.abc import Sequence
from importlib.metadata import version
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.data.loading import Data, as_photos
from wildmatch.data.own_embeddings import with_embeddings
from wildmatch.errors import InputError, require_whole_number
from wildmatch.matching.describing import Describer
from wildmatch.matching.settings import Settings
from wildmatch.models.tuned import CARD, TRAINED_ON, WEIGHTS, write_model
from wildmatch.storage import require_writable
from wildmatch.training.checkpoints import CHECKPOINT, Checkpoint
from wildmatch.training.gallery import read_gallery
from wildmatch.training.holdout import hold_out
from wildmatch.training.validation import validate


def finetune_descriptor(
    data: Data,
    out: str | PathLike[str],
    *,
    minutes: float = 15,
    steps: Sequence[int] | None = None,
    force: bool = False,
    backbone: str = "auto",
    mask: str = "auto",
    prompt: str = "animal",
    enhance: str | None = None,
    strict: bool = False,
    backend: str = "auto",
    device: str = "auto",
    threads: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Write a model for `match(tuned=out)`, and return its card. Queries are never read.

    `minutes` becomes a count of steps for each round, which the card keeps. Pass those as `steps`
    to repeat a run. A run that was killed resumes when it is started again.
    """
    out = Path(out)
    _check(out, minutes, steps, force)
    settings = Settings(
        backbone=backbone,
        mask=mask,
        prompt=prompt,
        enhance=enhance,
        strict=strict,
        backend=backend,
        device=device,
        threads=threads,
        seed=seed,
    )
    photos, describer = with_embeddings([as_photos(data)], backbone)[0], Describer(settings)
    gallery = read_gallery(photos, describer)
    started = time.monotonic() - describer.stopwatch.seconds["views"]

    from wildmatch.models.devices import torch_device
    from wildmatch.report.plots import plot_losses
    from wildmatch.training.rounds import Rounds

    holdout = hold_out(gallery.individuals, gallery.sightings, seed)
    steps = None if steps is None else [int(count) for count in steps]
    job = {"gallery": gallery.digest(), "minutes": minutes, "steps": steps, "seed": int(seed)}
    checkpoint, chosen = Checkpoint(out, job), torch_device(device, describer.backend.threads)
    seconds = 60 * minutes - (time.monotonic() - started)
    rounds = Rounds(gallery.take(~holdout.held), chosen, checkpoint, seconds, steps)
    earlier_seconds = rounds.history.seconds
    rounds.run()
    weights, validation = validate(gallery, holdout, rounds.describer())

    history, resolved = rounds.history, describer.resolved()
    plot_losses(history.losses, history.steps, out / "loss.png")
    card = {
        "version": version("wildmatch"),
        "weights": weights,
        "data": {
            "source": Path(photos.source).name,
            "sha256": job["gallery"],
            "photos": len(gallery),
            "individuals": len(set(gallery.individuals)),
            "held_out_photos": int(holdout.held.sum()),
            "pairs": history.pairs,
        },
        "settings": {
            "minutes": None if steps else minutes,
            "steps": history.steps,
            "seed": job["seed"],
            "enhance": enhance,
            "device": chosen.type,
            "bfloat16": rounds.trainer.bfloat16,
            **{name: resolved[name] for name in ("backbone", "foreground", "threads")},
        },
        "validation": validation,
        "seconds": round(earlier_seconds + time.monotonic() - started, 1),
    }
    tensors = {name: t.cpu().numpy() for name, t in rounds.trainer.net.state_dict().items()}
    tensors[TRAINED_ON] = gallery.features.content[~holdout.held]
    card = write_model(out, tensors, card)
    checkpoint.discard()
    return card


def _check(out: Path, minutes: float, steps: Sequence[int] | None, force: bool) -> None:
    if not isinstance(minutes, Real) or not 0 < minutes < math.inf:
        raise InputError(f"minutes must be a number above 0, not {minutes!r}.")
    for count in [] if steps is None else list(steps) or [None]:
        require_whole_number("Each count of steps", count, 1)
    require_writable(out)
    unfinished = (out / CHECKPOINT).exists() and not (out / CARD).exists()
    if not (force or unfinished) and any((out / name).exists() for name in (CARD, WEIGHTS)):
        raise InputError(f"{out} holds a model already. Choose another --out, or add --force.")
