"""The decisions that correct what is known of photos and stations. Each returns its number."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, TypeAlias

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.clips import read_clip
from wildmatch.io.columns import require_column
from wildmatch.io.dates import parse_date
from wildmatch.io.formats.exif import exif_date
from wildmatch.io.images import Unreadable, read_size
from wildmatch.io.paths import is_clip
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.stations import StationTable
from wildmatch.io.times import parse_duration
from wildmatch.messages import examples, log
from wildmatch.study.disagreements import upholding
from wildmatch.study.identity_decisions import IdentityDecisions, Which, numbers_of, require_free
from wildmatch.study.intake import station_changes
from wildmatch.study.store import photo_rows
from wildmatch.study.store.database import is_study
from wildmatch.study.store.photo_files import still_of
from wildmatch.study.store.photo_rows import EMPTY, FRAME, SERIES, Cells, boxed, shifted
from wildmatch.study.store.records import Records, as_table

# Columns of `to_frame`, or `folder`, with the values wanted; `since` and `until` bound the date.
Where: TypeAlias = Mapping[str, Any] | None
_LEAST_BOX = 8  # Pixels.
_OFFSET_FORMS = "+1h, -2d12h, or the clock's time and the true one as 'SHOWN=TRUE'"


class Corrections(IdentityDecisions):
    def correct(
        self,
        photos: Which | None = None,
        *,
        where: Where = None,
        date: str | date | None = None,
        station: str | None = None,
        session: str | int | None = None,
        encounter: str | None = None,
        species: str | None = None,
    ) -> int:
        """Give these photos, or those that fit `where`, other values. "" clears one."""
        given = {"station": station, "session": session, "encounter": encounter, "species": species}
        cells = {name: str(value).strip() for name, value in given.items() if value is not None}
        if date is not None:
            cells |= {"date": _as_date(date), photo_rows.STAMPED: ""}
        if not cells:
            raise InputError("Give a date, station, session, encounter or species to correct.")
        with self.writing() as records:
            chosen = _chosen(records, photos, where)
            if cells.get("encounter"):
                cells |= _joining(records, cells["encounter"])
            changes = dict.fromkeys(chosen, cells)
            details = records.correction(changes)
            details["stations"] = station_changes.of_corrected_sessions(records, changes)
            if "species" in cells:
                details["kinds"] = _new_kinds(records, chosen, cells["species"])
            return self._record_for_matching("correct", details)

    def shift_clock(
        self, by: str | timedelta, photos: Which | None = None, *, where: Where = None
    ) -> int:
        """Move the dates of one camera's photos: by "+1h" or "-2d12h", or as "SHOWN=TRUE"."""
        seconds = _seconds(by)
        with self.writing() as records:
            dated = [one for one in _chosen(records, photos, where) if records.cell(one, "date")]
            if not dated:
                raise InputError("None of those photos has a date, so there is nothing to shift.")
            dates = [records.cell(photo, "date") for photo in dated]
            try:
                example = [min(dates), shifted(min(dates), seconds)]
                shifted(max(dates), seconds)
            except OverflowError:
                raise InputError(f"The dates cannot be moved by {by}. Check the offset.") from None
            details = {"photos": dated, "seconds": seconds, "example": example}
            return self._record_for_matching("shift", details)

    def correct_box(self, photo: int | str, box: Sequence[float]) -> int:
        """`box` is x, y, width and height, in pixels of the upright frame."""
        with self.writing() as records:
            own = numbers_of(records, photo)[0]
            frame, size = records.cell(own, FRAME), (math.inf, math.inf)
            with suppress(Unreadable):
                size = read_size(self.pictures.file(frame) or records.files.file(frame))
            made = self.record("box", **records.correction({own: boxed(box_within(box, size))}))
        self.keep_pictures([own])
        return made

    def set_flank(self, photos: Which, flank: str) -> int:
        if flank not in ("left", "right", ""):
            raise InputError(f"A flank is left, right or empty, not {flank!r}.")
        with self.writing() as records:
            changes = {photo: {"viewpoint": flank} for photo in numbers_of(records, photos)}
            return self.record("flank", **records.correction(changes))

    def empty_frames(self) -> pd.DataFrame:
        """The frames and clips in which no animal was found."""
        with self.reading() as records:
            table = as_table(records.shown(records.rows.empty))
        return table.sort_index().drop(columns="identity").reset_index(drop=True)

    def restore(self, frames: Which | None = None, *, where: Where = None) -> int:
        """Make photos of frames that were called empty. A clip gives its middle frame."""
        with self.writing() as records:
            chosen = [one for one in _chosen(records, frames, where) if one in records.rows.empty]
            if not chosen:
                raise InputError("None of those frames was called empty. See `empty_frames`.")
            changes = {one: {EMPTY: ""} | _as_still(records, one) for one in chosen}
            made = self._record_for_matching("restore", records.correction(changes))
        self.keep_pictures(chosen)
        return made

    def set_stations(
        self,
        table: StationTable,
        session: str | int | None = None,
        *,
        replace: bool = False,
        day_first: bool | None = None,
        year_first: bool = False,
        time_zone: str | None = None,
        station_columns: StationColumns | None = None,
    ) -> int | None:
        """Add or change the stations that a table lists. With `replace`, the session's others go.

        Returns None if the study has them so already.
        """
        own = "" if session is None else str(session).strip()
        zone = time_zone or self.time_zone()
        given = station_changes.read(
            table, day_first, station_columns, time_zone=zone, year_first=year_first
        )
        listed = station_changes.in_session(given, own)
        with self.writing() as records:
            changes = station_changes.of_table_alone(records, listed, replace)
            made = self.record("stations", stations=changes) if changes else None
        self._remember_zone(zone)
        return made

    def time_zone(self) -> str | None:
        """The one that an earlier `add` was given."""
        return self.setting("time_zone") if is_study(self.folder) else None

    def _remember_zone(self, zone: str | None) -> None:
        if zone == (before := self.time_zone()):
            return
        with self.writing():
            self.database.set("time_zone", zone)
        if before:
            log.warning(
                f"The study's time zone is now {zone}, and was {before}. Add the earlier tables "
                "again to correct their times."
            )

    def stations(self) -> pd.DataFrame:
        """A row for each time that a camera was set up. A blank `session` stands for any."""
        with self.reading() as records:
            table = records.stations_for([""])
        return table.rows.reset_index(drop=True) if table else pd.DataFrame(columns=["station"])

    def settle(self, decision: int) -> int:
        """Uphold a decision that `disagreements` lists, against those of other copies."""
        with self.writing() as records:
            if not (details := upholding(records, decision)):
                raise InputError(f"No copy disagrees with decision {decision} now.")
            for change in details["renamed"]:
                require_free(records, records.catalogue.now(change["individual"]), change["name"])
            return self.record("settle", **details, decision=int(decision))

    def _record_for_matching(self, action: str, details: dict[str, Any]) -> int:
        """The next `add` matches again."""
        with self.writing():
            self.database.set("unmatched", True)
            return self.record(action, **details)


def box_within(box: Sequence[float], size: tuple[float, float]) -> str:
    """As a cell of the column `bbox`."""
    if len(box) == 4 and all(map(math.isfinite, box)):
        x, y = max(box[0], 0), max(box[1], 0)
        width, height = min(box[0] + box[2], size[0]) - x, min(box[1] + box[3], size[1]) - y
        if min(width, height) >= _LEAST_BOX:
            return json.dumps([round(one) for one in (x, y, width, height)])
    raise InputError(
        f"The box {list(box)} does not fit. It is x, y, width and height, and must cover at least "
        f"{_LEAST_BOX} pixels of the frame each way."
    )


def _chosen(records: Records, photos: Which | None, where: Where) -> list[int]:
    """Empty frames are among them, since they share their camera's faults."""
    if photos is None and not where:
        raise InputError("Say which photos: by their `id`, or as in --where station=S1.")
    every = records.rows.cells
    table = as_table(records.shown(every if photos is None else numbers_of(records, photos, every)))
    table = table.reindex(columns=list(dict.fromkeys([*table, *photo_rows.GIVEN])), fill_value="")
    for name, wanted in (where or {}).items():
        is_list = isinstance(wanted, Collection) and not isinstance(wanted, str)
        values = [str(one).strip() for one in (wanted if is_list else [wanted])]
        if name == "since":
            cells = table["date"]
            fits = cells >= _as_date(min(values))
        elif name == "until":
            cells, last = table["date"], _as_date(max(values))
            fits = (cells != "") & (cells.str[: len(last)] <= last)
        elif name == "folder":
            cells = table["path"].map(lambda path: path.rpartition("/")[0])
            folders = (re.escape(one.replace("\\", "/").strip("/")) for one in values)
            fits = ("/" + table["path"]).str.contains(f"/(?:{'|'.join(folders)})/")
        else:
            cells = table[require_column(table, name, str(records.folder))]
            fits = cells.isin(values)
        if not fits.any():
            raise InputError(
                f"None of those photos has {name}={' or '.join(values)}. They have: "
                f"{examples(sorted(set(cells) - {''}), 20) or 'none'}"
            )
        table = table[fits]
    return table.index.tolist()


def _as_date(given: str | date) -> str:
    try:
        found = parse_date(text := str(given).strip())
    except ValueError:
        raise InputError(f"Write the date {given!r} as 2021-04-02 or 2021-04-02 22:10.") from None
    return f"{found:%Y-%m-%d %H:%M:%S}"[: 19 if ":" in text else 10] if found else ""


def _seconds(offset: str | timedelta) -> int:
    if isinstance(offset, timedelta):
        return round(offset.total_seconds())
    if len(times := str(offset).split("=")) == 2 and all(times := list(map(_as_date, times))):
        shown, true = map(datetime.fromisoformat, times)
        return round((true - shown).total_seconds())
    text = str(offset).lower().replace("−", "-").replace(" ", "")
    if not re.fullmatch(r"[+-]?([\d.]+[a-z]+)+", text):
        raise InputError(f"A clock's offset is written as {_OFFSET_FORMS}, not {offset!r}.")
    lengths = (parse_duration(one, "--clock") for one in re.findall(r"[\d.]+[a-z]+", text))
    return round(sum(one.total_seconds() for one in lengths)) * (-1 if text[0] == "-" else 1)


def _joining(records: Records, label: str) -> Cells:
    """The cells that put a photo into the encounter that has this label, or into a new one."""
    for photo, own in records.rows.encounters.items():
        if own == label:
            return dict(zip(("encounter", SERIES), records.rows.encounter_keys[photo], strict=True))
    return {SERIES: "typed"}


def _new_kinds(records: Records, photos: list[int], species: str) -> list[dict[str, Any]]:
    catalogue, kinds = records.catalogue, list[dict[str, Any]]()
    owners = dict.fromkeys(catalogue.owner[photo] for photo in photos if photo in catalogue.owner)
    for one in (one for one in owners if one.species != species):
        if not one.photos <= {*photos}:
            raise InputError(
                f"{one.name} has other photos, and is of one species. Correct all of its photos, "
                "or send these back to review first."
            )
        kind = one.full_name._replace(species=species)
        others = (other.full_name for other in catalogue.individuals if other is not one)
        if kind in others or any(k["name"] == one.name for k in kinds):
            raise InputError(f"Another {species} is called {one.name}. Rename one of them first.")
        kinds.append({"individual": one.id, "name": one.name, "species": species})
    return kinds


def _as_still(records: Records, empty: int) -> Cells:
    frame = records.cell(empty, FRAME)
    if records.files.inspect([frame]).lost:
        raise InputError(
            f"{records.files.file(frame)} is missing. Connect its disk, or add its folder again."
        )
    if not is_clip(path := records.path_of(empty)):  # Format 1 kept no date of an empty frame.
        taken = not records.cell(empty, "date") and exif_date(records.files.file(frame))
        return {"date": f"{taken:%Y-%m-%d %H:%M:%S}"} if taken else {}
    clip = read_clip(records.files.file(frame))
    second = round(clip.seconds / 2, 2)
    file, found = still_of(records.files, frame, second, records.folder)
    records.files.note({found.frame: (file, found.fingerprint)}, [])
    still = {FRAME: found.frame, photo_rows.CLIP: frame, "clip": path, "clip_second": f"{second:g}"}
    return still | {"date": records.cell(empty, "date") or str(clip.taken or "")}
