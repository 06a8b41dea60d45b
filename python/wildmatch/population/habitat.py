"""Where an animal's range may be centred: a grid of cells around the stations."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree

from wildmatch.errors import InputError
from wildmatch.io.columns import first_column
from wildmatch.io.stations import Stations
from wildmatch.io.tables import numbers, read_table, text_table
from wildmatch.messages import examples, log
from wildmatch.population.likelihood import NoEstimate

_AXES = ["x", "utm_x", "easting"], ["y", "utm_y", "northing"]
_FORM = "GeoJSON polygons, or a table with the `x` and `y` in metres of a regular grid's cells"
_SAMPLES = 3  # Along each side of a cell, to tell how much of it is habitat.


@dataclass(frozen=True)
class Grid:
    centres: np.ndarray
    sides: np.ndarray  # A cell's width and height.

    @property
    def shape(self) -> Any:
        half = 0.501 * self.sides  # Rounded coordinates must leave no cracks between the cells.
        boxes = shapely.box(*(self.centres - half).T, *(self.centres + half).T)
        return shapely.simplify(shapely.union_all(boxes), self.sides.min() / 100)

    def holds(self, points: np.ndarray) -> np.ndarray:
        steps, _ = KDTree(self.centres / self.sides).query(points / self.sides, p=np.inf)
        return steps <= 1  # A station may stand in a gap between the cells that were kept.

    def cells(
        self, stations: np.ndarray, reach: float, side: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Its own, unless they are far from that size."""
        centres = _within(self.centres, stations, reach + self.sides.max())
        parts = max(round(self.sides.max() / side), 1)
        points = _within(_split(centres, self.sides, parts), stations, reach)
        sides = self.sides / parts
        return _gathered(points, sides, max(int(side / sides.max()), 1))


@dataclass(frozen=True)
class Polygons:
    shape: Any

    def holds(self, points: np.ndarray) -> np.ndarray:
        return shapely.intersects_xy(self.shape, *points.T)

    def cells(
        self, stations: np.ndarray, reach: float, side: float
    ) -> tuple[np.ndarray, np.ndarray]:
        centres, _ = cells_around(stations, reach, side)
        points = _split(centres, np.full(2, side), _SAMPLES)
        return _gathered(points[self.holds(points)], np.full(2, side / _SAMPLES), _SAMPLES)


Habitat = Grid | Polygons


def cells_around(
    stations: np.ndarray, reach: float, side: float, habitat: Habitat | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The centres and areas of those within `reach` of a station, about `side` wide."""
    if habitat:
        return habitat.cells(stations, reach, side)
    steps = np.arange(-(most := int(reach / side) + 1), most + 1)
    corner = stations.min(axis=0)
    near = np.round((stations - corner) / side)[:, None] + _pairs(steps)
    centres = _within(np.unique(near.reshape(-1, 2), axis=0) * side + corner, stations, reach)
    return centres, np.full(len(centres), side**2)


def _pairs(steps: np.ndarray) -> np.ndarray:
    return np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2)


def _within(points: np.ndarray, stations: np.ndarray, reach: float) -> np.ndarray:
    return points[KDTree(stations).query(points)[0] <= reach]


def _split(centres: np.ndarray, sides: np.ndarray, parts: int) -> np.ndarray:
    offsets = _pairs((np.arange(parts) + 0.5) / parts - 0.5) * sides
    return (centres[:, None] + offsets).reshape(-1, 2)


def _gathered(points: np.ndarray, sides: np.ndarray, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Into blocks of `each` by `each` cells."""
    if not len(points):
        raise NoEstimate("The habitat has no ground near the stations.")
    blocks = np.round((points - points.min(axis=0)) / sides) // each
    grouped = pd.DataFrame(points).groupby(list(blocks.T))
    return grouped.mean().to_numpy(), grouped.size().to_numpy() * sides.prod()


def habitat_of(
    given: str | PathLike[str] | pd.DataFrame | None, stations: Stations | None
) -> Habitat | None:
    if given is None:
        return None
    if not stations:
        raise InputError("A habitat needs the stations' positions. Add --stations TABLE.")
    positions = stations.rows.groupby("station")[["x", "y"]].first()
    return read_habitat(given, positions, stations.projection)


def read_habitat(
    given: str | PathLike[str] | pd.DataFrame, positions: pd.DataFrame, projection: str | None
) -> Habitat:
    """In the metres of the stations' `positions`, which are of that `projection` if it is known."""
    habitat: Habitat
    if isinstance(given, pd.DataFrame):
        habitat = _grid(text_table(given), source := "The DataFrame of habitat")
    elif Path(source := str(given)).suffix.lower() in (".geojson", ".json"):
        habitat = _polygons(Path(given), projection)
    elif not Path(given).is_file():
        raise InputError(f"The habitat {given} is no file. It must be {_FORM}.")
    else:
        habitat = _grid(read_table(Path(given), _AXES[0], _FORM), source)
    outside = positions.index[~habitat.holds(positions.to_numpy())]
    if len(outside) > len(positions) / 2:
        raise InputError(
            f"{source}: most stations lie outside this habitat, such as {examples(outside)}. Give "
            f"it in the stations' own metres{f' ({projection})' * bool(projection)}, or give both "
            "it, as GeoJSON, and the stations in degrees."
        )
    if len(outside):
        log.warning(f"{source}: the stations {examples(outside)} lie outside this habitat.")
    return habitat


def _grid(table: pd.DataFrame, source: str) -> Grid:
    headers = [first_column(table, spellings) for spellings in _AXES]
    if None in headers:
        raise InputError(f"{source} has no columns `x` and `y`. It must be {_FORM}.")
    cells = table[headers].apply(numbers)
    for row in cells.index[~np.isfinite(cells).all(axis=1)]:
        raise InputError(f"{source}, row {row}: x or y is not a number. Give both, in metres.")
    if header := first_column(table, ["habitat"]):  # As SPACECAP's files have it.
        is_habitat = table[header].str.casefold().isin(["1", "true", "yes"])
        if (is_habitat | table[header].str.casefold().isin(["0", "false", "no"])).all():
            cells = cells[is_habitat]
    centres = np.unique(cells.to_numpy(), axis=0)
    if len(centres) < 4:
        raise InputError(f"{source} has too few cells. It must be {_FORM}.")
    # Rounded coordinates and a slightly turned grid are regular enough.
    apart, _ = KDTree(centres).query(centres, 2)
    side = np.median(apart[:, 1])
    if (apart[:, 1] < 0.9 * side).any() or np.mean(apart[:, 1] < 1.1 * side) < 0.8:
        raise InputError(f"{source}: the points are not evenly spaced. It must be {_FORM}.")
    return Grid(centres, _sides(centres, side))


def _sides(centres: np.ndarray, shorter: float) -> np.ndarray:
    """A raster in degrees has cells that are not square in metres."""
    _, neighbours = KDTree(centres).query(centres, min(len(centres), 9))
    steps = np.abs(centres[neighbours[:, 1:]] - centres[:, None])
    sides = []
    for along, across in (steps.transpose(2, 0, 1), steps.transpose(2, 0, 1)[::-1]):
        gaps = np.where(across < shorter / 4, along, np.inf).min(axis=1)
        gaps = gaps[np.isfinite(gaps)]
        sides.append(gaps[gaps < 1.1 * np.median(gaps)].mean() if len(gaps) else shorter)
    return np.array(sides)


def _polygons(path: Path, projection: str | None) -> Polygons:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        content = json.loads(path.read_bytes())
        features = [one.get("geometry", one) for one in content.get("features", [content])]
        shapes = shapely.make_valid([shapely.geometry.shape(one) for one in features if one])
        shape = shapely.union_all(shapely.force_2d(shapes[shapely.area(shapes) > 0]))
        stated = (content.get("crs") or {}).get("properties", {}).get("name")
        if shape.is_empty:
            raise ValueError("it has no polygons")
        if np.abs(shape.bounds).max() <= 180:
            # Stations in unnamed metres are most likely in UTM. If not, they fall outside.
            east, north = shape.representative_point().coords[0]
            zone = (32601 if north >= 0 else 32701) + int((east + 180) // 6) % 60
            stated, projection = stated or "EPSG:4326", projection or f"EPSG:{zone}"
            shape = shapely.segmentize(shape, 0.05)  # A straight edge in degrees bends in metres.
        if stated and projection:
            convert = Transformer.from_crs(stated, projection, always_xy=True).transform
            shape = shapely.transform(shape, lambda points: np.column_stack(convert(*points.T)))
    except (
        *(OSError, ValueError, TypeError, LookupError, AttributeError),
        *(shapely.errors.ShapelyError, ProjError),
    ) as error:
        raise InputError(f"{path} cannot be read ({error}). It must be {_FORM}.") from None
    shapely.prepare(shape)
    return Polygons(shape)
