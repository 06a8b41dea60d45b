"""From features to a ranking: shortlist, score, sort. Nothing here knows who a query is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wildmatch.data.photos import codes
from wildmatch.features.extraction import Described
from wildmatch.matching.embeddings import VLAD_DIMENSIONS, Projection, Vlad, fitting_sample
from wildmatch.matching.groups import Groups, find_groups
from wildmatch.matching.result import Ranking
from wildmatch.matching.shortlist import Exclusion, shortlist
from wildmatch.messages import Stopwatch, progress
from wildmatch.ops import score_pairs
from wildmatch.ops.backends import Backend
from wildmatch.vectors import unit

_BACKBONE_DIMENSIONS = 256
_BACKBONE_WHITENING = 0.5
_BACKBONE_SHARE = 0.3
_PAIRS_PER_THREAD = 4096  # Between two updates of the progress bar.
_BEST_CANDIDATES = 20


@dataclass(frozen=True)
class Shortlists:
    candidates: np.ndarray
    cosines: np.ndarray
    groups: Groups | None = None

    def first(self, k: int) -> "Shortlists":
        return Shortlists(self.candidates[:, :k], self.cosines[:, :k], self.groups)


@dataclass(frozen=True)
class Ranker:
    """Ranks one gallery. `names` has each photo's group, as `named_groups` gives it."""

    gallery: Described
    names: np.ndarray
    backend: Backend
    seed: int
    stopwatch: Stopwatch
    _fitted: dict[str, tuple[Vlad, np.ndarray]] = field(default_factory=dict, init=False)

    def fast(
        self,
        queries: Described,
        budgets: Sequence[int],
        weights: Mapping[str, float],
        exclusion: Exclusion | None = None,
    ) -> list[Ranking]:
        """The support score on each bank in `weights`; one ranking per budget."""
        lists = self.shortlists(queries, max(budgets), weights, exclusion)
        scores = {name: self.support(name, queries, lists, budgets) for name in weights}
        rankings = []
        for index, k in enumerate(budgets):
            branches = {name: per_budget[index] for name, per_budget in scores.items()}
            rankings.append(sorted_by(fuse(branches, weights), lists.first(k), branches))
        return rankings

    def by_backbone(
        self, queries: Described, budgets: Sequence[int], exclusion: Exclusion | None = None
    ) -> list[Ranking]:
        """The backbone's cosine alone, as published: nothing is fitted and nothing held back."""
        with self.stopwatch.stage("shortlist"):
            if self.gallery.embeddings is None or queries.embeddings is None:
                gallery, asked = self._vlad(next(iter(queries.banks)), queries, VLAD_DIMENSIONS)
            else:
                gallery, asked = self.gallery.embeddings, queries.embeddings
            found = shortlist(asked, gallery, max(budgets), None, exclusion, self.backend.threads)
        cut = [Shortlists(*found).first(k) for k in budgets]
        return [
            Ranking(lists.candidates, lists.cosines, {"global": lists.cosines}) for lists in cut
        ]

    def shortlists(
        self, queries: Described, k: int, weights: Mapping[str, float], exclusion: Exclusion | None
    ) -> Shortlists:
        """By the VLAD of each bank in `weights`, fused with the backbone if there is one."""
        with self.stopwatch.stage("shortlist"):
            dimensions = VLAD_DIMENSIONS // len(weights)
            parts = [self._vlad(name, queries, dimensions) for name in weights]
            shares = [weight / sum(weights.values()) for weight in weights.values()]
            groups = find_groups(self.names, parts[0][0])
            if self.gallery.embeddings is not None and queries.embeddings is not None:
                sample = self.gallery.embeddings[self._sample()]
                project = Projection.fit(sample, _BACKBONE_DIMENSIONS, _BACKBONE_WHITENING)
                parts.append((project(self.gallery.embeddings), project(queries.embeddings)))
                shares = [*(share * (1 - _BACKBONE_SHARE) for share in shares), _BACKBONE_SHARE]
            gallery, asked = (
                unit(
                    np.hstack([part * share**0.5 for part, share in zip(side, shares, strict=True)])
                )
                for side in zip(*parts, strict=True)
            )
            found = shortlist(asked, gallery, k, groups, exclusion, self.backend.threads)
        return Shortlists(*found, groups)

    def support(
        self, name: str, queries: Described, lists: Shortlists, budgets: Sequence[int]
    ) -> list[np.ndarray]:
        count = len(lists.candidates)
        scores = [np.zeros((count, k), np.float32) for k in budgets]
        step = max(1, _PAIRS_PER_THREAD * self.backend.threads // max(budgets))
        with self.stopwatch.stage("scoring"), progress("Scoring queries", count) as advance:
            for start in range(0, count, step):
                rows = np.arange(start, min(start + step, count))
                found = score_pairs(
                    queries.banks[name].take(rows),
                    self.gallery.banks[name],
                    lists.candidates[rows],
                    groups=lists.groups.group if lists.groups else None,
                    budgets=budgets,
                    backend=self.backend.name,
                    threads=self.backend.threads,
                )
                for whole, part in zip(scores, found, strict=True):
                    whole[rows] = part
                advance(len(rows))
        return scores

    def _sample(self) -> np.ndarray:
        return fitting_sample(codes(self.names), self.gallery.content, self.seed)

    def _vlad(self, name: str, queries: Described, dimensions: int) -> tuple[np.ndarray, ...]:
        """The embeddings of the gallery and of the queries."""
        if name not in self._fitted:
            bank = self.gallery.banks[name]
            vlad = Vlad(bank.take(self._sample()), self.seed, self.backend.threads)
            self._fitted[name] = vlad, vlad(bank)
        vlad, gallery = self._fitted[name]
        asked = gallery if queries is self.gallery else vlad(queries.banks[name])
        return tuple(unit(side[:, -dimensions:]) for side in (gallery, asked))


def fuse(branches: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    """One branch is left as it is. Several are put on one scale, and added."""
    used = {name: weight for name, weight in weights.items() if weight > 0}
    if len(used) == 1:
        return branches[next(iter(used))]
    return np.sum([weight * _normalised(branches[name]) for name, weight in used.items()], axis=0)


def _normalised(scores: np.ndarray) -> np.ndarray:
    """Roots, since support grows as the matches squared, over the mean of a query's best."""
    roots = np.sqrt(scores)
    scale = np.sort(roots, axis=1)[:, -_BEST_CANDIDATES:].mean(axis=1, keepdims=True)
    return roots / np.maximum(scale, 1e-9)


def sorted_by(score: np.ndarray, lists: Shortlists, branches: Mapping[str, np.ndarray]) -> Ranking:
    """Ties keep the shortlist's order."""
    order = np.argsort(-score, axis=1, kind="stable")

    def ordered(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, order, axis=1)

    kept = {"global": lists.cosines, **branches}
    return Ranking(
        ordered(lists.candidates), ordered(score), {name: ordered(kept[name]) for name in kept}
    )
