"""A run, with what people decided about it, as decisions in a study's log."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.catalogue import roll
from wildmatch.catalogue.answers import answers_of
from wildmatch.catalogue.decisions import DECISIONS, REJECT
from wildmatch.data.names import KINDS
from wildmatch.data.photos import Photos
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.openset.constraints import YES
from wildmatch.openset.result import IdentifyResult, matches_of
from wildmatch.runs.result import MatchResult
from wildmatch.study.batch import Batch
from wildmatch.study.deciding import Deciding
from wildmatch.study.pairing import pair_up

STUDY = "study"  # In a run that was opened in the app.


class Reviewed(NamedTuple):
    queries: Photos  # Each with its guess, or with the name that a person `confirmed`.
    rejected: list[tuple[str, roll.Individual]]  # By path.
    verbs: pd.Series  # By place: the decision on each, or "".


def reviewed(
    result: IdentifyResult | MatchResult, run: Path, files: Sequence[Path], gallery: Photos
) -> Reviewed:
    queries = matches_of(result)._photos["query"]
    table = queries.table.assign(identity="", confirmed="no")
    answers, verbs = answers_of(result, run, files, roll.Roll.of(gallery.table))
    roll.put(table, table.index, answers)
    rows = zip(table["path"], answers, verbs, strict=True)
    rejected = [(path, who) for path, who, verb in rows if verb == REJECT and who.identity]
    table["identity"] = table["identity"].mask(verbs.to_numpy() == REJECT, "")
    table["confirmed"] = table["confirmed"].mask(~verbs.isin(["", REJECT]).to_numpy(), "yes")
    return Reviewed(replace(queries, table=table), rejected, verbs)


def has_names(result: IdentifyResult | MatchResult, run: Path) -> bool:
    return isinstance(result, IdentifyResult) or (run / DECISIONS).exists()


def batch_by_place(records: Records, photos: Photos, corrects: bool = False) -> Batch:
    """Only who each row shows. No file is read."""
    batch = Batch.of(photos, names="ours", corrects=corrects)
    table = photos.table.filter(
        [*KINDS, "path", "id", "identity", "confirmed", "alias", "bbox", "mask"]
    )
    batch.take(batch.keyed(records.files, replace(photos, table=table), read=False))
    return batch


def record_answers(book: Deciding, result: IdentifyResult | MatchResult) -> None:
    """Those that `identify` was given. The review came after them, and holds where they differ."""
    if not (isinstance(result, IdentifyResult) and result._said):
        return
    with book._writing() as records:
        sides = (batch_by_place(records, side).rows for side in (result.queries, result.gallery))
        photos = [next(iter(own), 0) for rows in sides for own in pair_up(records, rows)]
        for first, second, same in sorted(result._said, key=lambda said: said[2] == YES):
            photo, other = photos[first], photos[second]
            photo, other = (photo, other) if photo in records.groups else (other, photo)
            if photo in records.groups and other in records.photos:
                with suppress(InputError):
                    _record_answer(book, records, photo, other, same)


def _record_answer(book: Deciding, records: Records, photo: int, other: int, same: str) -> None:
    group, catalogue = records.groups[photo], records.catalogue
    named = catalogue.owner.get(other)
    is_settled = other in group or other in (
        *catalogue.different.get(photo, ()),
        *catalogue.unsure.get(photo, ()),
    )
    if not (is_settled or (named and any(records.rules_out(one, named) for one in group))):
        book.answer(group, other, same)
