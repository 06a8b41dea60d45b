"""Where the marks of the survey report's charts and maps go, in the units of their SVG."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from wildmatch.population.sessions import Session

_ACROSS, _UP = (52, 620), (160, 10)  # A chart's frame.
_MAP, _MARGIN = np.array([640, 460]), 36


def discovery_chart(identities: pd.Series) -> dict[str, Any] | None:
    """From each encounter's individual, in order of time."""
    if identities.empty:
        return None
    counts = np.append(0, (~identities.duplicated()).cumsum())
    return _chart(np.arange(len(counts)), counts)


def effort_chart(session: Session) -> dict[str, Any] | None:
    """The outline of a bar for each occasion, and a gap where no camera worked."""
    if session.effort is None or not session.count:
        return None
    working = np.zeros(session.steps[-1] + 1)
    working[session.steps] = session.usage().sum()
    edges = np.arange(len(working) + 1) * (session.length / pd.Timedelta(days=1))
    return _chart(edges.repeat(2), np.pad(working.repeat(2), 1))


def _chart(x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    places, ticks = [], []
    for values, ends, most in ((x, _ACROSS, 8), (y, _UP, 4)):
        steps = MaxNLocator(most, integer=True, steps=[1, 2, 5]).tick_values(
            0, max(values.max(), 1)
        )
        places.append(np.interp(values, steps[[0, -1]], ends).round(1))
        ticks.append(list(zip(np.linspace(*ends, len(steps)).round(1), steps, strict=True)))
    points = " ".join(f"{across},{up}" for across, up in zip(*places, strict=True))
    return {"points": points, "across": ticks[0], "up": ticks[1]}


class StationMap:
    """It keeps the stations' layout and scale, and nothing that says where on earth they are."""

    def __init__(self, positions: pd.DataFrame) -> None:
        offsets = positions - (positions.min() + positions.max()) / 2
        scale = ((_MAP - 2 * _MARGIN) / (2 * offsets.max()).clip(100)).min()
        self.width, self.height = _MAP[0], round(2 * (scale * offsets["y"].max() + _MARGIN)) + 20
        centre = np.array([self.width, self.height - 20]) / 2
        self.stations = (offsets * [scale, -scale] + centre).round().astype(int)
        metres = MaxNLocator(5, steps=[1, 2, 5]).tick_values(0, self.width / scale / 2)[1]
        self.bar = round(metres * scale)
        self.bar_label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"

    def visits(self, seen: pd.DataFrame) -> list[tuple[int, int, float]]:
        """A circle for each station that has some of these encounters. Its area counts them."""
        counts = seen["station"][seen["station"].isin(self.stations.index)].value_counts()
        radii = np.sqrt(counts / max(counts.max(), 4)) * 14
        return list(self.stations.loc[counts.index].assign(r=radii.round(1)).itertuples(False))

    def moves(self, seen: pd.DataFrame) -> list[tuple[int, ...]]:
        """A line between the stations of each animal's consecutive encounters."""
        placed = seen[seen["station"].isin(self.stations.index) & (seen["date"] != "")]
        steps = zip(placed.groupby("identity")["station"].shift(), placed["station"], strict=True)
        pairs = {tuple(sorted(pair)) for pair in steps if pd.notna(pair[0]) and pair[0] != pair[1]}
        return [tuple(self.stations.loc[list(pair)].to_numpy().flat) for pair in sorted(pairs)]
