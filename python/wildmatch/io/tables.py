"""Reading and writing tables of text. Cells are never turned into numbers."""

import codecs
import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import chardetng_py
import numpy as np
import pandas as pd
import webencodings

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column, simplified
from wildmatch.storage import writing

# Where pyarrow is installed pandas would keep text in it, and it refuses some files' names.
pd.set_option("mode.string_storage", "python")

MAX_TABLE_BYTES, MAX_ROWS = 2 * 1024**3, 5_000_000
_TITLE_ROWS = 50
_CELL_AND_DELIMITER = re.compile(r' *("[^"]*"|[^,;\t]*) *([,;\t]?)')

# Spreadsheets run a cell that starts like this. An apostrophe in front keeps it text,
# and keeps a space that begins a file's name from being trimmed.
_FORMULA = re.compile(r"'*(?![+-]\d+(\.\d+)?$)[=+\-@\s]")
# How `csv_bytes` spells a byte of a file name that is not UTF-8.
_STRAY_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")

_Rows = Iterator[tuple[int, list[str]]]


class Sheet(NamedTuple):
    name: str  # Empty for a CSV file.
    table: pd.DataFrame  # If it has no header that fits, only its first rows.
    has_header: bool


def read_table(path: Path, key_headers: Collection[str], form: str = "") -> pd.DataFrame:
    """Read the first table whose header row has one of `key_headers`, by row number."""
    table = next(one.table for one in read_sheets(path, key_headers, form) if one.has_header)
    return table.drop(columns=list(filter(is_headless, table)))


def read_sheets(
    path: Path, key_headers: Collection[str], form: str = "", ignore: Collection[str] = ()
) -> Iterator[Sheet]:
    """Each that is not empty. Those to `ignore` come with no rows."""
    keys, is_found = {simplified(header) for header in key_headers}, False
    try:
        _require_bearable(path, path.stat().st_size)
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        for name, rows in _sheets(path, keys) if is_workbook else [("", _csv_rows(path, keys))]:
            if name and find_column(ignore, name):
                yield Sheet(name, pd.DataFrame(), False)
                continue
            above: list[str] = []
            for _, cells in islice(rows, _TITLE_ROWS):
                if _is_header(cells, keys):
                    is_found = True
                    yield Sheet(name, _frame(path, name, cells, rows), True)
                    break
                above += filter(None, cells)
            else:
                if above:
                    yield Sheet(name, pd.DataFrame({"": above}, dtype=object), False)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook fails in its zip, its XML or its cells.
        raise InputError(f"{path} cannot be read ({error}). Save it again as CSV.") from None
    if is_found:
        return
    if form:
        raise InputError(f"{path} has no header row that fits. It must be {form}.")
    raise InputError(
        f"{path} has no header row with a column of photo paths. It must be CSV or .xlsx, with a "
        "column called `path`; or name that column with --column path=NAME."
    )


def is_headless(header: str) -> bool:
    """Whether `read_sheets` made it up, for a column that has cells but no header."""
    return bool(re.fullmatch(r"unnamed column \d+", header))


def _require_bearable(path: Path, size: int, rows: int = 0) -> None:
    if size > MAX_TABLE_BYTES or rows > MAX_ROWS:
        raise InputError(
            f"{path} is over the limit of 2 GiB or {MAX_ROWS:,} rows. Split it into several tables."
        )


def _text(path: Path) -> str:
    """As a browser reads it: by its byte order mark, else by Firefox's detector."""
    content = path.read_bytes()
    _require_bearable(path, len(content), max(map(content.count, (b"\n", b"\r"))))
    detected = chardetng_py.detect(content, allow_utf8=True)
    text, encoding = webencodings.decode(content, detected, "strict")
    if not encoding.name.startswith("utf"):
        _require_unambiguous(path, text, content.decode("cp1252", "replace"))
    return text


def _require_unambiguous(path: Path, detected: str, western: str) -> None:
    """The same bytes are `Čert` or `Èert`, and `Hélčne` or `Hélène`. Nothing can tell for sure."""
    lines = zip(detected.splitlines(), western.splitlines(), strict=False)
    for number, (one, other) in enumerate(lines, 1):
        if one != other:
            cells = zip(re.split("[,;\t]", one), re.split("[,;\t]", other), strict=False)
            one, other = next(pair for pair in cells if pair[0] != pair[1])
            raise InputError(
                f"{path}, row {number}: the file does not say which alphabet it is in, so this may "
                f"be {one!r} or {other!r}. Save it as CSV UTF-8, or as .xlsx."
            )


def _delimiter(text: str, keys: set[str]) -> str:
    """The one beside the key in the header. Titles and decimal commas mislead a count of them."""
    for line in islice(io.StringIO(text, newline=None), _TITLE_ROWS):
        parts = _CELL_AND_DELIMITER.findall(line.rstrip())
        cells = [cell.strip('" ') for cell, _ in parts]
        if _is_header(cells, keys):
            place = next(n for n, cell in enumerate(cells) if simplified(cell) in keys)
            return parts[place][1] or parts[place - 1][1] or ","
    return ","


def _csv_rows(path: Path, keys: set[str]) -> _Rows:
    text, ended = _text(path), False

    def lines() -> Iterator[str]:
        nonlocal ended
        yield from io.StringIO(text, newline="")
        ended = True

    csv.field_size_limit(MAX_TABLE_BYTES - 1)  # Masks make long cells.
    reader = csv.reader(lines(), delimiter=_delimiter(text, keys), skipinitialspace=True)
    for number, cells in enumerate(reader, 1):
        if ended:
            raise InputError(f"{path}, row {number}: a quotation mark is never closed. Close it.")
        yield number, [_unescaped(cell.strip()) for cell in cells]


def _sheets(path: Path, keys: set[str]) -> Iterator[tuple[str, _Rows]]:
    from openpyxl.reader.excel import ExcelReader

    with ZipFile(path) as archive:
        _require_bearable(path, sum(part.file_size for part in archive.infolist()))
    reader = ExcelReader(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    reader.read()
    parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    for sheet in reader.wb:
        sheet.reset_dimensions()
        rows = enumerate(map(_filled_part, sheet.iter_rows(values_only=True)), 1)
        # openpyxl lists merged cells only if it holds the whole sheet in memory.
        merged = _MERGED.findall(reader.archive.read(parts[sheet.title]))
        yield sheet.title, _unmerged(rows, merged, keys)


def _unmerged(rows: _Rows, merged: list[tuple[bytes, bytes, bytes]], keys: set[str]) -> _Rows:
    """Below the header, a cell that is merged down several rows is in each of them."""
    from openpyxl.utils import column_index_from_string

    starting = defaultdict(list)
    for letters, first, last in merged:
        starting[int(first)].append((column_index_from_string(letters.decode()) - 1, int(last)))
    for number, cells in rows:
        yield number, cells
        if _is_header(cells, keys):
            break
    spans: list[tuple[int, int, str]] = []
    for number, cells in rows:
        spans = [span for span in spans if span[1] >= number]
        for place, _, cell in spans if cells else ():
            cells += [""] * (place + 1 - len(cells))
            cells[place] = cell
        spans += [(n, last, cells[n]) for n, last in starting.get(number, ()) if n < len(cells)]
        yield number, cells


def _filled_part(row: Sequence[Any]) -> list[str]:
    """A row reaches to its last formatted cell, which may be the 16,384th."""
    cells, left = [], len(row) - row.count(None)
    for cell in row:
        if not left:
            break
        cells.append("" if cell is None else _unescaped(as_text(cell)))
        left -= cell is not None
    return cells


def _is_header(cells: list[str], keys: set[str]) -> bool:
    named = [cell for cell in cells if cell]
    is_caption = len(named) == 2 and ("/" in named[1] or named[1].endswith(".csv"))
    return not (is_caption or keys.isdisjoint(map(simplified, named)))


def _frame(path: Path, sheet: str, header: list[str], rows: _Rows) -> pd.DataFrame:
    source = f"{path}, sheet {sheet!r}" if sheet else path
    named = {place: name for place, name in enumerate(header) if name}
    for name, count in Counter(named.values()).items():
        if count > 1:
            raise InputError(f"{source} has two columns called {name!r}. Rename one.")
    body, headless = {}, defaultdict[int, dict[int, str]](dict)
    for number, cells in rows:
        _require_bearable(path, 0, number - 1)
        if any(cells[len(header) :]) and not sheet:
            raise InputError(
                f"{source}, row {number}: it has more cells than the header's {len(header)}. "
                "Put quotation marks around any cell that holds a separator."
            )
        own = [cells[place] if place < len(cells) else "" for place in named]
        if any(own) and own != [*named.values()]:
            body[number] = own
            for place in compress(range(len(cells)), cells):
                if place not in named:
                    headless[place][number] = cells[place]
    frame = pd.DataFrame(list(body.values()), list(body), [*named.values()], dtype=object)
    further = {f"unnamed column {place + 1}": headless[place] for place in sorted(headless)}
    return (
        frame.join(pd.DataFrame(further, frame.index, dtype=object).fillna(""))
        if further
        else frame
    )


def as_text(cell: Any) -> str:
    """A cell of a spreadsheet or DataFrame, as a CSV file would hold it."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple | dict | np.ndarray):
        return json.dumps(
            cell, default=lambda v: v.decode() if isinstance(v, bytes) else v.tolist()
        )
    if pd.isna(cell):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def text_table(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(as_text).astype(object).rename(columns=as_text).reset_index(drop=True)


def numbers(cells: pd.Series) -> pd.Series:
    """With a decimal point or comma. NaN for any other cell."""
    plain = cells.astype(object).map(lambda cell: cell.replace(",", ".").replace("−", "-"))
    return pd.to_numeric(plain, errors="coerce").astype(float)


def _unescaped(cell: str) -> str:
    if "\\udc" in cell:
        cell = _STRAY_BYTE.sub(lambda found: chr(int(found[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escaped(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def csv_bytes(table: pd.DataFrame) -> bytes:
    safe = table.rename(columns=_escaped)
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(_escaped)
    text = safe.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # Python before 3.13 quotes only the line ends that it writes itself.
        text = safe.to_csv(index=False, lineterminator="\r\n")
    # Excel misreads accents without a byte order mark, and some other programs trip over one.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def unmarked_csv_bytes(table: pd.DataFrame) -> bytes:
    """For R and other programs, which take a byte order mark for a part of the first header."""
    return csv_bytes(table).removeprefix(codecs.BOM_UTF8)


def write_table(path: Path, table: pd.DataFrame) -> None:
    with writing(path) as temporary:
        temporary.write_bytes(csv_bytes(table))
