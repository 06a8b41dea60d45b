"""Run folders. run.json is written last, so a folder that has it is whole."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from wildmatch.data.manifests import relative_path
from wildmatch.errors import InputError
from wildmatch.storage import read_json, require_writable, write_json

_KIND, _FORMAT = "run", 1
# Replacing a run removes these, and leaves whatever the user has put beside them.
_OUR_FILES = (
    "run.json",
    "matches.csv",
    "scores.npz",
    "metrics.json",
    "skipped.csv",
    "encounters.csv",
    "reliability.png",
    "identities.csv",
    "gallery-photos.csv",
    "query-photos.csv",
    "submission.csv",
    "sweep.csv",
    "sweep.png",
)


def new_run_folder(command: str) -> Path:
    """Create a folder under ./runs that no other run has."""
    name = f"{datetime.now():%Y-%m-%d-%H%M%S}-{command}"
    for attempt in count(1):
        folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def check_run_folder(folder: Path, force: bool) -> None:
    require_writable(folder)
    if not force and any((folder / name).exists() for name in _OUR_FILES):
        raise InputError(f"{folder} holds a run already. Choose another --out, or add --force.")


@contextmanager
def writing_run(folder: Path, record: Mapping[str, Any], force: bool) -> Iterator[None]:
    check_run_folder(folder, force)
    for name in _OUR_FILES:
        try:
            (folder / name).unlink(missing_ok=True)
        except PermissionError:
            continue  # It is open in Excel. Writing it says where the new one went.
    yield
    roots = {side: relative_path(Path(root), folder) for side, root in record["roots"].items()}
    write_json(folder / "run.json", {"kind": _KIND, "format": _FORMAT, **record, "roots": roots})


def read_run(folder: Path) -> dict[str, Any]:
    record = read_json(folder / "run.json", _KIND, _FORMAT)
    roots = record.get("roots", {})
    return {
        **record,
        "roots": {side: str((folder / root).resolve()) for side, root in roots.items()},
    }
