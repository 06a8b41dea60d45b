"""Running each species' method, and joining what they find into the tables of one result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos
from wildmatch.messages import counted, examples, log
from wildmatch.openset.answers import YES, PairAnswers
from wildmatch.openset.count import INTERVAL
from wildmatch.openset.method import KNOWN, Count, Identification, Method

QUESTION_COLUMNS = ["query", "other", "probability", "query_id", "other_id", "other_identity"]
CONTRADICTION_COLUMNS = ["query", "other", "query_id", "other_id", "where", "contradicts"]
_Method = TypeVar("_Method", bound=Method, covariant=True)


@dataclass(frozen=True, eq=False)
class SpeciesRun(Generic[_Method]):
    """One species' method, and where its photos and individuals stand in the whole run."""

    name: str
    method: _Method
    rows: np.ndarray  # Of the method's photos, through all queries and then the whole gallery.
    names: pd.DataFrame  # The `identity` and `species` of each known individual.


class ResultTables(NamedTuple):
    assignments: pd.DataFrame  # By the row of each query that could be read.
    census: dict[str, Any]
    questions: pd.DataFrame
    contradictions: pd.DataFrame
    accepted_answers: list[list[Any]]  # Two photos, through queries and gallery, and a word.


def run_methods(
    species: Sequence[SpeciesRun[Method]],
    queries: Photos,
    gallery: Photos,
    answers: pd.DataFrame,
    new: np.ndarray,
) -> ResultTables:
    """`answers` is from `read_answers`, and `new` has rows of the queries."""
    photos = pd.concat([queries.table.assign(identity=""), gallery.table], ignore_index=True)
    ends, words = answers[["first", "second"]].to_numpy(int).T, answers["same"].to_numpy(str)
    is_used, found = np.zeros(len(answers), bool), {}
    refused: dict[int, np.ndarray] = {}
    for run in species:
        place = np.full(len(photos), -1)
        place[run.rows] = np.arange(len(run.rows))
        own = np.flatnonzero((place[ends] >= 0).all(axis=0))
        found[run] = run.method.identify(
            PairAnswers(place[ends[:, own]], words[own], place[new][place[new] >= 0])
        )
        is_used[own] = True
        refused |= {own[answer]: own[others] for answer, others in found[run].set_aside.items()}
    if len(idle := answers["where"][~is_used & (words == YES)]):
        log.warning(
            f"Passed over {counted(len(idle), 'answer')} about two species, an unreadable photo, "
            f"or a gallery photo with no name: {examples(idle)}"
        )
    return ResultTables(
        pd.concat([_assignments(run, one) for run, one in found.items()]),
        _census({run.name: one.count for run, one in found.items()}),
        _questions(found, photos),
        _contradictions(refused, answers, photos),
        answers[["first", "second", "same"]].drop(list(refused)).to_numpy().tolist(),
    )


def _assignments(run: SpeciesRun[Method], found: Identification) -> pd.DataFrame:
    """A query that lacks its species takes that of its match."""
    assigned = found.assignments
    table = run.names.reindex(np.where(assigned.status == KNOWN, assigned.label, -1)).assign(
        status=assigned.status,
        cluster=assigned.label,
        score=np.nan if found.scores is None else found.scores,
        candidate=run.names["identity"].reindex(found.candidates).to_numpy(),
        probability=assigned.probability,
    )
    return table.set_axis(run.rows[: len(table)])


def _census(counts: Mapping[str, Count]) -> dict[str, Any]:
    each = {name: _total([count]) for name, count in counts.items()}
    return _total(list(counts.values())) | ({"by_species": each} if len(each) > 1 else {})


def _total(counts: Sequence[Count]) -> dict[str, Any]:
    samples = sum(np.stack([one.individuals, one.new]) for one in counts)
    low, middle, high = np.quantile(samples, INTERVAL, axis=1, method="nearest").astype(int)
    low -= sum(one.doubtful for one in counts)
    everyone, new = np.transpose([middle, low, high]).tolist()
    names = "individuals", "low", "high", "new", "new_low", "new_high"
    return dict(zip(names, everyone + new, strict=True))


def _questions(
    found: Mapping[SpeciesRun[Method], Identification], photos: pd.DataFrame
) -> pd.DataFrame:
    tables = []
    for run, one in found.items():
        if one.questions is not None:
            ends = (run.rows[one.questions[end]] for end in ("first", "second"))
            chances, worth = one.questions[["probability", "worth"]].to_numpy().T
            tables.append(
                _pair_table(photos, *ends).assign(probability=chances.round(3), worth=worth)
            )
    if not tables:
        return pd.DataFrame(columns=QUESTION_COLUMNS)
    table = pd.concat(tables).sort_values("worth", ascending=False, kind="stable")
    return table[QUESTION_COLUMNS].reset_index(drop=True)


def _contradictions(
    refused: Mapping[int, np.ndarray], answers: pd.DataFrame, photos: pd.DataFrame
) -> pd.DataFrame:
    rows = answers.iloc[list(refused)]
    reasons = ["; ".join(answers["where"][others]) for others in refused.values()]
    table = _pair_table(photos, rows["first"], rows["second"])
    table = table.assign(where=rows["where"].to_numpy(), contradicts=reasons)
    for (_, row), others in zip(table.iterrows(), refused.values(), strict=True):
        if (answers["same"][others] == YES).all():
            cause = "would join two individuals that are known to differ"
            cause += f" (by way of {row['contradicts']})" * bool(len(others))
        else:
            cause = f"contradicts {row['contradicts']}"
        log.warning(
            f"{row['where']}: the yes for {row['query']} and {row['other']} {cause}. It is set "
            "aside. Look again, and correct the wrong row."
        )
    return table[CONTRADICTION_COLUMNS]


def _pair_table(photos: pd.DataFrame, first: Any, second: Any) -> pd.DataFrame:
    query, other = (photos.iloc[rows].reset_index(drop=True) for rows in (first, second))
    table = pd.DataFrame({"query": query["path"], "other": other["path"], "query_id": query["id"]})
    return table.assign(other_id=other["id"], other_identity=other["identity"])
