"""Whether matches follow the place rather than the animal."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from wildmatch.io.photos import Photos, codes, column, encounter_codes, individuals
from wildmatch.messages import log
from wildmatch.runs.ranking import Exclusion

STATIONS = "station_check"  # In run.json.
_SURPRISE, _EXCESS = 0.001, 1.5
_LEAST_QUERIES = 3  # Fewer show nothing, and a large gallery takes a while to check.


def check_stations(
    candidates: np.ndarray, queries: Photos, gallery: Photos, barred: Exclusion | None = None
) -> dict[str, Any] | None:
    """How often a query's best match to another animal is from its own station, beside chance.

    An animal returns to its stations, so matches to itself say nothing. A query with no name is
    taken for the animal of its first match. Warns if chance cannot explain the share.
    """
    if len(queries) < _LEAST_QUERIES or "station" not in queries.table:
        return None
    stations = codes(pd.concat([column(side, "station") for side in (queries, gallery)]))
    own, theirs = np.split(stations, [len(queries)])
    if not np.isin(own, theirs).any():
        return None
    named, known = np.split(individuals(queries, gallery), [len(queries)])
    known = np.where(known >= 0, known, -2 - np.arange(len(known)))
    found = {}
    for query in np.flatnonzero(candidates[:, 0] >= 0).tolist():
        ranked = candidates[query][candidates[query] >= 0]
        is_other = known != (named[query] if named[query] >= 0 else known[ranked[0]])
        if barred:
            is_other &= ~barred.barred(query)
        is_here = theirs == own[query]
        if (is_other & is_here).any() and len(others := ranked[is_other[ranked]]):
            found[query] = is_here[others[0]], is_here[is_other].mean()
    if not found:
        return None
    # The frames of one encounter are alike, and count once.
    each = (
        pd.DataFrame(found.values(), dtype=float).groupby(encounter_codes(queries)[[*found]]).mean()
    )
    (share, chance), count = each.mean().tolist(), len(each)
    surprise = bdtrc(round(share * count) - 1, count, chance)
    if is_suspect := bool(surprise < _SURPRISE and share > _EXCESS * chance):
        log.warning(
            f"The best match to another animal comes from the query's own station {share:.0%} of "
            f"the time, and would by chance {chance:.0%}. Backgrounds are probably being matched. "
            "Run `wildmatch detect` or `wildmatch mask` first."
        )
    return {"own_station": share, "chance": chance, "encounters": count, "suspect": is_suspect}
