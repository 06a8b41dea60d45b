"""The presets. Each is only its list of stages."""

from typing import Any

from wildmatch.messages import log
from wildmatch.models.resolving import Models
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.options import Plan
from wildmatch.search.stages.alignment import Alignment
from wildmatch.search.stages.base import FirstStage, Stage
from wildmatch.search.stages.glue import Glue
from wildmatch.search.stages.papers import Cosine, MatcherScore, WildFusion
from wildmatch.search.stages.poses import BestPart, Coarse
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


def open_stages(plan: Plan, models: Models) -> tuple[FirstStage, tuple[Stage, ...]]:
    """The plan's first stage and its later ones, with their models. This may fetch weights."""
    first, *others = PRESETS[plan.preset]
    later = []
    for stage in (one for one in others if one.name in plan.stages):
        try:
            later.append(stage.using(models, plan))
        except WeightsUnavailable as error:
            if plan.matcher or not plan.is_automatic:
                raise
            log.warning(f"{error} For now the cascade runs without its {stage.name}.")
    return first.using(models, plan), tuple(filter(None, later))
