"""Files that are written whole or not at all, and checked when they are read."""

import errno
import hashlib
import json
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
from safetensors.numpy import save

from wildmatch.errors import InputError
from wildmatch.messages import log

_DTYPES = {"BOOL": "?", "I8": "i1", "U8": "u1", "I64": "<i8", "F16": "<f2", "F32": "<f4"}


class Damaged(InputError):
    """The file was read, and its content is wrong."""


def cache_folder() -> Path:
    return Path(os.environ.get("WILDMATCH_CACHE") or platformdirs.user_cache_dir("wildmatch"))


@contextmanager
def writing(path: Path, or_beside: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    token = uuid.uuid4().hex[:8]
    temporary = path.with_name(f".{path.name}.{token}.part")
    try:
        yield temporary
        try:
            temporary.replace(path)
        except PermissionError:
            if not or_beside:
                raise
            # Windows refuses to replace a file that another program has open.
            other = temporary.replace(path.with_stem(f"{path.stem}-{token}"))
            log.warning(f"{path} is open in another program, so the result is in {other}.")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        full = OSError(f"{path} cannot be written ({error.strerror}). Make room, and run again.")
        raise full from error
    finally:
        temporary.unlink(missing_ok=True)


def content_hash(file: Path) -> str:
    """A process reads an unchanged file once."""
    status = file.stat()
    return _hash(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(2**20)
def _hash(file: Path, _state: tuple[int, ...]) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def mark_as_used(path: Path) -> None:
    """So that pruning the cache spares it."""
    with suppress(OSError):
        os.utime(path)


def require_writable(folder: Path) -> None:
    """Called before long work, so that its result has somewhere to go."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not a folder that can be written. Choose another --out.")


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Keep other writers out of a folder. Yields False if the caller was holding it already."""
    require_writable(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    lock = filelock.FileLock(folder.resolve() / ".wildmatch.lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info(f"Another wildmatch command is writing to {folder}. Waiting for it to finish.")
        lock.acquire()
    is_first = lock.lock_counter == 1
    try:
        yield is_first
    finally:
        # filelock tries again if the file that it has locked turns out to have been removed.
        with suppress(OSError):
            if is_first:
                Path(lock.lock_file).unlink()
        lock.release()
        with suppress(OSError):  # Something was written to it.
            for path in made:
                path.rmdir()


def holds(path: Path, sign: bytes) -> bool:
    """Whether `sign` is near the start of this file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return sign in file.read(4096)
    return False


def in_the_way(path: Path) -> InputError:
    return InputError(
        f"{path} was not written by this command, and would be lost. Move it, or write elsewhere."
    )


def require_no_input(out: Path, inputs: Iterable[object]) -> None:
    """Under any name: a link, or another letter case. An input that is no path is passed over."""
    exists = out.exists()
    for path in (Path(one) for one in inputs if isinstance(one, str | os.PathLike)):
        with suppress(OSError):
            if out.samefile(path) if exists else os.path.realpath(path) == os.path.realpath(out):
                raise InputError(f"{out} is an input, and is never changed. Choose another --out.")


def check_output(path: Path, sign: bytes, force: bool, inputs: Iterable[object] = ()) -> None:
    """`force` replaces only what `holds` the sign of an earlier output, or is empty."""
    require_writable(path.parent)
    require_no_input(path, inputs)
    if os.path.lexists(path):
        if not (holds(path, sign) or (path.is_file() and not path.stat().st_size)):
            raise in_the_way(path)
        if not force:
            raise InputError(f"{path} exists already. Choose another --out, or add --force.")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with writing(path) as temporary:
        # A byte of a file name that is not UTF-8 becomes an escape, which JSON reads back.
        text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        temporary.write_text(text, "utf-8", "backslashreplace")


def read_json(path: Path, kind: str, newest_format: int) -> dict[str, Any]:
    """Read one of our own JSON files, which say what `kind` they are and in which format."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Name a wildmatch {kind}.") from None
    _check_format(path, content, kind, newest_format)
    return content


def _check_format(path: Path, content: Any, kind: str, newest_format: int) -> None:
    if (
        not isinstance(content, dict)
        or content.get("kind") != kind
        or not isinstance(content.get("format"), int)
    ):
        raise InputError(f"{path} is not from a wildmatch {kind}. Check the path.")
    if content["format"] > newest_format:
        raise InputError(
            f"{path} is in format {content['format']}, and this version reads up to "
            f"{newest_format}. Update wildmatch."
        )


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.shape}{array.dtype}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).data, checksum)
    return checksum


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], kind: str, format: int) -> None:
    """Write a safetensors file that `map_arrays` can check."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"kind": kind, "format": format, "crc32": _checksum(contiguous)}
    with writing(path) as temporary:
        temporary.write_bytes(save(contiguous, {"wildmatch": json.dumps(header)}))


def map_arrays(
    path: Path, kind: str, newest_format: int, verify: bool = True
) -> dict[str, np.ndarray]:
    """Map a file from `write_arrays` into memory. The safetensors library would copy it."""
    try:
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        if start > len(content) or start % 8:
            raise ValueError("its header is cut short")
        entries = json.loads(content[8:start].tobytes())
        header = json.loads(entries.pop("__metadata__")["wildmatch"])
        _check_format(path, header, kind, newest_format)
        arrays = {
            name: content[start:][slice(*entry["data_offsets"])]
            .view(_DTYPES[entry["dtype"]])
            .reshape(entry["shape"])
            for name, entry in entries.items()
        }
        if verify and _checksum(arrays) != header["crc32"]:
            raise ValueError("its checksum is wrong")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be opened ({error.strerror}). Check the path.") from None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Damaged(
            f"{path} is damaged or is not a wildmatch {kind} ({error}). Make it again."
        ) from None
    return arrays


def write_by_content(folder: Path, content: bytes, suffix: str) -> Path:
    """The file is named by its content, so it never replaces another."""
    path = folder / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    with writing(path) as temporary:
        temporary.write_bytes(content)
    return path
