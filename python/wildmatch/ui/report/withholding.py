"""A report is passed on to others, so it has no picture from a frame that may show a person."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import FeatureStore
from wildmatch.io.images import Animal
from wildmatch.io.paths import Locator
from wildmatch.io.people import may_show_people
from wildmatch.io.tables import read_table
from wildmatch.ui.report.pictures import Pictures


class PicturesWithoutPeople(Pictures):
    def __init__(self, run: Path, record: Mapping[str, Any]) -> None:
        super().__init__(run)
        self.withheld = _files_with_people(run, record)

    def of_views(
        self, store: FeatureStore, photos: FeatureSet, rows: Iterable[int]
    ) -> dict[int, str]:
        is_free = [one.animal.file not in self.withheld for one in photos.subjects]
        return super().of_views(store, photos.take(np.flatnonzero(is_free)), rows)

    def outlined(
        self, animals: dict[int, Animal], threads: int, in_frame: bool = False
    ) -> dict[int, str]:
        free = {row: one for row, one in animals.items() if one.file not in self.withheld}
        return super().outlined(free, threads, in_frame)


def _files_with_people(run: Path, record: Mapping[str, Any]) -> set[Path]:
    tables = [(f"{side}-photos.csv", side) for side in record["tables"]]
    files = set()
    for name, side in [*tables, ("empty.csv", "query"), ("skipped.csv", "query")]:
        if (run / name).is_file() and side in record["roots"]:
            table, root = read_table(run / name, ["path"]), Path(record["roots"][side])
            paths, locator = table["path"][may_show_people(table)], Locator(root)
            files |= {locator.find(path) or root / path for path in paths}
    return files
