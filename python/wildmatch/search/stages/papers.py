"""The papers' methods, each on the backbone's own shortlist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wildmatch.cache import Arrays
from wildmatch.errors import InputError
from wildmatch.features.extractors import Extractor
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.models.matcher import Matcher
from wildmatch.models.published_matchers import Recipe
from wildmatch.models.registry import MATCHERS
from wildmatch.models.resolving import Models
from wildmatch.options import Plan
from wildmatch.runs.ranking import Ranking
from wildmatch.search.calibration import Calibration, Fit, Null
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import FirstStage, Validation
from wildmatch.search.stages.matchers import Measure

_QUERIES, _QUERIES_FOR_A_MATCHER = 1000, 64  # To validate on.
_RIGHT_PER_QUERY, _WRONG_PER_QUERY = 3, 10
_ANGLE_STEP = 3  # Quarter turns, which LightGlue bears.
_STANDS_FOR = "pairs that it stands for"

_Truth = tuple[np.ndarray, np.ndarray]  # The right pairs, and the wrong ones.


@dataclass(frozen=True)
class Cosine(FirstStage):
    """The backbone alone. The other two add matchers to it."""

    measures: Mapping[str, Measure] = field(default_factory=dict)

    @property
    def matchers(self) -> Mapping[str, Mapping[str, str]]:
        return {name: one.hashes[name] for name, one in self.measures.items()}

    @property
    def extractors(self) -> Sequence[Extractor]:
        return [one for measure in self.measures.values() for one in measure.descriptions]

    def rank(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists, fits: Mapping[int, Any]
    ) -> list[Ranking]:
        branches = self._branches(store, queries, lists.first(max(fits)))
        cuts = ({name: scores[:, :k] for name, scores in branches.items()} for k in fits)
        return [
            lists.first(k).ranked(self._score(cut, fit), cut)
            for (k, fit), cut in zip(fits.items(), cuts, strict=True)
        ]

    def _branches(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists
    ) -> dict[str, np.ndarray]:
        steps = np.arange(0, len(queries.angles), _ANGLE_STEP)
        candidates = np.tile(lists.candidates, len(steps))
        angles = np.broadcast_to(steps.repeat(lists.width), candidates.shape)
        scores = {
            name: measure.of_pairs(
                store, queries, angles, lists.photos, candidates, candidates >= 0
            )
            .reshape(len(queries), len(steps), lists.width)
            .max(axis=1)
            for name, measure in self.measures.items()
        }
        return {"global": lists.cosines, **scores}

    def _score(self, branches: Arrays, fit: Fit) -> np.ndarray:
        return branches[next(iter(self.measures), "global")]

    def evidence(self, ranking: Ranking, lists: Shortlists, fit: Fit) -> np.ndarray:
        return _root(ranking.score)

    def score_for(
        self, evidence: np.ndarray, ranking: Ranking, lists: Shortlists, fit: Fit
    ) -> np.ndarray:
        return evidence * np.abs(evidence)

    def validation_size(self, pairs_a_query: int) -> int:
        return _QUERIES_FOR_A_MATCHER if self.measures else _QUERIES

    def validate(self, store: FeatureStore, on: Validation, plan: Plan) -> tuple[Fit, Ranking]:
        lists = on.lists
        right, wrong = (1.0 * side for side in on.truth(lists.candidates))
        if self.measures:  # A matcher can afford only a sample of the pairs.
            random = np.random.default_rng(plan.seed)
            right = _sample(right, _RIGHT_PER_QUERY, random)
            wrong = _sample(wrong, _WRONG_PER_QUERY, random)
            lists = replace(lists, candidates=np.where(right + wrong > 0, lists.candidates, -1))
        branches = self._branches(store, on.queries, lists)
        fit = self._fit_branches(branches, (right, wrong), plan)
        return fit, lists.ranked(self._score(branches, fit), {_STANDS_FOR: right + wrong})

    def _fit_branches(self, branches: Arrays, truth: _Truth, plan: Plan) -> Fit:
        return Fit()

    def calibrated(self, fit: Fit, on: Validation, ranking: Ranking, method: str) -> Fit:
        right, wrong = (
            side * ranking.branches[_STANDS_FOR] for side in on.truth(ranking.candidates)
        )
        return replace(fit, calibration=Calibration.fit(_root(ranking.score), right, wrong, method))


@dataclass(frozen=True)
class MatcherScore(Cosine):
    """WildMatch: one matcher on every candidate."""

    def using(self, models: Models, plan: Plan) -> "MatcherScore":
        own = models.matcher if isinstance(models.matcher, Matcher) else None
        matcher = own or models.open_matcher(Recipe())
        return MatcherScore({matcher.name: Measure(matcher)})


@dataclass(frozen=True)
class WildFusion(Cosine):
    """The mean of several branches, each calibrated by itself."""

    ranks_without_a_fit = False

    def using(self, models: Models, plan: Plan) -> "WildFusion":
        recipe, branches = Recipe(keypoints=256, square=True), parse_branches(plan.branches)
        branches.pop("global", None)
        return WildFusion(
            {n: _Count(models.open_matcher(recipe, n), t) for n, t in branches.items()}
        )

    def _score(self, branches: Arrays, fit: Fit) -> np.ndarray:
        chances = [curve(_root(branches[name])) for name, curve in fit.branches.items()]
        return np.mean(chances, axis=0).astype(np.float32)

    def _fit_branches(self, branches: Arrays, truth: _Truth, plan: Plan) -> Fit:
        curves = {}
        for name in parse_branches(plan.branches):
            curve = Calibration.fit(_root(branches[name]), *truth, plan.calibration)
            if not curve and (name == "global" or not truth[1].any()):
                raise InputError(
                    "--preset wildfusion calibrates its branches on the gallery, which needs "
                    "confirmed photos of three individuals or more that no tuned model was trained "
                    "on. Label them, or use --preset accurate."
                )
            # Wrong pairs may all count no match at all.
            curves[name] = curve or Calibration.shipped("defaults", Null(1, 0.5))
        return Fit(branches=curves)


@dataclass(frozen=True)
class _Count(Measure):
    matcher: Any
    least_confidence: float

    def __call__(self, query: Any, candidates: Sequence[Any]) -> list[int]:
        found = self.matcher.match(query, candidates)
        return [(one.confidence > self.least_confidence).sum() for one in found]


def parse_branches(text: str) -> dict[str, float]:
    """WildFusion's branches, each with the confidence above which a match is counted."""
    parts = [part.strip().partition(":") for part in text.split(",")]
    try:
        found = {name: float(threshold or 0.5) for name, _, threshold in parts}
        if found.keys() <= {"global", *MATCHERS} and all(0 <= t < 1 for t in found.values()):
            return found
    except ValueError:
        pass
    raise InputError(
        f"--branches cannot be {text!r}. It takes global and matchers, each with a "
        f"confidence from 0 to 1, as in {Plan.branches}."
    )


def _root(scores: np.ndarray) -> np.ndarray:
    return np.sign(scores) * np.sqrt(np.abs(scores))


def _sample(chosen: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """At most so many of each row, weighted to stand for them all."""
    draws = np.where(chosen > 0, random.random(chosen.shape), 2)
    kept = (draws.argsort(axis=1).argsort(axis=1) < most) & (chosen > 0)
    return kept * (chosen.sum(axis=1) / np.maximum(kept.sum(axis=1), 1))[:, None]
