"""Each query's candidates in order, and the pairs that were barred from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Ranking:
    """All arrays are (queries, k), best first."""

    candidates: np.ndarray  # Rows of the gallery; -1 for none.
    score: np.ndarray
    branches: dict[str, np.ndarray]  # What the score was made from, and the shortlist's cosine.
    probability: np.ndarray | None = None
    angles: np.ndarray | None = None  # Which of the query's angles fitted the candidate best.

    def sorted(self) -> "Ranking":
        """By the score. Ties keep their order."""
        key = np.where(self.candidates >= 0, -self.score, np.inf)
        order = np.argsort(key, axis=1, kind="stable")
        return self._mapped(lambda values: np.take_along_axis(values, order, axis=1))

    def of_queries(self, rows: np.ndarray) -> "Ranking":
        return self._mapped(lambda values: values[rows])

    def _mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Ranking":
        branches = {name: change(scores) for name, scores in self.branches.items()}
        rest = (None if one is None else change(one) for one in (self.probability, self.angles))
        return Ranking(change(self.candidates), change(self.score), branches, *rest)

    @staticmethod
    def joined(parts: Sequence[tuple[np.ndarray, "Ranking"]], count: int) -> "Ranking":
        """Rankings of some rows each, as one of `count` queries. Other rows have no candidates."""
        rankings, shape = (
            [one for _, one in parts],
            (count, max(one.score.shape[1] for _, one in parts)),
        )

        def whole(arrays: Sequence[np.ndarray | None], fill: int = 0, lacking: float = 0) -> Any:
            kinds = [array.dtype for array in arrays if array is not None]
            result = np.full(shape, fill, kinds[0]) if kinds else None
            for (rows, one), array in zip(parts, arrays, strict=True):
                if result is not None:
                    result[rows, : one.score.shape[1]] = lacking if array is None else array
            return result

        names = dict.fromkeys(name for one in rankings for name in one.branches)
        return Ranking(
            whole([one.candidates for one in rankings], -1),
            whole([one.score for one in rankings]),
            {name: whole([one.branches.get(name) for one in rankings]) for name in names},
            whole([one.probability for one in rankings], lacking=np.nan),
            whole([one.angles for one in rankings]),
        )

    def best_per_group(self, groups: np.ndarray, count: int) -> np.ndarray:
        """(queries, count): the best score of each query's best groups, then zeros."""
        best = np.zeros((len(self.score), count), np.float32)
        for row, candidates, scores in zip(best, self.candidates, self.score, strict=True):
            first = np.sort(np.unique(groups[candidates[candidates >= 0]], return_index=True)[1])
            row[: len(first)] = scores[first[:count]]
        return best

    def is_clear(self, groups: np.ndarray, lead: float, noise: float) -> np.ndarray:
        """Per query, whether its best group scores over `lead` times the next, and `noise` more."""
        first, second = self.best_per_group(groups, 2).T
        return first > lead * second + noise


@dataclass(frozen=True)
class Exclusion:
    """A query may not be matched with a gallery photo that shares one of its labels."""

    queries: np.ndarray  # (queries, kinds of label)
    gallery: np.ndarray  # (gallery, kinds of label)

    def barred(self, query: int) -> np.ndarray:
        return (self.gallery == self.queries[query]).any(axis=1)
