"""Dates as people spell them. One order of day and month serves a whole column."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

import pandas as pd
from dateutil import parser

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED

_YEAR_FIRST = re.compile(r"(\d{4})[-/.:](\d{1,2})[-/.:](\d{1,2})(?!\d)(.*)")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(?!\d)(.*)")
_EXCEL_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_NO_DATE = UNLABELLED | {"nan", "nat", "none", "null", "-", "0000:00:00 00:00:00"}


def infer_day_first(cells: Iterable[str]) -> bool | None:
    """None if the cells do not tell, or contradict one another."""
    orders = {
        int(found[1]) > 12
        for found in map(_YEAR_LAST.match, set(cells))
        if found and max(int(found[1]), int(found[2])) > 12
    }
    return orders.pop() if len(orders) == 1 else None


def parse_dates(cells: pd.Series, day_first: bool | None, source: str) -> pd.Series:
    """Local times, NaT where a cell is empty."""
    if day_first is None:
        day_first = infer_day_first(cells)
    parsed = {}
    for row, cell in cells.drop_duplicates().items():
        try:
            parsed[cell] = parse_date(cell, day_first)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{source}, row {row}: the date {cell!r} {error}.") from None
    return pd.Series([parsed[cell] for cell in cells], cells.index, "datetime64[us]")


def utc_offsets(cells: pd.Series) -> pd.Series:
    """Such as +02:00 or Z, and "" where a time has none."""
    offsets = cells.str.extract(r"\d:\d\d(?:\.\d+)? ?(?:UTC)?(Z|[+-]\d\d:?\d\d)$", expand=False)
    return offsets.fillna("").astype(object).str.replace(r"(\d\d)(\d\d)", r"\1:\2", regex=True)


def parse_date(cell: str, day_first: bool | None = None) -> datetime | None:
    if cell.casefold() in _NO_DATE:
        return None
    if _EXCEL_SERIAL.fullmatch(cell):
        days = float(cell.replace(",", "."))
        return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86400))
    if found := _YEAR_LAST.match(cell):
        first, second, year = map(int, found.groups()[:3])
        if day_first is None and first != second:
            raise ValueError(
                "is in a column that does not settle whether the day or the month comes first. "
                "Add --day-first or --month-first"
            )
        day, month = (first, second) if day_first else (second, first)
        if year < 100:
            year += 1900 if year >= 70 else 2000
        cell = f"{year}-{month:02}-{day:02}{found[4]}"
    elif found := _YEAR_FIRST.match(cell):
        cell = f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}{found[4]}"
    try:
        return _complete_date(cell).replace(tzinfo=None)
    except (ValueError, OverflowError):
        raise ValueError("cannot be read. Write it as 2014-07-14, or leave it empty") from None


def _complete_date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        if not (re.search("[A-Za-z]{3}", text) or re.match(r"\d{4}-(0\d|1[0-2])-", text)):
            raise
    # dateutil fills in what is missing from the default, so two defaults reveal a partial date.
    one, other = (
        parser.parse(text, default=datetime(2000 + n, n, n), ignoretz=True) for n in (1, 3)
    )
    if one != other:
        raise ValueError(text)
    return one
