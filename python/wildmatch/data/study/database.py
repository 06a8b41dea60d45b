"""A study's SQLite database."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError

DATABASE, STATIONS = "study.sqlite", "stations"
_APPLICATION, _FORMAT = int.from_bytes(b"WMst"), 1
_SECONDS_TO_WAIT = 60
_SCHEMA = [
    # A folder is looked for from the study, and then where it was, so either or both may move.
    "CREATE TABLE folders (id INTEGER PRIMARY KEY, relative TEXT, absolute TEXT)",
    """CREATE TABLE files (
        content TEXT PRIMARY KEY, size INTEGER, folder INTEGER REFERENCES folders, path TEXT)""",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, time TEXT, who TEXT, action TEXT, details TEXT)""",
    # Photos with one `pool` are taken for one animal, until a person says otherwise.
    """CREATE TABLE photos (
        id INTEGER PRIMARY KEY, added_by INTEGER REFERENCES decisions,
        content TEXT REFERENCES files, bbox TEXT, theta TEXT, mask TEXT, mask_content TEXT,
        session TEXT, station TEXT, encounter TEXT, date TEXT, viewpoint TEXT, species TEXT,
        dataset TEXT, guess TEXT, other_columns TEXT, pool INTEGER)""",
    # Frames and clips that were searched for animals, whether or not they have photos.
    "CREATE TABLE searched (added_by INTEGER REFERENCES decisions, content TEXT)",
    # As each was first entered. The decisions say what became of it.
    """CREATE TABLE individuals (
        id INTEGER PRIMARY KEY, name TEXT, species TEXT, dataset TEXT, aliases TEXT, sex TEXT,
        notes TEXT)""",
    "CREATE TABLE stations (name TEXT PRIMARY KEY, x REAL, y REAL)",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT)",
    *(
        f"""CREATE TRIGGER no_{change} BEFORE {change} ON decisions
            BEGIN SELECT RAISE(ABORT, 'Decisions are only ever added.'); END"""
        for change in ("update", "delete")
    ),
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {_FORMAT}",
]


def folder_of(study: Path) -> Path:
    """A study may be named by its folder or by its database."""
    return study.parent if study.name == DATABASE else study


def is_study(path: Path) -> bool:
    return os.path.isfile(folder_of(path) / DATABASE)  # noqa: PTH113 (Path raises on long names)


def stations_file(study: Path) -> Path | None:
    """The copy of the station table that was last added."""
    return min(folder_of(study).glob(f"{STATIONS}.*"), default=None) if is_study(study) else None


class Database:
    """One connection. Whoever shares it between threads must hold a lock."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.path = folder / DATABASE
        with self._explained():
            self._connection = sqlite3.connect(
                self.path, _SECONDS_TO_WAIT, isolation_level=None, check_same_thread=False
            )
        # EXTRA also flushes the journal's removal, which is what commits.
        self.execute("PRAGMA synchronous = EXTRA")
        if create:
            with self.transaction():
                if not self.value("SELECT count(*) FROM sqlite_master"):
                    for statement in _SCHEMA:
                        self.execute(statement)
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise InputError(f"{self.path} holds no study. Make one with `wildmatch add`.")
        if (format := self.value("PRAGMA user_version")) > _FORMAT:
            raise InputError(
                f"{self.path} is in format {format}, and this version reads up to {_FORMAT}. "
                "Update wildmatch."
            )

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[None]:
        """All of the block or none of it is on disk when it ends."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        with self._explained(), self._connection:
            yield

    def execute(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        with self._explained():
            return self._connection.execute(statement, list(map(_stored, values))).fetchall()

    def value(self, statement: str, *values: Any) -> Any:
        return next((row[0] for row in self.execute(statement, *values)), None)

    def next_id(self, table: str) -> int:
        return self.value(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")

    def put(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """A row replaces the one that has its key."""
        if stored := [list(map(_stored, row)) for row in rows]:
            places = ", ".join("?" * len(stored[0]))
            with self._explained():
                self._connection.executemany(f"REPLACE INTO {table} VALUES ({places})", stored)

    def table(self, name: str) -> pd.DataFrame:
        """Indexed by its first column."""
        headers = [row[1] for row in self.execute(f"PRAGMA table_info({name})")]
        table = pd.DataFrame(self.execute(f"SELECT * FROM {name}"), None, headers, object)
        for header, cells in table.items():
            if pd.api.types.infer_dtype(cells) in ("mixed", "bytes"):
                table[header] = pd.Series(list(map(_restored, cells)), dtype=object)
        return table.set_index(pd.Index(table.pop(headers[0]).tolist()))

    def setting(self, name: str, default: Any = None) -> Any:
        stored = self.value("SELECT value FROM settings WHERE name = ?", name)
        return default if stored is None else json.loads(stored)

    def set(self, name: str, value: Any) -> None:
        self.put("settings", [(name, json.dumps(value))])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise InputError(
                f"{self.path} cannot be used ({error}). Check that its disk is connected, can be "
                "written and has room, and that no other program holds it."
            ) from None
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path} is damaged ({error}). Restore a copy of it.") from None


def _stored(value: Any) -> Any:
    """A file's name need not be UTF-8, as SQLite's text must."""
    if isinstance(value, str) and not value.isprintable():
        try:
            value.encode()
        except UnicodeEncodeError:
            return value.encode(errors="surrogatepass")
    return value


def _restored(value: Any) -> Any:
    return value.decode(errors="surrogatepass") if isinstance(value, bytes) else value
