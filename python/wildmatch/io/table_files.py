"""Writing a table of photos with its manifest, so that both change or neither does."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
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
from wildmatch.io.names import like_several
from wildmatch.io.paths import relative_path
from wildmatch.io.photos import Photos
from wildmatch.io.tables import csv_bytes
from wildmatch.storage import (
    check_outputs,
    exists_already,
    replacing,
    require_no_input,
    write_bytes,
    write_json,
)

_HEADER = {"kind": KIND, "format": FORMAT}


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
