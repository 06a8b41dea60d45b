"""Photos and decisions, as every screen shows them."""

from collections.abc import Iterable
from typing import Any
from zlib import crc32

from wildmatch.data.study.log import Decision
from wildmatch.data.study.records import Records
from wildmatch.study.telling import in_words

Card = dict[str, Any]
_SHOWN = ["date", "station", "session", "encounter"]


def picture_of(records: Records, photo: int) -> Card:
    """`version` changes with the box, so that a browser may keep each picture."""
    return {"id": photo, "version": crc32(records.cell(photo, "bbox").encode())}


def cards_of(records: Records, photos: Iterable[int]) -> list[Card]:
    return [
        picture_of(records, photo)
        | {name: records.cell(photo, name) for name in _SHOWN}
        | {"path": records.path_of(photo), "flank": records.flank_of(photo)}
        | {"place": records.place_of(photo)}
        for photo in photos
    ]


def lines_of(records: Records, decisions: Iterable[Decision]) -> list[Card]:
    """`undoneBy` is the decision to undo in order to restore one."""
    undos = {
        number: one.id
        for one in records.log.decisions
        if one.action == "undo" and one.id not in records.log.undone
        for number in one.details["decisions"]
    }
    return [
        {
            "id": one.id,
            "time": one.time,
            "who": one.who,
            "action": one.action,
            "text": in_words(records, one),
            "undoneBy": undos.get(one.id),
            "isUndone": one.id in records.log.undone,
            "photos": [
                picture_of(records, photo)
                for photo in (*one.details.get("photos", ())[:1], one.details.get("other"))
                if photo in records.photos and one.action != "add"
            ],
        }
        for one in decisions
        if one.who
    ]
