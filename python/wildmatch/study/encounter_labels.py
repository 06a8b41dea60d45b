"""Which encounter each label in a batch stands for."""

from collections import defaultdict
from datetime import date
from secrets import token_hex
from typing import Any

from wildmatch.data.study.photo_rows import SERIES
from wildmatch.data.study.records import Records
from wildmatch.study.batch import Row
from wildmatch.study.pairing import Paired


def tell_encounters_apart(records: Records, paired: Paired) -> None:
    """Each card and each station numbers its encounters anew."""
    labelled: dict[tuple[str, ...], list[tuple[Row, list[int]]]] = defaultdict(list)
    for row, photos in paired:
        if "encounter" in row.cells and SERIES not in row.cells:
            key = (row.cells.get(name, "") for name in ("encounter", "station", "session"))
            labelled[tuple(key)].append((row, photos))
    keys = records.rows.encounter_keys if labelled and any(photos for _, photos in paired) else {}
    for (label, station, _), members in labelled.items():
        for visit in _visits(members) if station else [members]:
            held = (
                keys[one]
                for _, photos in visit
                for one in photos
                if one in keys and label in (keys[one][0], records.cell(one, "encounter"))
            )
            own, series = next(held, (label, token_hex(6)))
            for row, _ in visit:
                row.cells.update({"encounter": own, SERIES: series})


def _visits(members: Paired) -> list[Paired]:
    """Apart where more than a night lies between them."""
    visits: list[Any] = []
    last = ""
    for member in sorted(members, key=lambda one: one[0].cells.get("date", "")):
        day = member[0].cells.get("date", "")[:10]
        if not visits or (last and (date.fromisoformat(day) - date.fromisoformat(last)).days > 1):
            visits.append([])
        visits[-1].append(member)
        last = day
    return visits
