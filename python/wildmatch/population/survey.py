"""Who was seen where and when, and when the cameras worked. Exports and estimates start here."""

from dataclasses import dataclass

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.local_times import in_local_time
from wildmatch.io.stations import Stations
from wildmatch.messages import examples, log
from wildmatch.population.captures import Records
from wildmatch.population.effort import ALWAYS, FOREVER, working_periods
from wildmatch.population.sessions import (
    Session,
    Window,
    follow_each_other,
    plan_sessions,
    session_names,
)
from wildmatch.population.survey_checks import (
    require_effort,
    require_own_days,
    require_past,
    require_right_clocks,
    require_times,
    require_working,
)


@dataclass(frozen=True, eq=False)
class Survey:
    rows: pd.DataFrame  # Those of `Records`, with `session`, `occasion` (from 1) and `detector`.
    sessions: list[Session]  # In order of time.

    def rows_of(self, session: Session) -> pd.DataFrame:
        return self.rows[self.rows["session"] == session.name]


def keep_dated(records: Records, window: Window) -> None:
    records.add_times()
    records.keep(records.rows["taken"].notna(), "with no date", "Add a column `date`.")
    is_within = window.holds(records.rows["taken"])
    records.keep(is_within, "from outside the period", "Check --start and --end.")
    require_past(records)


def keep_placed(records: Records) -> None:
    records.photos.account.require("station")
    cure = "Add --column station=NAME, or run `wildmatch prepare encounters --station-from`."
    records.keep(records.rows["station"] != "", "with no station", cure)


def plan_survey(
    records: Records,
    stations: Stations | None,
    window: Window,
    sessions: str | None = None,
    *,
    is_spatial: bool = True,
    is_in_sequence: bool = False,
) -> Survey:
    """Narrows the records to those that can be placed, and checks them against the stations.

    `sessions` names a column. Only a spatial survey needs every photo's station. If it must be in
    sequence, sessions that overlap count as one.
    """
    records.count_as_read({"session": sessions} if sessions else {})
    photos = records.photos
    photos.account.require("effort", *["station"] * bool(stations))
    if stations and not photos.time_zone:  # Their longitude may show that UTC is not local time.
        longitudes = stations.rows["longitude"].dropna()
        if len(longitudes):
            in_local_time(photos, None, longitudes).account.require("date")
    keep_dated(records, window)
    if not window.has_whole_days():
        require_times(records)
    if is_spatial:
        keep_placed(records)
    rows = records.rows
    if stations:
        stations.require(rows["station"][rows["station"] != ""])
    periods = stations and working_periods(stations, photos.day_first)
    rows = rows.assign(session=session_names(records, sessions, periods))
    if periods is None or not _are_bounded(periods) or not rows["station"].all():
        # A session that is only its photos' year cannot vouch for that year.
        stated = pd.Series("", rows.index) if sessions == "year" else rows["session"]
        require_right_clocks(records, stated, window)
    if is_in_sequence and not follow_each_other(rows):
        log.warning("The sessions overlap in time, so they are no robust design, and count as one.")
        rows = rows.assign(session="1")

    planned = plan_sessions(rows, window, stations, periods, are_years=sessions == "year")
    if stations:
        require_own_days(planned, stations)
    survey = Survey(rows.assign(occasion=0, detector=-1), planned)
    for session in planned:
        own = survey.rows_of(session)
        survey.rows.loc[own.index, "occasion"] = session.occasions_of(own["taken"])
        if stations and session.periods is not None and session.effort is not None:
            detectors = session.effort.index.get_indexer(own["station"])
            survey.rows.loc[own.index, "detector"] = detectors
            require_working(records, own, session.periods, stations)
            require_effort(records, survey.rows_of(session), session.effort, stations)
        if idle := session.idle_count():
            log.info(
                f"Left out {idle:,} of the occasions from {session.start:%Y-%m-%d} on, since no "
                "camera worked in them."
            )
    records.rows = survey.rows
    return survey


def _are_bounded(periods: pd.DataFrame) -> bool:
    return bool(((periods["setup"] != ALWAYS) & (periods["retrieval"] != FOREVER)).all())


def require_one_species(records: Records) -> None:
    species = records.rows["species"][records.rows["species"] != ""]
    if species.nunique() > 1:
        raise InputError(
            f"{records.photos.source} has several species: {examples(species.unique())}. "
            "Capture histories are of one, so add --where species=NAME."
        )
