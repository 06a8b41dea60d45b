"""The stations that go with some photos."""

from os import PathLike
from pathlib import Path

from wildmatch.io.photos import Photos, column
from wildmatch.io.stations import Stations, read_stations
from wildmatch.study.store.database import is_study
from wildmatch.study.store.migration import reading_study


def stations_of(photos: Photos, given: str | PathLike[str] | None) -> Stations | None:
    """The given table, or else that of the study that the photos are from."""
    if given is not None:
        return read_stations(given)
    if not is_study(Path(photos.source)):
        return None
    with reading_study(Path(photos.source)) as study:
        return study.stations_for(set(column(photos, "session")))
