"""All that follows from a study's database, in memory."""

import gc
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.images import Unreadable
from wildmatch.io.names import AND
from wildmatch.io.photos import Photos, flank_in
from wildmatch.io.stations import Stations, read_stations
from wildmatch.study.store.catalogue import Catalogue
from wildmatch.study.store.database import Database
from wildmatch.study.store.individuals import BETWEEN_ALIASES, FullName, Individual
from wildmatch.study.store.log import INDIVIDUAL, Decision, Log
from wildmatch.study.store.photo_files import REPLACED, Files, Inspection, still_of
from wildmatch.study.store.photo_rows import (
    CLIP,
    DEGREES,
    FRAME,
    GIVEN,
    MASK_FRAME,
    SHARED,
    Cells,
    PhotoRows,
    as_columns,
    is_about_rows,
    place_in,
)
from wildmatch.study.store.station_tables import StationTables

_OF_THE_INDIVIDUAL = ["identity", "sex", "alias", "species", "dataset"]
_FIRST = ["path", "id", *_OF_THE_INDIVIDUAL, *GIVEN[:-2], "bbox", "theta", "mask"]
SHARE = "share"  # The setting that makes a study a colleague's share of another.


class Share(NamedTuple):
    uid: str
    study: str
    who: str
    is_blind: bool
    photos: list[int]  # All that it shows: those to review, and those to compare them with.


def share_in(database: Database) -> Share | None:
    stored = database.setting(SHARE)
    try:
        return Share(**stored) if stored else None
    except TypeError:
        raise database.damaged("it does not say whose share it is") from None


class Records:
    """`rows` has each photo's cells, `catalogue` who is who, and `files` where the pictures are."""

    def __init__(self, database: Database, is_whole: bool = False) -> None:
        """If it `is_whole`, it also has what a share or a blind observer does not show."""
        self.database, self.folder = database, database.folder
        self._about_rows: list[int] | None = None
        self._grouped: tuple[int, dict[int, list[int]]] = -1, {}
        with uncollected():
            with database.transaction(writing=False):
                self.share = None if is_whole else share_in(database)
                self.log = Log(database, "" if is_whole else database.observer)
                self.files = Files(database, self._has_boxes)
            self._replay()

    def append(self, decision: Decision) -> None:
        self.log.append(decision)
        if decision.action in ("undo", "sync"):
            return self._replay()
        if is_about_rows(decision) and self._about_rows is not None:
            self._about_rows.append(decision.id)
            self.rows.apply(decision)
        self.stations.apply(decision)
        if decision.action == "add":  # It may bring back photos that have names.
            self.catalogue = Catalogue(self.log, self.rows)
        else:
            self.catalogue.apply(decision)

    def _replay(self) -> None:
        about_rows = [one.id for one in self.log.standing() if is_about_rows(one)]
        if about_rows != self._about_rows:
            only = set(self.share.photos) if self.share else None
            self._about_rows, self.rows = about_rows, PhotoRows(self.log, only)
        self.stations, self.catalogue = StationTables(self.log), Catalogue(self.log, self.rows)

    @property
    def photos(self) -> dict[int, Cells]:
        return self.rows.photos

    @property
    def usable(self) -> list[int]:
        return sorted(self.photos.keys() - self.catalogue.unusable)

    @property
    def groups(self) -> dict[int, list[int]]:
        """For each photo that waits for a name, all those that are decided together with it.

        They are its encounter, or what a person has joined it to.
        """
        if self._grouped[0] != len(self.log):
            catalogue, pools, members = self.catalogue, self.rows.pools, defaultdict(list)
            for photo in sorted(pools.keys() - catalogue.owner.keys() - catalogue.unusable):
                key: Hashable = pools[photo], catalogue.guessed.get(photo)
                if photo in catalogue.disputes:
                    key = key, *catalogue.disputes[photo]
                else:
                    key = catalogue.regrouped.get(photo, key)
                members[key].append(photo)
            groups = {photo: group for group in members.values() for photo in group}
            self._grouped = len(self.log), groups
        return self._grouped[1]

    def animal(self, photo: int) -> Collection[int]:
        """All the photos that are known to show it. None if the photo is not in use."""
        one = self.catalogue.owner.get(photo)
        return one.photos if one else self.groups.get(photo, ())

    def cell(self, photo: int, name: str) -> str:
        if name == "encounter":
            return self.rows.encounters.get(photo, "")
        return self.rows.cells[photo].get(name, "")

    def correction(self, changes: Mapping[int, Cells]) -> dict[str, Any]:
        """The details of a decision that changes these photos' cells."""
        held = {photo: cells for photo, cells in changes.items() if photo in self.rows.cells}
        before = [{name: self.cell(photo, name) for name in held[photo]} for photo in held]
        cells = as_columns(list(held.values()))
        return {"photos": list(held), "cells": cells, "was": as_columns(before)}

    def new_individual(
        self, who: FullName, details: Mapping[str, Any] = {}, uid: str | None = None
    ) -> dict[str, Any]:
        """As a decision holds an individual that it brings into the catalogue."""
        number = self.log.numbers.new(INDIVIDUAL, uid)
        kind = {"name": who.identity, "species": who.species, "dataset": who.dataset}
        return {"individual": number, **kind, **details}

    def path_of(self, photo: int) -> str:
        return self.files.paths[self.rows.cells[photo][FRAME]]

    def flank_of(self, photo: int) -> str:
        return flank_in(self.rows.cells[photo].get("viewpoint", ""))

    def place_of(self, photo: int) -> str:
        return self.stations.place_of(self.cell(photo, "session"), self.cell(photo, "station"))

    @property
    def positions(self) -> dict[str, tuple[float, float]]:
        """In metres, by `place_of`."""
        return self.stations.positions or _projected(self.rows.degrees)

    def kind_of(self, photo: int) -> tuple[str, str]:
        """Its data set and species."""
        one, row = self.catalogue.owner.get(photo), self.rows.cells[photo]
        own = row.get("dataset", ""), row.get("species", "")
        return (one.dataset or own[0], one.species or own[1]) if one else own

    def stations_for(self, sessions: Collection[str]) -> Stations | None:
        return self.stations.table(sessions, f"{self.folder}'s station table")

    def _has_boxes(self, frame: str) -> bool:
        return any(any(place_in(self.photos[one])) for one in self.rows.by_frame.get(frame, ()))

    def in_frame_of(self, photo: int) -> list[int]:
        """With itself."""
        return self.rows.by_frame[self.cell(photo, FRAME)]

    def inspect_files(self, frames: Iterable[str] | None = None) -> Inspection:
        """These, or those of all photos. A still that is lost is taken from its clip again."""
        rows = self.photos.values()
        every = {row.get(key, "") for row in rows for key in (FRAME, MASK_FRAME)} - {""}
        seen = self.files.inspect(every if frames is None else frames)
        lost = seen.lost
        stills = {row[FRAME]: row for row in rows if row.get(CLIP) and row[FRAME] in lost}
        lost_clips = self.files.inspect({row[CLIP] for row in stills.values()}).lost
        # What is noted here only saves time, and the study may be read-only.
        with suppress(InputError, OSError):
            remade = {}
            for frame, row in stills.items():
                with suppress(Unreadable, KeyError, ValueError):
                    if row[CLIP] not in lost_clips:
                        second = float(row["clip_second"])
                        file, found = still_of(self.files, row[CLIP], second, self.folder)
                        remade[frame] = file, found.fingerprint
            if seen.fresh or remade:
                with self.database.transaction():
                    self.files.remember(seen.fresh)
                    self.files.note(remade, [])
            return Inspection(seen.missing - {*remade}, seen.replaced - {*remade}, {})
        return seen

    def shown(self, photos: Iterable[int], replaced: Collection[str] = ()) -> dict[int, Cells]:
        """As a table has them. A file that shows another picture now gets a path that none has."""
        catalogue, paths, encounters = self.catalogue, self.files.paths, self.rows.encounters
        if replaced:
            paths = paths | {frame: paths[frame] + REPLACED for frame in replaced}
        about: dict[Individual, tuple[Cells, Cells]] = {}
        shown = {}
        for photo in photos:
            cells = self.rows.cells[photo]
            row = {name: cell for name, cell in cells.items() if cell and name[:1] != "@"}
            row["path"], row["id"] = paths[cells[FRAME]], str(photo)
            row["encounter"] = encounters.get(photo) or cells.get("encounter", "")
            if cells.get(MASK_FRAME):
                row["mask"] = paths[cells[MASK_FRAME]]
            if one := catalogue.owner.get(photo):
                lifelong, settled = about.get(one) or about.setdefault(one, self._about(one))
                row = lifelong | row | settled
            if photo in self.photos and (SHARED in cells or photo in catalogue.in_frame):
                row["frame_identity"] = self._names_in_frame(photo)
            shown[photo] = row
        return shown

    def _about(self, one: Individual) -> tuple[Cells, Cells]:
        """What a photo's own cells may overrule, such as its age at the time; and what not."""
        lifelong = {name: one.detail(name) for name in ("age_class", "born", "died")}
        lifelong["mother"] = self.mother_of(one)
        cells = one.name, one.sex, BETWEEN_ALIASES.join(one.aliases), one.species, one.dataset
        settled = {name: cell for name, cell in zip(_OF_THE_INDIVIDUAL, cells, strict=True) if cell}
        return {name: cell for name, cell in lifelong.items() if cell}, settled

    def mother_of(self, one: Individual) -> str:
        mother = one.detail("mother")
        found = self.catalogue.now(mother) if mother else one  # A merge may make the two one.
        return "" if found is one else found.name

    def _names_in_frame(self, photo: int) -> str:
        catalogue, same_frame = self.catalogue, self.in_frame_of(photo)
        present = [catalogue.owner[one] for one in same_frame if one in catalogue.owner]
        if self.cell(photo, SHARED):
            is_unclear = photo in catalogue.owner and not self.cell(photo, "bbox")
            return AND.join(one.name for one in present) if is_unclear else ""
        named = () if photo in catalogue.owner else map(catalogue.now, catalogue.in_frame[photo])
        return AND.join(one.name for one in named if one not in present and not one.heir)

    def rules_out(self, photo: int, one: Individual) -> bool:
        """Whether a person has said that the photo does not show this individual."""
        catalogue = self.catalogue
        rejected = catalogue.rejected.get(self.cell(photo, FRAME), ())
        is_denied = not one.photos.isdisjoint(catalogue.different.get(photo, ()))
        return is_denied or one in map(catalogue.now, rejected)

    def table(self, replaced: Collection[str] = ()) -> pd.DataFrame:
        """The usable photos. Only a confirmed one has an `identity`."""
        return as_table(self.shown(self.usable, replaced))

    def as_photos(self, table: pd.DataFrame, root: Path | None = None) -> Photos:
        return Photos(table, root or self.files.root, str(self.database.path), False)


@contextmanager
def uncollected() -> Iterator[None]:
    """Python would look for garbage again and again among objects that all stay."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@lru_cache(1)
def _projected(degrees: tuple[tuple[str, ...], ...]) -> dict[str, tuple[float, float]]:
    with suppress(InputError):  # They are only for a plot.
        positions = read_stations(pd.DataFrame(degrees, columns=DEGREES)).positions()
        return {name: (x, y) for name, x, y in positions.itertuples()}
    return {}


def as_table(rows: dict[int, Cells]) -> pd.DataFrame:
    """Without the columns that are empty."""
    names = dict.fromkeys([*_FIRST, *(name for row in rows.values() for name in row)])
    columns = {name: [row.get(name, "") for row in rows.values()] for name in names}
    kept = {name: cells for name, cells in columns.items() if name in _FIRST[:3] or any(cells)}
    return pd.DataFrame(kept, list(rows), dtype=object)
