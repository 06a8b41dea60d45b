"""A run's evidence, species by species, and what follows from it and a person's answers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos
from wildmatch.messages import counted, examples, log
from wildmatch.openset.answers import YES, Verdicts
from wildmatch.openset.conclusions import Case, Settled
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.odds import Model
from wildmatch.openset.paper.clustering import KNOWN, NEW, UNCERTAIN, Answers

QUESTION_COLUMNS = ["query", "other", "probability", "query_id", "other_id", "other_identity"]
CONTRADICTION_COLUMNS = ["query", "other", "query_id", "other_id", "where", "contradicts"]
_INTERVAL = 0.05, 0.5, 0.95
_PREFIX, _FORMAT = "evidence", 1


@dataclass(frozen=True, eq=False)
class Part:
    """One species."""

    name: str
    case: Case
    rows: np.ndarray  # Of its evidence's photos, through all queries and then the whole gallery.
    names: pd.DataFrame  # The `identity` and `species` of each known individual.

    def table(self, found: Answers) -> pd.DataFrame:
        """By the row of each query. One that lacks its species takes that of its match."""
        table = self.names.reindex(np.where(found.status == KNOWN, found.label, -1))
        table = table.assign(status=found.status, cluster=found.label, score=found.score)
        return table.set_axis(self.rows[: len(table)])


class Findings(NamedTuple):
    answers: pd.DataFrame  # By the row of each query that could be read.
    census: dict[str, Any]
    questions: pd.DataFrame
    contradictions: pd.DataFrame
    said: list[list[Any]]  # The other answers: two photos, through queries and gallery, and a word.


def inquire(
    parts: Sequence[Part],
    queries: Photos,
    gallery: Photos,
    said: pd.DataFrame,
    new: np.ndarray,
    decided: Mapping[Part, pd.DataFrame] = {},
) -> Findings:
    """`said` is from `read_answers`, and `new` has rows of the queries.

    A part that thresholds have `decided` has their names, their count, and no questions.
    """
    photos = pd.concat([queries.table.assign(identity=""), gallery.table], ignore_index=True)
    ends, is_used = said[["first", "second"]].to_numpy(int).T, np.zeros(len(said), bool)
    settled, tables = {}, list(decided.values())
    refused: dict[int, np.ndarray] = {}
    for part in (part for part in parts if part not in decided):
        place = np.full(len(photos), -1)
        place[part.rows] = np.arange(len(part.rows))
        own = np.flatnonzero((place[ends] >= 0).all(axis=0))
        verdicts = Verdicts(
            place[ends[:, own]], said["same"].to_numpy(str)[own], place[new][place[new] >= 0]
        )
        settled[part] = found = part.case.settled(verdicts)
        is_used[own] = True
        refused |= {own[answer]: own[others] for answer, others in found.set_aside.items()}
        tables.append(
            part.table(found.answers).assign(
                candidate=part.names["identity"].reindex(found.candidates).to_numpy(),
                probability=found.answers.score,
                score=np.nan,
            )
        )
    if len(idle := said["where"][~is_used & (said["same"] == YES)]):
        log.warning(
            f"Passed over {counted(len(idle), 'answer')} about two species, an unreadable photo, "
            f"or a gallery photo with no name: {examples(idle)}"
        )
    return Findings(
        pd.concat(tables),
        _census(parts, settled, decided),
        _questions(settled, photos),
        _contradictions(refused, said, photos),
        said[["first", "second", "same"]].drop(list(refused)).to_numpy().tolist(),
    )


def _census(
    parts: Sequence[Part], settled: Mapping[Part, Settled], decided: Mapping[Part, pd.DataFrame]
) -> dict[str, Any]:
    def summary(*some: Part) -> dict[str, Any]:
        figures = sum((_counted(decided[one]) for one in some if one in decided), np.zeros((2, 3)))
        if drawn := [settled[one].census for one in some if one in settled]:
            samples = sum(np.stack([one.individuals, one.new]) for one in drawn)
            figures += np.quantile(samples, _INTERVAL, axis=1, method="nearest").T
        (low, middle, high), new = figures.astype(int).tolist()
        counts = {"individuals": middle, "low": low, "high": high}
        return counts | {"new": new[1], "new_low": new[0], "new_high": new[2]}

    each = {part.name: summary(part) for part in parts}
    return summary(*parts) | ({"by_species": each} if len(each) > 1 else {})


def _counted(answers: pd.DataFrame) -> np.ndarray:
    """All animals, and the new ones. The low ends leave the uncertain clusters out."""
    known, new, uncertain = (
        answers["cluster"][answers["status"] == one].nunique() for one in (KNOWN, NEW, UNCERTAIN)
    )
    return np.add.outer([known + new, new], [0, uncertain, uncertain])


def _pairs(photos: pd.DataFrame, first: Any, second: Any) -> pd.DataFrame:
    query, other = (photos.iloc[rows].reset_index(drop=True) for rows in (first, second))
    table = pd.DataFrame({"query": query["path"], "other": other["path"], "query_id": query["id"]})
    return table.assign(other_id=other["id"], other_identity=other["identity"])


def _questions(settled: Mapping[Part, Settled], photos: pd.DataFrame) -> pd.DataFrame:
    if not settled:
        return pd.DataFrame(columns=QUESTION_COLUMNS)
    tables = []
    for part, found in settled.items():
        ends = (part.rows[found.questions[end]] for end in ("first", "second"))
        chances, worth = found.questions[["probability", "worth"]].to_numpy().T
        tables.append(_pairs(photos, *ends).assign(probability=chances.round(3), worth=worth))
    table = pd.concat(tables).sort_values("worth", ascending=False, kind="stable")
    return table[QUESTION_COLUMNS].reset_index(drop=True)


def _contradictions(
    refused: Mapping[int, np.ndarray], said: pd.DataFrame, photos: pd.DataFrame
) -> pd.DataFrame:
    rows = said.iloc[list(refused)]
    reasons = ["; ".join(said["where"][others]) for others in refused.values()]
    table = _pairs(photos, rows["first"], rows["second"])
    table = table.assign(where=rows["where"].to_numpy(), contradicts=reasons)
    for (_, row), others in zip(table.iterrows(), refused.values(), strict=True):
        if (said["same"][others] == YES).all():
            cause = "would join two individuals that are known to differ"
            cause += f" (by way of {row['contradicts']})" * bool(len(others))
        else:
            cause = f"contradicts {row['contradicts']}"
        log.warning(
            f"{row['where']}: the yes for {row['query']} and {row['other']} {cause}. It is set "
            "aside. Look again, and correct the wrong row."
        )
    return table[CONTRADICTION_COLUMNS]


def parts_as_arrays(parts: Sequence[Part]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    about = []
    for number, part in enumerate(parts):
        prefix, case = f"{_PREFIX}{number}_", part.case
        arrays |= case.evidence.to_arrays(prefix) | {f"{prefix}rows": part.rows}
        about.append([part.name, case.model.to_json(), case.seed, part.names.to_dict("list")])
    return arrays | {_PREFIX: np.array(json.dumps({"format": _FORMAT, "parts": about}))}


def parts_from_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[Part, ...]:
    """None for a run that stores no evidence, or stores it in another format."""
    stored = json.loads(arrays[_PREFIX].item()) if _PREFIX in arrays else {}
    return tuple(
        Part(
            name,
            Case(Evidence.from_arrays(arrays, f"{_PREFIX}{number}_"), Model.from_json(model), seed),
            arrays[f"{_PREFIX}{number}_rows"],
            pd.DataFrame(names, dtype=object),
        )
        for number, (name, model, seed, names) in enumerate(
            stored["parts"] if stored.get("format") == _FORMAT else ()
        )
    )
