"""From a score to the chance that a pair is one individual."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from wildmatch.messages import log
from wildmatch.runs.ranking import Ranking

LEAST_WITH_A_MATCH = 20  # Validation queries that have a right candidate.
_LEAST_QUERIES = 3
# From a standardised score to a chance. docs/methods.md has its origin.
_SHIPPED = {-12: 0, -4: 0.001, -2: 0.008, -1: 0.06, 0: 0.19, 2: 0.57, 4: 0.87, 6: 0.95, 24: 0.995}
# From a pair's chance to that of a query's best pair, with the same origin.
_SHIPPED_BEST = {0: 0, 0.15: 0.08, 0.25: 0.13, 0.4: 0.24, 0.55: 0.47, 0.7: 0.64, 0.85: 0.85, 1: 1}
_PRIOR_BEST_PAIRS = 5  # For each of those knots.
_KNOTS = np.arange(-12.0, 25)
_PRIOR_QUERIES = 20


@dataclass(frozen=True)
class Null:
    """The best score of a query's wrong candidates, as a Gumbel distribution."""

    location: float
    scale: float

    @staticmethod
    def fit(evidence: np.ndarray, wrong: np.ndarray, prior: "Null | None") -> "Null | None":
        """By quantiles, so that an animal under two names hardly moves it."""
        best = np.where(wrong > 0, evidence, -np.inf).max(axis=1, initial=-np.inf)
        best = best[np.isfinite(best)]
        if len(best) < _LEAST_QUERIES or not np.ptp(best):
            return prior
        shares = np.array([0.25, 0.5, 0.9])
        (low, middle, high), standard = np.quantile(best, shares), -np.log(-np.log(shares))
        scale = (high - low) / (standard[2] - standard[0]) or best.std()
        if prior:
            scale = np.average([scale, prior.scale], weights=[len(best), _PRIOR_QUERIES])
        # Where each wrong pair stands for several, the best of them all lies higher.
        shift = np.log(wrong[wrong > 0].mean()) - standard[1]
        return Null(float(middle + scale * shift), float(scale))


def standardised_score_for(rate: float) -> float:
    """The standardised score that this share of queries reach with a wrong candidate."""
    return float(-np.log(-np.log1p(-rate)))


@dataclass(frozen=True)
class Calibration:
    basis: str  # "pairs" of the gallery, its "negatives" only, or shipped "defaults" only
    null: Null
    # The knots of a monotone cubic, as evidence standardised by the null.
    knots: list[float]
    chances: list[float]
    best: list[list[float]] | None = None  # Knots, as in _SHIPPED_BEST.

    def __call__(self, evidence: np.ndarray) -> np.ndarray:
        from scipy.interpolate import PchipInterpolator

        standardised = (np.asarray(evidence, float) - self.null.location) / self.null.scale
        inside = standardised.clip(self.knots[0], self.knots[-1])
        chance = PchipInterpolator(self.knots, self.chances)(inside)
        # A slight slope keeps the order past the last knots too.
        return (1 - 1e-4) * chance + 1e-4 * (0.5 + np.arctan(standardised) / np.pi)

    def of_ranked(self, chances: np.ndarray) -> np.ndarray:
        """For (queries, k) chances, best first.

        A middling pair is often the second photo of the right animal, but seldom right if the query
        has nothing better. So each row is scaled to what its first pair is worth.
        """
        if self.best is None:
            return chances
        first = chances[:, :1].clip(1e-9)
        return chances * (np.interp(first, self.best[0], self.best[1]) / first).astype(
            chances.dtype
        )

    def with_best(self, evidence: np.ndarray, right: np.ndarray) -> "Calibration":
        """From each validation query's first pair."""
        knots = np.array([list(_SHIPPED_BEST), list(_SHIPPED_BEST.values())])
        if self.basis == "pairs":
            weight = np.append(np.ones(len(right)), [_PRIOR_BEST_PAIRS] * knots.shape[1])
            stated, outcome = np.hstack([[self(evidence), right], knots])
            fitted = _isotonic(stated, outcome, weight)
            knots = np.column_stack([[0, 0], fitted, [1, 1]])
        return replace(self, best=knots.tolist())

    def at(self, standardised: float) -> float:
        return float(self(np.array(self.null.location + standardised * self.null.scale)))

    @staticmethod
    def fit(
        evidence: np.ndarray,
        right: np.ndarray,
        wrong: np.ndarray,
        method: str,
        prior: Null | None = None,
    ) -> "Calibration | None":
        """All are (queries, k). `right` and `wrong` count the pairs that each stands for."""
        null = Null.fit(evidence, wrong, prior)
        if null is None:
            return None
        if null is prior or right.any(axis=1).sum() < max(LEAST_WITH_A_MATCH, len(right) / 5):
            return Calibration.shipped("defaults" if null is prior else "negatives", null)

        # The shipped mapping counts as a pair per knot, and so fills the ranges that have none.
        known, shipped = (right + wrong) > 0, Calibration.shipped("", null).chances
        standardised = np.concatenate([(evidence[known] - null.location) / null.scale, _KNOTS])
        outcome = np.concatenate([right[known] > 0, shipped])
        weight = np.concatenate([(right + wrong)[known], np.ones(len(shipped))])
        knots = (_isotonic if method == "isotonic" else _regression)(standardised, outcome, weight)
        return Calibration("pairs", null, knots[0].tolist(), knots[1].tolist())

    @staticmethod
    def shipped(basis: str, null: Null) -> "Calibration":
        chances = np.interp(_KNOTS, list(_SHIPPED), list(_SHIPPED.values()))
        return Calibration(basis, null, _KNOTS.tolist(), chances.tolist())

    @staticmethod
    def from_json(stored: dict) -> "Calibration":
        return replace(Calibration(**stored), null=Null(**stored["null"]))


@dataclass(frozen=True)
class Fit:
    """What was learned from the gallery, for one preset and k."""

    calibration: Calibration | None = None
    # Of the cascade: a typical wrong score per stage, and each later stage's weight.
    units: dict[str, float] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    branches: dict[str, Calibration] = field(default_factory=dict)  # Of WildFusion.
    top1: dict[str, float] = field(default_factory=dict)  # On the validation queries.
    choices: dict[str, Any] = field(default_factory=dict)  # What each stage chose.
    could_improve: bool = False  # Enough of those have a right candidate that is not first.

    @property
    def lacks_pairs(self) -> bool:
        return self.calibration is not None and self.calibration.basis == "negatives"

    def summary(self) -> dict[str, Any]:
        basis = self.calibration and self.calibration.basis
        return {
            "calibrated_from": basis,
            "weights": self.weights,
            "units": self.units,
            "gallery_top1": self.top1,
        }

    def as_stated(self, ranking: Ranking) -> Ranking:
        """With the probabilities that users get."""
        if self.calibration is None or ranking.probability is None:
            return ranking
        return replace(ranking, probability=self.calibration.of_ranked(ranking.probability))

    def note(self) -> None:
        """Tell the user if the probabilities do not rest on this gallery's own pairs."""
        basis = self.calibration and self.calibration.basis
        if basis == "negatives":
            log.info(
                "Few individuals of the gallery were seen twice, so probabilities rest on its "
                "pairs of different animals and on a shipped calibration."
            )
        elif basis != "pairs":
            outcome = "rest on a shipped calibration alone" if basis else "are left empty"
            log.info(f"The gallery has too few labelled individuals, so probabilities {outcome}.")

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Fit":
        calibration = stored["calibration"] and Calibration.from_json(stored["calibration"])
        branches = {name: Calibration.from_json(one) for name, one in stored["branches"].items()}
        return replace(Fit(**stored), calibration=calibration, branches=branches)


def _logistic(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + np.tanh(log_odds / 2) / 2


def _isotonic(
    standardised: np.ndarray, outcome: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, ...]:
    """A knot at the centre of each step."""
    from scipy.optimize import isotonic_regression

    values, places = np.unique(standardised, return_inverse=True)
    weights = np.bincount(places, weight)
    steps = isotonic_regression(np.bincount(places, weight * outcome) / weights, weights=weights)
    starts = steps.blocks[:-1]
    return np.add.reduceat(values * weights, starts) / steps.weights, steps.x[starts]


def _regression(
    standardised: np.ndarray, outcome: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, ...]:
    from scipy.optimize import minimize

    def loss(line: np.ndarray) -> float:
        log_odds = line[0] * standardised + line[1]
        return weight @ (np.logaddexp(0, log_odds) - outcome * log_odds)

    line = minimize(loss, [1, -2], bounds=[(0.01, None), (None, None)]).x
    return _KNOTS, _logistic(line[0] * _KNOTS + line[1])
