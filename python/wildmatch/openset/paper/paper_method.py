"""The open-set paper's method: cluster the queries by thresholds, and then name each cluster."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.openset.answers import PairAnswers
from wildmatch.openset.method import KNOWN, NEW, UNCERTAIN, Assignments, Count, Identification
from wildmatch.openset.paper.clustering import cluster_and_attach
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.similarities import ScoredBatch
from wildmatch.ops.backends import Backend


@dataclass(frozen=True, eq=False)
class PaperMethod:
    scored: ScoredBatch
    thresholds: Thresholds
    backend: Backend
    seed: int

    def identify(self, answers: PairAnswers) -> Identification:
        assert not len(answers), "A run that has answers uses the other method."
        who = pd.Series(self.scored.similarities.individuals)
        individuals = pd.factorize(who.where(who >= 0))[0]
        similarities = replace(self.scored.similarities, individuals=individuals)
        found = cluster_and_attach(similarities, self.thresholds, self.backend, self.seed)
        candidates = np.where(found.status == KNOWN, found.label, self._best_matches(individuals))
        return Identification(found, candidates, _count(found), scores=found.probability)

    def details(self) -> dict[str, Any]:
        return {"method": "paper", "thresholds": asdict(self.thresholds), "chosen_by": "config"}

    def _best_matches(self, individuals: np.ndarray) -> np.ndarray | int:
        """Per query, the individual of its best candidate that has a name, or -1."""
        if self.scored.ranking is None:
            return -1
        ranked = np.append(individuals, -1)[self.scored.ranking.candidates]
        return ranked[np.arange(len(ranked)), (ranked >= 0).argmax(axis=1)]


def _count(found: Assignments) -> Count:
    """One animal for each name."""
    known, new, uncertain = (
        len(np.unique(found.label[found.status == status])) for status in (KNOWN, NEW, UNCERTAIN)
    )
    return Count(np.array([known + new + uncertain]), np.array([new + uncertain]), uncertain)
