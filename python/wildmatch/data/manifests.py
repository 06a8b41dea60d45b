"""The JSON file beside a table that we wrote: where its photos are, and how it was made."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from wildmatch.data.files import resolved
from wildmatch.errors import InputError
from wildmatch.storage import read_json, writing

_KIND, _FORMAT = "table manifest", 1
_BY_TABLE = "by_table_sha256"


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
    if table.is_dir() or not is_manifest(path := manifest_path(table)):
        return {}
    manifest = read_json(path, _KIND, _FORMAT)
    if isinstance(versions := manifest.get(_BY_TABLE), dict):
        manifest = versions.get(_hash(table.with_suffix(".csv")), False)
        if manifest == {}:
            return {}
        if not isinstance(manifest, dict):
            raise InputError(
                f"Writing {table} was interrupted, and it has changed since. Keep a copy, remove "
                f"{path}, and run the command that wrote it again."
            )
    if not isinstance(manifest.get("root"), str):
        raise InputError(f"{path} does not say where the photos are. Give it a `root`.")
    claims = manifest.get("rejected", [])
    are_pairs = isinstance(claims, list) and all(
        isinstance(claim, list) and list(map(type, claim)) == [str, str] for claim in claims
    )
    names = manifest.get("whole_names", [])
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not (are_pairs and are_names) or manifest.get("day_first") not in (True, False, None):
        raise InputError(
            f"{path} has a damaged `rejected`, `whole_names` or `day_first`. Mend or remove it."
        )
    return manifest


def write_with_manifest(
    table: Path, content: bytes, root: Path, details: Mapping[str, Any]
) -> None:
    """Two files cannot be replaced at once, so meanwhile the manifest describes either table."""
    path, header = manifest_path(table), {"kind": _KIND, "format": _FORMAT}
    new = {**header, "root": relative_path(root, table.parent), **details}
    before, versions = path.read_bytes() if path.exists() else None, {}
    with suppress(InputError):
        versions[_hash(table)] = read_manifest(table)
    versions[digest := hashlib.sha256(content).hexdigest()] = new
    try:
        _replace(path, _json_bytes({**header, _BY_TABLE: versions}))
        _replace(table, content)
    finally:
        # Should this fail too, the manifest above is still right.
        with suppress(OSError, InputError):
            if after := _json_bytes(new) if _hash(table) == digest else before:
                _replace(path, after)
            else:
                path.unlink()


def _hash(table: Path) -> str:
    return hashlib.sha256(table.read_bytes()).hexdigest() if table.is_file() else ""


def _json_bytes(content: Mapping[str, Any]) -> bytes:
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    return text.encode(errors="backslashreplace")


def _replace(path: Path, content: bytes) -> None:
    try:
        with writing(path, or_beside=False) as temporary:
            temporary.write_bytes(content)
    except PermissionError:
        raise InputError(
            f"{path} is protected, or open in another program. Close it, or choose another --out."
        ) from None


def relative_path(target: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(resolved(target), start.resolve())).as_posix()
    except ValueError:  # They are on different Windows drives.
        return resolved(target).as_posix()
