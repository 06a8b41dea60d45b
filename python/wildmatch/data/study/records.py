"""All that a study's database holds, in memory."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import pandas as pd

from wildmatch.data.photos import Photos
from wildmatch.data.study.catalogue import BETWEEN_ALIASES, Catalogue, Decision, Individual
from wildmatch.data.study.database import DATABASE, Database, folder_of

GIVEN = ["session", "station", "encounter", "date", "viewpoint", "species", "dataset"]
_SAMPLE = 20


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
        self.catalogue = self.replayed(self.decisions)
        self.photos = self._every_photo[~self._every_photo["added_by"].isin(self.catalogue.undone)]

    def replayed(self, decisions: list[Decision]) -> Catalogue:
        return Catalogue((as_individual(*row) for row in self.entered), decisions)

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
        columns = ["content", "bbox", "mask", "mask_content", "viewpoint"]
        each = [
            (
                self.paths[content],
                str(photo),
                catalogue.boxes.get(photo, box),
                # A mask belongs to the box that it was made in.
                "" if photo in catalogue.boxes else mask or self.paths.get(mask_content, ""),
                catalogue.flanks.get(photo, viewpoint),
            )
            for photo, content, box, mask, mask_content, viewpoint in stored[columns].itertuples()
        ]
        rows = pd.DataFrame(each, stored.index, ["path", "id", "bbox", "mask", "viewpoint"], object)
        return rows.join(stored[[name for name in GIVEN if name not in rows]])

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
