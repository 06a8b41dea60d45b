"""Names for the copies of photos that go with an export."""

import filecmp
from collections.abc import Callable, Iterable
from itertools import chain, count
from pathlib import Path, PurePosixPath

import pandas as pd

from wildmatch.messages import counted, examples, log


def unlike(wishes: Iterable[str], key: Callable[[str], str] = str.casefold) -> list[str]:
    """A path that another has taken gets a number."""
    paths, taken = [], set()
    for wish in map(PurePosixPath, wishes):
        numbered = (wish.with_stem(f"{wish.stem}-{number}") for number in count(2))
        paths.append(
            next(str(one) for one in chain([wish], numbered) if key(str(one)) not in taken)
        )
        taken.add(key(paths[-1]))
    return paths


def present(names: dict[Path, str]) -> dict[str, Path | bytes]:
    """The files that can be copied, by their new names."""
    if lost := [file for file in names if not file.is_file()]:
        log.warning(
            f"{counted(len(lost), 'photo')} cannot be found, and will be listed but not copied: "
            f"{examples(lost)}. --root says where they are."
        )
    return {names[file]: file for file in names.keys() - lost}


def are_in(folder: Path, copies: dict[str, Path | bytes]) -> bool:
    return all(
        isinstance(file, Path) and (folder / name).is_file() and filecmp.cmp(file, folder / name)
        for name, file in copies.items()
    )


def folder_per_individual(rows: pd.DataFrame, names: dict[str, str]) -> dict[str, Path | bytes]:
    rows = rows.drop_duplicates(["identity", "file"])
    wishes = (f"{names[one.identity]}/{one.file.name}" for one in rows.itertuples())
    return dict(zip(unlike(wishes), rows["file"], strict=True))
