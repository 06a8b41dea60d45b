"""The app's plots, as SVG. The browser sets their text, so a name may be in any script."""

import io
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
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
_UNCROWDED = 60  # Stations on a map.
_Places = Mapping[str, tuple[float, float]]  # Each station's x and y, in metres.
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


def station_map(places: _Places, visits: Counter[str]) -> bytes:
    """`visits` has one individual's encounters at some of the stations."""
    radii = {name: min(3 + 1.5 * count**0.5, 11) for name, count in visits.items()}
    return _svg((_NARROW, 3.2), partial(_draw_map, places, radii, set(visits), 10))


def survey_map(places: _Places, photos: Counter[str]) -> bytes:
    """Every station has its name, and is the larger the more photos it took."""
    most = max(photos.values(), default=1)
    radii = {name: 3 + 8 * (count / most) ** 0.5 for name, count in photos.items()}
    letters = 9 if len(places) <= _UNCROWDED else 5
    return _svg((_WIDE, 5), partial(_draw_map, places, radii, set(places), letters))


def _draw_map(
    places: _Places, radii: Mapping[str, float], named: set[str], letters: int, axes: Axes
) -> None:
    points = np.reshape(list(places.values()), (-1, 2)) / 1000
    points -= points.min(axis=0, initial=np.inf)
    (x, y), sizes = points.T, np.array([radii.get(name, 0) for name in places])
    axes.scatter(x[sizes == 0], y[sizes == 0], s=14, color=_QUIET)
    axes.scatter(x[sizes > 0], y[sizes > 0], s=4 * sizes[sizes > 0] ** 2, color=_ACCENT, alpha=0.75)
    for name, point, radius in zip(places, points, sizes, strict=True):
        if name in named:
            above = 0, max(radius, 2) + 2
            label = axes.annotate(name, point, above, "data", "offset points", ha="center")
            label.set(size=letters, in_layout=False)
    axes.margins(0.12)
    axes.set_aspect("equal", "datalim")
    axes.set(xlabel="km east", ylabel="km north")
