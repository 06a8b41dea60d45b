"""Which unused columns of a station table look as if they hold dates, effort or failures."""

import re
from collections.abc import Iterator

import pandas as pd

from wildmatch.io.account import Doubt
from wildmatch.io.column_contents import looks_like, meanings_of
from wildmatch.io.dates import infer_day_first
from wildmatch.io.station_columns import (
    FAILURE,
    PROBLEM,
    StationSheet,
    header_date,
    is_blank,
    numbered_series,
)
from wildmatch.io.tables import numbers
from wildmatch.messages import examples
from wildmatch.shell import quoted

_NO_FAULT = re.compile(r"0|n|false|ok|(no|not any|sin|sem|kein)\b.*|.*functioning", re.IGNORECASE)
_STATUS = re.compile(r"work(ing|ed)|function|operati|activ[eoa]\b|funcion", re.IGNORECASE)
_SCENERY = re.compile(  # A dead tree or a broken bridge.
    r"\b(dead|broken) (?!cam|batt|card|sd|sensor|lens|flash|unit|(on|at|by|in|after|since|when)\b)"
    r"(?=[a-z])",
    re.IGNORECASE,
)
_MISHAP = re.compile(  # In a remark. These would be no sign of failures in a header.
    r"^(camera )?(lost|missing|gone|perdid[ao]|perdue?|verloren)$|knocked (down|over)"
    r"|\b(batter\w+|card|memory|cam(era)?) (\w+ )?(flat|empty|full|ran out|lost|missing|corrupt"
    r"|stopped|damaged|flooded|error|off\b)|\b(flat|empty) batter|stopped working"
    r"|\b(eaten|chewed|smashed|trampled|taken) by|burn(t|ed) (in|by|down)|washed away"
    r"|^no data$|\bno (data|photos|images|pictures) (after|from|since|until)"
    r"|\b(removed|pulled|retrieved) (early|after)",
    re.IGNORECASE,
)
_OTHER_EFFORT = re.compile(
    r"hours|hrs|horas|heures|stunden|uptime|weeks|semanas|semaines|wochen"
    r"|^(off|down|lost|gaps?|occ(asion)?\W?\d+)$",
    re.IGNORECASE,
)
_NO = re.compile(r"0|n|no|false", re.IGNORECASE)
_VISIT = re.compile(
    r"check|visit|servic|download|revis|contr[oô]l|photo|image|creat", re.IGNORECASE
)
_MEASURE = re.compile(
    r"height|alt|elev|dist|cover|canopy|slope|aspect|bearing|head|angle|width|depth|size|delay"
    r"|interval|quiet|serial|model|batter|card|gb|accura|precis|uncertain|radius|count"
    r"|photo|image",
    re.IGNORECASE,
)
_LENGTH = re.compile(r"[\d.,]+ ?(days?|nights?|weeks?|months?|d[ií]as|jours|tage)", re.IGNORECASE)
_DATES = "start", "end", "failure_start", "failure_end"


def doubts_about(sheet: StationSheet, rows: pd.DataFrame) -> Iterator[Doubt]:
    """`rows` has the stations of the sheet, under the same index, as they were read."""
    if series := numbered_series(sheet.others):
        ignore = quoted(re.sub(r"\d+", "[0-9]*", series[0]))
        yield Doubt(
            "effort",
            f"the run of columns `{series[0]}` to `{series[-1]}`",
            examples(sheet.others[series].iloc[0]),
            "Head each with its date, as 2021-04-01, or say when the first began and how long "
            "each lasted, as in --station-column occasions=2021-04-01/7d. If they hold no effort, "
            f"add --station-column ignore={ignore}.",
        )
    start, end = _any_dates(rows["start"]), _any_dates(rows["end"])
    has_failure = rows[list(filter(PROBLEM.fullmatch, rows))].any(axis=1)
    is_shortened = has_failure | (end < end.median()) | (end <= start)
    if "effort" in rows:
        is_shortened |= numbers(rows["effort"]) < numbers(rows["effort"]).max()
    for header, cells in _filled(sheet.others.drop(columns=series), rows.index):
        if _holds_dates(header, cells, start.notna().any() and end.notna().any()):
            if _may_bound_effort(header, cells, start, end):
                yield _doubt("date", header, cells, *_DATES)
        elif _holds_effort(header, cells, (end - start).dt.days[~has_failure]):
            yield _doubt("effort", header, cells, "effort", "usage")
        elif not (cells := _failures_in(header, cells[~is_shortened[cells.index]])).empty:
            yield Doubt(
                "failures",
                f"the column `{header}`",
                f"row {cells.index[0]}, {rows['station'][cells.index[0]]}: {cells.iloc[0]}",
                "Give the last day on which that camera worked as its `end`, or the days it lost "
                "as `Problem1_from` and `Problem1_to`. If its dates are right as they are, add "
                f"--station-column ignore={quoted(header)}.",
            )


def doubts_about_further(sheet: StationSheet, rows: pd.DataFrame) -> Iterator[Doubt]:
    """For a sheet with no positions. Visits have one column of dates, and periods have two."""
    dated = {one: cells for one, cells in _filled(sheet.others) if _holds_dates(one, cells)}
    if sheet.lists_failures:
        are_periods = not any(name.endswith("to") for name in sheet.known)
    else:
        is_log = sheet.others.isin(["0", "1", "0.5"]).all().any()  # A row per station and day.
        are_periods = len(dated) > 1 or is_log or bool(FAILURE.search(sheet.title))
        names = sheet.known["station"]
        own = rows.drop_duplicates("station").set_index("station").reindex(names)
        own = own.reset_index().set_axis(names.index).astype(object).fillna("")
        yield from (
            one for one in doubts_about(sheet, own) if not are_periods or one.need != "date"
        )
    for header in dated if are_periods else ():
        yield _doubt("date", header, dated[header], *_DATES)


def _filled(columns: pd.DataFrame, rows: pd.Index | None = None) -> Iterator[tuple[str, pd.Series]]:
    for header, cells in columns.reindex(rows, fill_value="").items():
        if not (cells := cells[~is_blank(cells)]).empty:
            yield header, cells


def _doubt(need: str, header: str, cells: pd.Series, *names: str) -> Doubt:
    typed = quoted(header)
    flags = " or ".join(f"{name}={typed}" for name in names)
    cure = f"Say what it is with --station-column {flags}, or else ignore={typed}."
    return Doubt(need, f"the column `{header}`", examples(cells.unique(), 2), cure)


def _holds_dates(header: str, cells: pd.Series, is_dated: bool = True) -> bool:
    """Even a few of them. Unless the stations are dated, `Last checked` may be the retrieval."""
    if is_dated and "other time" in meanings_of(header) and not FAILURE.search(header):
        return False
    is_date = "date" in (looks_like(header, cells), looks_like("", cells))
    is_serial = numbers(cells).notna().all() and _MEASURE.search(header)
    texts = cells[numbers(cells).isna()]
    is_yearless = len(texts) == len(cells) and texts.str.fullmatch(r"\d\d?/\d\d?").all()
    return bool((is_date and not is_serial) or is_yearless or _any_dates(texts).notna().any())


def _any_dates(cells: pd.Series) -> pd.Series:
    """At a guess, and NaT for what is none."""
    day_first = infer_day_first(cells) is not False
    found = [header_date(cell, day_first, not day_first) for cell in cells]
    return pd.Series(found, cells.index, "datetime64[us]").dt.normalize()


def _may_bound_effort(header: str, cells: pd.Series, start: pd.Series, end: pd.Series) -> bool:
    """Beside set-up and retrieval, the day of a purchase or of a visit to all changes nothing."""
    is_named = FAILURE.search(header) or _OTHER_EFFORT.search(header)
    if start.isna().all() or end.isna().all() or is_named:
        return True
    days = _any_dates(cells).reindex(start.index)
    short = (end - days) / (end - start).where(end > start)
    if short.min() < 0.1 and short.max() > 0.3:  # As the last photo of a camera that gave out.
        return True
    is_within = (start < days) & (days < end)
    is_for_some = len(cells) < len(start) or (days == end).any() or (days == start).any()
    return not _VISIT.search(header) and (days.isna().all() or (is_within.any() and is_for_some))


def _holds_effort(header: str, cells: pd.Series, nights: pd.Series) -> bool:
    """By its header, or because most stations reach one full count that a few fall short of."""
    values = numbers(cells.str.replace(r" ?(%|d|days|nights)$", "", regex=True))
    if cells.str.fullmatch(r"[01]{4,}|([\d.]+ ){3,}[\d.]+").all() and cells.str.len().max() > 4:
        return True
    if nights.isna().all() and cells.map(_LENGTH.fullmatch).notna().all():
        return not _MEASURE.search(header) and not _VISIT.search(header)
    if values.isna().mean() > 0.3:
        return False
    lost = (nights - values).dropna()
    if nights.notna().any() and (lost.abs() <= 1).all():
        return False
    is_named = bool(meanings_of(header) & {"effort", "day"} or _OTHER_EFFORT.search(header))
    if is_named or _MEASURE.search(header) or not (values == values.round()).all():
        return is_named and not (values == 1).all()
    if nights.notna().any():
        return bool((lost >= -1).all() and (lost <= 1).mean() >= 0.5 and values.max() >= 7)
    is_full = values >= 0.9 * values.max()
    is_short = values < 0.7 * values.max()
    return bool(7 <= values.max() <= 400 and is_full.mean() > 0.6 and is_short.any())


def _failures_in(header: str, cells: pd.Series) -> pd.Series:
    is_failure = cells.map(lambda cell: bool(FAILURE.search(_SCENERY.sub("", cell)))).astype(bool)
    if _STATUS.search(header) and not FAILURE.search(header):
        return cells[is_failure | cells.map(_NO.fullmatch).notna()]
    is_failure |= bool(FAILURE.search(header)) | cells.map(_MISHAP.search).notna()
    return cells[is_failure & cells.map(_NO_FAULT.fullmatch).isna()]
