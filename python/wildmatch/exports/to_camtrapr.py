"""camtrapR's table of individuals' records, and its table of stations."""

from datetime import timedelta

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.exports.destinations import Files
from wildmatch.exports.model_input import ModelInput, in_r
from wildmatch.exports.safe_names import fits_a_cell, fits_a_table_in_r
from wildmatch.io.tables import unmarked_csv_bytes
from wildmatch.population.captures import at_noon_if_untimed
from wildmatch.population.effort import ALWAYS, DAY, FOREVER, joined

_SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400}
_TIME = "%Y-%m-%d %H:%M:%S"
_MOST_PROBLEMS = 9  # camtrapR overlooks a column such as Problem10_from.


def camtrapr_files(survey: ModelInput) -> Files:
    rows, to = survey.rows, survey.to
    given = rows["species"][rows["species"] != ""].unique()
    rows = rows.replace({"species": {"": given[0] if len(given) == 1 else "animal"}})
    names = {
        "identity": survey.safe("identity", rows["identity"], fits_a_table_in_r),
        "station": survey.safe("station", survey.station_names(), fits_a_cell),
        "species": survey.safe("species", rows["species"], fits_a_table_in_r),
    }
    records = _records(rows.assign(**{key: rows[key].map(names[key]) for key in names}))
    covariates = survey.covariates.replace("", "NA").rename(
        columns=survey.safe(
            "covariate", survey.covariates, lambda name: name.isidentifier() and name not in records
        )
    )
    if rows["session"].nunique() > 1:
        records["Session"] = rows["session"]
    files, stations = {to.out: unmarked_csv_bytes(records.join(covariates))}, None
    if survey.sessions[0].stations:
        stations = _stations(survey, names["station"])
        files[to.beside("stations.csv")] = unmarked_csv_bytes(stations)
    return files | {to.script: _script(survey, records, stations, list(covariates))}


def _records(rows: pd.DataFrame) -> pd.DataFrame:
    """As from `recordTableIndividual`: one row for an individual at a station at one time."""
    keys = ["station", "species", "identity"]
    rows = rows.sort_values([*keys, "taken"], kind="stable").drop_duplicates([*keys, "taken"])
    # camtrapR puts a record at exactly midnight into the day before.
    taken = at_noon_if_untimed(rows)
    taken = taken.mask(taken == taken.dt.normalize(), taken + timedelta(seconds=1))
    rows = rows.assign(taken=taken).sort_values([*keys, "taken"], kind="stable")
    taken = rows["taken"]
    since = rows.groupby(keys)["taken"].diff().dt.total_seconds().fillna(0)
    return pd.DataFrame(
        {
            "Station": rows["station"],
            "Species": rows["species"],
            "Individual": rows["identity"],
            "DateTimeOriginal": taken.dt.strftime(_TIME),
            "Date": taken.dt.strftime("%Y-%m-%d"),
            "Time": taken.dt.strftime("%H:%M:%S"),
            **{f"delta.time.{unit}": (since / n).round(1) for unit, n in _SECONDS_IN.items()},
            "Directory": [str(file.parent) for file in rows["file"]],
            "FileName": [file.name for file in rows["file"]],
        }
    )


def _stations(survey: ModelInput, names: dict[str, str]) -> pd.DataFrame:
    """One row per station and session. The gaps between its working periods are its problems."""
    table = []
    for number, session in enumerate(survey.sessions, 1):
        assert session.stations and session.periods is not None
        end = session.start + session.count * session.length
        periods = joined(session.periods).replace({ALWAYS: session.start, FOREVER: end})
        places = session.stations.positions()
        for name, own in periods[periods["until"] > periods["since"]].groupby("station"):
            since, until = (own[edge].dt.strftime(_TIME).tolist() for edge in ("since", "until"))
            if len(own) > _MOST_PROBLEMS + 1:
                raise InputError(
                    f"{session.stations.source}: {name} stops more than {_MOST_PROBLEMS} times, "
                    "which camtrapR cannot read. Use --to secr."
                )
            row = {"Station": names[name], "session": number}
            row |= {f"utm_{axis}": places.loc[name, axis] for axis in "xy"}
            row |= {"Setup_date": since[0], "Retrieval_date": until[-1]}
            for n, (stop, restart) in enumerate(zip(until, since[1:], strict=False), 1):
                row |= {f"Problem{n}_from": stop, f"Problem{n}_to": restart}
            table.append(row)
    return pd.DataFrame(table).drop(columns=[] if survey.sessions[1:] else "session")


def _script(
    survey: ModelInput, records: pd.DataFrame, stations: pd.DataFrame | None, covariates: list[str]
) -> bytes:
    def reading(file: str) -> str:
        return f'read.csv({in_r(file)}, colClasses = c(Station = "character"), encoding = "UTF-8")'

    lines = [f"records <- {reading(survey.to.out.name)}"]
    if stations is None:
        hint = "# Export with --stations, and this script also builds the detection history."
        return survey.script(*lines, "print(table(records$Individual, records$Station))", hint)
    first = survey.sessions[0]
    session = ', sessionCol = "session"' * ("session" in stations)
    output = "count" if survey.detector == "count" else "binary"
    further = f", individualCovariateCols = {in_r(covariates)}" * bool(covariates)
    day = f"{first.start:%Y-%m-%d}"
    day = "survey" if session or day <= stations["Setup_date"].min() else day
    return survey.script(
        "library(camtrapR)",
        *lines,
        f"stations <- {reading(survey.to.beside('stations.csv').name)}",
        'operation <- cameraOperation(stations, stationCol = "Station", setupCol = "Setup_date",',
        f'  retrievalCol = "Retrieval_date", dateFormat = {in_r(_TIME)},',
        f"  hasProblems = {str('Problem1_from' in stations).upper()}{session})",
        f"captures <- spatialDetectionHistory(records, {in_r(records['Species'].mode()[0])},",
        '  operation, stations, Xcol = "utm_x", Ycol = "utm_y", individualCol = "Individual",',
        f"  occasionLength = {max(1, round(first.length / DAY))}, day1 = {in_r(day)},",
        f'  output = {in_r(output)}, timeZone = "UTC"{session}{further})',
        "print(summary(captures))",
    )
