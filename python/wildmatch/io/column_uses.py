"""Giving each column of a table its use, and accounting for those that have none."""

import re
from collections.abc import Collection, Iterator, Mapping

import pandas as pd

from wildmatch.io.account import Doubt
from wildmatch.io.column_contents import looks_like, meanings_of
from wildmatch.io.columns import (
    COLUMNS,
    SIDES,
    assign_columns,
    find_column,
    parts_of,
    simplified,
)
from wildmatch.io.formats.boxes import add_boxes
from wildmatch.io.formats.translation import Translation
from wildmatch.io.paths import found_under, in_folders
from wildmatch.io.people import PEOPLE
from wildmatch.io.photos import Photos, column
from wildmatch.io.tables import Sheet, is_headless, numbers
from wildmatch.messages import examples
from wildmatch.shell import quoted

_BOX = re.compile(
    r".*(bbox|boundingbox).*|.*box(es)?|(box|bb|roi|rect|crop)([xywh]\d?|[xy]m..|width|height|left|top|\[.*)"
    r"|roi|rect|[xy](min|max|1|2|tl|br|cent(er|re)?|c)|(min|max|center|centre|c)[xy]"
)
_FOLDER = re.compile(
    r".*(folder|directory)(name|path)?|(sub|image|photo)?dir(name)?|rel(ative)?path"
)
_CLOCK_TIME = r"(?i)^([01]?\d|2[0-3])(?:(?: ?h ?|(?<=\d\d)|\.)([0-5]\d)\.?([0-5]\d)?| ?h)$"
_COLUMN_FOR = {"name": "identity", "box": "bbox"}  # Any other need has its column's name.
_WRITTEN_BY_US = f"clock flank coat {PEOPLE} original_encounter given_id given_sex guess".split()


def use_columns(found: Translation, named: Mapping[str, str], chosen_by: Collection[str]) -> None:
    """Give the table our columns, and complete its account. `chosen_by` columns pick its rows."""
    assigned = assign_columns(list(found.table), named, found.source)
    unwanted = named.keys() - assigned.keys()
    has_only_time = "time" in assigned.keys() - named.keys() and "date" not in {*assigned, *named}
    if has_only_time and looks_like("", found.table[assigned["time"]]) == "date":
        assigned["date"] = assigned.pop("time")
    _fill_our_columns(found, assigned)
    if "time" in assigned:
        _spell_times(found)
    found.table = found.table.drop(columns=list(unwanted - {"folder"}), errors="ignore")
    found.table = found.table.assign(identity=found.table.get("identity", "")).astype(object)
    if "bbox" not in {*found.table, *unwanted} and not found.is_ours:
        add_boxes(found)

    table, account = found.table, found.account
    account.used = {
        name: part for name, part in account.used.items() if name in table and table[name].any()
    }
    read = {*found.read, *account.used, *(find_column(table, one) for one in chosen_by)}
    read |= {header for part in account.used.values() for header in part.split(" + ")}
    for name in (*COLUMNS, *_WRITTEN_BY_US):
        if (header := find_column(table, name)) and header not in read and table[header].any():
            account.used.setdefault(name, header)
            read.add(header)
    spare = [header for header in table if header not in read and table[header].any()]
    account.unused += [f"`{header}`" for header in spare]
    # These have a use of their own, but may also be all that a table has of names or stations.
    doubled = [account.used[name] for name in ("id", "camera") if name in account.used]
    left_out = [header for header in table if is_headless(header)]
    for need, headers in _suspects(table, [*spare, *filter(table.__contains__, doubled)]):
        if _COLUMN_FOR.get(need, need) in unwanted:
            left_out += [header for header in headers if header != "id"]
        elif need != "folder" or "folder" not in assigned:
            account.doubts.append(_doubt(need, table[headers]))
    if account.used.get("identity", "").casefold() == "label" and "identity" not in named:
        # A classifier's label is the species, and the individuals are then in another column.
        for header in spare:
            is_finer = table[header].nunique() > table["identity"].nunique()
            if is_finer and "name" in meanings_of(header) and _held_by(table, header) == "name":
                account.doubts.append(_doubt("name", table[[header]]))
    account.doubts += _doubts_about_further_names(table[spare], account.used.get("identity", ""))
    found.table = table.drop(columns=left_out)


def _doubts_about_further_names(spare: pd.DataFrame, read: str) -> Iterator[Doubt]:
    """A frame's second animal may have a column of its own, as `Individual 2`."""
    stem = simplified(read).removesuffix("1")
    for header, cells in spare.items():
        # A second opinion on every photo would fill the column.
        if stem and re.fullmatch(f"{re.escape(stem)}[2-9]", simplified(header)) and not cells.all():
            yield Doubt(
                "name",
                f"`{header}`",
                examples(cells[cells != ""].unique(), 2),
                f"If these are further animals, write both names in `{read}`, as F1, M2. If not, "
                f"add --ignore {quoted(header)}.",
            )


def _fill_our_columns(found: Translation, assigned: Mapping[str, str]) -> None:
    given, used = found.table, found.account.used
    table = given
    for name, header in assigned.items():
        if name == "folder":
            continue
        if header != name or name not in used:
            used[name] = header
        if header not in given:
            parts = parts_of(given, name, header, found.source)
            table, used[name] = table.assign(**{name: _joined(given[parts])}), " + ".join(parts)
        elif header.casefold() == name and name not in table:
            table = table.rename(columns={header: name})
        else:
            table = table.assign(**{name: given[header]})
    if folder := assigned.get("folder"):
        paths = in_folders(given[folder], table["path"])
        table = table.assign(path=found_under(found.root, paths, found.source, moved=False))
        used["path"] = f"{folder} + {assigned['path']}"
    if "id" not in assigned and "id" in assigned.values():  # It does not name the rows, then.
        table = table.drop(columns="id")
    for name in ("confirmed", "alias", "theta"):
        table = table.rename(columns={find_column(table, name): name})
    if "split" in table:
        table = table.assign(
            split=table["split"].map(lambda cell: SIDES.get(cell.casefold(), cell))
        )
    found.table = table


def _joined(parts: pd.DataFrame) -> list[str]:
    """A year, a month and a day; or an hour and a minute."""

    def date(year: str, month: str, day: str) -> str:
        year = f"20{year}" if len(year) == 2 else year
        return f"{year}-{month:0>2}-{day:0>2}" if month.isdecimal() else f"{day} {month} {year}"

    def time(hour: str, minute: str) -> str:
        return f"{hour:0>2}:{minute:0>2}"

    join = date if parts.shape[1] == 3 else time
    return [join(*cells) if any(cells) else "" for cells in parts.to_numpy()]


def _spell_times(found: Translation) -> None:
    """Writes 1030, 10h30 and Excel's fraction of a day as 10:30, and doubts other numbers."""
    cells, header = found.table["time"], found.account.used["time"]
    is_bare = cells.str.contains(r"\d") & ~cells.str.contains(":")
    if (bare := cells[is_bare]).empty:
        return
    if (shares := numbers(bare)).between(0, 1, "left").all():
        spelled = pd.to_datetime(shares, unit="D").dt.round("s").dt.strftime("%H:%M:%S")
    else:
        # A spreadsheet drops the zeros that 0030 and 083000 start with.
        width = 6 if bare.str.fullmatch(r"\d{5,6}").any() else 4
        padded = bare.mask(bare.str.isdecimal() & (bare.str.len().max() > 2), bare.str.zfill(width))
        parts = padded.str.extract(_CLOCK_TIME).fillna({1: "00", 2: "00"}).dropna()
        spelled = parts[0].str.zfill(2) + ":" + parts[1] + ":" + parts[2]
    if len(spelled) == len(bare):
        found.table = found.table.assign(time=cells.mask(is_bare, spelled))
    elif "date" in found.table and not found.table["date"][is_bare].str.contains(":").all():
        cure = f"Write them as 22:10, or add --ignore {quoted(header)}."
        seen = examples(bare.drop(spelled.index).unique(), 2)
        found.account.doubts.append(Doubt("time", f"`{header}`", seen, cure))


def _suspects(table: pd.DataFrame, headers: list[str]) -> list[tuple[str, list[str]]]:
    """Each need that our columns do not meet, with the columns that seem to."""
    ours = table.reindex(columns=["identity", "station", "date", "time", "bbox"], fill_value="")
    has_time = ours["date"].str.contains(r"\d:\d|^\d+[.,]\d+$") & ~ours["date"].str.endswith(
        " 00:00:00"
    )
    is_met = {
        "name": pd.Series(ours["identity"].any() or "frame_identity" in table, table.index),
        "station": ours["station"] != "",
        "date": ours["date"] != "",
        "time": has_time | (ours["time"] != ""),
    }
    held = {header: _held_by(table, header) for header in headers}
    suspects = [(need, [header]) for header, need in held.items() if need in is_met]
    first = {kind: header for header, kind in reversed(held.items())}
    if {"year", "month", "day"} <= first.keys():
        suspects.append(("date", [first["year"], first["month"], first["day"]]))
    elif parts := _parts_of_dates(table, headers):
        suspects.append(("date", parts))
    if "minute" in first:
        suspects = [
            (need, [*own, first["minute"]] if need == "time" else own) for need, own in suspects
        ]
    else:  # Whole hours tell less than the photos do.
        hours = [[header] for header in headers if table[header].str.len().max() <= 2]
        suspects = [(need, own) for need, own in suspects if need != "time" or own not in hours]
    # Beside a column that was read, another of its kind is something else, such as a camera.
    # But a photo with no date would get its camera's, so there one row is enough.
    suspects = [
        (str(need), own)
        for need, own in suspects
        if is_met[str(need)][table[own[0]] != ""].mean() < (1 if need == "date" else 0.5)
    ]

    plain = {simplified(header): header for header in headers}
    boxes = [header for spelled, header in plain.items() if _BOX.fullmatch(spelled)]
    if any({"x", "y", *size} <= plain.keys() for size in (("w", "h"), ("width", "height"))):
        boxes += [plain["x"], plain["y"]]
    if boxes and not ours["bbox"].any():
        suspects.append(("box", boxes))
    if not table["path"].str.contains(r"[/\\]").any():
        suspects += [
            ("folder", [one]) for spelled, one in plain.items() if _FOLDER.fullmatch(spelled)
        ]
    return suspects


def _parts_of_dates(table: pd.DataFrame, headers: list[str]) -> list[str]:
    """A year, a month and a day that stand side by side, in one of the usual orders."""
    values = {header: numbers(table[header].drop_duplicates()).dropna() for header in headers}

    def fits(header: str, least: int, most: int) -> bool:
        return len(values[header]) > 0 and values[header].isin(range(least, most + 1)).all()

    for one, two, three in zip(headers, headers[1:], headers[2:], strict=False):
        for year, month, day in (one, two, three), (three, two, one), (three, one, two):
            is_meant = meanings_of(day) <= {"day", "date"} and meanings_of(month) <= {"month"}
            if is_meant and fits(year, 1990, 2100) and fits(month, 1, 12) and fits(day, 1, 31):
                return [year, month, day]
    return []


def doubts_by_known(photos: Photos, need: str, known: Collection[str]) -> Iterator[Doubt]:
    """Under any header, cells that are a study's own names or stations give a column away."""
    table, account = photos.table, photos.account
    if column(photos, _COLUMN_FOR.get(need, need)).any():
        return
    parts = {doubt.part for doubt in account.doubts}
    for header in (one for one in table if f"`{one}`" in account.unused):
        cells = table[header][table[header] != ""].drop_duplicates()
        is_meant = meanings_of(header) <= {need, "label", "place"} and f"`{header}`" not in parts
        matching = cells[cells.isin(known) & ~cells.str.fullmatch(r"\d")]
        if is_meant and len(matching) >= max(2, len(cells) / 2):
            yield _doubt(need, table[[header]])


def doubts_about_sheet(sheet: Sheet, table: pd.DataFrame) -> Iterator[Doubt]:
    """For one that lists the photos of `table` again, and may say more about them."""
    for header, cells in sheet.table.items():
        need = looks_like(str(header), cells)
        if need in ("name", "date", "station"):
            read = table.get(_COLUMN_FOR.get(need, need))
            if read is None or not read.any():
                yield Doubt(
                    need,
                    f"`{header}` of the sheet {sheet.name!r}",
                    examples(cells[cells != ""].unique(), 2),
                    "If so, move that column to the sheet that was read. If not, add --ignore "
                    f"{quoted(sheet.name)}.",
                )


def _held_by(table: pd.DataFrame, header: str) -> str | None:
    if header.casefold() != "id":
        return looks_like(header, table[header])
    # Rows are told apart as F1, F1#2, and a frame's animals may share its id.
    ids = table[header].str.replace(r"(#\d+)+$", "", regex=True)
    return looks_like(header, ids[~table["path"].duplicated() & (ids != table["path"])])


def _doubt(need: str, columns: pd.DataFrame) -> Doubt:
    headers, name = list(columns), _COLUMN_FOR.get(need, need)
    assignment = f"add --column {quoted(name + '=' + '+'.join(headers))}"
    if need == "box":
        assignment = (
            "add --column bbox=NAME, or name four columns bbox_x, bbox_y, bbox_w and bbox_h"
        )
    ignoring = " ".join(f"--ignore {quoted(header)}" for header in headers)
    seen = columns[columns.iloc[:, 0] != ""].drop_duplicates().head(3).to_numpy()
    return Doubt(
        need,
        " + ".join(f"`{header}`" for header in headers),
        examples(map(" ".join, seen), 2),
        f"If so, {assignment}. If not, add {ignoring}.",
        is_faint="place" in meanings_of(headers[0]) and not re.search(r"\d", str(seen.tolist())),
    )
