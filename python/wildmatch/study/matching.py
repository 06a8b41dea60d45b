"""The long jobs of a study: identifying its photos, and checking its catalogue."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.detection.single_frames import with_animal_located
from wildmatch.errors import InputError
from wildmatch.features.store import FeatureStore
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.names import KINDS
from wildmatch.io.photos import Photos, is_own, select
from wildmatch.messages import counted, examples, log
from wildmatch.models.resolving import Models, open_models, tuned_folders
from wildmatch.models.tuned import CARD, DESCRIPTOR, WEIGHTS, read_models
from wildmatch.openset.identify_photos import identify
from wildmatch.openset.identify_result import IdentifyResult, open_identified
from wildmatch.options import (
    IDENTIFY,
    MACHINE,
    MODELS,
    SCORING,
    Options,
    Plan,
    option_names,
)
from wildmatch.runs.match_result import ROW_COLUMNS
from wildmatch.search.index import Index
from wildmatch.search.inputs import NoneReadable
from wildmatch.search.planning import choose_plan, open_store, read_options
from wildmatch.search.presets import scores_keypoints
from wildmatch.storage import locked
from wildmatch.study import name_lookup
from wildmatch.study.best_photos import best_photos
from wildmatch.study.checks import check, findings_in
from wildmatch.study.corrections import Corrections
from wildmatch.study.guesses import Guesses, LikelyPair, Matching, likely_pairs
from wildmatch.study.store.kept_pictures import KeptPictures
from wildmatch.study.store.photo_rows import FRAME, MASK_FRAME, SHARED
from wildmatch.study.store.records import Records, uncollected
from wildmatch.study.who_is import likeliest_individuals

_COLUMNS = "path id identity dataset species station encounter date viewpoint bbox theta mask"

_OF_THIS_MACHINE = "strict", *option_names(MACHINE)
_OF_IDENTIFY = option_names(IDENTIFY)
REMEMBERED = "k", *option_names(MODELS, SCORING, IDENTIFY)


def references(records: Records, kept: KeptPictures) -> Photos:
    """The best confirmed photos in the order of naming, less the frames with several names."""
    owner, cells = records.catalogue.owner, records.photos
    named = (photo for photo in records.catalogue.given_to if photo in owner)
    clear = (one for one in named if not cells[one].get(SHARED) or cells[one].get("bbox"))
    return for_matching(records, kept, best_photos(records, clear))


def for_matching(records: Records, kept: KeptPictures, photos: Iterable[int]) -> Photos:
    """Those that have a picture. An individual's name is its number, which never changes."""
    rows, hashes, sights = {}, [], records.files.fingerprints
    for photo in (one for one in photos if kept.holds(records.photos[one])):
        row, one = records.photos[photo], records.catalogue.owner.get(photo)
        frame, mask, date = row[FRAME], row.get(MASK_FRAME), row.get("date", "")
        rows[photo] = (
            kept.copies[frame].name,
            str(photo),
            str(one.id) if one else "",
            *records.kind_of(photo),
            records.place_of(photo),
            # With neither an encounter nor a date, each file would be opened for its EXIF.
            records.cell(photo, "encounter") or f"photo {photo}" * (not date),
            date,
            row.get("viewpoint", ""),
            # An empty list is no box, but says that animals need not be looked for again.
            row.get("bbox") or "[]",
            row.get("theta", ""),
            kept.copies[mask].name if mask else row.get("mask", ""),
        )
        own = kept.copies[frame].sha256, kept.copies[mask].sha256 if mask else None
        hashes.append((own, (sights[frame].content, sights[mask].content if mask else None)))
    table = pd.DataFrame(list(rows.values()), list(rows), _COLUMNS.split(), object)
    known = pd.DataFrame(hashes, table.index, ["hashes", "original"], object)
    return replace(records.as_photos(table, kept.folder), kept=known)


class Matcher(Corrections):
    def __init__(self, folder: str | PathLike[str], who: str | None = None) -> None:
        super().__init__(folder, who)
        self._hardware: dict[str, Any] = {}
        self._guesses = Guesses(-1)
        self._plans: dict[str, tuple[Plan, Models, FeatureStore]] = {}
        self._indexes: dict[int, Index] = {}

    def match(self) -> None:
        """Identify the unnamed photos, with the boxes and options as they are. `add` does this."""
        with locked(self.folder):
            kept = self.keep_pictures()
            self._compare_strangers(kept)
            last = self._last_matching()
            with self.reading() as records:
                staying = last.staying_queries(records) if last else set()
                gallery = references(records, kept)
                gallery = select(gallery, ~gallery.table.index.isin(staying))
                waiting = best_photos(records, sorted(records.groups))
                queries = for_matching(records, kept, sorted({*waiting, *staying}))
                # Names, and photos that a person joined, are told to the run as answers instead.
                queries.table["identity"] = ""
                pools = {
                    n: f"{records.rows.pools[n]} {min(records.animal(n))}"
                    for n in queries.table.index
                }
                places = [(name, *place) for name, place in records.stations.positions.items()]
                if len(queries):
                    _warn_of_hidden(records, kept)
            name, result, options = "", None, self._options()
            if len(set(pools.values())) < len(pools):
                queries.table["encounter"], options["by"] = (
                    pd.Series(pools, dtype=object),
                    "encounter",
                )
            if options.get("max_speed") and places:
                options["stations"] = pd.DataFrame(places, columns=["station", "x", "y"])
            with suppress(NoneReadable):  # Each was named in a warning, and stays unmatched.
                result = identify(gallery, queries, **options) if len(queries) else None
            if result:
                result = _slim(result)
                result.save(self.folder / (name := f"matching/{datetime.now():%Y-%m-%d-%H%M%S-%f}"))
            with self.writing():
                self.database.set("matching", name)
                self.database.set("unmatched", False)
                self._guesses = Guesses(-1, Matching(name, result) if result else None)
            self._remove_earlier("matching", name)

    def _compare_strangers(self, kept: KeptPictures) -> None:
        """Once for each project or copy that was added."""
        with self.reading() as records:
            catalogue, found = records.catalogue, self.setting("alike", {})
            due = {}
            for uid in catalogue.strangers.keys() - found.keys():
                sides = ({catalogue.now(one) for one in side} for side in catalogue.strangers[uid])
                photos = (sorted(photo for one in side for photo in one.photos) for side in sides)
                due[uid] = [for_matching(records, kept, side) for side in photos]
        for uid, (arrived, others) in due.items():
            with suppress(NoneReadable):
                if len(arrived) and len(others):
                    found[uid] = likely_pairs(arrived, others, **self._options(["max_speed"]))
                    with self.writing():
                        self.database.set("alike", found)

    def _likely_pairs(self, records: Records) -> list[LikelyPair]:
        found = self.setting("alike", {}) if records.catalogue.strangers else {}
        return [
            LikelyPair(*pair) for uid in records.catalogue.strangers for pair in found.get(uid, ())
        ]

    def check(self) -> pd.DataFrame:
        """Look for mistakes among the confirmed names, as `wildmatch.check` does."""
        kept = self.keep_pictures()
        with self.reading() as records:
            if len(records.catalogue.individuals) < 2:
                raise InputError(f"{self.folder} has fewer than two individuals. Confirm more.")
            photos, seen = references(records, kept), len(records.log)
            names = {
                str(one.id): name for one, name in name_lookup.full_names(records.catalogue).items()
            }
        options = self._options(without=(*_OF_IDENTIFY, "k"))
        if not scores_keypoints(options.get("preset", "fast")):
            del options["preset"]
        found = check(photos, **options)
        with self.writing():
            self.database.set("checked", {"decisions": seen, "findings": findings_in(found)})
        for side in ("", "other_"):
            found[f"{side}identity"] = found[f"{side}identity"].map(names)
            found[f"{side}path"] = found[f"{side}id"].map(int).map(records.path_of)
        return found

    def who_is(self, photo: Data, top: int = 5) -> pd.DataFrame:
        """Each photo's likeliest confirmed individuals, as in matches.csv. Nothing is added.

        Their probabilities and `none_of_them` add up to 1. An `obstacle` says why all are 0.
        """
        kept = self.keep_pictures()
        with self.reading() as records:
            catalogue = records.catalogue
            if not catalogue.owner:
                raise InputError(f"{self.folder} has no individuals yet. Confirm some first.")
            names = {str(one.id): name for one, name in name_lookup.full_names(catalogue).items()}
            if not len(gallery := references(records, kept)):
                raise InputError(
                    f"{self.folder} has no pictures. Connect the disk with its photos."
                )
            index = self._index(gallery)
            frames = records.as_photos(records.table(()))
        photos = with_animal_located(
            as_photos(photo), frames, index.store.backend, index.plan.device
        )
        best = likeliest_individuals(index, photos, top)
        paths = best["candidate_id"].map(int).map(records.path_of)
        return best.assign(identity=best["identity"].map(names), candidate=paths)

    def _index(self, photos: Photos) -> Index:
        plan, _, store = self.open_plan()
        key = hash((id(plan), *map(tuple, photos.table.to_numpy())))
        if key not in self._indexes:
            self._indexes = {key: Index.of(photos, plan, store)}
        return self._indexes[key]

    def last_learning(self) -> dict[str, Any]:
        """A model that was deleted is not used, and learning is offered again."""
        learned = self.setting("learned", {})
        files = (self.folder / learned.get("model", "") / name for name in (CARD, WEIGHTS))
        is_lost = learned.get("model") and not all(map(Path.is_file, files))
        return {"times": learned["times"]} if is_lost else learned

    def open_plan(self) -> tuple[Plan, Models, FeatureStore]:
        """What the study matches with. It is opened again only when the options change."""
        options = self._options(without=_OF_IDENTIFY)
        if (opened := self._plans.get(repr(options))) is None:
            plan = choose_plan(read_options(options))
            self._plans = {repr(options): (opened := (plan, open_models(plan), open_store(plan)))}
        return opened

    def _options(self, without: Iterable[str] = ()) -> dict[str, Any]:
        options = self.setting("options", {}) | self._hardware
        if model := self.last_learning().get("model"):
            given = [
                one
                for one in options.get("tuned", [])
                if DESCRIPTOR not in read_models((Path(one),))
            ]
            options["tuned"] = [*given, str(self.folder / model)]
        return {name: value for name, value in options.items() if name not in without}

    def take_options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Returns those that a study remembers, once they are checked."""
        chosen = read_options(given, (*REMEMBERED, *_OF_THIS_MACHINE))
        is_named = isinstance(chosen.matcher, str | None) and not callable(chosen.backbone)
        if is_own(chosen.backbone) or not is_named:
            raise InputError("A study cannot keep your own embeddings or code. Name a model.")
        self._hardware |= {name: given[name] for name in _OF_THIS_MACHINE if name in given}
        if isinstance(chosen, Plan):  # How one run was searched does not carry over.
            usual = Options().values(["top", "by", "strict", *_OF_IDENTIFY])
            plan = replace(chosen, turning=None, fit=None, **usual).to_json()
            return Options(**chosen.asked()).recorded(REMEMBERED) | {"plan": plan}
        plain = chosen.recorded([name for name in REMEMBERED if name in given])
        if "tuned" in given:
            plain["tuned"] = [str(one.absolute()) for one in tuned_folders(chosen.tuned)]
        if isinstance(chosen.backbone, PathLike) or Path(str(chosen.backbone)).is_dir():
            plain["backbone"] = str(Path(str(chosen.backbone)).absolute())
        return plain

    @uncollected()
    def updated_guesses(self) -> Guesses:
        """The slow part runs without the lock, so that decisions need not wait for it."""
        with self.reading() as records:
            before, count, name = self._guesses, len(records.log), self.setting("matching")
            matching = before.matching if before.matching and before.matching.name == name else None
            if before.decisions == count and matching is before.matching and (matching or not name):
                return before
        if name and not matching:
            matching = self._stored_matching(name)
        guesses = Guesses(count)
        if matching:
            with self.reading() as records:
                told, count = matching.told(records), len(records.log)
                individuals = len(records.catalogue.individuals)
            guesses = Guesses.of(matching, told, count, individuals)
        with self._lock:
            if self._guesses is before:
                self._guesses = guesses
        return guesses

    def _last_matching(self) -> Matching | None:
        name, loaded = self.setting("matching"), self._guesses.matching
        if loaded and loaded.name == name:
            return loaded
        return self._opened_matching(name) if name else None

    def _opened_matching(self, name: str) -> Matching | None:
        with suppress(InputError, OSError):
            return Matching(name, open_identified(self.folder / name))
        return None

    def _stored_matching(self, name: str) -> Matching | None:
        """It is made again if it is lost. Where that fails, its photos count as not yet matched."""
        if opened := self._opened_matching(name):
            return opened
        if (latest := self.setting("matching")) != name:  # Another process has matched meanwhile.
            return self._stored_matching(latest) if latest else None
        log.info(f"The last matching of {self.folder} is gone, and is made again.")
        try:
            self.match()
        except InputError as error:
            log.warning(f"The photos without a name have no candidates. {error}")
        return self._guesses.matching

    def _remove_earlier(self, kind: str, kept: str) -> None:
        with self._lock:  # A blind observer has a matching of their own.
            in_use = {self.folder / one for one in (kept, *self.database.everyones("matching"))}
        for folder in (self.folder / kind).glob("[0-9]*"):
            if folder not in in_use:
                shutil.rmtree(folder, ignore_errors=True)


def _warn_of_hidden(records: Records, kept: KeptPictures) -> None:
    hidden = [
        one.name
        for one in records.catalogue.individuals
        if not any(kept.holds(records.photos[photo]) for photo in one.photos)
    ]
    if hidden:
        log.warning(
            f"The study has no picture of {counted(len(hidden), 'individual')}, so no photo can be "
            f"matched to {examples(hidden)}. Connect the disk with their photos, and repeat this."
        )


def _slim(result: IdentifyResult) -> IdentifyResult:
    """With only what the review needs of each photo, since it is read whenever the study opens."""
    matches, needed = result.matches, ["id", "identity", *KINDS]
    sides = {
        side: replace(photos, table=photos.table[needed].assign(path=photos.table["id"]))
        for side, photos in matches.photos.items()
    }
    queries, gallery = (sides[side].to_frame()[ROW_COLUMNS] for side in ("query", "gallery"))
    slim = replace(matches, queries=queries, gallery=gallery, photos=sides, hashes={})
    return replace(result, matches=slim)
