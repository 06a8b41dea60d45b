"""The best candidates' coats, laid over the query's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from wildmatch.cache import Arrays, Job
from wildmatch.features.extractors import Description, Extractor
from wildmatch.features.sets import FeatureSet, Origin
from wildmatch.features.store import FeatureStore
from wildmatch.models.coat_picture import CoatPicture, agreement
from wildmatch.models.resolving import Models
from wildmatch.ops.backends import Backend
from wildmatch.ops.bank import Bank
from wildmatch.ops.scoring import find_correspondences
from wildmatch.options import Plan
from wildmatch.runs.ranking import Ranking
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.base import Stage, best_pairs

_PICTURE = Description.by(CoatPicture())
_CONTEXT = 4  # Times as many candidates show which matches are distinctive.


@dataclass(frozen=True)
class Alignment(Stage):
    best: int
    name = "alignment"
    usual_weight, cautious_weight = 3, 1.0

    def using(self, models: Models, plan: Plan) -> Self:
        return replace(self, best=max(self.best, plan.refine))

    @property
    def extractors(self) -> Sequence[Extractor]:
        return [_PICTURE]

    def score(
        self, store: FeatureStore, queries: FeatureSet, lists: Shortlists, ranking: Ranking
    ) -> np.ndarray:
        (wanted, angles), photos = best_pairs(ranking, lists, self.best), lists.photos
        lists = replace(lists, candidates=ranking.candidates[:, : _CONTEXT * wanted.shape[1]])
        bank, chosen = photos.main, lists.candidates[:, : wanted.shape[1]]

        def task(rows: np.ndarray) -> list[_AtOneAngle]:
            (row,), parts = rows, []
            candidates = lists.candidates[row][lists.candidates[row] >= 0]
            for query in np.unique(own[row, wanted[row]]):
                places = np.flatnonzero(wanted[row] & (own[row] == query)).tolist()
                parts.append(
                    _AtOneAngle(
                        turned.take([query]).trimmed(),
                        photos.banks[bank].take(candidates).trimmed(),
                        lists.groups[candidates],
                        pictures[asked.content[query]],
                        {place: pictures[photos.content[chosen[row, place]]] for place in places},
                    )
                )
            return parts

        with store.stopwatch.stage(self.name):
            asked, own = queries.in_pairs(angles, wanted)
            turned = store.keypoints(bank, asked)
            shown = asked.followed_by(photos.take(np.unique(chosen[wanted])))
            pictures = dict(zip(shown.content, store.get(_PICTURE, shown), strict=True))
            job = _Aligning(photos.origin_of(bank), _PICTURE, wanted.shape[1])
            scores = store.scores.stacked(job, lists.keys(queries, angles, wanted), task)
        return scores.reshape(wanted.shape)


class _AtOneAngle(NamedTuple):
    query: Bank
    candidates: Bank
    groups: np.ndarray
    picture: Arrays
    pictures: dict[int, Arrays]  # Of the candidates to align, by their place.


@dataclass(frozen=True)
class _Aligning(Job):
    keypoints: Origin
    pictures: Description
    width: int
    activity = "Aligning coats"

    def __call__(self, task: list[_AtOneAngle], backend: Backend) -> list[Arrays]:
        scores, prepare = np.zeros(self.width, np.float32), self.pictures.model.prepare
        for query, candidates, groups, picture, pictures in task:
            every, own = [np.arange(len(candidates))], prepare(Description.unpacked(picture))
            terms = find_correspondences(
                query, candidates, every, groups, backend=backend.name, threads=1
            )
            for place, theirs in pictures.items():
                found = terms[terms["pair"] == place]
                scores[place] = agreement(
                    own,
                    prepare(Description.unpacked(theirs)),
                    query[0].keypoints[found["query_keypoint"]],
                    candidates[place].keypoints[found["gallery_keypoint"]],
                    found["score"],
                )
        return [{"scores": scores}]
