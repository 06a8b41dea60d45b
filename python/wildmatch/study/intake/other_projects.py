"""A batch from another project's study. Its individuals keep their ids, and so stay apart."""

from collections.abc import Collection
from pathlib import Path

from wildmatch.io.manifests import relative_path
from wildmatch.study import name_lookup
from wildmatch.study.intake.batch import Batch, Row
from wildmatch.study.store.database import INDIVIDUAL
from wildmatch.study.store.individuals import BLANKS
from wildmatch.study.store.kept_pictures import KeptPictures, frames_of
from wildmatch.study.store.photo_files import Found
from wildmatch.study.store.photo_rows import (
    CLIP,
    FRAME,
    MASK_FRAME,
    NAME,
    SERIES,
    SOURCE,
    STATION_AS_GIVEN,
)
from wildmatch.study.store.records import Records

_ITS_OWN = NAME, SOURCE, STATION_AS_GIVEN


def fill_from(batch: Batch, records: Records, other: Records, photos: Collection[int]) -> None:
    batch.source, batch.names, batch.corrects = other.folder.resolve().name, "theirs", False
    batch.origin = relative_path(other.folder, records.folder)
    batch.roots, catalogue = [other.files.root], other.catalogue
    frames = our_frames(records, other)
    for photo in photos:
        cells = {k: v for k, v in other.rows.cells[photo].items() if v and k not in _ITS_OWN}
        for key in cells.keys() & {FRAME, MASK_FRAME, CLIP}:
            file, sight = other.files.file(cells[key]), other.files.sights[cells[key]]
            cells[key] = frames[cells[key]]
            batch.files.setdefault(Path(file), Found(cells[key], sight))
        cells |= {SERIES: f"{cells.get(SERIES, '')} {batch.source}"} if "encounter" in cells else {}
        one = catalogue.owner.get(photo)
        batch.rows.append(
            Row(other.path_of(photo), cells, name_lookup.kind_of(one) if one else None)
        )
    for one in catalogue.individuals:
        details = {name: value for name in BLANKS if (value := one.detail(name))}
        mother = catalogue.now(details.pop("mother")) if "mother" in details else None
        details |= {"mother": name_lookup.kind_of(mother)} if mother and mother.photos else {}
        batch.details[name_lookup.kind_of(one)] = details | {"aliases": one.aliases}
        batch.uids[name_lookup.kind_of(one)] = other.log.numbers.uids[INDIVIDUAL][one.id]
    for (session, station), setups in other.stations.setups.items():
        batch.stations.setdefault((batch.session or session, station), setups)
    theirs = frames_of({photo: other.rows.cells[photo] for photo in photos})
    KeptPictures(records.folder).take_from(
        KeptPictures(other.folder), {frames[one]: one for one in theirs}
    )


def our_frames(records: Records, other: Records) -> dict[str, str]:
    """By its key for each frame, ours."""
    known = records.files.by_hash
    return {
        frame: known.get(sight.content) or known.get(sight.pixels) or frame
        for frame, sight in other.files.sights.items()
    } | {frame: frame for frame in other.files.sights.keys() & records.files.sights.keys()}
