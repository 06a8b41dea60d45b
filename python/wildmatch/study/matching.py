"""The long jobs of a study: identifying its unnamed photos, checking its names, and learning."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.catalogue.checking import check
from wildmatch.data.loading import Data, as_photos
from wildmatch.data.own_embeddings import is_own
from wildmatch.data.photos import Photos
from wildmatch.data.study.database import stations_file
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.models.tuned import DESCRIPTOR, read_models
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.openset.evaluation import open_identified
from wildmatch.openset.identification import identify
from wildmatch.search.index import Index
from wildmatch.search.options import Options
from wildmatch.search.presets import scores_keypoints
from wildmatch.search.setup import Setup
from wildmatch.storage import locked
from wildmatch.study import naming
from wildmatch.study.deciding import Deciding
from wildmatch.study.findings import findings_in
from wildmatch.study.outlook import Matching, Outlook, briefing
from wildmatch.study.whereabouts import UNSEEN
from wildmatch.training.descriptor import finetune_descriptor
from wildmatch.training.gallery import LEAST_INDIVIDUALS

_OF_THIS_MACHINE = "threads", "backend", "device", "strict"
_OF_IDENTIFY = "false_match_rate", "max_speed"
_OF_THE_MATCHER = "k preset backbone mask prompt tuned matcher refine branches calibration"
_REMEMBERED = *_OF_THE_MATCHER.split(), "rotations", "upright", "enhance", "seed", *_OF_IDENTIFY
_OF_TRAINING = "backbone", "mask", "prompt", "enhance", "seed", *_OF_THIS_MACHINE
_ENOUGH_PHOTOS, _GROWTH = 50, 1.5  # Confirmed, before learning is offered; and before it is again.


class Matcher(Deciding):
    def __init__(self, folder: str | PathLike[str], who: str | None = None) -> None:
        super().__init__(folder, who)
        self._hardware: dict[str, Any] = {}
        self._outlook = Outlook(-1)
        self._setups: dict[str, Setup] = {}
        self._indexes: dict[int, Index] = {}

    def match(self) -> None:
        """Identify the unnamed photos against the catalogue as it is now. `add` does this."""
        with locked(self.folder):
            with self._reading() as records:
                gallery = references(records)
                groups = records.groups
                queries = for_matching(records, groups)
                # Photos that a person joined are told to `identify` as answers instead.
                pools = {photo: f"{records.pools[photo]} {groups[photo][0]}" for photo in groups}
            name, by = "", "photo"
            if len(set(pools.values())) < len(pools):
                queries.table["encounter"], by = pd.Series(pools, dtype=object), "encounter"
            if len(queries):
                stations = self._options().get("max_speed") and stations_file(self.folder)
                result = identify(gallery, queries, by=by, stations=stations, **self._options())
                name = f"matching/{datetime.now():%Y-%m-%d-%H%M%S-%f}"
                result.save(self.folder / name)
            with self._writing():
                self._database.set("matching", name)
                self._database.set("unmatched", False)
                self._outlook = Outlook(-1, Matching(name, result) if name else None)
            self._remove_earlier("matching", name)

    def check(self) -> pd.DataFrame:
        """Look for mistakes among the confirmed names, as `wildmatch.check` does."""
        with self._reading() as records:
            if len(records.catalogue.individuals) < 2:
                raise InputError(f"{self.folder} has fewer than two individuals. Confirm more.")
            photos, seen = references(records), len(records.decisions)
            names = {
                str(one.id): name for one, name in naming.full_names(records.catalogue).items()
            }
        options = self._options(without=(*_OF_IDENTIFY, "k"))
        if not scores_keypoints(options.get("preset", "fast")):
            del options["preset"]
        found = check(photos, **options)
        with self._writing():
            self._database.set("checked", {"decisions": seen, "findings": findings_in(found)})
        return found.assign(
            **{key: found[key].map(names) for key in ("identity", "other_identity")}
        )

    @property
    def should_learn(self) -> bool:
        """Whether enough has been confirmed since the coat was last learned."""
        with self._reading() as records:
            catalogue, before = records.catalogue, self._setting("learned", {}).get("photos", 0)
            repeated = sum(len(one.photos) > 1 for one in catalogue.individuals)
            enough = max(_ENOUGH_PHOTOS, _GROWTH * before)
            return repeated >= LEAST_INDIVIDUALS and len(catalogue.owner) >= enough

    def learn(self, minutes: float = 15, **options: Any) -> dict[str, Any]:
        """Learn the coat from the confirmed photos, and match with it if it helps.

        Takes and returns what `wildmatch.finetune_descriptor` does.
        """
        with locked(self.folder):
            with self._reading() as records:
                photos = references(records)
            last = self._setting("learned", {})
            name = f"models/{last.get('times', 0) + 1}"
            own = {key: value for key, value in self._options().items() if key in _OF_TRAINING}
            card = finetune_descriptor(
                photos, self.folder / name, minutes=minutes, force=True, **own | options
            )
            model = name if card["weights"][LEARNED] > 0 else last.get("model", "")
            learned = {"model": model, "photos": len(photos), "times": last.get("times", 0) + 1}
            with self._writing():
                self._database.set("learned", learned)
            self._remove_earlier("models", model)
            if model == name:
                self.match()
        outcome = (
            "helps, and is now used" if model == name else "does not help yet, and is not used"
        )
        log.info(f"What was learned from {len(photos):,} photos {outcome}.")
        return card

    def who_is(self, photo: Data, top: int = 5) -> pd.DataFrame:
        """Each photo's likeliest confirmed individuals, as in matches.csv. Nothing is added."""
        with self._reading() as records:
            catalogue = records.catalogue
            if not catalogue.owner:
                raise InputError(f"{self.folder} has no individuals yet. Confirm some first.")
            names = {str(one.id): name for one, name in naming.full_names(catalogue).items()}
            index = self._index(records)
        pairs = index.search(as_photos(photo)).to_frame(len(index))
        best = pairs.drop_duplicates(["query_id", "identity"]).groupby("query_id").head(top)
        ranks = best.groupby("query_id").cumcount() + 1
        return best.assign(rank=ranks, identity=best["identity"].map(names)).reset_index(drop=True)

    def _index(self, records: Records) -> Index:
        setup, photos = self._setup(), references(records)
        key = hash((id(setup), *map(tuple, photos.table.to_numpy())))
        if key not in self._indexes:
            contents = records.photos.loc[photos.table.index, ["content", "mask_content"]]
            hashes = {
                row: (content, mask or None)
                for row, (content, mask) in enumerate(contents.to_numpy())
                if UNSEEN not in content + mask
                and not (mask and photos.table["mask"].iloc[row] == "")
            }
            self._indexes = {key: Index._of(photos, setup, hashes)}
        return self._indexes[key]

    def _setup(self) -> Setup:
        options = self._options(without=_OF_IDENTIFY)
        if (setup := self._setups.get(repr(options))) is None:
            self._setups = {repr(options): (setup := Setup.of(Options.of(options)))}
        return setup

    def _options(self, without: Iterable[str] = ()) -> dict[str, Any]:
        options = self._setting("options", {}) | self._hardware
        if model := self._setting("learned", {}).get("model"):
            given = [
                one
                for one in options.get("tuned", [])
                if DESCRIPTOR not in read_models((Path(one),))
            ]
            options["tuned"] = [*given, str(self.folder / model)]
        return {name: value for name, value in options.items() if name not in without}

    def _take_options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Returns those that a study remembers, once they are checked."""
        scoring = {name: value for name, value in given.items() if name not in _OF_IDENTIFY}
        allowed = [name for name in (*_REMEMBERED, *_OF_THIS_MACHINE) if name not in _OF_IDENTIFY]
        chosen = Options.of(scoring, allowed)
        if is_own(chosen.backbone) or not isinstance(chosen.matcher, str | None):
            raise InputError("A study cannot keep your own embeddings or matcher. Name a model.")
        self._hardware |= {name: given[name] for name in _OF_THIS_MACHINE if name in given}
        plain = given | (chosen.recorded(*scoring) if scoring else {})
        if "tuned" in given:
            plain["tuned"] = [str(one.absolute()) for one in chosen.tuned_folders]
        if isinstance(chosen.backbone, PathLike) or Path(str(chosen.backbone)).is_dir():
            plain["backbone"] = str(Path(str(chosen.backbone)).absolute())
        return {name: plain[name] for name in _REMEMBERED if name in plain}

    def _updated_outlook(self) -> Outlook:
        """The slow part runs without the lock, so that decisions need not wait for it."""
        with self._reading() as records:
            before, count, name = self._outlook, len(records.decisions), self._setting("matching")
            matching = before.matching if before.matching and before.matching.name == name else None
            if before.decisions == count and matching is before.matching and (matching or not name):
                return before
        if name and not matching:
            with suppress(InputError):  # Its photos then count as not yet matched.
                matching = Matching(name, open_identified(self.folder / name))
        outlook = Outlook(count)
        if matching:
            with self._reading() as records:
                told, count = briefing(records, matching), len(records.decisions)
            outlook = Outlook.of(matching, told, count)
        with self._lock:
            if self._outlook is before:
                self._outlook = outlook
        return outlook

    def _remove_earlier(self, kind: str, kept: str) -> None:
        for folder in (self.folder / kind).glob("[0-9]*"):
            if folder != self.folder / kept:
                shutil.rmtree(folder, ignore_errors=True)


def references(records: Records) -> Photos:
    """The confirmed photos, less the frames that have several names and no boxes."""
    rows, catalogue = records.photos, records.catalogue
    is_shared = rows["other_columns"].str.contains('"frame_identity"') & (rows["bbox"] == "")
    unclear = set(rows.index[is_shared]) - catalogue.boxes.keys()
    return for_matching(records, catalogue.owner.keys() - unclear)


def for_matching(records: Records, photos: Iterable[int]) -> Photos:
    """An individual's name is its number here, which no later decision changes."""
    table, owner = records.rows(sorted(photos)), records.catalogue.owner
    owners = [owner.get(photo) for photo in table.index]
    table["identity"] = pd.Series(
        [str(one.id) if one else "" for one in owners], table.index, object
    )
    for kind in ("species", "dataset"):
        cells = zip(owners, table[kind], strict=True)
        table[kind] = pd.Series(
            [getattr(one, kind, own) for one, own in cells], table.index, object
        )
    # An empty list is no box, but says that animals need not be looked for again.
    table["bbox"] = table["bbox"].replace("", "[]")
    return replace(records.as_photos(table), _day_first=False)
