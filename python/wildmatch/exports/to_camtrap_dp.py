"""A Camera Trap Data Package, version 1.0.2."""

import json
import mimetypes
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.exports.destinations import Contents, present, unlike
from wildmatch.exports.safe_names import fits_a_folder
from wildmatch.io.formats.camtrap_dp import TAGGED, UNTIMED, as_tags
from wildmatch.io.images import Animal, Unreadable, read_size
from wildmatch.io.local_times import stated_offsets
from wildmatch.io.stations import Stations
from wildmatch.io.tables import unmarked_csv_bytes
from wildmatch.io.time_zones import read_zone
from wildmatch.messages import log
from wildmatch.population.captures import Records, at_noon_if_untimed, sexes
from wildmatch.population.effort import ALWAYS, FOREVER, require_placed, working_periods
from wildmatch.population.sessions import Window
from wildmatch.population.survey_checks import require_working
from wildmatch.version import __version__

_STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
# A table must have every field of its schema, in this order.
_FIELDS = {
    "deployments": """deploymentID locationID locationName latitude longitude coordinateUncertainty
        deploymentStart deploymentEnd setupBy cameraID cameraModel cameraDelay cameraHeight
        cameraDepth cameraTilt cameraHeading detectionDistance timestampIssues baitUse featureType
        habitat deploymentGroups deploymentTags deploymentComments""",
    "media": """mediaID deploymentID captureMethod timestamp filePath filePublic fileName
        fileMediatype exifData favorite mediaComments""",
    "observations": """observationID deploymentID mediaID eventID eventStart eventEnd
        observationLevel observationType cameraSetupType scientificName count lifeStage sex behavior
        individualID individualPositionRadius individualPositionAngle individualSpeed bboxX bboxY
        bboxWidth bboxHeight classificationMethod classifiedBy classificationTimestamp
        classificationProbability observationTags observationComments""",
}
_DEGREES = ["latitude", "longitude"]
_TIME = "%Y-%m-%dT%H:%M:%S"


def camtrap_dp_folder(
    records: Records, stations: Stations | None, window: Window, utc_offset: str | None, title: str
) -> Contents:
    periods = _periods(records, stations, window)
    zone = read_zone(name) if (name := records.photos.time_zone) and not utc_offset else None
    rows = records.rows.assign(offset="" if zone else _offsets(records, utc_offset))
    rows["taken"] = at_noon_if_untimed(rows)
    stamp = partial(_stamp, zone)
    rows["timestamp"] = list(map(stamp, rows["taken"], rows["offset"]))
    deployments, rows["deploymentID"] = _deployments(rows, periods, stamp)

    frames = rows.drop_duplicates("file")
    paths = dict(zip(frames["file"], unlike(map(_file_path, frames["path"])), strict=True))
    rows["mediaID"] = [f"m{n + 1}" for n in pd.factorize(rows["file"])[0]]
    media = rows.loc[frames.index, ["mediaID", "deploymentID", "timestamp"]].assign(
        filePath=list(paths.values()),
        filePublic="false",
        fileName=[file.name for file in paths],
        fileMediatype=[
            mimetypes.guess_type(file.name)[0] or f"image/{file.suffix[1:].lower()}"
            for file in paths
        ],
    )
    tables = {"deployments": deployments, "media": media, "observations": _observed(records, rows)}
    contents = present(paths, rows["file"][records.may_show_people()])
    for name, table in tables.items():
        contents[f"{name}.csv"] = unmarked_csv_bytes(table.reindex(columns=_FIELDS[name].split()))
    package = _package(title, deployments, sorted(set(rows["species"]) - {""}))
    log.info("Before you publish it, correct `contributors` and `project` in datapackage.json.")
    return contents | {"datapackage.json": json.dumps(package, indent=2).encode()}


def _stamp(zone: tzinfo | None, time: pd.Timestamp, offset: str) -> str:
    """The study's zone knows when summer time begins, which a fixed offset does not."""
    return time.to_pydatetime().replace(tzinfo=zone).isoformat(timespec="seconds") + offset


def _offsets(records: Records, given: str | None) -> pd.Series:
    if given is not None:
        if not re.fullmatch(r"Z|[+-](0\d|1[0-4]):[0-5]\d", given):
            raise InputError(f"--utc-offset is written as +02:00 or -05:30, and not {given!r}.")
        return pd.Series(given.replace("Z", "+00:00"), records.rows.index, object)
    rows = records.rows.sort_values("taken")
    stated = stated_offsets(records.photos).reindex(records.photos.table.index)
    offsets = stated.loc[rows.index]
    # A day with no time needs only an offset of its season.
    offsets = offsets.fillna(offsets.ffill().bfill()[~rows["has_time"]])
    for row in rows[offsets.isna()].itertuples():
        raise InputError(
            f"{records.place_of(row)} has no time zone, and Camtrap DP needs one. Give that of the "
            "cameras' clocks, as in --time-zone Africa/Nairobi, or its offset, as in --utc-offset "
            "+03:00."
        )
    return offsets


def _file_path(spelled: str) -> str:
    """The table's own path, if it stays inside the package and the standard allows it."""
    levels = spelled.replace("\\", "/").split("/")
    if all(map(fits_a_folder, levels)) and not re.search(r"^~|\.\.", spelled):
        return "/".join(levels)
    return "media/" + re.sub(r"[^\w.-]|\.(?=\.)|^\.", "_", levels[-1], flags=re.ASCII)


def _periods(records: Records, stations: Stations | None, window: Window) -> pd.DataFrame:
    """When each camera worked. Others compute effort from this, so photos cannot stand in."""
    form = "`station`, `latitude`, `longitude`, `start` and `end`"
    if stations is None:
        raise InputError(
            "Camtrap DP needs to know where and when each camera worked. Add --stations, with a "
            f"table of {form}."
        )
    stations.require(records.rows["station"])
    periods = working_periods(stations, records.photos.day_first)
    periods = periods.join(stations.rows[_DEGREES], on="row")
    is_placed = (periods[_DEGREES].abs() <= [90, 180]).all(axis=1)
    is_dated = (periods["setup"] != ALWAYS) & (periods["retrieval"] != FOREVER)
    for need, has in ("latitude and longitude", is_placed), ("set-up and retrieval", is_dated):
        for name in periods["station"][~has]:
            raise InputError(
                f"Camtrap DP needs the {need} of {name}. Give {stations.source} the columns {form}."
            )
    require_placed(periods)
    require_working(records, records.rows, periods, stations)
    periods = periods[periods["until"] > periods["since"]]
    # A deployment that went on past --end would seem to have seen nothing there.
    edges = periods[["since", "until"]].clip(window.first or ALWAYS, window.last or FOREVER)
    return periods.assign(**edges)


def _deployments(
    rows: pd.DataFrame, periods: pd.DataFrame, stamp: Callable[[pd.Timestamp, str], str]
) -> tuple[pd.DataFrame, pd.Series]:
    """One for each time that a camera worked without a break; and each row's."""
    names, deployments = pd.Series("", rows.index, object), list[tuple[object, ...]]()
    for station, own in periods.groupby("station", sort=False):
        here = rows[rows["station"] == station]
        taken = here[["taken"]].to_numpy("datetime64[s]")
        since, until = (own[edge].to_numpy("datetime64[s]") for edge in ("since", "until"))
        nearest = np.abs(np.clip(taken, since, until) - taken).argmin(axis=1)
        for number, period in enumerate(own.itertuples()):
            seen = here[nearest == number]
            if len(seen) or period.until > period.since:
                names[seen.index] = name = f"d{len(deployments) + 1}"
                times = [period.since, period.until, *seen["taken"]]
                offset = (seen if len(seen) else rows)["offset"].iloc[0]
                ends = (stamp(time, offset) for time in (min(times), max(times)))
                deployments.append(
                    (name, station, station, period.latitude, period.longitude, *ends)
                )
    headers = ["deploymentID", "locationID", "locationName", *_DEGREES]
    return pd.DataFrame(deployments, columns=[*headers, "deploymentStart", "deploymentEnd"]), names


def _observed(records: Records, rows: pd.DataFrame) -> pd.DataFrame:
    tags = pd.DataFrame({name: records.cells(name) for name in TAGGED})
    tags[UNTIMED] = rows["has_time"].map({True: "", False: "true"})
    boxes = pd.DataFrame(
        map(_fractions, rows["animal"]), rows.index, ["bboxX", "bboxY", "bboxWidth", "bboxHeight"]
    )
    return (
        rows[["deploymentID", "mediaID"]]
        .join(boxes)
        .assign(
            observationID=[f"o{n + 1}" for n in range(len(rows))],
            eventID=records.cells("encounter"),
            eventStart=rows["timestamp"],
            eventEnd=rows["timestamp"],
            observationLevel="media",
            observationType="animal",
            scientificName=rows["species"],
            count=1,
            sex=sexes(records.of_the_animal("sex")),
            individualID=rows["name"],
            observationTags=as_tags(tags),
        )
    )


def _fractions(animal: Animal) -> list[str]:
    with suppress(Unreadable):
        if animal.box:
            corners = (np.reshape(animal.box, (2, 2)) / read_size(animal.file)).clip(0, 1)
            if ((size := corners[1] - corners[0]) > 1e-6).all():
                return [f"{value:.7f}" for value in (*corners[0], *size)]
    return [""] * 4


def _package(title: str, deployments: pd.DataFrame, species: list[str]) -> dict[str, object]:
    (south, west), (north, east) = deployments[_DEGREES].agg(["min", "max"]).to_numpy().tolist()
    outline = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {
        "resources": [
            {
                "name": name,
                "path": f"{name}.csv",
                "profile": "tabular-data-resource",
                "format": "csv",
                "mediatype": "text/csv",
                "encoding": "utf-8",
                "schema": f"{_STANDARD}/{name}-table-schema.json",
            }
            for name in _FIELDS
        ],
        "profile": f"{_STANDARD}/camtrap-dp-profile.json",
        "created": f"{datetime.now(UTC):{_TIME}}Z",
        "contributors": [{"title": "Not stated", "role": "contact"}],
        "sources": [{"title": "wildmatch", "version": __version__}],
        "project": {
            "title": title,
            "samplingDesign": "targeted",
            "captureMethod": ["activityDetection"],
            "individualAnimals": True,
            "observationLevel": ["media"],
        },
        "spatial": {"type": "Polygon", "coordinates": [outline]},
        "temporal": {
            "start": deployments["deploymentStart"].min()[:10],
            "end": deployments["deploymentEnd"].max()[:10],
        },
        "taxonomic": [{"scientificName": name} for name in species],
    }
