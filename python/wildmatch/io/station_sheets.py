"""The files and sheets that make up a station table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account, Doubt
from wildmatch.io.column_contents import meanings_of
from wildmatch.io.columns import find_column, first_column
from wildmatch.io.station_columns import (
    CAMTRAP_DP_NAMES,
    PROBLEM,
    SPELLINGS,
    Choices,
    StationSheet,
    assigned,
    header_date,
)
from wildmatch.io.tables import is_headless, read_sheets, text_table
from wildmatch.messages import examples, log
from wildmatch.shell import quoted

OneTable: TypeAlias = str | PathLike[str] | pd.DataFrame
IN_MEMORY = "the DataFrame of stations"
FORM = (
    "a table with the columns `station`, and `x` and `y` or `latitude` and `longitude`. Under "
    "other headers, name them as in --station-column station=NAME --station-column x=NAME"
)
_SUMMARY = re.compile(r"(grand |sub-?)?(totals?|sum|mean|average)( \(.*\))?:?", re.IGNORECASE)


def located(given: OneTable) -> Path | pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    path = Path(given)
    if path.is_dir() or path.name == "datapackage.json":  # Camtrap DP
        return (path if path.is_dir() else path.parent) / "deployments.csv"
    return path


def sheets_in(
    tables: Sequence[Path | pd.DataFrame], chosen: Choices, account: Account
) -> Iterator[StationSheet]:
    """Those that are about stations. The others are listed in the account."""
    for number, table in enumerate(tables, 1):
        if isinstance(table, pd.DataFrame):
            source = IN_MEMORY + f" {number}" * (number > 1)
            yield of_stations_only(assigned(text_table(table), source, source, chosen))
        else:
            yield from map(of_stations_only, _sheets_of_file(table, chosen, account))


def _sheets_of_file(path: Path, chosen: Choices, account: Account) -> Iterator[StationSheet]:
    keys = [*chosen["station"], *SPELLINGS["station"], *CAMTRAP_DP_NAMES]
    parts = list(read_sheets(path, [*keys, *_first_days(path, keys)], FORM, chosen["ignore"]))
    names, headless = set[str](), []
    for name, table, has_header in parts:
        title = f"sheet `{name}`" if parts[1:] else path.name
        source = f"{path}, {title}" if parts[1:] else str(path)
        sheet = assigned(table, source, title, chosen) if has_header else None
        if sheet and sheet.days.size and not sheet.has("station"):
            sheet.take("station", next(filter(is_headless, sheet.others), None))
        if sheet and sheet.has("station") and not (parts[1:] and _has_records(table)):
            names.update(sheet.known["station"])
            yield sheet
        else:
            account.unused.append(title)
            headless += [] if _has_records(table) else [(name, [*table, *table.stack()])]
    for name, cells in headless:
        dates = [cell for cell in cells if header_date(cell, True, False)]
        words = [one for one in cells if "effort" in meanings_of(one) and len(one.split()) < 4]
        if (dates or words) and not names.isdisjoint(cells) and not _has_records(cells):
            cure = (
                "Name its column of stations with --station-column station=NAME, or add "
                f"--station-column ignore={quoted(name)}."
            )
            need, seen = "date" if dates else "effort", examples(dates or words, 2)
            account.doubts.append(Doubt(need, f"the sheet `{name}`", seen, cure))


def _first_days(path: Path, keys: list[str]) -> list[str]:
    """camtrapR's matrix has no header above its stations, so a day's header has to find it."""
    days = []
    with suppress(InputError):
        for sheet in read_sheets(path, keys):
            cells = [] if sheet.has_header else list(sheet.table.stack())[:3]
            if cells[2:] and all(header_date(cell, True, False) for cell in cells[1:]):
                days.append(cells[1])
    return days


def _has_records(headers: Iterable[str]) -> bool:
    """Whether it is the sheet of photos, which names stations too."""
    return bool(first_column(headers, ["identity", "individual", "species", "path", "file_name"]))


def of_stations_only(sheet: StationSheet) -> StationSheet:
    names = sheet.known.get("station", pd.Series("", sheet.known.index))
    if (is_summary := names.map(_SUMMARY.fullmatch).notna()).any():
        log.info(
            f"{sheet.source}: row {examples(names.index[is_summary])} sums up, and is no station."
        )
    for row in names.index[names == ""]:
        raise InputError(
            f"{sheet.source}, row {row}: the station has no name. Name it, or remove the row."
        )
    sheet.known, sheet.others, sheet.days = (
        part[~is_summary] for part in (sheet.known, sheet.others, sheet.days)
    )
    return sheet


def require_chosen(sheets: list[StationSheet], chosen: Choices, source: Path | str) -> None:
    used = [header for sheet in sheets for header in sheet.used.values()]
    unused = [header for sheet in sheets for header in sheet.others]
    for name in chosen.keys() & SPELLINGS.keys() - {"usage"}:
        for header in (one for one in chosen[name] if one != "none" and not find_column(used, one)):
            raise InputError(
                f"{source} has no column {header!r} to read as {name}. Use one of: "
                f"{', '.join(dict.fromkeys(used + unused))}."
            )


def stacked(sheets: list[StationSheet], source: str) -> StationSheet:
    """One list of stations from several, as from a sheet for each year."""
    first, listed = sheets[0], set[str]()
    for sheet in sheets:
        is_dated = sheet.has("session") or sheet.has("start") or sheet.days.size
        if not (is_dated or listed.isdisjoint(sheet.known["station"])):
            raise InputError(
                f"{source}: {sheet.title} lists stations again, with no dates to tell when they "
                "were out. Give each list a column `session`, or leave one out, as with "
                "--station-column ignore=SHEET."
            )
        listed.update(sheet.known["station"])
    if not listed:
        raise InputError(f"{source} lists no stations. It must be {FORM}.")

    def stack(parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
        labelled = (
            part if sheet is first else part.set_axis(part.index.astype(str) + f" of {sheet.title}")
            for sheet, part in zip(sheets, parts, strict=True)
        )
        return pd.concat(labelled).astype(object).fillna("")

    others, known, days = (
        stack(getattr(sheet, part) for sheet in sheets) for part in ("others", "known", "days")
    )
    used = {"stations": " and ".join(sheet.title for sheet in sheets)} if sheets[1:] else {}
    used |= {name: header for sheet in sheets for name, header in sheet.used.items()}
    ignored = list(dict.fromkeys(header for sheet in sheets for header in sheet.ignored))
    return StationSheet(source, "", others, known, days, used, ignored)


def account_for(sheet: StationSheet, account: Account) -> None:
    """The list of stations has no title here, and a table beside it has one."""
    of = sheet.title and f" of {sheet.title}"
    used = {name: header for name, header in sheet.used.items() if not (of and name == "station")}
    if not used:
        account.unused.append(sheet.title)
        return
    for name, header in used.items():
        what = "failures" if PROBLEM.fullmatch(name) else name
        account.used[what] = " and ".join(filter(None, [account.used.get(what), header + of]))
    headers = [*(one for one, cells in sheet.others.items() if cells.any()), *sheet.ignored]
    account.unused += [f"`{header}`{of}" for header in headers]
