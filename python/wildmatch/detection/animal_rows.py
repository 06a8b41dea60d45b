"""From verdicts on frames to a table with a row per animal."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from wildmatch.detection.best_frames import COAT
from wildmatch.detection.finds import Find
from wildmatch.detection.sights import sights
from wildmatch.detection.verdicts import Verdict
from wildmatch.errors import InputError
from wildmatch.io.clips import read_stills, write_still
from wildmatch.io.detections import with_animals
from wildmatch.io.folder_levels import THE_FOLDERS, with_first_level_as_stations
from wildmatch.io.images import Unreadable
from wildmatch.io.paths import STILLS, is_clip, relative_path
from wildmatch.io.people import PEOPLE
from wildmatch.io.photos import Photos, column, skipped_table
from wildmatch.messages import log

_BEST_OF_A_CLIP = 3


class Rows(NamedTuple):
    animals: Photos
    empty: pd.DataFrame  # `path`, `reason`, `id`, and perhaps `may_show_people`
    skipped: pd.DataFrame  # The same, for files that could not be judged.


def with_folders_as_stations(photos: Photos) -> Photos:
    """The folders of fixed cameras are places, though `load` takes them for individuals."""
    names = photos.table["identity"]
    is_guessed = photos.account.used.get("identity") == THE_FOLDERS
    if not is_guessed or "split" in photos.table or not names.any():
        return photos
    log.info(f"The folders in {photos.source} are taken for stations, and not for individuals.")
    return with_first_level_as_stations(photos)


def as_rows(
    photos: Photos,
    frames: pd.DataFrame,
    verdicts: Sequence[Verdict],
    skipped: dict[int, str],
    out: Path | None = None,
) -> Rows:
    """`frames` and `skipped` come from `list_frames`. The stills of clips are written to `out`."""
    frames = frames.assign(
        animals=[one.animals for one in verdicts],
        people=[one.people for one in verdicts],
        sights=sights(verdicts, frames[["width", "height"]].to_numpy()),
    )
    shown = frames[frames["animals"].map(bool).astype(bool)]
    worth = shown["sights"].map(lambda own: own[0].coat)
    worth *= shown["animals"].map(lambda finds: finds[0].confidence * finds[0].area ** 0.5)
    best = shown.iloc[np.argsort(-worth.to_numpy(float), kind="stable")]
    best = best.groupby("row").head(_BEST_OF_A_CLIP).sort_index().sort_values("row", kind="stable")

    each = best.explode(["animals", "sights"])
    cells = {
        "bbox": list(map(Find.cell, each["animals"], each[["width", "height"]].to_numpy())),
        "confidence": [f"{one.confidence:.2f}" for one in each["animals"]],
        "mask": [one.mask for one in each["animals"]],
        "flank": [one.flank for one in each["sights"]],
        COAT: [f"{one.coat:.2f}" for one in each["sights"]],
        PEOPLE: each["people"].tolist(),
    }
    cells = {name: values for name, values in cells.items() if any(values) or name == "bbox"}
    if "flank" in photos.table:  # The user's own.
        cells.pop("flank", None)
    if out and each["path"].map(is_clip).any():
        cells |= _of_clips(photos, each, _write_stills(best, out / STILLS))

    empty, skipped, with_one = dict[int, str](), dict(skipped), set(best["row"])
    for row, verdict in zip(frames["row"], verdicts, strict=True):
        # A person in one frame of a clip says more than the frames in which nothing moved.
        if row not in with_one and (row not in empty or verdict.others):
            (empty if verdict.is_empty else skipped)[row] = verdict.reason
    skipped = {row: reason for row, reason in skipped.items() if row not in empty}
    found = with_animals(photos, each["row"].to_numpy(int), cells)
    tables = [skipped_table(photos.table, one) for one in (empty, skipped)]
    if len(people := frames[frames["people"] != ""].groupby("path")["people"].max()):
        tables = [one.assign(**{PEOPLE: one["path"].map(people).fillna("")}) for one in tables]
    return Rows(found, *tables)


def _write_stills(frames: pd.DataFrame, folder: Path) -> dict[int, Path]:
    of_clips, files = frames[frames["path"].map(is_clip)], dict[int, Path]()
    for _, own in of_clips.groupby("row")["frame"]:
        clip = own.iloc[0].file
        try:
            stills = read_stills(clip, [one.second for one in own], None)
            files |= dict(zip(own.index, (write_still(one, folder) for one in stills), strict=True))
        except Unreadable as error:
            raise InputError(f"{clip} has changed: {error}. Run this again.") from None
    return files


def _of_clips(photos: Photos, each: pd.DataFrame, stills: dict[int, Path]) -> dict[str, list[str]]:
    """A clip's rows name its stills, and are one encounter."""
    given = pd.DataFrame({name: column(photos, name) for name in ("path", "id", "date")})
    cells = []
    for one, (path, name, date) in zip(
        each.itertuples(), given.to_numpy()[each["row"]], strict=True
    ):
        clip = second = ""
        if still := stills.get(one.Index):
            clip, second, path = path, f"{one.frame.second:g}", relative_path(still, photos.root)
            name = path if name == clip else name
            if not date and pd.notna(one.taken):
                date = f"{one.taken:%Y-%m-%d %H:%M:%S}"
        cells.append((path, name, date, one.encounter or clip, clip, second))
    names = ["path", "id", "date", "encounter", "clip", "clip_second"]
    return pd.DataFrame(cells, columns=names).to_dict("list")
