"""Ranking queries by a fit that they had no part in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from wildmatch.features.sets import FeatureSet
from wildmatch.runs.ranking import Ranking
from wildmatch.search.calibration import Fit
from wildmatch.search.focusing import focused
from wildmatch.search.ranker import Ranker
from wildmatch.search.shortlist import Shortlists

_FOLDS = 4

Fold = tuple[np.ndarray, Ranker, FeatureSet]  # Rows of the queries, who ranks them, and those.


def one_fold(ranker: Ranker, queries: FeatureSet) -> Iterator[Fold]:
    yield np.arange(len(queries)), ranker, ranker.as_queries(queries)


def folds_of(ranker: Ranker) -> Iterator[Fold]:
    """The gallery as its own queries. Nothing that ranks a photo is fitted on its name."""
    store, labels, folds = ranker.store, ranker.labels, ranker.labels.individuals % _FOLDS
    plain = store.focused(ranker.gallery, None)
    for fold in np.unique(folds):
        others = replace(labels, certain=labels.certain & (folds != fold))
        gallery = focused(store, plain, others, ranker.cascade.options.seed)
        own, rows = ranker.fitted_anew(gallery, others), np.flatnonzero(folds == fold)
        yield rows, own, own.as_queries(gallery.take(rows))


def fitted_rankings(
    folds: Iterable[Fold],
    shortlists: Callable[[Ranker, FeatureSet], Shortlists],
    widths: list[int],
    calibrate: bool,
) -> list[tuple[Ranking, Fit | None]]:
    """Per k."""
    parts: list[tuple[np.ndarray, list[Ranking], dict[int, Fit | None]]] = []
    for rows, ranker, queries in folds:
        lists, needs_a_fit = shortlists(ranker, queries), calibrate or ranker.needs_a_fit
        fits = {k: ranker.fit(k) if needs_a_fit else None for k in widths}
        rankings = ranker.rank(queries, lists, fits)
        for place, fit in enumerate(fits.values()):
            if calibrate and fit:
                judged = ranker.with_probability(rankings[place], lists, fit)
                rankings[place] = fit.as_stated(judged)
        parts.append((rows, rankings, fits))
    found, count = [], sum(len(rows) for rows, _, _ in parts)
    for place, k in enumerate(widths):
        fit = max((fits[k] for *_, fits in parts), key=lambda one: len(one.weights) if one else 0)
        found.append((Ranking.joined([(rows, own[place]) for rows, own, _ in parts], count), fit))
        if calibrate and fit:
            fit.note()
    return found
