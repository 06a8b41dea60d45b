"""Noticing that photos are whole frames from fixed cameras, and finding their animals first."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wildmatch.cache import Cache
from wildmatch.detection import motion
from wildmatch.detection.animal_rows import as_rows, with_folders_as_stations
from wildmatch.detection.best_frames import COAT
from wildmatch.detection.frames import LEAST_SIDE, cameras, list_frames
from wildmatch.detection.networks import open_networks
from wildmatch.detection.verdicts import decide
from wildmatch.io.images import Animal, Unreadable, read_glance, read_mask, read_size
from wildmatch.io.loading import with_ids
from wildmatch.io.people import PEOPLE
from wildmatch.io.photos import Photos, column, locate, select
from wildmatch.messages import counted, log
from wildmatch.ops.backends import Backend
from wildmatch.storage import content_hash

_PAIRS = 16  # Of photos that follow each other, to tell whether the cameras are fixed.


def are_whole_frames(photos: Photos) -> bool:
    if column(photos, "bbox").any() or column(photos, "mask").any():
        return False
    order = photos.table.assign(camera=cameras(photos), row=np.arange(len(photos)))
    order = order.sort_values(["camera", "path"], kind="stable")
    pairs = np.column_stack([order["row"][:-1], order["row"][1:]])
    pairs = pairs[order["camera"].to_numpy()[:-1] == order["camera"].to_numpy()[1:]]
    pairs = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), _PAIRS)).astype(int)]
    files = locate(select(photos, pairs.ravel()))
    return 2 * sum(map(_show_one_scene, files[::2], files[1::2])) > len(pairs)


def _show_one_scene(one: Path | None, other: Path | None) -> bool:
    try:
        if not (one and other and (size := read_size(one)) == read_size(other)):
            return False
        if max(size) < LEAST_SIDE or content_hash(one) == content_hash(other):
            return False
        if read_mask(Animal(one)):  # It is cut out already.
            return False
        first, second = (motion.Texture.of(read_glance(file)) for file in (one, other))
    except Unreadable:
        return False
    return first.compared(second).likeness > motion.SAME_LIGHT


def with_animals_found(
    photos: Photos, backend: Backend, folders_are_stations: bool, device: str = "auto"
) -> Photos:
    """Photos of any other kind are returned as they are. A frame that has a name is never lost."""
    if not are_whole_frames(photos):
        return photos
    frames, unreadable = list_frames(photos, backend.threads)
    verdicts = decide(frames, Cache.on_disk(backend), open_networks("auto", device))
    if not any(one.animals or one.others or one.people for one in verdicts):
        log.warning(
            f"{photos.source} seems to hold frames of fixed cameras in which nothing moves."
        )
        return photos
    if folders_are_stations:
        photos = with_folders_as_stations(photos)
    is_named = (photos.table["identity"] != "").to_numpy()
    verdicts = [
        replace(verdict, animals=verdict.animals[:1]) if is_named[row] else verdict
        for row, verdict in zip(frames["row"], verdicts, strict=True)
    ]
    numbered = replace(photos, table=photos.table.assign(_row=photos.table.index))
    rows = as_rows(numbered, frames, verdicts, unreadable)
    found = rows.animals.table.set_index("_row").rename_axis(None)
    is_empty = photos.table["id"].isin(rows.empty["id"]) & ~is_named
    whole = photos.table[~is_empty & ~photos.table.index.isin(found.index)]
    whole = whole.assign(**{COAT: "0.00"})
    if PEOPLE in rows.empty:
        people = pd.concat([rows.empty, rows.skipped]).groupby("path")[PEOPLE].max()
        whole = whole.assign(**{PEOPLE: whole["path"].map(people)})
    log.info(
        f"{photos.source} holds whole frames from fixed cameras. They show "
        f"{counted(len(found), 'animal')} and {counted(is_empty.sum(), 'frame')} with none. To "
        "check them, run `wildmatch detect` first."
    )
    if len(whole):
        log.warning(
            f"No animal was found in {counted(len(whole), 'frame')} that may hold one. They are "
            "used whole, so their backgrounds may match."
        )
    table = pd.concat([found, whole]).fillna("").sort_index(kind="stable").astype(object)
    empty = rows.empty[rows.empty["id"].isin(photos.table["id"][is_empty])]
    return replace(photos, table=with_ids(table.reset_index(drop=True)), empty_frames=empty)
