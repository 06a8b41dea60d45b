"""Opening a saved run of either kind."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from wildmatch.errors import InputError
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import is_guess
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.runs.folders import read_run
from wildmatch.runs.match_result import MatchResult, open_matches, reading_scores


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
