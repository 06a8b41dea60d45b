"""`wildmatch.load`: from a table, a folder or a DataFrame to `Photos`."""

import re
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account
from wildmatch.io.columns import (
    SIDES,
    SPELLINGS,
    assign_columns,
    find_column,
    identities_in,
    require_column,
)
from wildmatch.io.dates import infer_day_first
from wildmatch.io.formats.boxes import add_boxes
from wildmatch.io.formats.digikam import read_tags
from wildmatch.io.formats.recognise_format import (
    KEY_HEADERS,
    listing_in,
    translate_json,
    translate_table,
)
from wildmatch.io.formats.translation import Translation, warn_of_reused_file_names, warn_of_unused
from wildmatch.io.manifests import read_manifest, root_of_copy
from wildmatch.io.names import (
    warn_of_letter_case,
    with_several_names_apart,
    with_shared_frames_joined,
)
from wildmatch.io.paths import PHOTO_SUFFIXES, found_under, in_folders, is_clip, walk_photos
from wildmatch.io.photos import Photos
from wildmatch.io.tables import as_text, read_table, text_table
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
) -> Photos:
    """Read a table, a folder, a study, one photo, a DataFrame, or another program's file.

    `root` is the folder that paths start from. `columns` says which column holds what, as in
    {"identity": "Name"}. `split_column` names the split to use, or is "none". `where` keeps the
    rows that have these values. `unlabelled` adds names that stand for no individual.
    `day_first` settles dates such as 01/02/2014. `clips` lists a folder's videos too, for `detect`.
    """
    if root is not None and not Path(root).is_dir():
        raise InputError(f"The root {root} is not a folder. Name the one that paths start from.")
    named = dict(columns or {})
    if split_column is not None:
        named["split"] = str(split_column)
    found = _read(data, None if root is None else Path(root), named, clips)
    _name_our_columns(found, named)
    table, source = found.table, found.source
    table["identity"] = identities_in(table["identity"], unlabelled)
    day_first = found.day_first if day_first is None else day_first
    if day_first is None and "date" in table:
        day_first = infer_day_first(table["date"])
    table = _without_faulty_rows(table, source)
    if found.format:
        log.info(f"{source} is read as {found.format}: {described(found.origins)}.")
        table = with_shared_frames_joined(table)
    table = with_ids(with_several_names_apart(table, unlabelled, source, found.whole_names))
    if found.may_be_a_copy and root is None and len(table):
        found.root = root_of_copy(Path(source), table)
    table = _matching_rows(table, where or {}, source)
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
    return Photos(
        table, found.root.absolute(), source, day_first, account=Account(source, found.origins)
    )


def described(origins: Mapping[str, str]) -> str:
    return ", ".join(f"{name} from {origin}" for name, origin in origins.items())


def _read(
    data: pd.DataFrame | str | PathLike[str], root: Path | None, named: dict[str, str], clips: bool
) -> Translation:
    if isinstance(data, pd.DataFrame):
        return translate_table(text_table(data), "the DataFrame", root or Path())
    if is_study(Path(data)):
        with reading_study(Path(data)) as records:
            table, source = records.table(records.inspect_files().replaced), records.database.path
        found = Translation(table, str(source), root or records.files.root, is_ours=True)
        found.whole_names = set(table["identity"])
        return found
    path = table_in(Path(data)) or Path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a table, or a folder of photos.")
    if path.is_dir():
        found = Translation(_list_folder(path, clips), str(path), root or path)
        found.origins = dict.fromkeys(found.table, "the folders")
        read_tags(found)
        return found
    if path.suffix.lower() in PHOTO_SUFFIXES or (clips and is_clip(path.name)):
        return Translation(pd.DataFrame({"path": [path.name]}), str(path), root or path.parent)
    if path.suffix.lower() == ".json":
        return translate_json(path, root)
    table = read_table(path, [*SPELLINGS["path"], named.get("path", "path"), *KEY_HEADERS])
    if manifest := read_manifest(path):
        home, day_first = root or path.parent / manifest["root"], manifest.get("day_first")
        found = Translation(table, str(path), home, day_first=day_first, is_ours=True)
        found.whole_names = set(manifest.get("whole_names", ()))
        return found
    found = translate_table(table, str(path), root or path.parent)
    found.may_be_a_copy = not found.format
    return found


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


def _list_folder(folder: Path, clips: bool) -> pd.DataFrame:
    """Folders name individuals, below an optional level such as `gallery` and `query`."""
    paths = [file.relative_to(folder) for file in walk_photos(folder, clips=True)]
    if not clips and (count := sum(is_clip(path.name) for path in paths)):
        log.warning(f"Left out {counted(count, 'video clip')}. `wildmatch detect` reads them.")
        paths = [path for path in paths if not is_clip(path.name)]
    levels = [list(path.parts[:-1]) for path in paths]
    table = pd.DataFrame({"path": [path.as_posix() for path in paths]}, dtype=object)
    # A folder that wraps several others, such as `images`, names no individual.
    while len({tuple(names[:1]) for names in levels}) == 1 and min(map(len, levels)) > 1:
        levels = [names[1:] for names in levels]
    if len({SIDES.get(names[0].casefold()) for names in levels if names} - {None}) == 2:
        table["split"] = [names.pop(0) if names else "" for names in levels]
    table["identity"] = [names[0] if names else "" for names in levels]
    return table.astype(object)


def _name_our_columns(found: Translation, named: dict[str, str]) -> None:
    table, assigned = found.table, assign_columns(list(found.table), named, found.source)
    if folder := assigned.pop("folder", None):
        paths = in_folders(table[folder], table[assigned["path"]])
        table = table.assign(path=found_under(found.root, paths, found.source, moved=False))
        found.origins["path"], assigned["path"] = f"{folder} + {assigned['path']}", "path"
    for name, header in assigned.items():
        if header != name or name not in found.origins:
            found.origins[name] = header
        if header.casefold() == name and name not in table:
            table = table.rename(columns={header: name})
        else:
            table = table.assign(**{name: table[header]})
    for name in ("confirmed", "alias", "theta"):
        table = table.rename(columns={find_column(table, name): name})
    unwanted = named.keys() - assigned.keys() - {"folder"}
    table = table.drop(columns=list(unwanted), errors="ignore")
    if "split" in table:
        table["split"] = table["split"].map(lambda cell: SIDES.get(cell.casefold(), cell))
    found.table = table.assign(identity=table.get("identity", "")).astype(object)
    if "bbox" not in {*table, *unwanted} and not found.is_ours:
        add_boxes(found)
    found.origins = {
        name: origin
        for name, origin in found.origins.items()
        if name in found.table and found.table[name].any()
    }
    warn_of_unused(found.table, found.origins | dict.fromkeys(unwanted, ""), found.source)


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
