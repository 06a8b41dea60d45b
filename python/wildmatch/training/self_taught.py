"""Learning the coat from a batch's own sure matches, where the gallery has too few names."""

from dataclasses import replace

import numpy as np

from wildmatch.io.photos import Photos
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.method import KNOWN, NEW


def as_gallery(result: IdentifyResult) -> Photos:
    """Its queries, under the names that it gave them. Any names of their own are dropped.

    A wrong name does little harm, since a pair is trained on only if its marks match.
    """
    answers, table = result.to_frame(), result.queries.table
    names = np.where(answers["status"].isin([KNOWN, NEW]), answers["identity"], "")
    table = table.drop(columns=["split", "confirmed"], errors="ignore").assign(identity=names)
    return replace(result.queries, table=table.astype(object))
