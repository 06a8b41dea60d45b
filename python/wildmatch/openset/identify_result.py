"""The answers of `identify`, and the run folders that store these or a match."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import Photos, column, individuals, is_guess
from wildmatch.io.tables import write_table
from wildmatch.openset.accuracy import open_set_metrics
from wildmatch.openset.answers import AnswerTables, read_answers, rows_of_new
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.link_method import LinkMethod
from wildmatch.openset.method import KNOWN, NEW, STATUSES, UNCERTAIN, UNIDENTIFIABLE
from wildmatch.openset.odds import LinkModel
from wildmatch.openset.result_tables import (
    CONTRADICTION_COLUMNS,
    QUESTION_COLUMNS,
    SpeciesRun,
    run_methods,
)
from wildmatch.openset.species import species_of_queries
from wildmatch.runs.folders import CENSUS, QUESTIONS, read_run, writing_run
from wildmatch.runs.match_result import MatchResult, open_matches, reading_scores
from wildmatch.storage import write_json

SUBMISSIONS = ("animalclef2025", "animalclef2026")
_COLUMNS = ["identity", "status", "score", "species", "candidate", "probability"]
_EVIDENCE, _EVIDENCE_FORMAT = "evidence", 2


@dataclass(frozen=True, eq=False)
class IdentifyResult:
    """What `wildmatch.identify` found. `matches` has each query's candidates in the gallery.

    `census` and `questions` are as in census.json and questions.csv. `contradictions` has the
    answers that were set aside.
    """

    assignments: pd.DataFrame = field(repr=False)  # By query: `_COLUMNS`.
    matches: MatchResult = field(repr=False)
    census: dict[str, Any] = field(default_factory=dict)
    questions: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=QUESTION_COLUMNS), repr=False
    )
    contradictions: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=CONTRADICTION_COLUMNS), repr=False
    )
    accepted_answers: Sequence[Sequence[Any]] = field(default=(), repr=False)  # See `ResultTables`.
    # What `answered` runs again. It is empty if the result cannot take answers.
    species_runs: Sequence[SpeciesRun[LinkMethod]] = field(default=(), repr=False)

    @staticmethod
    def of(
        species: Sequence[SpeciesRun[Any]],
        matches: MatchResult,
        answers: pd.DataFrame,
        new: Sequence[str] = (),
    ) -> "IdentifyResult":
        """Runs each species' method. `answers` is from `read_answers`."""
        gallery, queries = matches.photos["gallery"], matches.photos["query"]
        found = run_methods(species, queries, gallery, answers, rows_of_new(new, queries))
        table = found.assignments.reindex(range(len(queries)))
        table = table.fillna({"status": UNIDENTIFIABLE, "identity": "", "probability": 0})
        table["species"] = table["species"].fillna(pd.Series(species_of_queries(gallery, queries)))
        best = with_candidates(table, matches)["candidate"]
        table["candidate"] = table["candidate"].fillna(
            best.where(table["status"] == UNIDENTIFIABLE, "")
        )
        table["score"] = table["score"].fillna(_own_scores(table, matches))
        takes_answers = all(isinstance(run.method, LinkMethod) for run in species)
        return IdentifyResult(
            name_new_clusters(table, gallery, queries),
            matches,
            found.census,
            found.questions,
            found.contradictions,
            found.accepted_answers,
            species if takes_answers else (),
        )

    @property
    def gallery(self) -> Photos:
        return self.matches.photos["gallery"]

    @property
    def queries(self) -> Photos:
        return self.matches.photos["query"]

    @property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        return self.matches.record

    def to_frame(self) -> pd.DataFrame:
        """One row per query, as in identities.csv."""
        rows, answers = self.matches.queries, self.assignments
        frame = answers[_COLUMNS[:3]].assign(query_id=rows["id"])
        frame.insert(0, "query", rows["path"])
        if answers["species"].nunique() > 1:
            frame["species"] = answers["species"]
        return frame.assign(candidate=answers["candidate"], probability=answers["probability"])

    def answered(self, answers: AnswerTables, new: Sequence[str] = ()) -> "IdentifyResult":
        """The result with these answers, in place of any earlier ones. No photo is read.

        `new` has the id of one query of each animal that is certain not to be in the gallery.
        """
        if not self.species_runs:
            raise InputError(
                "This run cannot take answers, since it used the paper's method, is an ensemble or "
                "is from another version. Run `wildmatch identify` again, with --answers."
            )
        table = read_answers(answers, self.queries, self.gallery)
        return self.of(self.species_runs, self.matches, table, new)

    def scored_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """(2, n) photos, through the queries and then the gallery, and how well each two match."""
        runs = self.species_runs
        return (
            np.hstack([run.rows[run.method.evidence.pairs] for run in runs]),
            np.concatenate([run.method.evidence.strengths for run in runs]),
        )

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """Per status, its `photos` and `individuals`."""
        of_status = (self._individuals[self.assignments["status"] == s] for s in STATUSES)
        return {
            status: {"photos": len(found), "individuals": len(set(found) - {-1})}
            for status, found in zip(STATUSES, of_status, strict=True)
        }

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Empty unless queries are labelled. With several species, the mean over them."""
        species = species_of_queries(self.gallery, self.queries)
        table = self._truth.assign(cluster=self.clusters, species=species)
        table = table.loc[self.is_right.index].assign(is_right=self.is_right)
        columns = ("truth", "cluster", "is_known", "is_right")
        each = {
            name: open_set_metrics(*(rows[key].to_numpy() for key in columns))
            for name, rows in table.groupby("species", sort=False)
        }
        if not each:
            return {}
        means = pd.DataFrame(each, dtype=float).mean(axis=1)
        metrics = {name: None if np.isnan(mean) else mean for name, mean in means.items()}
        return metrics | {"queries": len(table)} | ({"by_species": each} if len(each) > 1 else {})

    @cached_property
    def _truth(self) -> pd.DataFrame:
        """Each query's labelled individual, and whether the gallery has it."""
        labelled = self.queries.to_frame().assign(identity=self.matches.truth)
        everyone = individuals(self.gallery, replace(self.queries, table=labelled))
        known, truth = np.split(everyone, [len(self.gallery)])
        return pd.DataFrame({"truth": truth, "is_known": np.isin(truth, known)})

    @cached_property
    def is_right(self) -> pd.Series:
        """By the row of each labelled query. A new individual need only not be taken for known."""
        answers, truth = self.assignments, self.matches.truth
        has_its_name = answers["identity"] == truth
        right = has_its_name.where(self._truth["is_known"], answers["status"] != KNOWN)
        return right[truth != ""]

    @cached_property
    def _individuals(self) -> np.ndarray:
        """Per query, an integer for the animal that it was taken for, or -1."""
        return assigned_individuals(self)

    @property
    def clusters(self) -> np.ndarray:
        """Per query, an integer that is equal for photos of one animal."""
        found = self._individuals
        return pd.factorize(np.where(found < 0, -1 - np.arange(len(found)), found))[0]

    def submission(self, competition: str) -> pd.DataFrame:
        """The file that an AnimalCLEF competition takes."""
        require_competition(competition)
        rows = pd.DataFrame({"image_id": self.matches.queries["id"]})
        if competition == "animalclef2025":
            known = self.assignments["status"] == KNOWN
            return rows.assign(identity=self.assignments["identity"].where(known, "new_individual"))
        dataset = pd.Series(column(self.queries, "dataset").to_numpy())
        dataset = dataset.where(dataset != "", self.assignments["species"])
        numbers = pd.Series(self.clusters).groupby(dataset).transform(lambda c: pd.factorize(c)[0])
        return rows.assign(cluster="cluster_" + dataset + "_" + numbers.astype(str))

    def save(self, folder: str | PathLike[str], force: bool = False) -> None:
        """Write a run folder. An earlier run there is replaced only with `force`."""
        folder = Path(folder)
        record = self.record | {"census": self.census, "answers": self.accepted_answers}
        with writing_run(folder, record, force, self.matches.photos, self.matches.hashes):
            # identities.csv is the user's to correct, so the answers are kept apart as well.
            arrays = _evidence_to_arrays(self.species_runs)
            for prefix, table in (("answer", self.assignments), ("question", self.questions)):
                arrays |= {f"{prefix}_{key}": np.array(list(table[key])) for key in table}
            self.matches.write_scores(folder, arrays)
            write_table(folder / "identities.csv", self.to_frame())
            write_table(folder / QUESTIONS, self.questions.assign(same=""))
            if self.census:
                write_json(folder / CENSUS, {"kind": "census", "format": 1, **self.census})
            if self.metrics:
                write_json(folder / "metrics.json", self.metrics)

    @staticmethod
    def from_arrays(matches: MatchResult, arrays: dict[str, np.ndarray]) -> "IdentifyResult":
        def table(prefix: str, keys: Sequence[str]) -> pd.DataFrame:
            return pd.DataFrame({key: arrays[f"{prefix}_{key}"].tolist() for key in keys})

        if "answer_candidate" not in arrays:  # Version 0.1.
            return IdentifyResult(with_candidates(table("answer", _COLUMNS[:4]), matches), matches)
        return IdentifyResult(
            table("answer", _COLUMNS),
            matches,
            matches.record.get("census", {}),
            table("question", QUESTION_COLUMNS),
            accepted_answers=matches.record.get("answers", ()),
            species_runs=_evidence_from_arrays(arrays),
        )


def with_candidates(table: pd.DataFrame, matches: MatchResult) -> pd.DataFrame:
    """For a table with no candidates: each query's name, else that of its best match."""
    names = np.append(matches.gallery["identity"].to_numpy(object), "")
    ranked = matches.candidates[table.index]
    best = names[ranked[np.arange(len(ranked)), (names != "")[ranked].argmax(axis=1)]]
    candidates = table["identity"].where(table["status"] == KNOWN, best)
    return table.assign(candidate=candidates, probability=table["score"])


def _own_scores(table: pd.DataFrame, matches: MatchResult) -> pd.Series:
    """What each photo's best match with its candidate is worth by itself."""
    numbers = pd.factorize(pd.concat([table["candidate"], matches.gallery["identity"]]))[0]
    own, theirs = numbers[: len(table), None], np.append(numbers[len(table) :], -1)
    chances = np.nan_to_num(matches.probabilities) * (matches.scores > 0)
    return pd.Series((chances * (theirs[matches.candidates] == own)).max(axis=1))


def assigned_individuals(*results: IdentifyResult) -> np.ndarray:
    """As `individuals`, for the assignments, whose `species` holds the data set too."""
    tables = (one.assignments.rename(columns={"species": "dataset"}) for one in results)
    return individuals(*(replace(results[0].queries, table=table) for table in tables))


def require_competition(name: str) -> None:
    if name not in SUBMISSIONS:
        raise InputError(f"There is no submission {name!r}. Use one of: {', '.join(SUBMISSIONS)}.")


def name_new_clusters(table: pd.DataFrame, gallery: Photos, queries: Photos) -> pd.DataFrame:
    """Names each new or uncertain `cluster`.

    A name holds a mark of this batch and its clusters, so two runs never give one to two animals.
    """
    unnamed = table[table["status"].isin([NEW, UNCERTAIN])]
    numbers = unnamed.groupby(["species", "cluster"], sort=False).ngroup() + 1
    files = [queries.root / path for path in queries.table["path"]]
    sizes = [file.stat().st_size if file.is_file() else 0 for file in files]
    mark = repr([list(queries.table["id"]), sizes, list(numbers.items())])
    taken = gallery.table["identity"]
    while True:
        mark = hashlib.sha256(mark.encode(errors="replace")).hexdigest()[:6]
        if not taken.str.casefold().str.contains(f"-{mark}-").any():
            break
    table = table.astype({"score": np.float32, "probability": np.float32})
    names = [f"{s}-{mark}-{n:03}" for s, n in zip(unnamed["status"], numbers, strict=True)]
    table.loc[unnamed.index, "identity"] = names
    return table[_COLUMNS]


def matches_of(result: IdentifyResult | MatchResult) -> MatchResult:
    return result.matches if isinstance(result, IdentifyResult) else result


def _evidence_to_arrays(species: Sequence[SpeciesRun[LinkMethod]]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    about = []
    for number, run in enumerate(species):
        prefix, method = f"{_EVIDENCE}{number}_", run.method
        arrays |= method.evidence.to_arrays(prefix) | {f"{prefix}rows": run.rows}
        about.append([run.name, method.model.to_json(), method.seed, run.names.to_dict("list")])
    return arrays | {_EVIDENCE: np.array(json.dumps({"format": _EVIDENCE_FORMAT, "parts": about}))}


def _evidence_from_arrays(arrays: dict[str, np.ndarray]) -> list[SpeciesRun[LinkMethod]]:
    """Empty for a run that stores no evidence, or stores it in another format."""
    stored = json.loads(arrays[_EVIDENCE].item()) if _EVIDENCE in arrays else {}
    if stored.get("format") not in (1, _EVIDENCE_FORMAT):
        return []
    species = []
    for number, (name, model, seed, names) in enumerate(stored["parts"]):
        prefix = f"{_EVIDENCE}{number}_"
        method = LinkMethod(Evidence.from_arrays(arrays, prefix), LinkModel.from_json(model), seed)
        rows = arrays[f"{prefix}rows"]
        species.append(SpeciesRun(name, method, rows, pd.DataFrame(names, dtype=object)))
    return species


def evaluate(run: str | PathLike[str], truth: Data | None = None) -> MatchResult | IdentifyResult:
    """Open a saved run. `truth` is a table that gives the queries' identities, by id or path."""
    folder = Path(run)
    record = read_run(folder)
    if record.get("command") not in ("match", "identify", "ensemble"):
        raise InputError(
            f"{folder} is not from `wildmatch match` or `identify`. Name a run that is."
        )
    with reading_scores(folder) as arrays:
        matches = open_matches(folder, record, arrays)
        if truth is not None:
            matches = _with_truth(matches, truth)
        if record["command"] == "match":
            return matches
        return IdentifyResult.from_arrays(matches, arrays)


def open_identified(run: str | PathLike[str] | IdentifyResult) -> IdentifyResult:
    result = run if isinstance(run, IdentifyResult) else evaluate(run)
    if not isinstance(result, IdentifyResult):
        raise InputError(f"{run} is from `wildmatch match`. Name a run of `wildmatch identify`.")
    return result


def _with_truth(result: MatchResult, truth: Data) -> MatchResult:
    photos = as_photos(truth)
    table, queries = photos.table[~is_guess(photos)], result.queries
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
    # The run's guesses have given way to the truth.
    asked = result.photos["query"]
    asked = replace(asked, table=asked.table.drop(columns="confirmed", errors="ignore"))
    labelled = queries.assign(identity=identities)
    return replace(result, queries=labelled, photos=result.photos | {"query": asked})
