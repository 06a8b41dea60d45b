"""Which files in a run's folder are ours. Any other is the user's, whatever its name."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from os.path import lexists
from pathlib import Path

from wildmatch.io.paths import LEDGER, PICTURES
from wildmatch.storage import Ledger, content_hash, holds, in_the_way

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
