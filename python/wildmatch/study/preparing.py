"""From any DATA to rows for a study: one per animal, with its station, time and encounter."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.catalogue.encounters import group_encounters, stations_of
from wildmatch.data.columns import QUERY
from wildmatch.data.files import is_clip
from wildmatch.data.loading import with_ids
from wildmatch.data.photos import Photos, column, select
from wildmatch.data.tables import read_table
from wildmatch.data.times import moments, parse_duration
from wildmatch.detection.detecting import detect
from wildmatch.detection.whole_frames import are_whole_frames
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log
from wildmatch.models.detectors import DETECTORS
from wildmatch.runs.pooling import query_encounters

_CHOICES = {
    "detector": ("auto", "none", "motion", *DETECTORS),
    "folders": ("auto", "stations", "individuals"),
    "by": ("auto", "photo", "encounter"),
}


@dataclass(frozen=True)
class Preparation:
    detector: str
    folders: str
    station_from: int | None
    gap: str | timedelta
    by: str

    def __post_init__(self) -> None:
        parse_duration(self.gap, "--gap")
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"--{name} is one of {', '.join(allowed)}, not {value!r}.")

    def are_frames(self, photos: Photos) -> bool:
        if self.detector != "auto":
            return self.detector != "none"
        return bool(photos.table["path"].map(is_clip).any()) or are_whole_frames(photos)

    def with_names(self, photos: Photos, are_frames: bool, known: Collection[str]) -> Photos:
        """Only what a person meant as an individual's name stays in `identity`."""
        table = photos.table
        names, is_query = table["identity"], column(photos, "split") == QUERY
        if self.station_from is not None:
            table = table.assign(station=stations_of(photos, self.station_from))
        if photos._origins.get("identity") == "the folders" and names.any() and not is_query.any():
            are_places = not names.isin(known).any() and (are_frames or bool(known))
            if self.station_from is not None and self.folders != "individuals":
                table = table.assign(identity="")
            elif self.folders == "stations" or (self.folders == "auto" and are_places):
                table = table.assign(station=names, identity="")
                self._say(names, "stations", "individuals")
            else:
                self._say(names, "individuals", "stations")
        if labelled := (is_query & (names != "")).sum():
            log.info(f"The names of {counted(labelled, 'query', 'queries')} are not used.")
        return replace(photos, table=table.assign(identity=table["identity"].mask(is_query, "")))

    def _say(self, names: pd.Series, taken_for: str, other: str) -> None:
        if self.folders == "auto":
            listed = examples(names[names != ""].unique())
            log.info(
                f"The folders {listed} are taken for {taken_for}. If they are {other}, undo this "
                f"in the app's History, and add them with --folders {other}."
            )

    def animals_in(self, frames: Photos, out: Path, **hardware: Any) -> Photos:
        """A frame that has a name, or could not be judged, is kept whole if it shows no animal."""
        is_shared = column(frames, "frame_identity") != ""
        if is_shared.all():
            return frames
        options: Any = {"detector": self.detector, "folders": "individuals", "force": True}
        found = detect(select(frames, ~is_shared), out, **options, **hardware).table
        if "frame_identity" in found:
            # As when a catalogue of frames is matched, the name goes to the surest animal.
            surest = found.pop("frame_identity").mask(found["path"].duplicated(), "")
            found = found.assign(identity=found["identity"].mask(surest != "", surest))
        empty, unjudged = (
            read_table(out / n, ["path"])["path"] for n in ("empty.csv", "skipped.csv")
        )
        paths, is_named = frames.table["path"], frames.table["identity"] != ""
        is_kept = (paths.isin(unjudged) | (paths.isin(empty) & is_named)) & ~paths.map(is_clip)
        log.info(
            f"Found {counted(len(found), 'animal')} in {counted(len(frames), 'file')}, of which "
            f"{len(empty):,} show none. To look at those, run `wildmatch report` on {out}."
        )
        table = pd.concat([found, frames.table[is_kept | is_shared]], ignore_index=True).fillna("")
        return replace(frames, table=with_ids(table.astype(object)))

    def with_encounters(self, photos: Photos, are_frames: bool) -> Photos:
        """With ISO dates. Frames of no station are grouped by their folder."""
        taken, has_time = moments(photos)
        days = taken.dt.strftime("%Y-%m-%d")
        dates = taken.dt.strftime("%Y-%m-%d %H:%M:%S").where(has_time, days).fillna("")
        table = photos.table.assign(
            date=dates.astype(object), encounter=column(photos, "encounter")
        )
        places = column(photos, "station")
        if are_frames:
            folders = table["path"].map(lambda path: (photos.root / path).parent.name)
            places = places.mask(places == "", folders)
        if (rows := has_time & (places != "") & (table["encounter"] == "")).any():
            placed = replace(photos, table=table.assign(station=places))
            grouped = group_encounters(select(placed, rows), gap=self.gap).table
            table.loc[rows, "encounter"] = grouped["encounter"]
            table["clock"] = grouped["clock"].reindex(table.index).fillna("")
        return replace(photos, table=table)

    def pools(self, photos: Photos, are_frames: bool) -> pd.Series:
        """Equal for the photos that are asked about together."""
        stations, ids = column(photos, "station"), photos.table["id"]
        is_pooled = photos.table["identity"] == ""
        if self.by == "auto":
            is_pooled &= (stations != "") | are_frames
        pools = query_encounters(photos, strict=False) + "\x1f" + stations
        pools += "\x1f" + column(photos, "species") + "\x1f" + column(photos, "guess")
        return pools.where(is_pooled & (self.by != "photo"), ids)
