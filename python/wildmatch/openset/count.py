"""Drawing whole catalogues that fit the evidence, and counting the animals in each.

Each draw first takes its own weights, so that doubt about how often matches are missed widens the
count. Then every group makes its choice.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from wildmatch.openset.choices import UNLISTED, Chances
from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.linking import Clusters
from wildmatch.openset.method import Count
from wildmatch.openset.odds import LinkModel

INTERVAL = 0.05, 0.5, 0.95
_DRAWS = 200
_MAY_BE_NEW = 0.25
_CELLS = 2**21  # Of the arrays of one block of draws.
_MOST_FLANKS = 20  # Known animals are only a rough guide to new ones, however many there are.


def draw_catalogues(
    clusters: Clusters, model: LinkModel, count: int, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, Chances]]:
    """Blocks of (draws, groups): the first group of each one's animal, and the chances for it."""
    choices, rows, order = clusters.choices, clusters.choices.rows, clusters.order
    # Evenly spread quantiles give a steadier interval than as many random numbers.
    even = np.tile(ndtri((np.arange(count) + 0.5) / count), (len(model.mean), 1))
    normals, groups = random.permuted(even, axis=1).T, np.arange(len(order))
    before = np.minimum(np.argsort(order), (clusters.links < 0).sum())
    for block in np.array_split(normals, min(count * len(rows.target) // _CELLS + 1, count)):
        chances = choices.chances(model.draws(block))
        either = chances.matched + chances.missed
        ladder = either.cumsum(axis=1)
        luck = random.random(chances.new.shape)
        steps = (ladder - either)[:, choices.starts] + luck
        picked = np.array(list(map(np.searchsorted, ladder, steps))).clip(0, len(rows.target) - 1)
        is_new = (luck >= 1 - chances.new) | (rows.chooser[picked] != groups)
        anyone = order[(random.random(luck.shape) * before).astype(int)]
        parents = np.where(rows.target[picked] == UNLISTED, anyone, rows.target[picked])
        yield _roots(np.where(is_new, groups, parents)), chances


def _roots(parents: np.ndarray) -> np.ndarray:
    while not np.array_equal(above := np.take_along_axis(parents, parents, 1), parents):
        parents = above
    return parents


def estimate_count(
    evidence: Evidence, clusters: Clusters, model: LinkModel, seed: int
) -> tuple[Count, Chances]:
    """Also gives the mean chances of the draws."""
    random, groups = np.random.default_rng([seed, 5]), clusters.given.groups
    is_known = clusters.total(~evidence.is_query) > 0
    asked = np.unique(groups[: evidence.queries][groups[: evidence.queries] >= 0])
    parts, sums = [], []
    for animals, chances in draw_catalogues(clusters, model, _DRAWS, random):
        is_seen = np.zeros(animals.shape, bool)
        np.put_along_axis(is_seen, animals[:, asked], True, 1)
        is_first = animals == np.arange(len(is_known))
        twice = _counted_twice(evidence, clusters, is_seen, random)
        new = (is_seen & ~is_known).sum(axis=1) - twice
        parts.append([is_seen.sum(axis=1) - twice, new, (is_known & ~is_first).sum(axis=1)])
        sums.append([one.sum(axis=0) for one in chances])
    means = Chances(*(np.sum(one, axis=0) / _DRAWS for one in zip(*sums, strict=True)))
    individuals, new, duplicates = np.hstack(parts)
    # Many small doubts make the catalogue as it stands a rare draw, but the interval must hold it.
    standing = ((means.new > _MAY_BE_NEW) & (clusters.links < 0) & ~is_known)[asked].sum()
    highest = np.argsort(new - duplicates)[int(_DRAWS * INTERVAL[-1]) - 2 :]
    short = (standing - new[highest]).clip(0)
    individuals[highest], new[highest] = individuals[highest] + short, new[highest] + short
    return Count(individuals, new, duplicates=duplicates), means


def _counted_twice(
    evidence: Evidence, clusters: Clusters, is_animal: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Per draw, the animals that were counted once from the left and once from the right."""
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
    votes = np.array([both, max(would_show[:, is_whole].sum() / 2 - both, 0)])
    does, does_not = 0.5 + votes / max(votes.sum() / _MOST_FLANKS, 1)
    turns = random.beta(does, does_not, (len(is_animal), 1))

    shown = asked + known > 0
    halves = np.flatnonzero(shown.sum(axis=0) == 1)
    is_animal, is_named = is_animal[:, halves], known[:, halves].any(axis=0)
    has_other = random.random(is_animal.shape) < turns * would_show[:, halves].sum(axis=0)
    pairs = ((is_animal & has_other).sum(axis=1) + random.integers(2, size=len(turns))) // 2
    limits = ((is_animal & kind).sum(axis=1) for kind in (*shown[:, halves], ~is_named))
    return np.min([pairs, *limits], axis=0)
