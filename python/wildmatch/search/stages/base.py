"""What a stage is. A preset is one first stage, and any number of later ones."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from wildmatch.features.extractors import Extractor
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.models.resolving import Models
from wildmatch.options import Plan
from wildmatch.runs.ranking import Ranking
from wildmatch.search.calibration import Fit, Null
from wildmatch.search.labels import Labels
from wildmatch.search.shortlist import Shortlists

_CLEAR, _NOISE = 15, 1  # Times the next individual's score, and what is added to that.


@dataclass(frozen=True)
class Validation:
    """Gallery photos as queries, matched against other encounters."""

    rows: np.ndarray
    queries: FeatureSet
    lists: Shortlists
    labels: Labels

    def truth(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.labels.truth(self.rows, candidates)

    def take(self, queries: np.ndarray) -> "Validation":
        asked, lists = self.queries.take(queries), self.lists.of_queries(queries)
        return Validation(self.rows[queries], asked, lists, self.labels)

    def with_impostors(self, count: int) -> "Validation":
        """With only so many of each query's wrong candidates, drawn at random."""
        candidates = self.lists.candidates
        right, wrong = self.truth(candidates)
        draw = np.random.default_rng(0).random(candidates.shape) - wrong
        is_kept = right | (wrong & (draw.argsort(axis=1).argsort(axis=1) < count))
        return replace(
            self, lists=replace(self.lists, candidates=np.where(is_kept, candidates, -1))
        )


class _AnyStage:
    """A frozen dataclass, whose fields make the key of all that is cached for it."""

    def using(self, models: Models, plan: Plan) -> Self | None:
        """With the models that it runs, or None if the plan leaves it out."""
        return self

    @property
    def matchers(self) -> Mapping[str, Mapping[str, str]]:
        """For run.json: by the name of each, the hashes of its files."""
        return {}

    @property
    def extractors(self) -> Sequence[Extractor]:
        """What it computes on a gallery photo. A saved index holds their results."""
        return ()


class Stage(_AnyStage, ABC):
    """A closer look at the best candidates so far. It counts as far as it helps on the gallery."""

    name: ClassVar[str]
    best: int  # How many candidates it wants.
    usual_weight: ClassVar[float] = 1  # Its weight is searched for around this.
    cautious_weight: ClassVar[float] = 0.7  # For a gallery that cannot show what it is worth.

    def choose(self, store: FeatureStore, trial: Validation) -> Any:
        """What it must find out about the gallery first, as JSON can hold it."""
        return None

    def given(self, choice: Any) -> "Stage | None":
        """With what it chose, or None if it cannot run. A small gallery gives no choice."""
        return self

    @abstractmethod
    def score(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists, ranking: Ranking
    ) -> np.ndarray:
        """(queries, best) scores from 0 up, for the first columns of `ranking`."""


class FirstStage(_AnyStage, ABC):
    """It scores the whole shortlist, and says what its scores mean."""

    local: ClassVar[bool] = False  # Whether keypoints make its shortlist, beside the backbone.
    ranks_without_a_fit: ClassVar[bool] = True

    @abstractmethod
    def rank(
        self,
        store: FeatureStore,
        queries: FeatureSet,
        lists: Shortlists,
        fits: Mapping[int, Fit | None],
    ) -> list[Ranking]:
        """A ranking of the first k candidates, for each k of `fits`."""

    @abstractmethod
    def evidence(self, ranking: Ranking, lists: Shortlists, fit: Fit) -> np.ndarray:
        """The scores, in the same order, on a scale that compares between queries."""

    @abstractmethod
    def score_for(
        self, evidence: np.ndarray, ranking: Ranking, lists: Shortlists, fit: Fit
    ) -> np.ndarray:
        """The scores that would give each query of the ranking this evidence."""

    @abstractmethod
    def validation_size(self, pairs_a_query: int) -> int:
        """How many gallery photos it can afford to try."""

    @abstractmethod
    def validate(self, store: FeatureStore, on: Validation, plan: Plan) -> tuple[Fit, Ranking]:
        """What it needs in order to rank, and its ranking of those photos."""

    @abstractmethod
    def calibrated(self, fit: Fit, on: Validation, ranking: Ranking, method: str) -> Fit: ...

    def shipped_null(self, fit: Fit) -> Null | None:
        """How wrong candidates usually score, where that is known beforehand."""
        return None


def stages_given(stages: Sequence[Stage], choices: Mapping[str, Any]) -> list[Stage]:
    """Those that can run, each with what it chose."""
    return list(filter(None, (stage.given(choices.get(stage.name)) for stage in stages)))


def best_pairs(ranking: Ranking, lists: Shortlists, best: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of the first candidates are worth a look, and the query's best angle for each.

    None is where the query's answer is clear already.
    """
    is_open = ranking.score.any(axis=1) & ~ranking.is_clear(lists.groups, _CLEAR, _NOISE)
    wanted = (ranking.candidates[:, :best] >= 0) & is_open[:, None]
    angles = np.zeros(wanted.shape, int) if ranking.angles is None else ranking.angles[:, :best]
    return wanted, angles
