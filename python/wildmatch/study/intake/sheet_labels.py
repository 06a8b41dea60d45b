"""Which project a batch is of, and which station and encounter each of its labels stands for."""

from collections import defaultdict
from datetime import date
from secrets import token_hex
from typing import Any

from wildmatch.messages import examples, log
from wildmatch.study.intake.batch import Batch, Row
from wildmatch.study.intake.pair_rows import Paired
from wildmatch.study.name_lookup import marked_names
from wildmatch.study.store.photo_rows import FRAME, PROJECT, SERIES, STATION_AS_GIVEN
from wildmatch.study.store.records import Records
from wildmatch.study.store.station_tables import position_of


def assign_project(batch: Batch, records: Records) -> None:
    """A sheet that lists photos of one other project is that project's, with all its names."""
    frames = (records.rows.by_frame.get(row.cells[FRAME], ()) for row in batch.rows)
    projects = {records.cell(photo, PROJECT) for photos in frames for photo in photos}
    if batch.names == "theirs":
        projects = projects - {""} or {batch.origin}
    if len(projects) == 1 and (project := projects.pop()):
        batch.project = project
        batch.names = "theirs" if batch.names == "auto" else batch.names
        for row in batch.rows:
            row.cells[PROJECT] = project


def keep_stations_apart(batch: Batch, records: Records) -> None:
    """A name means what it meant for these very photos, or else for others of their project."""
    own = {
        place: meant
        for place, row in enumerate(batch.rows)
        for photo in records.rows.by_frame.get(row.cells[FRAME], ())
        if (meant := _station_meant(records, photo, row.cells.get("station", "")))
    }
    settled = {batch.rows[place].cells["station"]: name for place, name in own.items()}
    names = _stations_of_project(batch, records, settled) if batch.project else {}
    for place, row in enumerate(batch.rows):
        given = row.cells.get("station", "")
        if (name := own.get(place) or names.get(given, given)) != given:
            row.cells.update({"station": name, STATION_AS_GIVEN: given})
    batch.stations = {
        (session, names.get(station, station)): setups
        for (session, station), setups in batch.stations.items()
    }


def _station_meant(records: Records, photo: int, given: str) -> str:
    listed = records.rows.listed(photo, "station")
    if given in ("", listed, records.cell(photo, "station")):
        return given
    return listed if given == records.cell(photo, STATION_AS_GIVEN) else ""


def _stations_of_project(batch: Batch, records: Records, settled: dict[str, str]) -> dict[str, str]:
    """A station that has the name and the position of one in the study is that station."""
    names, of_others, tables = {}, set(), records.stations.setups
    for photo, row in records.photos.items():
        if row.get(PROJECT) != batch.project:
            of_others.add(row.get("station"))
        elif listed := records.rows.listed(photo, "station"):
            names[row.get(STATION_AS_GIVEN) or listed] = listed
    spots = {position_of(setups): station for (_, station), setups in tables.items()}
    for (_, given), setups in batch.stations.items():
        there = spots.get(position_of(setups), "")
        if there == given or there.startswith(f"{given} ("):
            names.setdefault(given, there)
    names |= settled
    theirs = {row.cells.get("station", "") for row in batch.rows} | {k[1] for k in batch.stations}
    taken, marked = of_others | {station for _, station in tables}, {}
    for given in sorted(theirs & taken - names.keys() - {""}):
        trials = marked_names(given, batch.source)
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
