"""Entering a batch of photos in a study. Those that it holds already only have blanks filled in."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.catalogue import roll
from wildmatch.data.columns import SPELLINGS, find_column, simplified
from wildmatch.data.loading import with_ids
from wildmatch.data.names import warn_of_letter_case, with_a_row_per_name
from wildmatch.data.photos import Photos, animals, column, is_guess
from wildmatch.data.regions import Box, parse_box
from wildmatch.data.study.catalogue import BETWEEN_ALIASES
from wildmatch.data.study.database import Database
from wildmatch.data.study.records import GIVEN, Records
from wildmatch.data.tables import numbers
from wildmatch.messages import counted, examples, log
from wildmatch.study import whereabouts
from wildmatch.study.logbook import Logbook

CONTENT, MASK_CONTENT = "_content", "_mask_content"
_Place = tuple[Box | None, str]  # An animal's box, and its mask or the content of that.
_SAME_BOX = 0.6  # Their intersection over their union.
_OURS = {*GIVEN, "theta", "guess", "confirmed", "alias", "sex", "time", CONTENT, MASK_CONTENT}
_OURS = set(map(simplified, _OURS.union(*SPELLINGS.values())))


@dataclass
class Batch:
    source: str
    session: str
    roots: list[Path]
    rejected: list[tuple[str, str]]  # A file's content, and a name that it does not show.
    files: dict[str, Path] = field(default_factory=dict)  # By content.
    searched: list[str] = field(default_factory=list)  # The contents of frames and clips.

    def hashed(self, photos: Photos) -> Photos:
        """With the content of each row's file, and of its mask's."""
        found = animals(photos)
        masks = [one.mask for one in found if isinstance(one.mask, Path)]
        files = [*(one.file for one in found), *masks]
        content: dict[Any, str] = dict(zip(files, whereabouts.contents_of(files), strict=True))
        self.files = {one: file for file, one in reversed(content.items())} | self.files
        cells = {
            CONTENT: [content[one.file] for one in found],
            MASK_CONTENT: [content.get(one.mask, "") for one in found],
            "mask": column(photos, "mask").where([one.mask is not None for one in found], ""),
        }
        return replace(photos, table=photos.table.assign(**cells).astype(object))


def with_guesses_apart(photos: Photos) -> Photos:
    """And with a row for each name of a frame that has several and no boxes."""
    is_placed = (column(photos, "bbox") != "") | (column(photos, "mask") != "")
    if (is_shared := (column(photos, "frame_identity") != "") & ~is_placed).any():
        apart = [photos.table[~is_shared], with_a_row_per_name(photos.table[is_shared])]
        photos = replace(photos, table=with_ids(pd.concat(apart, ignore_index=True)))
    names, guessed = photos.table["identity"], is_guess(photos)
    table = photos.table.assign(identity=names.mask(guessed, ""), guess=names.where(guessed, ""))
    return replace(photos, table=table)


def held_as(records: Records, photos: Photos, files: dict[str, Path]) -> pd.Series:
    """Per row: the study's photo that it is; 0 if it is new; -1 for a frame of several or none."""
    held: dict[str, list[tuple[int, _Place]]] = defaultdict(list)
    stored = records.photos
    for photo, content, place in zip(
        stored.index, stored["content"], _places(stored, "mask_content"), strict=True
    ):
        held[content].append((photo, place))
    table, ids = photos.table, []
    is_shared = table["path"].duplicated(keep=False)
    for content, place, shared in zip(
        table[CONTENT], _places(table, MASK_CONTENT), is_shared, strict=True
    ):
        alike = held.get(content) or held.get(whereabouts.unseen(files[content]), [])
        if not any(place):
            is_known = alike or content in records.searched
            ids.append(alike[0][0] if len(alike) == 1 else -bool(is_known))
        elif len(alike) == 1 and not shared and not (place[0] and alike[0][1][0]):
            ids.append(alike[0][0])
        else:
            ids.append(next((photo for photo, other in alike if _is_same(place, other)), 0))
    return pd.Series(ids, table.index, int)


def _places(table: pd.DataFrame, mask_content: str) -> list[_Place]:
    cells = table.reindex(columns=["bbox", "mask", mask_content], fill_value="").to_numpy()
    return [(parse_box(box), content or mask) for box, mask, content in cells]


def _is_same(one: _Place, other: _Place) -> bool:
    return _overlap(one[0], other[0]) > _SAME_BOX if one[0] and other[0] else one == other


def _overlap(one: Box, other: Box) -> float:
    width, height = (max(0, min(one[n + 2], other[n + 2]) - max(one[n], other[n])) for n in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other))
    return width * height / (areas - width * height)


def enter(
    book: Logbook, batch: Batch, new: Photos, pools: pd.Series, again: pd.DataFrame
) -> dict[str, int]:
    """`again` has the rows that the study holds, by its numbers. Returns counts of what changed."""
    with book._writing() as records:
        database, catalogue, decision = (
            book._database,
            records.catalogue,
            len(records.decisions) + 1,
        )
        fresh = new.table[
            ~new.table.filter(
                [CONTENT, "bbox", "mask", "identity", "guess", "date", "station"]
            ).duplicated()
        ]
        first = database.next_id("photos")
        ids = pd.Series(range(first, first + len(fresh)), fresh.index, int)
        rows = _rows(records, fresh, batch.session, decision)
        rows["pool"] = ids.groupby(pools[fresh.index]).transform("min")
        database.put("photos", rows.set_axis(ids).astype(object).itertuples(name=None))
        database.put("searched", [(decision, content) for content in batch.searched])
        moved = _note_files(database, records, batch, fresh, again)
        filled = _fill_blanks(database, records, again, batch.session)

        _warn_of_other_names(records, again)
        untouched = again[~again.index.isin(list(catalogue.touched))]
        named = pd.concat([fresh.set_axis(ids), untouched]).fillna("")
        names = _individuals(book, records, named[named["identity"] != ""], batch.source)
        rejected = [
            pair for pair in batch.rejected if pair[1] not in catalogue.rejected.get(pair[0], ())
        ]
        if len(fresh) or batch.searched or names or rejected:
            about = {"source": batch.source, "session": batch.session, "count": len(fresh)}
            book._record("add", **about, names=names, rejected=rejected)
        if len(fresh) or names or moved or filled:
            database.set("unmatched", True)
        book._read = None
    confirmed = sum(map(len, names.values()))
    return {"photos": len(fresh), "confirmed": confirmed, "moved": moved, "completed": filled}


def _rows(records: Records, table: pd.DataFrame, session: str, decision: int) -> pd.DataFrame:
    """The columns of the table `photos`, up to `pool`."""
    given = _given(table, session)
    # Encounters are often numbered anew each season.
    is_taken = given["encounter"].isin(set(records.photos["encounter"]) - {""})
    given["encounter"] = given["encounter"].mask(
        is_taken, given["encounter"] + f" ({session or decision})"
    )
    cells = table.reindex(columns=["bbox", "theta", "mask", "guess"], fill_value="")
    others = table[[name for name in table if simplified(name) not in _OURS]]
    others = others.assign(
        given_id=table["id"].mask(
            table["id"].str.replace(r"(#\d+)+$", "", regex=True) == table["path"], ""
        )
    )
    if sex := find_column(table, "sex"):
        others["given_sex"] = table[sex].mask(table["identity"] != "", "")
    columns = {
        "added_by": decision,
        "content": table[CONTENT],
        "bbox": cells["bbox"].map(lambda cell: cell if parse_box(cell) else ""),
        "theta": numbers(cells["theta"]).map(
            lambda angle: str(angle) if math.isfinite(angle) else ""
        ),
        "mask": cells["mask"].mask(table[MASK_CONTENT] != "", ""),
        "mask_content": table[MASK_CONTENT],
        **given,
        "guess": cells["guess"],
        "other_columns": [
            json.dumps({name: cell for name, cell in row.items() if cell})
            for row in others.to_dict("records")
        ],
    }
    return pd.DataFrame(columns, table.index)


def _given(table: pd.DataFrame, session: str) -> pd.DataFrame:
    given = pd.DataFrame(
        {name: table.get(find_column(table, name), "") for name in GIVEN}, table.index, dtype=object
    )
    return given.assign(session=session) if session else given


def _note_files(
    database: Database, records: Records, batch: Batch, fresh: pd.DataFrame, again: pd.DataFrame
) -> int:
    """Returns how many of the study's files were found in a new place."""
    for photo, content in again[CONTENT].items():
        if records.photos["content"][photo] != content:  # It was missing when it was added.
            database.execute("UPDATE photos SET content = ? WHERE id = ?", content, photo)
    used = {*fresh[CONTENT], *fresh[MASK_CONTENT], *again[CONTENT]}
    placed = {
        content: file
        for content, file in batch.files.items()
        if (
            content in used
            if content not in records.paths
            else not content.startswith(whereabouts.UNSEEN)
            and not whereabouts.is_in_place(records, content)
        )
    }
    whereabouts.note_places(database, placed, batch.roots)
    return len(placed.keys() - {*fresh[CONTENT], *fresh[MASK_CONTENT]})


def _fill_blanks(database: Database, records: Records, again: pd.DataFrame, session: str) -> int:
    given = _given(again, session)
    fills = (records.photos.loc[again.index, GIVEN] == "") & (given != "")
    for name in GIVEN:
        for photo, cell in given[name][fills[name]].items():
            database.execute(f"UPDATE photos SET {name} = ? WHERE id = ?", cell, photo)
    return int(fills.any(axis=1).sum())


def _warn_of_other_names(records: Records, again: pd.DataFrame) -> None:
    paths = [
        path
        for photo, path, name in again[["path", "identity"]].itertuples()
        if name
        and (one := records.catalogue.owner.get(photo))
        and name not in (one.name, *one.aliases)
    ]
    if paths:
        log.warning(
            f"The study has another name for {counted(len(paths), 'photo')}, and keeps it: "
            f"{examples(paths)}. To change it, move the photo in the app."
        )


def _individuals(
    book: Logbook, records: Records, named: pd.DataFrame, source: str
) -> dict[str, list[int]]:
    """The photos of each, by its number. Those that are new are entered."""
    known = {
        roll.Individual(one.dataset, one.species, one.name): one
        for one in records.catalogue.individuals
    }
    table = pd.DataFrame(list(known), columns=roll.Individual._fields, dtype=object)
    register = roll.Roll(
        table.assign(alias=[BETWEEN_ALIASES.join(one.aliases) for one in known.values()])
    )
    warn_of_letter_case(named["identity"].unique(), source, register.names)
    aliases, sexes = (
        named.get(find_column(named, name), named["identity"].str[:0]) for name in ("alias", "sex")
    )
    each: dict[roll.Individual, list[int]] = defaultdict(list)
    for photo, one in zip(named.index.tolist(), roll.individuals_in(named), strict=True):
        each[one].append(photo)
    names: dict[str, list[int]] = defaultdict(list)
    for one, photos in each.items():
        if len(meant := register.meant_by(one.identity, one)) == 1:
            number = known[meant[0]].id
        else:
            formers = {name for cell in aliases[photos] for name in cell.split(BETWEEN_ALIASES)}
            sex = next(filter(None, sexes[photos]), "")
            number = book._enter(
                one.identity, one.species, one.dataset, sorted(formers - {""}), sex
            )
        names[str(number)] += photos
    return dict(names)
