"""A Camera Trap Data Package, of version 1 or the 0.1 before it; or its tables joined into one."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.dates import parse_dates
from wildmatch.io.formats.boxes import add_boxes
from wildmatch.io.formats.translation import Translation
from wildmatch.io.names import AND
from wildmatch.io.paths import found_under
from wildmatch.io.tables import read_table

PACKAGE = "datapackage.json"
# The standard has no fields for these, so our packages keep them in `observationTags`.
TAGGED, UNTIMED = ("viewpoint", "theta", "confirmed", "session", "split", "dataset"), "timeUnknown"
_KEYS = {"deployments": "deploymentID", "media": "mediaID", "observations": "observationID"}
_NEEDED = {"media": ["deploymentID", "timestamp", "filePath"], "observations": ["deploymentID"]}
_NO_ANIMAL = ["blank", "human", "vehicle"]


def as_tags(table: pd.DataFrame) -> list[str]:
    return [
        "|".join(
            f"{key}:{quote(value, ' /', errors='replace')}" for key, value in row.items() if value
        )
        for row in table.to_dict("records")
    ]


def is_package(content: Any) -> bool:
    resources = content.get("resources") if isinstance(content, dict) else None
    if not isinstance(resources, list):
        return False
    return _KEYS.keys() <= {str(one.get("name")) for one in resources if isinstance(one, dict)}


def read_package(content: dict[str, Any], path: Path, root: Path | None) -> Translation:
    files = {one["name"]: one.get("path") for one in content["resources"]}
    deployments, media, observations = (_resource(path, name, files[name]) for name in _KEYS)
    observations = observations.reindex(
        columns=[*dict.fromkeys([*observations, "mediaID", "individualID", "observationType"])],
        fill_value="",
    )
    table = media.merge(
        _of_each_frame(observations, media, path), "left", "mediaID", suffixes=("", ".1")
    )
    places = deployments.drop_duplicates("deploymentID").filter(
        ["deploymentID", "locationID", "locationName", "latitude", "longitude", "cameraID"]
    )
    table = table.merge(places, "left", "deploymentID", suffixes=("", ".1"))
    table = table.drop(columns=table.filter(regex=r"\.1$").columns).fillna("").astype(object)
    found = Translation(table.set_axis(table.index + 1), str(path), root or path.parent)
    others = (
        header for header in deployments if header not in places and deployments[header].any()
    )
    found.account.unused += [f"`{header}`" for header in others]
    found.account.unused += [f"the resource {name!r}" for name in files if name not in _KEYS]
    found.read.update([*_KEYS.values(), "eventEnd"])
    _translate(found, "a Camtrap DP")
    is_ours = any(source.get("title") == "wildmatch" for source in content.get("sources") or ())
    if is_ours and "date" in found.table:  # Earlier versions wrote Z for a zone not known.
        found.table["date"] = found.table["date"].str.removesuffix("Z")
    return found


def read_joined(found: Translation) -> bool:
    if is_ours := found.has("filePath", "observationType") or found.has(
        "filePath", "individualID", "deploymentID"
    ):
        _translate(found, "a Camtrap DP's joined table")
    return is_ours


def _resource(package: Path, name: str, listed: str | list[str]) -> pd.DataFrame:
    parts = []
    for spelled in [listed] if isinstance(listed, str) else listed:
        file = package.parent / (spelled.rpartition("/")[2] if "://" in spelled else spelled)
        if not file.is_file():
            raise InputError(f"{package} names {spelled}, which is not beside it. Put it there.")
        parts.append(read_table(file, [_KEYS[name]], f"Camtrap DP's table of {name}"))
        for header in {_KEYS[name], *_NEEDED.get(name, [])} - {*parts[-1]}:
            raise InputError(f"{file} lacks the column `{header}`, which Camtrap DP requires.")
    table = pd.concat(parts, ignore_index=bool(parts[1:]))
    return table.fillna("").replace(["NA", "NaN", "nan"], "").astype(object)


def _of_each_frame(observations: pd.DataFrame, media: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A frame's own observations, or else those of its event."""
    own = observations[observations["mediaID"] != ""]
    of_events = _spread(observations[observations["mediaID"] == ""], media, path)
    # Often only the event has the name, and only its frames have the boxes.
    animals = of_events[of_events["observationType"] == "animal"].groupby("mediaID")["individualID"]
    of_frame = {frame: AND.join(ids) for frame, ids in animals if ids.any()}
    names = own["mediaID"].map(lambda frame: of_frame.get(frame, "")).astype(object)
    is_animal = ~own["observationType"].isin(_NO_ANIMAL)
    is_crowded = is_animal.groupby(own["mediaID"]).transform("sum") > 1
    is_nameless = ~(own["individualID"] != "").groupby(own["mediaID"]).transform("any").astype(bool)
    names = names.mask(is_crowded & (names != ""), names + AND)  # It then names only the frame.
    own = own.assign(individualID=own["individualID"].mask(is_nameless & is_animal, names))
    return pd.concat([own, of_events[~of_events["mediaID"].isin(own["mediaID"])]])


def _spread(events: pd.DataFrame, media: pd.DataFrame, path: Path) -> pd.DataFrame:
    """A row for each frame of each event."""
    if events.empty:
        return events
    events = events.drop(columns="mediaID")
    if "sequenceID" in events and "sequenceID" in media:
        return events.merge(media.loc[media["sequenceID"] != "", ["sequenceID", "mediaID"]])
    for header in {"eventStart", "eventEnd"} - {*events}:
        raise InputError(f"{path}: its observations lack `{header}`, which Camtrap DP requires.")
    taken = parse_dates(media["timestamp"], None, f"The media of {path}")
    frames = (
        media["mediaID"].set_axis(pd.DatetimeIndex(taken)).groupby(media["deploymentID"].to_numpy())
    )
    in_order = {name: ids[ids.index.notna()].sort_index() for name, ids in frames}
    first, last = (
        parse_dates(events[end], None, f"The observations of {path}")
        for end in ("eventStart", "eventEnd")
    )
    within = [
        list(in_order[name][start:end]) if name in in_order and start <= end else []
        for name, start, end in zip(events["deploymentID"], first, last, strict=True)
    ]
    return events.assign(mediaID=within).explode("mediaID").dropna(subset="mediaID")


def _translate(found: Translation, form: str) -> None:
    found.format = form
    kinds, is_sound = (
        found.cells("observationType"),
        found.cells("fileMediatype").str.startswith("audio"),
    )
    found.leave_out(kinds.where(kinds.isin(_NO_ANIMAL), "").mask(is_sound, "sound"))
    spelled = found.cells("filePath")
    # A copy of a photo on the web has its `fileName`.
    is_remote = spelled.str.contains("://") & (found.cells("fileName") != "")
    listed = spelled.mask(is_remote, found.cells("deploymentID") + "/" + found.cells("fileName"))
    found.put("path", found_under(found.root, listed, found.source), "filePath")
    found.take("identity", "individualID")
    found.take("date", "timestamp", "eventStart")
    found.take("station", "locationName", "locationID", "deploymentID")
    found.take("encounter", "eventID", "sequenceID")
    found.take("species", "scientificName")
    found.take("camera", "cameraID")
    add_boxes(found)
    for name in (*TAGGED, UNTIMED):
        values = found.cells("observationTags").str.extract(rf"(?:^|\|) *{name}: *([^|]*)")[0]
        if name == UNTIMED and "date" in found.table:
            found.table["date"] = found.cells("date").mask(
                values.notna(), found.cells("date").str[:10]
            )
        elif values.notna().any():
            found.put(name, values.fillna("").map(unquote).str.strip(), "observationTags")
