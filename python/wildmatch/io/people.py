"""The column that keeps a frame's picture out of reports and exports, as it may show a person."""

import pandas as pd

PEOPLE = "may_show_people"
MAYBE, UNCHECKED = "yes", "unchecked"  # By a detector, or because none could be had.


def may_show_people(table: pd.DataFrame) -> pd.Series:
    cells = table[PEOPLE] if PEOPLE in table else pd.Series("", table.index, object)
    return cells.str.casefold().isin([MAYBE, UNCHECKED])
