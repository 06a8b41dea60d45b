"""Dates as people spell them. One order of day and month serves a whole column."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser

from wildmatch.errors import InputError
from wildmatch.io.columns import BLANK

_YEAR_FIRST = re.compile(r"(\d{4})[-/.:](\d{1,2})[-/.:](\d{1,2})(?!\d)(.*)")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.] ?(\d{1,2})[-/.] ?(\d{4}|\d\d)(?!\d)(.*)")
_TIME = re.compile(r"[ T]\d\d?:\d\d.*")
_EXCEL_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_NO_DATE = BLANK | {"0000:00:00 00:00:00"}

# Where the year, the month and the day stand in a date of three short numbers.
_Order = tuple[int, int, int]
_DMY, _MDY, _YMD = (2, 1, 0), (2, 0, 1), (0, 1, 2)
_MANY_YEARS = 6  # No survey has so many with photos on just a day or two of the month.
# A swapped date lands this near another. Chance seldom does that for every date of a column.
_NEAR_DAYS, _BY_CHANCE = 20, 0.005
_NO_COINCIDENCE = 4  # Dates on either side of the 12th.


def infer_day_first(cells: Iterable[str]) -> bool | None:
    """None if the cells do not tell, or contradict one another."""
    orders = _possible_orders(cells)
    return orders == {_DMY} if orders in ({_DMY}, {_MDY}) else None


def with_years_in_full(cells: pd.Series, year_first: bool = False) -> pd.Series:
    """Turns 21-04-01 into 2021-04-01, if the year is said to come first or must do so."""
    if not (year_first or _possible_orders(cells) == {_YMD}):
        return cells

    def in_full(cell: str) -> str:
        found = _YEAR_LAST.match(cell)
        day = found and _day_in(found, _YMD)
        return f"{day}{found[4]}" if found and day else cell

    return cells.map(in_full).astype(object)


def _possible_orders(cells: Iterable[str]) -> set[_Order]:
    """A cell that is a date in no order is passed over, and refused when it is parsed."""
    found = list(filter(None, map(_YEAR_LAST.match, set(cells))))
    readings = [{order: _day_in(one, order) for order in (_DMY, _MDY, _YMD)} for one in found]
    readings = [one for one in readings if any(one.values())]
    days = {order: [one[order] for one in readings] for order in (_DMY, _MDY, _YMD)}
    valid = {order: list(filter(None, own)) for order, own in days.items() if all(own)}
    if valid.get(_YMD) == valid.get(_DMY):  # As for 14/07/14.
        valid.pop(_YMD, None)
    likely = {order for order, own in valid.items() if _is_likely(own)}
    return likely if likely and _YMD in valid else set(valid)


def _is_likely(days: list[date]) -> bool:
    """Mistaking days for years gives dates to come, or the same day in year after year."""
    years, of_the_month = {one.year for one in days}, {one.day for one in days}
    is_yearly = len(years) >= max(_MANY_YEARS, 3 * len(of_the_month))
    return not is_yearly and 2 * sum(one > date.today() for one in days) <= len(days)


def _day_in(found: re.Match[str], order: _Order) -> date | None:
    year, month, day = (found[place + 1] for place in order)
    if len(year) > 1 and len(day) < 3:
        century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
        with suppress(ValueError):
            return date(century + int(year), int(month), int(day))
    return None


def parse_dates(cells: pd.Series, day_first: bool | None, source: str) -> pd.Series:
    """Local times, NaT where a cell is empty."""
    if day_first is None:
        day_first = infer_day_first(cells := with_years_in_full(cells))
    parsed = {}
    for row, cell in cells.drop_duplicates().items():
        try:
            parsed[cell] = parse_date(cell, day_first)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{source}, row {row}: the date {cell!r} {error}.") from None
    return pd.Series([parsed[cell] for cell in cells], cells.index, "datetime64[us]")


def parse_date(cell: str, day_first: bool | None = None) -> datetime | None:
    if cell.casefold() in _NO_DATE:
        return None
    if _EXCEL_SERIAL.fullmatch(cell):
        days = float(cell.replace(",", "."))
        return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86400))
    if found := _YEAR_LAST.match(cell):
        orders = (_DMY, _MDY, _YMD) if day_first is None else [_DMY if day_first else _MDY]
        readings = {_day_in(found, order) for order in orders}
        # 14/07 is no date with the month first, but if that is not settled, other cells are.
        is_contested = day_first is None and found[1].zfill(2) != found[2].zfill(2)
        if any(readings) and (is_contested or len(readings - {None}) > 1):
            raise ValueError(_unsettled(found))
        cell = f"{next(filter(None, readings), None)}{found[4]}"
    elif found := _YEAR_FIRST.match(cell):
        cell = f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}{found[4]}"
    try:
        return _complete_date(cell).replace(tzinfo=None)
    except (ValueError, OverflowError):
        raise ValueError("cannot be read. Write it as 2014-07-14, or leave it empty") from None


def _unsettled(found: re.Match[str]) -> str:
    if not _day_in(found, _YMD):
        return (
            "is in a column that does not settle whether the day or the month comes first. "
            "Add --day-first or --month-first"
        )
    return (
        "is in a column that does not settle whether the day, the month or the year comes first. "
        "Write the years in full, or add --day-first, --month-first or, for photos, --year-first"
    )


def swapped_dates(cells: pd.Series, day_first: bool | None, source: str) -> str:
    """The complaint, if day and month seem to have changed places where both are under 13.

    A spreadsheet does that to the dates of another country, and leaves the others as text. Where
    all are spelled alike, a `day_first` that was given says that they are right.
    """
    cells = cells.drop_duplicates().map(lambda cell: _TIME.sub("", cell)).drop_duplicates()
    try:
        taken = parse_dates(cells, day_first, source).dropna().dt.normalize()
    except InputError:  # That is reported where the dates are needed.
        return ""
    is_text = cells[taken.index].map(_YEAR_LAST.match).notna()
    is_sure = taken.dt.day > 12
    doubtful = taken[~is_sure & (taken.dt.day != taken.dt.month)].drop_duplicates()
    is_half_text = is_text[is_sure].all() and not is_text[doubtful.index].any()
    if doubtful.empty or not is_sure.any() or (day_first is not None and not is_half_text):
        return ""
    sure = np.unique(taken[is_sure].to_numpy("datetime64[D]"))

    def is_near(year: int, month: int, day: int) -> bool:
        return np.abs(sure - np.datetime64(date(year, month, day))).min().item().days <= _NEAR_DAYS

    def chance_of(days: Iterable[pd.Timestamp]) -> float:
        """That a swap would bring them all near the others, if it does."""
        chance = 1.0
        for one in days:
            if not is_near(one.year, one.day, one.month):
                return np.inf
            chance *= np.mean([is_near(one.year, month, one.month) for month in range(1, 13)])
        return chance

    astray = [row for row, one in doubtful.items() if not is_near(one.year, one.month, one.day)]
    # Rows that someone else typed may be right, so those that lie astray are also taken alone.
    is_far = bool(astray) and (
        chance_of(doubtful) <= (1 if is_half_text else _BY_CHANCE)
        or chance_of(doubtful[astray]) <= _BY_CHANCE
    )
    # In a survey of a whole year no date is far from the others, and only the spelling tells.
    if not is_far and not (is_half_text and min(len(doubtful), len(sure)) >= _NO_COINCIDENCE):
        return ""
    flag = "--day-first" if infer_day_first(cells) else "--month-first"
    row = [*astray, *doubtful.index][0]
    sign = "lies far from the others" if is_far else "is not typed as those after the 12th are"
    return (
        f"{source}, row {row}: the date {doubtful[row]:%Y-%m-%d} {sign}, and is probably "
        f"{doubtful[row]:%Y-%d-%m}. A spreadsheet swaps day and month like this in every date up "
        "to the 12th. Correct those, and write all dates as 2021-04-25."
        + f" If they are right, add {flag}."
        * (not is_half_text)
    )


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
