"""What is known of a table that we wrote: where its photos are, and what a person rejected.

The manifest is a JSON file of the table's name. Tables are renamed and mailed without it, so a
copy borrows the manifests beside it that fit, and the rejections are in the table as well.
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.names import full_names
from wildmatch.io.paths import Locator, resolved
from wildmatch.io.photos import Photos, column
from wildmatch.messages import log
from wildmatch.storage import content_hash, holds, read_json

KIND, FORMAT = "table manifest", 1
BY_TABLE = "by_table_sha256"
REJECTED = "rejected_matches"  # A column. Its cells are JSON, as `rejected` is in a manifest.
_SAMPLE, _ENOUGH = 20, 0.75

Rejected = list[list[str]]  # Each is a path, and a name that the photo does not show.


def manifest_path(table: Path) -> Path:
    return table.with_suffix(".json")


def is_manifest(path: Path) -> bool:
    """Data sets often have a JSON file of their own beside the table."""
    return holds(path, f'"{KIND}"'.encode())


def read_manifest(table: Path) -> dict[str, Any]:
    """Empty if the table has none."""
    if table.is_dir() or not is_manifest(path := manifest_path(table)):
        return {}
    manifest = read_json(path, KIND, FORMAT)
    if isinstance(versions := manifest.get(BY_TABLE), dict):
        manifest = versions.get(table_hash(table.with_suffix(".csv")), False)
        if manifest == {}:
            return {}
        if not isinstance(manifest, dict):
            raise InputError(
                f"Writing {table} was interrupted, and it has changed since. Keep a copy, remove "
                f"{path}, and run the command that wrote it again."
            )
    if not isinstance(manifest.get("root"), str):
        raise InputError(f"{path} does not say where the photos are. Give it a `root`.")
    if not (
        _are_pairs(manifest.get("rejected", []))
        and _are_texts(manifest.get("whole_names", []))
        and _are_texts(manifest.get("accepted_names", []))
        and manifest.get("day_first") in (True, False, None)
        and isinstance(manifest.get("time_zone"), str | None)
    ):
        raise InputError(
            f"{path} has a damaged `rejected`, `day_first`, `time_zone` or list of names. Mend or "
            "remove it."
        )
    return manifest


def table_hash(table: Path) -> str:
    return content_hash(table) if table.is_file() else ""


def _are_texts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(one, str) for one in value)


def _are_pairs(value: object) -> bool:
    return isinstance(value, list) and all(_are_texts(one) and len(one) == 2 for one in value)


def _borrowed(path: Path, table: pd.DataFrame) -> list[tuple[Path, dict[str, Any]]]:
    """The manifests beside a table that has none, if their root holds its photos; by that root."""
    fitting = []
    for file in sorted(path.parent.glob("*.json")):
        with suppress(InputError):
            manifest = read_manifest(file)
            if manifest and holds_photos(root := resolved(path.parent / manifest["root"]), table):
                fitting.append((root, manifest))
    return fitting


def root_of_copy(path: Path, table: pd.DataFrame) -> Path:
    """For a table with no manifest: its folder, unless the photos are only where another says."""
    home = path.parent
    if _sample(table).map(lambda photo: os.path.lexists(home / photo)).mean() >= _ENOUGH:
        return home
    roots = [root for root, _ in _borrowed(path, table)]
    if not roots and "confirmed" in table and not holds_photos(home, table):
        log.warning(f"Photos of {path} are not found from its folder. {cure(path)}")
    if not roots or resolved(home) in roots:
        return home
    places = {_found(root, table): root for root in [home, *roots] if holds_photos(root, table)}
    if len(places) > 1:
        raise InputError(
            f"The photos of {path} could be in {' or '.join(map(str, places.values()))}. "
            f"Add --root. {cure(path)}"
        )
    log.warning(f"{path} has no manifest. By those beside it, its photos are in {roots[0]}.")
    return roots[0]


def cure(path: Path) -> str:
    if read_manifest(path):
        return f"If it was moved, move it back, or correct `root` in {manifest_path(path)}."
    return (
        "If it is a copy of a table that wildmatch wrote, save it beside that one, and copy that "
        f"one's .json file to {manifest_path(path)}."
    )


def rejections_of(photos: Photos) -> Rejected:
    """Those in its rows, and those in its manifest, which outlast the deletion of a row."""
    path, table = Path(photos.source), photos.table
    manifests = list(filter(None, [read_manifest(path)]))
    if not manifests and "confirmed" in table:
        beside = _borrowed(path, table) if path.is_file() else []
        manifests = [manifest for root, manifest in beside if root == resolved(photos.root)]
        if not manifests and REJECTED not in table:
            log.warning(
                f"{photos.source} has no manifest, so any rejections made for it are not carried "
                f"on. {cure(path) if path.is_file() else 'Name its file with --gallery.'}"
            )
    found = {tuple(pair) for manifest in manifests for pair in manifest.get("rejected", ())}
    for row, cell in column(photos, REJECTED).drop_duplicates().items():
        with suppress(ValueError, RecursionError):
            if _are_pairs(own := json.loads(cell or "[]")):
                found.update(map(tuple, own))
                continue
        raise InputError(
            f"{photos.source}, row {row}: `{REJECTED}` is not as wildmatch wrote it. Restore the "
            "cell, or empty it."
        )
    return sorted(map(list, found))


def with_rejections(table: pd.DataFrame, rejected: Rejected) -> pd.DataFrame:
    """Every row of an individual lists its own. Those of other names are dealt out in turn."""
    table = table.drop(columns=REJECTED, errors="ignore")
    if not rejected or table.empty:
        return table
    rows_of = table.groupby(full_names(table).to_numpy()).indices
    cells = defaultdict(list)
    for turn, (path, name) in enumerate(rejected):
        for row in rows_of.get(name, [turn % len(table)]):
            cells[row].append([path, name])
    texts = {row: json.dumps(pairs, ensure_ascii=False) for row, pairs in cells.items()}
    return table.assign(**{REJECTED: [texts.get(row, "") for row in range(len(table))]})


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
