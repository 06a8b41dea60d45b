"""`wildmatch.tune`: a search over the paper's thresholds, on an open-set split of the gallery."""

from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.errors import InputError, require_extra, require_whole_number
from wildmatch.io.loading import Data, as_photos
from wildmatch.io.photos import Photos, select, sides, with_embeddings
from wildmatch.messages import progress
from wildmatch.openset.accuracy import open_set_metrics
from wildmatch.openset.gallery_split import held_out, seen_twice, sightings
from wildmatch.openset.method import KNOWN
from wildmatch.openset.paper.paper_method import cluster, cluster_and_attach
from wildmatch.openset.paper.thresholds import SpeciesConfig, Thresholds, presumed_by, write_config
from wildmatch.openset.similarities import (
    LEAST_INDIVIDUALS,
    Batch,
    ScoredBatch,
    Similarities,
    score_batch,
)
from wildmatch.openset.species import split_by_species
from wildmatch.ops.backends import Backend
from wildmatch.options import Options
from wildmatch.search.calibration import Fit, standardised_score_for
from wildmatch.search.index import Index
from wildmatch.search.inputs import capped
from wildmatch.search.planning import choose_plan, read_options
from wildmatch.storage import check_output

LEAST_SEEN_TWICE = LEAST_INDIVIDUALS
_PHOTOS_PER_INDIVIDUAL = 20

_QUERIES = 1500
_FALSE_MATCH_RATE, _QUORUM = 0.05, 0.7
_LINKS_PER_MATCH = 2  # A wrong link is often outvoted, so links may be wrong this much more often.
_WHOLE = {
    "k1": (0, 40),
    "k2": (1, 8),
    "knn": (0, 50),
    "k_core": (0, 3),
    "iterations": (5, 30),
    "r": (1, 5),
}
_REAL = {"lam": (0, 1), "tau": (0, 1), "attach": (0, 1), "margin": (0, 0.5)}


@dataclass(frozen=True)
class ValidationSplit:
    scored: ScoredBatch
    truth: np.ndarray  # Per query, as the gallery's individuals.
    backend: Backend
    seed: int

    @property
    def similarities(self) -> Similarities:
        return self.scored.similarities

    def of_photos(self, chosen: np.ndarray) -> "ValidationSplit":
        scored = replace(
            self.scored, similarities=self.similarities.of_photos(chosen), ranking=None
        )
        return replace(self, scored=scored, truth=self.truth[chosen])

    def metrics(self, thresholds: Thresholds) -> dict[str, Any]:
        found = cluster_and_attach(self.similarities, thresholds, self.backend, self.seed)
        is_known = np.isin(self.truth, self.similarities.individuals)
        is_named = found.status == KNOWN
        is_right = np.where(is_known, is_named & (found.label == self.truth), ~is_named)
        return open_set_metrics(self.truth, found.clusters, is_known, is_right)


def validation_split(index: Index, fit: Fit, k: int, most_queries: int) -> ValidationSplit | None:
    """None if too few individuals were seen twice. It keeps the whole gallery's calibration."""
    labels, seed = index.labels, index.plan.seed
    if seen_twice(photos := sightings(index)) < LEAST_SEEN_TWICE:
        return None
    photos = held_out(photos, np.random.default_rng([seed, 4]))
    asked = photos[photos["is_held"] & photos["unseen"]]
    asked = (
        asked.sort_values(["turn", "draw"], kind="stable")
        .groupby("turn")
        .head(_PHOTOS_PER_INDIVIDUAL)
    )
    asked = asked[asked["turn"].isin(asked["turn"][:most_queries])]
    gone = photos["is_held"] & photos["individual"].isin(asked["individual"])
    kept = np.flatnonzero(labels.individuals == labels.confirmed)  # A guess is no truth.
    rows, smaller = np.sort(asked.index), index.take(np.setdiff1d(kept, photos.index[gone]))

    each = np.arange(len(rows))
    scored = score_batch(
        smaller, fit, Batch(index.as_queries(index.features.take(rows)), each, each), k
    )
    return ValidationSplit(scored, labels.individuals[rows], index.store.backend, seed)


_REAL |= {"join": (0, 1), "quorum": (0, 1)}


def tune(
    data: Data,
    out: str | PathLike[str] = "config.json",
    *,
    trials: int = 200,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write a file for `identify(config=out)`, and return what it holds. Queries are never read."""
    settings, out = read_options(options), Path(out)
    require_whole_number("trials", trials, 1)
    check_output(out, b'"identify settings"', force)
    require_extra("optuna", "tune", "tune")
    gallery = sides(with_embeddings([as_photos(data)], settings.backbone)[0])[0]
    nobody, configs, reports = select(gallery, np.zeros(0, int)), {}, {}
    for species in split_by_species(gallery, nobody):
        if found := _tune_species(select(gallery, species.gallery), settings, trials):
            configs[species.name], reports[species.name] = found
    if not configs:
        raise InputError(
            f"{gallery.source}: tuning needs {LEAST_SEEN_TWICE} gallery individuals of a species "
            "that were each seen twice. With fewer, run `wildmatch identify` without --config."
        )
    return write_config(out, configs, reports)


def _tune_species(
    gallery: Photos, settings: Options, trials: int
) -> tuple[SpeciesConfig, dict[str, Any]] | None:
    index = Index.of(gallery, choose_plan(settings))
    fit = index.fit(k := capped([settings.k], len(index.features))[0])
    used = presumed_by(index.record("tune", gallery, fit))
    if not (split := validation_split(index, fit, k, _QUERIES)):
        return None
    # Every third of the known individuals, and of the new ones, is kept for the report.
    everyone = np.random.default_rng(settings.seed).permutation(np.unique(split.truth))
    everyone = everyone[
        np.argsort(np.isin(everyone, split.similarities.individuals), kind="stable")
    ]
    kept = np.isin(split.truth, everyone[::3])
    start = _starting_thresholds(split)
    best, unseen = _search(split.of_photos(~kept), start, trials), split.of_photos(kept)
    report = {"individuals": len(everyone[::3]), "queries": int(kept.sum())}
    return (
        SpeciesConfig(best, used),
        {**report, "before": unseen.metrics(start), "after": unseen.metrics(best)},
    )


def _starting_thresholds(split: ValidationSplit) -> Thresholds:
    """With these, about `_FALSE_MATCH_RATE` of the new individuals get a known one's name."""
    calibration, caution, rate = split.scored.calibration, split.scored.caution, _FALSE_MATCH_RATE
    link = standardised_score_for(_LINKS_PER_MATCH * rate) + caution / 2
    linked = Thresholds(tau=calibration.at(link))
    clusters = cluster(split.similarities.queries, linked, split.backend, 0)[1]
    # Each photo of a cluster may cast a false vote, though the quorum stops some of those.
    size = len(clusters) / len(np.unique(clusters)) if len(clusters) else 1
    attach = calibration.at(standardised_score_for(rate / size**0.5) + caution)
    # A sure match then fails the margin only if a second individual passes `attach` too.
    margin = min(linked.margin, max(calibration.chances[-1] - attach, 0) / 2)
    return replace(linked, attach=attach, margin=margin, quorum=_QUORUM)


def _search(split: ValidationSplit, start: Thresholds, trials: int) -> Thresholds:
    import optuna

    def merit(trial: Any) -> float:
        values = {name: trial.suggest_int(name, *span) for name, span in _WHOLE.items()}
        values |= {name: trial.suggest_float(name, *span) for name, span in _REAL.items()}
        metrics = split.metrics(Thresholds(**values))
        advance(1)
        # The paper's measure is blind to names, so a cluster under a wrong one would cost nothing.
        return (
            0.6 * metrics["ari"] + 0.4 * metrics["v_measure"] + (metrics["geometric_mean"] or 0) / 2
        )

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=split.seed % 2**32)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(asdict(start))
    with progress("Trying thresholds", trials) as advance:
        study.optimize(merit, trials)
    return Thresholds(**study.best_params)
