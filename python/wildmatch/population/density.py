"""Spatial capture-recapture by conditional likelihood (Borchers and Efford 2008)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, log_expit

from wildmatch.messages import counted
from wildmatch.population.habitat import Habitat, cells_around
from wildmatch.population.likelihood import Fit, Histories, NoEstimate, maximise
from wildmatch.population.pooling import Estimate, fit_all, pool

FEWEST_MOVES = 5
_HUNDRED_KM2 = 1e8
_FAINT = 1e-4  # The buffer ends where detection has fallen to this share of g0.
_STEP = 2**0.25  # Between the values of sigma for which cells are laid out.
_COMPARED = 5  # Catalogues on which the detection function is chosen.


class Shape(NamedTuple):
    """Detection is g0 * exp(-(distance / sigma) ** power / power)."""

    power: int
    spread: float  # An animal's standard deviation along one axis, in sigmas.
    cell: float  # In sigmas. Smaller cells change the density by under 1%.

    @property
    def buffer(self) -> float:
        """In sigmas."""
        return (-self.power * np.log(_FAINT)) ** (1 / self.power)


SHAPES = {"halfnormal": Shape(2, 1, 0.5), "exponential": Shape(1, 3**0.5, 0.7)}


@dataclass(frozen=True)
class _Ranges:
    """The parameters are logit g0 and log sigma."""

    weights: np.ndarray  # The cells' areas.
    falls: np.ndarray  # distance ** power / power, for each station and cell.
    power: int

    def log_chance(self, parameters: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | float]]:
        fall = self.falls * np.exp(-self.power * parameters[1])
        return log_expit(parameters[0]) - fall, [expit(-parameters[0]), self.power * fall]


class _Fitter:
    def __init__(self, shape: Shape, positions: np.ndarray, habitat: Habitat | None) -> None:
        self.shape, self.positions, self.habitat = shape, positions, habitat
        self.across = np.hypot(*np.ptp(positions, axis=0))
        self._laid_out: dict[int, _Ranges] = {}

    def __call__(self, histories: Histories, near: Fit | None = None) -> Estimate:
        """The cells and the buffer suit a sigma, so they are laid out anew until it stays."""
        if not histories.moves:
            raise NoEstimate("No animal was seen at two stations.")
        start: np.ndarray | Fit = near or self._first_guess(histories)
        log_sigma = (start.parameters if isinstance(start, Fit) else start)[1]
        for _ in range(8):
            step = int(np.ceil(log_sigma / np.log(_STEP)))
            start = fit = maximise(self._ranges(step), histories, start)
            log_sigma = fit.parameters[1]
            if log_sigma > np.log(self.across / self.shape.spread):
                raise NoEstimate(
                    "The animals range over all the stations, so these cannot show how large an "
                    "area they use. It takes stations that are further apart."
                )
            if -2 < log_sigma / np.log(_STEP) - step < 0.5:
                animals = histories.individuals
                return Estimate(0, animals / fit.exposed, 1 / animals + fit.variance, fit)
        raise NoEstimate("The model does not settle on these captures.")

    def _first_guess(self, histories: Histories) -> np.ndarray:
        is_sure = histories.sureness > 0.5
        animal, places = histories.animal[is_sure], self.positions[histories.station[is_sure]]
        counts = np.bincount(animal)
        centres = np.column_stack([np.bincount(animal, one) / counts for one in places.T])
        squares = ((places - centres[animal]) ** 2).sum()
        sigma = np.sqrt(squares / (2 * (counts - 1).sum())) / self.shape.spread
        return np.array([-2, np.log(max(sigma, self.across / 1000))])

    def _ranges(self, step: int) -> _Ranges:
        if step not in self._laid_out:
            sigma, (power, _, cell) = _STEP**step, self.shape
            reach = self.shape.buffer * sigma
            centres, areas = cells_around(self.positions, reach, cell * sigma, self.habitat)
            falls = cdist(self.positions, centres) ** power / power
            self._laid_out[step] = _Ranges(areas / _HUNDRED_KM2, falls, power)
        return self._laid_out[step]


def fit_density(
    catalogues: Sequence[Histories],
    positions: np.ndarray,
    habitat: Habitat | None = None,
    detection: str = "auto",
) -> dict[str, Any]:
    """Animals per 100 km², from stations' positions in metres. Raises `NoEstimate`."""
    if (moves := int(np.median([one.moves for one in catalogues]))) < FEWEST_MOVES:
        raise NoEstimate(
            f"With {counted(moves, 'recapture')} at another station, nothing shows how far the "
            f"animals range. It takes at least {FEWEST_MOVES}, and 20 are better."
        )
    names = list(SHAPES) if detection == "auto" else [detection]
    fitters = {name: _Fitter(SHAPES[name], positions, habitat) for name in names}
    aic = {}
    for name, fitter in fitters.items():
        with suppress(NoEstimate):  # If neither has a fit, the fit below says why.
            compared = fit_all(fitter, catalogues[:_COMPARED])
            aic[name] = float(np.mean([one.fit.aic for one in compared]))
    chosen = min(aic, key=aic.__getitem__, default=names[0])
    estimates = fit_all(fitters[chosen], catalogues)
    pooled = pool(estimates)
    sigma = float(np.exp(pooled.parameters[1]))
    return {
        "density": pooled.value,
        "low": pooled.low,
        "high": pooled.high,
        "g0": float(expit(pooled.parameters[0])),
        "sigma": sigma,
        "detection": chosen,
        "delta_aic": {name: value - aic[chosen] for name, value in aic.items()},
        "buffer": float(SHAPES[chosen].buffer * sigma),
        "effective_area_km2": 100 * float(np.median([one.fit.exposed for one in estimates])),
        "from_identities": pooled.from_identities,
    }
