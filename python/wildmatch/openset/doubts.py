"""Finding the names and the answers to doubt, and the pairs of photos that would settle them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtr

from wildmatch.openset.answers import YES, PairAnswers
from wildmatch.openset.evidence import LEFT, RIGHT, Evidence, are_opposite
from wildmatch.openset.linking import Clusters, pair_keys
from wildmatch.openset.odds import LinkModel

DOUBTED = 0.5  # The chance of a name that few of its photos back.
_MATCH = 0.5  # A standardised score.
_HARDER = 0.75  # Of the usual share that match, since some animals are harder than others.
_TOO_FEW = 0.05  # The chance of so few matches, below which a name is doubted.
# A link's chance, for each sighting that it moves, below which a `yes` is worth asking again.
_SURPRISING = 0.1


def doubted_names(evidence: Evidence, clusters: Clusters) -> np.ndarray:
    """(2, n): a query and a gallery photo to ask about, for each name that too few queries match.

    A crop may share its pixels with another animal's. That one false match is as strong as any, and
    would name the whole cluster, although the other photos plainly do not match.
    """
    labels, count = clusters.labels, evidence.queries
    photos = pd.DataFrame({"cluster": labels, "flank": evidence.flanks}).reset_index(names="photo")
    pairs = photos[:count].merge(photos[count:].drop_duplicates(["cluster", "flank"]), on="cluster")
    pairs = pairs[pairs["flank_x"] * pairs["flank_y"] != LEFT * RIGHT].drop_duplicates("photo_x")
    if pairs.empty:
        return np.zeros((2, 0), int)
    query, other = evidence.pairs[:, evidence.strengths > _MATCH]
    backed = query[(other >= count) & (labels[query] == labels[other])]
    pairs = pairs.assign(
        burst=evidence.nodes[pairs["photo_x"]],
        is_backed=pairs["photo_x"].isin(backed),
        is_said=clusters.given.anchored[pairs["photo_x"]],
    )
    bursts = pairs.groupby(["cluster", "burst"])["is_backed"].any()
    hits, tries = bursts.groupby("cluster").agg(["sum", "size"]).to_numpy(int).T
    is_poor = bdtr(hits, tries, _HARDER * bursts.mean()) < _TOO_FEW
    is_poor &= ~pairs.groupby("cluster")["is_said"].any().to_numpy()
    poor = pairs["cluster"].isin(np.unique(pairs["cluster"])[is_poor]) & ~pairs["is_backed"]
    return pairs[poor].drop_duplicates("cluster")[["photo_x", "photo_y"]].to_numpy().T


def loosen_for_surprises(
    evidence: Evidence, unaided: Clusters, answers: PairAnswers, model: LinkModel
) -> tuple[Evidence, np.ndarray]:
    """One surprising `yes` may be a slip, so it moves a single node and not its whole cluster.

    Gives the evidence without that node's ties to its cluster, and (2, n) pairs that would confirm
    those answers: the same photo, and if possible another of the animal that it was taken for.
    """
    labels, rows, yes = unaided.labels, unaided.choices.rows, answers.that_say(YES)
    matched, missed, _ = unaided.choices.chances(model.weights)
    least = (_SURPRISING * unaided.total(evidence.sightings)[rows.chooser]).clip(_SURPRISING, 0.5)
    expected = pair_keys(np.stack([rows.chooser, rows.target]))[matched + missed >= least]
    keys, first, votes = np.unique(pair_keys(labels[yes]), True, return_counts=True)
    yes, turn = yes[:, first], np.argsort(unaided.order)
    is_lone = (votes == 1) & (keys >= 0) & np.not_equal(*labels[yes]) & ~np.isin(keys, expected)
    yes = yes[:, is_lone & ~are_opposite(evidence.flanks, yes)]
    yes = np.where(np.greater(*turn[labels[yes]]), yes, yes[::-1])
    yes = yes[:, yes[0] < evidence.queries]

    checks, answered = [], pair_keys(answers.pairs)
    for photo, other in yes.T.tolist():
        others = np.flatnonzero((labels == labels[other]) & evidence.is_usable)
        pairs = np.stack([np.full(len(others), photo), others])
        is_fresh = ~np.isin(pair_keys(pairs), answered) & ~are_opposite(evidence.flanks, pairs)
        if np.isin(pair_keys(pairs), answered).sum() < 2:  # A second opinion has to do.
            others = others[is_fresh] if is_fresh.any() else np.array([other])
            checks.append((photo, others[evidence.clarity[others].argmax()]))
    found = np.array(checks, int).reshape(-1, 2).T
    moves = np.zeros(len(labels), bool)
    moves[: evidence.queries] = np.isin(evidence.nodes, evidence.nodes[found[0]])

    def is_kept(pairs: np.ndarray) -> np.ndarray:
        return ~moves[pairs].any(axis=0) | np.not_equal(*labels[pairs])

    if not checks:
        return evidence, found
    kept, together = is_kept(evidence.pairs), evidence.same_encounter
    loosened = replace(
        evidence,
        pairs=evidence.pairs[:, kept],
        strengths=evidence.strengths[kept],
        same_encounter=together[:, is_kept(together)],
    )
    return loosened, found
