"""Writing any input as a table of our own, with its manifest, without destroying another."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError, require_extra
from wildmatch.io.clips import read_stills, write_still
from wildmatch.io.columns import COLUMNS
from wildmatch.io.images import Unreadable
from wildmatch.io.loading import with_ids
from wildmatch.io.local_times import with_offsets
from wildmatch.io.manifests import (
    BY_TABLE,
    FORMAT,
    KIND,
    is_manifest,
    manifest_path,
    read_manifest,
    rejections_of,
    table_hash,
    with_rejections,
)
from wildmatch.io.name_cells import readings_of
from wildmatch.io.names import like_several
from wildmatch.io.paths import STILLS, Locator, is_clip, relative_path
from wildmatch.io.photos import Photos, animals, column
from wildmatch.io.tables import csv_bytes, numbers
from wildmatch.io.times import iso_dates, moments, without_wrong_stamps
from wildmatch.storage import (
    check_outputs,
    exists_already,
    replacing,
    require_no_input,
    write_bytes,
    write_json,
)

_HEADER = {"kind": KIND, "format": FORMAT}

_ROUNDING = 0.004  # Seconds: more than a time's error, and less than the time between frames.


def check_table_path(out: Path, sources: Iterable[object]) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"The table is a CSV file, and {out} is not. Use --out NAME.csv.")
    require_no_input(out, sources)
    manifest = manifest_path(out)
    if manifest.exists() and not is_manifest(manifest):
        raise InputError(f"{manifest} is not a manifest, and is in the way. Choose another --out.")


def save_table(
    table: pd.DataFrame,
    out: Path,
    root: Path,
    details: Mapping[str, Any],
    sources: Sequence[str],
    force: bool,
) -> None:
    """The first of the `sources` is the table that it was made from."""
    check_table_path(out, sources)
    source, manifest = sources[0], {**_HEADER, "root": relative_path(root, out.parent), **details}
    if (table["id"] == table["path"]).all():
        table = table.drop(columns="id")
    if "rejected" not in manifest and (rejected := rejections_of(Photos(table, root, source))):
        manifest["rejected"] = rejected
    if whole := like_several(table.get("identity", ())):
        manifest["whole_names"] = sorted(whole.values())
    # So that a name which is typed into the table later can be told from those that it had.
    manifest["accepted_names"] = sorted(readings_of(table.get("identity", ())))
    content = csv_bytes(with_rejections(table, manifest.get("rejected", [])))
    if _would_lose(out, manifest):
        if Path(source).is_file():  # gallery.xlsx has the same manifest as gallery.csv.
            require_no_input(manifest_path(out), [manifest_path(Path(source))])
        if out.exists() and not force:
            raise exists_already(out)
    check_outputs({out: content}, force, sources)
    try:
        with replacing(out, content):
            _write_both(out, content, manifest)
    except PermissionError:
        raise InputError(
            f"{out} is protected, or open in another program. Close it, or choose another --out."
        ) from None


def _would_lose(out: Path, manifest: Mapping[str, Any]) -> bool:
    """Whether the manifest that is there has another root, or further rejections."""
    try:
        old = read_manifest(out)
    except InputError:
        return True
    lost = set(map(tuple, old.get("rejected", ()))) - set(map(tuple, manifest.get("rejected", ())))
    return bool(lost) or old.get("root") not in (None, manifest["root"])


def _write_both(table: Path, content: bytes, manifest: Mapping[str, Any]) -> None:
    """Two files cannot be replaced at once, so meanwhile the manifest describes either table."""
    path, versions = manifest_path(table), dict[str, Mapping[str, Any]]()
    before = path.read_bytes() if path.exists() else None
    with suppress(InputError):
        versions[table_hash(table)] = read_manifest(table)
    versions[digest := hashlib.sha256(content).hexdigest()] = manifest
    try:
        write_json(path, {**_HEADER, BY_TABLE: versions}, or_beside=False)
        write_bytes(table, content, or_beside=False)
    finally:
        with suppress(OSError):  # Should this fail too, the manifest above is still right.
            if table_hash(table) == digest:
                write_json(path, manifest, or_beside=False)
            elif before:
                write_bytes(path, before, or_beside=False)
            else:
                path.unlink()


def save_plain_table(photos: Photos, out: Path, force: bool) -> pd.DataFrame:
    check_table_path(out, [photos.source])
    photos.account.require("name", "date", "time", "station", faint=False)
    animals(photos)  # It refuses a bad box.
    photos = with_offsets(photos)
    given = {str(header).casefold(): header for header in photos.table} | {
        one: one for one in photos.table
    }
    table = pd.DataFrame({name: column(photos, given.get(name, name)) for name in COLUMNS})
    table["date"] = without_wrong_stamps(photos, iso_dates(*moments(photos)))
    table["theta"] = table["theta"].where(numbers(table["theta"]).fillna(0) != 0, "")
    table = _with_stills(replace(photos, table=table), out.parent / STILLS)
    table = table.loc[:, (table != "").any()]
    # An id that `load` would make up again says nothing.
    plain_ids = with_ids(table.drop(columns="id"))["id"]
    table = table.assign(id=table["path"]) if plain_ids.equals(table["id"]) else table
    details = {"protocol": "table", "day_first": photos.day_first, "time_zone": photos.time_zone}
    save_table(table, out, photos.root, details, [photos.source], force)
    return table


def _with_stills(photos: Photos, folder: Path) -> pd.DataFrame:
    """A row that names a moment of a clip gets that frame as its photo."""
    table, locator = photos.table.copy(), Locator(photos.root)
    seconds = numbers(table["clip_second"])
    wanted = seconds[table["path"].map(is_clip) & seconds.notna()].sort_values()
    for clip, own in wanted.groupby(table["path"]):
        require_extra("av", "video", "Reading video clips")
        try:
            stills = read_stills(locator.find(clip) or Path(clip), list(own - _ROUNDING), None)
        except Unreadable as error:
            raise InputError(f"{clip} cannot be used: {error}. Replace it.") from None
        for row, pixels in zip(own.index, stills, strict=True):
            file = write_still(pixels, folder)
            table.loc[row, ["path", "clip"]] = relative_path(file, photos.root), clip
            table.loc[row, "encounter"] = table.loc[row, "encounter"] or clip
    return table
