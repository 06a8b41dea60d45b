"""Names whose photos fall into two sets that do not match each other."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from wildmatch.messages import log

_FEW = 3
_MATCH = 2.0  # In the scores of `check`.
_SLIPS = 0.02  # The share of the pairs across two sets that may match by chance.


def mixed_names(pairs: pd.DataFrame, photo: pd.DataFrame) -> pd.DataFrame:
    """`photo` and `other` stand for the smaller set and the larger. `apart` is all of the smaller.

    Two flanks never match, so each is judged alone, and an encounter holds together. The score is
    the surprise that no sighting of one set matches the other, given how often a photo of this
    catalogue matches another sighting of its name at all.
    """
    own = pairs[pairs["own"] == pairs["theirs"]]
    matched = own[own["score"] >= _MATCH]
    could = photo.groupby(["individual", "flank"])["encounter"].transform("nunique") > 1
    did = photo.index.isin(matched["photo"][~matched["together"]])
    rate = (did & could).sum() / (could.sum() + 2)
    links, found, judged = dict(list(matched.groupby("own"))), [], 0
    for (individual, _), rows in photo.groupby(["individual", "flank"]):
        if individual not in links or rows["encounter"].nunique() < 4:
            continue
        judged += 1
        within = links[individual]
        within = within[within["photo"].isin(rows.index) & within["other"].isin(rows.index)]
        if sets := _two_sets(rows, within):
            strength = within.groupby("photo")["score"].sum().reindex(rows.index).fillna(0)
            sightings = min(rows["encounter"][one].nunique() for one in sets)
            score = -sightings * np.log1p(-rate)
            found.append([*(strength[one].idxmax() for one in sets), score, sets[0].tolist()])
    if len(found) > max(_FEW, judged / 2) and not photo["flank"].any():
        log.warning(
            "Most names have two sets of photos that do not match, which are probably their two "
            "flanks. To find two animals under one name, add a column `viewpoint`."
        )
        found = []
    return pd.DataFrame(found, columns=["photo", "other", "score", "apart"]).astype(
        {"score": float}
    )


def _two_sets(rows: pd.DataFrame, links: pd.DataFrame) -> list[pd.Index]:
    """The second largest and the largest, once the few weakest matches are cut if need be."""
    encounters, names = pd.factorize(rows["encounter"])
    ends = encounters[[rows.index.get_indexer(links[end]) for end in ("photo", "other")]]
    for least in (_MATCH, 1.25 * _MATCH, 1.5 * _MATCH):
        kept = ends[:, links["score"].to_numpy() >= least]
        graph = coo_array((np.ones(kept.shape[1]), tuple(kept)), (len(names),) * 2)
        parts = connected_components(graph, directed=False)[1]
        sizes = np.bincount(parts)
        two = np.argsort(sizes, kind="stable")[-2:]
        if len(two) == 2 and sizes[two[0]] > 1:
            across = (np.sort(parts[ends], axis=0) == np.sort(two)[:, None]).all(axis=0).sum()
            sets = [rows.index[parts[encounters] == part] for part in two]
            return sets if across <= _SLIPS * 2 * len(sets[0]) * len(sets[1]) else []
    return []
