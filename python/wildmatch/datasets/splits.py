"""Checking a split for what its two sides share, and writing it with its manifest."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.datasets.protocols import Split
from wildmatch.errors import InputError
from wildmatch.io.columns import QUERY
from wildmatch.io.photos import Photos, encounter_codes, locate
from wildmatch.io.table_files import check_table_path, save_table
from wildmatch.messages import counted, examples, log
from wildmatch.storage import content_hash


def queries_with_gallery_file(photos: Photos) -> np.ndarray:
    """Per row: whether it is a query whose path or content is in the gallery too."""
    is_query = (photos.table["split"] == QUERY).to_numpy()
    paths = photos.table["path"].str.replace("\\", "/")
    leaked = is_query & paths.isin(paths[~is_query]).to_numpy()

    files = locate(photos)
    sizes = np.array([_size(file) for file in files])
    # Only files of equal size can be equal, so few have to be read.
    suspect = np.isin(sizes, np.intersect1d(sizes[is_query], sizes[~is_query])) & (sizes > 0)
    hashes: dict[int, str] = {}
    for row, file in enumerate(files):
        if file and suspect[row]:
            with suppress(OSError):
                hashes[row] = content_hash(file)
    in_gallery = {digest for row, digest in hashes.items() if not is_query[row]}
    leaked[[row for row, digest in hashes.items() if is_query[row] and digest in in_gallery]] = True
    return leaked


def _size(file: Path | None) -> int:
    return file.stat().st_size if file and file.is_file() else 0


def queries_with_gallery_encounter(photos: Photos) -> np.ndarray:
    """Per row: whether it is a query whose encounter has a gallery photo."""
    is_query = (photos.table["split"] == QUERY).to_numpy()
    try:
        encounters = encounter_codes(photos)
    except InputError as error:
        log.warning(f"Encounters were not checked for leaks. {error}")
        return np.zeros(len(photos), bool)
    return is_query & np.isin(encounters, encounters[~is_query])


def save_split(split: Split, out: Path, force: bool = False) -> None:
    check_table_path(out, [split.photos.source])
    leaks = _leaks(split)
    details: dict[str, Any] = {
        "protocol": split.protocol,
        "source": Path(split.photos.source).name,
        "settings": split.settings,
        "day_first": split.photos.day_first,
        "leaks": leaks,
        "left_out": {
            reason: {"identities": sorted(set(rows["identity"]) - {""}), "ids": list(rows["id"])}
            for reason, rows in split.left_out.items()
        },
    }
    save_table(split.photos.table, out, split.photos.root, details, [split.photos.source], force)


def _leaks(split: Split) -> dict[str, list[str]]:
    """The ids of the queries that share something with the gallery."""
    same_file = queries_with_gallery_file(split.photos)
    if split.protocol == "unseen-split" and same_file.any():
        # This protocol forbids them. The others are published with them, and only report them.
        split.leave_out(same_file, "query whose file is in the gallery")
        split.assign(split.photos.table["split"] == QUERY, "All are copies of gallery photos.")
        same_file = np.zeros(len(split.photos), bool)
    leaks = {}
    same_encounter = queries_with_gallery_encounter(split.photos)
    for kind, leaked in (("file", same_file), ("encounter", same_encounter)):
        leaks[kind] = ids = list(split.photos.table["id"][leaked])
        if ids:
            log.warning(
                f"Leak: the {kind} of {counted(len(ids), 'query', 'queries')} is in the gallery "
                f"too, which can inflate accuracy ({examples(ids)}). The manifest lists them."
            )
    return leaks
