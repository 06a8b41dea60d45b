"""Writing to a study's log, and keeping the catalogue in memory in step with it."""

import getpass
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import platformdirs

from wildmatch.errors import InputError
from wildmatch.io.paths import DATABASE
from wildmatch.messages import log
from wildmatch.storage import require_writable, write_bytes
from wildmatch.study.name_lookup import namesakes
from wildmatch.study.store.database import FORMAT, Database, folder_of, is_study
from wildmatch.study.store.kept_pictures import KeptPictures, frames_of
from wildmatch.study.store.migration import open_database
from wildmatch.study.store.records import Records, Share


class Logbook:
    """Threads may share one, and other processes may write to its study meanwhile."""

    def __init__(self, folder: str | PathLike[str], who: str | None = None) -> None:
        self.folder, self._who = folder_of(Path(folder)), (who or "").strip()
        self._usual_name, self._observer = _usual_name(), ""
        self._lock = threading.RLock()
        self._opened: Database | None = None
        self._read: Records | None = None
        self._read_at = 0
        self._kept: KeptPictures | None = None

    @classmethod
    def in_memory(cls, folder: Path) -> Self:
        """It starts as the study in that folder, if there is one, and never changes that."""
        book = cls(folder)
        if is_study(folder):
            with closing(open_database(folder, to_write=False)[0]) as stored:
                book.use(stored.copy_in_memory())
        else:
            book.use(Database.empty(folder))
        return book

    def use(self, database: Database) -> None:
        """In place of the one in its folder."""
        self._opened, self._read = database, None

    def reload(self) -> None:
        """After decisions were put in the database directly."""
        self._read = None

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def share(self) -> Share | None:
        """If this is a colleague's share of a study."""
        if not (self._opened or is_study(self.folder)):
            return None
        with self.reading() as records:
            return records.share

    @property
    def is_blind(self) -> bool:
        return bool(self._observer or ((share := self.share) and share.is_blind))

    @property
    def who(self) -> str:
        """Who signs the decisions."""
        share = self.share
        if share and (share.is_blind or not self._who):
            return share.who
        return self._who or self._usual_name

    @who.setter
    def who(self, who: str) -> None:
        if self.is_blind and who != self.who:
            raise InputError(f"This is {self.who}'s blind review, and cannot change its name.")
        self._who = who

    def sign_as(self, who: str) -> None:
        """From now on, and in any study that is opened on this account without a name."""
        self.who = who.strip() or self.who
        with suppress(OSError):  # It then holds only until the study is closed.
            write_bytes(_name_file(), self.who.encode(errors="replace"))

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()
            self._opened = self._read = self._kept = None

    def create(self) -> None:
        if not is_study(self.folder):
            require_writable(self.folder)
            with closing(Database.empty(self.folder)) as database:
                database.save_as(self.folder / DATABASE)

    @property
    def database(self) -> Database:
        with self._lock:
            if not self._opened:
                if not is_study(self.folder):
                    raise InputError(
                        f"{self.folder} is not a study. Make one with `wildmatch add`."
                    )
                self._opened, was_migrated = open_database(self.folder, to_write=True)
                self._opened.observer = self._opened.observer or self._observer
                if was_migrated:
                    log.info(
                        f"{self.folder} is now in format {FORMAT}, and its earlier database is in "
                        "`backups`. Its photos are read once, to keep a picture of each."
                    )
                    self.keep_pictures()
            return self._opened

    @contextmanager
    def reading(self) -> Iterator[Records]:
        """No other thread changes the records during the block."""
        with self._lock:
            version = self.database.value("PRAGMA data_version")
            if self._read is None or version != self._read_at:
                self._read, self._read_at, self._kept = Records(self.database), version, None
            yield self._read

    @contextmanager
    def writing(self) -> Iterator[Records]:
        """Nor does another process. What the block wrote is on disk when it ends, or none is."""
        with self._lock:
            changes = self.database.changes
            try:
                with self.database.transaction(), self.reading() as records:
                    yield records
            except BaseException:
                if self.database.changes != changes:
                    self._read = None
                raise

    def setting(self, name: str, default: Any = None) -> Any:
        with self._lock:
            return self.database.setting(name, default)

    def record(self, action: str, **details: Any) -> int:
        with self.writing() as records:
            records.append(decision := records.log.signed(self.who, action, details))
            return decision.id

    @property
    def pictures(self) -> KeptPictures:
        self._kept = self._kept or KeptPictures(self.folder)
        return self._kept

    def keep_pictures(self, photos: list[int] | None = None) -> KeptPictures:
        """Make the copies that are lacking, from the files that are there."""
        kept = KeptPictures(self.folder) if photos is None else self.pictures
        with self.reading() as records:
            same_frame = {one for photo in photos or () for one in records.in_frame_of(photo)}
            frames = frames_of({one: records.photos[one] for one in same_frame} or records.photos)
            if lacking := kept.lacking(records.files, frames):
                lost = records.inspect_files(lacking).lost
                frames = {frame: frames[frame] for frame in lacking if frame not in lost}
        if lacking and frames:
            kept.make(records.files, frames)
        self._kept = kept
        return kept

    def undo(self, decision: int | None = None) -> int:
        """Take back a decision by its number in `history`, or else your last. Later ones stay.

        An undo is a decision too, and undoing it restores the first.
        """
        with self.writing() as records:
            number = self._last_decision(records) if decision is None else decision
            book = records.log
            if number is None:
                raise InputError(f"{self.who} has no decision to undo.")
            if not number or number not in book.numbered or number in book.undone:
                raise InputError(
                    f"There is no decision {number} to undo. It may be undone already."
                )
            if book.observer not in ("", book.numbered[number].who):
                raise InputError("A blind observer can undo only their own decisions.")
            target, before = book.numbered[number], _clashes(records)
            # Each of two copies may have undone one decision.
            twins = [
                one.id
                for one in book.decisions
                if one.action == target.action == "undo"
                and one.details["decision"] == target.details["decision"]
                and book.are_unaware(one, target)
            ]
            made = self.record("undo", decision=target.id, decisions=[target.id, *twins])
            if clashes := [words for key, words in _clashes(records).items() if key not in before]:
                raise InputError(f"After that undo, {min(clashes)}. Undo the later decision first.")
            return made

    def _last_decision(self, records: Records) -> int | None:
        undoable = (
            one.id
            for one in reversed(list(records.log.standing()))
            if one.who == self.who and one.action not in ("add", "sync")
        )
        return next(undoable, None)


def _clashes(records: Records) -> dict[object, str]:
    catalogue = records.catalogue
    clashes: dict[object, str] = {
        (one.id, other.id): f"two animals would be called {one.name}"
        for one, other in namesakes(catalogue.individuals)
        # A table may bring `Luna` and `luna` as two animals.
        if one.name == other.name or not {one.id, other.id} <= {*catalogue.listed.values()}
    }
    return clashes | {
        photo: f"two animals in one frame would both be {one.name}"
        for photo, others in records.rows.beside.items()
        if (one := catalogue.owner.get(photo)) and one.photos & others
    }


def settings_folder() -> Path:
    return Path(os.environ.get("WILDMATCH_CONFIG") or platformdirs.user_config_dir("wildmatch"))


def _name_file() -> Path:
    """It is not in the study, since a colleague's copy would then sign with it."""
    return settings_folder() / "reviewer.txt"


def _usual_name() -> str:
    with suppress(OSError, UnicodeError):
        if name := _name_file().read_text("utf-8-sig").strip():
            return name
    with suppress(OSError, KeyError, ImportError):  # A container's user may have no name.
        return getpass.getuser()
    return "someone"
