"""A station table's dates, and the failures that become its columns `Problem1_from` and so on."""

import re
from itertools import permutations

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.dates import infer_day_first, parse_dates
from wildmatch.io.station_columns import FAILURE, PROBLEM, next_problem

ISO = "%Y-%m-%dT%H:%M:%S"
Problems = dict[object, list[tuple[str, str]]]  # By row, each with its first and last day.
_CAMERA = re.compile(r"[ck][aá]m|serial|unit|side|deployment|appareil", re.IGNORECASE)
_REMARK = re.compile(r"reason|cause|note|comment|remark|motiv|observa|grund", re.IGNORECASE)


def date_columns(rows: pd.DataFrame) -> list[str]:
    return [header for header in rows if header in ("start", "end") or PROBLEM.fullmatch(header)]


def problem_columns(rows: pd.DataFrame) -> list[tuple[str | None, str | None]]:
    """The headers of each problem's first and last day."""
    problems: dict[str, dict[str, str]] = {}
    for found in filter(None, map(PROBLEM.fullmatch, rows)):
        problems.setdefault(found[1].casefold(), {})[found[2].casefold()] = found[0]
    return [(pair.get("from"), pair.get("to")) for pair in problems.values()]


def read_times(
    rows: pd.DataFrame, day_first: bool | None, source: str
) -> dict[str, tuple[pd.Series, pd.Series]]:
    """For each column of dates: those, and whether each has a time of day."""
    dates = rows[date_columns(rows)]
    own_order = infer_day_first(dates.to_numpy().ravel())
    times = {}
    for header, cells in dates.items():
        found = parse_dates(cells, day_first if own_order is None else own_order, source)
        # A spreadsheet gives a bare date as 00:00:00, but never with ISO's T.
        times[header] = found, (found != found.dt.normalize()) | cells.str.contains(r"\dT\d")
    return times


def with_iso_dates(rows: pd.DataFrame, day_first: bool | None, source: str) -> pd.DataFrame:
    """As text that reads only one way. The functions below compare dates in this form."""
    rows = rows.copy()
    for header, (times, is_timed) in read_times(rows, day_first, source).items():
        days = times.dt.strftime("%Y-%m-%d")
        rows[header] = times.dt.strftime(ISO).where(is_timed, days).fillna("").astype(object)
    return rows


def failures_of(rows: pd.DataFrame, row: object) -> list[tuple[str, str]]:
    cells = rows.loc[row]
    pairs = ((cells.get(since, ""), cells.get(until, "")) for since, until in problem_columns(rows))
    return list(filter(any, pairs))


def with_problems(rows: pd.DataFrame, problems: Problems) -> pd.DataFrame:
    for n in range(max(map(len, problems.values()), default=0)):
        nth = {row: own[n] for row, own in problems.items() if own[n:]}
        name = next_problem(rows)
        added = pd.DataFrame(nth.values(), list(nth), [f"{name}_from", f"{name}_to"], dtype=object)
        rows = pd.concat([rows, added.reindex(rows.index, fill_value="")], axis=1)
    return rows


def with_failures(rows: pd.DataFrame, failures: pd.DataFrame, source: str) -> pd.DataFrame:
    """Each failure becomes a problem of the rows that were out then, or of its own camera's."""
    shared = [one for one in failures if one == "session" or _CAMERA.search(one)]
    keys = ["station", *(one for one in shared if one in rows and rows[one].any())]
    problems: Problems = {}
    for row, cells in failures[keys].iterrows():
        given = cells[cells != ""]
        own = rows[(rows[given.index] == given).all(axis=1)]
        first, last = own["start"].str[:10], own["end"].str[:10].replace("", "9999")
        for since, until in failures_of(failures, row):
            what = f"{source}, row {row}: the failure of {cells['station']}"
            if not since or since[:10] > (until or since)[:10]:
                raise InputError(f"{what} has no start, or ends before it begins. Correct it.")
            was_out = (first <= (until or since)[:10]) & (last >= since[:10])
            if not ((first[was_out] <= since).any() and (last[was_out] >= until[:10]).any()):
                raise InputError(
                    f"{what} from {since} to {until or 'the end'} is not within a time when the "
                    "station table has it out. Correct the name or the dates."
                )
            for one in own.index[was_out]:
                part = max(since, first[one]), until if until[:10] <= last[one] else ""
                problems.setdefault(one, []).append(part)
    return with_problems(rows, problems)


def failure_rows(rows: pd.DataFrame, others: pd.DataFrame, source: str) -> pd.DataFrame:
    """The rows that only tell of a failure in another row's deployment, as a table of failures."""
    cameras = others[list(filter(_CAMERA.search, others))]
    found: Problems = {}
    for own in rows.groupby("station").groups.values():
        for host, row in permutations(own, 2):
            is_its_camera = (
                (cameras.loc[row] == cameras.loc[host]) | (cameras.loc[row] == "")
            ).all()
            is_its_session = rows["session"][row] in ("", rows["session"][host])
            if is_its_camera and is_its_session and host not in found and row not in found:
                differing = others.loc[row][others.loc[row] != others.loc[host]]
                if failures := _failures_within(rows, host, row, differing, source):
                    found[row] = failures
    return with_problems(rows.loc[list(found), ["station", "session"]].join(cameras), found)


def _failures_within(
    rows: pd.DataFrame, host: object, row: object, differing: pd.Series, source: str
) -> list[tuple[str, str]]:
    """Empty if the row is a deployment of its own. `differing` has its other cells."""
    outer, inner = (tuple(rows.loc[one, ["start", "end"]]) for one in (host, row))
    is_placed, is_host_placed = (rows.loc[one, ["x", "latitude"]].any() for one in (row, host))
    lacks_position = is_host_placed and not is_placed
    if failures := failures_of(rows, row):
        is_remarked = all(_REMARK.search(one) or FAILURE.search(one) for one in differing.index)
        is_repeat = inner == outer and failures_of(rows, host) and is_remarked
        if is_repeat or (not any(inner) and (any(outer) or lacks_position)):
            return failures
        is_unclear = inner == outer
    else:
        is_within = inner != outer and "" < outer[0] <= inner[0] < outer[1] >= inner[1] > ""
        # A second camera that was stolen would have been set up with the first.
        if is_within and outer[0] < inner[0] and any(map(FAILURE.search, differing)):
            return [inner]
        is_unclear = is_within and (differing.any() or lacks_position)
    if is_unclear:
        raise InputError(
            f"{source}, row {row}: this may be a failure of {rows['station'][row]} in row {host}, "
            "or a second camera there. For a failure, leave `start` and `end` empty and give "
            "`Problem1_from` and `Problem1_to`. For two cameras, name each in a column `camera`."
        )
    return []
