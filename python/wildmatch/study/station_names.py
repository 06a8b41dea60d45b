"""Which station each name in a batch stands for. Two projects often have an `S1` each."""

from collections import defaultdict

from wildmatch.data.study.photo_rows import FRAME, STATION_AS_GIVEN
from wildmatch.data.study.records import Records
from wildmatch.data.study.station_tables import position_of
from wildmatch.messages import examples, log
from wildmatch.study.batch import Batch


def keep_stations_apart(batch: Batch, records: Records) -> None:
    """A name means what it meant for these very photos. Another project's is otherwise marked."""
    meant, own = defaultdict[str, set[str]](set), {}
    for place, row in enumerate(batch.rows):
        given = row.cells.get("station", "")
        for photo in records.rows.by_frame.get(row.cells[FRAME], ()) if given else ():
            listed = records.rows.listed(photo, "station")
            if given in (listed, records.cell(photo, "station")):
                meant[given].add(given)
            elif given == records.cell(photo, STATION_AS_GIVEN):
                meant[given].add(listed)
                own[place] = listed
    names = {given: min(stored) for given, stored in meant.items() if len(stored) == 1}
    if batch.names == "theirs":
        names |= _marked(batch, records, set(meant))
    for place, row in enumerate(batch.rows):
        given = row.cells.get("station", "")
        if (name := own.get(place) or names.get(given, given)) != given:
            row.cells.update({"station": name, STATION_AS_GIVEN: given})
    batch.stations = {
        (session, names.get(station, station)): setups
        for (session, station), setups in batch.stations.items()
    }


def _marked(batch: Batch, records: Records, settled: set[str]) -> dict[str, str]:
    """One that has the name and the position of one of ours is that station."""
    tables = records.stations.setups
    ours = {row.get("station", "") for row in records.photos.values()} | {key[1] for key in tables}
    spots = {(key[1], position_of(setups)) for key, setups in tables.items()}
    shared = {
        key[1] for key, rows in batch.stations.items() if (key[1], position_of(rows)) in spots
    }
    theirs = {row.cells.get("station", "") for row in batch.rows} | {k[1] for k in batch.stations}
    marked = {
        name: f"{name} ({batch.source})" for name in sorted(theirs & ours - shared - settled - {""})
    }
    if marked:
        log.info(
            f"Its stations that have the names of others here became: {examples(marked.values())}"
        )
    return marked
