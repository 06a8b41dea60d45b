"""What each reader gives: another program's table with our columns, and what was not read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account, Doubt
from wildmatch.io.columns import first_column
from wildmatch.io.tables import Sheet
from wildmatch.messages import counted, examples, log

# What JSON of another shape than expected gives, or JSON that is nested too deeply.
JSON_FAULTS = ValueError, LookupError, TypeError, AttributeError, RecursionError


@dataclass(eq=False)
class Translation:
    table: pd.DataFrame
    source: str
    root: Path  # Where the paths start from.
    format: str = ""  # As a sentence names it. Empty for a plain table.
    account: Account = field(default_factory=Account)
    read: set[str] = field(default_factory=set)  # The headers whose cells a reader has taken.
    sheet: str = ""
    repeats: Sequence[Sheet] = ()  # Sheets that list its photos again, and were not read.
    day_first: bool | None = None
    time_zone: str | None = None
    is_ours: bool = False  # wildmatch wrote it, so what its columns mean is settled.
    may_be_a_copy: bool = False  # Of one of ours, without its manifest.
    whole_names: Collection[str] = ()  # Each is of one animal, however it is spelled.
    accepted_names: Collection[str] = ()  # Each is a name, whatever it looks like.

    def __post_init__(self) -> None:
        self.account.source = self.source

    def has(self, *headers: str) -> bool:
        return all(first_column(self.table, [header]) for header in headers)

    def cells(self, *spellings: str) -> pd.Series:
        """Of the first such column, or else empty."""
        header = first_column(self.table, spellings)
        if header is None:
            return pd.Series("", self.table.index, object, "")
        self.read.add(header)
        return self.table[header]

    def put(self, name: str, cells: pd.Series | str, origin: str) -> None:
        self.table = self.table.assign(**{name: cells}).astype(object)
        self.account.used[name] = origin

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


def warn_of_reused_file_names(table: pd.DataFrame, source: str) -> None:
    """The sign of a folder that the table leaves out, or has under a header that we do not know."""
    rows = table.filter(["path", "date", "station"])[table["path"].duplicated(keep=False)]
    paths = rows.drop_duplicates()["path"]
    if len(reused := paths[paths.duplicated()].unique()):
        log.warning(
            f"{source} gives one file several dates or stations: {examples(reused)}. If these are "
            "photos of different cards, give their whole paths, or add --column folder=NAME."
        )


def joined(parts: list[Translation]) -> Translation:
    """The sheets, each with our columns, end to end."""
    if not parts[1:]:
        return parts[0]
    table = pd.concat([part.table for part in parts]).fillna("").astype(object)
    origins: dict[str, dict[str, None]] = {}
    doubts: dict[tuple[str, str], Doubt] = {}
    for part in parts:
        for name, origin in part.account.used.items():
            origins.setdefault(name, {})[origin] = None
        for doubt in part.account.doubts:
            where = f"{doubt.part} of the sheet {part.sheet!r}"
            doubts.setdefault((doubt.need, doubt.part), replace(doubt, part=where))
    account = Account(
        parts[0].source,
        {name: " or ".join(own) for name, own in origins.items()},
        list(dict.fromkeys(one for part in parts for one in part.account.unused)),
        list(doubts.values()),
        parts[0].account.sheets,
    )
    # Joining would turn the rows' labels, which name their sheets, into plain numbers.
    rows = pd.Index([row for part in parts for row in part.table.index], object)
    table = table.set_axis(rows) if rows.is_unique else table.reset_index(drop=True)
    return replace(parts[0], table=table, account=account)
