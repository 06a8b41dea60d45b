"""Where a study's files are, and finding them again by their content."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from wildmatch.data.manifests import relative_path
from wildmatch.data.study.database import Database
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.messages import progress
from wildmatch.parallel import stream_from_threads
from wildmatch.storage import content_hash

UNSEEN = "unseen "  # With its path, the content of a file that was not there when it was added.
_THREADS = 4


def contents_of(files: list[Path]) -> list[str]:
    def content(file: Path) -> str:
        with suppress(OSError, ValueError):
            return content_hash(file)
        return unseen(file)

    contents = []
    with progress("Reading photos", len(files)) as advance:
        for one in stream_from_threads(content, files, _THREADS):
            contents.append(one)
            advance(1)
    return contents


def unseen(file: Path) -> str:
    return UNSEEN + os.path.normpath(file)


def missing_in(records: Records) -> list[str]:
    """The contents of the files that are not where they were."""
    used = {*records.photos["content"], *records.photos["mask_content"]} - {""}
    root, paths = records.root, records.paths

    @cache
    def names_in(folder: str) -> set[str]:
        with suppress(OSError):
            return {file.name for file in os.scandir(root / folder)}
        return set()

    # Listing a folder is far quicker than asking for each file, but knows only one spelling.
    parts = ((content, *paths[content].rpartition("/")) for content in used)
    unlisted = (one for one, folder, _, name in parts if name not in names_in(folder))
    return [one for one in unlisted if not os.path.lexists(root / paths[one])]


def is_in_place(records: Records, content: str) -> bool:
    """A card's next photos often take the names of its last."""
    with suppress(OSError, KeyError):
        return content_hash(records.root / records.paths[content]) == content
    return False


def note_places(database: Database, files: Mapping[str, Path], roots: Iterable[Path]) -> None:
    """`files` are by their content. Each is kept as a path from the first root that holds it."""
    study, rows = database.path.parent, []
    starts = [Path(os.path.abspath(root)) for root in (study, *roots)]  # noqa: PTH100 (It drops `..`)
    folders: dict[Path, int] = {}
    for content, given in files.items():
        file = Path(os.path.normpath(given.absolute()))
        start = next((one for one in starts if file.is_relative_to(one)), file.parent)
        if start not in folders:
            folders[start] = number = database.next_id("folders")
            database.put("folders", [(number, relative_path(start, study), str(start))])
        size = None if content.startswith(UNSEEN) else file.stat().st_size
        rows.append((content, size, folders[start], file.relative_to(start).as_posix()))
    database.put("files", rows)


def look_for(sizes: Mapping[str, int], folder: Path) -> dict[str, Path]:
    """Of these contents, those that are in the folder. Only a file of the right size is read."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the one that the photos are in now.")
    wanted, alike = set(sizes.values()), []
    for parent, _, names in os.walk(folder):
        for file in (Path(parent, name) for name in names):
            with suppress(OSError):
                alike += [file] * (file.stat().st_size in wanted)
    return {one: file for one, file in zip(contents_of(alike), alike, strict=True) if one in sizes}
