"""`wildmatch.load`: from a table, a folder or a DataFrame to `Photos`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.column_uses import doubts_about_sheet, use_columns
from wildmatch.io.columns import SIDES, SPELLINGS, find_column, identities_in, require_column
from wildmatch.io.dates import infer_day_first, swapped_dates, with_years_in_full
from wildmatch.io.folder_levels import THE_FOLDERS, read_levels
from wildmatch.io.formats.digikam import read_tags
from wildmatch.io.formats.recognise_format import (
    KEY_HEADERS,
    listing_in,
    translate_json,
    translate_table,
)
from wildmatch.io.formats.translation import Translation, joined, warn_of_reused_file_names
from wildmatch.io.local_times import in_local_time
from wildmatch.io.manifests import manifest_path, read_manifest, root_of_copy
from wildmatch.io.name_cells import readings_of
from wildmatch.io.names import (
    doubt_about_names,
    warn_of_letter_case,
    with_names_read,
    with_several_names_apart,
    with_shared_frames_joined,
)
from wildmatch.io.paths import folded, is_clip, is_photo, walk_files, walk_photos
from wildmatch.io.photos import Photos
from wildmatch.io.tables import as_text, read_sheets, text_table
from wildmatch.io.workbooks import TITLE, doubt_about_titles, photo_sheets, with_sheet_rows
from wildmatch.messages import counted, examples, log
from wildmatch.study.store.database import is_study
from wildmatch.study.store.migration import reading_study

Data: TypeAlias = Photos | pd.DataFrame | str | PathLike[str]

_TABLE_NAMES = [
    "metadata.csv",
    "metadata.tsv",
    "metadata.xlsx",
    "czechlynxdataset-metadata-real.csv",
]
_SIDECARS = ".xmp", ".thm", ".aae", ".db", ".ini"
_LOOKS_UNLABELLED = re.compile(r"(?<![a-z])(unknown|unidentified)(?![a-z])", re.IGNORECASE)


def load(
    data: pd.DataFrame | str | PathLike[str] = ".",
    *,
    root: str | PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    split_column: str | None = None,
    where: Mapping[str, str | Collection[str]] | None = None,
    unlabelled: Collection[str] = (),
    day_first: bool | None = None,
    clips: bool = False,
    ignore: Collection[str] = (),
    keep_names: Collection[str] = (),
    layout: str | None = None,
    year_first: bool = False,
    time_zone: str | None = None,
) -> Photos:
    """Read a table, a folder, a study, one photo, a DataFrame, or another program's file.

    `root` is the folder that paths start from. `columns` says which column holds what, as in
    {"identity": "Name"}. `split_column` names the split to use, or is "none". `where` keeps the
    rows that have these values. `unlabelled` adds names that stand for no individual.
    `day_first` settles dates such as 01/02/2014. `clips` lists a folder's videos too, for `detect`.
    `ignore` leaves out columns or sheets. `keep_names` are names, though they may look like
    remarks. `layout` says what a folder's levels are named after, as in "station/individual".
    `year_first` reads 21-04-01 as in 2021. `time_zone` is the study's, as in "Africa/Nairobi", and
    times that state an offset from UTC are moved to it.
    """
    if root is not None and not Path(root).is_dir():
        raise InputError(f"The root {root} is not a folder. Name the one that paths start from.")
    named = dict(columns or {})
    if split_column is not None:
        named["split"] = str(split_column)
    ignore, keep_names = ([one] if isinstance(one, str) else one for one in (ignore, keep_names))
    parts = _read(data, None if root is None else Path(root), named, clips, ignore, layout)
    for part in parts:
        use_columns(part, _named_in(part, parts, named), where or ())
    found = joined(parts)
    found.account.unused += [
        f"`{name}` (ignored)"
        for name in ignore
        if f"the sheet {name!r}" not in found.account.unused
    ]
    table, source = found.table, found.source
    for sheet in found.repeats:
        found.account.doubts += doubts_about_sheet(sheet, table)
    if TITLE not in named.values():
        for need, name in ("name", "identity"), ("station", "station"):
            is_lacking = name not in named and name not in found.account.used
            if is_lacking and (doubt := doubt_about_titles(found.account.sheets, need)):
                found.account.doubts.append(doubt)
    found.account.warn("box", "folder")
    table["identity"] = identities_in(table["identity"], unlabelled)
    day_first = stated_order = found.day_first if day_first is None else day_first
    if "date" in table and (year_first or day_first is None):
        table["date"] = with_years_in_full(table["date"], year_first)
    if "date" in table and day_first is None:
        day_first = infer_day_first(table["date"])
    table = _without_faulty_rows(table, source)
    if found.format:
        log.info(f"{source} is read as {found.format}.")
        table = with_shared_frames_joined(table)
    whole = {*found.whole_names, *keep_names}
    table = with_ids(with_several_names_apart(table, unlabelled, source, whole))
    readings = readings_of(table["identity"], {*whole, *found.accepted_names})
    if found.may_be_a_copy and root is None and len(table):
        found.root = root_of_copy(Path(source), table)
    table = _matching_rows(table, where or {}, source)
    if found.account.used.get("identity") == THE_FOLDERS and layout is None:
        fault = doubt_about_names(table, readings, source)
        found.account.name_fault = re.sub(r", row \d+: the name", ": the folder", fault, count=1)
        readings = {cell: one for cell, one in readings.items() if not (fault and one.doubt)}
    table = with_names_read(table, readings, source)
    if table.empty:
        raise InputError(f"{source} lists no photos. Name a table or folder that has some.")
    _warn_of_doubtful_names(table["identity"])
    warn_of_reused_file_names(table, source)
    warn_of_letter_case(table["identity"].unique(), source)
    if not clips and (count := table["path"].map(is_clip).sum()):
        command = "prepare table" if "clip_second" in table else "detect"
        log.warning(
            f"{source} has {counted(count, 'row')} of video clips, which cannot be matched as they "
            f"are. `wildmatch {command}` takes stills from them."
        )
    is_typed = "date" in table and not is_study(Path(source))
    if is_typed and (fault := swapped_dates(table["date"], stated_order, source)):
        # An inferred order would pass for the user's word in a table that is made from this one.
        found.account.date_faults["order"], day_first = fault, stated_order
    photos = Photos(
        table,
        found.root.absolute(),
        source,
        day_first,
        account=found.account,
        year_first=year_first,
    )
    local = in_local_time(photos, found.time_zone if time_zone is None else time_zone)
    if time_zone and local.table is table:
        log.info(f"No time in {source} states an offset from UTC, so all stay as they are.")
    return local


def _read(
    data: pd.DataFrame | str | PathLike[str],
    root: Path | None,
    named: Mapping[str, str],
    clips: bool,
    ignore: Collection[str],
    layout: str | None,
) -> list[Translation]:
    """One for each sheet of photos."""
    if isinstance(data, pd.DataFrame):
        [table] = _without([text_table(data)], ignore, "the DataFrame")
        return [translate_table(table, "the DataFrame", root or Path())]
    given = Path(data)
    path = given if layout or is_study(given) else table_in(given) or given
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a table, or a folder of photos.")
    if layout and (is_study(path) or not path.is_dir()):
        raise InputError(f"--layout is for a folder of photos, and {path} is none. Leave it out.")
    if is_study(path):
        found = _read_study(path, root)
    elif path.is_dir():
        found = _read_folder(path, root, clips, layout)
    elif is_photo(path, clips):
        found = Translation(pd.DataFrame({"path": [path.name]}), str(path), root or path.parent)
    elif path.suffix.lower() == ".json":
        found = translate_json(path, root)
    else:
        parts = _read_sheets(path, root, named, ignore)
        if given.is_dir():
            parts[0].account.unused += _unlisted(given, path, parts)
        return parts
    [found.table] = _without([found.table], ignore, found.source)
    return [found]


def _read_study(path: Path, root: Path | None) -> Translation:
    with reading_study(path) as records:
        if records.share:
            raise InputError(
                f"{path} is a share, with only some of its study's photos. Use the whole study, "
                "once it has these answers."
            )
        table, source = records.table(records.inspect_files().replaced), records.database.path
        zone = records.database.setting("time_zone")
    found = Translation(
        table, str(source), root or records.files.root, time_zone=zone, is_ours=True
    )
    found.whole_names = set(table["identity"])
    return found


def _read_folder(folder: Path, root: Path | None, clips: bool, layout: str | None) -> Translation:
    files = [file.relative_to(folder) for file in walk_files(folder)]
    if not clips and (count := sum(is_clip(file.name) for file in files)):
        log.warning(f"Left out {counted(count, 'video clip')}. `wildmatch detect` reads them.")
    paths = pd.Series([file.as_posix() for file in files if is_photo(file, clips)], dtype=object)
    account = Account(str(folder), {"path": counted(len(paths), "file")})
    table = pd.concat([paths.rename("path"), read_levels(paths, account, layout)], axis=1)
    account.unused += _by_kind(file for file in files if not is_photo(file, clips))
    found = Translation(table, str(folder), root or folder, account=account)
    if layout is None:
        read_tags(found)
    return found


def _read_sheets(
    path: Path, root: Path | None, named: Mapping[str, str], ignore: Collection[str]
) -> list[Translation]:
    keys, source = [*SPELLINGS["path"], named.get("path", "path"), *KEY_HEADERS], str(path)
    sheets = list(read_sheets(path, keys, ignore=ignore))
    chosen = photo_sheets(sheets, source) if sheets[1:] else sheets
    tables = with_sheet_rows(chosen) if sheets[1:] else [sheets[0].table]
    columns = [one for one in ignore if not find_column([sheet.name for sheet in sheets], one)]
    manifest, parts = read_manifest(path), []
    for sheet, table in zip(chosen, _without(tables, columns, source), strict=True):
        if sheet.name and TITLE in named.values() and not find_column(table, TITLE):
            table = table.assign(**{TITLE: sheet.name}).astype(object)
        if manifest:
            home, day_first = root or path.parent / manifest["root"], manifest.get("day_first")
            found = Translation(table, source, home, day_first=day_first, is_ours=True)
            found.time_zone = manifest.get("time_zone")
            found.whole_names = manifest.get("whole_names", ())
            # Earlier versions accepted every name, and list none.
            found.accepted_names = manifest.get("accepted_names", table.get("identity", ()))
        else:
            found = translate_table(table, source, root or path.parent)
            found.may_be_a_copy = not found.format
        found.sheet = sheet.name
        parts.append(found)
    if sheets[1:]:
        parts[0].account.sheets = read = [sheet.name for sheet in chosen]
        others = [sheet for sheet in sheets if sheet.name not in read]
        parts[0].account.unused += [f"the sheet {sheet.name!r}" for sheet in others]
        parts[0].repeats = [sheet for sheet in others if sheet.has_header]
    return parts


def _without(
    tables: list[pd.DataFrame], ignore: Collection[str], source: str
) -> list[pd.DataFrame]:
    """Such columns reach no table that we write and no study, so they never come up again."""
    headers = dict.fromkeys(header for table in tables for header in table)
    for name in ignore:
        require_column(headers, name, source)
    return [
        table.drop(columns=list(filter(None, (find_column(table, name) for name in ignore))))
        for table in tables
    ]


def _named_in(
    part: Translation, parts: list[Translation], named: Mapping[str, str]
) -> Mapping[str, str]:
    """A column that was named need not be in every sheet."""

    def has(one: Translation, header: str) -> bool:
        return one.has(header) or one.has(*header.split("+"))

    return {
        name: header
        for name, header in named.items()
        if has(part, header) or not any(has(other, header) for other in parts)
    }


def _unlisted(folder: Path, table: Path, parts: list[Translation]) -> list[str]:
    """The kinds of file in a folder that its table does not name."""
    cells = {cell for part in parts for _, own in part.table.items() for cell in own if "." in cell}
    names = {folded(cell.replace("\\", "/").rpartition("/")[2]) for cell in cells}
    names |= {folded(table.name), folded(manifest_path(table).name)}
    return _by_kind(file for file in walk_files(folder) if folded(file.name) not in names)


def _by_kind(files: Iterable[Path]) -> list[str]:
    kinds = defaultdict(list)
    for file in files:
        if file.suffix.lower() not in _SIDECARS:
            kinds[file.suffix.lower()].append(file.name)
    return [
        f"{len(names):,} {kind or 'other'} files" if names[1:] else names[0]
        for kind, names in kinds.items()
    ]


def as_photos(data: Data) -> Photos:
    return data if isinstance(data, Photos) else load(data)


def source_of(data: Data) -> str | Path | None:
    """What `data` is read from, so that nothing is written over it."""
    if isinstance(data, pd.DataFrame):
        return None
    return data.source if isinstance(data, Photos) else Path(data)


def table_in(folder: Path) -> Path | None:
    files = {file.name.lower(): file for file in folder.iterdir()} if folder.is_dir() else {}
    found = next((files[name] for name in _TABLE_NAMES if name in files), None)
    if found is None and "split.csv" in files and next(walk_photos(folder), None) is None:
        return files["split.csv"]
    return found or listing_in(files)


def _without_faulty_rows(table: pd.DataFrame, source: str) -> pd.DataFrame:
    pathless = table["path"] == ""
    repeated = table.duplicated() & ~pathless
    for faulty, fault in ((pathless, "with no path"), (repeated, "that repeated an earlier one")):
        if faulty.any():
            log.warning(
                f"{source}: left out {counted(faulty.sum(), 'row')} {fault} "
                f"(row {examples(table.index[faulty])})."
            )
    return table[~(pathless | repeated)]


def with_ids(table: pd.DataFrame) -> pd.DataFrame:
    ids = table["id"].where(table["id"] != "", table["path"]) if "id" in table else table["path"]
    while ids.duplicated().any():
        further = ids.groupby(ids, sort=False).cumcount()
        ids = ids.where(further == 0, ids + "#" + (further + 1).astype(str))
    return table.assign(id=ids.astype(object))


def _matching_rows(
    table: pd.DataFrame, where: Mapping[str, str | Collection[str]], source: str
) -> pd.DataFrame:
    for name, wanted in where.items():
        header = require_column(table, name, source)
        values = [wanted] if isinstance(wanted, str | int) else wanted
        spelled = [as_text(value) for value in values]
        if header == "split":
            spelled = [SIDES.get(value.casefold(), value) for value in spelled]
        kept = table[table[header].isin(spelled)]
        if kept.empty:
            raise InputError(
                f"{source} has no row with {name}={' or '.join(spelled)}. "
                f"Use one of: {examples(sorted(set(table[header])), 40)}"
            )
        table = kept
    return table


def _warn_of_doubtful_names(identities: pd.Series) -> None:
    doubtful = [name for name in identities.unique() if _LOOKS_UNLABELLED.search(name)]
    if doubtful:
        log.warning(
            f"Each of these names counts as one individual: {examples(doubtful)}. If one stands "
            "for unidentified animals, add --unlabelled NAME."
        )
