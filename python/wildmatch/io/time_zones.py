"""Times that state their offset from UTC, as the clock at the study's site would show them."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.dates import parse_dates

_OFFSET = r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?|Z|UTC|GMT"
_AFTER_A_TIME = re.compile(rf"\d:\d\d(?:[.,]\d+)? ?(?:[AP]M )?({_OFFSET})$", re.IGNORECASE)


def read_zone(given: str) -> tzinfo:
    try:
        return _fixed_zone(given) or ZoneInfo(given)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"There is no time zone {given!r}. Name one as in Africa/Nairobi, or give its offset "
            "as in +03:00."
        ) from None


def stated_zones(cells: pd.Series) -> pd.Series:
    """Of the cells that state one."""
    found = cells.map(_AFTER_A_TIME.search).dropna()
    return found.map(lambda one: _fixed_zone(one[1]))


def in_zone(cells: pd.Series, zone: str, day_first: bool | None, source: str) -> pd.Series:
    """A cell that states no offset is local time already, and stays as it is."""
    local, stated = read_zone(zone), stated_zones(cells)
    written = parse_dates(cells[stated.index], day_first, source)
    moments: list[datetime] = [
        time.to_pydatetime().replace(tzinfo=own) for time, own in zip(written, stated, strict=True)
    ]
    moved = pd.Series([one.astimezone(local).isoformat() for one in moments], stated.index, object)
    return cells.mask(cells.index.isin(stated.index), moved)


def _fixed_zone(text: str) -> timezone | None:
    if not (found := re.fullmatch(_OFFSET, text.strip(), re.IGNORECASE)):
        return None
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return timezone(-offset if found[1] == "-" else offset)
