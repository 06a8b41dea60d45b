"""One figure and interval from the fits of many catalogues, any of which may be the true one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from wildmatch.messages import progress
from wildmatch.population.likelihood import Fit, Histories, NoEstimate

_TAIL = 0.025
_WIDEST = 30  # Times that an interval's high end may be its low end, for it to say anything.


@dataclass(frozen=True)
class Estimate:
    """`least`, and a log-normal amount above it."""

    least: float
    above: float
    relative_variance: float
    fit: Fit


@dataclass(frozen=True)
class Pooled:
    value: float
    low: float
    high: float
    from_identities: float  # The share of the width that would go if all names were certain.
    parameters: np.ndarray  # Their medians.


def fit_all(
    fit: Callable[[Histories, Fit | None], Estimate], catalogues: Sequence[Histories]
) -> list[Estimate]:
    """A catalogue that has no fit may hold any number, so only the interval's tail can spare it."""
    found: dict[bytes, Estimate] = {}
    estimates: list[Estimate] = []
    failures = 0
    with progress("Fitting catalogues", len(catalogues)) as advance:
        for one in catalogues:
            key = np.concatenate([one.animal, one.station, one.occasion, one.sureness]).tobytes()
            try:
                found[key] = found.get(key) or fit(one, estimates[0].fit if estimates else None)
                estimates.append(found[key])
            except NoEstimate as error:
                if (failures := failures + 1) > _TAIL * len(catalogues):
                    doubt = " That is so for some of the plausible catalogues: review more photos."
                    raise NoEstimate(f"{error}{doubt * bool(estimates)}") from None
            advance(1)
    return estimates


def pool(estimates: Sequence[Estimate]) -> Pooled:
    """The median and the central 95% of their mixture."""
    low, value, high = (_quantile(estimates, share) for share in (_TAIL, 0.5, 1 - _TAIL))
    alone = np.mean([np.log(_quantile([e], 1 - _TAIL) / _quantile([e], _TAIL)) for e in estimates])
    if not high < _WIDEST * low:
        cure = "It takes more recaptures."
        if alone < np.log(_WIDEST):
            cure = "That is owed to the doubt about who is who, so review more photos."
        raise NoEstimate(f"The interval would span more than a factor of {_WIDEST}. {cure}")
    share = max(1 - alone / max(np.log(high / low), 1e-9), 0)
    parameters = np.median([one.fit.parameters for one in estimates], axis=0)
    return Pooled(value, low, high, float(share) if high > low * 1.000001 else 0, parameters)


def _quantile(estimates: Sequence[Estimate], share: float) -> float:
    least, above, variance = np.array(
        [(e.least, e.above, e.relative_variance) for e in estimates]
    ).T
    above, spread = above.clip(1e-9), np.sqrt(np.log1p(variance)).clip(1e-9)

    def excess(log_value: float) -> float:
        reached = (np.exp(log_value) - least).clip(1e-300) / above
        return ndtr(np.log(reached) / spread).mean() - share

    return float(np.exp(brentq(excess, -100, 100)))
