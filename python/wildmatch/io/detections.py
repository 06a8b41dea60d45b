"""A detector's JSON, which turns camera-trap frames into one row per animal."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.formats.detected_animals import STAYS_PUT, animals_in
from wildmatch.io.formats.detector_json import Frames, read_detections
from wildmatch.io.formats.recognise_format import explaining_faults
from wildmatch.io.loading import with_ids
from wildmatch.io.paths import Locator, is_clip, matched_by_end, resolved
from wildmatch.io.photos import Photos, column, locate, select
from wildmatch.messages import counted, examples, log


class Detected(NamedTuple):
    photos: Photos
    without_an_animal: list[tuple[str, str, str]]  # Each frame's path, the reason, and its id.
    unused: dict[str, int]  # Boxes, by the reason.


def detected(photos: Photos, path: Path, min_confidence: float) -> Detected:
    if not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
    if (column(photos, "bbox") != "").any() or (column(photos, "mask") != "").any():
        raise InputError(f"{photos.source} has boxes or masks already. Leave out --detections.")
    frames, files = _read(path), locate(photos)
    if clips := [name for name in frames if is_clip(name)]:
        log.warning(
            f"Left out {counted(len(clips), 'video clip')} of {path}: {examples(clips)}. "
            f"`wildmatch prepare table {path}` takes the frames that it names from them."
        )
    by_file = _by_file({name: frames[name] for name in frames if not is_clip(name)}, photos, path)
    each = [
        by_file.get(resolved(file), f"it is not in {path.name}") if file else "the file is missing"
        for file in files
    ]
    rows, without, unused = animals_in(files, each, min_confidence)
    if rows.empty:
        cause = f" at a confidence of {min_confidence} or more. Lower --min-confidence."
        raise InputError(
            f"{path} has no animal in any photo of {photos.source}"
            + (": only scenery, which stays put." if STAYS_PUT in without.values() else cause)
        )
    places = rows["frame"].to_numpy(int)
    cells = {name: rows[name].tolist() for name in ("bbox", "confidence")}
    if rows["species"].any():
        cells["species"] = _species(select(photos, places), rows["species"].tolist())
    names = photos.table[["path", "id"]].to_numpy()
    dropped = [(names[row, 0], reason, names[row, 1]) for row, reason in sorted(without.items())]
    return Detected(with_animals(photos, places, cells), dropped, unused)


def _species(photos: Photos, labels: list[str]) -> list[str]:
    """The user's own win. A name gets its commonest, or a slip would make it two animals."""
    table = pd.DataFrame(
        {name: column(photos, name).tolist() for name in ("path", "identity", "species")}
    )
    found = pd.Series(labels)
    is_named = (table["identity"] != "") & ~table["path"].duplicated(keep=False) & (found != "")
    if Path(photos.source).is_dir():  # Its folders may as well be stations.
        if (found[is_named].groupby(table["identity"]).nunique() > 1).any():
            log.warning(
                f"A folder of {photos.source} has several species. If it is one individual, "
                "correct the column `species`, or it counts as several."
            )
        return labels
    commonest = found[is_named].groupby(table["identity"]).transform(lambda own: own.mode()[0])
    return table["species"].where(table["species"] != "", found.mask(is_named, commonest)).tolist()


def with_animals(photos: Photos, rows: np.ndarray, cells: dict[str, list[str]]) -> Photos:
    """A row for each animal: that of its frame, at these places, with these further `cells`."""
    table = select(photos, rows).table.assign(**cells).astype(object)
    unclear = table.set_index("path", append=True).index.duplicated(keep=False) & (
        table["identity"] != ""
    )
    if unclear.any():
        log.warning(
            "A frame's name cannot be given to several animals, so it has moved to the column "
            f"`frame_identity`: {examples(table['path'][unclear].unique())}"
        )
        table["frame_identity"] = table["identity"].where(unclear, "")
        table["identity"] = table["identity"].where(~unclear, "")
    return replace(photos, table=with_ids(table.reset_index(drop=True)))


def _read(path: Path) -> Frames:
    with explaining_faults(
        path, "detections", "Name the JSON that MegaDetector or SpeciesNet wrote."
    ):
        return read_detections(json.loads(path.read_bytes()))[1]


def _by_file(frames: dict[str, Any], photos: Photos, path: Path) -> dict[Path, Any]:
    """The detector may have run on another machine, from a folder further up, or before a move."""
    ours = {resolved(file) for file in locate(photos) if file}
    levels = {name: name.replace("\\", "/").split("/") for name in frames}
    best: dict[Path, str] = {}
    for root in dict.fromkeys([photos.root, path.parent.absolute()]):
        locator = Locator(root)
        for skip in range(min(map(len, levels.values()), default=0)):
            spelled = ("/".join(parts[skip:]) for parts in levels.values())
            located = (locator.find(one, in_subfolders=False) for one in spelled)
            files = [file and resolved(file) for file in located]
            pairs = [pair for pair in zip(files, frames, strict=True) if pair[0] in ours]
            found = {file: name for file, name in pairs if file}
            if len(best) < len(found) == len(pairs):
                best = found
    taken = set(best.values())
    for name, file in matched_by_end(frames, ours, moved=True).items():
        if name not in taken:
            best.setdefault(file, name)
    if not best:
        raise InputError(
            f"{path} names no photo of {photos.source}; it has {examples(frames) or 'none'}. "
            "Give the folder that the detector was run on."
        )
    if others := len(frames) - len(best):
        log.info(f"{path} also lists {counted(others, 'file')} that {photos.source} does not.")
    return {file: frames[name] for file, name in best.items()}
