"""`wildmatch.Study`: a catalogue that is kept from season to season."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.data.copied_tables import rejections_of
from wildmatch.data.images import Unreadable, read_size
from wildmatch.data.loading import Data, load
from wildmatch.data.photos import Photos, animals, select
from wildmatch.data.stations import read_stations
from wildmatch.data.study.catalogue import BETWEEN_ALIASES, Individual
from wildmatch.data.study.database import STATIONS, is_study, stations_file
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log
from wildmatch.storage import locked, writing
from wildmatch.study import adding, naming, whereabouts
from wildmatch.study.adding import CONTENT, Batch
from wildmatch.study.matching import Matcher
from wildmatch.study.preparing import Preparation
from wildmatch.study.reviewing import Review
from wildmatch.study.telling import in_words


class Study(Matcher):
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
        stations: str | PathLike[str] | None = None,
        detector: str = "auto",
        folders: str = "auto",
        station_from: int | None = None,
        gap: str | timedelta = "30min",
        by: str = "auto",
        **options: Any,
    ) -> dict[str, int]:
        """Add named photos, new ones or whole frames, and identify all that have no name.

        The options are those of `identify`, and are remembered. Returns how many `photos` are new,
        were `confirmed` by their names, had `moved`, or were `completed` with what they lacked.
        """
        how, chosen = (
            Preparation(detector, folders, station_from, gap, by),
            self._take_options(options),
        )
        photos = data if isinstance(data, Photos) else load(data, clips=True)
        table = None if stations is None else read_stations(Path(stations))
        positions = table and table.positions()
        if not is_study(self.folder) and self.folder.is_dir():
            for name in (name for name in os.listdir(self.folder) if not name.startswith(".")):  # noqa: PTH208
                raise InputError(
                    f"{self.folder} is not a study, and holds {name}. Name the study first and the "
                    "photos second, and choose a new or empty folder for a new study."
                )
        with locked(self.folder):
            counts = self._enter_photos(
                photos, "" if session is None else str(session).strip(), how
            )
            if table:
                self._keep_stations(Path(table.source), positions)
            elif {"station", "latitude", "longitude"} <= {*photos.table}:
                self._place_stations_by_photos()
            self._match_if_due(chosen)
        return counts

    def _match_if_due(self, chosen: dict[str, Any]) -> None:
        """Options that do not work are not remembered."""
        with self._writing():
            if (before := self._setting("options", {})) | chosen != before:
                self._database.set("options", before | chosen)
                self._database.set("unmatched", True)
        try:
            if self._setting("unmatched"):
                self.match()
        except InputError as error:
            with self._writing():
                self._database.set("options", before)
            raise InputError(
                f"{error} The photos are added, and the next `add` matches them."
            ) from None

    def _enter_photos(
        self,
        photos: Photos,
        session: str,
        how: Preparation,
        rejected: list[list[str]] | None = None,
    ) -> dict[str, int]:
        claims = rejections_of(photos) if rejected is None else rejected
        contents = whereabouts.contents_of([photos.root / path for path, _ in claims])
        refused = [(content, name) for content, (_, name) in zip(contents, claims, strict=True)]
        batch = Batch(Path(photos.source).resolve().name, session, [photos.root], refused)
        photos = _without_missing(batch.hashed(adding.with_guesses_apart(photos)))
        self._create()
        with self._reading() as records:
            known = {
                name for one in records.catalogue.individuals for name in (one.name, *one.aliases)
            }
            held, number = adding.held_as(records, photos, batch.files), len(records.decisions) + 1
        are_frames = how.are_frames(photos)
        photos = how.with_names(photos, are_frames, known)
        new, again = select(photos, held == 0), select(photos, held > 0)
        if are_frames and len(new):
            hardware = {
                key: self._hardware[key] for key in ("threads", "device") if key in self._hardware
            }
            found = how.animals_in(new, self.folder / f"detections/{number}", **hardware)
            batch.searched, new = list(new.table[CONTENT]), batch.hashed(found)
        new = _without_unreadable(new)
        new, again = (how.with_encounters(one, are_frames) for one in (new, again))
        rows = again.table.set_axis(held[held > 0])
        return adding.enter(
            self, batch, new, how.pools(new, are_frames), rows[~rows.index.duplicated()]
        )

    def _keep_stations(self, table: Path, positions: pd.DataFrame) -> None:
        kept = self.folder / f"{STATIONS}{table.suffix.lower() or '.csv'}"
        with writing(kept) as temporary:
            shutil.copyfile(table, temporary)
        for earlier in set(self.folder.glob(f"{STATIONS}.*")) - {kept}:
            earlier.unlink()
        self._place(positions)

    def _place_stations_by_photos(self) -> None:
        with self._reading() as records:
            rows = records.table().reindex(
                columns=["station", "latitude", "longitude"], fill_value=""
            )
        if not stations_file(self.folder):
            with suppress(InputError):  # They are only for a plot.
                rows = rows[(rows != "").all(axis=1)].drop_duplicates("station")
                self._place(read_stations(rows).positions())

    def _place(self, positions: pd.DataFrame) -> None:
        with self._writing():
            self._database.put("stations", positions[["x", "y"]].itertuples(name=None))
            self._read = None

    def find_photos(self, folder: str | PathLike[str]) -> int:
        """Look in a folder for the files that have moved, by their content. Returns how many."""
        with self._reading() as records:
            sizes = records.files["size"][whereabouts.missing_in(records)].to_dict()
        found = whereabouts.look_for(sizes, Path(folder))
        with self._writing():
            whereabouts.note_places(self._database, found, [Path(folder)])
            self._read = None
        return len(found)

    @contextmanager
    def _reviewing(self, wait: bool = True) -> Iterator[Review]:
        """Unless it is to `wait`, the guesses may not reflect the latest decisions."""
        outlook = self._updated_outlook() if wait else self._outlook
        with self._reading() as records:
            yield Review(records, outlook)

    def to_frame(self) -> pd.DataFrame:
        """A row per usable photo. `identity` is confirmed; a photo without one has a `guess`."""
        with self._reviewing() as review:
            table = review.records.table()
            guesses: dict[int, Any] = {}
            for group in review.groups:
                guess = review.guess(group)
                guesses |= dict.fromkeys(
                    group, guess.name if isinstance(guess, Individual) else guess
                )
        table.insert(3, "guess", [guesses.get(photo, "") for photo in table.index])
        return table.reset_index(drop=True)

    def individuals(self) -> pd.DataFrame:
        with self._reading() as records:
            rows = [
                (name, BETWEEN_ALIASES.join(one.aliases), one.sex, one.notes, len(one.photos))
                for one, name in naming.full_names(records.catalogue).items()
            ]
        return pd.DataFrame(rows, columns=["identity", "alias", "sex", "notes", "photos"])

    def history(self) -> pd.DataFrame:
        """Every decision, the earliest first."""
        with self._reading() as records:
            rows = [
                (
                    *one[:4],
                    in_words(records, one),
                    one.id in records.catalogue.undone,
                    json.dumps(one.details),
                )
                for one in records.decisions
            ]
        return pd.DataFrame(
            rows, columns=["decision", "time", "who", "action", "text", "undone", "details"]
        )

    def questions(self, most: int = 100) -> pd.DataFrame:
        """The next ones, the most useful first. `other` is None if no candidate is left."""
        with self._reviewing() as review:
            names, rows = naming.full_names(review.catalogue), []
            for photos, candidates in islice(review.questions(), most):
                _, other, chance = candidates[0] if candidates else (None, None, None)
                one = review.catalogue.owner.get(other or 0)
                rows.append(
                    (
                        list(map(str, photos)),
                        other and str(other),
                        names[one] if one else "",
                        chance,
                    )
                )
        table = pd.DataFrame(
            rows, columns=["photos", "other", "other_identity", "probability"], dtype=object
        )
        return table.astype({"probability": float})

    def census(self) -> dict[str, int]:
        """How many `individuals` it holds, from `low` to `high`, and how many are `confirmed`."""
        with self._reviewing() as review:
            return review.census()


def _without_missing(photos: Photos) -> Photos:
    """A named row is a capture even without its file, and is kept."""
    table = photos.table
    is_missing = table[CONTENT].str.startswith(whereabouts.UNSEEN)
    if is_missing.all():
        raise InputError(
            f"{photos.source}: no photo can be found, such as {table['path'].iloc[0]}. Paths start "
            f"from {photos.root}; --root changes that."
        )
    if is_missing.any():
        log.warning(
            f"{counted(is_missing.sum(), 'photo')} cannot be found: "
            f"{examples(table['path'][is_missing])}. Those with a name are kept without a picture. "
            "Put the files back, and add the table again."
        )
    return select(photos, ~is_missing | (table["identity"] + table["guess"] != ""))


def _without_unreadable(photos: Photos) -> Photos:
    """Of those that have no name."""
    table, reasons = photos.table, {}
    unnamed = select(photos, table["identity"] + table["guess"] == "")
    for row, one in zip(unnamed.table.index, animals(unnamed), strict=True):
        try:
            read_size(one.file)
        except Unreadable as error:
            reasons[row] = f"{table['path'][row]} ({error})"
    if reasons:
        count = counted(len(reasons), "file")
        log.warning(f"Left out {count} that cannot be read: {examples(reasons.values())}")
    return select(photos, ~table.index.isin(list(reasons)))
