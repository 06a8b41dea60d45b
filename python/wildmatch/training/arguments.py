"""Checking the arguments that every kind of training takes."""

import math
from numbers import Real
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.models.tuned import CARD, WEIGHTS
from wildmatch.search.options import Options
from wildmatch.storage import check_output, in_the_way, require_no_input, require_writable
from wildmatch.training.checkpoints import CHECKPOINT

_OPTIONS = "backbone mask prompt enhance strict backend device threads seed"
_SIGNS = {
    CARD: b'"tuned model"',
    WEIGHTS: b'"wildmatch"',
    CHECKPOINT: b'"wildmatch"',
}


def settings_of(options: dict[str, Any], *others: str) -> Options:
    """Those options of `match` that mean something here."""
    return Options.of(options, [*_OPTIONS.split(), *others])


def require_positive(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")


def check_model_folder(out: Path, force: bool, settings: Options) -> None:
    """`force` replaces a model of ours, unless this training starts from it."""
    require_writable(out)
    require_no_input(out, [settings.backbone, *settings.tuned_folders])
    for name, sign in _SIGNS.items():
        check_output(out / name, sign, force=True)
    unfinished = (out / CHECKPOINT).exists() and not (out / CARD).exists()
    if (out / "loss.png").exists() and not (unfinished or (out / CARD).exists()):
        raise in_the_way(out / "loss.png")
    if not (force or unfinished) and any((out / name).exists() for name in (CARD, WEIGHTS)):
        raise InputError(f"{out} holds a model already. Choose another --out, or add --force.")
