"""Where an export's files and its copies of photos go."""

import filecmp
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path, PurePosixPath

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.people import PEOPLE
from wildmatch.messages import counted, examples, log, progress
from wildmatch.storage import move, require_writable, scratch_folder

CLEARING = f"If one shows nobody, set its `{PEOPLE}` to no."

Files = dict[Path, bytes]
Contents = dict[str, Path | bytes | Callable[[], bytes]]  # A file to copy, or what to write.


@dataclass(frozen=True)
class Destination:
    out: Path
    stem: str  # Of the files that go with it.

    @staticmethod
    def of(out: Path) -> "Destination":
        """Of `a.txt` and `a.inp`, the first to be written has `a-names.csv`."""
        plain = Destination(out, out.stem or "export")
        own = Destination(out, f"{plain.stem}-{out.suffix[1:] or 'folder'}")
        is_anothers = plain.names.exists() and not out.exists()
        return own if own.names.exists() or is_anothers else plain

    def beside(self, ending: str) -> Path:
        return self.out.parent / f"{self.stem}-{ending}"

    @property
    def names(self) -> Path:
        return self.beside("names.csv")

    @property
    def script(self) -> Path:
        return self.beside("load.R")


def require_free(out: Path) -> None:
    """Not even `force` replaces a folder: it may hold the only copies."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another --out.")
    require_writable(out.parent)


def write_folder(out: Path, contents: Contents) -> None:
    """The folder appears whole."""
    require_free(out)
    with scratch_folder(out.parent) as whole, progress("Copying photos", len(contents)) as advance:
        for name, content in contents.items():
            (whole / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                shutil.copy2(content, whole / name)
            else:
                (whole / name).write_bytes(content() if callable(content) else content)
            advance(1)
        if out.exists():
            out.rmdir()
        move(whole, out)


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


def present(names: dict[Path, str], with_people: Iterable[Path]) -> Contents:
    """The files that can and may be copied, by their new names."""
    if withheld := dict.fromkeys(with_people):
        log.warning(
            f"{counted(len(withheld), 'photo')} may show people, and will not be copied: "
            f"{examples(withheld)}. The records are kept. {CLEARING}"
        )
    names = {file: name for file, name in names.items() if file not in withheld}
    if lost := [file for file in names if not file.is_file()]:
        log.warning(
            f"{counted(len(lost), 'photo')} cannot be found, and will be listed but not copied: "
            f"{examples(lost)}. --root says where they are."
        )
    return {names[file]: file for file in names.keys() - lost}


def are_in(folder: Path, copies: Contents) -> bool:
    def is_same(copy: Path, content: Path | bytes | Callable[[], bytes]) -> bool:
        if isinstance(content, Path):
            return filecmp.cmp(content, copy)
        return copy.read_bytes() == (content() if callable(content) else content)

    return all(
        (folder / name).is_file() and is_same(folder / name, copies[name]) for name in copies
    )


def folder_per_individual(rows: pd.DataFrame, names: dict[str, str]) -> Contents:
    rows = rows.drop_duplicates(["identity", "file"])
    wishes = (f"{names[one.identity]}/{one.file.name}" for one in rows.itertuples())
    return dict(zip(unlike(wishes), rows["file"], strict=True))
