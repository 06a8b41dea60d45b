"""A batch from another project's study. Its individuals keep their ids, and so stay apart."""

from collections.abc import Collection
from pathlib import Path

from wildmatch.io.paths import relative_path
from wildmatch.study.intake.batch import Batch, Row
from wildmatch.study.store.individuals import BLANKS
from wildmatch.study.store.kept_pictures import KeptPictures, frames_of
from wildmatch.study.store.log import INDIVIDUAL
from wildmatch.study.store.photo_files import RecognisedFile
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
    batch.source, batch.roots = other.folder.resolve().name, [other.files.root]
    batch.origin = relative_path(other.folder, records.folder)
    batch.names, batch.corrects, catalogue = "theirs", False, other.catalogue
    frames = our_frames(records, other)
    for photo in photos:
        cells = {k: v for k, v in other.rows.cells[photo].items() if v and k not in _ITS_OWN}
        for key in cells.keys() & {FRAME, MASK_FRAME, CLIP}:
            file, fingerprint = other.files.file(cells[key]), other.files.fingerprints[cells[key]]
            cells[key] = frames[cells[key]]
            batch.files.setdefault(Path(file), RecognisedFile(cells[key], fingerprint))
        if "encounter" in cells:
            cells[SERIES] = f"{cells.get(SERIES, '')} {batch.source}"
        one = catalogue.owner.get(photo)
        batch.rows.append(Row(other.path_of(photo), cells, one.full_name if one else None))
    for one in catalogue.individuals:
        details = {name: value for name in BLANKS if (value := one.detail(name))}
        mother = catalogue.now(details.pop("mother")) if "mother" in details else None
        details |= {"mother": mother.full_name} if mother and mother.photos else {}
        batch.details[one.full_name] = details | {"aliases": one.aliases}
        batch.uids[one.full_name] = other.log.numbers.uids[INDIVIDUAL][one.id]
    for (session, station), setups in other.stations.setups.items():
        batch.stations.setdefault((batch.session or session, station), setups)
    theirs = frames_of({photo: other.rows.cells[photo] for photo in photos})
    KeptPictures(records.folder).take_from(other.folder, {frames[one]: one for one in theirs})


def our_frames(records: Records, other: Records) -> dict[str, str]:
    """By its key for each frame, ours."""
    known = records.files.by_hash
    return {
        frame: known.get(fingerprint.content) or known.get(fingerprint.pixels) or frame
        for frame, fingerprint in other.files.fingerprints.items()
    } | {
        frame: frame
        for frame in other.files.fingerprints.keys() & records.files.fingerprints.keys()
    }
