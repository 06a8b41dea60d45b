"""MARK's capture histories. Several sessions are a robust design, or for survival."""

from datetime import timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.exports.destinations import Files
from wildmatch.exports.model_input import ModelInput, in_r
from wildmatch.exports.safe_names import fits_a_text_file
from wildmatch.messages import examples, log
from wildmatch.population.captures import as_numbers, is_numeric
from wildmatch.population.sessions import Session

_YEAR = timedelta(days=365.25)


def time_intervals(sessions: list[Session]) -> list[float]:
    """0 within a session, and the years from the start of one to that of the next."""
    intervals: list[float] = [0] * (sessions[0].count - 1)
    for before, after in pairwise(sessions):
        intervals += [float(f"{(after.start - before.start) / _YEAR:.4g}")]
        intervals += [0] * (after.count - 1)
    return intervals


def mark_files(survey: ModelInput) -> Files:
    sessions, rows = survey.sessions, survey.rows
    short = [one.name for one in sessions if one.count < 2]
    if 0 < len(short) < len(sessions):
        log.warning(
            f"The robust design needs two occasions in every session, and {examples(short)} has "
            "only one. Shorten --occasion."
        )
    names = survey.safe("identity", rows["identity"], fits_a_text_file)
    firsts = rows.sort_values("taken", kind="stable").drop_duplicates("identity")
    firsts = firsts.sort_values("identity", key=lambda identities: identities.map(names))
    who = pd.Index(firsts["identity"])
    parts = [np.zeros((len(who), session.count), int) for session in sessions]
    for part, own in zip(parts, map(survey.rows_of, sessions), strict=True):
        part[who.get_indexer(own["identity"]), own["occasion"].to_numpy(int) - 1] = 1

    values, measures = _groups_and_measures(survey, survey.covariates.loc[firsts.index], who)
    members = [tuple(one) for one in values.to_numpy()]
    groups = sorted(set(members))
    lines = [
        " ".join(
            [f"/* {names[name]} */", "".join(map(str, history))]
            + [str(int(group == own)) for group in groups]
            + list(measured)
        )
        + ";\n"
        for name, history, own, measured in zip(
            who, np.hstack(parts), members, measures.to_numpy(), strict=True
        )
    ]
    script = _script(survey, pd.DataFrame(groups, columns=values.columns), list(measures))
    return {survey.to.out: "".join(lines).encode(), survey.to.script: script}


def _groups_and_measures(
    survey: ModelInput, table: pd.DataFrame, who: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """MARK's covariates are numbers, so any other forms groups."""
    groups, measures = pd.DataFrame(index=table.index), pd.DataFrame(index=table.index)
    headers = survey.safe(
        "covariate", table, lambda name: name.isidentifier() and name not in ("ch", "freq")
    )
    for header, values in table.items():
        if header in survey.groups or not is_numeric(values):
            if values.nunique() > 1:
                groups[headers[header]] = values.replace("", "unknown")
            else:
                log.info(f"All individuals have the same `{header}`, so it forms no groups.")
        elif (lacking := (values == "").to_numpy()).any():
            raise InputError(
                f"MARK needs `{header}` for every individual, and {examples(who[lacking])} has "
                f"none. Fill it in, or use --groups {header}."
            )
        else:
            measures[headers[header]] = as_numbers(values)
    return groups, measures


def _script(survey: ModelInput, groups: pd.DataFrame, measures: list[str]) -> bytes:
    lines = [f"# {session.described()}" for session in survey.sessions]
    lines += [
        "# convert.inp would fail on another ending than .inp, or on a single individual.",
        f'text <- gsub("[/*;]", "", readLines({in_r(survey.to.out.name)}))',
        'cells <- read.table(text = text, colClasses = "character")',
        "histories <- data.frame(ch = cells[[2]], freq = 1, row.names = cells[[1]])",
    ]
    design = ['model = "Closed"']
    if len(survey.sessions) > 1:
        lines.append(f"years <- {in_r(time_intervals(survey.sessions))}")
        is_robust = any(session.count > 1 for session in survey.sessions)
        design = [f"model = {in_r('Robust' if is_robust else 'CJS')}", "time.intervals = years"]
    last = 2 + len(groups)  # The column of the last group's count.
    if groups.shape[1]:
        factors = (f"{in_r(header)} = factor({in_r(values)})" for header, values in groups.items())
        lines += [
            f"groups <- data.frame({', '.join(factors)})  # In the file's order.",
            f'histories[names(groups)] <- groups[max.col(cells[3:{last}] == "1"), , drop = FALSE]',
        ]
        design.append("groups = names(groups)")
    for column, header in enumerate(measures, last + 1):
        lines.append(f"histories[[{in_r(header)}]] <- as.numeric(cells[[{column}]])")
    return survey.script(
        "library(RMark)",
        *lines,
        f"processed <- process.data(histories, {', '.join(design)})",
        "print(head(histories))",
    )
