"""Opening a study's database, and bringing one of format 1 to format 2 decision by decision.

Every id is derived from the log up to that point. So two copies that were made in format 1 and
went separate ways still share their common past, and can be merged.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.manifests import read_manifest
from wildmatch.io.names import AND
from wildmatch.io.station_columns import REFUSAL
from wildmatch.io.stations import read_stations, read_unchecked
from wildmatch.io.tables import read_table
from wildmatch.messages import log
from wildmatch.storage import content_hash
from wildmatch.study.store import photo_rows
from wildmatch.study.store.catalogue import by_individual
from wildmatch.study.store.database import FORMAT, Database, folder_of
from wildmatch.study.store.log import INDIVIDUAL, PHOTO, Decision, uid_at
from wildmatch.study.store.photo_files import KEY_LENGTH, Fingerprint
from wildmatch.study.store.photo_rows import FRAME, GIVEN, Cells, as_columns
from wildmatch.study.store.records import Records, share_in
from wildmatch.study.store.station_tables import Key, Setups, as_change, as_setups, setups_in

_TABLES = (
    "decisions",
    "photos",
    "individuals",
    "searched",
    "files",
    "folders",
    "stations",
    "settings",
)
_PHOTO = ["content", "bbox", "theta", "mask", "mask_content", *GIVEN, "guess", "others", "pool"]
_UNSEEN = "unseen "
_Details = dict[str, Any]


def open_database(folder: Path, to_write: bool) -> tuple[Database, bool]:
    """And whether it has just been migrated on disk. One that is only read is left as it is."""
    if (database := Database.checked(folder)).format == FORMAT:
        if (share := share_in(database)) and share.is_blind:
            database.observer = share.who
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


def migrate(database: Database) -> None:
    with database.transaction():
        if database.format != 1:  # Another process has done it meanwhile.
            return
        with database.backed_up("format-2"):
            old = {name: database.rows(name) for name in _TABLES}
            for name in _TABLES:
                database.execute(f"DROP TABLE {name}")
            database.make_tables()
            database.put("settings", old["settings"])
            database.put("folders", old["folders"])
            try:
                _Migration(database, old).run()
            except (KeyError, IndexError, TypeError, json.JSONDecodeError) as error:
                raise database.damaged(f"its tables do not fit together: {error!r}") from None


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def _frame(content: str) -> str:
    return _hash(content) if content.startswith(_UNSEEN) else content[:KEY_LENGTH]


class _Migration:
    """`old` has the rows of each table of format 1."""

    def __init__(self, database: Database, old: dict[str, list[Any]]) -> None:
        self._old, self._folder = old, database.folder
        self._added: dict[int, dict[int, dict[str, Any]]] = defaultdict(dict)
        for photo, decision, *cells in old["photos"]:
            self._added[decision][photo] = dict(zip(_PHOTO, cells, strict=True))
        every = [row for photos in self._added.values() for row in photos.values()]
        dates = {row["content"]: row["date"] for row in every}
        self._pools = Counter(row["pool"] for row in every)
        files = []
        for content, size, *place in old["files"]:
            seen = Fingerprint("", content if size else "", size or 0, 0, dates.get(content, ""))
            files.append((_frame(content), *place, *seen))
        database.put("files", files)
        self._records = Records(database)
        self._numbers = self._records.log.numbers
        self._next_empty = len(old["photos"]) + 1
        self._individuals = {number: row for number, *row in old["individuals"]}
        self._decisions = [
            (*row, json.loads(details)) for *row, details in sorted(old["decisions"])
        ]
        self._chains, chain = {}, ""
        for number, *about in self._decisions:
            self._chains[number] = chain = _hash(chain, about)
        self._called = {row[0]: number for number, row in self._individuals.items()}
        for number, *_, action, details in self._decisions:
            for one in _individuals_in(details):
                if one not in self._numbers.uids[INDIVIDUAL]:
                    self._numbers.put(INDIVIDUAL, [(_hash(self._chains[number], one), one)])
            if action == "rename":
                self._called[details["name"]] = details["individual"]

    def run(self) -> None:
        last = self._stations()
        for number, time, who, action, details in self._decisions:
            self._entering: dict[int, _Details] = {}
            for one in _individuals_in(details):
                self._enter(one)
            details = self._translated(number, action, details)
            details |= {"entered": list(self._entering.values())} if self._entering else {}
            clock = round(datetime.fromisoformat(time).timestamp()) * 10**6
            uid = uid_at(clock, last, self._chains[number][:16])
            after = [last] if last else []
            self._records.append(Decision(number, uid, after, time, who, action, details))
            last = uid

    def _stations(self) -> str:
        """The table was no decision, so it comes before them all, as number 0. Returns its id."""
        setups = {
            ("", name): [{"x": f"{x:.12g}", "y": f"{y:.12g}"}]
            for name, x, y in self._old["stations"]
        }
        if file := min(self._folder.glob("stations.*"), default=None):
            setups = _setups_of(file)
        elif any('"latitude"' in row[-2] for row in self._old["photos"]):
            return ""  # They were worked out from the photos, and still are.
        elif setups:
            log.warning(
                f"{self._folder} has lost its stations.csv, so the stations have positions and no "
                "dates. Give the table again with `wildmatch add STUDY --stations TABLE`."
            )
        if not setups:
            return ""
        details = {"stations": [as_change(key, rows, []) for key, rows in setups.items()]}
        uid = uid_at(0, "", _hash(self._chains.get(1), details)[:16])
        self._records.append(Decision(0, uid, [], "", "", "stations", details))
        return uid

    def _enter(self, number: int) -> int:
        name, species, dataset, aliases, sex, notes = self._individuals[number]
        kind = {"individual": number, "name": name, "species": species, "dataset": dataset}
        known = self._records.catalogue.entered.get(number)
        if not (known and known.photos):
            about = {"aliases": json.loads(aliases), "sex": sex, "notes": notes}
            self._entering[number] = kind | about
        return number

    def _by_name(self, name: str, row: dict[str, Any]) -> int:
        """Guesses and rejections were kept as text."""
        if name not in self._called:
            formers = {a: n for n, one in self._individuals.items() for a in json.loads(one[3])}
            if (number := formers.get(name)) is None:
                number = self._numbers.new(INDIVIDUAL, _hash(self._chains[1], name))
                kind = row.get("species", ""), row.get("dataset", "")
                self._individuals[number] = [name, *kind, "[]", "", ""]
            self._called[name] = number
        return self._enter(self._called[name])

    def _translated(self, number: int, action: str, details: _Details) -> _Details:
        records = self._records
        match action:
            case "add":
                return self._add(number, details)
            case "undo":
                return details | {"decisions": [details["decision"]]}
            case "merge":
                return {"called": details.pop("names"), **details}
            case "rename":
                return records.catalogue.now(details["individual"]).renamed(details["name"])
            case "describe":
                one = records.catalogue.now(details.pop("individual"))
                return one.described(details)
            case "box":
                return self._correction(details["photos"], photo_rows.boxed(details["bbox"]))
            case "flank":
                return self._correction(details["photos"], {"viewpoint": details["flank"]})
            case "dismiss":
                kind, first, second = details["finding"].split()
                if kind == "same_animal":
                    return {"kind": kind, "photos": [], "individuals": [int(first), int(second)]}
                return {"kind": kind, "photos": [int(first)], "individuals": [int(second)]}
        return details

    def _correction(self, photos: list[int], cells: Cells) -> _Details:
        return self._records.correction(dict.fromkeys(photos, cells))

    def _add(self, number: int, details: _Details) -> _Details:
        names = {photo: int(one) for one, photos in details["names"].items() for photo in photos}
        searched = [content for decision, content in self._old["searched"] if decision == number]
        clips = self._find_searched(number, searched, details["source"])
        rows, chain = {}, self._chains[number]
        guessed, framed = defaultdict(list), defaultdict(list)
        for photo, old in self._added[number].items():
            rows[photo] = row = json.loads(old["others"]) | {FRAME: _frame(old["content"])}
            row |= {name: old[name] for name in ("bbox", "theta", "mask", *GIVEN) if old[name]}
            row[photo_rows.BY] = "encounter" if self._pools[old["pool"]] > 1 else "photo"
            in_frame = row.pop("frame_identity", "")
            if in_frame and (old["bbox"] or old["mask"] or old["mask_content"]):
                for name in in_frame.split(AND):
                    framed[self._by_name(name, old)].append(photo)
                in_frame = ""
            flags = {
                photo_rows.SERIES: old["encounter"] and _hash(chain, old["station"]),
                photo_rows.MASK_FRAME: old["mask_content"] and _frame(old["mask_content"]),
                photo_rows.SHARED: in_frame and "yes",
                photo_rows.CLIP: clips.get(row.get("clip", "")),
            }
            row |= {name: flag for name, flag in flags.items() if flag}
            if old["guess"]:
                guessed[self._by_name(old["guess"], old)].append(photo)
        shown = {row.get(key) for row in rows.values() for key in (FRAME, photo_rows.CLIP)}
        for frame in dict.fromkeys(one for one in map(_frame, searched) if one not in shown):
            empty = {FRAME: frame, photo_rows.EMPTY: "auto", "session": details["session"]}
            rows[self._next_empty] = empty
            self._next_empty += 1
        self._numbers.put(PHOTO, [(_hash(chain, n), photo) for n, photo in enumerate(rows)])
        for photo, one in names.items():  # Some of these came with an earlier `add`.
            if photo in rows:
                rows[photo][photo_rows.NAME] = self._individuals[one][0]
        self._note_files({content: None for content, _ in details["rejected"]})
        return {key: details[key] for key in ("source", "session", "count")} | {
            "photos": list(rows),
            "cells": as_columns(list(rows.values())),
            "names": by_individual({int(one): own for one, own in details["names"].items()}),
            "guessed": by_individual(guessed),
            "in_frame": by_individual(framed),
            "rejected": [
                {"frame": _frame(content), "individual": self._by_name(name, {})}
                for content, name in details["rejected"]
            ],
        }

    def _find_searched(self, number: int, searched: list[str], source: str) -> dict[str, str]:
        """Format 1 noted no place for clips and empty frames. Returns the clips, by their path."""
        run, places, clips = self._folder / f"detections/{number}", dict.fromkeys(searched), {}
        paths = {json.loads(row["others"]).get("clip") for row in self._added[number].values()}
        roots = [self._folder.parent / source, self._folder.parent, self._records.files.root]
        with suppress(InputError, KeyError):
            roots = [run / read_manifest(run / "metadata.csv")["root"]]
            paths |= {*read_table(run / "empty.csv", ["path"])["path"]}
        for path, root in product(filter(None, paths), roots):
            with suppress(OSError):
                if (content := content_hash(root / path)) in places:
                    places[content], clips[path] = root / path, _frame(content)
        self._note_files(places, roots)
        return clips

    def _note_files(self, places: dict[str, Path | None], roots: Iterable[Path] = ()) -> None:
        """A file whose place is not known is found when its folder is added again."""
        files, new = self._records.files, {}
        for content, file in places.items():
            if (frame := _frame(content)) not in files.fingerprints:
                fingerprint = Fingerprint(content="" if content.startswith(_UNSEEN) else content)
                new[frame] = file or files.root / "unknown" / frame, fingerprint
        files.note(new, [files.root, *roots])


def _setups_of(file: Path) -> dict[Key, Setups]:
    """A table that would be refused now is kept as it is. An export that needs it then says why."""
    try:
        return setups_in(read_stations(file), None)
    except InputError as error:
        refusal = str(error).replace(str(file), file.name)
    stations = read_unchecked(file)
    for day_first in True, False:  # An export will ask about the order, as it did before.
        with suppress(InputError):
            checked = read_stations(file, day_first=day_first).rows
            if set(checked) == set(stations.rows) and len(checked) == len(stations.rows):
                refusal = ""
    rows = stations.rows.assign(projection=stations.projection or "", **{REFUSAL: refusal})
    return as_setups(rows)


def _individuals_in(details: _Details) -> Iterable[int]:
    named = map(int, details["names"]) if "source" in details else ()
    return [*named, *filter(None, map(details.get, ["individual", "into"]))]
