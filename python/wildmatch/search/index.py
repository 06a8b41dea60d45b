"""`wildmatch.Index`: a gallery that is described once, and searched many times."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import asdict, replace
from hashlib import sha256
from json import dumps, loads
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wildmatch.cache import Arrays, Cache
from wildmatch.distributed import spreading
from wildmatch.errors import InputError
from wildmatch.features.describe import describe, is_trained_on
from wildmatch.features.extractors import as_bytes
from wildmatch.features.sets import FeatureSet, Turning
from wildmatch.features.store import FeatureStore
from wildmatch.features.views import Hashes
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import Photos, select, skipped_table, with_embeddings
from wildmatch.io.rebasing import followed_by
from wildmatch.keys import key_of
from wildmatch.messages import counted, examples, log
from wildmatch.models.resolving import open_models
from wildmatch.options import SCORING, Options, Plan, option_names
from wildmatch.runs.match_result import ROW_COLUMNS, MatchResult
from wildmatch.runs.ranking import Exclusion, Ranking
from wildmatch.runs.record import run_record
from wildmatch.search import fitting, fusion, index_files
from wildmatch.search.angles import (
    embedded_at_all_angles,
    likeness_by_angle,
    miniatures_of,
    strangers_in,
)
from wildmatch.search.calibration import Fit
from wildmatch.search.embeddings import Embedder
from wildmatch.search.fitting import focused
from wildmatch.search.inputs import (
    animals_in,
    capped,
    gallery_and_queries,
    gallery_in,
    none_readable,
)
from wildmatch.search.labels import Labels
from wildmatch.search.planning import choose_plan, open_store, read_options
from wildmatch.search.presets import open_stages
from wildmatch.search.run_search import Search
from wildmatch.search.shortlist import Shortlists, shortlist
from wildmatch.search.stages.base import Stage, stages_given

_ALL_SETTLED, _GROWTH = 256, 1.25
_SMALL_GALLERY = 250  # A shortlist holds all of it, however a query lies.


def match(
    data: Data, query: Data | None = None, *, scheduler: Any = None, **options: Any
) -> MatchResult:
    """Rank gallery photos for each query.

    `data` holds both, or is all gallery if `query` is given. The options are those of the command.
    `matcher` may also be a `wildmatch.Matcher`, `backbone` an array or a function, and `candidates`
    a DataFrame, a list of (query, candidate) names, or (queries, k) rows of the gallery.
    `scheduler` may also be a Dask `Client`. `plan` is an earlier result's `record["plan"]`.
    """
    asked = read_options(options)
    gallery, queries = gallery_and_queries(data, query, asked)
    search = Search(gallery, queries, asked, [asked.k])
    with spreading(scheduler, asked.backend, asked.threads):
        return search.run(Index.of(gallery, choose_plan(asked)))[0]


class Index:
    """A gallery's features, shortlist and calibration.

    It takes the options of `wildmatch.match`, or a `plan`. If a `split` column divides `gallery`
    into gallery and queries, only the gallery is indexed.

    `search` does the whole job. `identify` and training put their own searches together from its
    steps: `describe`, `as_queries`, `shortlists`, `fit`, `rank` and `with_probability`. Those count
    the gallery's photos as `features` does, without the ones that cannot be read.
    """

    _scheduler: Any = None
    _home: Path | None = None  # Where it was last saved, or loaded from.

    def __init__(
        self, gallery: Data, plan: Any = None, *, scheduler: Any = None, **options: Any
    ) -> None:
        asked, self._scheduler = read_options({"plan": plan, **options}), scheduler
        photos = animals_in(as_photos(gallery), asked, are_new=False)
        photos = gallery_in(with_embeddings([photos], asked.backbone)[0])
        with spreading(scheduler, asked.backend, asked.threads):
            self._build(photos, choose_plan(asked), open_store(asked), {}, True)

    @classmethod
    def of(
        cls,
        photos: Photos,
        plan: Plan,
        store: FeatureStore | None = None,
        hashes: Mapping[int, Hashes] = {},
        needs_photos: bool = True,
    ) -> Self:
        """Of exactly these rows. The files of those that have `hashes` are not read again.

        Unless it `needs_photos`, a table of which no photo can be read is only warned of.
        """
        index = cls.__new__(cls)
        index._build(photos, plan, store or open_store(plan), hashes, needs_photos)
        return index

    def __len__(self) -> int:
        return len(self.gallery)

    def __repr__(self) -> str:
        return f"Index({counted(len(self), 'photo')}, preset {self.plan.preset})"

    def add(self, more: Data, *, embeddings: Any = None) -> None:
        """Describe further gallery photos. A row that the index already holds is passed over.

        If the index has your own embeddings, give those of the new photos as `embeddings`.
        """
        added = gallery_in(self._table(more, embeddings, self.plan, are_new=False))
        with self._spreading():
            larger = self.of(followed_by(self.gallery, added), self.plan, self.store, self.hashes)
        vars(self).update(vars(larger))

    def search(
        self, queries: Data | None = None, *, embeddings: Any = None, **options: Any
    ) -> MatchResult:
        """What `wildmatch.match` gives. It takes `k`, `top`, `by`, `candidates` and `together`.

        With no `queries`, each gallery photo is matched against those of other encounters.
        """
        allowed = "k", "top", "by", "candidates", "together"
        asked = read_options(options | {"plan": self.plan}, allowed)
        asked = replace(asked, leave_one_out=queries is None)
        table = self.gallery if queries is None else self._table(queries, embeddings, asked, True)
        self.store.restart()
        with self._spreading():
            return Search(self.gallery, table, asked, [asked.k]).run(self)[0]

    def save(self, folder: str | PathLike[str], force: bool = False) -> None:
        """Write all that a search needs. Another index there is replaced only with `force`."""
        folder = Path(folder)
        index_files.check_folder(folder, force or folder.resolve() == self._home)
        with self._spreading():
            fit = self.fit()
            plan = replace(self._plan_with(fit), fitted_on=self._key_of_fit(), contender=None)
            plan = replace(plan, backbone=self._backbone)
            # Building it again, from the cache, shows which results it rests on.
            with self.store.cache.listing() as used:
                again = self.of(self.gallery, plan, self.store, self.hashes)
                for stage in (again.first, *again.stages_of(fit)):
                    for extractor in stage.extractors:
                        self.store.get(extractor, again.features)
                if again.turning == "if unclear":  # Its miniatures tell how a query lies.
                    shown = again.features
                    if again._turns_for_shortlist:
                        shown = shown.take(strangers_in(again.settled.features, 1)[0])
                    miniatures_of(self.store, shown)
        index_files.write(folder, self.gallery, plan, self.models.tuned, self.hashes, used)
        self._home = folder.resolve()

    @classmethod
    def load(
        cls, folder: str | PathLike[str], *, root: str | PathLike[str] | None = None, **options: Any
    ) -> Self:
        """Open a saved index. `root` says where its photos are, if they have moved.

        The options replace those that it was saved with: `threads`, say, or your own `matcher`.
        """
        index = cls.of(*index_files.read(Path(folder), root, options))
        index._home = Path(folder).resolve()
        return index

    def fit(self, k: int | None = None) -> Fit:
        """What the gallery's own photos show: each stage's weight, and what a score means."""
        k = capped([k or self.plan.k], len(self.settled.features))[0]
        if k not in self._fits:  # A large gallery takes long to make a cache key of.
            self._fits[k] = fitting.fit_stages(self.settled, k)
        return self._fits[k]

    def find_angles(self) -> None:
        """Find out from the gallery's photos, named or not, whether queries must be turned."""
        self._turn(fitting.turning_of(self.settled))

    def describe(self, queries: Photos) -> FeatureSet:
        return self._described(queries, "query", {})

    def as_queries(self, photos: FeatureSet) -> FeatureSet:
        """With the gallery's focus, and to be turned as the gallery calls for."""
        photos = self.store.focused(photos, self.features.focus)
        if self.plan.rotations:
            return self.store.at_all_angles(photos)
        leaning = None
        if self._turns_for_shortlist:
            gallery = self.settled.features
            others = strangers_in(gallery, len(photos))
            leaning = likeness_by_angle(self.store, photos, gallery, others).sum(2).argmax(1)
        return replace(photos, turning=self.turning, leaning=leaning)

    def shortlists(
        self, queries: FeatureSet, k: int, barred: Exclusion | None = None
    ) -> Shortlists:
        """With no keypoints to score it is the backbone's, as published: nothing is held back."""
        embedder, gallery = self.embedder, self.features
        with self.store.stopwatch.stage("shortlist"):
            if queries.turning == "always" and len(queries):
                used = self._embedder_of_miniatures()
                asked = embedded_at_all_angles(self.store, used, queries)
            else:
                used, asked = embedder, np.stack([embedder(one) for one in queries.angles], axis=1)
                if queries.leaning is not None and len(rows := np.flatnonzero(queries.leaning)):
                    righted = self.store.described(queries.take(rows).at(queries.leaning[rows]))
                    asked = asked.repeat(2, axis=1)
                    asked[rows, 1] = embedder(righted)
            spacing = (embedder.groups, queries.traits, gallery.traits) if gallery.weights else ()
            found = shortlist(asked, used.gallery, k, barred, self.store.backend.threads, *spacing)
        return Shortlists(*found, gallery, embedder.groups.group)

    def given_lists(self, queries: FeatureSet, candidates: np.ndarray) -> Shortlists:
        theirs, own = self.embedder.gallery, self.embedder(queries)
        cosines = np.array([theirs[row] @ one for row, one in zip(candidates, own, strict=True)])
        return Shortlists(candidates, cosines, self.features, self.embedder.groups.group)

    def rank(
        self, queries: FeatureSet, lists: Shortlists, fits: Mapping[int, Fit | None]
    ) -> list[Ranking]:
        """A ranking of the first k candidates, for each k of `fits`. Each pair is scored once."""
        rankings = self.first.rank(self.store, queries, lists, fits)
        for place, fit in enumerate(fits.values()):
            for stage in self.stages_of(fit):
                assert fit
                looked = fusion.looked_at(stage, self.store, queries, lists, rankings[place])
                rankings[place] = fusion.reranked(looked, fit)
        return rankings

    def with_probability(self, ranking: Ranking, lists: Shortlists, fit: Fit | None) -> Ranking:
        if not (fit and fit.calibration):
            return ranking
        chances = fit.calibration(self.first.evidence(ranking, lists, fit)).astype(np.float32)
        return replace(ranking, probability=np.where(ranking.candidates >= 0, chances, 0))

    @property
    def needs_a_fit(self) -> bool:
        """To rank at all. Probabilities always need one."""
        return bool(self.later) or not self.first.ranks_without_a_fit

    def stages_of(self, fit: Fit | None) -> list[Stage]:
        """The later stages that this fit uses."""
        if not (fit and fit.weights):
            return []
        return [one for one in stages_given(self.later, fit.choices) if one.name in fit.weights]

    def over(
        self,
        features: FeatureSet,
        labels: Labels,
        temporary: bool = True,
        store: FeatureStore | None = None,
    ) -> Self:
        """The same method and angles for other photos. Having no table, it has only the steps.

        A `temporary` one keeps its shortlist's fit off the disk.
        """
        other = copy(self)
        vars(other).pop("gallery", None)
        other.store = store or self.store
        other._hold(features, labels, temporary)
        return other

    def take(self, rows: np.ndarray) -> Self:
        return self.over(self.features.take(rows), self.labels.take(rows))

    def remembered(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(self.settled, *arguments)`, which gives what JSON can hold, from the cache."""
        kept = self.store.cache.remembered("fits", _as_json, function, self.settled, *arguments)
        return loads(kept["bytes"].tobytes())

    @property
    def hashes(self) -> dict[int, Hashes]:
        """Of the files, by the row of `gallery`."""
        rows, subjects = self.features.rows.tolist(), self.features.subjects
        return {row: one.hashes for row, one in zip(rows, subjects, strict=True)}

    def skipped(self, queries: Photos, described: FeatureSet) -> pd.DataFrame:
        """What skipped.csv lists, of the gallery and of the queries."""
        sides = (self.gallery, self.features), (queries, described)
        tables = [skipped_table(photos.table, found.skipped) for photos, found in sides]
        tables += [self.gallery.empty_frames, queries.empty_frames]
        return pd.concat(tables).drop_duplicates().reset_index(drop=True)

    def trained_on(self, queries: Photos, described: FeatureSet) -> list[int]:
        """The rows of the queries that accuracy must leave out."""
        rows = described.rows[is_trained_on(self.models, described)].tolist()
        if queries.table["identity"].iloc[rows].any():
            log.warning(
                f"A tuned model was trained on {counted(len(rows), 'query', 'queries')}, so those "
                "do not count towards accuracy."
            )
        return rows

    def warn_of_shared_photos(self, queries: Photos, described: FeatureSet) -> None:
        known = self.features.content  # The second array is sorted, so it is kept short.
        shared = np.isin(described.content, known[np.isin(known, described.content)])
        if len(paths := queries.table["path"].iloc[described.rows[shared]]):
            log.warning(
                f"The gallery holds the same photo as {counted(len(paths), 'query', 'queries')}, "
                f"which inflates accuracy: {examples(paths)}"
            )

    def record(
        self, command: str, queries: Photos, fit: Fit | None, **settings: Any
    ) -> dict[str, Any]:
        """What run.json holds. `settings` replace those of the plan."""
        stages = self.stages_of(fit)
        matchers = {n: files for s in (self.first, *stages) for n, files in s.matchers.items()}
        hashes = {name: one for files in matchers.values() for name, one in files.items()}
        if (own := self.gallery.embeddings) is not None:
            hashes["embeddings"] = sha256(own.to_numpy().tobytes()).hexdigest()
        used = {
            "preset": "fast" if self.plan.is_automatic and not stages else self.plan.preset,
            "stages": [stage.name for stage in stages],
            "matcher": ",".join(matchers) or None,
        }
        plan = replace(self._plan_with(fit), **settings)
        roots = {"gallery": self.gallery.root, "query": queries.root}
        return run_record(command, plan, self.models, self.store, roots, hashes, **used)

    def _build(
        self,
        photos: Photos,
        plan: Plan,
        store: FeatureStore,
        hashes: Mapping[int, Hashes],
        needs_photos: bool,
    ) -> None:
        self.gallery, self.plan, self.store, self._needs_photos = photos, plan, store, needs_photos
        self.turning: Turning = None
        self._describe_gallery(plan.backbone, hashes)
        if pays := fitting.contender_pays(self.settled, capped([plan.k], len(photos))[0]):
            self._describe_gallery(plan.contender, hashes)
        elif pays is None:  # So that the plan gives the same results where it can be had.
            plan = replace(plan, contender=None)
        # Every result holds these, and a large gallery's take long to make.
        self.readable = select(photos, self.features.rows)
        self.readable_rows = self.readable.to_frame()[ROW_COLUMNS]
        self.file_hashes = [one.hashes[0] for one in self.features.subjects]
        if plan.fit and plan.fitted_on in (self._key_of_fit(), fitting.key_of_code()):
            self._fits[capped([plan.k], len(self.features))[0]] = Fit.from_json(plan.fit)
            self._turn(plan.turning)
        else:
            self.find_angles()
        names = tuple(stage.name for stage in self.later)
        self.plan = replace(plan, stages=names, turning=None, fit=None, fitted_on="")

    def _describe_gallery(self, backbone: Any, hashes: Mapping[int, Hashes]) -> None:
        self._backbone, self.models = backbone, open_models(replace(self.plan, backbone=backbone))
        self.first, self.later = open_stages(self.plan, self.models)
        features = self._described(self.gallery, "gallery photo", hashes)
        is_seen = is_trained_on(self.models, features, self.gallery)
        labels = Labels.of(select(self.gallery, features.rows), ~is_seen)
        is_growing = self.gallery.kept is not None
        first = np.arange(_settled(len(features)) if is_growing else len(features))
        features = focused(self.store, features, labels.take(first), self.plan.seed)
        settled = None
        if len(first) < len(features):
            settled = self.over(features.take(first), labels.take(first), temporary=False)
        self._hold(features, labels, False, settled)

    def _hold(
        self, features: FeatureSet, labels: Labels, temporary: bool, settled: Self | None = None
    ) -> None:
        self.features, self.labels, self.is_temporary = features, labels, temporary
        self._settled = settled
        self._fits: dict[int, Fit] = {}
        self._miniatures: Embedder | None = None
        if len(features):
            self.embedder = self._fitted_embedder(features)

    @property
    def settled(self) -> Self:
        """The photos that all is fitted on. Only a study's gallery has more than those."""
        return self if self._settled is None else self._settled

    @property
    def _turns_for_shortlist(self) -> bool:
        """Whether a query's angle must be found before its shortlist is drawn."""
        return self.turning == "if unclear" and len(self.features) > _SMALL_GALLERY

    def _turn(self, turning: Turning) -> None:
        self.turning = self.settled.turning = turning
        if turning == "always":
            self._embedder_of_miniatures()

    def _embedder_of_miniatures(self) -> Embedder:
        if self._miniatures is None:
            self._miniatures = self._fitted_embedder(miniatures_of(self.store, self.features))
        return self._miniatures

    def _fitted_embedder(self, features: FeatureSet) -> Embedder:
        cache = Cache(self.store.backend, None) if self.is_temporary else self.store.cache
        knows, count = self.models.knows_individuals, len(self.settled.features)
        with self.store.stopwatch.stage("shortlist"):
            return Embedder(features, self.labels.groups, self.plan.seed, knows, cache, count)

    def _described(self, photos: Photos, side: str, hashes: Mapping[int, Hashes]) -> FeatureSet:
        found = describe(self.store, self.models, photos, self.first.local, hashes)
        skipped = skipped_table(photos.table, found.skipped)
        if len(skipped) and not len(found) and self._needs_photos:
            raise none_readable(side, photos, skipped.iloc[0])
        if len(skipped):
            log.warning(
                f"Skipped {counted(len(skipped), 'photo')} that cannot be read: "
                f"{examples(skipped['path'] + ' (' + skipped['reason'] + ')')}"
            )
        return found

    def _table(self, data: Data, embeddings: Any, options: Options, are_new: bool) -> Photos:
        if self.models.own_embeddings == (embeddings is None):
            raise InputError(
                "Give `embeddings` if, and only if, the index was built with your own."
            )
        if embeddings is None:
            return animals_in(as_photos(data), options, are_new)
        return with_embeddings([as_photos(data)], embeddings)[0]

    def _spreading(self) -> Any:
        return spreading(self._scheduler, self.plan.backend, self.plan.threads)

    def _plan_with(self, fit: Fit | None) -> Plan:
        return replace(self.plan, turning=self.turning, fit=asdict(fit) if fit else None)

    def _key_of_fit(self) -> str:
        how = fitting.key_of_code(), self.plan.k, self.plan.needs_gain
        return key_of((self._method_and_photos(), how)).digest

    def _method_and_photos(self) -> tuple[Any, ...]:
        method = self.models, self.first, self.later, self.plan.values(option_names(SCORING))
        return *method, self.features, self.labels

    def _cache_key(self) -> tuple[Any, ...]:
        return *self._method_and_photos(), self.turning, self.is_temporary


def _settled(photos: int) -> int:
    """A study's gallery is fitted on its first photos, and again when it has grown by a quarter."""
    count = _ALL_SETTLED
    while count * _GROWTH <= photos:
        count = ceil(count * _GROWTH)
    return min(count, photos)


def _as_json(function: Callable[..., Any], *arguments: Any) -> Arrays:
    return as_bytes(dumps(function(*arguments)).encode())
