"""All that a study's database holds, in memory."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.data.photos import Photos, flanks
from wildmatch.data.study.catalogue import (
    BETWEEN_ALIASES,
    Catalogue,
    Decision,
    Individual,
    undone_in,
)
from wildmatch.data.study.database import DATABASE, Database, folder_of

GIVEN = ["session", "station", "encounter", "date", "viewpoint", "species", "dataset"]
_SAMPLE = 20


class Given(NamedTuple):
    content: str
    date: str
    station: str
    session: str
    encounter: str
    flank: str  # "left", "right" or "".
    species: str
    dataset: str


class Records:
    """`photos` has the rows as they were added, by their number, less those of an undone `add`."""

    def __init__(self, folder: Path, database: Database) -> None:
        self.folder = folder
        with database.transaction(writing=False):
            self._every_photo, self.files = database.table("photos"), database.table("files")
            self._folders, self.stations = database.table("folders"), database.table("stations")
            self.entered = list(database.table("individuals").itertuples(name=None))
            self.decisions = [
                Decision._make([*row, json.loads(details)])
                for *row, details in database.table("decisions").itertuples(name=None)
            ]
            self._searched = database.table("searched")["content"]
        self._withdrawn: set[int] | None = None
        self._grouped: tuple[int, dict[int, list[int]]] = -1, {}
        self.replay()

    def replay(self) -> None:
        """Work out the catalogue from the start."""
        undone, every = undone_in(self.decisions), self._every_photo
        withdrawn = {number for number in undone if self.decisions[number - 1].action == "add"}
        if withdrawn != self._withdrawn:
            self._withdrawn, self.photos = withdrawn, every[~every["added_by"].isin(withdrawn)]
            self.searched = set(self._searched[~self._searched.index.isin(withdrawn)])
            self.pools: dict[int, int] = self.photos["pool"].to_dict()
            self.beside = _neighbours(self.photos)
        gone = set(every.index[every["added_by"].isin(withdrawn)]) if withdrawn else set()
        entered = (as_individual(*row) for row in self.entered)
        self.catalogue = Catalogue(entered, self.decisions, gone)

    @cached_property
    def given(self) -> dict[int, Given]:
        """By photo. Looking one up here is far quicker than in `photos`."""
        every = self._every_photo.assign(flank=flanks(self.as_photos(self._every_photo)))
        rows = zip(*(every[name].tolist() for name in Given._fields), strict=True)
        return dict(zip(every.index.tolist(), map(Given._make, rows), strict=True))

    @property
    def groups(self) -> dict[int, list[int]]:
        """For each photo that waits for a name, all those that are decided together with it.

        They are its encounter, or what a person has joined it to.
        """
        if self._grouped[0] != len(self.decisions):
            catalogue, members = self.catalogue, defaultdict(list)
            for photo in sorted(self.pools.keys() - catalogue.owner.keys() - catalogue.unusable):
                decision = catalogue.regrouped.get(photo)
                members[decision, None if decision else self.pools[photo]].append(photo)
            groups = {photo: group for group in members.values() for photo in group}
            self._grouped = len(self.decisions), groups
        return self._grouped[1]

    def path_of(self, photo: int) -> str:
        return self.paths[self.given[photo].content]

    def flank_of(self, photo: int) -> str:
        return self.catalogue.flanks.get(photo, self.given[photo].flank)

    def kind_of(self, photo: int) -> tuple[str, str]:
        """Its data set and species."""
        if one := self.catalogue.owner.get(photo):
            return one.dataset, one.species
        return self.given[photo].dataset, self.given[photo].species

    @cached_property
    def _places(self) -> dict[int, Path]:
        """Where each folder is now."""
        places = {}
        for number, paths in self.files.groupby("folder")["path"]:
            relative, absolute = self._folders.loc[number]
            sample = paths.iloc[:: len(paths) // _SAMPLE + 1]
            places[number] = max(
                (Path(os.path.normpath(self.folder.resolve() / relative)), Path(absolute)),
                key=lambda place: sum(os.path.lexists(place / path) for path in sample),
            )
        return places

    @cached_property
    def root(self) -> Path:
        try:
            return Path(os.path.commonpath(list(self._places.values())))
        except ValueError:  # There are none, or they are on different Windows drives.
            return self.folder.resolve()

    @cached_property
    def paths(self) -> dict[str, str]:
        """From `root`, by a file's content."""
        starts = {
            number: place.relative_to(self.root) if place.is_relative_to(self.root) else place
            for number, place in self._places.items()
        }
        prefixes = {n: f"{start.as_posix()}/".removeprefix("./") for n, start in starts.items()}
        rows = self.files[["folder", "path"]].itertuples(name=None)
        return {content: prefixes[folder] + path for content, folder, path in rows}

    def rows(self, photos: Iterable[int] | None = None) -> pd.DataFrame:
        """These or all usable photos, with the corrections that people made. No names."""
        stored, catalogue = self.photos, self.catalogue
        wanted = stored.index.difference(list(catalogue.unusable)) if photos is None else photos
        stored = stored.loc[list(wanted)]
        paths = [self.paths[one] for one in stored["content"]]
        rows = pd.DataFrame(
            {"path": paths, "id": stored.index.astype(str)}, stored.index, dtype=object
        )
        rows = rows.join(stored[[*GIVEN, "bbox", "theta", "mask"]])
        masked = stored["mask_content"][stored["mask_content"] != ""]
        rows.loc[masked.index, "mask"] = [self.paths[one] for one in masked]
        for name, corrected in (("viewpoint", catalogue.flanks), ("bbox", catalogue.boxes)):
            changed = rows.index.intersection(list(corrected))
            rows.loc[changed, name] = [corrected[photo] for photo in changed]
        # These belong to the box that they were given with.
        rows.loc[rows.index.isin(list(catalogue.boxes)), ["theta", "mask"]] = ""
        return rows

    def table(self) -> pd.DataFrame:
        """As `wildmatch.load` gives it. Only a confirmed photo has an `identity`."""
        rows, owner = self.rows(), self.catalogue.owner
        fields: dict[Individual | None, tuple[str, ...]] = {
            one: (one.name, one.sex, BETWEEN_ALIASES.join(one.aliases), one.species, one.dataset)
            for one in self.catalogue.individuals
        }
        headers = ["identity", "sex", "alias", "species", "dataset"]
        each = [fields.get(owner.get(photo), ("",) * len(headers)) for photo in rows.index]
        named = pd.DataFrame(each, rows.index, headers, object)
        for kind in headers[-2:]:
            named[kind] = named[kind].where(named["identity"] != "", rows.pop(kind))
        others = json.loads(f"[{','.join(self.photos['other_columns'][rows.index])}]")
        rest = pd.DataFrame(others, rows.index, dtype=object).fillna("")
        table = pd.concat([rows[["path", "id"]], named, rows.iloc[:, 2:], rest], axis=1)
        return table.loc[:, (table != "").any() | table.columns.isin(["path", "id", "identity"])]

    def as_photos(self, table: pd.DataFrame) -> Photos:
        return Photos(table, self.root, str(self.folder / DATABASE))


def _neighbours(photos: pd.DataFrame) -> dict[int, set[int]]:
    """For each photo that shares its frame, the other animals in it."""
    placed = photos[(photos[["bbox", "mask", "mask_content"]] != "").any(axis=1)]
    placed = placed.drop_duplicates(["content", "bbox", "mask", "mask_content"])
    contents = placed["content"][placed["content"].duplicated(keep=False)]
    frames = [set(rows.tolist()) for rows in contents.groupby(contents).groups.values()]
    return {photo: frame - {photo} for frame in frames for photo in frame}


def as_individual(
    number: int, name: str, species: str, dataset: str, aliases: str, sex: str, notes: str
) -> Individual:
    return Individual(number, name, species, dataset, json.loads(aliases), sex, notes)


def read_study(study: Path) -> tuple[str, pd.DataFrame, Path]:
    """The database's name, the table, and the folder that its paths start from."""
    database = Database(folder := folder_of(study))
    try:
        records = Records(folder, database)
    finally:
        database.close()
    return str(database.path), records.table(), records.root
