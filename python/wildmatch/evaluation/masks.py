"""`wildmatch.mask`: a mask for each animal, and a table that names them."""

import io
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.features.describe import segment
from wildmatch.io.detections import Detected, detected
from wildmatch.io.images import Animal, Unreadable, read_mask
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.paths import relative_path
from wildmatch.io.photos import Photos, animals, column, skipped_table
from wildmatch.io.table_files import save_table
from wildmatch.io.tables import write_table
from wildmatch.messages import progress
from wildmatch.models.resolving import open_models
from wildmatch.models.segmenters import SEGMENTERS, open_segmenter
from wildmatch.options import Options
from wildmatch.parallel import map_in_threads
from wildmatch.runs.folders import check_table_run, writing_run
from wildmatch.runs.record import run_record
from wildmatch.search.inputs import none_readable
from wildmatch.search.planning import choose_plan, open_store
from wildmatch.storage import write_by_content


def destinations(out: Path) -> tuple[Path, Path]:
    """The run's folder and the table. `out` may name either."""
    return (
        (out.with_suffix(""), out) if out.suffix.lower() == ".csv" else (out, out / "metadata.csv")
    )


def mask(
    data: Data,
    out: str | PathLike[str],
    *,
    mask: str = "auto",
    prompt: str | None = None,
    instances: str = "best",
    detections: str | PathLike[str] | None = None,
    min_confidence: float = 0.2,
    force: bool = False,
    strict: bool = False,
    device: str = Options.device,
    threads: int | None = None,
) -> Photos:
    """Write a run folder with `masks/` and `metadata.csv`, and return the rows of that table.

    `mask` is "sam2", "sam3", or "none" to keep only the boxes of `detections`. With "auto", given
    masks are kept, and the rest come from SAM 3 if there is a `prompt`, else from SAM 2.1.
    """
    if mask not in ("auto", "none", *SEGMENTERS):
        raise InputError(f"There is no mask {mask!r} to write. Use auto, sam2, sam3 or none.")
    if mask == "none" and detections is None:
        raise InputError("--mask none writes boxes alone, so it needs --detections.")
    model = mask if mask != "auto" else "sam3" if prompt else "sam2"
    if model != "sam3" and (prompt or instances == "merge"):
        raise InputError("--prompt and --instances are for SAM 3. Add --mask sam3, or drop them.")
    options = Options(backbone="vlad", mask="none", strict=strict, device=device, threads=threads)
    photos, plan = as_photos(data), choose_plan(options)
    store = open_store(plan)
    folder, table = destinations(Path(out))
    force = check_table_run(folder, table, "mask", force, [photos.source, detections])
    found = Detected(photos, [], {})
    if detections is not None:
        found = detected(photos, Path(detections), min_confidence)
    photos, threads = found.photos, store.backend.threads

    every, files, hashes = animals(photos), _MaskFiles(folder / "masks", threads), {}
    with store.stopwatch.stage("masks"):
        if mask == "auto":
            files.write(dict(enumerate(every)))
        rows = [row for row in range(len(every)) if row not in files.written | files.skipped]
        if rows and model != "none":
            segmenter = open_segmenter(model, prompt or options.prompt, instances, device)
            hashes[model] = segmenter.sha256
            made = segment(store, segmenter, [every[row] for row in rows])
            files.skipped |= {rows[place]: reason for place, reason in made.skipped.items()}
            files.write({rows[n]: s.animal for n, s in zip(made.rows, made.subjects, strict=True)})
    skipped = skipped_table(photos.table, files.skipped)
    if len(files.skipped) == len(every):
        raise none_readable("photo", photos, skipped.iloc[0])
    if strict and files.skipped:
        path, reason, _ = skipped.iloc[0]
        raise InputError(f"{path} cannot be used: {reason}. Replace it, or leave out --strict.")

    cells = [
        cell if row in files.skipped else file and relative_path(file, photos.root)
        for row, cell in enumerate(column(photos, "mask"))
        for file in [files.written.get(row)]
    ]
    photos = replace(photos, table=photos.table.assign(mask=[cell or "" for cell in cells]))
    chosen: dict[str, Any] = {
        "mask": model,
        "foreground": model,
        "prompt": prompt,
        "instances": instances,
    }
    chosen |= {"detections": detections and str(detections), "min_confidence": min_confidence}
    record = run_record(
        "mask", plan, open_models(plan), store, {"query": photos.root}, hashes, **chosen
    )
    masked = sum(map(bool, files.written.values()))
    record["extracted"] = {model: record["extracted"].get(model, 0)}
    record["counts"] = {
        "rows": len(photos),
        "masked": masked,
        "nothing_found": len(files.written) - masked,
        "unreadable": len(files.skipped),
        "frames_left_out": len(found.without_an_animal),
        "boxes_left_out": found.unused,
    }
    with writing_run(folder, record, force, {"query": photos}):
        details = {"protocol": "mask", "day_first": photos.day_first}
        save_table(photos.table, table, photos.root, details, [photos.source], force)
        frames = pd.DataFrame(found.without_an_animal, columns=skipped.columns)
        write_table(folder / "skipped.csv", pd.concat([frames, skipped]))
    return photos


class _MaskFiles:
    def __init__(self, folder: Path, threads: int) -> None:
        self._folder, self._threads = folder, threads
        self.written: dict[int, Path | None] = {}  # None for an empty mask.
        self.skipped: dict[int, str] = {}

    def write(self, by_row: dict[int, Animal]) -> None:
        """Those animals that have a mask."""

        def write_one(row: int) -> None:
            try:
                if (image := read_mask(by_row[row])) is not None:
                    self.written[row] = self._save(image) if image.getbbox() else None
            except Unreadable as error:
                self.skipped[row] = str(error)
            advance(1)

        with progress("Writing masks", len(by_row)) as advance:
            map_in_threads(write_one, by_row, self._threads)

    def _save(self, image: Any) -> Path:
        image.convert("1").save(content := io.BytesIO(), "PNG")
        return write_by_content(self._folder, content.getvalue(), ".png")
