"""A person may press the wrong key. One surprising `yes` moves its photo, and not its cluster."""

from dataclasses import replace

import numpy as np

from wildmatch.openset.constraints import YES, Verdicts
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.linking import Clusters, pair_keys

_SURPRISING = 0.03  # A link's chance, below which a slip explains a `yes` as well as a match does.


def held_back(
    evidence: Evidence, unaided: Clusters, verdicts: Verdicts
) -> tuple[Evidence, np.ndarray]:
    """The evidence without the ties of each such photo, and a pair that would confirm its `yes`."""
    labels, left = unaided.labels, unaided.left
    links, yes = left.keys, verdicts.that_say(YES)
    keys, first, votes = np.unique(pair_keys(labels[yes]), True, return_counts=True)
    is_lone = (votes == 1) & np.isin(keys, links[left.chances < _SURPRISING])
    if not is_lone.any():
        return evidence, np.zeros((2, 0), int)
    keys, (one, other) = keys[is_lone], yes[:, first[is_lone]]
    order = np.argsort(links)
    smaller = left.small[order[np.searchsorted(links, keys, sorter=order)]]
    photos = np.where(labels[one] == smaller, one, other)

    moves = np.zeros(len(labels), bool)
    moves[: evidence.queries] = np.isin(evidence.nodes, evidence.nodes[photos])
    others = evidence.pairs[:, evidence.is_comparable & ~moves[evidence.pairs].any(axis=0)]
    _, askable, checks = np.intersect1d(keys, pair_keys(labels[others]), return_indices=True)
    # With no other pair to ask about, the one answer has to do.
    moves[: evidence.queries] = np.isin(evidence.nodes, evidence.nodes[photos[askable]])

    def is_kept(pairs: np.ndarray) -> np.ndarray:
        return ~moves[pairs].any(axis=0) | np.not_equal(*labels[pairs])

    kept, together = is_kept(evidence.pairs), evidence.same_encounter
    loosened = replace(
        evidence,
        pairs=evidence.pairs[:, kept],
        strengths=evidence.strengths[kept],
        same_encounter=together[:, is_kept(together)],
    )
    return loosened, others[:, checks]
