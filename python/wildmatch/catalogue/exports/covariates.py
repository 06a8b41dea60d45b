"""What is known of each individual, such as its sex."""

import pandas as pd

from wildmatch.catalogue.exports.records import Records
from wildmatch.data.columns import UNLABELLED, require_column, simplified
from wildmatch.data.tables import numbers
from wildmatch.messages import examples, log

_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male"}
_UNKNOWN_SEX = UNLABELLED | {"u", "unk", "undetermined", "nan"}


def sexes(cells: pd.Series) -> pd.Series:
    """Spelled out, and empty if it is neither."""
    return cells.map(lambda cell: _SEXES.get(cell.casefold(), "")).astype(object)


def covariate(records: Records, wanted: str) -> pd.Series:
    """A value per row, and "" if unknown. It may differ between sessions, but not within one."""
    rows, source = records.rows, records.photos.source
    cells = records.of_the_animal(require_column(records.photos.table, wanted, source))
    is_sex = simplified(wanted) == "sex"
    cells = cells.mask(cells.str.casefold().isin(_UNKNOWN_SEX if is_sex else UNLABELLED))
    alike = cells.str.casefold().replace(_SEXES if is_sex else {})
    cells = cells.groupby(alike).transform("first")

    def agreed(keys: list[pd.Series]) -> pd.Series:
        groups = cells.groupby(keys)
        return groups.transform("first").where(groups.transform("nunique") == 1)

    in_session = [rows["identity"], rows["session"]]
    if (differs := cells.groupby(in_session).transform("nunique") > 1).any():
        log.warning(
            f"The photos of {examples(rows['identity'][differs].unique())} disagree on `{wanted}`, "
            "so it is written as unknown. Correct the table."
        )
    values = agreed(in_session).astype(object)
    return values.where(values.notna(), agreed([rows["identity"]])).fillna("").astype(object)


def is_numeric(values: pd.Series) -> bool:
    known = numbers(values[values != ""])
    return len(known) > 0 and bool((known.abs() < float("inf")).all())


def as_numbers(values: pd.Series) -> pd.Series:
    return numbers(values).map("{:.12g}".format).where(values != "", "")
