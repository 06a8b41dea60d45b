"""Each query's k most similar gallery photos, found a block of queries at a time."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice

import numpy as np

from wildmatch.features.sets import FeatureSet
from wildmatch.keys import row_keys
from wildmatch.parallel import map_in_threads
from wildmatch.runs.ranking import Exclusion, Ranking
from wildmatch.search.labels import Groups

_SIMILARITIES_PER_BLOCK = 2**22
_SHARED_FROM, _PIECE = 20_000, 5000  # Photos.
# While other photos are left, a burst gets one place in 25, and a group 3 and then one in 5.
_BURST_SPACING, _GROUP_SPACING, _GROUP_ALLOWANCE = 25, 5, 3


@dataclass(frozen=True)
class Shortlists:
    candidates: np.ndarray  # (queries, k) rows of `photos`; -1 for none.
    cosines: np.ndarray
    photos: FeatureSet
    groups: np.ndarray  # Per photo.
    peers: int = 0  # So many of the last photos are other queries.

    @property
    def width(self) -> int:
        return self.candidates.shape[1]

    def first(self, k: int) -> "Shortlists":
        return replace(self, candidates=self.candidates[:, :k], cosines=self.cosines[:, :k])

    def of_queries(self, rows: np.ndarray) -> "Shortlists":
        return replace(self, candidates=self.candidates[rows], cosines=self.cosines[rows])

    def ranked(
        self,
        score: np.ndarray,
        branches: Mapping[str, np.ndarray],
        angles: np.ndarray | None = None,
    ) -> Ranking:
        """Ties keep the shortlist's order."""
        return Ranking(
            self.candidates, score, {"global": self.cosines, **branches}, None, angles
        ).sorted()

    def without_peers(self, ranking: Ranking) -> Ranking:
        is_peer = ranking.candidates >= len(self.photos) - self.peers
        return Ranking(np.where(is_peer, -1, ranking.candidates), ranking.score, {}).sorted()

    def keys(self, queries: FeatureSet, *more: np.ndarray) -> np.ndarray:
        """Per query, for a score that depends on all of its candidates and their groups."""
        labels = np.vstack([np.column_stack([self.photos.content, self.groups]), [-1, -1]])
        theirs = (labels[row].ravel() for row in self.candidates)
        return row_keys(*(angle.content for angle in queries.angles), theirs, *more)


def shortlist(
    queries: np.ndarray,
    gallery: np.ndarray,
    k: int,
    exclusion: Exclusion | None = None,
    threads: int = 1,
    groups: Groups | None = None,
    query_traits: np.ndarray | None = None,
    gallery_traits: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Candidates (-1 for none) and their similarities. A smaller k gives the first columns.

    `queries` may be (queries, angles, dimensions), and then the best angle counts. Photos that
    differ from a query in a trait come after all others.
    """
    queries = queries[:, None] if queries.ndim == 2 else queries
    candidates = np.full((len(queries), k), -1, np.int32)
    similarities = np.zeros((len(queries), k), np.float32)
    rows = int(np.clip(_SIMILARITIES_PER_BLOCK // len(gallery), 1, 128))

    def in_order(similarity: np.ndarray) -> Iterator[int]:
        photos = _best_first(similarity, 2 * k)
        if groups:
            photos = _spaced(photos, groups.burst, _BURST_SPACING, 1)
            photos = _spaced(photos, groups.group, _GROUP_SPACING, _GROUP_ALLOWANCE)
        return photos

    def against_all(block: np.ndarray) -> np.ndarray:
        """One query cannot keep the threads busy, so they share a large gallery instead."""
        if len(queries) > rows or len(gallery) < _SHARED_FROM:
            return block @ gallery.T
        pieces = np.array_split(gallery, len(gallery) // _PIECE)
        return np.hstack(map_in_threads(lambda piece: block @ piece.T, pieces, threads))

    def fill(start: int) -> None:
        angles = queries[start : start + rows].swapaxes(0, 1)
        best: np.ndarray = reduce(np.maximum, map(against_all, angles))
        for query, similarity in enumerate(best, start):
            if exclusion:
                similarity[exclusion.barred(query)] = -np.inf
            unlike = np.zeros(len(gallery), bool)
            if query_traits is not None and gallery_traits is not None:
                for own, theirs in zip(query_traits[query], gallery_traits.T, strict=True):
                    unlike |= (own > 0) & (theirs > 0) & (theirs != own)
            parts = (in_order(np.where(later, -np.inf, similarity)) for later in (unlike, ~unlike))
            chosen = list(islice(chain.from_iterable(parts), k))
            candidates[query, : len(chosen)] = chosen
            similarities[query, : len(chosen)] = similarity[chosen]

    map_in_threads(fill, range(0, len(queries), rows), threads)
    return candidates, similarities


def _best_first(similarity: np.ndarray, expected: int) -> Iterator[int]:
    """Ties go to the lower index. Photos past the `expected` few are sorted only if asked for."""
    cut = max(0, len(similarity) - expected)
    is_best = similarity >= np.partition(similarity, cut)[cut]
    for part in (is_best, ~is_best):
        photos = np.flatnonzero(part & (similarity > -np.inf))
        yield from photos[np.argsort(-similarity[photos], kind="stable")].tolist()


def _spaced(
    photos: Iterator[int], labels: np.ndarray, spacing: int, allowance: int
) -> Iterator[int]:
    """Hold back a label's photos past its allowance, and let one through per `spacing` places."""
    seen: Counter[int] = Counter()
    waiting: list[tuple[int, int, int]] = []
    place = 0
    for rank, photo in enumerate(photos):
        label = labels.item(photo)
        seen[label] += 1
        earliest = (seen[label] - allowance) * spacing
        heapq.heappush(waiting, (max(earliest, place), rank, photo))
        while waiting and waiting[0][0] <= place:
            yield heapq.heappop(waiting)[2]
            place += 1
    yield from (photo for _, _, photo in sorted(waiting))
