"""The one pipeline, from photos to ranked candidates."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.data.loading import Data
from wildmatch.data.photos import Photos, animals, encounter_codes, select
from wildmatch.errors import InputError
from wildmatch.matching.describing import Describer
from wildmatch.matching.groups import named_groups
from wildmatch.matching.inputs import gallery_and_queries, note_unmatched_sides
from wildmatch.matching.ranking import Ranker
from wildmatch.matching.result import ROW_COLUMNS, MatchResult, Ranking
from wildmatch.matching.settings import Settings
from wildmatch.matching.shortlist import Exclusion
from wildmatch.messages import Stopwatch, counted, examples, log

MAX_PAIRS = 200_000_000


def match(data: Data, query: Data | None = None, **options: Any) -> MatchResult:
    """Rank gallery photos for each query.

    `data` holds both, or is all gallery if `query` is given. The options are those of the command:
    k, preset, backbone, mask, tuned, top, leave_one_out, strict, backend, device, threads, seed.
    """
    settings = Settings.of(options)
    gallery, queries = gallery_and_queries(data, query, settings.leave_one_out)
    pipeline = Pipeline(gallery, queries, settings, [settings.preset], [settings.k])
    return pipeline.run(settings.preset)[0]


class Pipeline:
    """Describes the photos once, for any of these presets at these values of k."""

    def __init__(
        self,
        gallery: Photos,
        queries: Photos,
        settings: Settings,
        presets: Sequence[str],
        budgets: Sequence[int | str],
    ) -> None:
        self._settings, self._queries = settings, queries
        _require_bearable(len(self._queries), max(_capped(budgets, len(gallery))))
        note_unmatched_sides(gallery, self._queries)
        encounters = encounter_codes(gallery) if settings.leave_one_out else None
        self._describer = describer = Describer(settings)
        extractors = describer.extractors
        if set(presets) == {"global"} and describer.backbone != "vlad":
            extractors = []

        extraction = describer.describe(animals(gallery) + animals(self._queries), extractors)
        self._computed = extraction.computed
        both = pd.concat([gallery.table[ROW_COLUMNS], self._queries.table[ROW_COLUMNS]])
        self._skipped = _skipped_table(both, extraction.skipped)
        readable, described = np.array(extraction.readable, int), extraction.described()
        in_gallery = readable < len(gallery)
        if not in_gallery.any():
            raise _none_readable("gallery photo", gallery, self._skipped.iloc[0])
        if in_gallery.all():
            raise _none_readable("query", self._queries, self._skipped.iloc[-1])
        if len(self._skipped):
            log.warning(
                f"Skipped {counted(len(self._skipped), 'photo')} that cannot be read: "
                f"{examples(self._skipped['path'] + ' (' + self._skipped['reason'] + ')')}"
            )

        self._gallery = select(gallery, readable[in_gallery])
        self._gallery_features = described.take(np.flatnonzero(in_gallery))
        self._query_rows = readable[~in_gallery] - len(gallery)
        self._query_features = described.take(np.flatnonzero(~in_gallery))
        self._budgets = _capped(budgets, len(self._gallery))
        if any(k != "all" and int(k) > len(self._gallery) for k in budgets):
            log.info(f"k is capped at the whole gallery: {counted(len(self._gallery), 'photo')}.")
        self._exclusion = None
        if encounters is not None:
            self._exclusion = self._own_encounter(encounters)
        else:
            self._warn_of_shared_photos()

    def _own_encounter(self, encounters: np.ndarray) -> Exclusion:
        """Bars a photo's own encounter, and copies of its file."""
        content = np.full(len(encounters), -1)
        content[self._query_rows] = self._query_features.content
        labels = np.stack([encounters, content], axis=1)
        return Exclusion(labels, labels[self._query_rows])

    def _warn_of_shared_photos(self) -> None:
        shared = np.isin(self._query_features.content, self._gallery_features.content)
        if shared.any():
            paths = self._queries.table["path"].iloc[self._query_rows[shared]]
            log.warning(
                f"The gallery holds the same photo as {counted(len(paths), 'query', 'queries')}, "
                f"which inflates accuracy: {examples(paths)}"
            )

    def run(self, preset: str) -> list[MatchResult]:
        """One result per distinct k, ascending. Each pair is scored once."""
        preset = "fast" if preset == "auto" else preset
        stopwatch = Stopwatch(dict(self._describer.stopwatch.seconds))
        ranker = Ranker(
            self._gallery_features,
            named_groups(self._gallery),
            self._describer.backend,
            self._settings.seed,
            stopwatch,
        )
        barred = self._exclusion
        if barred:
            barred = replace(barred, queries=barred.queries[self._query_rows])
        if preset == "global":
            rankings = ranker.by_backbone(self._query_features, self._budgets, barred)
        else:
            rankings = ranker.fast(
                self._query_features, self._budgets, self._describer.weights, barred
            )
        return [
            MatchResult(
                self._queries.to_frame()[ROW_COLUMNS],
                self._gallery.to_frame()[ROW_COLUMNS],
                self._skipped,
                self._record(preset, k, stopwatch),
                self._with_skipped_queries(ranking),
                self._exclusion,
            )
            for k, ranking in zip(self._budgets, rankings, strict=True)
        ]

    def _with_skipped_queries(self, ranking: Ranking) -> Ranking:
        def spread(rows: np.ndarray, fill: int = 0) -> np.ndarray:
            whole = np.full((len(self._queries), rows.shape[1]), fill, rows.dtype)
            whole[self._query_rows] = rows
            return whole

        branches = {name: spread(scores) for name, scores in ranking.branches.items()}
        return Ranking(spread(ranking.candidates, -1), spread(ranking.score), branches)

    def _record(self, preset: str, k: int, stopwatch: Stopwatch) -> dict[str, Any]:
        settings = self._settings
        return {
            "command": "match",
            "version": version("wildmatch"),
            "settings": {
                **asdict(settings),
                **self._describer.resolved(),
                "preset": preset,
                "k": k,
                "top": int(settings.top),
                "seed": int(settings.seed),
                "tuned": settings.tuned and str(settings.tuned),
            },
            "instruction_set": self._describer.backend.instruction_set,
            "models": self._describer.model_hashes(),
            "roots": {"gallery": str(self._gallery.root), "query": str(self._queries.root)},
            "extracted": self._computed,
            "seconds": {name: round(seconds, 3) for name, seconds in stopwatch.seconds.items()},
        }


def _capped(budgets: Sequence[int | str], gallery_size: int) -> list[int]:
    return sorted({gallery_size if k == "all" else min(int(k), gallery_size) for k in budgets})


def _require_bearable(queries: int, k: int) -> None:
    if queries * k > MAX_PAIRS:
        raise InputError(
            f"{queries:,} queries with {k:,} candidates each is over the limit of {MAX_PAIRS:,} "
            "pairs. Lower --k, or match the queries in parts."
        )


def _skipped_table(rows: pd.DataFrame, reasons: dict[int, str]) -> pd.DataFrame:
    order = sorted(reasons)
    table = rows.iloc[order].assign(reason=np.array([reasons[row] for row in order], object))
    return table[["path", "reason", "id"]].drop_duplicates().reset_index(drop=True)


def _none_readable(side: str, photos: Photos, example: pd.Series) -> InputError:
    return InputError(
        f"{photos.source}: no {side} can be read ({example['path']}: {example['reason']}). "
        f"Paths start from {photos.root}; --root changes that."
    )
