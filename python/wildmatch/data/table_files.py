"""Writing a table of photos with its manifest, without destroying another."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.data.manifests import is_manifest, manifest_path, write_manifest
from wildmatch.data.tables import csv_bytes, write_table
from wildmatch.errors import InputError


def check_table_path(out: Path, sources: Iterable[str]) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"The table is a CSV file, and {out} is not. Use --out NAME.csv.")
    if out.resolve() in (Path(source).resolve() for source in sources):
        raise InputError(f"{out} is the input, which is never changed. Choose another --out.")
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
    check_table_path(out, sources)
    if (table["id"] == table["path"]).all():
        table = table.drop(columns="id")
    if out.exists() and not force and out.read_bytes() != csv_bytes(table):
        raise InputError(
            f"{out} exists and holds a different table. Choose another --out, or add --force."
        )
    write_manifest(out, root, details)
    write_table(out, table)
