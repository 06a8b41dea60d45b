"""Opening a study's database, whichever format it is in."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wildmatch.data.study.database import FORMAT, Database, folder_of
from wildmatch.data.study.format_1 import migrate
from wildmatch.data.study.records import Records


def open_database(folder: Path, to_write: bool) -> tuple[Database, bool]:
    """And whether it has just been migrated on disk. One that is only read is left as it is."""
    if (database := Database.checked(folder)).format == FORMAT:
        return database, False
    if not (to_write and os.access(folder, os.W_OK) and os.access(database.path, os.W_OK)):
        with closing(database):
            database = database.copy_in_memory()
    migrate(database)
    if database.is_in_memory:  # A decision must fail, and not vanish with the process.
        database.execute("PRAGMA query_only = ON")
    return database, not database.is_in_memory


@contextmanager
def reading_study(study: Path) -> Iterator[Records]:
    with closing(open_database(folder_of(study), to_write=False)[0]) as database:
        yield Records(database)
