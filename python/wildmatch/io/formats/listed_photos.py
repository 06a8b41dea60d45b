"""Finding the photos that a program listed on another computer, or before they were moved."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from wildmatch.io.paths import Locator, folded, walk_photos
from wildmatch.messages import counted, log

_Levels = tuple[str, ...]


def in_folders(folders: pd.Series, names: pd.Series) -> pd.Series:
    joined = folders.str.rstrip("/\\") + "/" + names
    return (
        joined.where((folders != "") & (names != ""), names).str.replace("\\", "/").astype(object)
    )


def found_under(root: Path, listed: pd.Series, source: str, moved: bool = True) -> pd.Series:
    """The paths as they start from `root`. One that is not found stays as it is."""
    locator, spelled = Locator(root), [path for path in listed.unique() if path]
    # With ./ in front, a bare name is not looked for in other folders.
    lost = [path for path in spelled if not locator.find(path if "/" in path else f"./{path}")]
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
    if not moved:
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


def _levels(path: str) -> _Levels:
    return tuple(level for level in folded(path).replace("\\", "/").split("/") if level.strip("."))


def _ends(levels: _Levels) -> list[_Levels]:
    """The longest first."""
    return [levels[start:] for start in range(len(levels))]


def _one_ends_the_other(path: str, other: str) -> bool:
    return all(
        one == two for one, two in zip(_levels(path)[::-1], _levels(other)[::-1], strict=False)
    )
