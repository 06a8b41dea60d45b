"""What one `add` brings, in the study's own terms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from wildmatch.io.columns import SPELLINGS, find_column, simplified
from wildmatch.io.names import AND
from wildmatch.io.photos import Photos, animals, column, is_guess
from wildmatch.io.regions import parse_box
from wildmatch.io.tables import numbers
from wildmatch.study import name_lookup
from wildmatch.study.store.individuals import BETWEEN_ALIASES, FullName
from wildmatch.study.store.photo_files import Files, RecognisedFile
from wildmatch.study.store.photo_rows import FRAME, GIVEN, MASK_FRAME, Cells
from wildmatch.study.store.station_tables import Key, Setups

SILENT = "@silent"  # A column: the row says nothing about who it shows.
RESTORED = "@restored"  # A column: if the row's frame was called empty, it is no longer.
_OURS = {*GIVEN, "theta", "guess", "confirmed", "alias", "sex", "time", "frame_identity", SILENT}
_OURS = set(map(simplified, _OURS.union(*SPELLINGS.values())))


class Row(NamedTuple):
    path: str
    cells: Cells  # Without the blank ones.
    who: FullName | None  # With no name where the sheet says that it has none.
    is_guess: bool = False
    in_frame: tuple[FullName, ...] = ()  # Some animal in its frame is each of these.

    @property
    def name(self) -> str:
        """If it is confirmed."""
        return self.who.identity if self.who and not self.is_guess else ""


@dataclass
class Batch:
    source: str
    roots: list[Path]
    origin: str = ""  # Tells its sheet from others of that name.
    session: str = ""
    names: str = "auto"  # Or "ours", or "theirs" if another project gave them.
    project: str = ""  # The `origin` of that project's first batch.
    refuses_bare_names: bool = False  # Such as `1`, if it also has `lynx/1` and `cat/1`.
    corrects: bool = True  # Otherwise it only fills in what the study's photos lack.
    rows: list[Row] = field(default_factory=list)
    files: dict[Path, RecognisedFile] = field(default_factory=dict)
    rejected: list[tuple[str, FullName]] = field(default_factory=list)  # By frame.
    details: dict[FullName, dict[str, Any]] = field(default_factory=dict)
    uids: dict[FullName, str] = field(default_factory=dict)  # If they are another study's.
    stations: dict[Key, Setups] = field(default_factory=dict)

    @staticmethod
    def of(photos: Photos, **settings: Any) -> "Batch":
        return Batch(Path(photos.source).resolve().name, [photos.root], **settings)

    def frames_of(self, files: Files, wanted: list[Path], read: bool = True) -> list[str]:
        """Unless it is to `read` them, files are known by their place."""
        new = list(dict.fromkeys(file for file in wanted if file not in self.files))
        found = files.recognise_all(new) if read else list(map(files.by_place, new))
        self.files |= dict(zip(new, found, strict=True))
        return [self.files[file].frame for file in wanted]

    def with_frames(self, files: Files, photos: Photos, read: bool = True) -> Photos:
        """With the frame of each row's file, and of its mask's."""
        found = animals(photos)
        masks = [one.mask for one in found if isinstance(one.mask, Path)]
        frames = self.frames_of(files, [*(one.file for one in found), *masks], read)
        of_masks: dict[Any, str] = dict(zip(masks, frames[len(found) :], strict=True))
        cells = {
            FRAME: frames[: len(found)],
            MASK_FRAME: [of_masks.get(one.mask, "") for one in found],
            "mask": [one.mask if isinstance(one.mask, str) else "" for one in found],
        }
        return with_columns(photos, cells)

    def add_rows(self, photos: Photos) -> None:
        """They must have been through `with_frames`."""
        table, is_silent = photos.table, column(photos, SILENT) != ""
        everyone, shared = name_lookup.full_names_in(table), column(photos, "frame_identity")
        about = zip(table["path"], everyone, is_guess(photos), is_silent, shared, strict=True)
        for cells, (path, who, guessed, silent, names) in zip(_cells(table), about, strict=True):
            others = [] if who.identity else filter(None, names.split(AND))
            in_frame = tuple(who._replace(identity=name) for name in others)
            says_nothing = not who.identity and (silent or guessed or in_frame)
            self.rows.append(Row(path, cells, None if says_nothing else who, guessed, in_frame))
        sexes, aliases = (column(photos, find_column(table, n) or n) for n in ("sex", "alias"))
        for who, sex, cell in dict.fromkeys(zip(everyone, sexes, aliases, strict=True)):
            details = self.details.setdefault(who, {})
            if sex:
                details.setdefault("sex", sex)
            if cell:
                known = details.get("aliases", ())
                details["aliases"] = sorted({*known, *cell.split(BETWEEN_ALIASES)})


def with_columns(photos: Photos, columns: Mapping[str, Any]) -> Photos:
    return replace(photos, table=photos.table.assign(**columns).astype(object))


def as_flags(are_set: pd.Series) -> pd.Series:
    return are_set.map({True: "yes", False: ""})


def _cells(table: pd.DataFrame) -> list[Cells]:
    kept = {name: table[name] for name in table if simplified(name) not in _OURS}
    kept |= {name: table[header] for name in GIVEN if (header := find_column(table, name))}
    place = table.reindex(columns=["bbox", "theta", "mask"], fill_value="")
    kept["bbox"] = place["bbox"].map(lambda cell: cell if parse_box(cell) else "")
    angles = numbers(place["theta"])
    kept["theta"] = angles.map(lambda angle: str(angle) if math.isfinite(angle) else "")
    kept["mask"], ids = place["mask"], table["id"]
    kept["given_id"] = ids.mask(ids.str.replace(r"(#\d+)+$", "", regex=True) == table["path"], "")
    if sex := find_column(table, "sex"):
        kept["given_sex"] = table[sex].mask(table["identity"] != "", "")
    rows = zip(*(cells.tolist() for cells in kept.values()), strict=True)
    return [{name: cell for name, cell in zip(kept, row, strict=True) if cell} for row in rows]
