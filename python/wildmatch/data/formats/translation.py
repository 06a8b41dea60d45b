"""What each reader gives: another program's table, with our columns added to its own."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from wildmatch.data.columns import first_column
from wildmatch.errors import InputError
from wildmatch.messages import counted, log


@dataclass(eq=False)
class Translation:
    table: pd.DataFrame
    source: str
    root: Path  # Where the paths start from.
    format: str = ""  # As a sentence names it. Empty for a plain table.
    origins: dict[str, str] = field(default_factory=dict)  # What each of our columns came from.
    day_first: bool | None = None
    is_ours: bool = False  # wildmatch wrote it, so what its columns mean is settled.
    may_be_a_copy: bool = False  # Of one of ours, without its manifest.
    whole_names: Collection[str] = ()  # Each is of one animal, however it is spelled.

    def has(self, *headers: str) -> bool:
        return all(first_column(self.table, [header]) for header in headers)

    def cells(self, *spellings: str) -> pd.Series:
        """Of the first such column, or else empty."""
        header = first_column(self.table, spellings)
        return self.table[header] if header else pd.Series("", self.table.index, object, "")

    def put(self, name: str, cells: pd.Series | str, origin: str) -> None:
        self.table = self.table.assign(**{name: cells}).astype(object)
        self.origins[name] = origin

    def take(self, name: str, *spellings: str) -> None:
        """Fill our column from those of theirs. In each row, the first that has a value wins."""
        filled = [cells for cells in map(self.cells, spellings) if (cells != "").any()]
        if filled:
            merged = filled[0]
            for cells in filled[1:]:
                merged = merged.where(merged != "", cells)
            self.put(name, merged, str(filled[0].name))

    def leave_out(self, reasons: pd.Series) -> None:
        """The rows that have a reason."""
        counts = reasons[reasons != ""].value_counts()
        report_left_out(self.source, counts.to_dict(), counts.sum() == len(reasons), "row")
        self.table = self.table[reasons == ""]


def report_left_out(source: str, counts: dict[str, int], is_all: bool, noun: str) -> None:
    listed = "; ".join(f"{counted(count, noun)} ({reason})" for reason, count in counts.items())
    if counts and is_all:
        raise InputError(f"{source} has no animal that can be used: {listed}.")
    if counts:
        log.warning(f"{source}: left out {listed}.")
