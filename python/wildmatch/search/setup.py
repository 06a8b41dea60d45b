"""What one command works with: its options, the models that they resolve to, and its store."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wildmatch.cache import Cache
from wildmatch.features.describe import find_animals
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.io.photos import Photos, animals
from wildmatch.models.resolving import ModelChoices, Models, resolve
from wildmatch.models.tuned import DESCRIPTOR
from wildmatch.ops.backends import choose_backend
from wildmatch.search.options import Options
from wildmatch.search.presets import scores_keypoints
from wildmatch.version import __version__


@dataclass(frozen=True)
class Setup:
    options: Options
    models: Models
    store: FeatureStore

    @staticmethod
    def of(options: Options, saved: Path | None = None) -> "Setup":
        """`saved` is a further folder of cached results, as a saved index holds."""
        backend = choose_backend(options.backend, options.threads)
        cache = Cache.on_disk(backend, saved)
        models = resolve(options.part(ModelChoices), cache, scores_keypoints(options.preset))
        return Setup(options, models, FeatureStore(cache, cache, options.strict))

    def find_animals(self, *tables: Photos) -> FeatureSet:
        """Its `rows` count through the tables, end to end."""
        return find_animals(self.store, self.models, [a for one in tables for a in animals(one)])

    def resolved(self) -> dict[str, Any]:
        """What each `auto` became."""
        models, mask = self.models, self.options.mask
        return {
            "backbone": models.backbone_name,
            "foreground": models.estimator.name
            if models.estimator
            else mask.replace("auto", "centre"),
            "weights": models.weights,
            "backend": self.store.backend.name,
            "threads": self.store.backend.threads,
        }

    def record(
        self,
        command: str,
        roots: Mapping[str, Path],
        hashes: Mapping[str, str] = {},
        **resolved: Any,
    ) -> dict[str, Any]:
        """What every run.json holds."""
        if DESCRIPTOR in self.models.tuned:
            roots = {**roots, "tuned": self.models.tuned[DESCRIPTOR].folder}
        computed = self.store.cache.computed
        return {
            "command": command,
            "version": __version__,
            "settings": self.options.recorded() | self.resolved() | resolved,
            "options": self.options.recorded(),
            "instruction_set": self.store.backend.instruction_set,
            "models": {**self.models.hashes, **hashes},
            "roots": {name: str(root.absolute()) for name, root in roots.items()},
            "seconds": self.store.stopwatch.rounded(),
            "extracted": {name: count for name, count in computed.items() if name != "scores"},
        }
