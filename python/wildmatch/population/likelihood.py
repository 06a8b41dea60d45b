"""The likelihood of capture histories, given that each animal was caught at least once.

An animal is of one of many kinds, which is not observed: the cell in which its range is centred, or
how easily it is caught. A model says how likely each kind is to be seen at each station.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import optimize, sparse

_STEP = 1e-4  # For the curvature, from the gradient.
_FLAT = 0.05  # A maximum's steepest slope.


class NoEstimate(Exception):
    """The captures cannot carry an estimate. The message says why, for the user."""


class Model(Protocol):
    @property
    def weights(self) -> np.ndarray:
        """How common each kind is."""

    def log_chance(self, parameters: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | float]]:
        """For each station and kind in a whole occasion, and its slope in each parameter."""


class Histories:
    """An animal counts once for each station and occasion. `effort` is 1 for a whole occasion.

    `sureness` is the chance that a capture's station says where its animal lives. Otherwise it only
    stands for one more capture of that animal, somewhere.
    """

    def __init__(
        self,
        animal: np.ndarray,
        station: np.ndarray,
        occasion: np.ndarray,
        effort: np.ndarray,
        sureness: np.ndarray | float = 1,
    ) -> None:
        animal, names = pd.factorize(animal)
        (self.animal, self.station, self.occasion), self.sureness = _surest_of_each(
            [animal, station, occasion], np.broadcast_to(sureness, len(animal))
        )
        self.individuals, self.captures, self.effort = len(names), len(self.animal), effort
        self.recaptures = self.captures - self.individuals
        _, visits = _surest_of_each([self.animal, self.station], self.sureness)
        self.moves = int((visits > 0.5).sum()) - self.individuals  # To a further station.


def _surest_of_each(keys: list[np.ndarray], sureness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-sureness)
    distinct, first = np.unique(np.array(keys)[:, order], axis=1, return_index=True)
    return distinct, sureness[order[first]]


@dataclass(frozen=True)
class Fit:
    parameters: np.ndarray
    covariance: np.ndarray
    aic: float
    exposed: float  # The sum of the kinds' weights, each times its chance of ever being caught,
    variance: float  # and the variance of its logarithm.


class _Likelihood:
    def __init__(self, model: Model, histories: Histories) -> None:
        self.model, self.totals = model, histories.effort.sum(axis=1)
        # Captures at one station with equal effort are equally likely, so they are counted up.
        efforts = histories.effort[histories.station, histories.occasion]
        (stations, efforts), place = np.unique(
            [histories.station, efforts], axis=1, return_inverse=True
        )
        self.stations, self.efforts = stations.astype(int), efforts[:, None]
        self.station_occasions = np.count_nonzero(histories.effort)
        place, is_sure, animals = place.ravel(), histories.sureness >= 1, histories.individuals
        self.sure = _counts(histories.animal[is_sure], place[is_sure], (animals, len(stations)))
        (sureness, place), which = np.unique(
            [histories.sureness[~is_sure], place[~is_sure]], axis=1, return_inverse=True
        )
        self.doubtful = _counts(histories.animal[~is_sure], which.ravel(), (animals, len(place)))
        # A doubtful capture is at its own place or, in the last column, anywhere.
        own = sureness[:, None] * (place[:, None] == np.arange(len(stations)))
        self.mixture = sparse.csr_array(np.column_stack([own, 1 - sureness]))
        self._transposed = [one.T.tocsr() for one in (self.sure, self.doubtful, self.mixture)]

    def at(self, parameters: np.ndarray) -> tuple[float, np.ndarray, float, np.ndarray]:
        """Minus the log-likelihood and its gradient; `exposed` and the gradient of its log."""
        weights, animals = self.model.weights, self.sure.shape[0]
        log_chance, slopes = self.model.log_chance(parameters)
        bounded = log_chance.clip(-100, -1e-12)
        chance = np.exp(bounded)
        hazard, odds = -np.log1p(-chance), chance / (1 - chance)
        total = self.totals @ hazard
        exposed = weights @ -np.expm1(-total)

        # Each animal is first taken as never seen. Its captures then multiply that by their odds.
        own = self.efforts * hazard[self.stations]
        seen = -np.expm1(-own)
        log_odds = np.log(seen) + own + np.minimum(log_chance - bounded, 0)[self.stations]
        parts = np.vstack([np.exp(log_odds.clip(-500, 500)), total / self.station_occasions])
        either = self.mixture @ parts
        kinds = self.sure @ log_odds + (np.log(weights) - total)
        kinds += self.doubtful @ np.log(either)
        peak = kinds.max(axis=1, keepdims=True)
        kinds -= peak
        np.exp(kinds.clip(-100, out=kinds), out=kinds)
        sums = kinds.sum(axis=1, keepdims=True)
        kinds /= sums
        value = (peak + np.log(sums)).sum() - animals * np.log(exposed)

        sure, doubtful, mixture = self._transposed
        parts *= mixture @ np.divide(doubtful @ kinds, either, out=either)
        by_capture = (sure @ kinds + parts[:-1]) * self.efforts * odds[self.stations] / seen
        by_total = parts[-1] / total - kinds.sum(axis=0)
        gradient, of_exposed = [], []
        for slope in slopes:
            of_total = self.totals @ (odds * slope)
            of_exposed.append(weights * np.exp(-total) @ of_total / exposed)
            own_slope = np.broadcast_to(slope, odds.shape)[self.stations]
            gained = np.einsum("sk,sk", by_capture, own_slope) + by_total @ of_total
            gradient.append(gained - animals * of_exposed[-1])
        return -value, -np.array(gradient), exposed, np.array(of_exposed)


def _counts(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def maximise(model: Model, histories: Histories, start: np.ndarray | Fit) -> Fit:
    """The fit of similar histories is the quickest start."""
    likelihood = _Likelihood(model, histories)
    if isinstance(start, Fit):
        # Where the likelihood was flat, its curvature would send the first step too far.
        guess = np.diag(start.covariance.diagonal().clip(1e-6, 1))
        start = start.parameters
    else:
        guess = np.eye(len(start)) / histories.captures
    with np.errstate(all="ignore"):
        best = optimize.minimize(
            lambda parameters: likelihood.at(parameters)[:2],
            start,
            jac=True,
            method="BFGS",
            options={"gtol": _FLAT / 2, "maxiter": 100, "hess_inv0": guess},
        ).x
        value, gradient, exposed, slope = likelihood.at(best)
        moved = [likelihood.at(best + step)[1] for step in _STEP * np.eye(len(best))]
    curvature = (np.array(moved) - gradient) / _STEP
    if not (np.isfinite([value, *curvature.flat]).all() and np.abs(gradient).max() < _FLAT):
        raise NoEstimate("The model does not settle on these captures.")
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    covariance = axes / sizes.clip(1e-9) @ axes.T
    return Fit(best, covariance, 2 * (value + len(best)), exposed, slope @ covariance @ slope)
