"""One search of an index, from a table of queries to a `MatchResult` for each k."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wildmatch.features.sets import FeatureSet
from wildmatch.io.photos import Photos, animals, codes, encounter_codes
from wildmatch.messages import counted, log
from wildmatch.options import Options
from wildmatch.runs.match_result import ROW_COLUMNS, TRAINED_ON, MatchResult
from wildmatch.runs.place_bias import STATIONS, check_stations
from wildmatch.runs.ranking import Exclusion, Ranking, query_encounters
from wildmatch.search.calibration import Fit
from wildmatch.search.fitting import focused
from wildmatch.search.inputs import (
    capped,
    given_candidates,
    note_unmatched_sides,
    readable_candidates,
    require_bearable,
)
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.together import (
    index_of_queries,
    neighbours_of,
    ranked_together,
    with_neighbours,
)

if TYPE_CHECKING:
    from wildmatch.search.index import Index

_FOLDS = 4

Fold = tuple[np.ndarray, "Index", FeatureSet]  # Rows of the queries, who ranks them, and those.


class Search:
    """Making one checks the input, so that a mistake is refused before any model is loaded."""

    def __init__(
        self, gallery: Photos, queries: Photos, options: Options, budgets: Sequence[int | str]
    ) -> None:
        """`budgets` are the values of k."""
        self._queries, self._options, self._budgets = queries, options, budgets
        self._rows, self._given = queries.to_frame()[ROW_COLUMNS], None
        if options.candidates is not None:
            self._given = given_candidates(options.candidates, gallery, queries)
            self._budgets = capped(budgets if len(budgets) > 1 else ["all"], self._given.shape[1])
        require_bearable(len(queries), max(capped(self._budgets, len(gallery))))
        note_unmatched_sides(gallery, queries)
        if options.by == "encounter":
            self._rows["encounter"] = query_encounters(queries).to_numpy()
        self._encounters = encounter_codes(gallery) if options.leave_one_out else None
        if options.together and options.leave_one_out:
            log.info(
                "--together changes nothing here, since every query is in the gallery already."
            )
        animals(queries)  # It refuses a bad box.

    def run(self, index: "Index", calibrate: bool = True) -> list[MatchResult]:
        """One result per distinct k, ascending."""
        queries, size, barred = self._queries, len(index.features), None
        folds: Iterable[Fold]
        if self._encounters is None:
            index.warn_of_shared_photos(queries, asked := index.describe(queries))
            folds = [(np.arange(len(asked)), index, index.as_queries(asked))]
        else:
            asked, content, folds = index.features, np.full(len(queries), -1), folds_of(index)
            content[asked.rows] = asked.content
            labels = np.stack([self._encounters, content], axis=1)
            barred = Exclusion(labels, labels[asked.rows])
        if any(k != "all" and int(k) > size for k in self._budgets):
            log.info(f"k is capped at the whole gallery: {counted(size, 'photo')}.")
        widths = capped(self._budgets, size)

        parts = []
        for rows, own, photos in folds:
            lists = self._shortlists(own, photos, max(widths), barred, len(index))
            parts.append((asked.rows[rows], self._ranked(own, photos, lists, widths, calibrate)))
        rankings = {
            k: Ranking.joined([(rows, found[k][0]) for rows, found in parts], len(queries))
            for k in widths
        }
        stations = check_stations(rankings[widths[-1]].candidates, queries, index.readable, barred)
        notes = {TRAINED_ON: index.trained_on(queries, asked), STATIONS: stations}
        hashes = {"gallery": index.file_hashes, "query": [""] * len(queries)}
        for row, one in zip(asked.rows, asked.subjects, strict=True):
            hashes["query"][row] = one.hashes[0]

        results = []
        settings = self._options.values(["top", "by", "candidates", "leave_one_out", "together"])
        for k, ranking in rankings.items():
            # Of several folds, the record names the fit that used the most stages.
            fits = (found[k][1] for _, found in parts)
            fit = max(fits, key=lambda one: len(one.weights) if one else 0)
            if calibrate and fit:
                fit.note()
            record = index.record("match", queries, fit, k=k, **settings)
            results.append(
                MatchResult(
                    self._rows,
                    index.readable_rows.copy(deep=False),
                    index.skipped(queries, asked),
                    record | {"fit": fit and fit.summary()} | notes,
                    ranking,
                    barred,
                    {"gallery": index.readable, "query": queries},
                    hashes,
                )
            )
        return results

    def _shortlists(
        self, index: "Index", photos: FeatureSet, k: int, barred: Exclusion | None, rows: int
    ) -> Shortlists:
        """`rows` counts the gallery's, readable or not."""
        barred = barred and replace(barred, queries=barred.queries[photos.rows])
        if self._given is None:
            return index.shortlists(photos, k, barred)
        chosen = readable_candidates(self._given[photos.rows], index.features.rows, rows, barred)
        return index.given_lists(photos, chosen[:, :k])

    def _ranked(
        self,
        index: "Index",
        queries: FeatureSet,
        lists: Shortlists,
        widths: list[int],
        calibrate: bool,
    ) -> dict[int, tuple[Ranking, Fit | None]]:
        """By k."""
        is_together = self._options.together and self._encounters is None and len(queries) > 1
        needs_fit = calibrate or is_together or index.needs_a_fit
        fits, found = {k: index.fit(k) if needs_fit else None for k in widths}, {}
        for (k, fit), alone in zip(fits.items(), index.rank(queries, lists, fits), strict=True):
            stated = index.with_probability(alone, lists, fit if calibrate else None)
            if is_together and fit and fit.calibration:
                stated = self._together(index, queries, lists.first(k), alone, fit)
            found[k] = (fit.as_stated(stated) if fit else stated), fit
        return found

    def _together(
        self, index: "Index", queries: FeatureSet, lists: Shortlists, alone: Ranking, fit: Fit
    ) -> Ranking:
        rows = self._rows.iloc[queries.rows]
        peers, pools = index_of_queries(index, queries), codes(rows.get("encounter", rows["id"]))
        k = capped([self._options.k], len(queries))[0]
        near = neighbours_of(peers, queries, codes(rows["path"]), k)
        joined = with_neighbours(lists, near)
        (both,) = index.rank(queries, joined, {joined.width: fit})
        return ranked_together(index, fit, alone, both, joined, pools)[0]


def folds_of(index: "Index") -> Iterator[Fold]:
    """The gallery as its own queries.

    The focus, the part, the weights and the calibration that rank a photo are fitted without its
    individual's name. The backbone, and whether to turn, are chosen once for the whole gallery.
    """
    store, labels, folds = index.store, index.labels, index.labels.individuals % _FOLDS
    plain = store.focused(index.features, None)
    for fold in np.unique(folds):
        others = replace(labels, certain=labels.certain & (folds != fold))
        features = focused(store, plain, others, index.plan.seed)
        own, rows = index.over(features, others, temporary=False), np.flatnonzero(folds == fold)
        yield rows, own, own.as_queries(features.take(rows))
