"""The labelled gallery photos that a model learns from, and all that training asks of `search`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.cache import Arrays, Cache
from wildmatch.errors import InputError
from wildmatch.features.extractors import Description, Extractor
from wildmatch.features.foreground import View
from wildmatch.features.parts import Part
from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.store import FeatureStore, unmasked_content
from wildmatch.io import photos
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import Photos, column, encounter_codes, is_guess, select, with_embeddings
from wildmatch.messages import counted, log
from wildmatch.models.matcher import TunableMatcher
from wildmatch.models.resolving import Models
from wildmatch.models.sift import Sift
from wildmatch.ops.backends import Backend
from wildmatch.ops.bank import Bank, Features, pack
from wildmatch.options import OF_DESCRIBING, Options, Plan
from wildmatch.parallel import map_in_threads
from wildmatch.runs.ranking import Exclusion, Ranking
from wildmatch.search.angles import pose_scores
from wildmatch.search.embeddings import Embedder
from wildmatch.search.fitting import fit_first_stage, trial_of, validation_of
from wildmatch.search.index import Index
from wildmatch.search.inputs import capped
from wildmatch.search.labels import Labels
from wildmatch.search.planning import read_options
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.poses import BestPart
from wildmatch.training.holdout import Holdout, hold_out, holding, merge_near_duplicates

LEAST_INDIVIDUALS = 5
_LABELS = "individuals", "encounters", "flanks", "species"
_LEAST_KEYPOINTS = 16
_LEAST_UNSEEN = 8
_VALIDATION_QUERIES = 300

Describe = Callable[[np.ndarray, np.ndarray], Features]


@dataclass(frozen=True)
class TrainingGallery:
    table: pd.DataFrame
    features: FeatureSet
    individuals: np.ndarray
    encounters: np.ndarray  # Near-duplicates count as one encounter.
    flanks: np.ndarray  # -1 for left, 1 for right, and else 0.
    species: np.ndarray
    index: Index  # Its method searches among any of these photos.
    whole: Photos  # The gallery before any photo was left out. `features.rows` are its rows.
    views: list[View] = field(default_factory=list)  # Empty until `with_views`.

    def __len__(self) -> int:
        return len(self.table)

    @property
    def backend(self) -> Backend:
        return self.index.store.backend

    @property
    def seed(self) -> int:
        return self.index.plan.seed

    @property
    def models(self) -> Models:
        return self.index.models

    def settings(self) -> dict[str, Any]:
        """For a model's card."""
        used = self.index.record("finetune", self.whole, None)["settings"]
        return {
            name: used[name] for name in ("seed", "enhance", "backbone", "foreground", "threads")
        }

    @property
    def lies_at_any_angle(self) -> bool:
        return self.index.turning == "always"

    def best_part(self) -> Part | None:
        """The part of the body that tells the individuals apart, if one does."""
        trial, stage = trial_of(self._index(self.features.weights)), BestPart(0)
        chosen = trial and stage.given(stage.choose(self.index.store, trial))
        # A model does not store whether its part is rough.
        return replace(chosen.part, is_rough=False) if chosen and chosen.part else None

    def hold_out(self, open_set: bool) -> Holdout:
        """What a tuned model in use has not seen stays unseen, to calibrate on."""
        seen = np.isin(unmasked_content(self.features), self.models.trained_on)
        unseen = holding(~seen, self.individuals, self.encounters)
        if open_set and seen.mean() > 0.5 and len(unseen.queries) >= _LEAST_UNSEEN:
            return unseen
        return hold_out(self.individuals, self.encounters, self.species, self.seed, open_set)

    def sample_seen_twice(self, among: np.ndarray, most: int) -> np.ndarray:
        """Some of these rows that can be matched against each other."""
        labels = Labels.numbered(np.where(among, self.individuals, -1), self.encounters)
        return labels.trial_rows(self.encounters, most, self.seed)

    def extracted(self, extractor: Extractor, rows: np.ndarray) -> Sequence[Arrays]:
        return self.index.store.get(extractor, self.features.take(rows))

    def with_views(self) -> "TrainingGallery":
        views = map_in_threads(self.features.view, range(len(self)), self.backend.threads)
        return replace(self, views=views)

    def descriptions_for(self, matcher: TunableMatcher, *rows: Any) -> Callable[[int], Arrays]:
        """By the row, for these arrays of rows alone. They may hold -1."""
        used = np.setdiff1d(np.concatenate(rows, axis=None), -1)
        entries = self.extracted(Description.by(matcher), used)
        found = dict(zip(used.tolist(), entries, strict=True))
        return lambda row: Description.unpacked(found[row])

    def seen_with(self, trained: np.ndarray) -> np.ndarray:
        """The content of these photos, and of their encounters' photos that were left out."""
        encounters, rows = encounter_codes(self.whole), self.features.rows
        seen = np.isin(encounters, encounters[rows[trained]])
        seen[rows] = trained
        store = replace(self.index.store, strict=False)
        found = unmasked_content(store.open(photos.animals(select(self.whole, seen))))
        return np.setdiff1d(found, unmasked_content(self.features.take(~trained)))

    def take(self, chosen: np.ndarray) -> "TrainingGallery":
        rows = np.arange(len(self))[chosen]
        return replace(
            self,
            table=self.table.iloc[rows],
            views=[self.views[row] for row in rows if self.views],
            features=self.features.take(rows),
            **{name: getattr(self, name)[rows] for name in _LABELS},
        )

    def described_by(self, name: str, describe: Describe) -> "TrainingGallery":
        def packed(view: View) -> Bank:
            return pack(*zip(describe(view.pixels, view.depth), strict=True))

        bank, features = (
            Bank.join(map_in_threads(packed, self.views, self.backend.threads)),
            self.features,
        )
        made: Any = {
            "banks": {**features.banks, name: bank},
            "descriptors": {**features.descriptors, name: describe},
        }
        return replace(self, features=replace(features, **made))

    def own_photos(self) -> np.ndarray:
        """Per photo, the others of its individual, and then -1."""
        own = np.full((len(self), np.bincount(self.individuals).max() - 1), -1)
        for photo, individual in enumerate(self.individuals):
            others = np.flatnonzero(self.individuals == individual)
            own[photo, : len(others) - 1] = others[others != photo]
        return own

    @cached_property
    def _store(self) -> FeatureStore:
        """What a net gives halfway through its training is not worth room on disk."""
        return FeatureStore(cache := Cache(self.backend, None), cache)

    def _index(self, weights: Mapping[str, float]) -> Index:
        labels = Labels.numbered(self.individuals, self.encounters)
        return self.index.over(replace(self.features, weights=weights), labels, False, self._store)

    def impostors(self, rows: np.ndarray, k: int, weights: Mapping[str, float]) -> np.ndarray:
        """For each of these rows, the `k` nearest photos of other individuals."""
        others = Exclusion(self.individuals[rows, None], self.individuals[:, None])
        return self._index(weights).shortlists(self.features.take(rows), k, others).candidates

    def rank(self, rows: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's candidates, best first, and their scores."""
        lists = Shortlists(candidates, np.zeros(candidates.shape), self.features, self.individuals)
        queries = self.features.take(rows)
        (ranking,) = self.index.first.rank(self._store, queries, lists, {lists.width: None})
        return ranking.candidates, ranking.score

    def pose_scores(
        self, rows: np.ndarray, candidates: np.ndarray, scales: tuple[float, ...]
    ) -> np.ndarray:
        """By row, pose and candidate. The poses are each of the `scales` at each of `DEGREES`."""
        lists = Shortlists(candidates, np.zeros(candidates.shape), self.features, self.individuals)
        return pose_scores(self.index.store, self.features.take(rows), lists, None, DEGREES, scales)

    def search(
        self,
        queries: "TrainingGallery",
        k: int,
        weights: dict[str, float],
        barred: np.ndarray | None,
    ) -> Ranking:
        """Each query's best `k` rows, without the one that `barred` names for it."""
        index, rows = self._index(weights), np.arange(len(self))[:, None]
        exclusion = None if barred is None else Exclusion(barred[:, None], rows)
        lists = index.shortlists(queries.features, min(k, len(self)), exclusion)
        return index.rank(queries.features, lists, {lists.width: None})[0]

    def digest(self) -> str:
        """Tells this gallery from any other, labels included."""
        digest = hashlib.sha256(self.individuals.tobytes() + self.encounters.tobytes())
        for photo in range(len(self)):
            digest.update(self.features.banks[Sift.name][photo].descriptors.tobytes())
        return digest.hexdigest()


class Pipeline:
    """What `match` does with these tuned models, judged on gallery photos that they never saw."""

    def __init__(self, data: Photos, tuned: Sequence[Path], options: dict[str, Any]) -> None:
        self._index = Index(photos.sides(data)[0], tuned=list(tuned), **options)
        self._k = capped([self._index.plan.k], len(self._index.features))[0]

    def recall(self, whole_gallery: bool = False) -> float:
        """The share of photos whose individual is on their shortlist, or could be on any."""
        k = len(self._index.features) if whole_gallery else self._k
        on = validation_of(self._index, _VALIDATION_QUERIES, k)
        return on.truth(on.lists.candidates)[0].any(axis=1).mean() if len(on.rows) else 0

    def later_stages_could_help(self) -> bool:
        return fit_first_stage(self._index, self._k).could_improve

    def top1_with(self, stage: str) -> tuple[float, float] | None:
        """Before and after the later stages. None if this one is given no weight among them."""
        fit = self._index.fit(self._k)
        return (fit.top1["fast"], fit.top1["accurate"]) if stage in fit.weights else None


def settings_of(options: dict[str, Any], *others: str) -> Options:
    """Those options of `match` that mean something to training."""
    return replace(read_options(options, (*OF_DESCRIBING, *others)), preset="fast")


def read_gallery(data: Data, plan: Plan, most: int, most_each: int) -> TrainingGallery:
    """At most `most` photos, and `most_each` of an individual.

    Queries and unconfirmed names are dropped here, before anything is described.
    """
    whole = photos.sides(with_embeddings([as_photos(data)], plan.backbone)[0])[0]
    rows = np.flatnonzero(_is_confirmed(whole))
    _require_individuals(select(whole, rows), "labelled gallery photos")
    rows = rows[_sample(photos.individuals(select(whole, rows)), most, most_each, plan.seed)]

    index = Index.of(select(whole, rows), plan)
    features = index.store.with_keypoints(index.features, {Sift.name: Sift()})
    usable = np.sort(np.unique(features.content, return_index=True)[1])
    usable = usable[features.banks[Sift.name].counts[usable] >= _LEAST_KEYPOINTS]
    if unusable := len(rows) - len(usable):
        log.info(f"Left out {counted(unusable, 'photo')}: unreadable, blank, or a copy of another.")
    features = replace(features, rows=rows[features.rows], traits=None).take(usable)
    _require_individuals(gallery := select(whole, features.rows), "usable gallery photos")

    individuals = photos.individuals(gallery)
    in_memory = Cache(index.store.backend, None)
    vlad = Embedder(features.only(Sift.name), individuals, plan.seed, False, in_memory)
    return TrainingGallery(
        gallery.table,
        features,
        individuals,
        merge_near_duplicates(individuals, encounter_codes(gallery), vlad.gallery),
        photos.flanks(gallery).map({"left": -1, "right": 1, "": 0}).to_numpy(int),
        (column(gallery, "dataset") + "/" + column(gallery, "species").str.casefold()).to_numpy(),
        index,
        whole,
    )


def _is_confirmed(gallery: Photos) -> pd.Series:
    return (gallery.table["identity"] != "") & ~is_guess(gallery)


def _count_individuals(gallery: Photos) -> int:
    return len(set(photos.individuals(select(gallery, _is_confirmed(gallery)))))


def can_learn_from(gallery: Photos) -> bool:
    return _count_individuals(gallery) >= LEAST_INDIVIDUALS


def _require_individuals(gallery: Photos, what: str) -> None:
    if (count := _count_individuals(gallery)) < LEAST_INDIVIDUALS:
        raise InputError(
            f"{gallery.source} has {what} of {counted(count, 'individual')}, and learning needs at "
            f"least {LEAST_INDIVIDUALS}. Label or confirm more: photos with confirmed = no do not "
            "count. It works best with 20 or more individuals, each seen in two encounters or more."
        )


def _sample(individuals: np.ndarray, most: int, most_per_individual: int, seed: int) -> np.ndarray:
    """Within the limits, keep several photos of each individual, since pairs are what teaches."""
    random = np.random.default_rng([seed, 0])
    shuffled = random.permutation(len(individuals))
    place = pd.Series(shuffled).groupby(individuals[shuffled]).cumcount().to_numpy()
    turn = random.permutation(individuals.max() + 1)[individuals[shuffled]]
    order = np.lexsort((turn, place // 6))
    return np.sort(shuffled[order[place[order] < most_per_individual]][:most])
