"""Writing a table of photos with its manifest, without destroying another."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.manifests import (
    is_manifest,
    manifest_path,
    read_manifest,
    rejections_of,
    relative_path,
    write_with_manifest,
)
from wildmatch.io.names import like_several
from wildmatch.io.photos import Photos
from wildmatch.io.tables import csv_bytes
from wildmatch.storage import require_no_input

Inputs = Iterable[str | PathLike[str]]


def check_table_path(out: Path, sources: Inputs) -> None:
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
    sources: Iterable[str],
    force: bool,
) -> None:
    """The first of the `sources` is the table that it was made from."""
    source, *_ = sources = list(sources)
    check_table_path(out, sources)
    if (table["id"] == table["path"]).all():
        table = table.drop(columns="id")
    if "rejected" not in details and (claims := rejections_of(Photos(table, root, source))):
        details = {**details, "rejected": claims}
    if whole := like_several(table.get("identity", ())):
        details = {**details, "whole_names": sorted(whole.values())}
    content = csv_bytes(table)
    # gallery.xlsx has the same manifest as gallery.csv.
    if Path(source).is_file() and _would_lose(out, root, details):
        require_no_input(manifest_path(out), [manifest_path(Path(source))])
    if (
        out.exists()
        and not force
        and (out.read_bytes() != content or _would_lose(out, root, details))
    ):
        raise InputError(
            f"{out} exists and holds a different table. Choose another --out, or add --force."
        )
    write_with_manifest(out, content, root, details)


def _would_lose(out: Path, root: Path, details: Mapping[str, Any]) -> bool:
    """Whether the manifest that is there has another root, or further rejections."""
    try:
        old = read_manifest(out)
    except InputError:
        return True
    kept = set(map(tuple, details.get("rejected", [])))
    return bool(old) and (
        old["root"] != relative_path(root, out.parent)
        or not kept.issuperset(map(tuple, old.get("rejected", [])))
    )
