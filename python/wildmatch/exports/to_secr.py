"""secr's capture file, and a trap file for each session."""

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.exports.destinations import Files
from wildmatch.exports.model_input import ModelInput, in_r
from wildmatch.exports.safe_names import fits_a_column_of_text, fits_a_text_file
from wildmatch.io.columns import simplified
from wildmatch.population.captures import as_numbers, is_numeric, sexes
from wildmatch.population.sessions import Session


def secr_files(survey: ModelInput) -> Files:
    to, sessions = survey.to, survey.sessions
    if to.out.suffix.lower() in (".xls", ".xlsx"):
        raise InputError(f"secr would take {to.out} for a workbook. Name it .txt or .csv.")
    names = {
        "identity": survey.safe("identity", survey.rows["identity"], fits_a_text_file),
        "station": survey.safe("station", survey.station_names(), fits_a_column_of_text),
        "session": survey.safe("session", [one.name for one in sessions], fits_a_text_file),
    }
    covariates = _covariates(survey)
    separator = "," if to.out.suffix.lower() == ".csv" else " "
    about = "; ".join(
        f"session {names['session'][one.name]}: " * (len(sessions) > 1) + one.described()
        for one in sessions
    )
    lines = [f"# {about}", " ".join(["# Session ID Occasion Detector", *covariates])]
    for session in sessions:
        lines += map(separator.join, _captures(survey, session, names, covariates))
    files = {to.out: "\n".join([*lines, ""]).encode()}

    has_effort = any(one.has_effort() for one in sessions)
    for session in sessions:
        which = f"-{names['session'][session.name]}" * (len(sessions) > 1)
        if session.stations:
            files[to.beside(f"traps{which}.txt")] = _traps(session, names["station"], has_effort)
    traps = [path.name for path in files if path != to.out]
    listed = [names["session"][one.name] for one in sessions]
    return files | {to.script: _script(survey, listed, traps, list(covariates), has_effort)}


def _covariates(survey: ModelInput) -> pd.DataFrame:
    table, headers = {}, survey.safe("covariate", survey.covariates, fits_a_text_file)
    for header, values in survey.covariates.items():
        if is_numeric(values):
            values = as_numbers(values)
        elif simplified(header) == "sex" and set(values) <= {"F", ""}:
            values = sexes(values)  # With no M beside it, R would read F as false.
        else:
            values = values.map(survey.safe(header, set(values) - {""}, fits_a_column_of_text))
        table[headers[header]] = values.fillna("").replace("", "NA")
    return pd.DataFrame(table, survey.covariates.index)


def _captures(
    survey: ModelInput, session: Session, names: dict[str, dict[str, str]], covariates: pd.DataFrame
) -> list[list[str]]:
    """A proximity detector counts an animal once per occasion."""
    keys, rows = ["session", "identity", "occasion", "station"], survey.rows_of(session)
    if rows.empty:  # secr's way to say that a session caught nothing.
        nothing = [names["session"][session.name], "NONE", str(session.count), "0"]
        return [nothing + ["NA"] * covariates.shape[1]]
    rows = rows.assign(**{key: rows[key].map(names[key]) for key in names})[keys].sort_values(keys)
    if survey.detector == "proximity":
        rows = rows.drop_duplicates()
    return pd.concat([rows.astype(str), covariates.loc[rows.index]], axis=1).to_numpy().tolist()


def _traps(session: Session, names: dict[str, str], has_effort: bool) -> bytes:
    assert session.stations and session.effort is not None
    projection = f" (metres in {session.stations.projection})" * bool(session.stations.projection)
    lines = [f"# Detector x y {'days_worked' if has_effort else 'usage'}{projection}"]
    for name, x, y in session.positions().itertuples():
        days = (f"{round(one, 6):g}" for one in session.effort.loc[name])
        usage = " ".join(days) if has_effort else "1" * session.count
        lines.append(f"{names[name]} {x:.12g} {y:.12g} {usage}")
    return "\n".join([*lines, ""]).encode()


def _script(
    survey: ModelInput,
    sessions: list[str],
    traps: list[str],
    covariates: list[str],
    has_effort: bool,
) -> bytes:
    own = '"traps.txt"  # Name your own file of station, x and y, or export with --stations.'
    lines = [
        f"trapfile <- {in_r(traps) if traps else own}",
        f"noccasions <- {in_r([one.count for one in survey.sessions])}",
    ]
    if len(sessions) > 1:
        values = map(int, sessions) if all(map(str.isdigit, sessions)) else sessions
        lines.append(f"sorted <- order({in_r(values)})  # secr sorts the sessions by name.")
        lines += ["trapfile <- trapfile[sorted]"] * bool(traps)
        lines.append("noccasions <- noccasions[sorted]")
    options = [f"detector = {in_r(survey.detector)}", "noccasions = noccasions"]
    options += [f"covnames = {in_r(covariates)}"] * bool(covariates)
    options += ["binary.usage = FALSE"] * has_effort
    return survey.script(
        "library(secr)",
        *lines,
        f"captures <- read.capthist({in_r(survey.to.out.name)}, trapfile,",
        f"  {', '.join(options)})",
        "print(summary(captures))",
    )
