"""Telling the queries that show another kind of animal than the gallery's, or none.

Keypoints find some likeness in anything, and the odds were fitted on photos of one species.
"""

import numpy as np

from wildmatch.openset.evidence import Evidence
from wildmatch.search.index import Index
from wildmatch.vectors import unit

_COMPARED = 1024  # Gallery photos.
_LEAST_SHARE = 0.5  # Of the likeness that the backbone finds between two of the gallery's animals.
_UNMISTAKABLE = 8  # A standardised score that overrules the backbone.


def likeness_to_gallery(index: Index, embeddings: np.ndarray | None) -> np.ndarray | float:
    """Per query, as a share of what is usual between two individuals. It is 1 if none can tell."""
    known, who = index.features.embeddings, index.labels.individuals
    if embeddings is None or known is None or index.models.own_embeddings or not len(known):
        return 1
    rows = np.unique(np.linspace(0, len(known) - 1, _COMPARED).astype(int))
    known, who = unit(known[rows].astype(np.float32)), who[rows]
    usual = np.median(np.where(who[:, None] != who, known @ known.T, 0).max(axis=1))
    return (unit(embeddings.astype(np.float32)) @ known.T).max(axis=1) / usual if usual > 0 else 1


def are_of_other_species(evidence: Evidence, likeness: np.ndarray | float) -> np.ndarray:
    """Per query. One photo of a burst that is like the gallery's speaks for all of them."""
    is_like = np.ones(len(evidence.flanks), bool)
    is_like[: evidence.queries] = likeness >= _LEAST_SHARE
    sure = evidence.pairs[:, evidence.strengths > _UNMISTAKABLE]
    is_like[sure[:, is_like[sure].any(axis=0)]] = True
    return ~np.isin(evidence.nodes, evidence.nodes[is_like[: evidence.queries]])
