"""Writing files safely, and reading our own back.

A file appears whole or not at all. An input is never written over. A file that we did not write,
or that has been edited since, is either refused before the work starts or kept as a copy.
"""

import errno
import hashlib
import json
import os
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
from safetensors.numpy import save

from wildmatch.errors import InputError
from wildmatch.mapping import map_file
from wildmatch.messages import log

_DTYPES = {"BOOL": "?", "I8": "i1", "U8": "u1", "I64": "<i8", "F16": "<f2", "F32": "<f4"}
_LEDGER_KIND, _LEDGER_FORMAT = "list of files", 1
_OUTPUTS = ".wildmatch-outputs.json"  # The ledger of a folder's tables and exports.
_BEING_WRITTEN = ""  # In a ledger, in place of a hash.
_DEEPEST_JSON = 64  # Far more than any real file has, and far less than Python can recurse.
_PAUSES = 0.01, 0.03, 0.1, 0.3, 0.6  # Seconds.


class Damaged(InputError):
    """The file was read, and its content is wrong."""


def cache_folder() -> Path:
    return Path(os.environ.get("WILDMATCH_CACHE") or platformdirs.user_cache_dir("wildmatch"))


def move(source: Path, target: Path) -> Path:
    """On Windows a virus scanner or a reader may hold either for a moment, and is waited for."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return source.replace(target)
        time.sleep(pause)
    return source.replace(target)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """What is moved out of one of `tempfile`'s stays closed to other users on Windows."""
    (folder := parent / f".{uuid.uuid4().hex[:8]}.part").mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def writing(path: Path, or_beside: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    token = uuid.uuid4().hex[:8]
    temporary = path.with_name(f".{path.name}.{token}.part")
    try:
        yield temporary
        try:
            move(temporary, path)
        except PermissionError:
            if not or_beside:
                raise
            # Windows refuses to replace a file that another program has open.
            other = move(temporary, path.with_stem(f"{path.stem}-{token}"))
            log.warning(f"{path} is open in another program, so the result is in {other}.")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        full = OSError(f"{path} cannot be written ({error.strerror}). Make room, and run again.")
        raise full from error
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes, or_beside: bool = True) -> None:
    with writing(path, or_beside) as temporary:
        temporary.write_bytes(content)


def write_by_content(folder: Path, content: bytes, suffix: str) -> Path:
    """The file is named by its content, so it never replaces another."""
    path = folder / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    write_bytes(path, content)
    return path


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
    lock = filelock.FileLock(folder.resolve() / ".wildmatch.lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info(f"Another wildmatch command is writing to {folder}. Waiting for it to finish.")
        lock.acquire()
    try:
        yield lock.lock_counter == 1
    finally:
        lock.release()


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


def exists_already(path: Path) -> InputError:
    return InputError(f"{path} exists already. Choose another --out, or add --force.")


def require_no_input(out: Path, inputs: Iterable[object]) -> None:
    """Under any name: a link, or another letter case. An input that is no path is passed over."""
    exists = out.exists()
    for path in (Path(one) for one in inputs if isinstance(one, str | os.PathLike)):
        with suppress(OSError):
            if out.samefile(path) if exists else os.path.realpath(path) == os.path.realpath(out):
                raise InputError(f"{out} is an input, and is never changed. Choose another --out.")


def check_output(path: Path, sign: bytes, force: bool, inputs: Iterable[object] = ()) -> None:
    """Called before long work. `force` replaces only what `holds` our sign, or is empty."""
    require_writable(path.parent)
    require_no_input(path, inputs)
    if os.path.lexists(path):
        if not (holds(path, sign) or (path.is_file() and not path.stat().st_size)):
            raise in_the_way(path)
        if not force:
            raise exists_already(path)


def check_outputs(files: Mapping[Path, bytes], force: bool, inputs: Collection[object]) -> None:
    """For tables and exports, whose formats have no room for a sign. Then use `replacing`."""
    for path, content in files.items():
        require_writable(path.parent)
        require_no_input(path, inputs)
        if path.is_dir():
            raise InputError(f"{path} is a folder. Choose a file for --out.")
        if not force and _differs(path, content):
            raise exists_already(path)


@contextmanager
def replacing(path: Path, content: bytes) -> Iterator[None]:
    """Let the block write this content, with no loss of a file that is not as we wrote it."""
    with Ledger(path.with_name(_OUTPUTS)).recording([path.name], _differs(path, content)):
        yield


def _differs(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() != content


class Ledger:
    """The files that we wrote in a folder, by name, each with the SHA-256 that it had then."""

    def __init__(self, path: Path, if_lost: Iterable[str] = ()) -> None:
        """`if_lost` are taken for ours, and for edited, if the ledger cannot be read."""
        self.path, self.folder = path, path.parent
        try:
            listed = dict(read_json(path, _LEDGER_KIND, _LEDGER_FORMAT)["files"])
        except (InputError, KeyError, TypeError, ValueError):
            listed = dict.fromkeys(if_lost, "unknown")
        self.files = {name: listed[name] for name in listed if (self.folder / name).is_file()}

    def is_edited(self, name: str) -> bool:
        """Or was never ours."""
        file = self.folder / name
        return file.is_file() and self.files.get(name) not in (_BEING_WRITTEN, content_hash(file))

    @contextmanager
    def recording(self, names: Collection[str], keep_edited: bool = True) -> Iterator[None]:
        """Let the block write these files. They are entered first, so a kill leaves no orphan."""
        for name in names:
            if keep_edited and self.is_edited(name):
                _keep_a_copy(self.folder / name)
        self.files |= dict.fromkeys(names, _BEING_WRITTEN)
        self._save()
        try:
            yield
        finally:
            for name in names:
                del self.files[name]
                if (self.folder / name).is_file():
                    self.files[name] = content_hash(self.folder / name)
            with suppress(OSError):  # On a full disk, the entries above still hold.
                self._save()

    def _save(self) -> None:
        files = dict(sorted(self.files.items()))
        write_json(self.path, {"kind": _LEDGER_KIND, "format": _LEDGER_FORMAT, "files": files})


def _keep_a_copy(file: Path) -> None:
    kept = file.with_stem(f"{file.stem}-corrected-{content_hash(file)[:6]}")
    while kept.exists() and content_hash(kept) != content_hash(file):
        kept = kept.with_stem(f"{kept.stem}-again")
    write_bytes(kept, file.read_bytes())
    log.warning(f"{file} is not as wildmatch last wrote it, so it is kept as {kept.name}.")


def write_json(path: Path, content: Mapping[str, Any], or_beside: bool = True) -> None:
    # A byte of a file name that is not UTF-8 becomes an escape, which JSON reads back.
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    write_bytes(path, text.encode(errors="backslashreplace"), or_beside)


def parse_json(text: str | bytes) -> Any:
    """As `json.loads`, but nesting that would overflow the stack, now or later, is a ValueError."""
    with suppress(RecursionError):
        level = [[content := json.loads(text)]]
        for _ in range(_DEEPEST_JSON):
            values = (one.values() if isinstance(one, dict) else one for one in level)
            level = [one for one in chain.from_iterable(values) if type(one) in (list, dict)]
            if not level:
                return content
    raise ValueError("it is nested too deeply")


def read_json(path: Path, kind: str, newest_format: int) -> dict[str, Any]:
    """Read one of our own JSON files, which say what `kind` they are and in which format."""
    try:
        content = parse_json(path.read_bytes())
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
    write_bytes(path, save(contiguous, {"wildmatch": json.dumps(header)}))


def map_arrays(
    path: Path, kind: str, newest_format: int, verify: bool = True
) -> dict[str, np.ndarray]:
    """Map a file from `write_arrays` into memory. The safetensors library would copy it."""
    try:
        content = np.frombuffer(map_file(path), np.uint8)
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        if start > len(content) or start % 8:
            raise ValueError("its header is cut short")
        entries = parse_json(content[8:start].tobytes())
        header = parse_json(entries.pop("__metadata__")["wildmatch"])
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
