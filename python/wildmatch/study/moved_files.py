"""Finding a study's files again after they have moved."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from wildmatch.data.files import is_made_by_a_study
from wildmatch.data.study.files import Files, Sight
from wildmatch.errors import InputError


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
