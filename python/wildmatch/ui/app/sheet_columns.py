"""A sheet's columns, as the page shows them for a person to say what each holds."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from wildmatch.errors import InputError
from wildmatch.io.columns import first_column
from wildmatch.io.tables import Sheet, is_headless, read_sheets
from wildmatch.messages import examples

UNUSED, UNDECIDED = "unused", ""
DateOrder = Literal["", "day", "month", "year"]  # Which comes first.
_TRIES, _ROWS = 4, 200  # At a header, under a title; and to take examples from.


def date_options(order: DateOrder) -> dict[str, Any]:
    return {"day_first": {"day": True, "month": False}.get(order), "year_first": order == "year"}


def sheets_of(file: Path, keys: Collection[str]) -> list[Sheet]:
    """If none of the `keys` is among its headers, its first row that is mostly filled is them."""
    sheets: list[Sheet] = []
    with suppress(InputError):  # Whoever reads it in earnest will say why.
        sheets.extend(read_sheets(file, keys))
    if sheets and not any(one.has_header for one in sheets):
        for cell in max(sheets, key=lambda one: len(one.table)).table[""][:_TRIES]:
            with suppress(InputError):
                tried = list(read_sheets(file, [cell]))
                headers = [header for one in tried if one.has_header for header in one.table]
                if 2 * sum(map(is_headless, headers)) < len(headers) > 1:
                    return tried
    return sheets


def usual_uses(
    sheets: list[Sheet], spellings: Mapping[str, list[str]], chosen: Collection[str]
) -> dict[str, str]:
    """By the headers alone, for a sheet that cannot be read yet."""
    headers = [header for one in sheets for header in one.table]
    found = {use: first_column(headers, spellings[use]) for use in spellings if use not in chosen}
    return {use: header for use, header in found.items() if header}


def columns_of(
    sheets: list[Sheet], used: Mapping[str, str], chosen: Mapping[str, str], doubts: str
) -> list[dict[str, str]]:
    """`used` is an account's, and `chosen` a person's. One that `doubts` names is undecided."""
    found = {part: name for name, parts in used.items() for part in parts.split(" + ")}
    columns = {}
    for sheet in (one for one in sheets if one.has_header):
        for header, cells in sheet.table.items():
            if header not in columns and len(filled := cells[cells != ""][:_ROWS].unique()):
                use = UNDECIDED if f"`{header}`" in doubts else found.get(header, UNUSED)
                shown = examples(one[-40:] for one in filled)
                columns[header] = {
                    "name": header,
                    "examples": shown,
                    "use": chosen.get(header, use),
                }
    return list(columns.values())


def lacks(key: str, columns: list[dict[str, str]], error: str) -> bool:
    """Whether the reader found no such column. It then asks for a header, which a page need not."""
    return f"column {key}=" in error and bool(columns) and all(one["use"] != key for one in columns)


def headers_by_use(chosen: Mapping[str, str]) -> dict[str, list[str]]:
    headers: dict[str, list[str]] = {}
    for header, use in chosen.items():
        headers.setdefault(use, []).append(header)
    return headers
