"""Finding the links and names to doubt, and the pairs of photos that would settle them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtr

from wildmatch.openset.answers import YES, PairAnswers
from wildmatch.openset.constraints import Constraints
from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.linking import Clusters, Links, pair_keys

# The least doubt for a question: that a link is missing, and that one which was made is wrong.
_WORTH_ASKING, _WORTH_CHECKING = 0.004, 0.02
_LEAST_QUESTIONS = 50  # Room for them. A larger batch has room for one per query.

DOUBTED = 0.5  # The chance of a name that few of its photos back.
_MATCH = 0.5  # A standardised score.
_HARDER = 0.75  # Of the usual share that match, since some animals are harder than others.
_TOO_FEW = 0.05  # The chance of so few matches, below which a name is doubted.
_SURPRISING = 0.03  # A link's chance, below which a slip explains a `yes` as well as a match does.


def choose_questions(
    evidence: Evidence, clusters: Clusters, chances: np.ndarray, doubted: np.ndarray
) -> pd.DataFrame:
    """A link's worth is the chance that it was decided wrongly, times what hangs on it."""
    made, left, count = clusters.made, clusters.left, len(clusters.sizes)
    photos = np.bincount(clusters.labels[: evidence.queries] + 1, minlength=count + 1)[1:]
    links = Links.joined([made, left])
    rows = np.flatnonzero(links.shown >= 0)
    links, chances = links.take(rows), np.append(made.chances, chances)[rows]
    is_made, pairs = rows < len(made.shown), evidence.pairs[:, links.shown]

    others = np.where(is_made, photos[clusters.labels[pairs[0]]] - links.moved, photos[links.large])
    # The first term is its share of the pairs that ARI counts, and the second is one animal.
    stake = links.moved * others / max(photos @ photos / 2, 1) + 1 / max((photos > 0).sum(), 1)
    doubt = np.where(is_made, 1 - chances, chances)
    table = pd.DataFrame(
        {"first": pairs[0], "second": pairs[1], "probability": chances, "worth": doubt * stake}
    )[doubt >= np.where(is_made, _WORTH_CHECKING, _WORTH_ASKING)]
    names = {"first": doubted[0], "second": doubted[1], "probability": DOUBTED, "worth": 1.0}
    table = pd.concat([pd.DataFrame(names), table]).drop_duplicates(["first", "second"])
    return table.nlargest(max(evidence.queries, _LEAST_QUESTIONS), "worth")


def doubted_names(evidence: Evidence, clusters: Clusters, given: Constraints) -> np.ndarray:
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
        is_said=given.anchored[pairs["photo_x"]],
    )
    bursts = pairs.groupby(["cluster", "burst"])["is_backed"].any()
    hits, tries = bursts.groupby("cluster").agg(["sum", "size"]).to_numpy(int).T
    is_poor = bdtr(hits, tries, _HARDER * bursts.mean()) < _TOO_FEW
    is_poor &= ~pairs.groupby("cluster")["is_said"].any().to_numpy()
    poor = pairs["cluster"].isin(np.unique(pairs["cluster"])[is_poor]) & ~pairs["is_backed"]
    return pairs[poor].drop_duplicates("cluster")[["photo_x", "photo_y"]].to_numpy().T


def loosen_for_surprises(
    evidence: Evidence, unaided: Clusters, answers: PairAnswers
) -> tuple[Evidence, np.ndarray]:
    """One surprising `yes` may be a slip, so it moves a single burst and not its whole cluster.

    Gives the evidence without that burst's ties to its cluster, and (2, n) pairs that would confirm
    those answers.
    """
    labels, left = unaided.labels, unaided.left
    links, yes = left.keys, answers.that_say(YES)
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
