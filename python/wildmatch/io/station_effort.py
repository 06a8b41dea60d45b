"""What all the sheets of a station table say of effort, joined into the stations' rows."""

from dataclasses import replace

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.camera_failures import date_columns, failure_rows, with_failures, with_iso_dates
from wildmatch.io.daily_effort import daily_shares, with_daily_effort
from wildmatch.io.dates import infer_day_first, parse_dates, swapped_dates, with_years_in_full
from wildmatch.io.station_columns import FAILURE, PROBLEM, Choices, StationSheet
from wildmatch.io.station_doubts import doubts_about, doubts_about_further
from wildmatch.io.time_zones import in_zone
from wildmatch.shell import quoted


def rows_with_effort(
    main: StationSheet,
    further: list[StationSheet],
    chosen: Choices,
    day_first: bool | None,
    account: Account,
) -> pd.DataFrame:
    """`main` lists the stations. Doubts about what was not read go into the account."""
    extra_rows = failure_rows(main.rows(), main.others, main.source)
    rows = main.rows().drop(index=extra_rows.index)
    for sheet in (one for one in further if not one.lists_failures):
        rows = _with_deployments(rows, sheet)
    rows = with_failures(rows, extra_rows, main.source)
    for sheet in (one for one in further if any(map(PROBLEM.fullmatch, one.known))):
        rows = with_failures(rows, sheet.rows(), sheet.source)
    for sheet in (one for one in (main, *further) if one.days.size):
        shares = daily_shares(sheet, chosen["occasions"], day_first)
        shares = shares.reindex(rows.index) if sheet is main else _by_station(shares, sheet, rows)
        rows = with_daily_effort(rows, shares, main.source)

    account.doubts += doubts_about(main, rows)
    for sheet in further:
        doubts = doubts_about_further(sheet, rows)
        account.doubts += (replace(one, part=f"{one.part} of {sheet.title}") for one in doubts)
    return rows


def settle_dates(
    sheets: list[StationSheet], day_first: bool | None, year_first: bool, time_zone: str | None
) -> bool | None:
    """Rewrite all dates as ISO's, by the rules for photos' dates. Returns their order."""
    columns = [(sheet, name) for sheet in sheets for name in date_columns(sheet.known)]
    every = pd.Series([cell for sheet, name in columns for cell in sheet.known[name]], dtype=object)
    in_full = dict(zip(every, with_years_in_full(every, year_first), strict=True))
    own_order = infer_day_first(in_full.values())
    order = day_first if own_order is None else own_order
    for sheet in sheets:
        labelled: dict[str, str] = {}
        for name in date_columns(sheet.known):
            cells = sheet.known[name].map(in_full).astype(object)
            labelled |= {f"{row} (`{sheet.used[name]}`)": cell for row, cell in cells.items()}
            sheet.known[name] = (
                in_zone(cells, time_zone, order, sheet.source) if time_zone else cells
            )
        _require_unswapped(pd.Series(labelled, dtype=object), day_first, sheet.source)
        sheet.known = with_iso_dates(sheet.known, order, sheet.source)
    return order


def _require_unswapped(cells: pd.Series, day_first: bool | None, source: str) -> None:
    """Set-ups lie far from retrievals, so a swap shows too in which dates were left as text."""
    if complaint := swapped_dates(cells, day_first, source):
        raise InputError(complaint)
    is_text = cells.str.match(r"\d\d?[-/.]\d\d?[-/.]")
    if is_text.any() and all(infer_day_first([cell]) is not None for cell in cells[is_text]):
        days = parse_dates(cells[~is_text], None, source).dropna()
        for row, day in days[(days.dt.day != days.dt.month) & (days.dt.day <= 12).all()].items():
            raise InputError(
                f"{source}, row {row}: the date {day:%Y-%m-%d} is probably {day:%Y-%d-%m}. Only "
                "dates after the 12th are still text, as when a spreadsheet has swapped day and "
                "month in the others. Check them, and write all dates as 2021-04-25."
            )


def tell_failures_from_deployments(
    sheet: StationSheet, main: StationSheet, chosen: Choices
) -> None:
    """A second table's periods are failures by its name, or as `from` and `to` beside dates."""
    is_named = FAILURE.search(sheet.title) and sheet.used.get("start") not in chosen["start"]
    is_dated = main.has("start") or main.has("end")
    if is_named or is_dated:
        sheet.take_from_and_to()
    if not sheet.has("start") or (not is_dated and any(map(PROBLEM.fullmatch, sheet.known))):
        return
    if is_named:
        sheet.take_failures([sheet.put_back("start")], [sheet.put_back("end")])
    elif is_dated:
        since, until = (quoted(sheet.used.get(edge, "NAME")) for edge in ("start", "end"))
        raise InputError(
            f"{sheet.source} has periods, and does not say whether the cameras worked or failed "
            f"in them. For failures, add --station-column failure_start={since} --station-column "
            f"failure_end={until}. Otherwise give the dates in one table only."
        )


def _with_deployments(rows: pd.DataFrame, sheet: StationSheet) -> pd.DataFrame:
    """The dates or days worked from a table with no positions. A station may have several."""
    given = [name for name in ("start", "end", "effort") if sheet.has(name)]
    if not given:
        return rows
    _require_listed(sheet, rows)
    keys = ["station", *["session"] * bool(sheet.has("session") and rows["session"].any())]
    given += ["session"] * (sheet.has("session") and "session" not in keys)
    if any(rows[name].any() for name in given if name in rows):
        raise InputError(f"{sheet.source} repeats the stations' {given[0]}. Give it in one table.")
    own = sheet.known.set_index(keys)[given]
    rows = (
        rows.drop(columns=given, errors="ignore")
        .join(own, on=keys)
        .fillna(dict.fromkeys(given, ""))
    )
    turns = rows.groupby(level=0, sort=False).cumcount()
    rows.index = pd.Index([f"{row} (period {n + 1})" if n else row for row, n in turns.items()])
    return rows


def _require_listed(sheet: StationSheet, rows: pd.DataFrame) -> None:
    names = sheet.known["station"]
    for row, name in names[~names.isin(rows["station"])].items():
        raise InputError(
            f"{sheet.source}, row {row}: {name} is not among the stations with a position. Correct "
            "the name, or add its position."
        )


def _by_station(shares: pd.DataFrame, sheet: StationSheet, rows: pd.DataFrame) -> pd.DataFrame:
    """camtrapR has a row for each session and camera of a station, as A__SESS_1__CAM_2."""
    sheet.known["station"] = sheet.known["station"].str.replace("__(SESS|CAM)_.*", "", regex=True)
    _require_listed(sheet, rows)
    return (
        shares.groupby(sheet.known["station"]).max().reindex(rows["station"]).set_axis(rows.index)
    )
