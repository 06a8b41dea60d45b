"""The odds that two clusters of photos are one animal, and how they are learned."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from wildmatch.openset.evidence import USUAL_MATCH, Evidence

# The weight of each feature of two clusters. docs/methods.md has their origin.
_SHIPPED = {
    "constant": -1.21,
    "best match": 1.04,
    "matches": 0.5,
    "comparable pairs": -0.44,
    "smaller size": -0.65,
    "known": -2.79,
    "best match, if known": 0.47,
    "matched among queries": 1.07,
    "comparable pairs, where matches are strong": -0.35,
}
FAINT = -1.5  # A standardised score that says next to nothing.
_MISTAKES = 0.01  # The share of a gallery's names, or of a person's answers, taken to be wrong.
_PRIOR_EXAMPLES = 30  # What the weights so far count for against new examples.


@dataclass(frozen=True)
class LinkModel:
    """What the gallery shows of this species. The defaults serve where it cannot."""

    weights: tuple[float, ...] = tuple(_SHIPPED.values())
    encounter: float = -np.inf  # The log odds that two photos of an encounter are one animal.
    # A stray is a cluster that failed to join its animal. Their number per burst, how far its
    # logarithm may be off, and the power by which they get rarer with size.
    strays: float = 0.04
    stray_spread: float = 1.2
    stray_decay: float = 2.5

    def updated(
        self, features: np.ndarray, is_same: np.ndarray, typical: np.ndarray, repeats: float = 1
    ) -> Self:
        """The model after learning from these examples.

        The odds of `typical` features are held back from changing. `repeats` says how many of the
        examples rest on the same photos.
        """
        from scipy.optimize import minimize

        if not len(is_same):
            return self
        start, signs = np.array(self.weights), 2.0 * is_same - 1
        # The prior is as if typical examples, all in doubt, had agreed with the weights so far.
        stiffness = _PRIOR_EXAMPLES / 4 * typical.T @ typical / len(typical) + np.eye(len(start))

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            right = expit(signs * (features @ (start + step)))
            seen = _MISTAKES + (1 - 2 * _MISTAKES) * right
            slope = signs * (1 - 2 * _MISTAKES) * right * (1 - right) / seen
            return (
                step @ stiffness @ step / 2 - np.log(seen).sum() / repeats,
                stiffness @ step - slope @ features / repeats,
            )

        step = minimize(loss, np.zeros(len(start)), jac=True).x
        return replace(self, weights=tuple((start + step).round(3).tolist()))

    def to_json(self) -> dict[str, Any]:
        encounter = self.encounter if np.isfinite(self.encounter) else None
        weights = dict(zip(_SHIPPED, self.weights, strict=True))
        return asdict(self) | {"weights": weights, "encounter": encounter}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "LinkModel":
        weights = tuple(float(stored["weights"][name]) for name in _SHIPPED)
        encounter = -np.inf if stored["encounter"] is None else stored["encounter"]
        return replace(LinkModel(**stored), weights=weights, encounter=encounter)


def pair_terms(strengths: np.ndarray) -> np.ndarray:
    """(2, pairs): what each pair of photos adds to the sums between their clusters."""
    return np.stack([np.exp(strengths), np.interp(strengths, [FAINT, 1], [0, 1])])


def link_features(
    sums: np.ndarray,
    comparable: np.ndarray,
    smaller: np.ndarray,
    is_known: np.ndarray,
    evidence: Evidence,
) -> np.ndarray:
    """(n, features). Pairs of one flank that do not match count against two clusters."""
    # A soft maximum of the scores, which levels off since some animals look alike.
    best = 4 * np.arcsinh(np.log(sums[0]) / 4)
    counts = np.log([1 + sums[1], comparable.clip(1), smaller.clip(1)])
    # Where most photos have a match, a lone one probably has too. A cluster has found its own.
    lonely = np.minimum(evidence.match_odds, evidence.match_odds / smaller.clip(1)) * ~is_known
    # A mismatch means more where true matches are strong. It must never come to count in favour.
    batch = lonely, max(evidence.usual_match - USUAL_MATCH, 0) * counts[1]
    return np.stack([np.ones(len(best)), best, *counts, is_known, best * is_known, *batch], axis=1)
