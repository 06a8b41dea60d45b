"""A ranking of gallery photos for each query, and the run folder that stores it."""

import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.data.loading import Data, as_photos
from wildmatch.data.tables import write_table
from wildmatch.errors import InputError
from wildmatch.matching.metrics import Outcomes, outcomes
from wildmatch.matching.runs import read_run, writing_run
from wildmatch.matching.shortlist import Exclusion
from wildmatch.storage import write_json, writing

ROW_COLUMNS = ["path", "id", "identity"]


@dataclass(frozen=True)
class Ranking:
    """All arrays are (queries, k), best first."""

    candidates: np.ndarray  # Rows of the gallery; -1 for none.
    score: np.ndarray
    branches: dict[str, np.ndarray]  # What the score was made from, and the shortlist's cosine.


@dataclass(frozen=True, eq=False)
class MatchResult:
    """What `wildmatch.match` found. `queries` and `gallery` have `path`, `id` and `identity`."""

    queries: pd.DataFrame = field(repr=False)
    gallery: pd.DataFrame = field(repr=False)
    skipped: pd.DataFrame = field(repr=False)  # `path`, `reason` and `id`
    record: dict[str, Any]  # What run.json holds.
    _ranking: Ranking = field(repr=False)
    _exclusion: Exclusion | None = field(repr=False)

    @property
    def candidates(self) -> np.ndarray:
        """(queries, k) rows of `gallery`, best first, with -1 for none."""
        return self._ranking.candidates

    @property
    def scores(self) -> np.ndarray:
        """(queries, k), beside `candidates`."""
        return self._ranking.score

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Empty unless some query is labelled with an individual of the gallery."""
        metrics = self._outcomes.metrics()
        if metrics:
            metrics["intervals"] = self._outcomes.intervals()
            metrics["by_gallery_photos"] = self._outcomes.by_gallery_photos()
        return metrics

    @cached_property
    def _outcomes(self) -> Outcomes:
        identities = (side["identity"].to_numpy(object) for side in (self.queries, self.gallery))
        return outcomes(self.candidates, next(identities), next(identities), self._exclusion)

    def to_frame(self, top: int | None = None) -> pd.DataFrame:
        """Each query's best candidates, one to a row, as in matches.csv."""
        query, place = np.nonzero(self.candidates[:, : top or self.record["settings"]["top"]] >= 0)
        queries = self.queries.iloc[query]
        candidates = self.gallery.iloc[self.candidates[query, place]]
        return pd.DataFrame(
            {
                "query": queries["path"].to_numpy(),
                "rank": place + 1,
                "candidate": candidates["path"].to_numpy(),
                "identity": candidates["identity"].to_numpy(),
                "score": self.scores[query, place],
                "probability": np.nan,
                "query_id": queries["id"].to_numpy(),
                "candidate_id": candidates["id"].to_numpy(),
            }
        )

    def save(self, folder: str | PathLike[str], force: bool = False) -> None:
        """Write a run folder. An earlier run there is replaced only with `force`."""
        folder = Path(folder)
        arrays: dict[str, Any] = {"candidates": self.candidates, "score": self.scores}
        arrays |= {f"score_{name}": scores for name, scores in self._ranking.branches.items()}
        for side, rows in (("query", self.queries), ("gallery", self.gallery)):
            arrays |= {f"{side}_{name}": np.array(list(rows[name]), str) for name in ROW_COLUMNS}
        for name in self.skipped:
            arrays[f"skipped_{name}"] = np.array(list(self.skipped[name]), str)
        if self._exclusion:
            arrays["query_exclusion"] = self._exclusion.queries
            arrays["gallery_exclusion"] = self._exclusion.gallery

        with writing_run(folder, self.record, force):
            with writing(folder / "scores.npz") as temporary, temporary.open("wb") as file:
                np.savez(file, **arrays)
            write_table(folder / "matches.csv", self.to_frame())
            write_table(folder / "skipped.csv", self.skipped)
            if self.metrics:
                write_json(folder / "metrics.json", self.metrics)


def evaluate(run: str | PathLike[str], truth: Data | None = None) -> MatchResult:
    """Open a saved run. `truth` is a table that gives the queries' identities, by id or path."""
    result = _open(Path(run))
    if truth is None:
        return result
    photos = as_photos(truth)
    table, queries = photos.table, result.queries
    # An id that is only a row number may name another photo in another table.
    by_row = table.set_index(["path", "id"])["identity"].to_dict()
    by_path = table.drop_duplicates("path", keep=False).set_index("path")["identity"].to_dict()
    identities = [
        by_row.get((path, name), by_path.get(path, ""))
        for path, name in zip(queries["path"], queries["id"], strict=True)
    ]
    if not any(identities):
        raise InputError(
            f"{photos.source} names the individual of none of this run's queries. It needs `path` "
            f"and `identity`, with paths spelled as in the run, such as {queries['path'].iloc[0]}."
        )
    return replace(result, queries=queries.assign(identity=identities))


def _open(folder: Path) -> MatchResult:
    record = read_run(folder)
    if record.get("command") != "match":
        raise InputError(f"{folder} is not from `wildmatch match`. Name a run that is.")
    path = folder / "scores.npz"
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)

        def rows(side: str, names: list[str]) -> pd.DataFrame:
            return pd.DataFrame({name: arrays[f"{side}_{name}"] for name in names}, dtype=object)

        branches = {name[6:]: array for name, array in arrays.items() if name.startswith("score_")}
        exclusion = None
        if "query_exclusion" in arrays:
            exclusion = Exclusion(arrays["query_exclusion"], arrays["gallery_exclusion"])
        return MatchResult(
            rows("query", ROW_COLUMNS),
            rows("gallery", ROW_COLUMNS),
            rows("skipped", ["path", "reason", "id"]),
            record,
            Ranking(arrays["candidates"], arrays["score"], branches),
            exclusion,
        )
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is missing or damaged. Run `wildmatch match` again.") from None
