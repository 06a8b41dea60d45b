"""`wildmatch.Study`: a catalogue that is kept from season to season."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.loading import Data, load
from wildmatch.io.local_times import in_local_time
from wildmatch.io.paths import DATABASE, KEPT
from wildmatch.io.photos import Photos
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.stations import StationTable
from wildmatch.messages import counted, log
from wildmatch.storage import locked
from wildmatch.study import name_lookup
from wildmatch.study.census import census, plausible_catalogues, progress
from wildmatch.study.corrections import Where
from wildmatch.study.disagreements import disagreements_in
from wildmatch.study.history import in_words
from wildmatch.study.identity_decisions import Which
from wildmatch.study.intake import station_changes
from wildmatch.study.intake.batch import Batch
from wildmatch.study.intake.changed_files import find_moved
from wildmatch.study.intake.enter_batch import enter
from wildmatch.study.intake.other_projects import fill_from
from wildmatch.study.intake.read_batch import BatchReader
from wildmatch.study.merge_copies import is_copy, merge_copy
from wildmatch.study.review import Review
from wildmatch.study.share_files import is_packed, unpacked_answers
from wildmatch.study.store.database import BACKUPS, is_study
from wildmatch.study.store.individuals import BETWEEN_ALIASES, Individual
from wildmatch.study.store.log import INDIVIDUAL
from wildmatch.study.store.migration import reading_study
from wildmatch.study.store.records import Records
from wildmatch.study.teamwork import Teamwork

_ALWAYS_COUNTED = "photos", "confirmed", "moved", "completed"
_OF_DETECTION = {"threads", "device"}
_DETAILS = "age_class", "born", "died"


class Study(Teamwork):
    """A folder with one database. The first `add` makes it, and `who` signs the decisions.

    A photo is named by its `id` in `to_frame`. A study is accepted wherever a table of photos is.
    """

    def __repr__(self) -> str:
        return f"Study({str(self.folder)!r})"

    def add(
        self,
        data: Data,
        session: str | int | None = None,
        *,
        stations: StationTable | None = None,
        station_columns: StationColumns | None = None,
        detector: str = "auto",
        folders: str = "auto",
        station_from: int | None = None,
        gap: str | timedelta = "30min",
        by: str = "auto",
        names: str = "auto",
        time_zone: str | None = None,
        **options: Any,
    ) -> Counter[str]:
        """Add named photos, new ones, whole frames or another study, and identify the unnamed.

        The options are those of `identify`. They are remembered, and so is the `time_zone`.
        Returns how many `photos` are new, were `confirmed` by their names, had `moved`, were
        `completed` with what they lacked, were `corrected` or `restored`; and the `empty` frames,
        `stations` and a copy's `decisions`.
        """
        self.require_whole_study("Photos and answers are added")
        if isinstance(data, str | PathLike) and is_packed(Path(data)):
            return self.take_answers(data)
        reader = BatchReader(detector, folders, station_from, gap, by, names)
        chosen = self.take_options(options)
        photos = self._photos_in(data)
        photos = in_local_time(photos, time_zone or photos.time_zone or self.time_zone())
        batch = Batch.of(photos, session="" if session is None else str(session).strip())
        if stations is not None:
            batch.stations = station_changes.read(
                stations,
                photos.day_first,
                station_columns,
                time_zone=photos.time_zone,
                year_first=photos.year_first,
            )
        elif station_columns:
            raise InputError("--station-column is about a station table. Add --stations TABLE.")
        with locked(self.folder), self._made_if_new():
            with self.database.backed_up("add"):
                if is_study(Path(photos.source)) and (names != "ours" or not len(photos)):
                    counts = self._add_study(photos, batch)
                else:
                    counts = self._add_photos(photos, batch, reader)
                    self._remember_zone(photos.time_zone)
            self._match_if_due(chosen)
        counts.update(dict.fromkeys(_ALWAYS_COUNTED, 0))
        return counts

    def take_answers(self, file: str | PathLike[str], called: str = "") -> Counter[str]:
        """From the file that a colleague made of their share. A later one adds what is new."""
        with unpacked_answers(Path(file), called := called or str(file)) as folder:
            with reading_study(folder) as other, self.reading() as records:
                if not (other.share and len(records.log) and is_copy(records, other)):
                    raise InputError(f"{called} is from a share of another study. Open that one.")
            return self.add(folder)

    def restore(self, frames: Which | None = None, *, where: Where = None) -> int:
        """Make photos of frames that were called empty, and identify them."""
        made = super().restore(frames, where=where)
        self.match()
        return made

    def find_photos(self, folder: str | PathLike[str]) -> int:
        """Look in a folder for the files that have moved, by what they show. Returns how many."""
        with self.reading() as records:
            lost = records.files.inspect(records.files.fingerprints).lost
        found = find_moved(records.files, lost, Path(folder))
        with self.writing() as records:
            records.files.note(found, [Path(folder)])
        self.keep_pictures()
        return len(found)

    @contextmanager
    def reviewing(self, wait: bool = True) -> Iterator[Review]:
        """Unless it is to `wait`, the guesses may not reflect the latest decisions."""
        guesses = self.updated_guesses() if wait else self._guesses
        with self.reading() as records:
            yield Review(records, guesses, self._likely_pairs(records))

    def to_frame(self) -> pd.DataFrame:
        """A row per usable photo. `identity` is confirmed; a photo without one has a `guess`."""
        with self.reviewing() as review:
            table = review.records.table(review.records.inspect_files().replaced)
            guessed: dict[int, Any] = {}
            for group in review.groups:
                guess = review.guess(group)
                name = guess.name if isinstance(guess, Individual) else guess
                guessed |= dict.fromkeys(group, name)
        table.insert(3, "guess", [guessed.get(photo, "") for photo in table.index])
        return table.reset_index(drop=True)

    def individuals(self) -> pd.DataFrame:
        """`uid` names each for good, and no other study has it."""
        with self.reading() as records:
            rows = []
            for one, name in name_lookup.full_names(records.catalogue).items():
                days = {records.cell(photo, "date")[:10] for photo in one.photos} - {""}
                about = name, BETWEEN_ALIASES.join(one.aliases), one.sex, one.notes, len(one.photos)
                life = *map(one.detail, _DETAILS), records.mother_of(one)
                seen = min(days, default=""), max(days, default="")
                rows.append((*about, *life, *seen, records.log.numbers.uids[INDIVIDUAL][one.id]))
        columns = ["identity", "alias", "sex", "notes", "photos", *_DETAILS, "mother"]
        return pd.DataFrame(rows, columns=[*columns, "first_seen", "last_seen", "uid"])

    def history(self) -> pd.DataFrame:
        """Every decision, the earliest first. `uid` is the same in each copy of the study."""
        with self.reading() as records:
            rows = []
            for one in (one for one in records.log.decisions if one.who):
                about = one.id, one.time, one.who, one.action, in_words(records, one)
                details = json.dumps(_brief(one.details))
                rows.append((*about, one.id in records.log.undone, details, one.uid))
        columns = ["decision", "time", "who", "action", "text", "undone", "details", "uid"]
        return pd.DataFrame(rows, columns=columns)

    def questions(self, most: int = 100) -> pd.DataFrame:
        """The next ones, or none when the review is done. With no `other`, the animal seems new."""
        with self.reviewing() as review:
            names, rows = name_lookup.full_names(review.catalogue), []
            for photos, candidates, kind, new in islice(review.questions(), most):
                _, other, chance = (None, None, new) if kind == "new" else candidates[0]
                one = review.catalogue.owner.get(other or 0)
                name = names[one] if one else ""
                rows.append((list(map(str, photos)), other and str(other), name, chance))
        columns = ["photos", "other", "other_identity", "probability"]
        return pd.DataFrame(rows, columns=columns, dtype=object).astype({"probability": float})

    def census(self) -> dict[str, int]:
        """How many `individuals` it holds, from `low` to `high`, and how many are `confirmed`."""
        with self.reviewing() as review:
            return census(review)

    def progress(self) -> dict[str, int]:
        """About how many answers are `left`, and how many of the `matches` so far were `missed`."""
        with self.reviewing() as review:
            return progress(review)

    def plausible_catalogues(self, count: int = 100, seed: int = 0) -> pd.DataFrame:
        """A row per photo and a column per draw, with one number for each animal or -1 for none."""
        require_whole_number("count", count, 1)
        with self.reviewing() as review:
            return plausible_catalogues(review, count, seed)

    @contextmanager
    def _made_if_new(self) -> Iterator[None]:
        """A first `add` that is refused leaves no study."""
        if is_study(self.folder):
            yield
            return
        if (self.folder / BACKUPS).is_dir() or (self.folder / KEPT).is_dir():
            raise InputError(
                f"{self.folder} has lost its {DATABASE}. Put your latest copy of it back, or the "
                f"latest from {self.folder / BACKUPS}, under that name."
            )
        if other := min(self.folder.glob("[!.]*"), default=None):
            raise InputError(
                f"{self.folder} is not a study, and holds {other.name}. Name the study first and "
                "the photos second, and choose a new or empty folder for a new study."
            )
        self.create()
        try:
            yield
        except InputError:
            if not self.database.value("SELECT count(*) FROM decisions"):
                self.close()
                for made in ("detections", KEPT):
                    shutil.rmtree(self.folder / made, ignore_errors=True)
                (self.folder / DATABASE).unlink()
            raise

    def names(self) -> set[str]:
        """Every name and alias, for `load` to take as it stands. A new study has none."""
        if not is_study(self.folder):
            return set()
        with self.reading() as records:
            return {
                name for one in records.catalogue.individuals for name in (one.name, *one.aliases)
            }

    def _photos_in(self, data: Data) -> Photos:
        """`load` refuses a share, and a study with no usable photos, though each has decisions."""
        if isinstance(data, str | PathLike) and is_study(Path(data)):
            with reading_study(Path(data)) as other:
                if other.share or not other.usable:
                    return other.as_photos(other.table())
        return data if isinstance(data, Photos) else load(data, clips=True, keep_names=self.names())

    def _add_photos(self, photos: Photos, batch: Batch, reader: BatchReader) -> Counter[str]:
        batch.refuses_bare_names = True
        with self.reading() as records:
            hardware = {key: self._hardware[key] for key in self._hardware.keys() & _OF_DETECTION}
            tables = *records.stations.setups.values(), *batch.stations.values()
        longitudes = {setup.get("longitude", "") for setups in tables for setup in setups}
        photos = in_local_time(photos, None, longitudes)
        # Finding the animals takes long, so other threads are not kept waiting.
        reader.fill(batch, records, photos, hardware)
        return enter(self, batch)[1]

    def _add_study(self, chosen: Photos, batch: Batch) -> Counter[str]:
        """`chosen` are all of its photos, or some."""
        with reading_study(Path(chosen.source)) as other, self.reading() as records:
            photos = list(map(int, chosen.table["id"]))
            is_as_it_is = photos == other.usable and not (batch.session or batch.stations)
            if is_copy(records, other) and is_as_it_is:
                whole = Records(other.database, is_whole=True) if other.share else other
                counts = merge_copy(self, whole)
                self._note_disagreements()
                return counts
            if is_copy(records, other) and len(records.log):
                raise InputError(
                    f"{other.folder} is a copy of {self.folder}, and is merged whole. Leave out "
                    "--session, --stations and --where."
                )
            if not photos:
                raise InputError(f"{other.folder} is another project's, and has no photos to add.")
            fill_from(batch, records, other, photos)
        return enter(self, batch)[1]

    def _note_disagreements(self) -> None:
        with self.reading() as records:
            if disputed := len(records.catalogue.disputes):
                log.warning(
                    f"The copies disagree on who is in {counted(disputed, 'photo')}. Those have no "
                    "name until you decide, and are the first questions."
                )
            for one in disagreements_in(records):
                said = (f"{value} ({by.who}, decision {by.id})" for by, value in one.claims)
                log.warning(
                    f"The copies disagree on the {one.field} of {one.subject}: "
                    f"{' and '.join(said)}. The last holds until you set it again, or undo one "
                    "of them."
                )

    def _match_if_due(self, chosen: dict[str, Any]) -> None:
        """Options that do not work are not remembered."""
        had = len(self.pictures.copies)
        has_more_pictures = len(self.keep_pictures().copies) > had
        with self.writing():
            if (before := self.setting("options", {})) | chosen != before or has_more_pictures:
                self.database.set("options", before | chosen)
                self.database.set("unmatched", True)
        try:
            if self.setting("unmatched"):
                self.match()
        except InputError as error:
            with self.writing():
                self.database.set("options", before)
            raise InputError(
                f"{error} The photos are added, and the next `add` matches them."
            ) from None


def _brief(details: dict[str, Any]) -> dict[str, Any]:
    """Without an `add`'s whole table."""
    return {key: value for key, value in details.items() if key != "cells" or "was" in details}
