"""How many animals there are in a closed population, where the stations have no positions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from wildmatch.messages import counted
from wildmatch.population.likelihood import Fit, Histories, NoEstimate, maximise
from wildmatch.population.pooling import Estimate, fit_all, pool

FEWEST_RECAPTURES = 5
ASSUMPTIONS = (
    "An abundance assumes that no animal was born, died, came or left during the session, that "
    "each could have been photographed, and that being photographed does not change its behaviour. "
    "It belongs to no defined area, so do not divide it by one."
)
_NODES = 40


@dataclass(frozen=True)
class _Catchability:
    """On the logit scale, it is the same for all animals, or normally distributed among them."""

    scores: np.ndarray
    weights: np.ndarray
    start: tuple[float, ...]  # The mean, and the standard deviation if there is one.

    def log_chance(self, parameters: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | float]]:
        terms = [self.scores[None] ** power for power in range(len(parameters))]
        logit = np.tensordot(parameters, terms, 1)
        return log_expit(logit), [expit(-logit) * term for term in terms]

    def __call__(self, histories: Histories, near: Fit | None = None) -> Estimate:
        if not histories.recaptures:
            raise NoEstimate("No animal was seen in two occasions.")
        fit = maximise(self, histories, near or np.array(self.start))
        seen, chance = histories.individuals, min(fit.exposed, 1 - 1e-9)
        unseen = seen / chance - seen
        variance = (seen / chance) ** 2 * ((1 - chance) / seen + fit.variance)
        return Estimate(seen, unseen, variance / unseen**2, fit)


def _models() -> dict[str, _Catchability]:
    scores, weights = np.polynomial.hermite_e.hermegauss(_NODES)
    return {
        "Mt": _Catchability(np.zeros(1), np.ones(1), (-1,)),
        "Mth": _Catchability(scores, weights / weights.sum(), (-1, 0.5)),
    }


def _by_occasion(histories: Histories) -> Histories:
    """How many animals an occasion caught stands for its effort, weather and all else."""
    animal, occasion = np.unique([histories.animal, histories.occasion], axis=1)
    caught = np.bincount(occasion, minlength=1)
    return Histories(animal, 0 * animal, occasion, caught[None] / max(caught.max(), 1))


def fit_abundance(catalogues: Sequence[Histories]) -> dict[str, Any]:
    """By Huggins's conditional likelihood. Raises `NoEstimate`."""
    catalogues = list(map(_by_occasion, catalogues))
    if (count := int(np.median([one.recaptures for one in catalogues]))) < FEWEST_RECAPTURES:
        raise NoEstimate(
            f"With {counted(count, 'recapture')} in another occasion, nothing shows how many "
            f"animals were missed. It takes at least {FEWEST_RECAPTURES}. A shorter --occasion "
            "may give more."
        )
    models = _models()
    fits = {"Mt": fit_all(models["Mt"], catalogues)}
    with suppress(NoEstimate):
        fits["Mth"] = fit_all(models["Mth"], catalogues)
    aic = {name: float(np.mean([one.fit.aic for one in own])) for name, own in fits.items()}
    chosen = min(aic, key=aic.__getitem__)
    pooled = pool(fits[chosen])
    return {
        "abundance": pooled.value,
        "abundance_low": pooled.low,
        "abundance_high": pooled.high,
        "model": chosen,
        "delta_aic": {name: value - aic[chosen] for name, value in aic.items()},
        "from_identities": pooled.from_identities,
    }
