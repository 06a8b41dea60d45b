"""Where stations stand: from degrees or a grid with its zone to metres, and which cannot be so."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from wildmatch.errors import InputError
from wildmatch.io.tables import numbers
from wildmatch.messages import examples, log

METRES, DEGREES = ["x", "y"], ["longitude", "latitude"]
UTM_ZONE = re.compile(r"(?:UTM)?\W*(?:ZONE)? ?0?([1-5]?\d|60)\W?(NORTH|SOUTH|[C-HJ-NP-X])?")
_EPSG = re.compile(r"(?:EPSG\W*)?(\d{4,5})")
_WGS84, _UTM_NORTH, _UTM_SOUTH = 4326, 32600, 32700
_BANDS = "CDEFGHJKLMNPQRSTUVWX"  # Of 8 degrees each, from 80 south.
_NORTHINGS_OF_BAND_S = 3_540_000, 4_435_000
_PATAGONIA = range(18, 22)  # The only zones with land at those northings in the south.
_EARTH_RADIUS = 6_371_000
_NEIGHBOURLY = 10_000, 100_000  # Metres. Between these, ten times the usual spacing joins a group.
_FAR = 50_000


def in_metres(rows: pd.DataFrame, source: Path | str) -> tuple[pd.DataFrame, str | None]:
    """With numbers in `x`, `y`, `latitude` and `longitude`; and the grid, if it is known."""
    if rows["x"].str.fullmatch(r"(?!1[0-7]\d)[1-9]\d\d[.,]\d{3}").all():
        raise InputError(
            f"{source}: an x such as {rows['x'].iloc[0]} may have decimals or thousands. Write "
            "whole metres, with no separator."
        )
    has_degrees = rows[DEGREES].any().all()
    rows = rows.assign(**{name: numbers(rows[name]) for name in METRES + DEGREES})
    is_placed = np.isfinite(rows[METRES]).all(axis=1)
    if has_degrees and (not is_placed.all() or _look_like_degrees(rows)):
        return rows.assign(x=np.nan, y=np.nan), None
    for row in rows.index[~is_placed]:
        raise InputError(
            f"{source}, row {row}: x or y is not a number. Give both in metres, with no separator "
            "between thousands."
        )
    if rows["zone"].any() and (grids := _grids(rows, source)) is not None:
        return _from_grids(rows, grids, source)
    if _look_like_degrees(rows):
        raise InputError(
            f"{source}: x and y seem to be degrees, and not metres. Call those columns "
            "`longitude` and `latitude`, and they are projected to UTM."
        )
    places = rows[METRES].to_numpy()
    if _is_utm(1000 * places).all() and (places % 1).any() and 0 < np.ptp(places, 0).max() < 50:
        raise InputError(
            f"{source}: x and y seem to be kilometres, such as {places[0, 0]:g}. Give them in "
            "metres."
        )
    return rows, None


def _look_like_degrees(rows: pd.DataFrame) -> bool:
    """As metres, they would be exact to the millimetre, or put two stations within reach."""
    places = rows[METRES].drop_duplicates().to_numpy()
    if np.abs(places).max() > 180 or (places == places.round()).all():
        return False
    return bool((places != places.round(2)).any() or (pdist(places) < 2).any())


def are_grids(cells: pd.Series, x: pd.Series, y: pd.Series) -> bool:
    """Whether a column names UTM zones or EPSG codes, and not the zones of a park."""
    names = cells[cells != ""].str.upper()
    if names.str.fullmatch(r"EPSG\W*\d+|32[67]\d\d").any():
        return True
    zones = [UTM_ZONE.fullmatch(name) for name in names]
    known = {int(one[1]) for one in zones if one}
    is_utm = _is_utm(np.column_stack([numbers(x), numbers(y)]))
    if 2 * sum(map(bool, zones)) <= len(zones) or not is_utm.any():
        return False
    if any(one[2] for one in zones if one):
        return max(known) - min(known) in (0, 1, 2, 59)
    # Stations on both sides of a zone's edge have eastings from both ends of the range.
    return len(known) == 1 or (len(known) == 2 and np.ptp(numbers(x)[is_utm]) > 200_000)


def _grids(rows: pd.DataFrame, source: Path | str) -> pd.Series | None:
    """Each row's EPSG code. None for one zone in an unknown hemisphere: distances hold there."""
    names = rows["zone"].str.upper()
    if names[names != ""].nunique() == 1:  # It is often written in the first row only.
        names = names.replace("", names.max())
    grids, zones = {}, set()
    for row, name, side, north in zip(
        rows.index, names, rows["hemisphere"], rows["y"], strict=True
    ):
        if found := _EPSG.fullmatch(name):
            grids[row] = int(found[1])
        elif (found := UTM_ZONE.fullmatch(name)) and int(found[1]):
            zones.add(zone := int(found[1]))
            if (is_south := _is_south(zone, found[2] or "", side.upper(), north)) is not None:
                grids[row] = (_UTM_SOUTH if is_south else _UTM_NORTH) + zone
        else:
            raise InputError(
                f"{source}, row {row}: {name!r} is no zone. Write it as 17N, 36K or EPSG:32617."
            )
    if len(grids) == len(rows):
        return pd.Series(grids)
    if len(zones) > 1 or grids:
        raise InputError(
            f"{source}, row {rows.index.difference(list(grids))[0]}: the zone does not say which "
            "side of the equator it is on. Add --station-column hemisphere=north or =south."
        )
    return None


def _is_south(zone: int, letter: str, side: str, north: float) -> bool | None:
    """S means the south to some, and a band of latitudes in the north to others."""
    if letter in ("", "S") and side:
        return side[0] == "S" or (len(side) == 1 and side < "N")
    if letter == "S" and _NORTHINGS_OF_BAND_S[0] < north < _NORTHINGS_OF_BAND_S[1]:
        return None if zone in _PATAGONIA else False
    return letter[0] == "S" or letter < "N" if letter else None


def _from_grids(
    rows: pd.DataFrame, grids: pd.Series, source: Path | str
) -> tuple[pd.DataFrame, str | None]:
    """With degrees. The metres stay if they are true ones, and all of one grid."""
    from pyproj import Proj
    from pyproj.exceptions import ProjError

    degrees = pd.DataFrame(np.nan, rows.index, DEGREES)
    for code, own in rows.groupby(grids):
        with suppress(ProjError):
            degrees.loc[own.index] = _transformed(own[METRES].to_numpy(), code, _WGS84)
    is_off_the_grid = grids.between(_UTM_NORTH, _UTM_SOUTH + 60) & ~_is_utm(rows[METRES].to_numpy())
    band = rows["zone"].str.upper().str.extract(r"\d\W?([C-HJ-MP-RT-X])$", expand=False)
    middle = band.dropna().map(lambda letter: 8 * _BANDS.index(letter) - 76).astype(float)
    is_off_the_grid |= (degrees["latitude"] - middle).abs().reindex(rows.index) > 12
    for one in rows[is_off_the_grid | ~np.isfinite(degrees).all(axis=1)].itertuples():
        raise InputError(
            f"{source}, row {one.Index}: {one.station} cannot be at x {one.x:.10g}, y {one.y:.10g} "
            f"in zone {one.zone or grids[one.Index]}. Check for a missing digit, or x and y "
            "swapped. If that column holds no map zones, add --station-column zone=none."
        )
    rows = rows.assign(**rows[DEGREES].fillna(degrees))
    if grids.nunique() == 1 and (grid := Proj(int(grids.iloc[0]))).crs.is_projected:
        scale = grid.get_factors(*degrees.iloc[0]).meridional_scale
        if grid.crs.axis_info[0].unit_name == "metre" and abs(scale - 1) < 0.01:
            return rows, f"EPSG:{grids.iloc[0]}"
    return rows.assign(**degrees, x=np.nan, y=np.nan), None


def _transformed(places: np.ndarray, grid: int, other: int) -> np.ndarray:
    from pyproj import Transformer

    transformer = Transformer.from_crs(int(grid), other, always_xy=True)
    return np.column_stack(transformer.transform(*places.T.tolist()))


def _is_utm(places: np.ndarray) -> np.ndarray:
    east, north = places.T
    return (east >= 100_000) & (east < 1_000_000) & (north > 0) & (north <= 10_000_000)


def require_degrees(rows: pd.DataFrame, source: Path | str) -> None:
    for row in rows.index[~(rows[DEGREES].abs() <= [180, 90]).all(axis=1)]:
        raise InputError(
            f"{source}, row {row}: the latitude or longitude is not in decimal degrees. Write them "
            "as -1.25 and 36.81."
        )


def projected(rows: pd.DataFrame, source: Path | str) -> tuple[pd.DataFrame, str]:
    """All into the UTM zone of their centre, so that distances hold across a zone's edge."""
    east = rows["longitude"]
    centre = np.angle(np.exp(1j * np.radians(east.to_numpy())).sum(), deg=True)
    for row in rows.index[((east - centre + 180) % 360 - 180).abs() > 15]:
        raise InputError(
            f"{source}, row {row}: the station is too far from the others to share a UTM zone. "
            "Check the longitudes, or give `x` and `y` in metres."
        )
    zone = int((centre + 180) // 6) % 60 + 1
    grid = (_UTM_NORTH if rows["latitude"].mean() >= 0 else _UTM_SOUTH) + zone
    x, y = _transformed(rows[DEGREES].to_numpy(), _WGS84, grid).round(1).T
    log.info(f"{source}: the positions are projected to UTM zone {zone} (EPSG:{grid}).")
    return rows.assign(x=x, y=y), f"EPSG:{grid}"


def strays(rows: pd.DataFrame) -> Iterator[tuple[object, str]]:
    """The rows whose position cannot be true, each with the complaint."""
    for row, name in rows["station"][(rows[DEGREES] == 0).all(axis=1)].items():
        yield row, f"{name} is at latitude 0 and longitude 0. Give its true position."
    for _, session in rows.groupby("session"):
        for axes in DEGREES, METRES:
            placed = session.dropna(subset=axes).drop_duplicates(axes)
            if len(placed) > 1:
                yield from _far_groups(placed, axes == DEGREES)


def _far_groups(rows: pd.DataFrame, in_degrees: bool) -> Iterator[tuple[object, str]]:
    """Several stations together are another study area, unless one slip explains them all."""
    places = rows[DEGREES if in_degrees else METRES].to_numpy()
    in_space = _on_the_globe if in_degrees else np.asarray
    tree = KDTree(points := in_space(places))
    reach = np.clip(10 * np.median(tree.query(points, [2])[0]), *_NEIGHBOURLY)
    _, groups = connected_components(tree.sparse_distance_matrix(tree, reach), directed=False)
    sizes = np.bincount(groups)
    main = groups == sizes.argmax()
    if not in_degrees and (is_utm := _is_utm(places)).any():
        main = groups == np.bincount(groups[is_utm]).argmax()
    home, width = KDTree(points[main]), np.linalg.norm(np.ptp(points[main], axis=0))
    is_scattered = main.sum() == 1 or (sizes == 1).sum() > max(2, len(rows) / 5)
    areas = rows.get("area", pd.Series("", rows.index))

    for own in (groups == group for group in np.unique(groups[~main])):
        if areas[own].all() and not areas[own].isin(areas[main]).any() and areas.duplicated().any():
            continue
        gap = KDTree(points[~own]).query(points[own])[0].min()
        slips = _slips_in_degrees(places[own]) if in_degrees else _slips_in_metres(places[own])
        causes = [
            cause
            for cause, mended in slips
            if np.isfinite(mended).all()
            and home.query(in_space(mended))[0].min() < min(reach, _FAR)
        ]
        if not in_degrees and gap > _FAR and is_utm[main].all() and not is_utm[own].any():
            causes.append("A digit may be missing, or 0 may stand for a blank")
        if causes or (own.sum() == 1 and gap > max(_FAR, width) and not is_scattered):
            names = rows["station"][own]
            yield (
                names.index[0],
                f"{examples(names)} {'is' if len(names) == 1 else 'are'} {gap / 1000:,.0f} km "
                f"from the other stations. {next(iter(causes), 'Check the position')}. If it is "
                "right, add a column `area` that names each station's study area.",
            )


def _on_the_globe(degrees: np.ndarray) -> np.ndarray:
    east, north = np.radians(degrees).T
    axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return _EARTH_RADIUS * np.column_stack(axes)


def _slips_in_degrees(places: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """What may have gone wrong, and where the stations would then be."""
    for signs in (1, -1), (-1, 1), (-1, -1):
        yield "A minus sign seems to be lost or added", places * signs
    yield "Latitude and longitude seem to be swapped", places[:, ::-1]
    for step in -6, 6:
        yield "The UTM zone seems to be wrong", places + np.array([step, 0])


def _slips_in_metres(places: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    if np.abs(places).max() < _FAR:  # A local grid may well be its own mirror image.
        return
    yield "It seems that x and y are swapped", places[:, ::-1]
    for signs in (1, -1), (-1, 1):
        yield "A minus sign seems to be lost or added", places * signs
    if _is_utm(places).all():
        cause = "The UTM zone seems to be another, so give each row's in a column `zone`, as 17N"
        for grid in _UTM_NORTH + 30, _UTM_SOUTH + 30:  # Any zone lies alike to its neighbours.
            for step in -1, 1:
                yield cause, _transformed(places, grid, grid + step)
        for north in -1e7, 1e7:  # Across the equator.
            yield cause, places + np.array([0, north])
