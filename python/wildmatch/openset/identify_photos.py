"""`wildmatch.identify`: who is known, who is new, and who cannot be told."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.distributed import spreading
from wildmatch.errors import InputError
from wildmatch.features.sets import FeatureSet
from wildmatch.io.loading import Data
from wildmatch.io.photos import Photos, select
from wildmatch.messages import Stopwatch, counted, log
from wildmatch.openset.answers import AnswerTables, read_answers
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.link_fitting import fit_link_method
from wildmatch.openset.method import Method
from wildmatch.openset.paper.paper_method import PaperMethod
from wildmatch.openset.paper.thresholds import (
    PRESUMED,
    Config,
    Thresholds,
    presumed_by,
    read_config,
)
from wildmatch.openset.places import Places, read_places
from wildmatch.openset.result_tables import SpeciesRun
from wildmatch.openset.similarities import ScoredBatch, score_queries
from wildmatch.openset.species import Species, split_by_species
from wildmatch.options import IDENTIFY, Options, option_names
from wildmatch.runs.match_result import ROW_COLUMNS, TRAINED_ON, MatchResult
from wildmatch.runs.place_bias import STATIONS, check_stations
from wildmatch.runs.ranking import Ranking, query_encounters
from wildmatch.search.index import Index
from wildmatch.search.inputs import (
    capped,
    gallery_and_queries,
    none_readable,
    note_unmatched_sides,
    require_bearable,
)
from wildmatch.search.planning import choose_plan, read_options


@dataclass(frozen=True)
class _Request:
    """What `identify` was asked, for all species."""

    gallery: Photos
    queries: Photos
    settings: Options
    config: Config | None
    may_use_paper: bool  # Otherwise a config only fills in the settings.
    places: Places | None
    has_one_species: bool


class _FittedSpecies(NamedTuple):
    run: SpeciesRun[Method]
    query_rows: np.ndarray  # Those that could be read.
    ranking: Ranking | None  # Of those, among the whole gallery.
    record: dict[str, Any]


def identify(
    data: Data,
    query: Data | None = None,
    *,
    config: str | PathLike[str] | None = None,
    answers: AnswerTables = None,
    stations: str | PathLike[str] | pd.DataFrame | None = None,
    scheduler: Any = None,
    **options: Any,
) -> IdentifyResult:
    """Name each query as a known individual, or as a new one that it shares with its like.

    The options are those of `match`, with `false_match_rate` and `max_speed`. The gallery shows how
    strong a match must be. `answers` are a person's to the `questions` of an earlier result. With
    `stations`, nearby animals are likelier, and none travels faster than `max_speed`.

    With a `config`, the species that it covers get the open-set paper's method instead, unless
    there are `answers` or `stations`, which that method cannot take.
    """
    settings = read_options(options, option_names())
    if settings.leave_one_out or settings.candidates is not None:
        raise InputError("identify takes neither --leave-one-out nor --candidates. Use match.")
    given = None if config is None else read_config(config)
    gallery, queries = gallery_and_queries(data, query, settings, needs_gallery=False)
    require_bearable(len(queries), capped([settings.k], len(gallery) + len(queries))[0])
    if settings.by == "encounter":
        query_encounters(queries)  # Stops before the long work if there are none.
    answer_table = read_answers(answers, queries, gallery)
    places = read_places(stations, settings.max_speed, queries, gallery)
    may_use_paper = not (len(answer_table) or places)
    if given and not may_use_paper:
        log.warning(
            "The paper's method cannot take --answers or --stations, so this run uses wildmatch's "
            "own, and --config only chooses the preset and the backbone."
        )

    species = split_by_species(gallery, queries)
    request = _Request(
        gallery,
        queries,
        settings,
        given,
        may_use_paper,
        places,
        len(species) == 1,
    )
    with spreading(scheduler, settings.backend, settings.threads):
        outcomes = [_fit_species(one, request) for one in species]
    skipped = pd.concat([table for _, table in outcomes]).drop_duplicates()
    _require_readable_photos(skipped, gallery, queries)
    fitted = [one for one, _ in outcomes if one]

    ranking = _joined_ranking(fitted, len(queries))
    record = _joined_record([one.record for one in fitted])
    record["settings"] |= {"config": given and given.source}
    record["settings"] |= settings.recorded(option_names(IDENTIFY))
    record["positions"] = places and places.stations
    record[STATIONS] = check_stations(ranking.candidates, queries, gallery)
    matches = MatchResult(
        queries.to_frame()[ROW_COLUMNS],
        gallery.to_frame()[ROW_COLUMNS],
        skipped,
        record,
        ranking,
        None,
        {"gallery": gallery, "query": queries},
    )
    with (stopwatch := Stopwatch()).stage("clustering"):
        result = IdentifyResult.of([one.run for one in fitted], matches, answer_table)
    record["seconds"] |= stopwatch.rounded()
    return result


def _fit_species(species: Species, request: _Request) -> tuple[_FittedSpecies | None, pd.DataFrame]:
    """None if none of its queries can be read. The table has the photos that were skipped."""
    gallery = select(request.gallery, species.gallery)
    queries = select(request.queries, species.queries)
    if species.name:
        log.info(f"{species.name}: {counted(len(queries), 'query', 'queries')}.")
    if not len(gallery):
        log.info("There is no gallery for these photos, so every individual is new.")
    note_unmatched_sides(gallery, queries)
    config = request.config.for_species(species.name) if request.config else None
    if request.config and not config:
        log.warning(
            f"{request.config.source} has nothing for {species.name!r}, so wildmatch's own method "
            "is used for it."
        )
    settings = config.fill_in(request.settings) if config else request.settings
    paper = config if request.may_use_paper else None

    index = Index.of(gallery, choose_plan(settings), needs_photos=request.has_one_species)
    asked = index.describe(queries)
    skipped = index.skipped(queries, asked)
    if not len(asked):
        return None, skipped
    index.warn_of_shared_photos(queries, asked)
    scored = score_queries(index, asked, queries, settings)
    run = _with_method(species, request, index, asked, scored, paper.thresholds if paper else None)
    ranking = _ranking_in_whole_gallery(scored, species.gallery[index.features.rows])
    record = index.record("identify", queries, scored.fit)
    record[TRAINED_ON] = species.queries[index.trained_on(queries, asked)].tolist()

    used = {name: record["settings"][name] for name in PRESUMED}
    if paper:
        paper.warn_unless_presumed(presumed_by(record))
    fit = scored.fit.summary() if ranking else None
    record["species"] = {species.name: used | run.method.details() | {"fit": fit}}
    return _FittedSpecies(run, species.queries[asked.rows], ranking, record), skipped


def _with_method(
    species: Species,
    request: _Request,
    index: Index,
    asked: FeatureSet,
    scored: ScoredBatch,
    thresholds: Thresholds | None,
) -> SpeciesRun[Method]:
    """The paper's method if there are `thresholds`, and otherwise wildmatch's own."""
    who = index.labels.individuals
    queries = select(request.queries, query_rows := species.queries[asked.rows])
    gallery = select(request.gallery, gallery_rows := species.gallery[index.features.rows])
    rows = np.append(query_rows, len(request.queries) + gallery_rows[who >= 0])
    names = gallery.table[["identity"]].assign(species=species.gallery_names[index.features.rows])
    names = names[who >= 0].groupby(pd.factorize(who[who >= 0])[0]).max()

    method: Method
    if thresholds:
        method = PaperMethod(scored, thresholds, index.store.backend, request.settings.seed)
    else:
        places = request.places.take(rows) if request.places else None
        method = fit_link_method(index, scored, asked, queries, gallery, places)
    return SpeciesRun(species.name, method, rows, names)


def _ranking_in_whole_gallery(scored: ScoredBatch, gallery_rows: np.ndarray) -> Ranking | None:
    if scored.ranking is None:
        return None
    scored.fit.note()
    candidates = np.append(gallery_rows, -1).astype(np.int32)[scored.ranking.candidates]
    stated = scored.fit.as_stated(scored.ranking).probability
    return Ranking(candidates, scored.ranking.score, {}, stated, None, scored.ranking.through)


def _require_readable_photos(skipped: pd.DataFrame, gallery: Photos, queries: Photos) -> None:
    """One species may have none. If a whole side has none, its root is probably wrong."""
    for side, photos in (("gallery photo", gallery), ("query", queries)):
        lost = skipped.merge(photos.table[["path", "id"]])
        if 0 < len(photos) == len(lost):
            raise none_readable(side, photos, lost.iloc[0])


def _joined_ranking(fitted: list[_FittedSpecies], queries: int) -> Ranking:
    if rankings := [(one.query_rows, one.ranking) for one in fitted if one.ranking]:
        return Ranking.joined(rankings, queries)
    zeros = np.zeros((queries, 1), np.float32)
    return Ranking(zeros.astype(np.int32) - 1, zeros, {}, zeros)


def _joined_record(records: list[dict[str, Any]]) -> dict[str, Any]:
    def summed(key: str) -> dict[str, Any]:
        names = dict.fromkeys(name for one in records for name in one[key])
        return {name: round(sum(one[key].get(name, 0) for one in records), 3) for name in names}

    return records[0] | {
        "species": {name: details for one in records for name, details in one["species"].items()},
        TRAINED_ON: [row for one in records for row in one[TRAINED_ON]],
        "seconds": summed("seconds"),
        "extracted": summed("extracted"),
    }
