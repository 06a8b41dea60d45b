"""Tables of camera stations. Positions are given in metres, whatever the table has."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from wildmatch.errors import InputError
from wildmatch.io.columns import first_column
from wildmatch.io.dates import infer_day_first, parse_dates
from wildmatch.io.tables import numbers, read_table, text_table
from wildmatch.messages import examples, log

_SPELLINGS = {
    "station": ["station", "detector", "trap", "trap_id", "station_id", "location_name"],
    "x": ["x", "utm_x", "easting"],
    "y": ["y", "utm_y", "northing"],
    "latitude": ["latitude", "lat", "decimal_latitude"],
    "longitude": ["longitude", "lon", "long", "lng", "decimal_longitude"],
    "start": ["start", "setup_date", "deployment_start", "start_date"],
    "end": ["end", "retrieval_date", "deployment_end", "end_date"],
    "session": ["session"],
}
_CAMTRAP_DP_NAMES = ["location_id", "deployment_id"]  # For a location without a name.
_FORM = "a table with the columns `station`, and `x` and `y` or `latitude` and `longitude`"
_SUMMARY = re.compile(r"(grand |sub-?)?(totals?|sum|mean|average)( \(.*\))?:?", re.IGNORECASE)
PROBLEM = re.compile(r"(problem ?\d*)[\W_]?(from|to)", re.IGNORECASE)
_GPS_ERROR = 50  # Metres between two readings of one station.
_DEGREES = "EPSG:4326"


@dataclass(frozen=True)
class Stations:
    """`rows` has a row for each time that a camera was set up, indexed as in the file.

    `x`, `y`, `latitude` and `longitude` are numbers, and the last two are NaN if they were not
    given. `station`, `session`, `start`, `end` and the file's other columns are text.
    """

    rows: pd.DataFrame
    source: Path | str
    projection: str | None  # Such as EPSG:32737, if `x` and `y` were worked out from degrees.

    def positions(self) -> pd.DataFrame:
        """`x` and `y` in metres, indexed by station."""
        places = self.rows.groupby("station", sort=False)[["x", "y"]]
        shifts = np.hypot(*(self.rows[["x", "y"]] - places.transform("first")).to_numpy().T)
        for row, name in self.rows["station"][shifts > _GPS_ERROR * bool(self.projection)].items():
            raise InputError(
                f"{self.source}, row {row}: {name} is in two places. Give each its own name."
            )
        return places.first()

    def times(self, day_first: bool | None) -> dict[str, tuple[pd.Series, pd.Series]]:
        """For each column of dates: those, and whether each has a time of day."""
        headers = ["start", "end", *filter(PROBLEM.fullmatch, self.rows)]
        own_order = infer_day_first(self.rows[headers].to_numpy().ravel())
        times = {}
        for header, cells in self.rows[headers].items():
            order = day_first if own_order is None else own_order
            found = parse_dates(cells, order, str(self.source))
            # A spreadsheet gives a bare date as 00:00:00, but never with ISO's T.
            times[header] = found, (found != found.dt.normalize()) | cells.str.contains(r"\dT\d")
        return times

    def require(self, names: pd.Series) -> None:
        if lacking := sorted(set(names) - set(self.rows["station"])):
            raise InputError(
                f"{self.source} lacks the stations {examples(lacking)}. Add their rows."
            )


def read_stations(given: str | PathLike[str] | pd.DataFrame) -> Stations:
    path: Path | str
    if isinstance(given, pd.DataFrame):
        path, table = "the DataFrame of stations", text_table(given)
    else:
        given = Path(given)
        is_package = given.is_dir() or given.name == "datapackage.json"  # Camtrap DP
        path = (
            (given if given.is_dir() else given.parent) / "deployments.csv" if is_package else given
        )
        table = read_table(path, [*_SPELLINGS["station"], *_CAMTRAP_DP_NAMES], _FORM)
    headers = {name: first_column(table, spellings) for name, spellings in _SPELLINGS.items()}
    rows = table.drop(columns=list(filter(None, headers.values())))
    rows = rows.assign(**{name: table[one] if one else "" for name, one in headers.items()})
    for header in filter(None, (first_column(table, [one]) for one in _CAMTRAP_DP_NAMES)):
        rows["station"] = rows["station"].where(rows["station"] != "", table[header])
    if (is_summary := rows["station"].map(_SUMMARY.fullmatch).notna()).any():
        log.info(f"{path}: row {examples(rows.index[is_summary])} sums up, and is no station.")
        rows = rows[~is_summary]
    if rows.empty:
        raise InputError(f"{path} lists no stations. It must be {_FORM}.")
    for row in rows.index[rows["station"] == ""]:
        raise InputError(f"{path}, row {row}: the station has no name. Name it, or remove the row.")
    if rows["x"].str.fullmatch(r"(?!1[0-7]\d)[1-9]\d\d[.,]\d{3}").all():
        raise InputError(
            f"{path}: an x such as {rows['x'].iloc[0]} may have decimals or thousands. Write whole "
            "metres, with no separator."
        )
    rows = rows.assign(
        **{name: numbers(rows[name]) for name in ("x", "y", "latitude", "longitude")}
    )

    has_degrees = bool(headers["latitude"] and headers["longitude"])
    is_placed = np.isfinite(rows[["x", "y"]]).all(axis=1)
    if has_degrees and (not is_placed.all() or _look_like_degrees(rows)):
        return projected(rows, path)
    if not (headers["x"] and headers["y"]):
        raise InputError(f"{path} gives no positions in metres or degrees. It must be {_FORM}.")
    for row in rows.index[~is_placed]:
        raise InputError(f"{path}, row {row}: x or y is not a number. Give both, in metres.")
    if _look_like_degrees(rows):
        raise InputError(
            f"{path}: `{headers['x']}` and `{headers['y']}` seem to be degrees, and not metres. "
            "Call those columns `longitude` and `latitude`, and they are projected to UTM."
        )
    return Stations(rows, path, None)


def _look_like_degrees(rows: pd.DataFrame) -> bool:
    """As metres, they would be exact to the millimetre, or put two stations within reach."""
    places = rows[["x", "y"]].drop_duplicates().to_numpy()
    if np.abs(places).max() > 180 or (places == places.round()).all():
        return False
    return bool((places != places.round(2)).any() or (pdist(places) < 2).any())


def projected(rows: pd.DataFrame, path: Path | str) -> Stations:
    """All into the UTM zone of their centre, so that distances hold across a zone's edge."""
    from pyproj import Transformer

    east, north = rows["longitude"], rows["latitude"]
    for row in rows.index[~((east.abs() <= 180) & (north.abs() <= 90))]:
        raise InputError(
            f"{path}, row {row}: the latitude or longitude is not in decimal degrees. Write them "
            "as -1.25 and 36.81."
        )
    centre = np.angle(np.exp(1j * np.radians(east.to_numpy())).sum(), deg=True)
    for row in rows.index[((east - centre + 180) % 360 - 180).abs() > 15]:
        raise InputError(
            f"{path}, row {row}: the station is too far from the others to share a UTM zone. "
            "Check the longitudes, or give `x` and `y` in metres."
        )
    zone = int((centre + 180) // 6) % 60 + 1
    projection = f"EPSG:{(32600 if north.mean() >= 0 else 32700) + zone}"
    x, y = Transformer.from_crs(_DEGREES, projection, always_xy=True).transform(
        east.tolist(), north.tolist()
    )
    log.info(f"{path}: the degrees are projected to UTM zone {zone} ({projection}).")
    return Stations(rows.assign(x=np.round(x, 1), y=np.round(y, 1)), path, projection)
