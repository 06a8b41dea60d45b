"""camtrapR's table of individuals' records, its table of stations, and their days of operation."""

from datetime import timedelta

import pandas as pd

from wildmatch.exports.destinations import Files
from wildmatch.exports.model_input import ModelInput, in_r
from wildmatch.exports.safe_names import fits_a_cell, fits_a_table_in_r
from wildmatch.io.tables import unmarked_csv_bytes
from wildmatch.messages import log
from wildmatch.population.captures import at_noon_if_untimed
from wildmatch.population.effort import DAY, days_worked, joined
from wildmatch.population.sessions import Session

_SECONDS_IN = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400}
_TIME = "%Y-%m-%d %H:%M:%S"
_COUNTS = "print(table(records$Individual, records$Station))"
_MOST_PROBLEMS = 9  # camtrapR overlooks a column such as Problem10_from.


def camtrapr_files(survey: ModelInput) -> Files:
    rows, to = survey.rows, survey.to
    given = rows["species"][rows["species"] != ""].unique()
    rows = rows.replace({"species": {"": given[0] if len(given) == 1 else "animal"}})
    names = {
        "identity": survey.safe("identity", rows["identity"], fits_a_table_in_r),
        "station": survey.safe("station", survey.station_names(), _fits_a_station),
        "session": survey.safe("session", [one.name for one in survey.sessions], fits_a_cell),
        "species": survey.safe("species", rows["species"], fits_a_table_in_r),
    }
    rows = rows.assign(**{key: rows[key].map(names[key]) for key in names})
    records = _records(rows)
    if survey.sessions[1:]:
        records["Session"] = rows["session"]
    covariates = survey.covariates_for_r(
        lambda name: name.isidentifier() and name not in records, fits_a_cell
    )
    tables = {to.out: records.join(covariates)}
    lines = [f"records <- {_reading(to.out.name, records)}"]
    if not survey.sessions[0].stations:
        lines += [
            _COUNTS,
            "# Export with --stations, and this script builds the detection history.",
        ]
    else:
        species = records["Species"].mode()[0]
        places, calls = [], {}
        for number, session in enumerate(survey.sessions, 1):
            name, operation = names["session"][session.name], _operation(session)
            file = to.beside(f"operation{f'-{number}' * bool(survey.sessions[1:])}.csv")
            tables[file] = operation.rename(index=names["station"]).reset_index(names="Station")
            own = _stations(session, operation.index).rename(index=names["station"])
            places.append(own.reset_index(names="Station").assign(session=number))
            if len(operation) < 2 or session.count < 2:
                log.warning(
                    "camtrapR needs two stations and two occasions for a detection history, so "
                    f"the script makes none for session {name}. --to secr has no such limit."
                )
            elif species in set(rows["species"][rows["session"] == name]):
                taken = f"records[records$Session == {in_r(name)}, ]"
                arguments = f"{taken}, stations[stations$session == {number}, ]"
                arguments = arguments if survey.sessions[1:] else "records, stations"
                calls[name] = f"history_of({arguments}, {in_r(file.name)}, {_grid(session)})"
        stations = pd.concat(places).drop(columns=[] if survey.sessions[1:] else "session")
        tables[file := to.beside("stations.csv")] = stations
        lines.append(f"stations <- {_reading(file.name, stations)}")
        lines += _histories(survey, species, list(covariates), calls) if calls else [_COUNTS]
    files = {path: unmarked_csv_bytes(table) for path, table in tables.items()}
    return files | {to.script: survey.script(*lines)}


def _fits_a_station(name: str) -> bool:
    """camtrapR joins a station to its camera and session with two underscores."""
    return fits_a_cell(name) and "__" not in name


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


def _first_day(session: Session) -> pd.Timestamp:
    return session.start + session.steps[0] * session.length


def _grid(session: Session) -> str:
    return f"{in_r(f'{_first_day(session):%Y-%m-%d}')}, {session.length // DAY}"


def _operation(session: Session) -> pd.DataFrame:
    """The share of each day that each station worked, in place of `cameraOperation`'s.

    That would begin at the first set-up, whatever the first occasion, and holds only nine problems.
    """
    assert session.periods is not None
    first, steps = _first_day(session), session.steps[-1] + 1 - session.steps[0]
    days = pd.date_range(first, first + steps * session.length, inclusive="left")
    edges = pd.date_range(session.start, session.end, inclusive="left").union([session.end])
    daily = days_worked(session.periods, edges).set_axis(edges[:-1], axis=1)
    daily = daily.reindex(columns=days, fill_value=0).set_axis(days.strftime("%Y-%m-%d"), axis=1)
    return daily[daily.any(axis=1)].round(6)


def _stations(session: Session, names: pd.Index) -> pd.DataFrame:
    """With dates, if they can say when each worked. Gaps between periods are its problems."""
    assert session.periods is not None
    places = session.positions().loc[names].add_prefix("utm_")
    if session.periods["days"].notna().any():
        return places
    periods = joined(session.periods)
    periods = periods.assign(**periods[["since", "until"]].clip(session.start, session.end))
    dates = {}
    for name, own in periods[periods["until"] > periods["since"]].groupby("station"):
        if len(own) > _MOST_PROBLEMS + 1:
            return places
        since, until = (own[edge].dt.strftime(_TIME).tolist() for edge in ("since", "until"))
        dates[name] = {"Setup_date": since[0], "Retrieval_date": until[-1]}
        for n, (stop, restart) in enumerate(zip(until, since[1:], strict=False), 1):
            dates[name] |= {f"Problem{n}_from": stop, f"Problem{n}_to": restart}
    return places.join(pd.DataFrame.from_dict(dates, "index"))


def _reading(file: str, table: pd.DataFrame) -> str:
    texts = ", ".join(f'{name} = "character"' for name in table.filter(["Station", "Session"]))
    return f'read.csv({in_r(file)}, colClasses = c({texts}), encoding = "UTF-8")'


def _histories(
    survey: ModelInput, species: str, covariates: list[str], calls: dict[str, str]
) -> list[str]:
    """A call for each session, since camtrapR would give them all the first one's occasions."""
    output = "count" if survey.detector == "count" else "binary"
    further = f", individualCovariateCols = {in_r(covariates)}" * bool(covariates)
    each = ",".join(f"\n  {in_r(name)} = {call}" for name, call in calls.items())
    captures = f"secr::MS.capthist({each})" if len(calls) > 1 else next(iter(calls.values()))
    return [
        "library(camtrapR)",
        "history_of <- function(records, stations, file, first_day, days) {",
        '  daily <- read.csv(file, colClasses = c(Station = "character"), encoding = "UTF-8",',
        "    check.names = FALSE)",
        "  operation <- as.matrix(daily[-1])",
        "  rownames(operation) <- daily$Station",
        f"  spatialDetectionHistory(records, {in_r(species)}, operation, stations,",
        '    Xcol = "utm_x", Ycol = "utm_y", individualCol = "Individual", timeZone = "UTC",',
        f"    occasionLength = days, day1 = first_day, output = {in_r(output)}{further})",
        "}",
        f"captures <- {captures}",
        "print(summary(captures))",
    ]
