"""From any DATA to a batch for a study: a row per animal, with its station, time and encounter."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.detection.best_frames import COAT
from wildmatch.detection.detect_animals import detect
from wildmatch.detection.whole_frames import are_whole_frames
from wildmatch.errors import InputError
from wildmatch.io.column_uses import doubts_by_known
from wildmatch.io.encounters import group_encounters
from wildmatch.io.images import GLANCES
from wildmatch.io.loading import with_ids
from wildmatch.io.local_times import with_offsets
from wildmatch.io.manifests import REJECTED, rejections_of
from wildmatch.io.names import like_several, with_a_row_per_name
from wildmatch.io.paths import is_clip, relative_path
from wildmatch.io.people import PEOPLE
from wildmatch.io.photos import Photos, column, select
from wildmatch.io.regions import parse_box
from wildmatch.io.tables import read_table
from wildmatch.io.times import iso_dates, moments, parse_duration, without_wrong_stamps
from wildmatch.messages import counted, examples, log
from wildmatch.models.detectors import DETECTORS
from wildmatch.study.intake.batch import RESTORED, SILENT, Batch, as_flags, with_columns
from wildmatch.study.intake.changed_files import frames_meant
from wildmatch.study.intake.folder_names import with_folder_names
from wildmatch.study.store import photo_rows
from wildmatch.study.store.individuals import ANYONE, FullName
from wildmatch.study.store.log import DECISION
from wildmatch.study.store.photo_files import MISSING
from wildmatch.study.store.photo_rows import CLIP, EMPTY, FRAME, MASK_FRAME
from wildmatch.study.store.records import Records

Rejections = Sequence[tuple[str, FullName]]  # A path or a frame, and who it does not show.
_CHOICES = {
    "detector": ("auto", "none", "motion", *DETECTORS),
    "folders": ("auto", "stations", "individuals"),
    "by": ("auto", "photo", "encounter"),
    "names": ("auto", "ours", "theirs"),
}


@dataclass(frozen=True)
class BatchReader:
    """It has the options of `add` that say how to read photos."""

    detector: str = "none"
    folders: str = "individuals"
    station_from: int | None = None
    gap: str | timedelta = "30min"
    by: str = "auto"
    names: str = "ours"

    def __post_init__(self) -> None:
        parse_duration(self.gap, "--gap")
        for name, allowed in _CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"--{name} is one of {', '.join(allowed)}, not {value!r}.")

    @GLANCES.opened()
    def fill(
        self,
        batch: Batch,
        records: Records,
        photos: Photos,
        hardware: Mapping[str, Any],
        rejected: Rejections | None = None,
    ) -> None:
        """Nothing is written to the log yet."""
        needs = "date", "time", *["station"] * (self.station_from is None)
        places = {station for _, station in (*records.stations.setups, *batch.stations)}
        photos = _with_doubts(photos, records, places)
        photos.account.require(*needs, faint=bool(places))
        batch.names, batch.origin = self.names, relative_path(Path(photos.source), records.folder)
        rejected = as_rejections(rejections_of(photos)) if rejected is None else rejected
        batch.rejected += rejected_frames(batch, records, photos.root, rejected)
        photos = batch.with_frames(records.files, _with_a_name_each(with_offsets(photos), records))
        photos = with_columns(photos, {"date": iso_dates(*moments(photos, use_exif=False))})
        if records.photos:
            photos = with_columns(photos, {FRAME: frames_meant(batch, records, photos)})
        are_frames = self._are_unsearched(records, photos).any() and self._are_frames(photos)
        photos = with_folder_names(
            batch, records, photos, self.folders, self.station_from, are_frames
        )
        photos = _without_unusable(batch, records, photos)
        is_due = self._are_unsearched(records, photos)
        is_shown = (photos.table["identity"] != "") | _is_placed(photos) | (self.detector == "none")
        photos = with_columns(photos, {RESTORED: as_flags(is_shown)})
        if are_frames:
            photos = self._with_animals(batch, records, photos, is_due, hardware)
        elif (is_lost := photos.table["path"].map(is_clip) & is_due).any():
            log.warning(f"Left out {counted(is_lost.sum(), 'video clip')}. They need a --detector.")
            photos = select(photos, ~is_lost)
        photos = _with_clips(batch, records, _with_exif_dates(batch, records, photos))
        account = photos.account
        if account.used and photos.table[photo_rows.STAMPED].any():
            account = account.with_exif_dates()
        for line in account.lines():
            log.info(line)
        batch.add_rows(self._with_encounters(records, photos, are_frames))

    def _are_unsearched(self, records: Records, photos: Photos) -> pd.Series:
        """A frame that was called empty is searched again only by a detector that is asked for."""
        searched = {
            row.get(key)
            for row in records.rows.cells.values()
            if not row.get(EMPTY) or self.detector in ("auto", row[EMPTY])
            for key in (FRAME, CLIP)
        }
        return ~photos.table[FRAME].isin(searched)

    def _are_frames(self, photos: Photos) -> bool:
        if self.detector != "auto":
            return self.detector != "none"
        return bool(photos.table["path"].map(is_clip).any()) or are_whole_frames(photos)

    def _with_animals(
        self,
        batch: Batch,
        records: Records,
        photos: Photos,
        is_due: pd.Series,
        hardware: Mapping[str, Any],
    ) -> Photos:
        """A frame that has a name, or could not be judged, is kept whole if it shows no animal."""
        frames = select(photos, is_due & (column(photos, photo_rows.SHARED) == ""))
        if not len(frames):
            return photos
        out = records.folder / f"detections/{records.log.numbers.next(DECISION)}"
        plain = replace(frames, table=frames.table.filter(regex=r"^(?!@)"))
        options: Any = {"detector": self.detector, "folders": "individuals", "force": True}
        found = batch.with_frames(records.files, detect(plain, out, **options, **hardware)).table
        lists = [read_table(out / name, ["path"]) for name in ("empty.csv", "skipped.csv")]
        empty, unjudged = (one["path"] for one in lists)
        table, paths = frames.table, frames.table["path"]
        if PEOPLE in (listed := pd.concat(lists).fillna("")):
            people = paths.map(listed.groupby("path")[PEOPLE].max())
            table = table.assign(**{PEOPLE: people.fillna(column(frames, PEOPLE))})
        is_whole = paths.isin(unjudged) | (paths.isin(empty) & (table["identity"] != ""))
        is_whole &= ~paths.map(is_clip)
        log.info(
            f"Found {counted(len(found), 'animal')} in {counted(len(frames), 'file')}, of which "
            f"{len(empty):,} show none. To look at those, run `wildmatch report` on {out}."
        )
        searched = found.get("clip", found["path"]).replace("", None).fillna(found["path"])
        for name in (SILENT, photo_rows.FOLDERED):
            by_path = column(frames, name).set_axis(paths).groupby(level=0).first()
            found[name] = searched.map(by_path)
        without_animal = table[paths.isin(empty) & ~is_whole]
        parts = [
            found.assign(**{RESTORED: "yes"}),
            table[is_whole].assign(**{COAT: "0.00"}),
            photos.table.drop(table.index),
            without_animal.assign(**{EMPTY: self.detector, "identity": "", RESTORED: ""}),
        ]
        joined = pd.concat(parts, ignore_index=True).fillna("").astype(object)
        return replace(photos, table=with_ids(joined))

    def _with_encounters(self, records: Records, photos: Photos, are_frames: bool) -> Photos:
        """With what the study needs to group them. Frames of no station go by their folder."""
        table, places = photos.table, column(photos, "station")
        is_unnamed = table["identity"] == ""
        by = "encounter" if self.by == "auto" and are_frames else self.by
        cells = {
            photo_rows.BY: is_unnamed.map({True: by, False: "photo"}),
            photo_rows.GAP: f"{parse_duration(self.gap, '--gap').total_seconds():g}",
        }
        if are_frames:
            folders = table["path"].map(lambda path: (photos.root / path).parent.as_posix())
            cells[photo_rows.FOLDER] = folders.where(places == "", "")
            places = places.mask(places == "", folders.map(lambda one: one.rpartition("/")[2]))
        is_timed = (table["date"].str.len() > 10) & (places != "")
        is_timed &= (column(photos, "encounter") == "") & (column(photos, EMPTY) == "")
        is_timed &= ~table[FRAME].isin(records.rows.by_frame.keys())
        if is_timed.any():
            timed = select(with_columns(photos, {"station": places}), is_timed)
            shots = group_encounters(timed, gap=self.gap).table
            stuck = shots["date"].where(shots["encounter"].str.startswith("alone "))
            for name, values in (("clock", shots["clock"]), (photo_rows.STUCK, stuck)):
                cells[name] = values.reindex(table.index).fillna("")
        return with_columns(photos, cells)


def as_rejections(claims: list[list[str]]) -> Rejections:
    """From a manifest's."""
    return [(path, ANYONE._replace(identity=name)) for path, name in claims]


def rejected_frames(
    batch: Batch, records: Records, root: Path, rejected: Rejections, read: bool = True
) -> Rejections:
    frames = batch.frames_of(records.files, [root / path for path, _ in rejected], read)
    return [(frame, who) for frame, (_, who) in zip(frames, rejected, strict=True)]


def _with_doubts(photos: Photos, records: Records, places: set[str]) -> Photos:
    names = {one.name for one in records.catalogue.individuals}
    places = places | {row.get("station", "") for row in records.photos.values()}
    doubts = [*doubts_by_known(photos, "name", names), *doubts_by_known(photos, "station", places)]
    return replace(photos, account=replace(photos.account, doubts=photos.account.doubts + doubts))


def _is_placed(photos: Photos) -> pd.Series:
    boxes = column(photos, "bbox").map(parse_box).notna()
    return boxes | (column(photos, "mask") != "") | (column(photos, MASK_FRAME) != "")


def _with_a_name_each(photos: Photos, records: Records) -> Photos:
    """A frame that has several names and no boxes gets a row for each."""
    table = photos.table.drop(columns=REJECTED, errors="ignore")  # They are decisions by now.
    table = table.rename(columns=lambda name: re.sub("^@", "at ", name))
    if "frame_identity" in table:
        everyone = records.catalogue.individuals
        whole = like_several(name for one in everyone for name in (one.name, *one.aliases))
        names = table["frame_identity"].map(whole).where(table["identity"] == "")
        table["identity"] = names.fillna(table["identity"])
        table["frame_identity"] = table["frame_identity"].where(names.isna(), "")
        if (is_shared := (table["frame_identity"] != "") & ~_is_placed(photos)).any():
            apart = with_a_row_per_name(table[is_shared]).assign(**{photo_rows.SHARED: "yes"})
            table = with_ids(pd.concat([table[~is_shared], apart], ignore_index=True).fillna(""))
    return replace(photos, table=table.astype(object))


def _without_unusable(batch: Batch, records: Records, photos: Photos) -> Photos:
    """A named row is a capture even without its picture, and is kept."""
    table, faults = photos.table, {found.frame: found.fault for found in batch.files.values()}
    faults |= {found.frame: "" for found in batch.files.values() if not found.fault}
    is_held = table[FRAME].isin(records.rows.frames)
    reasons = table[FRAME].map(faults).mask(is_held, "")
    if (reasons == MISSING).all():
        raise InputError(
            f"{photos.source}: no photo can be found, such as {table['path'].iloc[0]}. Paths start "
            f"from {photos.root}; --root changes that."
        )
    if (is_bad := reasons != "").any():
        listed = table["path"][is_bad] + " (" + reasons[is_bad] + ")"
        log.warning(
            f"{counted(is_bad.sum(), 'photo')} cannot be found or cannot be read: "
            f"{examples(listed)}. Those with a name are kept without a picture, and the others "
            "are left out. Copy the files again, and repeat this command."
        )
    return select(photos, ~is_bad | (table["identity"] != ""))


def _with_exif_dates(batch: Batch, records: Records, photos: Photos) -> Photos:
    """For the rows that lack a time. A file that the study has unchanged is not read again."""
    dates = given = photos.table["date"]
    held = records.rows.frames
    changed = {
        frame
        for frame, fingerprint, fault in batch.files.values()
        if not fault
        and (frame not in held or fingerprint.content != records.files.fingerprints[frame].content)
    }
    if (is_due := photos.table[FRAME].isin(changed) & (given.str.len() <= 10)).any():
        dates = iso_dates(*moments(select(photos, is_due))).reindex(given.index).fillna(given)
        dates = without_wrong_stamps(photos, dates)
    return with_columns(
        photos, {"date": dates, photo_rows.STAMPED: as_flags((given == "") & (dates != ""))}
    )


def _with_clips(batch: Batch, records: Records, photos: Photos) -> Photos:
    """So that a still can be taken again."""
    clips = column(photos, "clip")[column(photos, "clip_second") != ""]
    is_there = clips.map(lambda path: is_clip(path) and (photos.root / path).is_file())
    clips = clips[is_there.astype(bool)]
    frames = batch.frames_of(records.files, [photos.root / path for path in clips])
    cells = pd.Series(frames, clips.index, object).reindex(photos.table.index).fillna("")
    return with_columns(photos, {CLIP: cells})
