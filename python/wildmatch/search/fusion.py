"""Adding the later stages' scores to the first stage's, with weights fitted on the gallery."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.runs.ranking import Ranking
from wildmatch.search.calibration import LEAST_WITH_A_MATCH, Fit
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import Stage, Validation

SUPPORT = "support"  # The first stage's score, among a ranking's branches.
WITHIN_REACH = 20  # The best candidates, whose wrong ones set each stage's unit.
_FACTORS = np.array([0, *2 ** np.arange(-3, 2.1, 0.5)])  # Of a usual weight.
_SLOPES = 2 ** np.arange(-3, 2.1, 0.25)  # Log odds per unit of the fused term.
_LEAST_GAIN = 2.0  # In log likelihood, for a stage to stay.
# Fewer photos, such as a tuned model leaves unseen, may hide a gain. Less is then asked of a stage.
_ENOUGH_TO_SHOW_A_GAIN, _MOST_HARM = 50, 1.0


def looked_at(
    stage: Stage, store: FeatureStore, queries: FeatureSet, lists: Shortlists, ranking: Ranking
) -> Ranking:
    """With the stage's scores as one more branch."""
    scores = np.zeros_like(ranking.score)
    scores[:, : stage.best] = stage.score(store, queries, lists, ranking)
    first = ranking.branches.get(SUPPORT, ranking.score)
    return replace(ranking, branches=ranking.branches | {SUPPORT: first, stage.name: scores})


def reranked(ranking: Ranking, fit: Fit) -> Ranking:
    weights = {name: weight for name, weight in fit.weights.items() if name in ranking.branches}
    return replace(ranking, score=fused(ranking.branches, fit.units, weights)).sorted()


def has_pairs(on: Validation, ranking: Ranking) -> bool:
    """Whether enough photos have their animal within reach to show what a stage is worth."""
    right = on.truth(ranking.candidates[:, :WITHIN_REACH])[0]
    return bool(right.any(axis=1).sum() >= LEAST_WITH_A_MATCH)


def weighed(
    stages: Sequence[Stage],
    store: FeatureStore,
    on: Validation,
    fit: Fit,
    plain: Ranking,
    needs_gain: bool,
) -> tuple[Fit, Ranking]:
    """The fit with its stages' weights, and its ranking of the validation photos."""
    right, wrong = on.truth(plain.candidates[:, :WITHIN_REACH])
    fit.units[SUPPORT] = _typical_wrong(plain.score[:, :WITHIN_REACH], wrong)
    if not wrong.any():
        return fit, plain
    can_weigh = has_pairs(on, plain)
    is_right = on.truth(plain.candidates)[0]
    if can_weigh:  # Only a photo with a right candidate can show what a stage is worth.
        rows = np.flatnonzero(is_right.any(axis=1))
        telling, ranking = on.take(rows), plain.of_queries(rows)
    else:  # Then only the units can be found, and those come from wrong candidates.
        rows, others = np.arange(len(on.rows)), np.where(is_right, -1, plain.candidates)
        telling, ranking = on, replace(plain, candidates=others).sorted()
    for stage in stages:  # Each runs on what those before it put first, as it will for queries.
        ranking = _with_stage(stage, store, telling, fit, ranking, can_weigh)

    def of_all() -> Ranking:
        found = plain
        for stage in (one for one in stages if one.name in fit.weights):
            found = reranked(looked_at(stage, store, on.queries, on.lists, found), fit)
        return found

    ranking = ranking if can_weigh else of_all()
    before, after = right[rows, 0], telling.truth(ranking.candidates[:, :1])[0][:, 0]
    if can_weigh:
        count = len(on.rows)
        fit.top1.update(fast=float(before.sum() / count), accurate=float(after.sum() / count))
    gained, lost = (after & ~before).sum(), (before & ~after).sum()
    if can_weigh and len(rows) >= _ENOUGH_TO_SHOW_A_GAIN:
        # Each stage has passed a test of likelihood. To ask for a sure gain in top-1 too would drop
        # useful ones by chance, since few photos change their answer.
        least = 1 if needs_gain else 0
    else:
        least = -np.sqrt(gained + lost)
    if gained - lost < least:
        return replace(fit, weights={}), plain
    return fit, of_all() if can_weigh else ranking


def _with_stage(
    stage: Stage, store: FeatureStore, on: Validation, fit: Fit, ranking: Ranking, can_weigh: bool
) -> Ranking:
    """It adds the stage's unit to the fit, and its weight if it has any."""
    ranking = looked_at(stage, store, on.queries, on.lists, ranking)
    name, best = stage.name, np.s_[:, : stage.best]
    right, wrong = on.truth(ranking.candidates[best])
    scores = {one: ranking.branches[one][best] for one in (SUPPORT, *fit.weights, name)}
    ran = wrong & scores[name].any(axis=1, keepdims=True)
    fit.units[name] = _typical_wrong(scores[name][:, :WITHIN_REACH], ran[:, :WITHIN_REACH])
    weight = fit_weight(stage, scores, fit, right, wrong) if can_weigh else stage.cautious_weight
    if not weight:
        return ranking
    fit.weights[name] = weight
    return reranked(ranking, fit)


def _typical_wrong(scores: np.ndarray, wrong: np.ndarray) -> float:
    """A stage's unit. It is above 0 even where wrong pairs score nothing."""
    unit = np.quantile(scores[wrong], 0.9) if wrong.any() else 0
    return float(unit or 0.01 * scores.max(initial=0) or 1)


def fused(
    scores: Mapping[str, np.ndarray], units: Mapping[str, float], weights: Mapping[str, float]
) -> np.ndarray:
    """The support score, raised by each later stage. One that did not run adds nothing."""
    gain = sum(weight * np.log1p(scores[name] / units[name]) for name, weight in weights.items())
    return (
        scores[SUPPORT] + (scores[SUPPORT] + units[SUPPORT]) * np.expm1(np.minimum(gain, 50))
    ).astype(np.float32)


def fit_weight(
    stage: Stage, scores: Mapping[str, np.ndarray], fit: Fit, right: np.ndarray, wrong: np.ndarray
) -> float:
    """The likeliest for picking a right candidate, or 0 if the stage adds too little."""
    from scipy.special import logsumexp

    is_few = len(right) < _ENOUGH_TO_SHOW_A_GAIN
    decisive = right.any(axis=1) & wrong.any(axis=1)
    if not decisive.any():
        return 0
    right, known = right[decisive], (right | wrong)[decisive]
    so_far = np.log1p(fused(scores, fit.units, fit.weights)[decisive] / fit.units[SUPPORT])
    added = np.log1p(own := scores[stage.name][decisive] / fit.units[stage.name])
    weights = stage.usual_weight * _FACTORS
    odds = _SLOPES[:, None, None, None] * (so_far + weights[:, None, None] * added)
    losses = (logsumexp(odds, -1, known) - logsumexp(odds, -1, right)).sum(axis=-1).min(axis=0)
    # A weight far from the usual one needs more evidence.
    best = 1 + np.argmin(losses[1:] + np.log(_FACTORS[1:]) ** 2)
    if losses[0] - losses[best] >= _LEAST_GAIN:
        return round(float(weights[best]), 3)
    is_harmless = np.interp(stage.cautious_weight, weights, losses) - losses[0] <= _MOST_HARM
    # In most photos that it looked at, the right animal must score above a typical wrong one.
    is_telling = ((own > 1) & right).any(axis=1).sum() > own.any(axis=1).sum() / 2
    return stage.cautious_weight if is_few and is_harmless and is_telling else 0
