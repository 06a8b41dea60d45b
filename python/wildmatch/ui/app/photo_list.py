"""Every photo and empty frame, to look through and to correct many at once."""

from typing import Any, Literal

from natsort import natsorted
from pydantic import BaseModel, NonNegativeInt

from wildmatch.io.people import MAYBE, PEOPLE, UNCHECKED
from wildmatch.study.identity_decisions import numbers_of
from wildmatch.study.store.photo_rows import EMPTY, Cells
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.ui.app.review_screens import picture_of

_PAGE = 48
_SHOWN = "date", "station", "session", "species", "clock"
_KINDS = {
    "photos": lambda row: not row.get(EMPTY),
    "empty": lambda row: row.get(EMPTY),
    "undated": lambda row: not row.get("date") or row.get("clock"),
    "people": lambda row: row.get(PEOPLE) in (MAYBE, UNCHECKED),
}


class Wanted(BaseModel):
    """A station or session of None is any, and one of "" is none."""

    kind: Literal["", "photos", "empty", "undated", "people"] = ""
    station: str | None = None
    session: str | None = None
    since: str = ""
    until: str = ""
    path: str = ""
    page: NonNegativeInt = 0


def fitting(records: Records, wanted: Wanted) -> list[int]:
    """By station, and then in order of time."""
    rows: list[tuple[int, Cells]] = list(records.rows.cells.items())
    for name, value in (("station", wanted.station), ("session", wanted.session)):
        if value is not None:
            rows = [one for one in rows if one[1].get(name, "") == value]
    if wanted.kind:
        rows = [one for one in rows if _KINDS[wanted.kind](one[1])]
    if wanted.since or wanted.until:
        first, last = wanted.since or "0", wanted.until or "9"
        rows = [one for one in rows if first <= one[1].get("date", "")[:10] <= last]
    if part := wanted.path.strip().replace("\\", "/").casefold():
        rows = [one for one in rows if part in records.path_of(one[0]).casefold()]
    order = sorted((row.get("station", ""), row.get("date", ""), photo) for photo, row in rows)
    return [photo for _, _, photo in order]


def screen(records: Records, wanted: Wanted) -> dict[str, Any]:
    found, cells = fitting(records, wanted), records.rows.cells
    pages = max(1, -(-len(found) // _PAGE))
    page = min(wanted.page, pages - 1)
    choices = {
        f"{name}s": natsorted({row.get(name, "") for row in cells.values()})
        for name in ("station", "session")
    }
    cards = [card_of(records, photo) for photo in found[page * _PAGE :][:_PAGE]]
    return choices | {"count": len(found), "page": page, "pages": pages, "photos": cards}


def card_of(records: Records, photo: int) -> dict[str, Any]:
    row, one = records.rows.cells[photo], records.catalogue.owner.get(photo)
    return (
        picture_of(records, photo)
        | {name: row.get(name, "") for name in _SHOWN}
        | {"path": records.path_of(photo), "name": one.name if one else ""}
        | {"isUnusable": photo in records.catalogue.unusable}
        | {"isEmpty": bool(row.get(EMPTY)), "mayShowPeople": _KINDS["people"](row)}
    )


def set_unusable(study: Study, photos: list[int]) -> int:
    """The empty frames among them stay as they are."""
    with study.writing() as records:
        return study.discard([one for one in photos if one not in records.rows.empty] or photos)


def set_people(study: Study, photos: list[int], shown: bool) -> int:
    """A frame that may show a person is kept out of reports and exports."""
    with study.writing() as records:
        chosen = numbers_of(records, photos, records.rows.cells)
        changes = {photo: {PEOPLE: MAYBE if shown else "no"} for photo in chosen}
        return study.record("correct", **records.correction(changes))
