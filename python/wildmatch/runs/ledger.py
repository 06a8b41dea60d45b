"""Which files in a run's folder are ours. Any other is the user's, whatever its name."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from os.path import lexists
from pathlib import Path

from wildmatch.errors import InputError
from wildmatch.io.paths import LEDGER, PICTURES
from wildmatch.messages import log
from wildmatch.storage import content_hash, holds, in_the_way, read_json, write_json, writing

ANSWERS, HASHES, UNFINISHED = "identities.csv", "photo-hashes.json", ".unfinished"
CENSUS, QUESTIONS = "census.json", "questions.csv"
_KIND, _FORMAT = "list of files", 1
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
_ANY_CONTENT, _UNKNOWN_CONTENT = "", "unknown"


def files_of(command: str, by: str = "photo", submission: bool = False) -> set[str]:
    """The files that a command may write."""
    names = _OF_COMMAND.get(command, set()) | {"run.json", "skipped.csv", "report.html"}
    if "matches.csv" in names and by == "encounter":
        names.add("encounters.csv")
    if ANSWERS in names and submission:
        names.add("submission.csv")
    return names


_ALL = set().union(*(files_of(command, "encounter", True) for command in _OF_COMMAND))


def read_ledger(folder: Path) -> dict[str, str]:
    """Our files that are there, each with the SHA-256 that it was written with, if known."""
    try:
        files = dict(read_json(folder / LEDGER, _KIND, _FORMAT)["files"])
    except (InputError, KeyError, TypeError, ValueError):
        # Such a run may have been edited, so each of its files is kept when it is replaced.
        is_run = holds(folder / "run.json", b'"kind": "run"')
        files = dict.fromkeys(_ALL if is_run else (), _UNKNOWN_CONTENT)
    return {name: files[name] for name in sorted(_ALL & files.keys()) if (folder / name).is_file()}


def _write_ledger(folder: Path, files: Mapping[str, str]) -> None:
    write_json(folder / LEDGER, {"kind": _KIND, "format": _FORMAT, "files": files})


def require_free(folder: Path, names: Iterable[str]) -> None:
    ours = read_ledger(folder)
    for name in sorted(names):
        if name not in ours and lexists(folder / name):
            raise in_the_way(folder / name)
    if "report.html" in names and lexists(folder / PICTURES) and not (folder / PICTURES).is_dir():
        raise in_the_way(folder / PICTURES)


@contextmanager
def recording(folder: Path, names: Collection[str]) -> Iterator[None]:
    """Let the block write these files. They are entered first, so that a kill leaves no orphan."""
    require_free(folder, names)
    files = read_ledger(folder)
    for name in names:
        if _is_changed(folder / name, files):
            _keep_a_copy(folder / name)
    _write_ledger(folder, files | dict.fromkeys(sorted(names), _ANY_CONTENT))
    try:
        yield
    finally:
        files |= {name: content_hash(folder / name) for name in names if (folder / name).is_file()}
        with suppress(OSError):  # On a full disk, the entries above still hold.
            _write_ledger(folder, dict(sorted(files.items())))


def clear(folder: Path, needed: Collection[str]) -> None:
    """Remove a run. A file that the user has changed stays, under another name if need be."""
    files = read_ledger(folder)
    _write_ledger(folder, files)
    (folder / UNFINISHED).touch()
    # Without run.json, what is left cannot be taken for a whole run.
    for name in sorted(files, key=lambda name: name != "run.json"):
        if _is_changed(folder / name, files):
            if name not in needed and name != ANSWERS:
                del files[name]
                continue
            _keep_a_copy(folder / name)
            files[name] = _ANY_CONTENT
        with suppress(PermissionError):  # It is open in Excel. Writing says where the new one went.
            (folder / name).unlink()
    _write_ledger(folder, files)
    for name in _ALL | {LEDGER}:
        for cut_short in folder.glob(f".{name}.????????.part"):
            cut_short.unlink()
    for picture in (folder / PICTURES).glob("*.jpg"):
        if picture.is_file() and picture.stem == content_hash(picture)[:14]:
            picture.unlink()
    with suppress(OSError):  # It is not there, or holds something of the user's.
        (folder / PICTURES).rmdir()


def _is_changed(file: Path, files: Mapping[str, str]) -> bool:
    written = files.get(file.name, _ANY_CONTENT)
    return written != _ANY_CONTENT and written != content_hash(file)


def _keep_a_copy(file: Path) -> None:
    kept = file.with_stem(f"{file.stem}-corrected-{content_hash(file)[:6]}")
    while kept.exists() and content_hash(kept) != content_hash(file):
        kept = kept.with_stem(f"{kept.stem}-again")
    with writing(kept) as temporary:
        temporary.write_bytes(file.read_bytes())
    log.warning(f"{file} is not as wildmatch last wrote it, so it is kept as {kept.name}.")
