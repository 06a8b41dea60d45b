"""A survey's captures, each one animal at one place and time, and what is known of the animals."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED, find_column, first_column, require_column, simplified
from wildmatch.io.names import full_names, whose, with_a_row_per_name
from wildmatch.io.people import PEOPLE, may_show_people
from wildmatch.io.photos import Photos, animals, column, flanks, is_guess
from wildmatch.io.tables import numbers
from wildmatch.io.times import moments, wrong_stamps
from wildmatch.messages import counted, examples, log

_ROW = "@row"
_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male"}
_UNKNOWN_SEX = UNLABELLED | {"u", "unk", "undetermined", "nan"}


class Records:
    """`rows` can be narrowed step by step. Its index is that of `self.photos.table`.

    `row` is the index in the given photos, where a frame with several names has only one.
    """

    def __init__(self, photos: Photos) -> None:
        table = with_a_row_per_name(photos.table.assign(**{_ROW: photos.table.index}))
        self.photos = photos = replace(photos, table=table.drop(columns=_ROW))
        self.rows = whose(photos.table).assign(
            row=table[_ROW],
            name=photos.table["identity"],
            identity=full_names(photos.table),
            path=photos.table["path"],
            station=column(photos, "station"),
            is_guess=is_guess(photos),
            flank=flanks(photos),
            animal=animals(photos),
        )
        self.rows["file"] = [animal.file for animal in self.rows["animal"]]

    def cells(self, *spellings: str) -> pd.Series:
        """Of the first such column in the table, or else empty."""
        header = first_column(self.photos.table, spellings)
        return column(self.photos, header or spellings[0])[self.rows.index]

    def of_the_animal(self, header: str) -> pd.Series:
        """As `cells`. A frame with several names does not say whose value it gives."""
        return self.cells(header).mask(self.cells("frame_identity") != "", "")

    def count_as_read(self, columns: dict[str, str]) -> None:
        """By their use. One that an option names is used, whatever else it may look like."""
        found = {use: find_column(self.photos.table, name) for use, name in columns.items()}
        used = {use: header for use, header in found.items() if header}
        parts, account = {f"`{header}`" for header in used.values()}, self.photos.account
        account = replace(
            account,
            used=account.used | used if account.used else {},
            unused=[part for part in account.unused if part not in parts],
            doubts=[doubt for doubt in account.doubts if doubt.part not in parts],
        )
        self.photos = replace(self.photos, account=account)

    def may_show_people(self) -> pd.Series:
        """For each of `rows`. Any row of its frame can say so, even one that was left out."""
        self.count_as_read({PEOPLE: PEOPLE})
        table = self.photos.table
        marked = animals(replace(self.photos, table=table[may_show_people(table)]))
        return self.rows["file"].isin({one.file for one in marked})

    def keep(self, wanted: pd.Series, lack: str, cure: str) -> None:
        if not wanted.any():
            raise InputError(f"{self.photos.source} has only photos {lack}. {cure}")
        if len(paths := self.rows["path"][~wanted]):
            log.warning(f"Left out {counted(len(paths), 'photo')} {lack}: {examples(paths)}")
        self.rows = self.rows[wanted]

    def place_of(self, row: Any) -> str:
        """One of `rows`, as a message names it."""
        source = self.photos.source
        return source + f", row {row.row}" * Path(source).is_file() + f": {row.path}"

    def add_times(self) -> None:
        """`taken`, and `has_time`. A spreadsheet's bare dates all come as midnight."""
        self.photos.account.require("date")
        own = replace(self.photos, table=self.photos.table.loc[self.rows.index])
        taken, has_time = moments(own)
        if (is_stamped := taken.notna() & (self.cells("date") == "")).any():
            faults = wrong_stamps(own, is_stamped)
            for row in self.rows.loc[faults.index].itertuples():
                raise InputError(f"{self.place_of(row)} {faults[row.Index]}")
            self.photos = replace(self.photos, account=self.photos.account.with_exif_dates())
        self.rows = self.rows.assign(
            taken=taken, has_time=has_time & (taken.dropna() != taken.dropna().dt.normalize()).any()
        )


def independent(rows: pd.DataFrame, interval: timedelta) -> pd.DataFrame:
    """Without those that follow the animal's last photo at that station within the interval."""
    rows = rows.sort_values("taken", kind="stable")
    return rows[~(rows.groupby(["identity", "station"])["taken"].diff() <= interval)]


def at_noon_if_untimed(rows: pd.DataFrame) -> pd.Series:
    return rows["taken"].where(rows["has_time"], rows["taken"] + timedelta(hours=12))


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
