"""Run folders, and which of their files are ours. A folder that has run.json is whole."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from os.path import lexists
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.manifests import read_manifest
from wildmatch.io.paths import LEDGER, PICTURES, relative_path
from wildmatch.io.photos import Photos, locate
from wildmatch.io.table_files import check_table_path
from wildmatch.io.tables import read_table, write_table
from wildmatch.storage import (
    Ledger,
    content_hash,
    exists_already,
    holds,
    in_the_way,
    locked,
    read_json,
    require_no_input,
    require_writable,
    write_json,
)

ANSWERS, HASHES, UNFINISHED = "identities.csv", "photo-hashes.json", ".unfinished"
CENSUS, QUESTIONS = "census.json", "questions.csv"
_GALLERY, _QUERIES = "gallery-photos.csv", "query-photos.csv"
_RANKING = {"matches.csv", "scores.npz", "metrics.json", _GALLERY, _QUERIES, HASHES}
_OF_COMMAND = {
    "match": _RANKING | {"reliability.png"},
    "identify": _RANKING | {ANSWERS, CENSUS, QUESTIONS},
    "ensemble": _RANKING | {ANSWERS, CENSUS, QUESTIONS},
    "sweep": {"sweep.csv", "sweep.png"},
    "check": {"check.csv", _GALLERY, HASHES},
    "audit": {"audit.csv", _QUERIES, HASHES},
    "cfr": {"cfr.json", "views.png"},
    "mask": {_QUERIES, HASHES},
    "detect": {_QUERIES, HASHES, "empty.csv"},
}

_KIND, _FORMAT = "run", 1
_HASHES_KIND = "list of photo hashes"


def files_of(command: str, by: str = "photo", submission: bool = False) -> set[str]:
    """The files that a command may write."""
    names = _OF_COMMAND.get(command, set()) | {"run.json", "skipped.csv", "report.html"}
    if "matches.csv" in names and by == "encounter":
        names.add("encounters.csv")
    if ANSWERS in names and submission:
        names.add("submission.csv")
    return names


_ALL = set().union(*(files_of(command, "encounter", True) for command in _OF_COMMAND))


def ledger_of(folder: Path) -> Ledger:
    is_run = holds(folder / "run.json", b'"kind": "run"')
    ledger = Ledger(folder / LEDGER, if_lost=_ALL if is_run else ())
    # Whatever a damaged ledger lists, no file of another name is ever removed.
    ledger.files = {name: digest for name, digest in ledger.files.items() if name in _ALL}
    return ledger


def require_free(ledger: Ledger, names: Iterable[str]) -> None:
    for name in sorted(names):
        if name not in ledger.files and lexists(ledger.folder / name):
            raise in_the_way(ledger.folder / name)
    pictures = ledger.folder / PICTURES
    if "report.html" in names and lexists(pictures) and not pictures.is_dir():
        raise in_the_way(pictures)


@contextmanager
def replacing_run(folder: Path, names: Collection[str]) -> Iterator[None]:
    """Remove the folder's run, and let the block write these files."""
    ledger = ledger_of(folder)
    # An edited file stays where it is, unless it would pass for a part of the new run.
    for name in list(filter(ledger.is_edited, ledger.files.keys() - {*names, ANSWERS})):
        del ledger.files[name]
    # Without run.json, what is left cannot be taken for a whole run.
    old = sorted(ledger.files, key=lambda name: name != "run.json")
    with ledger.recording({*old, *names}):
        (folder / UNFINISHED).touch()
        for name in old:
            with suppress(PermissionError):  # It is open in Excel. Its successor goes beside it.
                (folder / name).unlink()
        _remove_leftovers(folder)
        yield


def _remove_leftovers(folder: Path) -> None:
    """Files that a kill cut short, and the report's pictures."""
    for name in _ALL | {LEDGER}:
        for cut_short in folder.glob(f".{name}.????????.part"):
            cut_short.unlink()
    for picture in (folder / PICTURES).glob("*.jpg"):
        if picture.is_file() and picture.stem == content_hash(picture)[:14]:
            picture.unlink()
    with suppress(OSError):  # It is not there, or holds something of the user's.
        (folder / PICTURES).rmdir()


@contextmanager
def run_folder(out: Path | None, command: str) -> Iterator[Path]:
    """Hold `out` for a whole command, whose run is unfinished until reported; or make a folder."""
    if out is not None:
        with locked(out):
            yield out
        return
    had_runs, folder = Path("runs").exists(), _new_run_folder(command)
    try:
        yield folder
    finally:
        with suppress(OSError):  # Something was written there.
            folder.rmdir()
            if not had_runs:
                folder.parent.rmdir()


def _new_run_folder(command: str) -> Path:
    """Create a folder under ./runs that no other run has."""
    require_writable(Path("runs"))
    name = f"{datetime.now():%Y-%m-%d-%H%M%S}-{command}"
    for attempt in count(1):
        with suppress(FileExistsError):
            folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
            folder.mkdir(parents=True)
            break
    return folder


def is_unfinished(folder: Path) -> bool:
    """The same command may be run again there, with no --force."""
    return (folder / UNFINISHED).exists()


def mark_as_finished(folder: Path) -> None:
    (folder / UNFINISHED).unlink(missing_ok=True)


def check_run_folder(
    folder: Path, force: bool, names: Collection[str], inputs: Collection[object] = ()
) -> None:
    """Called before long work. `names` are the `files_of` the command."""
    require_writable(folder)
    ledger = ledger_of(folder)
    for name in sorted({*ledger.files, *names}):
        require_no_input(folder / name, inputs)
    require_free(ledger, names)
    if ledger.files and not (force or is_unfinished(folder)):
        raise InputError(f"{folder} holds a run already. Choose another --out, or add --force.")


def check_table_run(
    folder: Path, table: Path, command: str, force: bool, inputs: Collection[Any]
) -> bool:
    """For a command that also writes a table of photos. Returns whether it may replace one."""
    check_table_path(table, inputs)
    if table.exists() and read_manifest(table).get("protocol") != command:
        raise in_the_way(table)
    check_run_folder(folder, force, files_of(command), inputs)
    force = force or is_unfinished(folder)
    if table.exists() and not force:
        raise exists_already(table)
    return force


@contextmanager
def writing_run(
    folder: Path,
    record: Mapping[str, Any],
    force: bool,
    photos: Mapping[str, Photos] | None = None,
    hashes: Mapping[str, list[str]] | None = None,
) -> Iterator[None]:
    """`photos` has the rows that were read, by side. `hashes` are theirs, if taken earlier."""
    photos, settings = photos or {}, record["settings"]
    names = files_of(record["command"], settings.get("by"))
    inputs = [rows.source for rows in photos.values()] + [settings.get("candidates")]
    with locked(folder) as is_alone:
        check_run_folder(folder, force, names, inputs)
        with replacing_run(folder, names):
            tables = {}
            for side, rows in photos.items():
                write_table(folder / f"{side}-photos.csv", rows.table)
                source = str(Path(rows.source).resolve())
                tables[side] = {"source": source, "day_first": rows.day_first}
            if hashes := photo_hashes(photos) if hashes is None else hashes:
                write_json(folder / HASHES, {"kind": _HASHES_KIND, "format": 1, **hashes})
            yield
            roots = {side: relative_path(Path(r), folder) for side, r in record["roots"].items()}
            header = {"kind": _KIND, "format": _FORMAT}
            if ANSWERS in names:
                record = {**record, "identities_sha256": content_hash(folder / ANSWERS)}
            write_json(folder / "run.json", {**header, **record, "roots": roots, "tables": tables})
        if is_alone:
            mark_as_finished(folder)


@contextmanager
def adding(folder: Path, name: str) -> Iterator[Path]:
    """Yield the path of one more file of a saved run."""
    with locked(folder):
        require_free(ledger := ledger_of(folder), [name])
        with ledger.recording([name]):
            yield folder / name


def photo_hashes(photos: Mapping[str, Photos]) -> dict[str, list[str]]:
    """By side, the SHA-256 of each row's file as it is now, or "" if it cannot be read."""

    def of_file(file: Path | None) -> str:
        with suppress(OSError):
            return content_hash(file) if file and file.is_file() else ""
        return ""

    def of_side(rows: Photos) -> list[str]:
        if rows.kept is None:
            return list(map(of_file, locate(rows)))
        return [own for own, _ in rows.kept["hashes"][rows.table.index]]

    return {side: of_side(rows) for side, rows in photos.items()}


def recorded_hashes(folder: Path, side: str) -> list[str] | None:
    """The `photo_hashes` of when the run was made. Runs of version 0.1 have none."""
    if not (path := folder / HASHES).exists():
        return None
    hashes = read_json(path, _HASHES_KIND, 1).get(side)
    if hashes is not None and not (
        isinstance(hashes, list) and all(isinstance(one, str) for one in hashes)
    ):
        raise InputError(f"{path} has been changed. Make the run again.")
    return hashes


def changed_photos(folder: Path, side: str, photos: Photos, rows: Iterable[int]) -> list[str]:
    """A phrase for each file of these rows that is not as the run saw it."""
    hashes = recorded_hashes(folder, side)
    if hashes is not None and len(hashes) != len(photos):
        raise InputError(f"The photos' hashes in {folder} have been changed. Make the run again.")
    files, paths, faults = locate(photos), list(photos.table["path"]), {}
    for row in rows:
        try:
            if (file := files[row]) is None:
                faults[paths[row]] = "is missing"
            elif hashes and hashes[row] and content_hash(file) != hashes[row]:
                faults[paths[row]] = "was replaced"
        except OSError:
            faults[paths[row]] = "cannot be read"
    return [f"{path} {fault}" for path, fault in faults.items()]


def read_photos(folder: Path, record: Mapping[str, Any], side: str) -> Photos:
    table, about = read_table(folder / f"{side}-photos.csv", ["path"]), record["tables"][side]
    if not {"path", "id", "identity"} <= set(table):
        raise InputError(f"{folder / side}-photos.csv has been changed. Make the run again.")
    return Photos(table, Path(record["roots"][side]), about["source"], about["day_first"])


def read_run(folder: Path) -> dict[str, Any]:
    record = read_json(folder / "run.json", _KIND, _FORMAT)
    settings, roots, tables = (record.get(key) for key in ("settings", "roots", "tables"))
    needed = ["top", "preset", "foreground", "prompt", "enhance"]
    needed = ["detector"] if record.get("command") == "detect" else needed
    if not (
        isinstance(settings, dict)
        and isinstance(settings.get("top", 0), int)
        and settings.keys() >= {"threads", *needed}
        and isinstance(roots, dict)
        and all(isinstance(root, str) for root in roots.values())
        and isinstance(tables, dict)
        and all(isinstance(about, dict) for about in tables.values())
    ):
        raise InputError(f"{folder / 'run.json'} has been changed. Make the run again.")
    return {
        **record,
        "roots": {side: str((folder / root).resolve()) for side, root in roots.items()},
    }
