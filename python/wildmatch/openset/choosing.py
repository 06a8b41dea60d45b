"""Thresholds for a user who has given none."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from wildmatch.matching.calibration import Calibration
from wildmatch.matching.scorer import Fit, Scorer
from wildmatch.openset.clustering import cluster
from wildmatch.openset.rehearsal import Rehearsal, rehearse
from wildmatch.openset.similarities import Scored
from wildmatch.openset.thresholds import Thresholds
from wildmatch.ops.backends import Backend

_LINKS_PER_MATCH = 2  # A wrong link is often outvoted, so links may be wrong this much more often.
_REHEARSED_QUERIES = 400
_LEAST_GAIN = 0.01
_LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOVES: list[list[dict[str, Any]]] = [
    [{"attach": level} for level in _LEVELS],
    [{"tau": level} for level in _LEVELS],
    [{"k1": k1, "k2": 1, "lam": 0.7, "tau": tau} for k1 in (3, 8) for tau in _LEVELS[2::2]],
    [{"margin": margin} for margin in (0.05, 0.2, 0.3)],
]


def for_false_match_rate(
    scored: Scored, calibration: Calibration | None, rate: float, backend: Backend
) -> Thresholds:
    """So that about this share of new individuals is given a known one's name."""

    def reached(by: Calibration, share: float) -> float:
        return float(by(np.array(by.null.reached_by(min(share, 0.5)))))

    tau = reached(scored.among_queries, _LINKS_PER_MATCH * rate / scored.exposure)
    thresholds = Thresholds(tau=tau)
    if calibration is None:
        return thresholds
    # One confident photo names its whole cluster, so the rate is shared out among them.
    clusters = cluster(scored.similarities.queries, thresholds, backend, 0)[1]
    size = len(clusters) / len(np.unique(clusters)) if len(clusters) else 1
    return replace(thresholds, attach=reached(calibration, rate / size))


def choose_thresholds(
    scorer: Scorer, fit: Fit | None, scored: Scored, k: int, rate: float
) -> tuple[Thresholds, str]:
    """And what they rest on: "held-out individuals" or the "false-match rate"."""
    backend = scorer.ranker.backend

    def by_rehearsal() -> dict[str, Any] | None:
        rehearsal = rehearse(scorer, fit, k, _REHEARSED_QUERIES) if fit else None
        if not (fit and rehearsal):
            return None
        start = for_false_match_rate(rehearsal.scored, fit.calibration, rate, backend)
        return asdict(_improved(start, rehearsal))

    with scorer.stopwatch.stage("thresholds"):
        if fit and (found := scorer.remembered(["thresholds", k, rate], by_rehearsal)):
            return Thresholds(**found), "held-out individuals"
        return for_false_match_rate(
            scored, fit and fit.calibration, rate, backend
        ), "false-match rate"


def _improved(thresholds: Thresholds, rehearsal: Rehearsal) -> Thresholds:
    """One setting at a time, and only for a gain that is unlikely to be chance."""

    def merit(trial: Thresholds) -> float:
        metrics = rehearsal.metrics(trial)
        return (metrics["ari"] + (metrics["geometric_mean"] or 0)) / 2

    best = merit(thresholds)
    for moves in 2 * _MOVES:
        trials = [replace(thresholds, **move) for move in moves]
        merits = list(map(merit, trials))
        if max(merits) > best + _LEAST_GAIN:
            thresholds, best = trials[int(np.argmax(merits))], max(merits)
    return thresholds
