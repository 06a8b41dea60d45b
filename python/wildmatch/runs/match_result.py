"""A ranking of gallery photos for each query, and the run folder that stores it."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, individuals, is_guess
from wildmatch.io.tables import write_table
from wildmatch.runs.folders import photo_hashes, read_photos, recorded_hashes, writing_run
from wildmatch.runs.metrics import Outcomes, outcomes, reliability
from wildmatch.runs.ranking import Exclusion, Ranking, pooled, pooled_metrics
from wildmatch.storage import write_json, writing

ROW_COLUMNS = ["path", "id", "identity"]
TRAINED_ON = "queries_trained_on"  # In run.json: their rows.
_POOLED_CANDIDATES = 50


@dataclass(frozen=True, eq=False)
class MatchResult:
    """What `wildmatch.match` found. `queries` and `gallery` have `path`, `id` and `identity`."""

    queries: pd.DataFrame = field(repr=False)
    gallery: pd.DataFrame = field(repr=False)
    skipped: pd.DataFrame = field(repr=False)  # `path`, `reason` and `id`
    record: dict[str, Any]  # What run.json holds.
    ranking: Ranking = field(repr=False)
    exclusion: Exclusion | None = field(repr=False)
    photos: dict[str, Photos] = field(repr=False)  # The "gallery" and "query" with all columns.
    # By side, the SHA-256 of each row's file when the result was made. Empty for a run of 0.1.
    hashes: dict[str, list[str]] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.hashes is None:
            object.__setattr__(self, "hashes", photo_hashes(self.photos))

    @property
    def candidates(self) -> np.ndarray:
        """(queries, k) rows of `gallery`, best first, with -1 for none."""
        return self.ranking.candidates

    @property
    def scores(self) -> np.ndarray:
        """(queries, k), beside `candidates`."""
        return self.ranking.score

    @property
    def probabilities(self) -> np.ndarray:
        """(queries, k): the chance that each pair is one individual; NaN if uncalibrated."""
        known = self.ranking.probability
        return np.full(self.scores.shape, np.nan, np.float32) if known is None else known

    @cached_property
    def encounters(self) -> pd.DataFrame | None:
        """With `by="encounter"`, each one's best individuals, as in encounters.csv."""
        if "encounter" not in self.queries:
            return None
        pairs = self.to_frame(_POOLED_CANDIDATES)
        of_query = self.queries.set_index("id")["encounter"]
        animal = self._animals_of(pairs["candidate_id"])
        return pooled(pairs.assign(encounter=pairs["query_id"].map(of_query), animal=animal))

    @cached_property
    def truth(self) -> pd.Series:
        """Each query's identity. A guess has none, nor has a photo that a model trained on."""
        trained = np.isin(np.arange(len(self.queries)), self.record.get(TRAINED_ON, []))
        return self.queries["identity"].where(
            ~(is_guess(self.photos["query"]).to_numpy() | trained), ""
        )

    @cached_property
    def individuals(self) -> list[np.ndarray]:
        """The `individuals` of the queries, and of the gallery."""
        asked = self.photos["query"]
        asked = replace(asked, table=asked.table.assign(identity=self.truth.to_numpy()))
        return np.split(individuals(asked, self.photos["gallery"]), [len(asked)])

    def _animals_of(self, ids: pd.Series) -> np.ndarray:
        """Of these gallery photos. One with no name is an animal of its own."""
        rows, known = pd.Index(self.gallery["id"]).get_indexer(ids), self.individuals[1]
        return np.where(known[rows] >= 0, known[rows], -1 - rows)

    def _reliability(self) -> tuple[float, np.ndarray] | None:
        """Of each labelled query's top match."""
        table = self.outcomes.table
        table = table[self.candidates[table.index, 0] >= 0]
        if self.ranking.probability is None or table.empty:
            return None
        return reliability(self.probabilities[table.index, 0], table["top1"].to_numpy())

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Empty unless some query is labelled with an individual of the gallery."""
        metrics = self.outcomes.metrics()
        if metrics:
            metrics["intervals"] = self.outcomes.intervals()
            metrics["by_gallery_photos"] = self.outcomes.by_gallery_photos()
            if found := self._reliability():
                metrics["calibration_error"] = found[0]
                metrics["reliability"] = [
                    {"probability": stated, "top1": share, "queries": int(count)}
                    for stated, share, count in found[1].T.tolist()
                ]
            if (answers := self.encounters) is not None:
                metrics["by_encounter"] = pooled_metrics(
                    answers.assign(animal=self._animals_of(answers["candidate_id"])),
                    self.queries.assign(animal=self.individuals[0]),
                )
        return metrics

    @cached_property
    def outcomes(self) -> Outcomes:
        of_query, of_gallery = self.individuals
        return outcomes(self.candidates, of_query, of_gallery, self.exclusion)

    @property
    def is_right(self) -> pd.Series:
        """By the row of each query that can be scored."""
        return self.outcomes.table["top1"]

    def to_frame(self, top: int | None = None) -> pd.DataFrame:
        """Each query's best candidates, one to a row, as in matches.csv."""
        query, place = np.nonzero(self.candidates[:, : top or self.record["settings"]["top"]] >= 0)
        queries = self.queries.iloc[query]
        candidates = self.gallery.iloc[self.candidates[query, place]]
        frame = pd.DataFrame(
            {
                "query": queries["path"].to_numpy(),
                "rank": place + 1,
                "candidate": candidates["path"].to_numpy(),
                "identity": candidates["identity"].to_numpy(),
                "score": self.scores[query, place],
                "probability": self.probabilities[query, place],
                "query_id": queries["id"].to_numpy(),
                "candidate_id": candidates["id"].to_numpy(),
            }
        )
        if (guesses := is_guess(self.photos["gallery"]).to_numpy()).any():
            frame["confirmed"] = np.where(guesses[self.candidates[query, place]], "no", "yes")
        if self.ranking.through is not None:
            frame["through"] = np.append(self.queries["id"], "")[self.ranking.through[query, place]]
        return frame

    def save(self, folder: str | PathLike[str], force: bool = False) -> None:
        """Write a run folder. An earlier run there is replaced only with `force`."""
        folder = Path(folder)
        with writing_run(folder, self.record, force, self.photos, self.hashes):
            self.write_scores(folder, {})
            if self.metrics:
                write_json(folder / "metrics.json", self.metrics)

    def write_scores(self, folder: Path, arrays: dict[str, Any]) -> None:
        arrays = arrays | {"candidates": self.candidates, "score": self.scores}
        arrays |= {f"score_{name}": scores for name, scores in self.ranking.branches.items()}
        for side, rows in (("query", self.queries), ("gallery", self.gallery)):
            arrays |= {f"{side}_{name}": np.array(list(rows[name]), str) for name in rows}
        for name in self.skipped:
            arrays[f"skipped_{name}"] = np.array(list(self.skipped[name]), str)
        if self.ranking.probability is not None:
            arrays["probability"] = self.ranking.probability
        if self.ranking.angles is not None and self.ranking.angles.any():
            arrays["angles"] = self.ranking.angles
        if self.ranking.through is not None:
            arrays["through"] = self.ranking.through
        if self.exclusion:
            arrays["query_exclusion"] = self.exclusion.queries
            arrays["gallery_exclusion"] = self.exclusion.gallery

        with writing(folder / "scores.npz") as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)
        write_table(folder / "matches.csv", self.to_frame())
        write_table(folder / "skipped.csv", self.skipped)
        if (answers := self.encounters) is not None:
            top = self.record["settings"]["top"]
            write_table(folder / "encounters.csv", answers[answers["rank"] <= top])


@contextmanager
def reading_scores(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    path = folder / "scores.npz"
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        yield arrays
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is missing or damaged. Make the run again.") from None


def open_matches(
    folder: Path, record: dict[str, Any], arrays: dict[str, np.ndarray]
) -> MatchResult:
    def rows(side: str, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame({name: arrays[f"{side}_{name}"] for name in names}, dtype=object)

    photos = {side: read_photos(folder, record, side) for side in ("gallery", "query")}
    for side, stored in photos.items():
        if list(map(str.strip, stored.table["id"])) != list(map(str.strip, arrays[f"{side}_id"])):
            raise InputError(f"{folder / side}-photos.csv has been changed. Make the run again.")
    branches = {name[6:]: array for name, array in arrays.items() if name.startswith("score_")}
    exclusion = None
    if "query_exclusion" in arrays:
        exclusion = Exclusion(arrays["query_exclusion"], arrays["gallery_exclusion"])
    return MatchResult(
        rows("query", ROW_COLUMNS + ["encounter"] * ("query_encounter" in arrays)),
        rows("gallery", ROW_COLUMNS),
        rows("skipped", ["path", "reason", "id"]),
        record,
        Ranking(
            arrays["candidates"],
            arrays["score"],
            branches,
            *map(arrays.get, ("probability", "angles", "through")),
        ),
        exclusion,
        photos,
        {side: hashes for side in photos if (hashes := recorded_hashes(folder, side))},
    )
