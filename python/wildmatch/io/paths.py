"""Finding photos on disk, however a table spells their paths, and wherever it was written."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.messages import counted, log

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".heic", ".heif"}
)
CLIP_SUFFIXES = ".mp4", ".avi", ".mov"
STILLS, DATABASE, KEPT = "stills", "study.sqlite", "kept-pictures"
_OF_A_STUDY = frozenset({KEPT, STILLS, "detections", "exports", "matching", "models"})
PICTURES, LEDGER, DRAWN = "report-pictures", ".wildmatch-files.json", "synthetic-photos"
_PASSED_OVER = (".", "__MACOSX", "@", PICTURES)
# Beside one of these files, such pictures are ours. The others are still the user's photos.
_OUTPUT_MARKERS = frozenset({"run.json", "model.json", LEDGER})
_OUTPUT = re.compile(rf"(reliability|sweep|views|loss)\.png|{DRAWN}(-\d+)?")
_NAMED_BY_CONTENT = re.compile(rf"masks/[0-9a-f]{{16}}\.png|{STILLS}/[0-9a-f]{{16}}\.jpg")


def is_clip(name: str) -> bool:
    return name.lower().endswith(CLIP_SUFFIXES)


def is_made_by_a_study(file: Path) -> bool:
    """Such as a copy of a photo in its exports, which may be deleted at any time."""
    inner = (folder for folder in resolved(file).parents if folder.name in _OF_A_STUDY)
    return any(folder.with_name(DATABASE).exists() for folder in inner)


def is_photo(file: Path, clips: bool = False) -> bool:
    return file.suffix.lower() in PHOTO_SUFFIXES or (clips and is_clip(file.name))


def walk_photos(folder: Path, clips: bool = False) -> Iterator[Path]:
    return (file for file in walk_files(folder) if is_photo(file, clips))


def walk_files(folder: Path) -> Iterator[Path]:
    """Without hidden files, and the pictures that we made."""
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        ours = set()
        if _OUTPUT_MARKERS.intersection(names):
            ours = set(filter(_OUTPUT.fullmatch, names + folders))
        if DATABASE in names:
            ours |= _OF_A_STUDY
        folders[:] = sorted(name for name in {*folders} - ours if not name.startswith(_PASSED_OVER))
        for name in sorted({*names} - ours):
            if not (name.startswith(".") or _NAMED_BY_CONTENT.fullmatch(f"{real.name}/{name}")):
                yield Path(parent, name)


def resolved(path: Path) -> Path:
    """As `Path.resolve`, which before Python 3.13 raises on a symbolic link that loops."""
    return Path(os.path.realpath(path))


def relative_path(target: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(resolved(target), start.resolve())).as_posix()
    except ValueError:  # They are on different Windows drives.
        return resolved(target).as_posix()


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Locator:
    """Resolves paths under one root, allowing for backslashes, letter case and Unicode forms."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._folders: dict[str, Path | None] = {}

    def find(self, spelled: str, in_subfolders: bool = True) -> Path | None:
        """The file that a path names, if there is one. Never a guess between two.

        A bare name is also looked for `in_subfolders`.
        """
        folder, slash, name = spelled.replace("\\", "/").rpartition("/")
        parent = self._folder(folder + slash)
        found = self._entries(parent, name) if parent else []
        if in_subfolders and not found and not slash:
            found = self._by_name.get(folded(name), [])
        if len(found) > 1:
            raise InputError(
                f"{spelled!r} could be {found[0]} or {found[1]}. Give its whole path in the table."
            )
        return found[0] if found else None

    def _folder(self, spelled: str) -> Path | None:
        if spelled not in self._folders:
            path: Path | None = self.root / spelled
            if not os.path.isdir(self.root / spelled):  # noqa: PTH112 (Path raises on long names)
                above, slash, name = spelled.rstrip("/").rpartition("/")
                parent = self._folder(above + slash) if name else None
                found = self._entries(parent, name) if parent else []
                path = found[0] if len(found) == 1 else None
            self._folders[spelled] = path
        return self._folders[spelled]

    def _entries(self, folder: Path, name: str) -> list[Path]:
        if folder not in self._listings:
            try:
                self._listings[folder] = _by_folded_name(folder.iterdir())
            except OSError:
                self._listings[folder] = {}
        alike = self._listings[folder].get(folded(name), [])
        return [path for path in alike if path.name == name] or alike

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        return _by_folded_name(walk_photos(self.root))


def _by_folded_name(paths: Iterator[Path]) -> dict[str, list[Path]]:
    index = defaultdict(list)
    for path in paths:
        index[folded(path.name)].append(path)
    return index


def in_folders(folders: pd.Series, names: pd.Series) -> pd.Series:
    joined = folders.str.rstrip("/\\") + "/" + names
    return joined.where((folders != "") & (names != ""), names).astype(object)


def found_under(root: Path, listed: pd.Series, source: str, moved: bool = True) -> pd.Series:
    """Paths from another computer, or from before a move, as they start from `root`.

    One that is not found stays as it is.
    """
    listed = listed.str.replace("\\", "/")
    locator, spelled = Locator(root), [path for path in listed.unique() if path]
    lost = [path for path in spelled if not locator.find(path, in_subfolders=False)]
    if not lost:
        return listed
    files = [file.relative_to(root) for file in walk_photos(root, clips=True)]
    matched = matched_by_end(spelled, files, moved)
    paths = {path: matched[path].as_posix() for path in lost if path in matched}
    if elsewhere := [path for path in paths if not _one_ends_the_other(path, paths[path])]:
        log.warning(
            f"{source}: {counted(len(elsewhere), 'photo')} found in other folders than it names, "
            f"such as {elsewhere[0]} at {paths[elsewhere[0]]}."
        )
    if not moved:  # With ./ in front, a bare name is not looked for in subfolders later.
        paths = {path: f"./{path}" for path in lost if "/" not in path} | paths
    return listed.map(lambda path: paths.get(path, path)).astype(object)


def matched_by_end(listed: Collection[str], files: Iterable[Path], moved: bool) -> dict[str, Path]:
    """Each path's file: the one that ends most like it, if no other path or file does as well.

    Cameras reuse their file names, so a file in a folder that the list knows is never given to a
    path from another folder. Unless photos were `moved`, their folders may not differ at all.
    """
    by_end = defaultdict(list)
    for file in files:
        for end in _ends(_levels(file.as_posix())):
            by_end[end].append(file)
    distinct = set(map(_levels, listed))
    claims = Counter(end for levels in distinct for end in _ends(levels))
    folders = {end for levels in distinct for end in _ends(levels[:-1])}
    matched = {}
    for path in listed:
        end = next((one for one in _ends(_levels(path)) if one in by_end), ())
        if end and len(by_end[end]) == claims[end] == 1:
            file = by_end[end][0]
            further = _levels(file.as_posix())[:-1][-len(end) :]
            is_anothers = len(further) == len(end) and further in folders
            agrees = len(_levels(path)) > 1 and _one_ends_the_other(path, file.as_posix())
            if not is_anothers and (moved or agrees):
                matched[path] = file
    return matched


def _levels(path: str) -> tuple[str, ...]:
    return tuple(level for level in folded(path).replace("\\", "/").split("/") if level.strip("."))


def _ends(levels: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The longest first."""
    return [levels[start:] for start in range(len(levels))]


def _one_ends_the_other(path: str, other: str) -> bool:
    return all(
        one == two for one, two in zip(_levels(path)[::-1], _levels(other)[::-1], strict=False)
    )
