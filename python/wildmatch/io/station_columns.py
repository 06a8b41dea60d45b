"""What each column of a station table is read as."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import BLANK, find_column, first_column, simplified
from wildmatch.io.dates import parse_date
from wildmatch.io.station_positions import UTM_ZONE, are_grids
from wildmatch.io.tables import numbers

SPELLINGS = {
    "station": ["station", "detector", "trap", "trap_id", "station_id", "location_name"],
    "x": ["x", "utm_x", "easting"],
    "y": ["y", "utm_y", "northing"],
    "latitude": ["latitude", "lat", "decimal_latitude"],
    "longitude": ["longitude", "lon", "long", "lng", "decimal_longitude"],
    "zone": ["epsg", "epsg_code", "srid", "crs", "utm_zone"],
    "hemisphere": ["hemisphere", "latitude_band", "zone_letter"],
    "area": ["area", "study_area"],
    "start": ["start", "setup_date", "deployment_start", "start_date"],
    "end": ["end", "retrieval_date", "deployment_end", "end_date"],
    "session": ["session"],
    "effort": ["effort", "days", "days_worked", "days_active", "trap_days", "trap_nights"],
    "usage": ["usage"],
    "failure_start": ["failure_start", "failure_from"],
    "failure_end": ["failure_end", "failure_to"],
}
CAMTRAP_DP_NAMES = ["location_id", "deployment_id"]  # For a location without a name.
PROBLEM = re.compile(r"(problem ?\d*)[\W_]?(from|to)", re.IGNORECASE)
FAILURE = re.compile(
    r"fail|malfunc|problem|outage|down ?time|inactiv|inoperat|not (work|func|operat)|broke|stolen"
    r"|theft|destroy|vandal|\bdead\b|\bdied\b|\bfall[ao]s?\b|falha|robad|roubad|panne|volée?\b"
    r"|ausf[aä]ll|defekt|gestohlen|guast|rusak|hilang",
    re.IGNORECASE,
)
REFUSAL = "@refusal"  # A column in a migrated study: why its table would not be taken now.
_ALWAYS_THERE = ["station", "x", "y", "latitude", "longitude", "start", "end", "session"]
_FAILURES = "failure_start", "failure_end"
_SETTINGS = ["occasions", "ignore"]
_DAY_AND_MONTH = re.compile(r"\d\d?[- ][^\W\d_]{3,9}|[^\W\d_]{3,9}\.? \d\d?|\d\d?/\d\d?")

# What `--station-column` says: {"start": "Fecha"}, or ["start=Fecha"].
StationColumns = Mapping[str, str | Sequence[str]] | list[str]
Choices = dict[str, list[str]]  # The same, with a list for every name.


@dataclass(eq=False)
class StationSheet:
    """One sheet or file. `known` has our columns, `others` the rest, and `days` those of effort."""

    source: str
    title: str  # As a sentence names it beside the others: a file's name, or sheet `Failures`.
    others: pd.DataFrame
    known: pd.DataFrame
    days: pd.DataFrame
    used: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)

    def has(self, *names: str) -> bool:
        return all(name in self.known for name in names)

    @property
    def has_positions(self) -> bool:
        return self.has("x", "y") or self.has("latitude", "longitude")

    @property
    def lists_failures(self) -> bool:
        return any(map(PROBLEM.fullmatch, self.known)) and not self.has("start")

    def rows(self) -> pd.DataFrame:
        """An unused column stays, unless it has the name of one of ours."""
        kept = [one for one in self.others if one not in (*SPELLINGS, "projection", REFUSAL)]
        ours = dict.fromkeys(_ALWAYS_THERE, "") | dict(self.known.items())
        return self.others[kept].assign(**ours)

    def take_from_and_to(self) -> None:
        """Those headers mean a failure only where the deployments' dates stand elsewhere."""
        if since := find_column(self.others, "from"):
            self.take_failures([since], [find_column(self.others, "to")])

    def put_back(self, name: str) -> str | None:
        if header := self.used.pop(name, None):
            self.others[header] = self.known.pop(name)
        return header

    def take(self, name: str, header: str | None) -> None:
        if header:
            cells = self.others.pop(header)
            is_text = name in ("station", "session")
            self.known[name] = cells if is_text else cells.mask(is_blank(cells), "")
            self.used[name] = header

    def take_failures(self, starts: Sequence[str | None], ends: Sequence[str | None]) -> None:
        for start, end in zip(starts, [*ends, *[None] * len(starts)], strict=False):
            name = next_problem(self.known)
            self.take(f"{name}_from", start)
            self.take(f"{name}_to", end)


def is_blank(cells: pd.Series) -> pd.Series:
    return cells.map(lambda cell: cell.casefold() in BLANK).astype(bool)


def next_problem(rows: pd.DataFrame) -> str:
    taken = {simplified(found[1]) for found in map(PROBLEM.fullmatch, rows) if found}
    return next(f"Problem{n}" for n in range(1, len(taken) + 2) if f"problem{n}" not in taken)


def choices_in(columns: StationColumns | None) -> Choices:
    chosen: Choices = defaultdict(list)
    if isinstance(columns, Mapping):
        for name, given in columns.items():
            chosen[name] += map(str, given if isinstance(given, list | tuple) else [given])
    else:
        for name, equals, header in (text.partition("=") for text in columns or ()):
            if not equals:
                raise InputError(f"--station-column takes NAME=HEADER, not {name!r}.")
            chosen[name.strip()].append(header.strip())
    for name in chosen.keys() - {*SPELLINGS, *_SETTINGS}:
        known = ", ".join([*SPELLINGS, *_SETTINGS])
        raise InputError(f"--station-column cannot set {name!r}. It sets: {known}.")
    return chosen


def _is_ignored(name: str, chosen: Choices) -> bool:
    return any(one == name or fnmatchcase(name.lower(), one.lower()) for one in chosen["ignore"])


def assigned(table: pd.DataFrame, source: str, title: str, chosen: Choices) -> StationSheet:
    """The user's choices come first, then the headers that we know."""
    ignored = [header for header in table if _is_ignored(header, chosen)]
    sheet = StationSheet(source, title, table.drop(columns=ignored), table[[]].copy(), table[[]])
    sheet.ignored = ignored
    for name in (name for name in SPELLINGS if name not in _FAILURES):
        sheet.take(name, first_column(sheet.others, chosen[name]))
    for name in (name for name in SPELLINGS if name not in _FAILURES and not sheet.has(name)):
        header = first_column(sheet.others, SPELLINGS[name])
        # A second sheet may call its failures what the first calls its set-up and retrieval.
        is_failure = header in (*chosen["failure_start"], *chosen["failure_end"])
        if header and chosen[name] == ["none"]:
            sheet.ignored.append(sheet.others.pop(header).name)
        elif sheet.has_positions or not is_failure:
            sheet.take(name, header)
    for header in _found(sheet, CAMTRAP_DP_NAMES):
        names = sheet.known.get("station", sheet.others[header])
        sheet.known["station"] = names.where(names != "", sheet.others[header])
        if sheet.used.setdefault("station", header) == header:
            del sheet.others[header]

    for header in list(filter(PROBLEM.fullmatch, sheet.others)):
        sheet.take(header, header)
    starts, ends = (_found(sheet, chosen[name] + SPELLINGS[name]) for name in _FAILURES)
    sheet.take_failures(starts, ends)
    if sheet.has_positions and sheet.has("start", "end"):
        sheet.take_from_and_to()
    _take_zone(sheet, chosen)
    _take_days(sheet, chosen)
    return sheet


def _found(sheet: StationSheet, headers: list[str]) -> list[str]:
    found = (find_column(sheet.others, header) for header in headers)
    return list(dict.fromkeys(filter(None, found)))


def _take_zone(sheet: StationSheet, chosen: Choices) -> None:
    """A zone may be given as it is, or be known by its cells under any header."""
    if not sheet.has("x", "y"):
        return
    forms = {"zone": rf"{UTM_ZONE.pattern}|(EPSG\W*)?\d+", "hemisphere": "N(ORTH)?|S(OUTH)?"}
    for name, form in forms.items():
        for value in chosen[name]:
            if re.fullmatch(form, value.upper()) and sheet.used.get(name) != value:
                sheet.known[name], sheet.used[name] = value, value
    if chosen["zone"]:
        return
    if sheet.has("zone") and sheet.known["zone"].str.upper().str.fullmatch(forms["zone"]).any():
        return
    sheet.put_back("zone")  # A column `crs` may say no more than WGS84.
    for header, cells in sheet.others.items():
        is_named = re.search("zon|utm|huso|fuso|fuseau", header, re.IGNORECASE)
        is_plain = cells.str.fullmatch(r"\d\d ?[C-X]|EPSG:\d+").all() and cells.duplicated().any()
        if (is_named or is_plain) and are_grids(cells, sheet.known["x"], sheet.known["y"]):
            return sheet.take("zone", header)


def _take_days(sheet: StationSheet, chosen: Choices) -> None:
    """Columns under dates; or, if the user says when the occasions were, under numbers."""
    headers = [header for header in sheet.others if header_date(header, True, False)]
    if chosen["occasions"] and not headers:
        headers = numbered_series(sheet.others)
    if headers[1:]:
        sheet.days, sheet.others = sheet.others[headers], sheet.others.drop(columns=headers)
        sheet.used["daily effort"] = f"{headers[0]} to {headers[-1]}"
        sheet.put_back("usage")
    elif (
        sheet.has("usage")
        and not chosen["usage"]
        and not sheet.known["usage"].str.fullmatch(r"[\d. ]+").any()
    ):
        sheet.put_back("usage")  # It may be that of the land.
    elif sheet.has("usage"):
        cells = sheet.known.pop("usage")
        parts = [cell.split() if " " in cell else list(cell) for cell in cells]
        sheet.days = pd.DataFrame(parts, cells.index, dtype=object).fillna("missing")
        sheet.used["daily effort"] = header = sheet.used.pop("usage")
        sheet.days.columns = [f"{header} {n + 1}" for n in sheet.days]


def header_date(header: str, *orders: bool | None) -> pd.Timestamp | None:
    """R puts an X in front of a date, and camtrapR the hour at which its days begin behind it."""
    found = re.fullmatch(r"X?(.{5,}?)(?:\+(\d\d?)h)?", header)
    for day_first in orders if found else ():
        with suppress(ValueError, OverflowError):
            if found and (day := parse_date(found[1], day_first)) and 1970 < day.year < 2100:
                return pd.Timestamp(day) + pd.Timedelta(hours=int(found[2] or 0))
    return None


def numbered_series(others: pd.DataFrame) -> list[str]:
    """Such as occ1, occ2 and so on, or 1-Apr and 2-Apr, if they hold what effort may be."""
    series = defaultdict(list)
    for header, cells in others.items():
        values = numbers(cells[~is_blank(cells)])
        is_mark = cells.str.fullmatch("[xXyYnN✓]?").all()
        if re.search(r"\d", header) and (is_mark or values.between(0, 31).all()):
            stem = "" if _DAY_AND_MONTH.fullmatch(header) else re.sub(r"\d+", "", header)
            series[stem].append(header)
    for headers in series.values():
        cells = others[headers].stack()
        worked = cells[~is_blank(cells) & (numbers(cells) != 0)]
        # Unlike covariates, most occasions have one value: the full effort.
        if len(headers) > 2 and worked.value_counts(normalize=True).max() >= 0.5:
            return headers
    return []
