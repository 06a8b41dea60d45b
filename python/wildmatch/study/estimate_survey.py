"""`wildmatch.estimate`: a density for each session of a study or a table."""

from contextlib import closing
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.loading import Data
from wildmatch.io.photos import flank_in
from wildmatch.io.station_columns import StationColumns
from wildmatch.io.stations import StationTable
from wildmatch.messages import log
from wildmatch.population.capture_tables import dated_by_occasion, load_captures
from wildmatch.population.captures import Records
from wildmatch.population.density import SHAPES
from wildmatch.population.estimates import estimate_session
from wildmatch.population.habitat import habitat_of
from wildmatch.population.sessions import Window
from wildmatch.population.survey import Survey, plan_survey, require_one_species
from wildmatch.storage import check_output, write_json
from wildmatch.study.store.database import is_study
from wildmatch.study.study import Study
from wildmatch.study.survey_stations import stations_of
from wildmatch.version import __version__

FILE, _KIND = "estimate.json", "wildmatch estimate"


def estimate(
    data: Data,
    out: str | PathLike[str] | None = None,
    *,
    stations: StationTable | None = None,
    station_columns: StationColumns | None = None,
    habitat: str | PathLike[str] | pd.DataFrame | None = None,
    occasion: str | timedelta = "7d",
    detection: str = "auto",
    start: str | date | None = None,
    end: str | date | None = None,
    sessions: str | None = None,
    draws: int = 100,
    seed: int = 0,
    force: bool = False,
) -> dict[str, Any]:
    """Fit spatial capture-recapture, or a closed population if the stations have no positions.

    A table's confirmed names are taken as certain. For a study, so many `draws` of its catalogue
    are pooled. Returns what it writes to estimate.json in the folder `out`: `sessions`, each with
    `density`, `low` and `high` per 100 km², or with an `abundance`, or with a `refusal`.
    """
    if out is not None:
        check_output(Path(out, FILE), _KIND.encode(), force)
    found, _ = Estimation(
        data,
        stations=stations,
        station_columns=station_columns,
        habitat=habitat,
        occasion=occasion,
        detection=detection,
        start=start,
        end=end,
        sessions=sessions,
        draws=draws,
        seed=seed,
    ).run()
    if out is not None:
        write_json(Path(out, FILE), found)
    return found


class Estimation:
    """Making one checks the options. Running it shows whether the photos form a survey."""

    def __init__(
        self,
        data: Data,
        *,
        stations: StationTable | None = None,
        station_columns: StationColumns | None = None,
        habitat: str | PathLike[str] | pd.DataFrame | None = None,
        occasion: str | timedelta = "7d",
        detection: str = "auto",
        start: str | date | None = None,
        end: str | date | None = None,
        sessions: str | None = None,
        draws: int = 100,
        seed: int = 0,
    ) -> None:
        if detection not in ("auto", *SHAPES):
            choices = " or ".join(SHAPES)
            raise InputError(f"There is no detection {detection!r}. Use auto, {choices}.")
        require_whole_number("draws", draws, 10)
        require_whole_number("seed", seed, 0)
        self._data, self._detection, self._sessions = data, detection, sessions
        self._draws, self._seed = draws, seed
        self.photos = photos = load_captures(data)
        self._stations = places = stations_of(photos, stations, station_columns)
        self._window = Window.of(occasion, start, end, photos.day_first)
        self._habitat = habitat_of(habitat, places)

    def run(self) -> tuple[dict[str, Any], Survey]:
        stations, window = self._stations, self._window
        records = Records(dated_by_occasion(self.photos, stations, window))
        if is_kept := is_study(Path(self.photos.source)):
            animals = _of_rows(records, self._plausible_catalogues())
            records.keep((animals >= 0).any(axis=1), "that count for no animal", "Review them.")
        else:
            animals = _confirmed_names(records)
        require_one_species(records)
        by_heading = records.cells("flank").map(flank_in)  # As `detect` saw the animal cross.
        records.rows["flank"] = records.rows["flank"].where(
            records.cells("viewpoint") != "", by_heading
        )
        survey = plan_survey(records, stations, window, self._sessions, is_spatial=bool(stations))
        for account in (records.photos.account, stations and stations.account):
            for line in account.lines() if account and not is_kept else ():
                log.info(line)
        catalogues = animals.loc[survey.rows.index].to_numpy().T
        sessions = [
            estimate_session(survey, session, catalogues, self._habitat, self._detection)
            for session in survey.sessions
        ]
        about = {"kind": _KIND, "format": 1, "version": __version__, "seed": self._seed}
        return about | {"has_habitat": bool(self._habitat), "sessions": sessions}, survey

    def _plausible_catalogues(self) -> pd.DataFrame:
        with closing(Study(Path(self.photos.source))) as study:
            return study.plausible_catalogues(self._draws, self._seed)


def _confirmed_names(records: Records) -> pd.DataFrame:
    records.photos.account.require("name")
    records.keep(records.rows["identity"] != "", "with no identity", "Add --column identity=NAME.")
    cure = "Review them, or add the table to a study, which allows for that doubt."
    records.keep(~records.rows["is_guess"], "whose names nobody has confirmed", cure)
    return pd.DataFrame(pd.factorize(records.rows["identity"])[0], records.rows.index)


def _of_rows(records: Records, catalogues: pd.DataFrame) -> pd.DataFrame:
    """Where a sheet named a frame's animals, each goes with a photo of that name, if any."""
    rows, ids = records.rows, records.cells("id")
    is_in_frame = records.cells("frame_identity") != ""
    namesakes = ids[~is_in_frame].groupby(rows["identity"]).first()
    ids = ids.mask(is_in_frame, rows["identity"].map(namesakes))
    animals = catalogues.rename(index=str).reindex(ids, fill_value=-1).set_axis(rows.index)
    alone = rows["identity"][ids.isna()]
    animals.loc[alone.index] = 1 + animals.max(axis=None) + pd.factorize(alone)[0][:, None]
    return animals
