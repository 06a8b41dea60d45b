"""What run.json says of how a run was made."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wildmatch.features.store import FeatureStore
from wildmatch.models.resolving import Models
from wildmatch.models.tuned import DESCRIPTOR
from wildmatch.options import MACHINE, MODELS, SCORING, SEARCH, Plan, option_names
from wildmatch.version import __version__


def run_record(
    command: str,
    plan: Plan,
    models: Models,
    store: FeatureStore,
    roots: Mapping[str, Path],
    hashes: Mapping[str, str] = {},
    **settings: Any,
) -> dict[str, Any]:
    """`hashes` are of further models, and `settings` are the command's own."""
    if DESCRIPTOR in models.tuned:
        roots = {**roots, "tuned": models.tuned[DESCRIPTOR].folder}
    used = plan.recorded(option_names(SEARCH, MODELS, SCORING, MACHINE)) | {
        "backbone": models.backbone_name,
        "foreground": models.estimator.name if models.estimator else plan.mask,
        "weights": models.weights,
        "backend": store.backend.name,
        "threads": store.backend.threads,
    }
    return {
        "command": command,
        "version": __version__,
        "settings": used | settings,
        "plan": plan.to_json(),
        "instruction_set": store.backend.instruction_set,
        "models": {**models.hashes, **hashes},
        "roots": {name: str(root.absolute()) for name, root in roots.items()},
        "seconds": store.stopwatch.rounded(),
        "extracted": {name: n for name, n in store.cache.computed.items() if name != "scores"},
    }
