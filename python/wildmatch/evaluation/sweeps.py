"""Accuracy against the number of candidates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from wildmatch.cache import Cache
from wildmatch.distributed import spreading
from wildmatch.errors import InputError
from wildmatch.io.loading import Data
from wildmatch.models.matcher import Matcher
from wildmatch.options import Options
from wildmatch.runs.match_result import MatchResult
from wildmatch.runs.metrics import METRICS
from wildmatch.search.index import Index
from wildmatch.search.inputs import gallery_and_queries
from wildmatch.search.planning import choose_plan, open_store, read_options
from wildmatch.search.presets import PRESETS
from wildmatch.search.run_search import Search

DEFAULT_BUDGETS = (10, 50, 100, 250, 500, 1000)

Budgets = Sequence[int | Literal["all"]]


def sweep(
    data: Data,
    query: Data | None = None,
    *,
    k: Budgets = DEFAULT_BUDGETS,
    preset: str | Sequence[str] = "auto",
    scheduler: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """One row of metrics per preset and k, each equal to what `match` gives there."""
    return run_sweep(data, query, k, preset, scheduler, options)[0]


def run_sweep(
    data: Data,
    query: Data | None,
    k: Budgets,
    preset: str | Sequence[str],
    scheduler: Any,
    options: dict[str, Any],
) -> tuple[pd.DataFrame, MatchResult]:
    """The table, and the result of its last row."""
    settings = read_options(options)
    presets = [preset] if isinstance(preset, str) else list(dict.fromkeys(preset))
    budgets: Any = [k] if isinstance(k, int | str) else list(k)
    if not (presets and budgets):
        raise InputError("A sweep needs at least one preset and one k.")
    for budget in budgets:
        read_options({"k": budget})
    asked = [read_options(options | {"preset": name}) for name in presets]
    gallery, queries = gallery_and_queries(data, query, settings)
    unscorable = InputError(
        f"{queries.source}: a sweep measures accuracy, but no query's identity is among its "
        "possible candidates. Label the queries, or use `wildmatch match`."
    )
    if not set(queries.table["identity"]) & set(gallery.table["identity"]) - {""}:
        raise unscorable
    search, rows = Search(gallery, queries, settings, budgets), []
    with spreading(scheduler, settings.backend, settings.threads):
        for plan in map(choose_plan, asked):
            store = open_store(plan)
            store = replace(store, scores=Cache(store.backend, None))  # To time it, score anew.
            results = search.run(Index.of(gallery, plan, store), calibrate=False)
            if not results[-1].metrics:
                raise unscorable
            rows += [_row(one, results) | {"preset": _label(one, settings)} for one in results]
    return pd.DataFrame(rows), results[-1]


def _label(result: MatchResult, options: Options) -> str:
    """A matcher of one's own is not the paper's, though it runs in the paper's preset."""
    used = result.record["settings"]
    if not (isinstance(options.matcher, Matcher) and used["matcher"]):
        return used["preset"]
    is_alone = used["preset"] == "wildmatch"
    return options.matcher.name if is_alone else f"{used['preset']} with {options.matcher.name}"


def _row(result: MatchResult, every_k: list[MatchResult]) -> dict[str, Any]:
    settings, seconds, metrics = result.record["settings"], result.record["seconds"], result.metrics
    # The pairs are scored once for all k, so each k is charged for its share of them.
    share = settings["k"] / every_k[-1].candidates.shape[1]
    refining = 1 / len(every_k) if len(PRESETS[settings["preset"]]) > 1 else share
    scoring = seconds.get("scoring", 0) * share
    scoring += (seconds.get("alignment", 0) + seconds.get("matcher", 0)) * refining
    return {
        "preset": settings["preset"],
        "k": settings["k"],
        **{name: metrics[name] for name in (*METRICS, "queries")},
        "seconds": round(seconds.get("shortlist", 0) + scoring, 3),
        **{
            f"{name}_{end}": bound
            for name in METRICS
            for end, bound in zip(("low", "high"), metrics["intervals"][name], strict=True)
        },
    }
