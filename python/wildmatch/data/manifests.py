"""The JSON file beside a table that we wrote: where its photos are, and how it was made."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.storage import read_json, write_json

_KIND, _FORMAT = "table manifest", 1


def manifest_path(table: Path) -> Path:
    return table.with_suffix(".json")


def is_manifest(path: Path) -> bool:
    """Data sets often have a JSON file of their own beside the table."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return json.dumps(_KIND).encode() in file.read(256)


def read_manifest(table: Path) -> dict[str, Any]:
    """Empty if the table has none."""
    path = manifest_path(table)
    if not is_manifest(path):
        return {}
    manifest = read_json(path, _KIND, _FORMAT)
    if not isinstance(manifest.get("root"), str):
        raise InputError(f"{path} does not say where the photos are. Give it a `root`.")
    claims = manifest.get("rejected", [])
    are_pairs = isinstance(claims, list) and all(
        isinstance(claim, list) and list(map(type, claim)) == [str, str] for claim in claims
    )
    if not are_pairs or manifest.get("day_first") not in (True, False, None):
        raise InputError(f"{path} has a damaged `rejected` or `day_first`. Mend or remove it.")
    return manifest


def write_manifest(table: Path, root: Path, details: Mapping[str, Any]) -> None:
    header = {"kind": _KIND, "format": _FORMAT, "root": relative_path(root, table.parent)}
    write_json(manifest_path(table), {**header, **details})


def relative_path(target: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(target.resolve(), start.resolve())).as_posix()
    except ValueError:  # They are on different Windows drives.
        return target.resolve().as_posix()
