"""The frames by which a long encounter is matched."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.io.tables import numbers

COAT = "coat"  # The column that says how much of the animal can be compared, from 0 to 1.
_MOST = 12


def are_best(table: pd.DataFrame, encounters: Sequence[Any]) -> np.ndarray:
    """Whether each row is among the best of its encounter. Those with no `coat` always are.

    Frames in a row are alike, so each flank's are cut into stretches, and each gives its best.
    """
    cells = table.reindex(columns=[COAT, "flank", "date"], fill_value="").reset_index(drop=True)
    codes = pd.factorize(pd.Series(list(encounters), dtype=object))[0]
    cells = cells.assign(coat=numbers(cells[COAT]), encounter=codes)
    is_best = cells["coat"].isna().to_numpy() | (np.bincount(codes)[codes] <= _MOST)
    for _, rows in cells[~is_best].sort_values("date", kind="stable").groupby("encounter"):
        views = sorted((view for _, view in rows.groupby("flank")), key=len)
        room = _MOST
        for done, view in enumerate(views):
            room -= (share := min(len(view), room // (len(views) - done)))
            for stretch in np.array_split(np.arange(len(view)), share) if share else ():
                is_best[view["coat"].iloc[stretch].idxmax()] = True
    return is_best
