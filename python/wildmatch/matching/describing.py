"""Resolving the settings into models, and describing photos with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wildmatch.data.images import Animal
from wildmatch.features.extraction import Extraction, Extractor
from wildmatch.matching.settings import Settings
from wildmatch.messages import Stopwatch, log
from wildmatch.models import dinov2
from wildmatch.models.sift import Sift
from wildmatch.models.tuned import TunedDescriptor
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.ops.backends import Backend, choose_backend


@dataclass
class Describer:
    settings: Settings
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def __post_init__(self) -> None:
        settings = self.settings
        self.backend: Backend = choose_backend(settings.backend, settings.threads)
        if settings.device == "cuda":
            from wildmatch.models.devices import torch_device

            torch_device(settings.device, self.backend.threads)
        self.weights = {Sift.name: 1.0}  # Of each extractor's score in the sum.
        self.extractors: list[Extractor] = [Sift()]
        self._hashes: dict[str, str] = {}
        if settings.tuned is not None:
            self._use_tuned(TunedDescriptor(Path(settings.tuned), settings.device))
        self._dinov2 = None
        if settings.backbone != "vlad" or settings.mask == "auto":
            try:
                self._dinov2 = dinov2.Dinov2(settings.device, self.backend.threads)
            except WeightsUnavailable as error:
                self._do_without_weights(error)

    def _use_tuned(self, tuned: TunedDescriptor) -> None:
        self.weights, self._hashes = tuned.weights, {tuned.name: tuned.fingerprint}
        self.extractors = [one for one in (*self.extractors, tuned) if one.name in tuned.weights]
        if tuned.name not in tuned.weights:
            log.info(
                f"{self.settings.tuned} did no better than SIFT when trained, so SIFT is used."
            )

    def _do_without_weights(self, error: WeightsUnavailable) -> None:
        if self.settings.backbone == dinov2.NAME:
            raise error
        self._dinov2 = None
        log.warning(
            f"{error} Without it the shortlist is VLAD alone, and an animal with no mask is taken "
            "to be in the centre, which is less accurate."
        )

    @property
    def backbone(self) -> str:
        return dinov2.NAME if self._dinov2 and self.settings.backbone != "vlad" else "vlad"

    def describe(self, animals: Sequence[Animal], extractors: Sequence[Extractor]) -> Extraction:
        settings = self.settings
        with self.stopwatch.stage("reading"):
            extraction = Extraction(animals, settings.mask, self.backend.threads, settings.strict)
        if self._dinov2:
            with self.stopwatch.stage("foreground"):
                try:
                    extraction.run_backbone(self._dinov2, embed=self.backbone == dinov2.NAME)
                except WeightsUnavailable as error:
                    self._do_without_weights(error)
        with self.stopwatch.stage("features"):
            for extractor in extractors:
                extraction.run_extractor(extractor)
        return extraction

    def resolved(self) -> dict[str, Any]:
        """What each `auto` became."""
        mask = self.settings.mask
        return {
            "backbone": self.backbone,
            "foreground": mask if mask != "auto" else dinov2.NAME if self._dinov2 else "centre",
            "weights": self.weights,
            "backend": self.backend.name,
            "threads": self.backend.threads,
        }

    def model_hashes(self) -> dict[str, str]:
        return self._hashes | ({dinov2.NAME: self._dinov2.sha256} if self._dinov2 else {})
