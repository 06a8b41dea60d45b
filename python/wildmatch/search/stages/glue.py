"""LightGlue, or another matcher, on the few candidates of a query whose answer is not yet clear."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.features.extractors import Extractor
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.models.matcher import KeypointMatcher, Matcher, Matches
from wildmatch.models.published_matchers import Recipe
from wildmatch.models.resolving import Models
from wildmatch.options import Plan
from wildmatch.runs.ranking import Ranking
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import Stage, best_pairs
from wildmatch.search.stages.matchers import Measure

RECIPE = Recipe(depth_power=1, thrifty=True)
# Of the best score. The published matcher is slow on a processor, and seldom lifts one from lower.
_CONTENDING_SHARE = 0.4


@dataclass(frozen=True)
class Glue(Stage):
    best: int = 0  # `--refine` sets it.
    measure: Any = None
    least_share: float = 0  # Of the best score, for a candidate to be looked at.
    name = "matcher"

    def using(self, models: Models, plan: Plan) -> "Glue | None":
        if not plan.refine:
            return None
        own = models.matcher if isinstance(models.matcher, Matcher) else None
        share = 0 if models.matcher or plan.for_gpu else _CONTENDING_SHARE
        return Glue(plan.refine, _Supported(own or models.open_matcher(RECIPE)), share)

    @property
    def matchers(self) -> Mapping[str, Mapping[str, str]]:
        return self.measure.hashes

    @property
    def extractors(self) -> Sequence[Extractor]:
        return self.measure.descriptions

    def score(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists, ranking: Ranking
    ) -> np.ndarray:
        wanted, angles = best_pairs(ranking, lists, self.best)
        candidates = ranking.candidates[:, : self.best]
        if self.least_share:
            wanted &= ranking.score[:, : self.best] >= self.least_share * ranking.score[:, :1]
            groups = lists.groups[candidates]
            wanted &= (wanted & (groups != groups[:, :1])).any(axis=1, keepdims=True)
        return self.measure.of_pairs(store, queries, angles, lists.photos, candidates, wanted)


@dataclass(frozen=True)
class _Supported(Measure):
    def __call__(self, query: Any, candidates: Sequence[Any]) -> ArrayLike:
        if isinstance(self.matcher, KeypointMatcher):
            return list(map(_support_of, self.matcher.match(query, candidates)))
        return np.maximum(self.matcher.score(query, candidates), 0)


def _support_of(matches: Matches) -> float:
    """The support score of a matcher's matches, with their confidence as distinctiveness."""
    kept = matches.confidence > 0.01
    here, there = matches.query[kept], matches.candidate[kept]
    weights = (matches.confidence * matches.weight)[kept]
    apart = np.square(here[:, None] - here).sum(axis=2)
    drift = np.square((there - here)[:, None] - (there - here)).sum(axis=2)
    agree = (apart >= 6**2) & (apart <= 120**2) & (drift <= 0.25**2 * apart + 16)
    return float(weights @ agree @ weights)
