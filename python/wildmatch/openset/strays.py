"""Telling new animals from strays, by how many clusters of each size there are.

The gallery shows how common strays are, and they get rarer with size by a power law. The bursts of
a new animal, less one, are negative binomial. Both counts are Poisson.
"""

import numpy as np
from scipy.special import gammaln

from wildmatch.openset.odds import Model

SAMPLES = 400
_STEPS = 60
_MOST_KNOWN = 5  # What the known animals' sizes count for, as a guide to those of new ones.


class Rates:
    """Samples of the posterior.

    `sizes` are those of the clusters with no known name. Their `likeness` to others multiplies
    the odds of a stray. `found` strays have been placed by a person.
    """

    def __init__(
        self,
        model: Model,
        bursts: float,
        found: int,
        sizes: np.ndarray,
        likeness: np.ndarray,
        known_sizes: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        rounded = np.exp(np.round(2 * np.log(likeness + 1e-9)) / 2)
        kinds, counts = np.unique([sizes, rounded], axis=1, return_counts=True)
        guides, times = np.unique(known_sizes, return_counts=True)
        weights = times / max(len(known_sizes) / _MOST_KNOWN, 1)
        # The logarithms of: the strays, the new animals, their mean size less one, its shape,
        # and the power less one.
        usual = max(bursts / max(len(sizes) + len(known_sizes), 1) - 1, 0.2)
        expected, animals = model.strays * max(bursts, 1), max(len(sizes) / 2, 1)
        strays = expected**2 / (expected + found + found**2 / expected)  # Fewer, but never none.
        centre = np.log([strays, animals, usual, 2.5, model.stray_decay - 1])
        spread = np.array([model.stray_spread * (expected / strays) ** 0.5, 1.5, 1.7, 1.2, 0.4])

        def posterior(points: np.ndarray) -> np.ndarray:
            strays, animals = self._expected(points, kinds[0])
            density = np.log(strays * kinds[1] + animals) @ counts
            density += _log_shares(points, guides) @ weights - np.exp(points[:, :2]).sum(axis=1)
            return density - (((points - centre) / spread) ** 2).sum(axis=1) / 2

        # Differential evolution (ter Braak 2006): a step is the difference of two other samples.
        points = centre + spread * random.standard_normal((8 * SAMPLES, 5))
        best = np.argsort(-(density := posterior(points)))[:SAMPLES]
        points, density = points[best], density[best]
        for _ in range(_STEPS):
            trial = points + 0.6 * (random.permutation(points) - random.permutation(points))
            theirs = posterior(trial)
            moves = random.standard_exponential(SAMPLES) > density - theirs
            points[moves], density[moves] = trial[moves], theirs[moves]
        self._points = points

    def of_a_stray(self, sizes: np.ndarray, likeness: np.ndarray | float) -> np.ndarray:
        """(samples, clusters) chances."""
        strays, animals = self._expected(self._points, sizes)
        return strays * likeness / (strays * likeness + animals)

    def _expected(self, points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(points, sizes): the strays of each size, and the new animals."""
        sizes, place = np.unique(sizes, return_inverse=True)
        power = -np.exp(points[:, 4:])
        shares = sizes**power - (sizes + 1) ** power
        animals = np.exp((points[:, 1:2] + _log_shares(points, sizes)).clip(-600))
        return (np.exp(points[:, :1]) * shares)[:, place], animals[:, place]


def _log_shares(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    mean, shape = np.exp(points[:, 2:4]).T[:, :, None]
    ways = gammaln(sizes - 1 + shape) - gammaln(shape) - gammaln(sizes)
    return ways - shape * np.log1p(mean / shape) - (sizes - 1) * np.log1p(shape / mean)
