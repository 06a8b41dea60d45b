"""`wildmatch.write_survey_report`: what a study owes its funder, as one page that prints well.

The page may be passed on, so it has no positions, paths, notes or photos' tags.
"""

import re
from contextlib import ExitStack, closing
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from natsort import natsort_key, natsorted

from wildmatch.errors import InputError
from wildmatch.io.loading import load
from wildmatch.io.people import PEOPLE
from wildmatch.messages import counted, log
from wildmatch.population.estimates import figure, in_words
from wildmatch.storage import check_output, write_bytes
from wildmatch.study import name_lookup
from wildmatch.study.estimate_survey import Estimation
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.ui.report.survey_figures import StationMap, discovery_chart, effort_chart
from wildmatch.ui.report.survey_methods import methods_of
from wildmatch.ui.report.survey_portraits import portraits
from wildmatch.version import __version__

_SIGN = "wildmatch survey report"
_POSITION = re.compile(r"\d{6}|\d[.,]\d{3}|\d\s*°")  # Some projects name a station by it.


def write_survey_report(
    study: str | PathLike[str],
    out: str | PathLike[str] = "survey.html",
    *,
    habitat: str | PathLike[str] | pd.DataFrame | None = None,
    occasion: str | timedelta = "7d",
    detection: str = "auto",
    start: str | date | None = None,
    end: str | date | None = None,
    sessions: str | None = None,
    session: str | None = None,
    species: str | None = None,
    coordinates: bool = False,
    force: bool = False,
) -> Path:
    """Write the counts, densities, map, methods and catalogue. The options are `estimate`'s.

    A `session` or `species` is the only one to be estimated. The stations' positions are listed
    only with `coordinates`.
    """
    check_output(path := Path(out), _SIGN.encode(), force)
    with ExitStack() as stack:
        if not isinstance(study, Study):
            study = stack.enter_context(closing(Study(study)))
        study.keep_pictures()
        where = {"session": session, "species": species}
        estimation = Estimation(
            load(study, where={name: str(value) for name, value in where.items() if value}),
            habitat=habitat,
            occasion=occasion,
            detection=detection,
            start=start,
            end=end,
            sessions=sessions,
        )
        content = _content(study, estimation, coordinates)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"figure": figure, "counted": counted, "whole": "{:,.0f}".format}
    page = templates.get_template("survey.html").render(
        content, sign=_SIGN, version=__version__, today=date.today()
    )
    write_bytes(path, page.encode(errors="backslashreplace"))
    return path


def _content(study: Study, estimation: Estimation, coordinates: bool) -> dict[str, Any]:
    estimates, has_habitat = [], False
    try:
        found, survey = estimation.run()
        has_habitat = found["has_habitat"]
        estimates = [
            one | {"words": in_words(one), "dates": session, "effort": effort_chart(session)}
            for one, session in zip(found["sessions"], survey.sessions, strict=True)
        ]
    except InputError as error:  # It may name files and places, so it stays off the page.
        log.warning(f"The report has no estimates, since `wildmatch estimate` says: {error}")

    with study.reading() as records:
        photos, places = _photos(records), pd.DataFrame(records.positions, ["x", "y"]).T
        about = {
            name: {"sex": one.sex, "aliases": one.aliases, "species": one.species}
            for one, name in name_lookup.full_names(records.catalogue).items()
        }
    if not coordinates:
        named = filter(_POSITION.search, natsorted({*places.index, *photos["station"]}))
        hidden = {name: f"Station #{number}" for number, name in enumerate(named, 1)}
        photos["station"], places = photos["station"].replace(hidden), places.rename(hidden)
    confirmed = photos[photos["identity"] != ""]
    seen = confirmed.drop_duplicates(["identity", "encounter", "station"])
    pictures = portraits(study, confirmed)
    return {
        "name": study.folder.resolve().name,
        "census": study.census(),
        "waiting": len(photos) - len(confirmed),
        "sessions": _sessions(photos, seen),
        "estimates": estimates,
        "discovery": discovery_chart(seen["identity"]),
        "map": StationMap(places) if len(places) else None,
        "seen": seen,
        "positions": list(places.itertuples()) if coordinates else [],
        "methods": methods_of(study, estimates, has_habitat),
        "individuals": [
            _individual(name, own) | about[name] | {"pictures": pictures.get(name, {})}
            for name, own in natsorted(seen.groupby("identity"), key=lambda pair: pair[0])
        ],
    }


def _photos(records: Records) -> pd.DataFrame:
    """The usable ones in order of time. One with no encounter has its day, or is its own."""
    names, owner = name_lookup.full_names(records.catalogue), records.catalogue.owner
    rows = [
        (
            names[owner[photo]] if photo in owner else "",
            records.cell(photo, "session"),
            records.place_of(photo),
            taken := records.cell(photo, "date"),
            records.cell(photo, "encounter") or taken[:10] or photo,
            records.flank_of(photo),
            records.cell(photo, PEOPLE),
        )
        for photo in records.usable
    ]
    columns = ["identity", "session", "station", "date", "encounter", "flank", PEOPLE]
    return pd.DataFrame(rows, records.usable, columns, object).sort_values("date", kind="stable")


def _span(rows: pd.DataFrame) -> dict[str, str]:
    days = {taken[:10] for taken in rows["date"] if taken}
    return {"first": min(days, default=""), "last": max(days, default="")}


def _sessions(photos: pd.DataFrame, seen: pd.DataFrame) -> list[dict[str, Any]]:
    firsts = seen.drop_duplicates("identity")["session"]
    sessions = [
        _span(own)
        | {
            "name": name,
            "photos": len(own),
            "waiting": (own["identity"] == "").sum(),
            "encounters": (seen["session"] == name).sum(),
            "individuals": len(set(own["identity"]) - {""}),
            "new": (firsts == name).sum(),
        }
        for name, own in photos.groupby("session")
    ]
    return sorted(sessions, key=lambda one: natsort_key(one["name"]))


def _individual(name: str, seen: pd.DataFrame) -> dict[str, Any]:
    visits = seen["station"][seen["station"] != ""].value_counts()
    sessions = natsorted(set(seen["session"]) - {""})
    return _span(seen) | {"name": name, "seen": seen, "visits": visits, "sessions": sessions}
