"""Whether a dearer backbone is worth running on every photo. It can only improve the shortlist."""

from dataclasses import replace

import numpy as np

from wildmatch.cache import Cache
from wildmatch.features.extractors import Embedding
from wildmatch.features.sets import FeatureSet
from wildmatch.messages import log
from wildmatch.models.backbones import Backbone
from wildmatch.search.embeddings import Embedder
from wildmatch.search.ranker import Ranker

_WORTH_IT = 0.03  # The share of photos whose individual it must bring onto the shortlist.


def contender_pays(ranker: Ranker, k: int) -> bool:
    contender = ranker.cascade.models.contender
    if not (contender and k < len(ranker) and ranker.trial):
        return False
    with ranker.store.stopwatch.stage("calibration"):
        gained, lost = ranker.remembered(_gained_and_lost, contender, k)
    count = len(ranker.trial.rows)
    pays = gained - lost >= max(_WORTH_IT * count, np.sqrt(gained + lost))
    log.info(
        f"{contender.name} is {'used' if pays else 'not used'}. In a trial on {count} gallery "
        f"photos it brought the right animal onto the shortlist for {gained}, and off for {lost}."
        if gained or lost
        else f"{contender.name} is not used, as it would not improve this gallery's shortlist."
    )
    return bool(pays)


def _gained_and_lost(ranker: Ranker, contender: Backbone, k: int) -> tuple[int, int]:
    trial, store = ranker.trial, ranker.store
    assert trial
    right, wrong = trial.truth(trial.lists.candidates)

    def is_listed(photos: FeatureSet, knows_individuals: bool) -> np.ndarray:
        """The sample's wrong photos stand for those of the whole gallery."""
        groups, seed = ranker.labels.groups[trial.rows], ranker.cascade.options.seed
        vectors = Embedder(photos, groups, seed, knows_individuals, Cache(store.backend, None))
        alike = vectors.gallery @ vectors.gallery.T
        ahead = wrong & (alike > np.where(right, alike, -np.inf).max(axis=1, keepdims=True))
        return ahead.sum(axis=1) * len(ranker) < k * wrong.sum(axis=1)

    before = is_listed(trial.queries, False)
    if (~before).mean() < _WORTH_IT:
        return 0, 0
    embeddings = [one["embedding"] for one in store.get(Embedding(contender), trial.queries)]
    after = is_listed(replace(trial.queries, embeddings=np.array(embeddings)), True)
    return int((after & ~before).sum()), int((before & ~after).sum())
