"""`wildmatch.finetune_descriptor`: learn a coat descriptor from a gallery's labels."""

import time
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.errors import require_whole_number
from wildmatch.io.loading import Data
from wildmatch.models.tuned import DESCRIPTOR
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.search.setup import Setup
from wildmatch.training import arguments
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.descriptor_validation import validate
from wildmatch.training.gallery import read_gallery
from wildmatch.training.holdout import hold_out
from wildmatch.training.self_taught import as_gallery

_MOST_PHOTOS, _MOST_PER_INDIVIDUAL = 2000, 30  # Each takes about 1.5 MB.


def finetune_descriptor(
    data: Data | IdentifyResult,
    out: str | PathLike[str],
    *,
    minutes: float = 15,
    steps: Sequence[int] | None = None,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a model for `match(tuned=out)`, and return its card. Queries are never read.

    Given a result of `identify`, it learns instead from the animals that were found there.

    `minutes` becomes a count of steps for each round, which the card keeps. Pass those as `steps`
    to repeat a run. A run that was killed resumes when it is started again. The options are
    `backbone`, `mask`, `prompt`, `enhance`, `strict`, `backend`, `device`, `threads` and `seed`.
    """
    out, settings = Path(out), arguments.settings_of(options)
    arguments.require_positive("minutes", minutes)
    for count in [] if steps is None else list(steps) or [0]:
        require_whole_number("Each count of steps", count, 1)
    arguments.check_model_folder(out, force, settings)
    data = as_gallery(data) if isinstance(data, IdentifyResult) else data
    gallery = read_gallery(data, Setup.of(settings), _MOST_PHOTOS, _MOST_PER_INDIVIDUAL)
    started, seed = time.monotonic(), settings.seed
    gallery = gallery.with_views()

    from wildmatch.models.devices import torch_device
    from wildmatch.training.descriptor_rounds import Rounds
    from wildmatch.training.saving import save_model
    from wildmatch.training.state_dicts import arrays_of

    holdout = hold_out(gallery.individuals, gallery.encounters, seed)
    steps = None if steps is None else [int(count) for count in steps]
    asked = {"gallery": gallery.digest(), "minutes": minutes, "steps": steps, "seed": int(seed)}
    checkpoint = Checkpoint(out, asked)
    device = torch_device(settings.device, gallery.backend.threads)
    seconds = 60 * minutes - (time.monotonic() - started)
    rounds = Rounds(gallery.take(~holdout.held), device, checkpoint, seconds, steps)
    earlier_seconds = rounds.history.seconds
    rounds.run()
    weights, validation = validate(gallery, holdout, rounds.describer())

    history = rounds.history
    card = {
        "weights": weights,
        "data": {"pairs": history.pairs},
        "settings": {
            "minutes": None if steps else minutes,
            "steps": history.steps,
            "device": device.type,
            "bfloat16": rounds.trainer.bfloat16,
        },
        "validation": validation,
        "seconds": round(earlier_seconds + time.monotonic() - started, 1),
    }
    tensors, improved = arrays_of(rounds.trainer.net), weights[LEARNED] > 0
    return save_model(
        checkpoint, DESCRIPTOR, tensors, card, gallery, holdout.held, improved, history.losses
    )
