"""`wildmatch.identify`: who is known, who is new, and who cannot be told."""

from dataclasses import asdict, replace
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.distributed import spreading
from wildmatch.errors import InputError
from wildmatch.io.loading import Data
from wildmatch.io.photos import Photos, codes, column, flanks, select
from wildmatch.messages import counted, log
from wildmatch.models.backbone_names import open_backbone
from wildmatch.models.tuned import BACKBONE, read_models
from wildmatch.openset.answers import AnswerTables, read_answers
from wildmatch.openset.conclusions import LEVELS, Case
from wildmatch.openset.evidence import Evidence, Places, flank_codes, read_places
from wildmatch.openset.fit_odds import USUAL_RATE, cautions, choose_model, odds_of_an_encounter
from wildmatch.openset.identify_result import IdentifyResult, with_candidates
from wildmatch.openset.inquiry import Part, inquire
from wildmatch.openset.paper.clustering import decide
from wildmatch.openset.paper.thresholds import Config, SpeciesConfig, read_config
from wildmatch.openset.similarities import LEAST_INDIVIDUALS, Batch, Scored, score_batch
from wildmatch.openset.species import Species, divide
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
from wildmatch.search.options import Options
from wildmatch.search.ranker import Ranker
from wildmatch.search.setup import Setup


class _Run(NamedTuple):
    """Of one species. It has only `skipped` if none of its queries can be read."""

    skipped: pd.DataFrame
    part: Part | None = None
    by_config: pd.DataFrame | None = None  # The paper's answers.
    ranking: Ranking | None = None  # Of its queries, among the whole gallery.
    record: Any = None
    details: Any = None


def identify(
    data: Data,
    query: Data | None = None,
    *,
    config: str | PathLike[str] | None = None,
    false_match_rate: float = USUAL_RATE,
    answers: AnswerTables = None,
    stations: str | PathLike[str] | pd.DataFrame | None = None,
    max_speed: str | None = None,
    scheduler: Any = None,
    **options: Any,
) -> IdentifyResult:
    """Name each query as a known individual, or as a new one that it shares with its like.

    The options are those of `match`. With no `config`, the gallery shows how strong a match must
    be. `answers` are a person's to the `questions` of an earlier result. With `stations`, nearby
    animals are likelier, and none travels faster than `max_speed`.
    """
    settings = Options.of(options)
    if not isinstance(false_match_rate, Real) or not 0 < false_match_rate < 1:
        raise InputError(f"--false-match-rate must lie between 0 and 1, not {false_match_rate!r}.")
    if settings.leave_one_out or settings.candidates is not None:
        raise InputError("identify takes neither --leave-one-out nor --candidates. Use match.")
    given = None if config is None else read_config(config)
    gallery, queries = gallery_and_queries(data, query, settings, needs_gallery=False)
    require_bearable(len(queries), capped([settings.k], len(gallery) + len(queries))[0])
    if settings.by == "encounter":
        query_encounters(queries)  # Stops before the long work if there are none.
    said = read_answers(answers, queries, gallery)
    places = read_places(stations, max_speed, queries, gallery)
    if given and (len(said) or places):
        log.warning(
            "The paper's thresholds cannot take --answers or --stations, so --config only "
            "chooses the preset and the backbone here."
        )

    species = divide(gallery, queries)
    how = settings, given, false_match_rate, places, bool(len(said)), len(species) == 1
    with spreading(scheduler, settings.backend, settings.threads):
        runs = [_identify_one(one, gallery, queries, *how) for one in species]
    skipped = pd.concat([run.skipped for run in runs]).drop_duplicates()
    for side, photos in (("gallery photo", gallery), ("query", queries)):
        lost = skipped.merge(photos.table[["path", "id"]])
        if 0 < len(photos) == len(lost):  # Its root is probably wrong.
            raise none_readable(side, photos, lost.iloc[0])
    runs, parts = [run for run in runs if run.part], [run.part for run in runs if run.part]
    record = runs[0].record | {
        "species": {part.name: run.details for part, run in zip(parts, runs, strict=True)},
        TRAINED_ON: [row for run in runs for row in run.record[TRAINED_ON]],
        **{key: _summed([run.record[key] for run in runs]) for key in ("seconds", "extracted")},
    }
    record["settings"] |= {
        "config": given and given.source,
        "false_match_rate": false_match_rate,
        "max_speed": max_speed,
    }
    record["positions"] = places and places.stations
    zeros = np.zeros((len(queries), 1), np.float32)
    rankings = [
        (part.rows[: part.case.evidence.queries], run.ranking)
        for part, run in zip(parts, runs, strict=True)
        if run.ranking
    ]
    ranking = (
        Ranking.joined(rankings, len(queries))
        if rankings
        else Ranking(zeros.astype(np.int32) - 1, zeros, {}, zeros)
    )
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
    decided = {
        part: with_candidates(run.by_config, matches)
        for part, run in zip(parts, runs, strict=True)
        if run.by_config is not None
    }
    found = inquire(parts, queries, gallery, said, np.zeros(0, int), decided)
    return IdentifyResult._of(found, matches, parts)


def _identify_one(
    species: Species,
    gallery: Photos,
    queries: Photos,
    settings: Options,
    config: Config | None,
    rate: float,
    places: Places | None,
    has_answers: bool,
    is_alone: bool,
) -> _Run:
    """Beside other species, a side with no readable photo does not stop the run."""
    first_known = len(queries)
    gallery, queries = select(gallery, species.gallery), select(queries, species.queries)
    if species.name:
        log.info(f"{species.name}: {counted(len(queries), 'query', 'queries')}.")
    if not len(gallery):
        log.info("There is no gallery for these photos, so every individual is new.")
    note_unmatched_sides(gallery, queries)
    given = config and config.for_species(species.name)
    if config and not given:
        log.warning(f"{config.source} has nothing for {species.name!r}, so its own are chosen.")
    settings = _as_presumed(settings, given) if given else settings
    given = None if has_answers or places else given

    index = Index._of(gallery, Setup.of(settings))
    index._needs_readable_photos = is_alone
    asked, ranker = index._describe(queries, "query"), index._ranker
    if not len(asked):
        return _Run(index._skipped(queries, asked))
    index._warn_of_shared_photos(queries, asked)
    k, who = capped([settings.k], max(len(gallery), len(queries)))[0], ranker.labels.individuals
    is_large = len(set(ranker.labels.confirmed) - {-1}) >= LEAST_INDIVIDUALS
    fit = ranker.fit(min(k, len(who))) if is_large else None
    pools = np.arange(len(asked))
    if settings.by == "encounter":
        pools = codes(query_encounters(queries, strict=False).iloc[asked.rows])
    frames = codes(queries.table["path"].iloc[asked.rows])
    scored = score_batch(ranker, fit, Batch(ranker.as_queries(asked), frames, pools), k)

    sides = select(queries, asked.rows), select(gallery, ranker.gallery.rows)
    model, basis = choose_model(ranker, None if given else fit, k, flank_codes(flanks(sides[1])))
    model = replace(model, encounter=odds_of_an_encounter(sides[1], ranker.labels.confirmed))
    known = ranker.gallery.rows[who >= 0]
    rows = np.append(species.queries[asked.rows], first_known + species.gallery[known])
    evidence = _evidence(ranker, scored, *sides, np.isfinite(model.encounter))
    evidence = evidence.with_caution(*cautions(scored, rate, basis))
    if places:
        evidence = evidence.with_places(places.take(rows))
    names = gallery.table[["identity"]].assign(species=species.gallery_names).iloc[known]
    names = names.groupby(evidence.individuals).max()
    part = Part(species.name, Case(evidence, model, settings.seed), rows, names)
    by_config, thresholds = None, LEVELS
    if given:
        found = replace(
            scored.similarities, individuals=pd.factorize(pd.Series(who).where(who >= 0))[0]
        )
        with ranker.store.stopwatch.stage("clustering"):
            decided = decide(found, given.thresholds, ranker.store.backend, settings.seed)
        by_config, thresholds, basis = part.table(decided), asdict(given.thresholds), "config"

    ranking, fit = scored.ranking, scored.fit
    if ranking:
        fit.note()
        rows = np.append(species.gallery[ranker.gallery.rows], -1).astype(np.int32)
        stated = fit.as_stated(ranking).probability
        ranking = Ranking(rows[ranking.candidates], ranking.score, {}, stated)
    record = index._record("identify", queries, fit)
    record[TRAINED_ON] = species.queries[index._not_to_judge(asked)].tolist()
    used = {name: record["settings"][name] for name in ("preset", "backbone", "enhance")}
    if given and used != given.presumes:
        log.warning(
            f"The thresholds presume {_listed(given.presumes)}, and this run has {_listed(used)}. "
            "They may not fit. Leave out --config to have thresholds chosen for these photos."
        )
    details = {**used, "thresholds": thresholds, "chosen_by": basis, "model": model.to_json()}
    details["fit"] = fit.summary() if ranking else None
    return _Run(index._skipped(queries, asked), part, by_config, ranking, record, details)


def _evidence(
    ranker: Ranker, scored: Scored, queries: Photos, gallery: Photos, trusts_encounters: bool
) -> Evidence:
    """Both tables hold the photos that could be read."""
    who, count = ranker.labels.individuals, len(queries)
    known = np.flatnonzero(who >= 0)
    place = np.concatenate([np.full(len(who), -1), np.arange(count), [-1]])
    place[known] = count + np.arange(len(known))
    bursts = ranker.embedder.groups.burst[known] if len(known) else known
    evidence = Evidence.of(
        scored.similarities.nodes,
        pd.factorize(who[known])[0],
        np.append(scored.bursts + 1, count + 1 + bursts),
        flank_codes(pd.concat([flanks(queries), flanks(gallery).iloc[known]])),
        place[scored.candidates],
        scored.strengths,
    )
    encounters = codes(column(queries, "encounter")) if trusts_encounters else np.arange(count)
    return evidence.with_frames(scored.similarities.frames, encounters)


def _as_presumed(settings: Options, config: SpeciesConfig) -> Options:
    """The config fills in what the user left open, unless its backbone cannot be had."""
    presumes = dict(config.presumes)
    try:
        is_tuned = BACKBONE in read_models(settings.tuned_folders)
        if isinstance(settings.backbone, str) and settings.backbone == "auto" and not is_tuned:
            if presumes["backbone"] != "vlad":
                open_backbone(presumes["backbone"], settings.device)
        else:
            del presumes["backbone"]
    except InputError:
        del presumes["backbone"], presumes["preset"]
    left_open = (name for name in presumes if getattr(settings, name) in ("auto", None))
    return replace(settings, **{name: presumes[name] for name in left_open})


def _listed(options: dict[str, Any]) -> str:
    return " ".join(f"--{name} {value}" for name, value in options.items() if value)


def _summed(counts: list[dict[str, Any]]) -> dict[str, Any]:
    names = dict.fromkeys(name for one in counts for name in one)
    return {name: round(sum(one.get(name, 0) for one in counts), 3) for name in names}
