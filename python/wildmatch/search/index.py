"""`wildmatch.Index`: a gallery that is described once, and searched many times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from wildmatch.distributed import spreading
from wildmatch.errors import InputError
from wildmatch.features.describe import describe
from wildmatch.features.sets import FeatureSet
from wildmatch.features.store import content_of, unmasked_content
from wildmatch.features.views import Hashes
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import (
    Photos,
    animals,
    encounter_codes,
    select,
    skipped_table,
    with_embeddings,
)
from wildmatch.io.rebasing import followed_by
from wildmatch.messages import counted, examples, log
from wildmatch.models.resolving import Models
from wildmatch.runs.match_result import ROW_COLUMNS, TRAINED_ON, MatchResult
from wildmatch.runs.place_bias import STATIONS, check_stations
from wildmatch.runs.ranking import Exclusion, Ranking, query_encounters
from wildmatch.search import index_files
from wildmatch.search.calibration import Fit
from wildmatch.search.contending import contender_pays
from wildmatch.search.focusing import focused
from wildmatch.search.folds import fitted_rankings, folds_of, one_fold
from wildmatch.search.given_pairs import given_candidates, readable_candidates
from wildmatch.search.inputs import (
    animals_in,
    capped,
    gallery_and_queries,
    gallery_in,
    none_readable,
    note_unmatched_sides,
    require_bearable,
)
from wildmatch.search.labels import Labels
from wildmatch.search.options import Options
from wildmatch.search.presets import Cascade
from wildmatch.search.ranker import Ranker
from wildmatch.search.setup import Setup
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import ScoringOptions

_OPTIONS_OF_A_SEARCH = "k", "top", "by", "candidates"
_ALL_SETTLED, _GROWTH = 256, 1.25


def match(
    data: Data, query: Data | None = None, *, scheduler: Any = None, **options: Any
) -> MatchResult:
    """Rank gallery photos for each query.

    `data` holds both, or is all gallery if `query` is given. The options are those of the command.
    `matcher` may also be a `wildmatch.Matcher`, `backbone` an array, and `candidates` a DataFrame,
    a list of (query, candidate) names, or (queries, k) rows of the gallery. `scheduler` may also be
    a Dask `Client`.
    """
    chosen = Options.of(options)
    gallery, queries = gallery_and_queries(data, query, chosen)
    if chosen.candidates is None:  # Before any model is loaded.
        require_bearable(len(queries), capped([chosen.k], len(gallery))[0])
    with spreading(scheduler, chosen.backend, chosen.threads):
        return Index._of(gallery, Setup.of(chosen))._search(queries, [chosen.k])[0]


def _settled(photos: int) -> int:
    """A study's gallery is fitted on its first photos, and again when it has grown by a quarter."""
    count = _ALL_SETTLED
    while count * _GROWTH <= photos:
        count = ceil(count * _GROWTH)
    return min(count, photos)


class Index:
    """A gallery's features, shortlist and calibration.

    It takes the options of `wildmatch.match`. If a `split` column divides `gallery` into gallery
    and queries, only the gallery is indexed.
    """

    _needs_readable_photos = True  # Otherwise a side that has none is only warned of.
    _scheduler: Any = None
    _home: Path | None = None  # Where it was last saved, or loaded from.

    def __init__(self, gallery: Data, *, scheduler: Any = None, **options: Any) -> None:
        chosen, self._scheduler = Options.of(options), scheduler
        photos = animals_in(as_photos(gallery), chosen, are_new=False)
        self._photos = gallery_in(with_embeddings([photos], chosen.backbone)[0])
        self._known: Mapping[int, Hashes] = {}  # By row: the files that need not be read again.
        with spreading(scheduler, chosen.backend, chosen.threads):
            self._setup = Setup.of(chosen)
            self._built()

    @classmethod
    def _of(cls, photos: Photos, setup: Setup, known: Mapping[int, Hashes] = {}) -> Self:
        """It describes nothing until it must, so that bad input is refused first."""
        index = cls.__new__(cls)
        index._photos, index._setup, index._known = photos, setup, known
        return index

    def __len__(self) -> int:
        return len(self._photos)

    def __repr__(self) -> str:
        return f"Index({counted(len(self), 'photo')}, preset {self._setup.options.preset})"

    @property
    def gallery(self) -> Photos:
        return self._photos

    def add(self, more: Data, *, embeddings: Any = None) -> None:
        """Describe further gallery photos. A row that the index already holds is passed over.

        If the index has your own embeddings, give those of the new photos as `embeddings`.
        """
        photos = followed_by(
            self._photos, gallery_in(self._table(more, embeddings, self._setup.options, False))
        )
        with self._spreading():
            self._ranker = Index._of(photos, self._setup, self._hashes())._built()._ranker
        self._photos = photos
        vars(self).pop("_readable", None)

    def search(
        self, queries: Data | None = None, *, embeddings: Any = None, **options: Any
    ) -> MatchResult:
        """What `wildmatch.match` gives. The options are `k`, `top`, `by` and `candidates`.

        With no `queries`, each gallery photo is matched against those of other encounters.
        """
        Options.of(options, _OPTIONS_OF_A_SEARCH)
        chosen = replace(self._setup.options, **options, leave_one_out=queries is None)
        asked = self._photos if queries is None else self._table(queries, embeddings, chosen, True)
        self._setup.store.restart()
        with self._spreading():
            return self._search(asked, [chosen.k], options=chosen)[0]

    def save(self, folder: str | PathLike[str], force: bool = False) -> None:
        """Write all that a search needs. Another index there is replaced only with `force`."""
        folder, cache = Path(folder), self._setup.store.cache
        index_files.check_folder(folder, force or folder.resolve() == self._home)
        with self._spreading():
            self._ranker.fit(k := capped([self._setup.options.k], len(self._ranker))[0])
            setup = replace(self._chosen, models=replace(self._chosen.models, contender=None))
            # Building it again, from the cache, shows which results it rests on.
            with cache.listing() as used:
                ranker = Index._of(self._photos, setup, self._hashes())._built()._ranker
                for stage in (ranker.cascade.first, *ranker.stages(ranker.fit(k))):
                    for extractor in stage.extractors:
                        ranker.store.get(extractor, ranker.gallery)
        index_files.write(folder, self._photos, setup, self._hashes(), used)
        self._home = folder.resolve()

    @classmethod
    def load(
        cls, folder: str | PathLike[str], *, root: str | PathLike[str] | None = None, **options: Any
    ) -> Self:
        """Open a saved index. `root` says where its photos are, if they have moved.

        The options replace those that it was saved with: `threads`, say, or your own `matcher`.
        """
        index = cls._of(*index_files.read(Path(folder), root, options))._built()
        index._home = Path(folder).resolve()
        return index

    def _spreading(self) -> Any:
        return spreading(self._scheduler, self._setup.options.backend, self._setup.options.threads)

    def _built(self) -> Self:
        self._ranker.build()
        return self

    def _table(self, data: Data, embeddings: Any, options: Options, are_new: bool) -> Photos:
        if self._setup.models.own_embeddings == (embeddings is None):
            raise InputError(
                "Give `embeddings` if, and only if, the index was built with your own."
            )
        if embeddings is None:
            return animals_in(as_photos(data), options, are_new)
        return with_embeddings([as_photos(data)], embeddings)[0]

    def _hashes(self) -> dict[int, Hashes]:
        gallery = self._ranker.gallery
        return {
            row: one.hashes
            for row, one in zip(gallery.rows.tolist(), gallery.subjects, strict=True)
        }

    @property
    def _chosen(self) -> Setup:
        """With the models that the gallery has shown to be worth their time."""
        return replace(self._setup, models=self._ranker.cascade.models)

    def _describe(self, photos: Photos, side: str) -> FeatureSet:
        return self._described_by(self._chosen.models, photos, side, {})

    def _described_by(
        self, models: Models, photos: Photos, side: str, known: Mapping[int, Hashes]
    ) -> FeatureSet:
        is_local = self._cascade(models).first.local
        if photos._kept is not None:
            known = dict(enumerate(photos._kept["hashes"][photos.table.index]))
        found = describe(self._setup.store, models, photos, is_local, known)
        skipped = skipped_table(photos.table, found.skipped)
        if len(skipped) and not len(found) and self._needs_readable_photos:
            raise none_readable(side, photos, skipped.iloc[0])
        if len(skipped):
            log.warning(
                f"Skipped {counted(len(skipped), 'photo')} that cannot be read: "
                f"{examples(skipped['path'] + ' (' + skipped['reason'] + ')')}"
            )
        return found

    @cached_property
    def _ranker(self) -> Ranker:
        models, k = self._setup.models, capped([self._setup.options.k], len(self))[0]
        if contender_pays((ranker := self._ranker_with(models)).settled, k):
            return self._ranker_with(replace(models, backbone=models.contender, contender=None))
        return ranker

    @cached_property
    def _readable(self) -> tuple[Photos, pd.DataFrame, list[str]]:
        """What every result holds of the gallery: its photos, their names and their hashes."""
        photos = select(self._photos, (gallery := self._ranker.gallery).rows)
        return photos, photos.to_frame()[ROW_COLUMNS], [one.hashes[0] for one in gallery.subjects]

    def _ranker_with(self, models: Models) -> Ranker:
        gallery = self._described_by(models, self._photos, "gallery photo", self._known)
        is_seen, store = self._is_trained_on(gallery, self._photos), self._setup.store
        labels = Labels.of(select(self._photos, gallery.rows), ~is_seen)
        settled = np.arange(len(gallery) if self._photos._kept is None else _settled(len(gallery)))
        gallery = focused(store, gallery, labels.take(settled), self._setup.options.seed)
        ranker = Ranker(gallery, labels, self._cascade(models), store, lasting=True)
        if len(settled) == len(gallery):
            return ranker
        basis = replace(ranker, gallery=gallery.take(settled), labels=labels.take(settled))
        return replace(ranker, basis=basis)

    def _cascade(self, models: Models) -> Cascade:
        options = self._setup.options
        return Cascade.of(options.preset, models, options.part(ScoringOptions))

    def _is_trained_on(self, photos: FeatureSet, table: Photos | None = None) -> np.ndarray:
        """A model that has seen an original has seen the picture that a study keeps of it."""
        if not len(seen := self._setup.models.trained_on):
            return np.zeros(len(photos), bool)
        found = np.isin(photos.content, seen) | np.isin(unmasked_content(photos), seen)
        if table is None or table._kept is None:
            return found
        originals = table._kept["original"][table.table.index[photos.rows]]
        subjects = [
            replace(one, hashes=own) for one, own in zip(photos.subjects, originals, strict=True)
        ]
        content = np.array(list(map(content_of, subjects)), np.int64)
        return found | self._is_trained_on(
            replace(photos, subjects=np.array(subjects, object), content=content)
        )

    def _not_to_judge(self, asked: FeatureSet) -> list[int]:
        """The rows of the queries that accuracy must leave out."""
        if rows := asked.rows[self._is_trained_on(asked)].tolist():
            log.warning(
                f"A tuned model was trained on {counted(len(rows), 'query', 'queries')}, so those "
                "do not count towards accuracy."
            )
        return rows

    def _skipped(self, queries: Photos, asked: FeatureSet) -> pd.DataFrame:
        sides = (self._photos, self._ranker.gallery), (queries, asked)
        tables = [skipped_table(photos.table, found.skipped) for photos, found in sides]
        return (
            pd.concat([*tables, self._photos._empty, queries._empty])
            .drop_duplicates()
            .reset_index(drop=True)
        )

    def _record(
        self, command: str, queries: Photos, fit: Fit | None, **resolved: Any
    ) -> dict[str, Any]:
        used, own = self._ranker.used(fit), self._photos._embeddings
        if own is not None:
            used["hashes"]["embeddings"] = sha256(own.to_numpy().tobytes()).hexdigest()
        roots = {"gallery": self._photos.root, "query": queries.root}
        return self._chosen.record(command, roots, **resolved | used)

    def _warn_of_shared_photos(self, queries: Photos, asked: FeatureSet) -> None:
        known = self._ranker.gallery.content  # The second array is sorted, so it is kept short.
        shared = np.isin(asked.content, known[np.isin(known, asked.content)])
        if len(paths := queries.table["path"].iloc[asked.rows[shared]]):
            log.warning(
                f"The gallery holds the same photo as {counted(len(paths), 'query', 'queries')}, "
                f"which inflates accuracy: {examples(paths)}"
            )

    def _search(
        self,
        queries: Photos,
        budgets: Sequence[int | str],
        calibrate: bool = True,
        options: Options | None = None,
    ) -> list[MatchResult]:
        """One result per distinct k, ascending."""
        options, given, rows = options or self._setup.options, None, queries.to_frame()[ROW_COLUMNS]
        if options.candidates is not None:
            given = given_candidates(options.candidates, self._photos, queries)
            budgets = capped(budgets if len(budgets) > 1 else ["all"], given.shape[1])
        require_bearable(len(queries), max(capped(budgets, len(self))))
        note_unmatched_sides(self._photos, queries)
        if options.by == "encounter":
            rows["encounter"] = query_encounters(queries).to_numpy()
        encounters = encounter_codes(self._photos) if options.leave_one_out else None
        animals(queries)  # A bad box is refused before the gallery is described.

        ranker, barred = self._ranker, None
        if encounters is None:
            self._warn_of_shared_photos(queries, asked := self._describe(queries, "query"))
        else:
            asked, content = ranker.gallery, np.full(len(queries), -1)
            content[asked.rows] = asked.content
            labels = np.stack([encounters, content], axis=1)
            barred = Exclusion(labels, labels[asked.rows])
        if any(k != "all" and int(k) > len(ranker) for k in budgets):
            log.info(f"k is capped at the whole gallery: {counted(len(ranker), 'photo')}.")
        widths = capped(budgets, len(ranker))

        def shortlists(own: Ranker, photos: FeatureSet) -> Shortlists:
            off_limits = barred and replace(barred, queries=barred.queries[photos.rows])
            if given is None:
                return own.shortlists(photos, max(widths), off_limits)
            theirs = given[photos.rows]
            chosen = readable_candidates(theirs, own.gallery.rows, len(self), off_limits)
            return own.given_lists(photos, chosen[:, : max(widths)])

        folds = folds_of(ranker) if barred else one_fold(ranker, asked)
        found = fitted_rankings(folds, shortlists, widths, calibrate)
        (readable, named, files), trained = self._readable, self._not_to_judge(asked)
        rankings = [Ranking.joined([(asked.rows, ranking)], len(rows)) for ranking, _ in found]
        stations = check_stations(rankings[-1].candidates, queries, readable, barred)
        hashes = {"gallery": files, "query": [""] * len(rows)}
        for row, one in zip(asked.rows, asked.subjects, strict=True):
            hashes["query"][row] = one.hashes[0]
        return [
            MatchResult(
                rows,
                named.copy(deep=False),
                self._skipped(queries, asked),
                self._record(
                    "match",
                    queries,
                    fit,
                    **options.recorded(*_OPTIONS_OF_A_SEARCH, "leave_one_out") | {"k": k},
                )
                | {"fit": fit and fit.summary(), TRAINED_ON: trained, STATIONS: stations},
                ranking,
                barred,
                {"gallery": readable, "query": queries},
                hashes,
            )
            for k, ranking, (_, fit) in zip(widths, rankings, found, strict=True)
        ]
