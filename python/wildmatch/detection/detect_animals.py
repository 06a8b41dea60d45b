"""`wildmatch.detect`: from whole frames and clips to a row per animal."""

from collections import Counter
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.cache import Cache
from wildmatch.detection.animal_rows import as_rows, with_folders_as_stations
from wildmatch.detection.frames import list_frames
from wildmatch.detection.networks import open_networks
from wildmatch.detection.verdicts import UNJUDGED, decide
from wildmatch.distributed import spreading
from wildmatch.errors import InputError
from wildmatch.io.loading import Data, load
from wildmatch.io.paths import is_clip
from wildmatch.io.photos import Photos, column
from wildmatch.io.table_files import save_table
from wildmatch.io.tables import write_table
from wildmatch.messages import Stopwatch, counted, examples, log
from wildmatch.models.detectors import DETECTORS
from wildmatch.ops.backends import choose_backend
from wildmatch.runs.folders import check_table_run, writing_run
from wildmatch.version import __version__

_CHOICES = {
    "detector": ("auto", "motion", *DETECTORS),
    "folders": ("auto", "stations", "individuals"),
    "device": ("auto", "cpu", "cuda"),
}


def detect(
    frames: Data,
    out: str | PathLike[str] | None = None,
    *,
    detector: str = "auto",
    min_confidence: float | None = None,
    folders: str = "auto",
    force: bool = False,
    device: str = "auto",
    threads: int | None = None,
    scheduler: Any = None,
) -> Photos:
    """A row per animal, with its `bbox` and `confidence`. `out` gets a run folder with that table.

    `min_confidence` is for a network's boxes. `folders` says what the folders of `frames` are
    named after; with "auto" they are stations if most frames come from fixed cameras.
    """
    settings: dict[str, Any] = {"detector": detector, "folders": folders, "device": device}
    for name, value in settings.items():
        if value not in _CHOICES[name]:
            raise InputError(f"--{name} is one of {', '.join(_CHOICES[name])}, not {value!r}.")
    least: Any = min_confidence
    if least is not None and not (isinstance(least, Real) and 0 <= float(least) <= 1):
        raise InputError(f"--min-confidence must be from 0 to 1, not {least!r}.")
    photos = frames if isinstance(frames, Photos) else load(frames, clips=True)
    if column(photos, "bbox").any() or column(photos, "mask").any():
        raise InputError(f"{photos.source} has boxes or masks already. Use it as it is.")
    folder = None if out is None else Path(out)
    if folder:
        force = check_table_run(folder, folder / "metadata.csv", "detect", force, [photos.source])
    elif photos.table["path"].map(is_clip).any():
        raise InputError(f"{photos.source} has clips. Give `out`, a folder for their stills.")

    backend, stopwatch = choose_backend("auto", threads), Stopwatch()
    cache = Cache.on_disk(backend)
    with spreading(scheduler, "auto", threads), stopwatch.stage("detection"):
        networks = open_networks(detector, device)
        network = networks.detector
        least = network.sure if network and least is None else least
        listed, unreadable = list_frames(photos, backend.threads)
        verdicts = decide(listed, cache, networks, least)
    fixed = sum(one.burst is not None for one in verdicts)
    if folders == "stations" or (folders == "auto" and 2 * fixed > len(listed)):
        photos = with_folders_as_stations(photos)
    rows = as_rows(photos, listed, verdicts, unreadable, folder)
    if len(skipped := rows.skipped):
        log.warning(
            f"{counted(len(skipped), 'file')} could not be judged: "
            f"{examples(skipped['path'] + ' (' + skipped['reason'] + ')', 2)}."
            + " For hand-held photos, use --detector detr."
            * (not network and UNJUDGED in set(skipped["reason"]))
        )
    if folder:
        others = Counter(category for verdict in verdicts for category in verdict.others)
        used = " and ".join(["motion"] * networks.use_motion + ([network.name] if network else []))
        record = {
            "command": "detect",
            "version": __version__,
            "settings": settings
            | {"detector": used, "min_confidence": least, "threads": backend.threads},
            "models": networks.hashes,
            "roots": {"query": str(photos.root)},
            "seconds": stopwatch.rounded(),
            "extracted": cache.computed,
            "counts": {
                "files": len(photos),
                "animals": len(rows.animals),
                "empty": len(rows.empty),
                "skipped": len(skipped),
                "people": others["person"],
                "vehicles": others["vehicle"],
            },
        }
        with writing_run(folder, record, force, {"query": rows.animals}):
            details, table = (
                {"protocol": "detect", "day_first": photos.day_first},
                rows.animals.table,
            )
            save_table(table, folder / "metadata.csv", photos.root, details, [photos.source], force)
            write_table(folder / "empty.csv", rows.empty)
            write_table(folder / "skipped.csv", skipped)
    return rows.animals
