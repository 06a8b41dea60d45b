"""Writing to a study's log, and keeping the catalogue in memory in step with it."""

import getpass
import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from wildmatch.data.study.catalogue import Catalogue, Decision
from wildmatch.data.study.database import Database, folder_of, is_study
from wildmatch.data.study.records import Records, as_individual
from wildmatch.errors import InputError
from wildmatch.storage import require_writable


class Logbook:
    """Threads may share one, and other processes may write to its study meanwhile."""

    def __init__(self, folder: str | PathLike[str], who: str | None = None) -> None:
        self.folder, self.who = folder_of(Path(folder)), who or _login()
        self._lock = threading.RLock()
        self._opened: Database | None = None
        self._read: Records | None = None
        self._read_at = 0

    def __fspath__(self) -> str:
        return str(self.folder)

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()
            self._opened = self._read = None

    def _create(self) -> None:
        if not is_study(self.folder):
            require_writable(self.folder)
            self.folder.mkdir(parents=True, exist_ok=True)
        self._opened = self._opened or Database(self.folder, create=True)

    @property
    def _database(self) -> Database:
        if not (self._opened or is_study(self.folder)):
            raise InputError(f"{self.folder} is not a study. Make one with `wildmatch add`.")
        self._opened = self._opened or Database(self.folder)
        return self._opened

    @contextmanager
    def _reading(self) -> Iterator[Records]:
        """No other thread changes the records during the block."""
        with self._lock:
            version = self._database.value("PRAGMA data_version")
            if self._read is None or version != self._read_at:
                self._read, self._read_at = Records(self.folder, self._database), version
            yield self._read

    @contextmanager
    def _writing(self) -> Iterator[Records]:
        """Nor does another process. What the block wrote is on disk when it ends, or none is."""
        with self._lock:
            sizes = None
            try:
                with self._database.transaction(), self._reading() as records:
                    sizes = len(records.decisions), len(records.entered)
                    yield records
            except BaseException:
                if sizes and sizes != (len(records.decisions), len(records.entered)):
                    self._read = None
                raise

    def _setting(self, name: str, default: Any = None) -> Any:
        with self._lock:
            return self._database.setting(name, default)

    def _record(self, action: str, **details: Any) -> int:
        with self._writing() as records:
            time = datetime.now().astimezone().isoformat(timespec="seconds")
            decision = Decision(len(records.decisions) + 1, time, self.who, action, details)
            records.decisions.append(decision)
            self._database.put("decisions", [(*decision[:-1], json.dumps(details))])
            if action != "undo":
                records.catalogue.apply(decision)
            return decision.id

    def _enter(
        self, name: str, species: str, dataset: str, aliases: list[str] | None = None, sex: str = ""
    ) -> int:
        """An individual with no photos yet."""
        with self._writing() as records:
            number = len(records.entered) + 1
            row = number, name, species, dataset, json.dumps(aliases or []), sex, ""
            records.entered.append(row)
            records.catalogue.entered[number] = as_individual(*row)
            self._database.put("individuals", [row])
            return number

    def undo(self, decision: int | None = None) -> int:
        """Take back a decision by its number in `history`, or else your last. Later ones stay.

        An undo is a decision too, and undoing it restores the first.
        """
        with self._writing() as records:
            before = records.catalogue
            target = self._last(records) if decision is None else decision
            if target is None:
                raise InputError(f"{self.who} has no decision to undo.")
            if target not in range(1, len(records.decisions) + 1) or target in before.undone:
                raise InputError(
                    f"There is no decision {target} to undo. It may be undone already."
                )
            number = self._record("undo", decision=int(target))
            records.replay()
            for clash in sorted(_clashes(records, records.catalogue) - _clashes(records, before)):
                raise InputError(f"After that undo, {clash}. Undo the later decision first.")
            return number

    def _last(self, records: Records) -> int | None:
        undoable = (
            one.id
            for one in reversed(records.decisions)
            if one.who == self.who
            and one.action not in ("add", "undo")
            and one.id not in records.catalogue.undone
        )
        return next(undoable, None)


def _clashes(records: Records, catalogue: Catalogue) -> set[str]:
    names = Counter((one.name, one.species, one.dataset) for one in catalogue.individuals)
    clashes = {f"two animals would be called {key[0]}" for key, n in names.items() if n > 1}
    return clashes | {
        f"two animals in one frame would both be {one.name}"
        for photo, others in records.beside.items()
        if (one := catalogue.owner.get(photo)) and one.photos & others
    }


def _login() -> str:
    with suppress(OSError, KeyError, ImportError):  # A container's user may have no name.
        return getpass.getuser()
    return "someone"
