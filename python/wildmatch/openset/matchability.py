"""How often photos of one animal fail to match in a collection, from what needs no names."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from wildmatch.openset.evidence import Evidence

_STRONG, _CLEAR, _WEAK = 5, 3, 2  # Standardised scores.
_NEIGHBOURS = 12  # The most matches that are expected of a photo.
_SIZES = np.log([1, 2, 3, 5, 8, 16])
_STRAY_DECAY = 2  # The power by which strays get rarer with size.
USUAL_HIT_RATE, _USUAL_STRENGTH, _USUAL_SIZE = 0.7, 7, 4
# Until a collection shows otherwise, it is taken to have this share, as if from this many cases.
_USUAL_WEAK, _USUAL_FAILURES = (0.3, 4), (1 - USUAL_HIT_RATE, 10)


@dataclass(frozen=True)
class Matchability:
    """It rests on pieces: the photos that an encounter, a name or strong matches connect.

    Each figure is 0 for a usual collection.
    """

    # By size, the log odds that a piece has a weak match to a larger one. Many weak matches imply
    # more that just failed.
    weak: np.ndarray
    # By size, the logarithm of the share of pieces that could be strays, which get rarer with size.
    room: np.ndarray
    sizes: np.ndarray  # Per photo, its piece's sightings.
    failures: float  # The log odds that a pair within a piece does not match.
    strength: float  # Of the clear matches.
    crowding: float  # The logarithm of the size of a typical sighting's piece.

    @property
    def hit_rate(self) -> float:
        return float(expit(logit(USUAL_HIT_RATE) - self.failures))

    def at(self, sizes: np.ndarray) -> list[np.ndarray]:
        """`weak` and `room` for pieces of these sizes."""
        return [np.interp(np.log(sizes.clip(1)), _SIZES, one) for one in (self.weak, self.room)]

    @staticmethod
    def of(evidence: Evidence) -> "Matchability":
        pieces = _pieces(evidence)
        sizes = np.bincount(pieces, evidence.sightings)
        is_loose = (sizes > 0) & (np.bincount(pieces, ~evidence.is_query) == 0)
        ends = pieces[evidence.pairs[:, evidence.strengths > _WEAK]]
        ends, rank = ends[:, ends[0] != ends[1]], np.where(is_loose, sizes, np.inf)
        smaller = np.where(np.less(*rank[ends]), *ends)
        is_weak = np.isin(np.flatnonzero(is_loose), smaller)
        near, every = _near(sizes[is_loose]), np.arange(1, 50)
        found = near.sum(axis=1)
        strays = _near(every) @ every ** -float(_STRAY_DECAY) * (found[0] + 1)
        clear = evidence.strengths[evidence.strengths > _CLEAR]
        return Matchability(
            _against(_USUAL_WEAK, near @ is_weak, found),
            np.log((strays / (found + 1)).clip(0, 1)),
            sizes[pieces],
            float(_against(_USUAL_FAILURES, *_failures(evidence, pieces))),
            float(np.append(clear - _USUAL_STRENGTH, np.zeros(5)).mean()),
            float(np.log((sizes @ sizes / _USUAL_SIZE + 3) / (sizes.sum() + 3))),
        )


def _near(sizes: np.ndarray) -> np.ndarray:
    """How much each size counts towards each of `_SIZES`."""
    return np.exp(-4 * (np.log(sizes.clip(1)).clip(0, _SIZES[-1]) - _SIZES[:, None]) ** 2)


def _pieces(evidence: Evidence) -> np.ndarray:
    count, photos = len(evidence.flanks), np.flatnonzero(evidence.is_usable)
    units = np.append(evidence.nodes, evidence.queries + evidence.individuals)[photos]
    strong = evidence.pairs[:, evidence.strengths > _STRONG]
    ties = np.hstack([strong, evidence.same_encounter, [photos, count + units]])
    graph = sparse.coo_array((np.ones(ties.shape[1]), tuple(ties)), (2 * count, 2 * count))
    return connected_components(graph, directed=False)[1][:count]


def _failures(evidence: Evidence, pieces: np.ndarray) -> tuple[float, float]:
    shares, asked = evidence.shares, slice(evidence.queries)
    pairs = evidence.pairs[:, evidence.strengths > _WEAK]
    pairs = pairs[:, np.equal(*pieces[pairs])]
    hits = np.bincount(pairs.ravel(), shares[pairs[::-1]].ravel(), len(pieces))[asked]
    # Per piece, its bursts of an unknown flank, of the left and of the right.
    sides = np.zeros((pieces.max(initial=0) + 1, 3))
    np.add.at(sides, (pieces, evidence.flanks), shares)
    opposite = sides[pieces, -evidence.flanks] * (evidence.flanks > 0)
    tries = np.minimum(sides[pieces].sum(axis=1) - opposite - 1, _NEIGHBOURS)[asked]
    # One match may be what put a photo into its piece, so it does not count.
    weights = shares[asked] * (tries > 1.5)
    failed = 1 - ((hits - 1) / (tries - 1).clip(0.5)).clip(0, 1)
    return failed @ weights, weights.sum()


def _against(
    usual: tuple[float, int], cases: np.ndarray | float, among: np.ndarray | float
) -> np.ndarray:
    share, weight = usual
    return logit((cases + share * weight) / (among + weight)) - logit(share)
