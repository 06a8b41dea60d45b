"""The app's plots, as SVG. The browser sets their text, so a name may be in any script."""

import io
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from natsort import natsorted

_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e2e3e0",
}
_ACCENT, _QUIET = "#1f5fa8", "#9aa0a5"
_WIDE, _NARROW = 6, 3.8  # Inches.
_LETTERS = 14  # Of a station's name beside an axis.
_drawing = threading.Lock()  # matplotlib's settings are shared by all threads.


def _svg(size: tuple[float, float], draw: Callable[[Axes], None]) -> bytes:
    with _drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        figure.savefig(content := io.BytesIO(), format="svg")
    return content.getvalue()


def discovery_curve(curve: Sequence[tuple[int, str]]) -> bytes:
    """For each encounter in order of time, the individuals so far and its session."""

    def draw(axes: Axes) -> None:
        axes.plot([0, *(count for count, _ in curve)], color=_ACCENT, linewidth=2)
        starts = {session: place for place, (_, session) in reversed(list(enumerate(curve)))}
        for session in filter(None, starts):
            axes.axvline(starts[session], color=_QUIET, linewidth=0.6)
            place, above = (starts[session], 1), axes.get_xaxis_transform()
            axes.annotate(
                session, place, (3, 0), above, "offset points", rotation=90, va="top", size=9
            )
        axes.set(xlabel="Confirmed encounters, in order of time", ylabel="Individuals")
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.grid(axis="y")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))

    return _svg((_WIDE, 2.9), draw)


def timeline(visits: set[tuple[str, str]]) -> bytes:
    """A row for each station, and a dot for each of its days."""
    stations = natsorted({station for station, _ in visits})

    def draw(axes: Axes) -> None:
        days = np.array([day for _, day in visits], "datetime64[D]")
        axes.scatter(days, [stations.index(name) for name, _ in visits], color=_ACCENT, alpha=0.75)
        if len(days):
            margin = np.timedelta64(3, "D") + np.ptp(days) // 20
            axes.set_xlim(days.min() - margin, days.max() + margin)
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=2, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
        axes.set_yticks(range(len(stations)), [name[:_LETTERS] for name in stations])
        axes.set_ylim(len(stations), -1)
        axes.grid(axis="y")

    return _svg((_NARROW, 0.8 + 0.2 * len(stations)), draw)


def station_map(places: Mapping[str, tuple[float, float]], visits: Counter[str]) -> bytes:
    """`places` has every station's x and y in metres, and `visits` the encounters at some."""

    def draw(axes: Axes) -> None:
        points = np.reshape(list(places.values()), (-1, 2)) / 1000
        points -= points.min(axis=0, initial=np.inf)
        axes.scatter(points[:, 0], points[:, 1], 10, color=_QUIET)
        for name, (x, y) in zip(places, points, strict=True):
            if visits[name]:
                radius = min(3 + 1.5 * visits[name] ** 0.5, 11)
                axes.scatter(x, y, 4 * radius**2, color=_ACCENT, alpha=0.75)
                axes.annotate(name, (x, y), (0, radius + 2), "data", "offset points", ha="center")
        axes.margins(0.12)
        axes.set_aspect("equal", "datalim")
        axes.set(xlabel="km east", ylabel="km north")

    return _svg((_NARROW, 3.2), draw)
