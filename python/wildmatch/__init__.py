"""Tell individual wild animals apart in photographs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wildmatch import ops
    from wildmatch.data.loading import load
    from wildmatch.data.photos import Photos
    from wildmatch.errors import InputError
    from wildmatch.matching.pipeline import match
    from wildmatch.matching.result import MatchResult, evaluate
    from wildmatch.matching.sweeping import sweep
    from wildmatch.training.descriptor import finetune_descriptor

__all__ = [
    "InputError",
    "MatchResult",
    "Photos",
    "evaluate",
    "finetune_descriptor",
    "load",
    "match",
    "ops",
    "sweep",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "InputError": "errors",
    "MatchResult": "matching.result",
    "Photos": "data.photos",
    "evaluate": "matching.result",
    "finetune_descriptor": "training.descriptor",
    "load": "data.loading",
    "match": "matching.pipeline",
    "sweep": "matching.sweeping",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "ops":
        return import_module("wildmatch.ops")
    if name in _HOMES:
        return getattr(import_module(f"wildmatch.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'wildmatch' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
