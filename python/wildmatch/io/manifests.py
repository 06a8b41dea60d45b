"""The JSON file beside a table that we wrote, which says where its photos are."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.paths import Locator, resolved
from wildmatch.io.photos import Photos
from wildmatch.io.tables import read_table
from wildmatch.messages import examples, log
from wildmatch.storage import read_json, writing

_KIND, _FORMAT = "table manifest", 1
_BY_TABLE = "by_table_sha256"

_SAMPLE, _ENOUGH = 20, 0.75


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


def root_of_copy(path: Path, table: pd.DataFrame) -> Path:
    """For a table with no manifest: its folder, unless the photos are only where another says."""
    home, sample = path.parent, _sample(table)
    if sample.map(lambda photo: os.path.lexists(home / photo)).mean() >= _ENOUGH:
        return home
    roots = {_root(one): manifest_path(one) for one in _originals(path, table)}
    if home.resolve() in roots:
        return home
    places = {
        _found(root, table): root for root in [home, *roots] if roots and holds_photos(root, table)
    }
    if len(places) > 1:
        raise InputError(
            f"The photos of {path} could be in {' or '.join(map(str, places.values()))}. "
            f"Add --root. {cure(path)}"
        )
    for root, manifest in roots.items():
        log.warning(f"{path} has no manifest, so its photos are found by {manifest}.")
        return root
    if "confirmed" in table and not holds_photos(home, table):
        log.warning(f"Photos of {path} are not found from its folder. {cure(path)}")
    return home


def cure(path: Path) -> str:
    return (
        "If it is a copy of a table that wildmatch wrote, save it beside that one, and copy that "
        f"one's .json file to {manifest_path(path)}."
    )


def rejections_of(photos: Photos) -> list[list[str]]:
    """The paths and names that a person rejected. A warning says if they cannot be found."""
    path = Path(photos.source)
    if "confirmed" not in photos.table and not read_manifest(path):
        return []
    if not read_manifest(path):
        originals = _originals(path, photos.table) if path.is_file() else []
        if len({repr(read_manifest(one).get("rejected")) for one in originals}) != 1:
            several = f" It is as like one as another of {examples(originals)}." * bool(originals)
            log.warning(
                f"{photos.source} has no manifest, so any rejections made for it are not carried "
                f"on.{several} {cure(path) if path.is_file() else 'Name its file with --gallery.'}"
            )
            return []
        log.info(f"The rejections of {path} are taken from {manifest_path(originals[0])}.")
        path = originals[0]
    claims, root = read_manifest(path).get("rejected", []), _root(path)
    if root == photos.root.resolve() or not holds_photos(root, photos.table):
        return claims
    return [[relative_path(root / photo, photos.root), name] for photo, name in claims]


def holds_photos(root: Path, table: pd.DataFrame) -> bool:
    """A few may be lost; and from a wrong root, some paths may lead to a photo all the same."""
    found = _found(root, table)
    return bool(found) and sum(map(bool, found)) >= _ENOUGH * len(found)


def _found(root: Path, table: pd.DataFrame) -> tuple[Path | None, ...]:
    with suppress(InputError):  # It holds several of one name.
        return tuple(file and resolved(file) for file in map(Locator(root).find, _sample(table)))
    return ()


def _sample(table: pd.DataFrame) -> pd.Series:
    return table["path"].iloc[:: len(table) // _SAMPLE + 1]


def _root(table: Path) -> Path:
    return (table.parent / read_manifest(table)["root"]).resolve()


def _originals(path: Path, table: pd.DataFrame) -> list[Path]:
    """Our tables beside it that are most like it. One whose file is gone may have been renamed."""
    likeness, rows = {}, _rows(table)
    for original in sorted(file.with_suffix(".csv") for file in path.parent.glob("*.json")):
        with suppress(InputError, OSError):
            if not read_manifest(original) or not holds_photos(_root(original), table):
                continue
            if not original.exists():
                likeness[original] = 1.0
                continue
            theirs = read_table(original, ["path"])
            if "path" in theirs and table["path"].isin(theirs["path"]).mean() >= 0.5:
                likeness[original] = len(rows & _rows(theirs)) / len(rows | _rows(theirs))
    return [one for one, share in likeness.items() if share == max(likeness.values())]


def _rows(table: pd.DataFrame) -> set[tuple[str, ...]]:
    columns = table.reindex(columns=["path", "identity", "confirmed"], fill_value="")
    return set(columns.itertuples(index=False, name=None))
