"""The answers of `identify`, and the run folder that stores them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, column, individuals
from wildmatch.io.tables import write_table
from wildmatch.openset.accuracy import open_set_metrics
from wildmatch.openset.answers import AnswerTables, read_answers, rows_of_new
from wildmatch.openset.inquiry import (
    CONTRADICTION_COLUMNS,
    QUESTION_COLUMNS,
    Findings,
    Part,
    inquire,
    parts_as_arrays,
    parts_from_arrays,
)
from wildmatch.openset.paper.clustering import KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE
from wildmatch.openset.species import species_of_queries
from wildmatch.runs.folders import writing_run
from wildmatch.runs.ledger import CENSUS, QUESTIONS
from wildmatch.runs.match_result import MatchResult
from wildmatch.storage import write_json

STATUSES = (KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE)
SUBMISSIONS = ("animalclef2025", "animalclef2026")
_ANSWER_COLUMNS = ["identity", "status", "score", "species", "candidate", "probability"]


@dataclass(frozen=True, eq=False)
class IdentifyResult:
    """What `wildmatch.identify` found. `matches` has each query's candidates in the gallery.

    `census` and `questions` are as in census.json and questions.csv. `contradictions` has the
    answers that were set aside.
    """

    _answers: pd.DataFrame = field(repr=False)
    matches: MatchResult = field(repr=False)
    census: dict[str, Any] = field(default_factory=dict)
    questions: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=QUESTION_COLUMNS), repr=False
    )
    contradictions: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=CONTRADICTION_COLUMNS), repr=False
    )
    _said: Sequence[Sequence[Any]] = field(default=(), repr=False)  # As in `Findings`.
    _parts: Sequence[Part] = field(default=(), repr=False)

    @property
    def gallery(self) -> Photos:
        return self.matches._photos["gallery"]

    @property
    def queries(self) -> Photos:
        return self.matches._photos["query"]

    @property
    def record(self) -> dict[str, Any]:
        """What run.json holds."""
        return self.matches.record

    def to_frame(self) -> pd.DataFrame:
        """One row per query, as in identities.csv."""
        rows, answers = self.matches.queries, self._answers
        frame = answers[_ANSWER_COLUMNS[:3]].assign(query_id=rows["id"])
        frame.insert(0, "query", rows["path"])
        if answers["species"].nunique() > 1:
            frame["species"] = answers["species"]
        return frame.assign(candidate=answers["candidate"], probability=answers["probability"])

    def answered(self, answers: AnswerTables, new: Sequence[str] = ()) -> "IdentifyResult":
        """The result with these answers, in place of any earlier ones. No photo is read.

        `new` has the id of one query of each animal that is certain not to be in the gallery.
        """
        if not self._parts:
            raise InputError(
                "This run cannot take answers, since it is an ensemble or is from another version. "
                "Run `wildmatch identify` again."
            )
        sides = self.queries, self.gallery
        said, rows = read_answers(answers, *sides), rows_of_new(new, self.queries)
        return self._of(inquire(self._parts, *sides, said, rows), self.matches, self._parts)

    @staticmethod
    def _of(found: Findings, matches: MatchResult, parts: Sequence[Part]) -> "IdentifyResult":
        gallery, queries = (matches._photos[side] for side in ("gallery", "query"))
        answers = found.answers.reindex(range(len(queries)))
        answers = answers.fillna({"status": UNIDENTIFIABLE, "identity": "", "probability": 0})
        answers["species"] = answers["species"].fillna(
            pd.Series(species_of_queries(gallery, queries))
        )
        best = with_candidates(answers, matches)["candidate"]
        answers["candidate"] = answers["candidate"].fillna(
            best.where(answers["status"] == UNIDENTIFIABLE, "")
        )
        answers["score"] = answers["score"].fillna(_own_scores(answers, matches))
        return IdentifyResult(named(answers, gallery, queries), matches, *found[1:], parts)

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """Per status, its `photos` and `individuals`."""
        of_status = (self._individuals[self._answers["status"] == s] for s in STATUSES)
        return {
            status: {"photos": len(found), "individuals": len(set(found) - {-1})}
            for status, found in zip(STATUSES, of_status, strict=True)
        }

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Empty unless queries are labelled. With several species, the mean over them."""
        species = species_of_queries(self.gallery, self.queries)
        table = self._truth.assign(cluster=self._clusters, species=species)
        table = table.loc[self._is_right.index].assign(is_right=self._is_right)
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
        labelled = self.queries.to_frame().assign(identity=self.matches._truth)
        everyone = individuals(self.gallery, replace(self.queries, table=labelled))
        known, truth = np.split(everyone, [len(self.gallery)])
        return pd.DataFrame({"truth": truth, "is_known": np.isin(truth, known)})

    @cached_property
    def _is_right(self) -> pd.Series:
        """By the row of each labelled query. A new individual need only not be taken for known."""
        answers, truth = self._answers, self.matches._truth
        has_its_name = answers["identity"] == truth
        right = has_its_name.where(self._truth["is_known"], answers["status"] != KNOWN)
        return right[truth != ""]

    @cached_property
    def _individuals(self) -> np.ndarray:
        """Per query, an integer for the animal that it was taken for, or -1."""
        return answered_individuals(self)

    @property
    def _clusters(self) -> np.ndarray:
        found = self._individuals
        return pd.factorize(np.where(found < 0, -1 - np.arange(len(found)), found))[0]

    def submission(self, competition: str) -> pd.DataFrame:
        """The file that an AnimalCLEF competition takes."""
        require_competition(competition)
        rows = pd.DataFrame({"image_id": self.matches.queries["id"]})
        if competition == "animalclef2025":
            known = self._answers["status"] == KNOWN
            return rows.assign(identity=self._answers["identity"].where(known, "new_individual"))
        dataset = pd.Series(column(self.queries, "dataset").to_numpy())
        dataset = dataset.where(dataset != "", self._answers["species"])
        numbers = pd.Series(self._clusters).groupby(dataset).transform(lambda c: pd.factorize(c)[0])
        return rows.assign(cluster="cluster_" + dataset + "_" + numbers.astype(str))

    def save(self, folder: str | PathLike[str], force: bool = False) -> None:
        """Write a run folder. An earlier run there is replaced only with `force`."""
        folder = Path(folder)
        record = self.record | {"census": self.census, "answers": self._said}
        with writing_run(folder, record, force, self.matches._photos, self.matches._hashes):
            # identities.csv is the user's to correct, so the answers are kept apart as well.
            arrays = parts_as_arrays(self._parts)
            for prefix, table in (("answer", self._answers), ("question", self.questions)):
                arrays |= {f"{prefix}_{key}": np.array(list(table[key])) for key in table}
            self.matches._write(folder, arrays)
            write_table(folder / "identities.csv", self.to_frame())
            write_table(folder / QUESTIONS, self.questions.assign(same=""))
            if self.census:
                write_json(folder / CENSUS, {"kind": "census", "format": 1, **self.census})
            if self.metrics:
                write_json(folder / "metrics.json", self.metrics)

    @staticmethod
    def _of_run(matches: MatchResult, arrays: dict[str, np.ndarray]) -> "IdentifyResult":
        def table(prefix: str, keys: Sequence[str]) -> pd.DataFrame:
            return pd.DataFrame({key: arrays[f"{prefix}_{key}"].tolist() for key in keys})

        if "answer_candidate" not in arrays:  # Version 0.1.
            return IdentifyResult(
                with_candidates(table("answer", _ANSWER_COLUMNS[:4]), matches), matches
            )
        return IdentifyResult(
            table("answer", _ANSWER_COLUMNS),
            matches,
            matches.record.get("census", {}),
            table("question", QUESTION_COLUMNS),
            _said=matches.record.get("answers", ()),
            _parts=parts_from_arrays(arrays),
        )


def with_candidates(answers: pd.DataFrame, matches: MatchResult) -> pd.DataFrame:
    """For answers that thresholds gave: the name, else that of the best match."""
    names = np.append(matches.gallery["identity"].to_numpy(object), "")
    ranked = matches.candidates[answers.index]
    best = names[ranked[np.arange(len(ranked)), (names != "")[ranked].argmax(axis=1)]]
    candidates = answers["identity"].where(answers["status"] == KNOWN, best)
    return answers.assign(candidate=candidates, probability=answers["score"])


def _own_scores(answers: pd.DataFrame, matches: MatchResult) -> pd.Series:
    """What each photo's best match with its candidate is worth by itself."""
    numbers = pd.factorize(pd.concat([answers["candidate"], matches.gallery["identity"]]))[0]
    own, theirs = numbers[: len(answers), None], np.append(numbers[len(answers) :], -1)
    chances = np.nan_to_num(matches.probabilities) * (matches.scores > 0)
    return pd.Series((chances * (theirs[matches.candidates] == own)).max(axis=1))


def answered_individuals(*results: IdentifyResult) -> np.ndarray:
    """As `individuals`, for the answers. An answer's `species` holds its data set too."""
    tables = (one._answers.rename(columns={"species": "dataset"}) for one in results)
    return individuals(*(replace(results[0].queries, table=table) for table in tables))


def require_competition(name: str) -> None:
    if name not in SUBMISSIONS:
        raise InputError(f"There is no submission {name!r}. Use one of: {', '.join(SUBMISSIONS)}.")


def named(answers: pd.DataFrame, gallery: Photos, queries: Photos) -> pd.DataFrame:
    """Names each new or uncertain `cluster`.

    A name holds a mark of this batch and its clusters, so two runs never give one to two animals.
    """
    unnamed = answers[answers["status"].isin([NEW, UNCERTAIN])]
    numbers = unnamed.groupby(["species", "cluster"], sort=False).ngroup() + 1
    files = [queries.root / path for path in queries.table["path"]]
    sizes = [file.stat().st_size if file.is_file() else 0 for file in files]
    mark, taken = (
        repr([list(queries.table["id"]), sizes, list(numbers.items())]),
        gallery.table["identity"],
    )
    while True:
        mark = hashlib.sha256(mark.encode(errors="replace")).hexdigest()[:6]
        if not taken.str.casefold().str.contains(f"-{mark}-").any():
            break
    answers = answers.astype({"score": np.float32, "probability": np.float32})
    names = [f"{s}-{mark}-{n:03}" for s, n in zip(unnamed["status"], numbers, strict=True)]
    answers.loc[unnamed.index, "identity"] = names
    return answers[_ANSWER_COLUMNS]


def matches_of(result: IdentifyResult | MatchResult) -> MatchResult:
    return result.matches if isinstance(result, IdentifyResult) else result
