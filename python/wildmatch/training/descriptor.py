"""`wildmatch.finetune_descriptor`: learn a coat descriptor from a gallery's labels."""

import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.data.loading import Data
from wildmatch.errors import require_whole_number
from wildmatch.models.tuned import DESCRIPTOR, write_model
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.training import jobs
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.gallery import read_gallery
from wildmatch.training.holdout import hold_out
from wildmatch.training.validation import validate

_MOST_PHOTOS, _MOST_PER_INDIVIDUAL = 2000, 30  # Each takes about 1.5 MB.


def finetune_descriptor(
    data: Data,
    out: str | PathLike[str],
    *,
    minutes: float = 15,
    steps: Sequence[int] | None = None,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a model for `match(tuned=out)`, and return its card. Queries are never read.

    `minutes` becomes a count of steps for each round, which the card keeps. Pass those as `steps`
    to repeat a run. A run that was killed resumes when it is started again. The options are
    `backbone`, `mask`, `prompt`, `enhance`, `strict`, `backend`, `device`, `threads` and `seed`.
    """
    out, settings = Path(out), jobs.settings_of(options)
    jobs.require_positive("minutes", minutes)
    for count in [] if steps is None else list(steps) or [0]:
        require_whole_number("Each count of steps", count, 1)
    jobs.check_model_folder(out, force)
    photos, describer = jobs.opened(data, settings)
    gallery = read_gallery(photos, describer, _MOST_PHOTOS, _MOST_PER_INDIVIDUAL)
    started, seed = time.monotonic(), settings.seed
    gallery = gallery.with_views()

    from wildmatch.models.devices import torch_device
    from wildmatch.plots import plot_losses
    from wildmatch.training.rounds import Rounds
    from wildmatch.training.states import arrays_of

    holdout = hold_out(gallery.individuals, gallery.sightings, seed)
    steps = None if steps is None else [int(count) for count in steps]
    job = {"gallery": gallery.digest(), "minutes": minutes, "steps": steps, "seed": int(seed)}
    checkpoint, chosen = (
        Checkpoint(out, job),
        torch_device(settings.device, describer.backend.threads),
    )
    seconds = 60 * minutes - (time.monotonic() - started)
    rounds = Rounds(gallery.take(~holdout.held), chosen, checkpoint, seconds, steps)
    earlier_seconds = rounds.history.seconds
    rounds.run()
    weights, validation = validate(gallery, holdout, rounds.describer())

    history = rounds.history
    plot_losses(history.losses, history.steps, out / "loss.png")
    card = {
        "weights": weights,
        "data": jobs.about_data(photos.source, gallery, holdout.held) | {"pairs": history.pairs},
        "settings": {
            "minutes": None if steps else minutes,
            "steps": history.steps,
            "device": chosen.type,
            "bfloat16": rounds.trainer.bfloat16,
            **jobs.about_settings(describer),
        },
        "validation": validation,
        "seconds": round(earlier_seconds + time.monotonic() - started, 1),
    }
    trained_on = gallery.features.content[~holdout.held & (weights[LEARNED] > 0)]
    card = write_model(out, DESCRIPTOR, arrays_of(rounds.trainer.net), trained_on, card)
    checkpoint.discard()
    return card
