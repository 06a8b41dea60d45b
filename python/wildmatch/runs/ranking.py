"""Each query's candidates in order, and one answer for all the photos of an encounter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED
from wildmatch.io.photos import Photos, column


@dataclass(frozen=True)
class Ranking:
    """All arrays are (queries, k), best first."""

    candidates: np.ndarray  # Rows of the gallery; -1 for none.
    score: np.ndarray
    branches: dict[str, np.ndarray]  # What the score was made from, and the shortlist's cosine.
    probability: np.ndarray | None = None
    angles: np.ndarray | None = None  # Which of the query's angles fitted the candidate best.
    # Where queries helped each other: the query by way of which a candidate scored, or else -1.
    through: np.ndarray | None = None

    def sorted(self) -> "Ranking":
        """By the score. Ties keep their order."""
        key = np.where(self.candidates >= 0, -self.score, np.inf)
        order = np.argsort(key, axis=1, kind="stable")
        return self._mapped(lambda values: np.take_along_axis(values, order, axis=1))

    def of_queries(self, rows: np.ndarray) -> "Ranking":
        return self._mapped(lambda values: values[rows])

    def raised(self, candidates: np.ndarray, score: np.ndarray, through: np.ndarray) -> "Ranking":
        """With these better scores, which are (queries, n). A new candidate displaces the last."""
        width = self.score.shape[1]
        wide = self._mapped(lambda values: np.pad(values, [(0, 0), (0, candidates.shape[1])]))
        wide = replace(wide, probability=None, through=np.full_like(wide.candidates, -1))
        assert wide.through is not None
        wide.candidates[:, width:] = -1
        for place, photos in enumerate(candidates.T):
            rows = np.flatnonzero(photos >= 0)
            is_listed = self.candidates[rows] == photos[rows, None]
            at = rows, np.where(is_listed.any(axis=1), is_listed.argmax(axis=1), width + place)
            wide.candidates[at], wide.through[at] = photos[rows], through[rows, place]
            wide.score[at] = np.maximum(wide.score[at], score[rows, place])
        return wide.sorted()._mapped(lambda values: values[:, :width])

    def _mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Ranking":
        branches = {name: change(scores) for name, scores in self.branches.items()}
        optional = self.probability, self.angles, self.through
        rest = (None if one is None else change(one) for one in optional)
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
            whole([one.through_rows(rows) for rows, one in parts], -1, -1),
        )

    def through_rows(self, rows: np.ndarray) -> np.ndarray | None:
        """`through`, for queries that are these rows of a larger table."""
        return None if self.through is None else np.append(rows, -1).astype(np.int32)[self.through]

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


def query_encounters(queries: Photos, strict: bool = True) -> pd.Series:
    """The name of each photo's pool. It is the photo's own id where nothing can be pooled."""
    names, table = column(queries, "encounter"), queries.table
    named = ~names.str.casefold().isin(UNLABELLED)
    if strict and not named.any():
        raise InputError(
            f"--by encounter needs to know the queries' encounters, and {queries.source} has none. "
            "Add a column `encounter`, or name it with --column encounter=NAME."
        )
    if column(queries, "dataset").nunique() > 1:
        names = table["dataset"] + "/" + names
    # With two animals in one frame, nothing says which of them the other frames show.
    crowded = table["path"].duplicated(keep=False).groupby(names).transform("any")
    return names.where(named & ~crowded, table["id"])


def pooled(pairs: pd.DataFrame) -> pd.DataFrame:
    """From rows of matches.csv with an `encounter` and `animal`, to each encounter's best animals.

    An individual's score is the root of the summed squares of its best score in each photo. So two
    flanks add up, and yet one good frame outweighs a burst of poor ones.
    """
    pairs = pairs.assign(order=pd.factorize(pairs["encounter"])[0])
    per_photo = pairs.drop_duplicates(["query_id", "animal"]).sort_values(
        "score", ascending=False, kind="stable"
    )
    keys = [per_photo["order"], per_photo["animal"]]
    total = np.sqrt((per_photo["score"].clip(lower=0) ** 2).groupby(keys).transform("sum"))
    best = per_photo.assign(score=total).drop_duplicates(["order", "animal"])
    best = best.sort_values(["order", "score"], ascending=[True, False], kind="stable")
    best["rank"] = best.groupby("order").cumcount() + 1
    first = ["encounter", "rank", "identity", "score", "probability"]
    rest = ["query", "candidate", "query_id", "candidate_id", "confirmed"]
    return best.filter([*first, *rest]).reset_index(drop=True)


def pooled_metrics(answers: pd.DataFrame, queries: pd.DataFrame) -> dict[str, float]:
    """Over the encounters whose labelled photos agree. Here top-5 counts individuals."""
    labelled = queries[queries["animal"] >= 0].drop_duplicates(["encounter", "animal"])
    truth = labelled.drop_duplicates("encounter", keep=False).set_index("encounter")["animal"]
    if truth.empty:
        return {}
    hits = answers[answers["animal"] == answers["encounter"].map(truth)]
    shares = {f"top{n}": float((hits["rank"] <= n).sum() / len(truth)) for n in (1, 5)}
    return {**shares, "encounters": len(truth)}
