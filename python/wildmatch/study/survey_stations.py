"""The stations that go with some photos."""

from pathlib import Path

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, column
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.stations import Stations, StationTable, read_stations
from wildmatch.study.store.database import is_study
from wildmatch.study.store.migration import reading_study


def stations_of(
    photos: Photos,
    given: StationTable | None,
    columns: StationColumns | None = None,
    needs_effort: bool = True,
) -> Stations | None:
    """The given table, or else that of the study that the photos are from."""
    if given is not None and not (isinstance(given, list) and not given):
        return read_stations(
            given,
            columns,
            photos.day_first,
            time_zone=photos.time_zone,
            year_first=photos.year_first,
            needs_effort=needs_effort,
        )
    if columns:
        raise InputError("--station-column is for the table of --stations. Give that too.")
    if not is_study(Path(photos.source)):
        return None
    with reading_study(Path(photos.source)) as study:
        return study.stations_for(set(column(photos, "session")))
