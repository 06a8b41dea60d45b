"""A column of effort for each day or occasion, turned into each row's dates and problems."""

from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.camera_failures import ISO, Problems, failures_of, with_problems
from wildmatch.io.station_columns import StationSheet, header_date, is_blank
from wildmatch.io.tables import numbers
from wildmatch.io.times import parse_duration

_DAY = pd.Timedelta(days=1)
_WORDS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}


def daily_shares(
    sheet: StationSheet, occasions: Sequence[str], day_first: bool | None
) -> pd.DataFrame:
    """How much of each day a row's camera worked: from 0 to 1, or NaN if it was not out."""
    cells, source = sheet.days, sheet.source
    starts, step = _occasions(sheet, occasions, day_first)
    values = cells.map(lambda cell: _WORDS.get(cell.casefold(), cell)).apply(numbers).astype(float)
    most = values.max().max()
    # A full day may be 24 hours, or a pair of cameras. A longer occasion may be counted in days.
    full = 1 if most <= 1 else step / _DAY if step > _DAY else 24 if most == 24 else 1
    shares = (values.mask(values <= 2, values.clip(upper=1)) if full == 1 else values) / full
    is_sound = (shares >= 0) & (shares <= 1)
    is_wrong = (~is_sound & ~cells.apply(is_blank)).stack()
    for row, header in is_wrong.index[is_wrong]:
        raise InputError(
            f"{source}, row {row}: {cells.loc[row, header]!r} under `{header}` is no effort. "
            "Write 1 if the camera worked and 0 if not, or the days worked in that occasion."
        )
    days = {
        start + n * _DAY: shares[header]
        for header, start in zip(cells, starts, strict=True)
        for n in range(step // _DAY)
    }
    return pd.DataFrame(days)


def _occasions(
    sheet: StationSheet, given: Sequence[str], day_first: bool | None
) -> tuple[list[pd.Timestamp], pd.Timedelta]:
    """When each column of effort begins, and how long it lasts."""
    headers = list(sheet.days)
    readings = [
        days
        for order in (True, False)
        if all(days := list(filter(None, (header_date(one, order) for one in headers))))
        and len(set(days)) == len(headers)
    ]
    if readings:  # With day and month mistaken, they would be spread over the year.
        starts = min(readings, key=lambda days: max(days) - min(days))
        steps = {later - earlier for earlier, later in pairwise(sorted(starts))}
        if min(steps) >= _DAY and (min(steps) == _DAY or len(steps) == 1):
            return starts, min(steps)
    elif given:
        first, _, length = given[-1].rpartition("/")
        step = pd.Timedelta(parse_duration(length, "--station-column occasions"))
        if (start := header_date(first, day_first)) and not step % _DAY:
            return list(pd.date_range(start, periods=len(headers), freq=step)), step
    raise InputError(
        f"{sheet.source}: nothing says which days the effort in `{headers[0]}` to `{headers[-1]}` "
        "is for. Give a column for each day, headed by its date. For numbered occasions, say when "
        "the first began and how many days each lasted, as in --station-column "
        "occasions=2021-04-01/7d."
    )


def with_daily_effort(rows: pd.DataFrame, shares: pd.DataFrame, source: str) -> pd.DataFrame:
    """The days on which a camera did not work become its problems. Blank dates are filled in."""
    rows, shares = rows.copy(), shares.sort_index(axis=1)
    first, last = shares.columns[0], shares.columns[-1] + _DAY
    problems: Problems = {}
    for row, own in shares.iterrows():
        name, start, end = rows.loc[row, ["station", "start", "end"]]
        if own.isna().all():
            raise InputError(
                f"{source}, row {row}: {name} has no daily effort, while other stations have. "
                "Give it, with 0 for each day on which the camera did not work."
            )
        _require_out(rows, row, own.index[own > 0], source)
        worked = _stretches(own) or [(first + _DAY / 2, first + _DAY / 2)]
        rows.loc[row, "start"] = start or _as_cell(worked[0][0])
        rows.loc[row, "end"] = end or max(_as_cell(worked[-1][1]), start)
        setup, retrieval = (_as_time(rows.loc[row, edge]) for edge in ("start", "end"))
        edges = [first, *(edge for stretch in worked for edge in stretch), last]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        gaps_within = ((max(since, setup), min(until, retrieval)) for since, until in gaps)
        problems[row] = [
            (f"{since:{ISO}}", f"{until:{ISO}}") for since, until in gaps_within if since < until
        ]
    return with_problems(rows, problems)


def _require_out(rows: pd.DataFrame, row: object, days: pd.Index, source: str) -> None:
    """A station's daily effort may cover several of its rows."""
    name, unexplained = rows.loc[row, "station"], set(pd.DatetimeIndex(days).strftime("%Y-%m-%d"))
    for one, cells in rows[rows["station"] == name].iterrows():
        failures = failures_of(rows, one)
        unexplained -= {
            day
            for day in unexplained
            if cells["start"][:10] <= day <= (cells["end"] or day)
            and not any(since < day < (until[:10] or "9999") for since, until in failures)
        }
    if unexplained:
        raise InputError(
            f"{source}, row {row}: the daily effort says that {name} worked on {min(unexplained)}, "
            "and its dates say that it did not. Correct one of the two."
        )


def _stretches(shares: pd.Series) -> list[tuple[pd.Timestamp, pd.Timestamp]]:
    """A part of a day goes on from the day before, or else leads into the next."""
    stretches: list[tuple[pd.Timestamp, pd.Timestamp]] = []
    for day, share in shares[shares > 0].items():
        length = (share * _DAY).round("s")
        if stretches and stretches[-1][1] == day:
            stretches[-1] = stretches[-1][0], day + length
        else:
            stretches.append((day + _DAY - length, day + _DAY))
    return stretches


def _as_cell(time: pd.Timestamp) -> str:
    """A set-up or retrieval with no time of day is at noon."""
    return f"{time:{ISO}}".removesuffix("T12:00:00")


def _as_time(cell: str) -> pd.Timestamp:
    return pd.Timestamp(cell) + int("T" not in cell) * _DAY / 2
