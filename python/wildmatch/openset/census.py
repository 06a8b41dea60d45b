"""How many animals the clusters stand for.

A cluster with no known name is a new animal, or a stray: photos that failed to match their own
animal. The gallery shows how common strays are, and the batch shows what sizes its new animals
have. Each sample draws those rates from their posterior, and then decides every cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.linking import Clusters
from wildmatch.openset.odds import Model

SAMPLES = 400
_STEPS = 60
UNSEEN = 0.03  # Beside the chances of a cluster's links: that its animal is not among them.
_MOST_FLANK_EVIDENCE = 30  # Individuals.


@dataclass(frozen=True)
class Census:
    individuals: np.ndarray  # Per sample.
    new: np.ndarray  # Per sample: those of them that the gallery lacks.
    is_stray: np.ndarray  # Per cluster, as a chance.


def take_census(
    evidence: Evidence, clusters: Clusters, unaided: Clusters, model: Model, seed: int
) -> Census:
    """`unaided` are the clusters before any answer, to show how many strays were found."""
    random, count = np.random.default_rng([seed, 5]), len(clusters.sizes)
    asked, known = np.split(clusters.labels, [evidence.queries])
    seen = np.bincount(asked + 1, evidence.shares[: len(asked)], count + 1)[1:]
    is_known, loose = np.isin(np.arange(count), known), _loose(clusters)
    sizes, bursts, made = _whole(clusters.sizes[loose]), max(seen.sum(), 1), clusters.made

    typical = np.median(leads(unaided)[_loose(unaided)]) if len(_loose(unaided)) else 0
    likeness = (UNSEEN + leads(clusters)[loose]) / (UNSEEN + typical)
    called_new = _whole(seen[clusters.anchored & ~is_known])
    found = max(len(_loose(unaided)) - len(loose) - len(called_new), 0)
    rates = _Rates(model, bursts, found, np.append(sizes, called_new), likeness, random)
    chances = rates.of_a_stray(sizes, likeness)
    is_stray = random.random(chances.shape) < chances
    new = len(called_new) + (~is_stray).sum(axis=1)

    # A link that was made may be wrong, and what it brought may be an animal of its own.
    alone = (1 - made.chances) * (1 - rates.of_a_stray(_whole(made.moved), 1))
    parted = random.random(alone.shape) < alone
    new += parted.sum(axis=1)
    is_only_link = is_known[made.large] & (
        made.moved == np.bincount(asked + 1, None, count + 1)[1:][made.large]
    )
    present = (is_known & (seen > 0)).sum() - parted[:, is_only_link].sum(axis=1)

    # A stray may be the only sign of a known animal. By Good and Turing, that is as likely as a
    # placed burst is to be its known animal's only one.
    is_once = is_known & (seen > 0) & (_whole(seen) == 1)
    placed = seen[clusters.anchored].sum() + (~is_stray * (sizes > 1)) @ sizes
    once, twice = is_once.sum(), (is_known & (_whole(seen) == 2)).sum()
    if absent := min((is_known & (seen == 0)).sum(), (once + 1) ** 2 // (2 * twice + 1)):
        share = random.beta(once + 0.5, np.maximum(placed - once, 0) + 0.5)
        hits = random.binomial(is_stray.sum(axis=1), share)
        present += np.minimum(random.binomial(hits, (1 + hits.clip(1) / absent) ** -0.5), absent)

    new -= _both_sides(evidence, clusters, loose, ~is_stray, seen > 0, random)
    new = np.maximum(new, seen.any() and not len(known))
    per_cluster = np.zeros(count)
    per_cluster[loose] = chances.mean(axis=0)
    return Census(np.maximum(new + present, seen.any()), new, per_cluster)


def leads(clusters: Clusters) -> np.ndarray:
    """Per cluster, the sum of its chances with those that it could join."""
    return np.bincount(clusters.left.small, clusters.left.chances, len(clusters.sizes))


def _loose(clusters: Clusters) -> np.ndarray:
    return np.flatnonzero((clusters.sizes > 0) & ~clusters.anchored)


def _whole(sizes: np.ndarray) -> np.ndarray:
    return np.rint(sizes).clip(1)


class _Rates:
    """Samples of how many strays and new animals to expect of each size, as Poisson counts.

    Strays follow a power law. The bursts of a new animal, less one, are negative binomial.
    """

    def __init__(
        self,
        model: Model,
        bursts: float,
        found: int,
        sizes: np.ndarray,
        likeness: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        self._decay = model.stray_decay
        likeness = np.append(
            np.exp(np.round(2 * np.log(likeness)) / 2), [0] * (len(sizes) - len(likeness))
        )
        kinds, counts = np.unique([sizes, likeness], axis=1, return_counts=True)
        # The logarithms of: the strays, the new animals, their mean size less one, and its shape.
        centre = np.log([model.strays * bursts, max(len(sizes) / 2, 0.5), 2, 1.5])
        spread = np.array([model.stray_spread, 1.5, 1.7, 0.8])

        def posterior(points: np.ndarray) -> np.ndarray:
            strays, animals = self._expected(points, kinds[0])
            density = np.log(strays * kinds[1] + animals + 1e-300) @ counts + found * points[:, 0]
            density -= np.exp(points[:, :2]).sum(axis=1)
            return density - (((points - centre) / spread) ** 2).sum(axis=1) / 2

        # Differential evolution (ter Braak 2006): a step is the difference of two other samples.
        points = centre + spread * random.standard_normal((8 * SAMPLES, 4))
        density = posterior(points)
        best = np.argsort(-density)[:SAMPLES]
        points, density = points[best], density[best]
        for _ in range(_STEPS):
            trial = points + 0.6 * (random.permutation(points) - random.permutation(points))
            theirs = posterior(trial)
            moves = np.log(random.random(SAMPLES)) < theirs - density
            points[moves], density[moves] = trial[moves], theirs[moves]
        self._points = points

    def _expected(self, points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strays, animals, mean, shape = np.exp(points.clip(-12, 14)).T[:, :, None]
        sizes, place = np.unique(sizes, return_inverse=True)
        of_strays = sizes ** (1 - self._decay) - (sizes + 1) ** (1 - self._decay)
        more = sizes - 1
        log_share = gammaln(more + shape) - gammaln(shape) - gammaln(sizes)
        log_share -= shape * np.log1p(mean / shape) + more * np.log1p(shape / mean)
        return (strays * of_strays)[:, place], (animals * np.exp(log_share))[:, place]

    def of_a_stray(self, sizes: np.ndarray, likeness: np.ndarray | float) -> np.ndarray:
        """(samples, clusters) chances."""
        strays, animals = self._expected(self._points, sizes)
        return strays * likeness / (strays * likeness + animals)


def _both_sides(
    evidence: Evidence,
    clusters: Clusters,
    loose: np.ndarray,
    is_new: np.ndarray,
    is_seen: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Per sample, the animals that were counted once from the left and once from the right."""
    count, shares = len(clusters.sizes), evidence.shares
    left, right = (
        np.bincount(clusters.labels + 1, shares * (evidence.flanks == side), count + 1)[1:]
        for side in (LEFT, RIGHT)
    )
    is_known = np.isin(np.arange(count), clusters.labels[evidence.queries :])
    # Whether an animal that is seen often shows both sides. A gallery in which none does may only
    # have them under two names.
    often = is_known & (left + right >= 3)
    both = (often & (left > 0) & (right > 0)).sum()
    votes = np.array([both, often.sum() - both]) * bool(both)
    shown = random.beta(
        *(0.5 + votes * min(1, _MOST_FLANK_EVIDENCE / max(votes.sum(), 1))), (SAMPLES, 1)
    )

    heads = np.tile(clusters.anchored & is_seen, (SAMPLES, 1))
    heads[:, loose] = is_new
    sides = [heads & (own > 0) & (other == 0) for own, other in ((left, right), (right, left))]
    one_sided = (left > 0) != (right > 0)
    has_other = random.random((SAMPLES, one_sided.sum())) < shown * (
        1 - 0.5 ** (left + right)[one_sided]
    )
    wanted = (heads[:, one_sided] & has_other).sum(axis=1) + random.integers(2, size=SAMPLES)
    unnamed = (heads & one_sided & ~is_known).sum(axis=1)
    return np.min([wanted // 2, unnamed, *(side.sum(axis=1) for side in sides)], axis=0)
