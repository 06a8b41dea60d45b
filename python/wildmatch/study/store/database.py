"""A study's SQLite database, and the copies that are kept of it."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.paths import DATABASE
from wildmatch.storage import writing

FORMAT, BACKUPS = 2, "backups"
_APPLICATION = int.from_bytes(b"WMst")
_SECONDS_TO_WAIT = 60
_COPIES_KEPT = 20  # Of each kind.
# Any other setting is a result that rests on the catalogue, so a blind observer has their own.
COMMON_SETTINGS = "options", "time_zone", "run", "share"
_SCHEMA = [
    # `id` is its number here. `after` lists the latest decisions that its author's copy had.
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, uid TEXT UNIQUE, after TEXT, time TEXT, who TEXT, action TEXT,
        details TEXT)""",
    # The log names photos and individuals by `uid`, and people name them by `number`.
    """CREATE TABLE numbers (
        kind TEXT, uid TEXT, number INTEGER, PRIMARY KEY (kind, uid)) WITHOUT ROWID""",
    # A folder is looked for from the study, and then where it was, so either or both may move.
    "CREATE TABLE folders (id INTEGER PRIMARY KEY, relative TEXT, absolute TEXT)",
    """CREATE TABLE files (
        frame TEXT PRIMARY KEY, folder INTEGER REFERENCES folders, path TEXT, picture TEXT,
        content TEXT, size INTEGER, modified INTEGER, taken TEXT)""",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT)",
    *(
        f"""CREATE TRIGGER no_{change} BEFORE {change} ON decisions
            BEGIN SELECT RAISE(ABORT, 'Decisions are only ever added.'); END"""
        for change in ("update", "delete")
    ),
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
]


def folder_of(study: Path) -> Path:
    """A study may be named by its folder or by its database."""
    return study.parent if study.name == DATABASE else study


def is_study(path: Path) -> bool:
    return os.path.isfile(folder_of(path) / DATABASE)  # noqa: PTH113 (Path raises on long names)


class Database:
    """One connection. Whoever shares it between threads must hold a lock."""

    def __init__(self, folder: Path, in_memory: bool = False) -> None:
        self.folder, self.path, self.is_in_memory = folder, folder / DATABASE, in_memory
        self.observer = ""  # Who is reviewing blind through this connection.
        with self._explained():
            self.connection = sqlite3.connect(
                ":memory:" if in_memory else self.path,
                _SECONDS_TO_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )

    @staticmethod
    def empty(folder: Path) -> "Database":
        """In memory."""
        (database := Database(folder, in_memory=True)).make_tables()
        return database

    @staticmethod
    def checked(folder: Path) -> "Database":
        """The one on disk, if it is whole and of a format that we read."""
        database = Database(folder)
        try:
            # EXTRA also flushes the journal's removal, which is what commits.
            database.execute("PRAGMA synchronous = EXTRA")
            with database.transaction(writing=False):
                database.require_whole()
        except InputError:
            database.close()
            raise
        return database

    def require_whole(self) -> None:
        # SQLite takes an empty file for a new database, and reads a short page as zeros.
        length = self.value("PRAGMA page_count") * self.value("PRAGMA page_size")
        if not 0 < length <= self.path.stat().st_size:
            raise self.damaged("it is cut short")
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise InputError(f"{self.path} holds no study. Make one with `wildmatch add`.")
        if self.format > FORMAT:
            raise InputError(
                f"{self.path} is in format {self.format}, and this version reads up to {FORMAT}. "
                "Update wildmatch."
            )
        if self.value("PRAGMA quick_check(1)") != "ok":
            raise self.damaged("its pages do not fit together")

    @property
    def format(self) -> int:
        return self.value("PRAGMA user_version")

    def make_tables(self) -> None:
        for statement in _SCHEMA:
            self.execute(statement)

    def close(self) -> None:
        self.connection.close()

    def copy_in_memory(self) -> "Database":
        copy = Database(self.folder, in_memory=True)
        with self._explained():
            self.connection.backup(copy.connection)
        return copy

    def save_as(self, path: Path) -> None:
        with (
            self._explained(),
            writing(path) as temporary,
            closing(sqlite3.connect(temporary)) as copy,
        ):
            self.connection.backup(copy)

    @contextmanager
    def backed_up(self, before: str) -> Iterator[None]:
        """If the block changes the database, a copy of it from before is kept."""
        if self.is_in_memory or not self.value("SELECT count(*) FROM decisions"):
            yield
            return
        folder, ending, changes = self.folder / BACKUPS, f"-before-{before}.sqlite", self.changes
        # A connection cannot be copied from while it holds the right to write.
        with closing(Database(self.folder)) as reader:
            reader.save_as(copy := folder / f"{datetime.now():%Y-%m-%d-%H%M%S-%f}{ending}")
        try:
            yield
        finally:
            oldest = sorted(folder.glob(f"[0-9]*{ending}"))[:-_COPIES_KEPT]
            with suppress(OSError):
                for needless in [copy] if self.changes == changes else oldest:
                    needless.unlink()

    @property
    def changes(self) -> int:
        """The rows that this connection has written, whether or not they were committed."""
        return self.connection.total_changes

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[None]:
        """All of the block or none of it is on disk when it ends."""
        if self.connection.in_transaction:
            yield
            return
        self.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        with self._explained(), self.connection:
            yield

    def execute(self, statement: str, *values: Any) -> list[tuple[Any, ...]]:
        with self._explained():
            return self.connection.execute(statement, list(map(_stored, values))).fetchall()

    def value(self, statement: str, *values: Any) -> Any:
        return next((row[0] for row in self.execute(statement, *values)), None)

    def put(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        """A row replaces the one that has its key."""
        if stored := [list(map(_stored, row)) for row in rows]:
            places = ", ".join("?" * len(stored[0]))
            with self._explained():
                self.connection.executemany(f"REPLACE INTO {table} VALUES ({places})", stored)

    def rows(self, table: str) -> list[tuple[Any, ...]]:
        return [
            tuple(map(_restored, row)) if bytes in map(type, row) else row
            for row in self.execute(f"SELECT * FROM {table}")
        ]

    def setting(self, name: str, default: Any = None) -> Any:
        stored = self.value("SELECT value FROM settings WHERE name = ?", self._key(name))
        return default if stored is None else json.loads(stored)

    def set(self, name: str, value: Any) -> None:
        self.put("settings", [(self._key(name), json.dumps(value))])

    def everyones(self, name: str) -> list[Any]:
        """A setting's values: the study's, and each blind observer's."""
        rows = self.rows("settings")
        return [json.loads(value) for key, value in rows if key.partition(" ")[0] == name]

    def _key(self, name: str) -> str:
        return f"{name} {self.observer}" if self.observer and name not in COMMON_SETTINGS else name

    def damaged(self, cause: object) -> InputError:
        latest = max((self.folder / BACKUPS).glob("[0-9]*.sqlite"), default=None)
        copy = f"your latest copy of it, or {latest}," if latest else "your latest copy of it"
        return InputError(
            f"{self.path} is damaged ({cause}), and is left as it is. Move it away, and put {copy} "
            "in its place under that name."
        )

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
            raise self.damaged(error) from None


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
