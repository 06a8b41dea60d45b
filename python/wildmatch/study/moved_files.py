"""Noting where a study's files are, and finding them again after they have moved."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from wildmatch.data.files import is_made_by_a_study
from wildmatch.data.study.files import Files, Sight
from wildmatch.data.study.photo_rows import CLIP, FRAME, MASK_FRAME
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.study.batch import Batch


def find_moved(files: Files, lost: Collection[str], folder: Path) -> dict[str, tuple[Path, Sight]]:
    """By frame. Only a file with the size or the name of a lost one is read."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that the photos are in now.")
    sizes = {files.sights[frame].size for frame in lost} - {0}
    names, alike = {files.paths[frame].rpartition("/")[2] for frame in lost}, []
    for parent, _, inside in sorted(os.walk(folder)):
        for file in (Path(parent, name) for name in sorted(inside)):
            with suppress(OSError):
                if (file.name in names or file.stat().st_size in sizes) and not is_made_by_a_study(
                    file
                ):
                    alike.append(file)
    found = zip(alike, files.recognise_all(alike), strict=True)
    return {
        frame: (file, sight) for file, (frame, sight, fault) in found if frame in lost and not fault
    }


def note_files(records: Records, batch: Batch) -> int:
    """Returns how many of the study's files were found in a new place."""
    files, used = records.files, {frame for frame, _ in batch.rejected}
    used |= {row.cells.get(key, "") for row in batch.rows for key in (FRAME, MASK_FRAME, CLIP)}
    new: dict[str, tuple[Path, Sight]] = {}
    elsewhere: dict[str, tuple[Path, Sight]] = {}
    fresh = {}
    for file, (frame, sight, _) in batch.files.items():
        if frame not in files.sights:
            if frame in used:
                new.setdefault(frame, (file, sight))
        elif sight.content and frame in files.once_at(file):
            fresh[frame] = sight
        elif sight.content and not is_made_by_a_study(file):
            elsewhere.setdefault(frame, (file, sight))
    files.remember({frame: sight for frame, sight in fresh.items() if sight != files.sights[frame]})
    moved = {
        frame: elsewhere[frame] for frame in files.look_at(elsewhere.keys() - fresh.keys()).lost
    }
    files.note(new | moved, batch.roots)
    return len(moved)
