"""One gallery's features and labels, ranked by one cascade. Nothing here knows who a query is."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from json import dumps, loads
from typing import Any

import numpy as np

from wildmatch.cache import Arrays, Cache
from wildmatch.features.extractors import as_bytes
from wildmatch.features.sets import ANGLES, FeatureSet, Turning
from wildmatch.features.store import FeatureStore
from wildmatch.keys import unkeyed
from wildmatch.messages import log
from wildmatch.runs.ranking import Exclusion, Ranking
from wildmatch.search import fusion
from wildmatch.search.calibration import LEAST_WITH_A_MATCH, Fit
from wildmatch.search.embeddings import Embedder
from wildmatch.search.labels import Labels
from wildmatch.search.presets import Cascade
from wildmatch.search.shortlist import Shortlists, shortlist
from wildmatch.search.stages.base import FirstStage, Stage, Validation
from wildmatch.search.turning import embedded_at_all_angles, miniatures_of, turned_share

_WORTH_TRYING = 0.03  # The share of validation queries that later stages could put right.
_LEAST_UNTRIED = 40  # Photos, to tell what wrong candidates score at each stage.
_TRIAL_PHOTOS = 30, 128  # The least and the most.
_TURNED_SHARE = 0.1  # Of the sure matches, for a gallery to count as lying at any angle.
# In times the cost of scoring upright. It counts for less where later stages are weighed, since
# with too few validation photos their gain goes unseen.
_COST_OF_TURNING, _COST_WHEN_WEIGHING = 6, 4
# In a larger upright gallery, a turned query's own animal is seldom on its shortlist.
_MOST_FOR_STRAY_TURNS = 500


@dataclass(frozen=True, eq=False)
class Ranker:
    gallery: FeatureSet
    labels: Labels
    cascade: Cascade
    store: FeatureStore = unkeyed()
    lasting: bool = unkeyed(default=False)  # Whether its shortlist's fit is worth room on disk.
    basis: "Ranker | None" = unkeyed(default=None)  # Its first photos, if only those are fitted on.

    def __len__(self) -> int:
        return len(self.gallery)

    @property
    def settled(self) -> "Ranker":
        """The gallery that all is fitted on."""
        return self if self.basis is None else self.basis

    def over(self, gallery: FeatureSet, labels: Labels) -> "Ranker":
        """The same method, for a gallery that is needed only for a moment."""
        return Ranker(gallery, labels, self.cascade, self.store)

    def take(self, rows: np.ndarray) -> "Ranker":
        return self.over(self.gallery.take(rows), self.labels.take(rows))

    def fitted_anew(self, gallery: FeatureSet, labels: Labels) -> "Ranker":
        """The same photos, with another focus or with fewer names that a fit may use."""
        other = replace(self, gallery=gallery, labels=labels, basis=None)
        vars(other).update(turning=self.turning)
        if gallery.focus is self.gallery.focus:
            vars(other).update(embedder=self.embedder)
        return other

    def build(self) -> None:
        """Work out now what every search needs."""
        self.embedder  # noqa: B018 (it is made on first use)
        if self.turning == "always":
            self._miniature_embedder  # noqa: B018

    def as_queries(self, photos: FeatureSet) -> FeatureSet:
        photos = self.store.focused(photos, self.gallery.focus)
        if self.cascade.options.rotations:
            return self.store.at_all_angles(photos)
        return replace(photos, turning=self.turning)

    @cached_property
    def turning(self) -> Turning:
        options = self.cascade.options
        if self.basis is not None:
            return self.basis.turning
        if options.rotations or options.upright or not self.cascade.first.local:
            return None
        if not self.trial:
            return "if unclear"
        with self.store.stopwatch.stage("calibration"):
            if (share := self.remembered(_turned_share)) < _TURNED_SHARE:
                return "if unclear" if len(self) <= _MOST_FOR_STRAY_TURNS else None
        if self.lasting:
            log.info(
                f"The animals lie at any angle: {share:.0%} of the gallery's sure matches are "
                "turned by 45° or more. So every query is turned too, unless you add --upright."
            )
        return "always"

    @cached_property
    def trial(self) -> Validation | None:
        """A sample of the gallery, each photo against all others, on which to make choices."""
        least, most = _TRIAL_PHOTOS
        if len(self) < least:
            return None
        labels, groups = self._too_alike, self.embedder.groups
        sightings = self.labels.encounters[groups.burst]
        if len(rows := self.labels.trial_rows(sightings, most, self.cascade.options.seed)) < least:
            return None
        candidates = np.where((labels[rows, None] == labels[rows]).any(axis=2), -1, rows)
        lists = Shortlists(candidates, np.zeros(candidates.shape), self.gallery, groups.group)
        return Validation(rows, self.gallery.take(rows), lists, self.labels)

    @cached_property
    def embedder(self) -> Embedder:
        return self._embedder(self.gallery)

    @cached_property
    def _miniature_embedder(self) -> Embedder:
        return self._embedder(miniatures_of(self.store, self.gallery))

    def _embedder(self, gallery: FeatureSet) -> Embedder:
        cache = self.store.cache if self.lasting else Cache(self.store.backend, None)
        knows, seed = self.cascade.models.knows_individuals, self.cascade.options.seed
        with self.store.stopwatch.stage("shortlist"):
            return Embedder(gallery, self.labels.groups, seed, knows, cache, len(self.settled))

    def shortlists(
        self, queries: FeatureSet, k: int, barred: Exclusion | None = None
    ) -> Shortlists:
        """With no keypoints to score it is the backbone's, as published: nothing is held back."""
        embedder, gallery = self.embedder, self.gallery
        with self.store.stopwatch.stage("shortlist"):
            if queries.turning == "always" and len(queries):
                used = self._miniature_embedder
                asked = embedded_at_all_angles(self.store, used, queries)
            else:
                used, asked = embedder, np.stack([embedder(one) for one in queries.angles], axis=1)
            spacing = (embedder.groups, queries.traits, gallery.traits) if gallery.weights else ()
            found = shortlist(asked, used.gallery, k, barred, self.store.backend.threads, *spacing)
        return Shortlists(*found, gallery, embedder.groups.group)

    def given_lists(self, queries: FeatureSet, candidates: np.ndarray) -> Shortlists:
        theirs, own = self.embedder.gallery, self.embedder(queries)
        cosines = np.array([theirs[row] @ one for row, one in zip(candidates, own, strict=True)])
        return Shortlists(candidates, cosines, self.gallery, self.embedder.groups.group)

    def rank(
        self, queries: FeatureSet, lists: Shortlists, fits: Mapping[int, Fit | None]
    ) -> list[Ranking]:
        """A ranking of the first k candidates, for each k of `fits`. Each pair is scored once."""
        rankings = self.cascade.first.rank(self.store, queries, lists, fits)
        for index, fit in enumerate(fits.values()):
            for stage in self.stages(fit):
                assert fit
                looked = fusion.looked_at(stage, self.store, queries, lists, rankings[index])
                rankings[index] = fusion.reranked(looked, fit)
        return rankings

    def with_probability(self, ranking: Ranking, lists: Shortlists, fit: Fit | None) -> Ranking:
        if not (fit and fit.calibration):
            return ranking
        chances = fit.calibration(self.cascade.first.evidence(ranking, lists, fit)).astype(
            np.float32
        )
        return replace(ranking, probability=np.where(ranking.candidates >= 0, chances, 0))

    def stages(self, fit: Fit | None) -> list[Stage]:
        """The later stages that this fit uses."""
        if not (fit and fit.weights):
            return []
        return [s for s in _given(self.cascade.later, fit.choices) if s.name in fit.weights]

    def used(self, fit: Fit | None) -> dict[str, Any]:
        """The preset, the matchers and their hashes, as `Setup.record` takes them."""
        stages, cascade = self.stages(fit), self.cascade
        matchers = {n: files for s in (cascade.first, *stages) for n, files in s.matchers.items()}
        return {
            "preset": "fast" if cascade.is_auto and not stages else cascade.name,
            "matcher": ",".join(matchers) or None,
            "hashes": {name: one for files in matchers.values() for name, one in files.items()},
        }

    @property
    def needs_a_fit(self) -> bool:
        return self.cascade.has_later or not self.cascade.first.ranks_without_a_fit

    def fit(self, k: int) -> Fit:
        """What the gallery's own photos show: each stage's weight, and what a score means."""
        if self.basis is not None:
            return self.basis.fit(min(k, len(self.basis)))
        if k not in self._fits:  # A large gallery takes long to make a cache key of.
            self._fits[k] = self._fitted(k)
        return self._fits[k]

    def first_fit(self, k: int) -> Fit:
        """Of the first stage alone."""
        return Fit.from_json(self.remembered(_fit, k, self.cascade.first, (), False))

    @cached_property
    def _fits(self) -> dict[int, Fit]:
        return {}

    def _fitted(self, k: int) -> Fit:
        cascade = self.cascade
        with self.store.stopwatch.stage("calibration"):
            if cascade.wants_a_gain or not cascade.has_later:
                fit = self.first_fit(k)
                # A gallery without pairs cannot show a gain, so it gets the cautious weights.
                is_untried = self.lasting and len(self) >= _LEAST_UNTRIED and fit.lacks_pairs
                if not (cascade.has_later and (fit.could_improve or is_untried)):
                    return fit
            return Fit.from_json(
                self.remembered(_fit, k, cascade.first, cascade.later, cascade.wants_a_gain)
            )

    def remembered(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(self, *arguments)`, which gives what JSON can hold, by way of the cache."""
        kept = self.store.cache.remembered("fits", _as_json, function, self.settled, *arguments)
        return loads(kept["bytes"].tobytes())

    @property
    def _too_alike(self) -> np.ndarray:
        """(photos, 3) labels. A photo's own encounter, burst and file would be too easy to find."""
        bursts = self.embedder.groups.burst
        return np.stack([self.labels.encounters, bursts, self.gallery.content], axis=1)

    def validation(self, count: int, k: int) -> Validation:
        content, labels = self.gallery.content, self._too_alike
        rows = self.labels.validation_rows(content, count, self.cascade.options.seed)
        queries = self.as_queries(self.gallery.take(rows))
        if self.trial and queries.turning == "if unclear":  # These are known to be upright.
            queries = replace(queries, turning=None)
        lists = self.shortlists(queries, k, Exclusion(labels[rows], labels))
        return Validation(rows, queries, lists, self.labels)


def _as_json(function: Callable[..., Any], *arguments: Any) -> Arrays:
    return as_bytes(dumps(function(*arguments)).encode())


def _turned_share(ranker: Ranker) -> float:
    assert ranker.trial
    return turned_share(ranker.store, ranker.trial)


def _given(stages: tuple[Stage, ...], choices: Mapping[str, Any]) -> list[Stage]:
    return list(filter(None, (stage.given(choices.get(stage.name)) for stage in stages)))


def _fit(
    ranker: Ranker, k: int, first: FirstStage, later: tuple[Stage, ...], wants_a_gain: bool
) -> dict[str, Any]:
    options = ranker.cascade.options
    cost = _COST_WHEN_WEIGHING if later else _COST_OF_TURNING
    angles = ANGLES if options.rotations else cost if ranker.turning == "always" else 1
    on = ranker.validation(first.validation_size(k * angles), k)
    fit, ranking = first.validate(ranker.store, on, options)
    if later:
        if ranker.trial:
            fit.choices.update({one.name: one.choose(ranker.store, ranker.trial) for one in later})
        fit, ranking = fusion.weighed(
            _given(later, fit.choices), ranker.store, on, fit, ranking, wants_a_gain
        )
    else:
        right = on.truth(ranking.candidates[:, : fusion.WITHIN_REACH])[0]
        within_reach = right.any(axis=1).sum()
        enough_missed = within_reach - right[:, 0].sum() >= max(3, _WORTH_TRYING * len(on.rows))
        # A tuned model may leave a large gallery few photos to try. Cautious weights serve then.
        can_tell = within_reach >= LEAST_WITH_A_MATCH or len(ranker) >= _LEAST_UNTRIED
        fit = replace(fit, could_improve=bool(can_tell and enough_missed))
    return asdict(first.calibrated(fit, on, ranking, options.calibration))
