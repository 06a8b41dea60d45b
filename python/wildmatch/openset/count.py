"""How many animals the clusters stand for, given that some clusters are strays.

A cluster with no known name is a new animal, or a stray: photos that failed to match their own
animal. Each sample draws the rates of both, and then decides every cluster and every link.

The gallery shows how common strays are, and they get rarer with size by a power law. The bursts of
a new animal, less one, are negative binomial. Both counts are Poisson.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.linking import Clusters
from wildmatch.openset.method import Count
from wildmatch.openset.odds import LinkModel

_SAMPLES = 400
_STEPS = 60
_MOST_KNOWN = 5  # What the known animals' sizes count for, as a guide to those of new ones.

_LEAST_UNSEEN = 0.03
_MISSED_AGAIN, _ALWAYS_MISSED = 0.5, 0.05
_MOST_FLANKS = 20  # Known animals are only a rough guide to new ones, however many there are.


@dataclass(frozen=True)
class CountEstimate:
    count: Count
    is_stray: np.ndarray  # Per cluster, as a chance.
    unseen: float  # Beside a cluster's leads: the chance of an animal that is not among them.


def estimate_count(
    evidence: Evidence, clusters: Clusters, unaided: Clusters, model: LinkModel, seed: int
) -> CountEstimate:
    """`unaided` are the clusters before any answer, to show how many strays were found."""
    random, made, loose = np.random.default_rng([seed, 5]), clusters.made, clusters.loose
    is_query = evidence.is_query
    seen, is_known = clusters.total(evidence.shares * is_query), clusters.total(~is_query) > 0
    is_seen, bursts = seen > 0, np.rint(seen).clip(1)

    before, now = (
        one.leads[one.loose] if one.loose.any() else np.zeros(1) for one in (unaided, clusters)
    )
    unseen = min(model.strays * seen.sum() / len(before), 1) - before.clip(0, 1).mean()
    unseen = max(unseen, _LEAST_UNSEEN)
    likeness = (unseen + clusters.leads) / (unseen + np.median(now)) * loose
    # Answers take leads away. They also recalibrate those that are left, so the loss counts half.
    remaining = min((unseen + np.median(now)) / (unseen + np.median(before)), 1) ** 0.5
    unnamed = is_seen & ~is_known
    found = max(unaided.loose.sum() - unnamed.sum(), 0)
    rates = _StrayRates(
        model,
        seen.sum(),
        found,
        bursts[unnamed],
        likeness[unnamed],
        bursts[is_seen & is_known],
        random,
    )
    chances = rates.of_a_stray(bursts[unnamed], remaining * likeness[unnamed])
    is_animal = np.tile(is_seen, (_SAMPLES, 1))
    is_animal[:, unnamed] = random.random(chances.shape) >= chances

    # A link may be wrong, and what it brought may be an animal of its own.
    doubtful = made.take(made.chances < 0.999)
    is_wrong = random.random((_SAMPLES, len(doubtful.moved))) > doubtful.chances
    parted = is_wrong & (random.random(is_wrong.shape) > rates.of_a_stray(doubtful.moved, 1))
    is_only_link = doubtful.moved == clusters.total(is_query)[doubtful.large]
    present = (is_seen & is_known).sum() - is_wrong[:, is_only_link].sum(axis=1)
    new = is_animal[:, unnamed].sum(axis=1) + parted.sum(axis=1)

    strays = (is_seen & ~is_animal).sum(axis=1) + (is_wrong & ~parted).sum(axis=1)
    hidden = _hidden_animals(
        strays, bursts[is_seen], is_known[is_seen], is_animal[:, is_seen], random
    )
    absent = np.minimum(hidden, (is_known & ~is_seen).sum())
    new += hidden - absent - _counted_twice(evidence, clusters, is_animal, model, random)
    new = np.maximum(new, is_seen.any() and not is_known.any())
    is_stray = np.zeros(len(seen))
    is_stray[unnamed] = chances.mean(axis=0)
    individuals = np.maximum(new + present + absent, is_seen.any())
    return CountEstimate(Count(individuals, new), is_stray, unseen)


def _hidden_animals(
    strays: np.ndarray,
    bursts: np.ndarray,
    is_known: np.ndarray,
    is_animal: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Per sample, the known animals whose only photos are strays.

    A stray is one of theirs as often as a placed burst is its animal's only one (Good and Turing),
    and Chao's estimate says among how many animals those are spread.
    """
    once, twice = ((bursts[is_known] == count).sum() for count in (1, 2))
    # A burst is less likely to stray with every further one that it could have joined.
    exposure = bursts * np.maximum(_MISSED_AGAIN ** (bursts - 1), _ALWAYS_MISSED)
    placed = is_animal @ (exposure * (is_known | (bursts > 1)))
    share = random.beta(once + 0.1, placed - once + 0.5) * is_known.any()
    hits = random.binomial(strays, share)
    crowding = (hits - 1).clip(1e-6) * (2 * twice + 1) / (once + 1) ** 2
    return random.binomial(hits, -np.expm1(-crowding) / crowding)


def _counted_twice(
    evidence: Evidence,
    clusters: Clusters,
    is_animal: np.ndarray,
    model: LinkModel,
    random: np.random.Generator,
) -> np.ndarray:
    """Per sample, the animals that were counted once from the left and once from the right."""
    asked, known = (
        np.array(
            [
                clusters.total(evidence.shares * part * (evidence.flanks == side))
                for side in (LEFT, RIGHT)
            ]
        )
        for part in (evidence.is_query, ~evidence.is_query)
    )
    # An animal that shows one side often will have shown the other too, if animals turn at all.
    # Those that the gallery has from both sides tell whether they do.
    would_show, is_whole = 1 - 0.5**asked, known.all(axis=0)
    both = asked[:, is_whole].all(axis=0).sum()
    expected = would_show[:, is_whole].sum() / 2 * (1 - model.strays)
    votes = np.array([both, max(expected - both, 0)])
    does, does_not = 0.5 + votes / max(votes.sum() / _MOST_FLANKS, 1)
    turns = random.beta(does, does_not, (_SAMPLES, 1))

    shown = asked + known > 0
    halves = np.flatnonzero(shown.sum(axis=0) == 1)
    is_animal, is_named = is_animal[:, halves], known[:, halves].any(axis=0)
    has_other = random.random(is_animal.shape) < turns * would_show[:, halves].sum(axis=0)
    pairs = ((is_animal & has_other).sum(axis=1) + random.integers(2, size=_SAMPLES)) // 2
    limits = ((is_animal & kind).sum(axis=1) for kind in (*shown[:, halves], ~is_named))
    return np.min([pairs, *limits], axis=0)


class _StrayRates:
    """Samples of the posterior.

    `sizes` are those of the clusters with no known name. Their `likeness` to others multiplies
    the odds of a stray. `found` strays have been placed by a person.
    """

    def __init__(
        self,
        model: LinkModel,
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
        points = centre + spread * random.standard_normal((8 * _SAMPLES, 5))
        best = np.argsort(-(density := posterior(points)))[:_SAMPLES]
        points, density = points[best], density[best]
        for _ in range(_STEPS):
            trial = points + 0.6 * (random.permutation(points) - random.permutation(points))
            theirs = posterior(trial)
            moves = random.standard_exponential(_SAMPLES) > density - theirs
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
