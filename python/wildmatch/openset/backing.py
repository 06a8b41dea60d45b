"""Known names that rest on too few of their cluster's photos.

A crop may share its pixels with another animal's. That one false match is as strong as any, and
would name the whole cluster, although the other photos plainly do not match.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtr

from wildmatch.openset.constraints import Constraints
from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.linking import Clusters

_MATCH = 0.5  # A standardised score.
_HARDER = 0.75  # Of the usual share that match, since some animals are harder than others.
_SURPRISE = 0.05


def poorly_backed(evidence: Evidence, clusters: Clusters, given: Constraints) -> np.ndarray:
    """(2, n): for each such cluster, a query that does not match, and a gallery photo to ask of."""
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
    is_poor = bdtr(hits, tries, _HARDER * bursts.mean()) < _SURPRISE
    is_poor &= ~pairs.groupby("cluster")["is_said"].any().to_numpy()
    poor = pairs["cluster"].isin(np.unique(pairs["cluster"])[is_poor]) & ~pairs["is_backed"]
    return pairs[poor].drop_duplicates("cluster")[["photo_x", "photo_y"]].to_numpy().T
