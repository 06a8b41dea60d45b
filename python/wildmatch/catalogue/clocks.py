"""Camera clocks that are plainly wrong. They are reported, and never corrected."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import combinations

import numpy as np
import pandas as pd

from wildmatch.messages import counted, examples

_BEFORE_DIGITAL_CAMERAS = datetime(1995, 1, 1)
_MOST_IN_A_SECOND = 20
_LONG_SILENCE = timedelta(days=365)
_MOST_OF_A_YEAR = timedelta(days=270)  # A clock with the wrong year leaves this long a silence.
_OUTLIER_SHARE = 0.1
_LEAST_VISITS, _MOST_VISITS, _MOST_CAMERAS = 4, 1000, 4
_TOGETHER = 120  # Seconds, within which both cameras see one passing animal.


def clock_faults(shots: pd.DataFrame, gap: timedelta) -> tuple[pd.Series, pd.Series]:
    """Per row, the end of a sentence about its clock, or ""; and whether that clock stood still.

    `shots` has `station`, `camera`, `path` and `taken`, and is in order of time at each station.
    """
    taken, faults = shots["taken"], pd.Series("", shots.index, object)
    for _, rows in shots.groupby("station"):
        cameras = list(rows.groupby("camera")["taken"])
        for (one, own), (_, other) in combinations(cameras[:_MOST_CAMERAS][::-1], 2):
            if ahead := _offset(own, other, gap):
                how = f"{timedelta(seconds=abs(ahead))} {'ahead of' if ahead > 0 else 'behind'}"
                faults[own.index] = f"({one}) is {how} the other camera's"

    in_order = taken.sort_values()
    era = (in_order.diff() > _LONG_SILENCE).cumsum()
    size, start = (in_order.groupby(era).transform(how) for how in ("size", "min"))
    is_outlier = size < _OUTLIER_SHARE * size.max()
    was_reset = (start.dt.day_of_year == 1) & (size < size.max())
    faults[era.index[is_outlier | was_reset]] = "is over a year away from most photos"
    for times, _ in _strays(shots["station"], taken, _LONG_SILENCE):
        faults[times.index] = "is over a year away from most photos"
    faults[taken < _BEFORE_DIGITAL_CAMERAS] = "is set before 1995"
    faults[taken > datetime.now() + timedelta(days=1)] = "is in the future"
    frames = shots.groupby(["station", "camera", "taken"])["path"].transform("nunique")
    faults[frames > _MOST_IN_A_SECOND] = "stands still"
    return faults, frames > _MOST_IN_A_SECOND


def stray_station(rows: pd.DataFrame) -> str:
    """A sentence on a station whose photos lie far from the others', or "".

    `rows` has `station`, `file` and `taken`. With no stations, folders stand in for them, but only
    over several years.
    """
    places, silence = rows["station"], _MOST_OF_A_YEAR
    if not places.all():
        places, silence = rows["file"].map(lambda file: str(file.parent)), 5 * _LONG_SILENCE
    for times, main in _strays(places, rows["taken"], silence):
        return (
            f"{examples(places[times.index].unique())} has {counted(len(times), 'photo')} from "
            f"{times.min():%Y-%m-%d} on, but most are from {main.min():%Y-%m-%d} to "
            f"{main.max():%Y-%m-%d}."
        )
    return ""


def _strays(
    places: pd.Series, taken: pd.Series, silence: timedelta
) -> Iterator[tuple[pd.Series, pd.Series]]:
    """The times of each stray, and the main survey's. One that returns to its stations is none."""
    in_order = taken.sort_values()
    eras = [times for _, times in in_order.groupby((in_order.diff() > silence).cumsum())]
    # Of two alike, the later is the main one: a clock that was reset is early.
    eras.sort(key=lambda times: (places[times.index].nunique(), len(times)))
    for times in eras[:-1]:
        own, usual, main = set(places[times.index]), set(places[eras[-1].index]), eras[-1]
        gap = max(main.min() - times.max(), times.min() - main.max())
        never_returns = own.isdisjoint(usual) and len(own) <= max(1, len(usual) / 2)
        if never_returns or (len(own) == 1 and len(usual) > 2 and gap > 2 * _LONG_SILENCE):
            yield times, main


def _offset(own: pd.Series, other: pd.Series, gap: timedelta) -> int:
    """Seconds that one camera is ahead, if a shift past `gap` makes most visits coincide."""
    first, second = (
        times[~(times.diff() <= gap)].to_numpy("datetime64[s]").astype(int)[:_MOST_VISITS]
        for times in (own, other)
    )
    visits = min(len(first), len(second))
    shifts = np.sort(np.subtract.outer(first, second).ravel())
    agreeing = np.searchsorted(shifts, shifts + _TOGETHER) - np.arange(len(shifts))
    best, as_they_are = agreeing.argmax(), (np.abs(shifts) <= gap.total_seconds()).sum()
    if agreeing[best] < max(_LEAST_VISITS, 0.6 * visits, 3 * as_they_are):
        return 0
    return int(60 * round(shifts[best + agreeing[best] // 2] / 60))
