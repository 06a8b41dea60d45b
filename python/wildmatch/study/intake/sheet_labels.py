"""Which station and which encounter each label in a batch stands for."""

from collections import defaultdict
from datetime import date
from itertools import chain, count
from secrets import token_hex
from typing import Any

from wildmatch.messages import examples, log
from wildmatch.study.intake.batch import Batch, Row
from wildmatch.study.intake.same_photo import Paired
from wildmatch.study.store.photo_rows import FRAME, PROJECT, SERIES, STATION_AS_GIVEN
from wildmatch.study.store.records import Records
from wildmatch.study.store.station_tables import position_of


def keep_stations_apart(batch: Batch, records: Records) -> None:
    """A name means what it meant for these very photos, or else for others of their project."""
    held = [records.rows.by_frame.get(row.cells[FRAME], ()) for row in batch.rows]
    projects = {records.cell(photo, PROJECT) for photos in held for photo in photos}
    if batch.names == "theirs":
        projects = projects - {""} or {batch.origin}
    project = projects.pop() if len(projects) == 1 else ""
    if project and batch.names == "auto":
        batch.names = "theirs"
    own = {
        place: meant
        for place, row in enumerate(batch.rows)
        for photo in held[place]
        if (meant := _meant(records, photo, row.cells.get("station", "")))
    }
    settled = {batch.rows[place].cells["station"]: name for place, name in own.items()}
    names = _of_project(batch, records, project, settled) if project else {}
    for place, row in enumerate(batch.rows):
        given = row.cells.get("station", "")
        if (name := own.get(place) or names.get(given, given)) != given:
            row.cells.update({"station": name, STATION_AS_GIVEN: given})
        row.cells.update({PROJECT: project} if project else {})
    batch.stations = {
        (session, names.get(station, station)): setups
        for (session, station), setups in batch.stations.items()
    }


def _meant(records: Records, photo: int, given: str) -> str:
    listed = records.rows.listed(photo, "station")
    if given in ("", listed, records.cell(photo, "station")):
        return given
    return listed if given == records.cell(photo, STATION_AS_GIVEN) else ""


def _of_project(
    batch: Batch, records: Records, project: str, settled: dict[str, str]
) -> dict[str, str]:
    """A station that has the name and the position of one in the study is that station."""
    names, of_others, tables = {}, set(), records.stations.setups
    for photo, row in records.photos.items():
        if row.get(PROJECT) != project:
            of_others.add(row.get("station"))
        elif listed := records.rows.listed(photo, "station"):
            names[row.get(STATION_AS_GIVEN) or listed] = listed
    spots = {position_of(setups): station for (_, station), setups in tables.items()}
    for (_, given), setups in batch.stations.items():
        if f"{(there := spots.get(position_of(setups), ''))} (".startswith(f"{given} ("):
            names.setdefault(given, there)
    names |= settled
    theirs = {row.cells.get("station", "") for row in batch.rows} | {k[1] for k in batch.stations}
    taken, marked = of_others | {station for _, station in tables}, {}
    for given in sorted(theirs & taken - names.keys() - {""}):
        first = f"{given} ({batch.source})"
        trials = chain([first], (f"{first} {number}" for number in count(2)))
        marked[given] = next(name for name in trials if name not in of_others)
    if marked:
        log.info(
            f"Its stations that have the names of others here became: {examples(marked.values())}"
        )
    return names | marked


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
