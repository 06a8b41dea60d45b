"""Which sheets of a workbook hold photos, and how their rows are named."""

import re
from collections.abc import Collection
from itertools import combinations

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Doubt
from wildmatch.io.column_contents import looks_like
from wildmatch.io.paths import CLIP_SUFFIXES, PHOTO_SUFFIXES
from wildmatch.io.tables import Sheet
from wildmatch.messages import examples
from wildmatch.shell import quoted

_SUFFIXES = *PHOTO_SUFFIXES, *CLIP_SUFFIXES
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_UNTITLED = re.compile(
    r"(?i)(sheet|table|tabelle|hoja|feuil|foglio|planilha|folha|blad|ark|list|лист|工作表|page|part"
    r"|batch|week|day|trip|round|season|session|survey|year|card|check|visit)[-_ ]?\d+"
)
TITLE = "sheet"  # In `--column`, it stands for the name of each row's sheet.
TITLES = "the list of sheets"  # As a doubt names them.


class SheetRow(int):
    """Its place in the whole workbook. In a message it reads `3 of the sheet '2021'`."""

    label = ""

    def __str__(self) -> str:
        return self.label


def photo_sheets(sheets: list[Sheet], source: str) -> list[Sheet]:
    """Those with a header and photos. A sheet that only shows some of those again is not one."""
    files = {sheet.name: _files_in(sheet.table) for sheet in sheets}
    headed = [sheet for sheet in sheets if sheet.has_header]
    kept: list[Sheet] = []
    for sheet in sorted(sheets, key=lambda one: (not one.has_header, -len(files[one.name]))):
        further = files[sheet.name]
        for other in kept:
            if set(other.table) != set(sheet.table) and not _are_of_other_years(sheet, other):
                further = _not_among(further, files[other.name])
        if not further:
            continue
        if sheet.has_header:
            kept.append(sheet)
        elif len(further) > max(1, len(files[sheet.name]) / 2):
            raise InputError(
                f"{source}: the sheet {sheet.name!r} lists photos ({examples(sorted(further), 2)}) "
                "under a header that is not known. Name it with --column path=NAME, or leave the "
                f"sheet out with --ignore {quoted(sheet.name)}."
            )
    names = {sheet.name for sheet in kept}
    chosen = [sheet for sheet in headed if sheet.name in names]
    _require_one_version(chosen, source)
    return chosen or headed[:1]


def _require_one_version(sheets: list[Sheet], source: str) -> None:
    """An older copy of a sheet would bring back the names and dates that were corrected."""
    rows = {one.name: set(map(tuple, one.table.to_numpy())) for one in sheets}
    for one, other in combinations(sheets, 2):
        own, theirs = rows[one.name], rows[other.name]
        if 2 * len(own & theirs) >= min(len(own), len(theirs)):
            differing = (pd.DataFrame(list(rest)) for rest in (own - theirs, theirs - own))
            if files := set.intersection(*map(_files_in, differing)):
                raise InputError(
                    f"{source}: the sheets {one.name!r} and {other.name!r} seem to be two versions "
                    f"of one list, and disagree on {examples(sorted(files), 2)}. Leave the older "
                    f"one out, as with --ignore {quoted(other.name)}."
                )


def doubt_about_titles(titles: list[str], need: str) -> Doubt | None:
    """For a workbook that lacks names or stations, and may have a sheet for each of them."""
    if not titles[1:] or any(_YEAR.search(one) or _UNTITLED.fullmatch(one) for one in titles):
        return None
    if looks_like("", titles * 2) != need:
        return None
    name = "identity" if need == "name" else need
    cure = (
        f"Say what the sheets are named after, with --column identity={TITLE} or --column "
        f"station={TITLE}. If neither, add --column {name}=none."
    )
    return Doubt(need, TITLES, examples(titles, 2), cure)


def _files_in(table: pd.DataFrame) -> set[str]:
    cells = (cell.casefold() for _, own in table.items() for cell in own)
    return {cell.replace("\\", "/") for cell in cells if cell.endswith(_SUFFIXES)}


def _not_among(paths: set[str], others: set[str]) -> set[str]:
    """Either sheet may leave out the first folders of a path."""

    def ends(path: str) -> set[str]:
        return {path.split("/", depth)[-1] for depth in range(path.count("/") + 1)}

    return {path for path in paths.difference(*map(ends, others)) if others.isdisjoint(ends(path))}


def _are_of_other_years(*sheets: Sheet) -> bool:
    """Cameras use the same file names again each year."""

    def years(sheet: Sheet) -> set[str]:
        dated = (own for header, own in sheet.table.items() if looks_like(header, own) == "date")
        return set(_YEAR.findall(" ".join([sheet.name, *map(" ".join, dated)])))

    one, other = map(years, sheets)
    return bool(one and other) and one.isdisjoint(other)


def with_sheet_rows(sheets: Collection[Sheet]) -> list[pd.DataFrame]:
    tables, before = [], 0
    for sheet in sheets:
        rows = [SheetRow(before + number) for number in sheet.table.index]
        for row, number in zip(rows, sheet.table.index, strict=True):
            row.label = f"{number} of the sheet {sheet.name!r}"
        tables.append(sheet.table.set_axis(pd.Index(rows, object)))
        before = max(rows, default=before)
    return tables
