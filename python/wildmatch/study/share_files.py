"""The files that travel between colleagues: a share of a review, and the answers to it.

Each is a zip archive of a study's folder. The answers have only the database.
"""

import json
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.paths import DATABASE, KEPT
from wildmatch.messages import progress
from wildmatch.storage import in_the_way, move, require_writable, scratch_folder, writing
from wildmatch.study.store.database import is_study
from wildmatch.study.store.migration import reading_study
from wildmatch.study.store.records import Share

SHARE, ANSWERS = "share", "answers"
_CARD, _FORMAT = "wildmatch-share.json", 1
_MEMBER = re.compile(rf"{re.escape(DATABASE)}|({KEPT}|matching|models)(/\w[\w.-]*)+", re.ASCII)
_DAMAGED = zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError


def is_packed(path: Path) -> bool:
    with suppress(OSError, *_DAMAGED), zipfile.ZipFile(path) as archive:
        return _CARD in archive.namelist()
    return False


def name_of(share: Share) -> str:
    """For a file or a folder, on any system."""
    parts = share.study, share.who, "blind" * share.is_blind, share.uid[:6]
    return "-".join(filter(None, (re.sub(r"\W+", "-", one)[:40].strip("-") for one in parts)))


def require_free(out: Path) -> None:
    require_writable(out.parent)
    if os.path.lexists(out) and not is_packed(out):
        raise in_the_way(out)


def pack(folder: Path, kind: str, out: Path) -> None:
    names = sorted(one.relative_to(folder).as_posix() for one in folder.rglob("*") if one.is_file())
    members = list(filter(_MEMBER.fullmatch, names))
    with (
        writing(out) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
        progress("Packing files", len(members)) as advance,
    ):
        archive.writestr(_CARD, json.dumps({"kind": kind, "format": _FORMAT}))
        for name in members:
            archive.write(folder / name, name, zipfile.ZIP_STORED if KEPT in name else None)
            advance(1)


def unpack_share(file: Path, into: Path, called: str = "") -> Path:
    """Returns the share's folder. If that is there already, it is kept with its answers."""
    require_writable(into)
    with (
        _opened(file, called or str(file)) as (archive, card),
        scratch_folder(into) as scratch,
    ):
        if card["kind"] != SHARE:
            raise InputError(
                f"{called or file} holds a colleague's answers. Open the study that they are for, "
                "and take them in under Team."
            )
        archive.extract(DATABASE, unpacked := scratch / "share")
        share = _share_in(unpacked)
        if not os.path.lexists(folder := into / name_of(share)):
            _extract(archive, filter(_MEMBER.fullmatch, archive.namelist()), unpacked)
            move(unpacked, folder)
        elif not is_study(folder):
            raise in_the_way(folder)
    return folder


@contextmanager
def unpacked_answers(file: Path, called: str = "") -> Iterator[Path]:
    with TemporaryDirectory(prefix="wildmatch-") as scratch:
        with _opened(file, called or str(file)) as (archive, card):
            if card["kind"] != ANSWERS:
                raise InputError(
                    f"{called or file} is the share as it was sent, with no answers. Ask your "
                    "colleague for the file that “Save my answers” makes, under Team."
                )
            archive.extract(DATABASE, unpacked := Path(scratch, "answers"))
            who = re.sub(r"[^\w' -]+", "", _share_in(unpacked).who)[:40]
        # The history names a copy by its folder.
        yield Path(shutil.move(unpacked, Path(scratch, f"{who}'s share")))


@contextmanager
def _opened(file: Path, called: str) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with zipfile.ZipFile(file) as archive:
            card = json.loads(archive.read(_CARD))
            if card["format"] > _FORMAT:
                raise InputError(f"{called} is from a later version. Update wildmatch.")
            yield archive, card
    except InputError:
        raise
    except (*_DAMAGED, TypeError):
        raise InputError(
            f"{called} is neither a share nor its answers, or was damaged on the way. Ask for the "
            "file again."
        ) from None


def _share_in(folder: Path) -> Share:
    with suppress(InputError), reading_study(folder) as records:
        if records.share:
            return records.share
    raise zipfile.BadZipFile


def _extract(archive: zipfile.ZipFile, names: Iterable[str], folder: Path) -> None:
    with progress("Unpacking files", len(members := list(names))) as advance:
        for name in members:
            archive.extract(name, folder)
            advance(1)
