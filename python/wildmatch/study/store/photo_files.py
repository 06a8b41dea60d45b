"""A study's files: where each is, and whether it still shows the picture that was added."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from wildmatch.errors import require_extra
from wildmatch.io.clips import read_clip, read_stills, write_still
from wildmatch.io.formats.exif import exif_date
from wildmatch.io.images import Unreadable, picture_hash
from wildmatch.io.paths import STILLS, is_clip, relative_path
from wildmatch.messages import progress
from wildmatch.parallel import stream_from_threads
from wildmatch.storage import content_hash
from wildmatch.study.store.database import Database

MISSING, REPLACED = "the file is missing", " (replaced)"
TURNED = "it has been turned since its boxes were drawn"
THREADS = 4
KEY_LENGTH = 24
_SAMPLE, _STILL_SIDE = 20, 256


class Fingerprint(NamedTuple):
    """A file as it was when it was last read. All is blank if it never was."""

    picture: str = ""
    content: str = ""
    size: int = 0
    modified: int = 0
    taken: str = ""  # Format 1 stored no `picture`. Until that is read, its date stands in.

    @property
    def state(self) -> tuple[int, int]:
        """While it stays the same, the file is not read again."""
        return self.size, self.modified

    @property
    def pixels(self) -> str:
        return self.picture[:64]

    @property
    def turn(self) -> str:
        return self.picture[64:]


class RecognisedFile(NamedTuple):
    frame: str
    fingerprint: Fingerprint
    fault: str = ""  # Why it cannot be read. It is then known by its place alone.


class Inspection(NamedTuple):
    missing: set[str]
    replaced: set[str]  # Another picture, or none, is there now.
    fresh: dict[str, Fingerprint]  # Of files that have changed, and show what they did.

    @property
    def lost(self) -> set[str]:
        return self.missing | self.replaced


class Files:
    """By frame: a key for a picture, which stays as it is when its file is moved or tagged."""

    def __init__(self, database: Database, has_boxes: Callable[[str], bool]) -> None:
        self._database, self._has_boxes = database, has_boxes
        self._folders = {number: tuple(rest) for number, *rest in database.rows("folders")}
        self._rows = database.rows("files")

    @cached_property
    def _where(self) -> dict[str, tuple[int, str]]:
        return {row[0]: row[1:3] for row in self._rows}

    @cached_property
    def fingerprints(self) -> dict[str, Fingerprint]:
        return {row[0]: Fingerprint._make(row[3:]) for row in self._rows}

    @cached_property
    def _places(self) -> dict[int, Path]:
        """Where each folder is now."""
        inside, study = defaultdict(list), self._database.folder.resolve()
        for folder, path in self._where.values():
            inside[folder].append(path)
        places = {}
        for number, paths in inside.items():
            relative, absolute = self._folders[number]
            sample = paths[:: len(paths) // _SAMPLE + 1]
            places[number] = max(
                (Path(os.path.normpath(study / relative)), Path(absolute)),
                key=lambda place: sum(os.path.lexists(place / path) for path in sample),
            )
        return places

    @cached_property
    def root(self) -> Path:
        try:
            return Path(os.path.commonpath(list(self._places.values())))
        except ValueError:  # There are none, or they are on different Windows drives.
            return self._database.folder.resolve()

    @cached_property
    def paths(self) -> dict[str, str]:
        """From `root`."""
        starts = {
            number: place.relative_to(self.root) if place.is_relative_to(self.root) else place
            for number, place in self._places.items()
        }
        prefixes = {n: f"{start.as_posix()}/".removeprefix("./") for n, start in starts.items()}
        return {frame: prefixes[folder] + path for frame, (folder, path) in self._where.items()}

    def file(self, frame: str) -> Path:
        return self.root / self.paths[frame]

    @cached_property
    def _by_place(self) -> dict[str, list[str]]:
        """A card's next photos often take the names of its last."""
        frames, root = defaultdict(list), str(self.root)
        for frame, path in reversed(self.paths.items()):
            frames[os.path.normpath(os.path.join(root, path))].append(frame)  # noqa: PTH118 (speed)
        return dict(frames)

    @cached_property
    def by_hash(self) -> dict[str, str]:
        """Of its picture, or of its file."""
        hashes = (
            (frame, (fingerprint.pixels, fingerprint.content))
            for frame, fingerprint in self.fingerprints.items()
        )
        return {one: frame for frame, both in hashes for one in both if one}

    @cached_property
    def _without_picture(self) -> dict[str, list[str]]:
        """By file name, those of format 1 that have not been read since."""
        frames = defaultdict(list)
        for frame, fingerprint in self.fingerprints.items():
            if fingerprint.content and not fingerprint.picture:
                frames[self._where[frame][1].rpartition("/")[2]].append(frame)
        return frames

    def once_at(self, file: Path) -> list[str]:
        """The frames that were added from this place, the latest first."""
        place = os.path.abspath(file).removesuffix(REPLACED)  # noqa: PTH100 (It drops `..`)
        # A folder that is found from the study has had its links followed.
        return self._by_place.get(place) or self._by_place.get(os.path.realpath(place), [])

    def by_place(self, file: Path, fault: str = "") -> RecognisedFile:
        """Without reading it."""
        place = os.path.realpath(file).encode(errors="surrogatepass")
        frames = self.once_at(file) or [hashlib.sha256(place).hexdigest()[:KEY_LENGTH]]
        return RecognisedFile(frames[0], Fingerprint(), fault)

    def recognise(self, file: Path) -> RecognisedFile:
        """A file that is where it was, and unchanged, is not read."""
        try:
            status, here = file.stat(), self.once_at(file)
            state = status.st_size, status.st_mtime_ns
            for frame in (one for one in here if self.fingerprints[one].state == state):
                return RecognisedFile(frame, self.fingerprints[frame])
            known = self.fingerprints.get(self.by_hash.get(content := content_hash(file), ""))
            picture = known.picture if known and known.picture else _hash_of_picture(file)
            fingerprint = Fingerprint(picture, content, *state)
        except (FileNotFoundError, NotADirectoryError):
            return self.by_place(file, MISSING)
        except (Unreadable, OSError, ValueError) as error:
            return self.by_place(file, getattr(error, "strerror", None) or str(error))
        likely = chain(here, self._without_picture.get(file.name, ()))
        same = (one for one in likely if _is_same(self.fingerprints[one], fingerprint, file))
        elsewhere = self.by_hash.get(fingerprint.content) or self.by_hash.get(fingerprint.pixels)
        frame = next(same, elsewhere or fingerprint.picture[:KEY_LENGTH])
        before = self.fingerprints.get(frame, fingerprint)
        if before.picture and before.turn != fingerprint.turn and self._has_boxes(frame):
            return RecognisedFile(frame, Fingerprint(), TURNED)
        return RecognisedFile(frame, fingerprint)

    def recognise_all(self, files: Sequence[Path]) -> list[RecognisedFile]:
        found = []
        with progress("Reading photos", len(files)) as advance:
            for one in stream_from_threads(self.recognise, files, THREADS):
                found.append(one)
                advance(1)
        return found

    def inspect(self, frames: Iterable[str]) -> Inspection:
        """Only a file whose size or time has changed is read."""
        seen, changed, root = Inspection(set(), set(), {}), [], str(self.root)
        for frame in frames:
            try:
                status = os.stat(os.path.join(root, self.paths[frame]))  # noqa: PTH116, PTH118
                if (status.st_size, status.st_mtime_ns) != self.fingerprints[frame].state:
                    changed.append(frame)
            except (OSError, ValueError):
                seen.missing.add(frame)
        found = self.recognise_all(list(map(self.file, changed))) if changed else []
        for frame, (_, fingerprint, fault) in zip(changed, found, strict=True):
            if not fault and _is_same(self.fingerprints[frame], fingerprint, self.file(frame)):
                seen.fresh[frame] = fingerprint
            else:
                seen.replaced.add(frame)
        return seen

    def remember(self, fingerprints: Mapping[str, Fingerprint]) -> None:
        self.fingerprints.update(fingerprints)
        self._forget("by_hash", "_without_picture")
        self._database.put(
            "files", [(one, *self._where[one], *fingerprints[one]) for one in fingerprints]
        )

    def note(self, files: Mapping[str, tuple[Path, Fingerprint]], roots: Iterable[Path]) -> None:
        """Each is kept as a path from the first root that holds it."""
        study = self._database.folder
        starts = [Path(os.path.abspath(one)) for one in (study, *roots)]  # noqa: PTH100
        folders: dict[Path, int] = {}
        for frame, (given, _) in files.items():
            file = Path(os.path.abspath(given))  # noqa: PTH100
            start = next((one for one in starts if file.is_relative_to(one)), file.parent)
            if start not in folders:
                folders[start] = number = max(self._folders, default=0) + 1
                self._folders[number] = relative_path(start, study), str(start)
                self._database.put("folders", [(number, *self._folders[number])])
            self._where[frame] = folders[start], file.relative_to(start).as_posix()
        if files:
            self._forget("_places", "root", "paths", "_by_place")
        self.remember({frame: fingerprint for frame, (_, fingerprint) in files.items()})

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)


def _hash_of_picture(file: Path) -> str:
    if not is_clip(file.name):
        return picture_hash(file)
    require_extra("av", "video", "Reading video clips")
    stills = read_stills(file, [0, read_clip(file).seconds / 2], _STILL_SIDE)
    return hashlib.sha256(b"".join(still.tobytes() for still in stills)).hexdigest()


def _is_same(before: Fingerprint, now: Fingerprint, file: Path) -> bool:
    """For a file in one place. One that could not be read before is whatever is there now."""
    if before.picture:
        return before.pixels == now.pixels or before.content == now.content
    if before.content in ("", now.content) or before.taken == str(exif_date(file)):
        return True
    return before.content == hashlib.sha256(_without_tags(file)).hexdigest()


def _without_tags(file: Path) -> bytes:
    """A JPEG as it was before EXIF, XMP, IPTC or a comment was written into it."""
    with suppress(OSError):
        content, kept, place = file.read_bytes(), [b"\xff\xd8"], 2
        while re.fullmatch(b"\xff[\xe0-\xef\xfe]", marker := content[place : place + 2]):
            end = place + 2 + int.from_bytes(content[place + 2 : place + 4])
            if marker[1] not in b"\xe1\xed\xfe":
                kept.append(content[place:end])
            place = end
        return b"".join([*kept, content[place:]])
    return b""


def still_of(files: Files, clip: str, second: float, study: Path) -> tuple[Path, RecognisedFile]:
    require_extra("av", "video", "Reading video clips")
    (pixels,) = read_stills(files.file(clip), [second], None)
    file = write_still(pixels, study / STILLS)
    return file, files.recognise(file)
