"""Where an export's files go, and writing them without harm to any other."""

import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from wildmatch.errors import InputError
from wildmatch.messages import progress
from wildmatch.storage import require_no_input, require_writable, writing

Files = dict[Path, bytes]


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


def require_free(files: Files, inputs: Collection[object], force: bool) -> None:
    for path, content in files.items():
        require_writable(path.parent)
        require_no_input(path, inputs)
        if path.is_dir():
            raise InputError(f"{path} is a folder. Choose a file for --out.")
        if path.exists() and not force and path.read_bytes() != content:
            raise InputError(f"{path} exists already. Choose another --out, or add --force.")


def write_files(files: Files) -> None:
    for path, content in files.items():
        with writing(path) as temporary:
            temporary.write_bytes(content)


def write_folder(out: Path, contents: Mapping[str, Path | bytes]) -> None:
    """The folder appears whole. Not even `force` replaces one: it may hold the only copies."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not an empty folder. Choose another --out.")
    require_writable(out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(".part", ".", out.parent) as scratch,
        progress("Copying photos", len(contents)) as advance,
    ):
        (whole := Path(scratch, "all")).mkdir()
        for name, content in contents.items():
            (whole / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                (whole / name).write_bytes(content)
            else:
                shutil.copy2(content, whole / name)
            advance(1)
        if out.exists():
            out.rmdir()
        whole.rename(out)
