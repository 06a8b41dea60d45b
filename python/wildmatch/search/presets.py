"""The presets. Each is only its list of stages."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from wildmatch.messages import log
from wildmatch.models.devices import has_gpu
from wildmatch.models.matcher import Matcher
from wildmatch.models.resolving import Models
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.search.stages.alignment import Alignment
from wildmatch.search.stages.base import FirstStage, ScoringOptions, Stage
from wildmatch.search.stages.glue import Glue
from wildmatch.search.stages.poses import BestPart, Coarse
from wildmatch.search.stages.published import Cosine, MatcherScore, WildFusion
from wildmatch.search.stages.support import Support

PRESETS: dict[str, tuple[Any, ...]] = {
    "fast": (Support(),),
    "accurate": (Support(), BestPart(best=250), Coarse(best=80), Alignment(best=10), Glue()),
    "global": (Cosine(),),
    "wildmatch": (MatcherScore(),),
    "wildfusion": (WildFusion(),),
}


def scores_keypoints(preset: str) -> bool:
    """Whether it starts from our support score, as `auto` does."""
    return preset == "auto" or (preset in PRESETS and PRESETS[preset][0].local)


@dataclass(frozen=True)
class Cascade:
    """A preset's stages, with the models that they run."""

    name: str
    models: Models
    options: ScoringOptions
    is_auto: bool = False  # Then the later stages must show a gain on the gallery.

    @staticmethod
    def of(preset: str, models: Models, options: ScoringOptions) -> "Cascade":
        if preset != "auto":
            return Cascade(preset, models, options)
        if isinstance(models.matcher, Matcher):
            return Cascade("wildmatch", models, options)
        return Cascade("accurate", models, options, is_auto=True)

    @cached_property
    def first(self) -> FirstStage:
        return PRESETS[self.name][0].using(self.models, self.options)

    @property
    def has_later(self) -> bool:
        return len(PRESETS[self.name]) > 1

    @cached_property
    def wants_a_gain(self) -> bool:
        """On a GPU the later stages are cheap, so they need only lose nothing."""
        return self.is_auto and not has_gpu(self.models.device)

    @cached_property
    def later(self) -> tuple[Stage, ...]:
        """Asking for them may fetch weights."""
        stages = []
        for stage in PRESETS[self.name][1:]:
            if isinstance(stage, Glue) and self.wants_a_gain and not self.models.matcher:
                continue  # On a CPU, weighing it takes longer than all of `fast`.
            try:
                stages.append(stage.using(self.models, self.options))
            except WeightsUnavailable as error:
                if self.models.matcher or not self.is_auto:
                    raise
                log.warning(f"{error} For now the cascade runs without its {stage.name}.")
        return tuple(filter(None, stages))
