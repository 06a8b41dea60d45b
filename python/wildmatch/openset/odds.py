"""The weights of the link model, how sure they are, and how they are learned."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from wildmatch.openset.choices import Choices, Weights

# Each feature's weight, and how far it differs between collections. `link_features` has the
# features, and benchmarks/fit_links.py fits the weights.
MATCH = {
    "constant": (-0.79, 0.7),
    "best match": (0.67, 0.15),
    "matches": (1.03, 0.2),
    "faint matches": (1.03, 0.1),
    "comparable pairs": (-1.24, 0.15),
    "smaller bursts": (-0.22, 0.1),
    "smaller sightings": (-0.64, 0.1),
    "known": (-0.02, 0.6),
    "comparable pairs, by hit rate": (-2.14, 0.1),
    "strength of clear matches": (-0.15, 0.05),
    "at one station": (0.09, 0.7),
    "faintness": (0.22, 0.4),
    "faintness, by failures": (-0.44, 0.1),
    "faintness, by weak matches": (0.20, 0.1),
}
MISS = {
    "missed": (0.10, 1.9),
    "smallness": (0.27, 1.5),
    "sightings": (-1.24, 0.3),
    "sightings, by hit rate": (-0.72, 0.15),
    "share that came before": (0.95, 0.2),
    "was linked": (1.62, 0.3),
    "weak matches": (0.82, 0.1),
    "room for strays": (0.84, 0.15),
    "share that is known": (-0.52, 0.7),
    "failures within pieces": (-0.23, 0.1),
    "size of pieces": (0.35, 0.1),
}
LIKENESS = {
    "faint match": (0.57, 0.2),
    "sightings of the animal": (-1.05, 0.4),
    "shares a station": (2.11, 0.7),
    "not yet seen": (0.00, 0.7),
    "unscored": (-0.16, 0.4),
    "rank": (-0.64, 0.15),
}
_SHIPPED = MATCH | MISS | LIKENESS
_CENTRE, _SPREAD = np.transpose(list(_SHIPPED.values()))
_ROOT = np.diag(_SPREAD)
# Where photos of one animal often fail to match, a faint score is also more often a true one.
_ROOT[list(_SHIPPED).index("faintness"), list(_SHIPPED).index("missed")] = 1.3
_STEP = 0.05  # In standard deviations, for the curvature.


class Lesson(NamedTuple):
    """Choices whose outcome is partly known. Each `fits` is the likelihood of one outcome."""

    choices: Choices
    fits: np.ndarray  # Per row.
    fits_new: np.ndarray  # Per chooser.


@dataclass(frozen=True, eq=False)
class LinkModel:
    """A normal distribution over the weights. By default it is that of any collection."""

    mean: np.ndarray = field(default_factory=_CENTRE.copy)
    root: np.ndarray = field(default_factory=_ROOT.copy)  # Of the covariance.
    encounter: float = -np.inf  # The log odds that two photos of an encounter are one animal.

    @property
    def weights(self) -> Weights:
        return _split(self.mean)

    def draws(self, normals: np.ndarray) -> Weights:
        """From (draws, features) standard normal numbers."""
        return _split(self.mean + normals @ self.root.T)

    def updated(self, lessons: Sequence[Lesson], repeats: float = 1) -> Self:
        """The posterior, by Laplace's approximation. `repeats` lessons rest on the same photos."""
        from scipy.optimize import minimize

        if not (lessons := [one for one in lessons if len(one.fits)]):
            return self

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            weights = self.draws(step)
            values, slopes = zip(
                *(choices.likelihood(weights, *seen) for choices, *seen in lessons), strict=True
            )
            slope = sum(map(np.concatenate, slopes)) @ self.root
            return step @ step / 2 - sum(values) / repeats, step - slope / repeats

        best = minimize(loss, np.zeros(len(self.mean)), jac=True, method="L-BFGS-B", tol=1e-6)
        nearby = np.array([loss(one)[1] for one in best.x + _STEP * np.eye(len(best.x))])
        curvature = (nearby - best.jac) / _STEP
        precisions, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        # The symmetric root changes smoothly, so that the count does not jump between answers.
        shrink = axes / np.sqrt(precisions.clip(1)) @ axes.T
        return replace(self, mean=self.mean + self.root @ best.x, root=self.root @ shrink)

    def towards(self, other: "LinkModel", correlation: float) -> Self:
        """What is known of a collection whose weights go with those of the `other` to a degree."""
        own, theirs = (one.root @ one.root.T for one in (self, other))
        root = np.linalg.cholesky(own + correlation**2 * (theirs - own))
        return replace(self, mean=self.mean + correlation * (other.mean - self.mean), root=root)

    def to_json(self) -> dict[str, Any]:
        return {
            "weights": dict(zip(_SHIPPED, self.mean.tolist(), strict=True)),
            "root": self.root.tolist(),
            "encounter": self.encounter if np.isfinite(self.encounter) else None,
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "LinkModel":
        """Weights of other features than today's give way to the shipped ones."""
        model = LinkModel(encounter=-np.inf if stored["encounter"] is None else stored["encounter"])
        if list(stored["weights"]) != list(_SHIPPED):
            return model
        mean = np.array(list(stored["weights"].values()))
        return replace(model, mean=mean, root=np.array(stored["root"]))


def _split(values: np.ndarray) -> Weights:
    return Weights(*np.split(values, [len(MATCH), len(MATCH) + len(MISS)], axis=-1))
