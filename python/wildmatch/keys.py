"""The key under which a result is cached, derived from the value that computes it.

A key also holds those constants of that value's code which differ from constants.lock. So editing
a constant gives new keys to the results that can depend on it, and undoing the edit brings the old
ones back. The constants are read from the source, since importing it may import torch.

The lock is rewritten, by running this module, only when `REVISION` is raised. At any other time
that would give changed code its old keys again.
"""

import ast
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field, fields, is_dataclass
from functools import cache, partial
from inspect import isfunction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.ops.backends import Backend
from wildmatch.storage import content_hash, write_bytes


def _module_of(file: Path) -> str:
    parts = file.relative_to(Path(__file__).parents[1]).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


# Raise this when a change alters every result. A class whose own results change raises its own
# `revision` instead.
REVISION = 6

LOCK = Path(__file__).with_name("constants.lock")
# The constants of other files, such as the size of a shard, change no cached result.
_FOLDERS = "ops io models features runs detection search openset training evaluation ui/report"
# Read at once, since a file may be edited while a run goes on with the code that it has imported.
_SOURCES = {
    _module_of(file): file.read_bytes()
    for folder in _FOLDERS.split()
    for file in sorted((LOCK.parent / folder).rglob("[!.]*.py"))
}
_LOCK_TEXT = LOCK.read_text("utf-8")
_LOCKED = [set(paragraph.splitlines()) for paragraph in _LOCK_TEXT.split("\n\n")]
_NOTES = LOCK.parent / "__pycache__" / "edited-constants.json"
# These classes work on the cached results of others, which their code does not name.
_RESTS_ON = {"Foreground": "FirstLook", "Focus": "SpareKeypoints"}

_Name = tuple[str, str]  # A module, and a name in it.


class Key(NamedTuple):
    digest: str
    lasting: bool  # Otherwise a part is known only by its address, and lasts as the process does.


def unkeyed(**options: Any) -> Any:
    """A field that cannot change the result, or that the other fields determine."""
    return field(compare=False, repr=False, **options)


def key_of(value: Any) -> Key:
    """Every field counts, and a file by its content. A `_cache_key` method may stand for them."""
    opaque, code = [], set()

    def plain(part: Any) -> Any:
        code.add(part if isfunction(part) else type(part))
        if is_dataclass(part):  # An unkeyed field may be the model that the others stand for.
            code.update(type(getattr(part, one.name)) for one in fields(part))
        if hasattr(part, "_cache_key") and (key := part._cache_key()) is not None:
            return plain(key)
        if isinstance(part, Backend):
            return part.name  # No result depends on the threads or the instruction set.
        if is_dataclass(part) and not hasattr(part, "_cache_key"):
            values = {one.name: getattr(part, one.name) for one in fields(part) if one.compare}
            return type(part).__name__, getattr(part, "revision", 0), plain(values)
        if isinstance(part, np.ndarray) and part.dtype != object:
            return part.shape, part.dtype.str, hashlib.sha256(part.tobytes()).hexdigest()
        if isinstance(part, np.ndarray | np.generic):
            return part.tolist()
        if isinstance(part, Mapping):
            return [(name, plain(one)) for name, one in part.items()]
        if isinstance(part, list | tuple):
            return list(map(plain, part))
        if isinstance(part, Path):
            return content_hash(part)
        if isfunction(part) and "<" not in part.__qualname__:
            return part.__qualname__
        if part is None or isinstance(part, str | int | float):
            return part
        opaque.append(part)
        return id(part)

    parts = [REVISION, plain(value)]
    if all_edits():
        parts += sorted({constant for one in code for constant in _edits_reached_by(one)})
    return Key(hashlib.sha256(ascii(parts).encode()).hexdigest(), not opaque)


def row_keys(*columns: Iterable[ArrayLike]) -> np.ndarray:
    """An integer for each row of these arrays of integers."""
    rows = (np.hstack(parts, dtype=np.int64) for parts in zip(*columns, strict=True))
    return np.frombuffer(b"".join(hashlib.sha256(row.data).digest()[:8] for row in rows), "<i8")


def all_edits() -> list[str]:
    return _noted("", lambda: set().union(*map(_edited_in, _SOURCES)))


def _edits_reached_by(code: Any) -> Iterator[str]:
    """What a class or function can reach, through calls, base classes and annotations."""
    for one in getattr(code, "__mro__", [code]):
        if (start := (one.__module__, one.__qualname__.split(".")[0]))[0] in _SOURCES:
            yield from _noted(" ".join(start), partial(_edited_from, start))


def _noted(question: str, answer: Callable[[], set[str]]) -> list[str]:
    """Parsing takes most of a second, so each answer is noted beside the source's bytecode."""
    if question not in (notes := _notes())["answers"]:
        notes["answers"][question] = sorted(answer())
        with suppress(OSError):
            write_bytes(_NOTES, json.dumps(notes).encode(), or_beside=False)
    return notes["answers"][question]


@cache
def _notes() -> dict[str, Any]:
    source = hashlib.sha256(b"".join([_LOCK_TEXT.encode(), *_SOURCES.values()])).hexdigest()
    with suppress(OSError, ValueError):
        if (notes := json.loads(_NOTES.read_bytes()))["source"] == source:
            return notes
    return {"source": source, "answers": {}}


def _edited_from(start: _Name) -> set[str]:
    waiting, seen, edited = [start], {start}, set()
    while waiting:
        module, name = waiting.pop()
        if statement := _definitions(module).get(name):
            edited |= _edited_in(module).intersection(_constants(statement))
            waiting += _uses(module, name) - seen
            seen |= _uses(module, name)
    return edited


@cache
def _definitions(module: str) -> dict[str, ast.stmt]:
    """The statement that gives each of its names."""
    found: dict[str, ast.stmt] = {}
    for statement in ast.parse(_SOURCES.get(module, b"")).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            found[statement.name] = statement
        elif isinstance(statement, ast.ImportFrom):
            for one in statement.names:
                found[one.asname or one.name] = ast.ImportFrom(statement.module, [one], 0)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            found |= {name.id: statement for name in names if isinstance(name.ctx, ast.Store)}
    return found


@cache
def _uses(module: str, name: str) -> set[_Name]:
    """What its definition names. Of a module that is imported whole, everything counts."""
    used = set()
    for node in ast.walk(_definitions(module)[name]):
        if isinstance(node, ast.Name):
            used.add((module, node.id))
        elif isinstance(node, ast.ImportFrom):
            for one in node.names:
                whole = f"{node.module}.{one.name}"
                used.add((str(node.module), one.name))
                used.update((whole, inner) for inner in _definitions(whole))
    if other := _RESTS_ON.get(name):
        used |= {(m, other) for m, text in _SOURCES.items() if f"class {other}(".encode() in text}
    return used


@cache
def _constants(statement: ast.stmt) -> list[str]:
    """The assignments of a module or class, without comments or layout. Mere text is left out."""
    if isinstance(statement, ast.ClassDef):
        return [constant for inner in statement.body for constant in _constants(inner)]
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        nodes = ast.walk(statement.value)
        kinds = {type(node.value) for node in nodes if isinstance(node, ast.Constant)}
        text = ast.unparse(statement)
        if kinds & {int, float, bool} or (str not in kinds and text.split()[0].isupper()):
            return [text]
    return []


def _constants_in(module: str) -> set[str]:
    return {one for statement in _definitions(module).values() for one in _constants(statement)}


@cache
def _edited_in(module: str) -> set[str]:
    """It is compared with the lock's most similar paragraph, so that files may be renamed."""
    constants = _constants_in(module)
    return min((constants - paragraph for paragraph in _LOCKED), key=len)


def lock_text() -> str:
    """The constants as they are now, in a paragraph for each file."""
    paragraphs = ("\n".join(sorted(_constants_in(module))) for module in _SOURCES)
    return "\n\n".join(sorted(filter(None, paragraphs))) + "\n"


if __name__ == "__main__":
    LOCK.write_text(lock_text(), "utf-8")
