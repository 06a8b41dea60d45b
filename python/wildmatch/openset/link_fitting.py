"""Fitting the link method, by identifying parts of the gallery against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from wildmatch.features.sets import FeatureSet
from wildmatch.io.photos import Photos, codes, column, flanks
from wildmatch.openset.evidence import Evidence, flank_codes
from wildmatch.openset.gallery_split import held_out, seen_twice, sightings
from wildmatch.openset.lessons import lesson_of_names
from wildmatch.openset.link_method import LinkMethod
from wildmatch.openset.linking import link_unaided
from wildmatch.openset.odds import LinkModel
from wildmatch.openset.other_species import are_of_other_species, likeness_to_gallery
from wildmatch.openset.places import Places
from wildmatch.openset.similarities import ScoredBatch, standardised_scores
from wildmatch.runs.ranking import Exclusion
from wildmatch.search.calibration import Fit, standardised_score_for
from wildmatch.search.index import Index

_RATE = 0.05  # Of false matches, which the odds give when they are left as they are.
_MORE_AMONG_QUERIES = 1.45  # Times the caution, since their links rest on less than a name.
_LEAST_ENCOUNTERS, _MOST_TOGETHER = 20, 0.98

_PHOTOS, _PHOTOS_PER_INDIVIDUAL = 400, 24
_LEAST_SEEN_TWICE = 5
_DRAWS, _REPEATS = 6, 3  # Each photo is held out in about half of the draws.
_NEXT_SEASON = 0.7  # The correlation between the weights that fit a gallery and its next season.


def fit_link_method(
    index: Index,
    scored: ScoredBatch,
    asked: FeatureSet,
    queries: Photos,
    gallery: Photos,
    places: Places | None,
) -> LinkMethod:
    """Both tables hold the photos that could be read. `places` are those of the evidence's."""
    start, rehearsed = LinkModel(), None
    if scored.is_gallery_fit:
        with index.store.stopwatch.stage("thresholds"):
            sides = flank_codes(flanks(gallery))[: len(index.settled.features)]
            rehearsed = index.remembered(_rehearse, scored.fit, scored.k, sides, start.to_json())
    if rehearsed:
        model, chosen_by, caution = LinkModel.from_json(rehearsed), "held-out individuals", 0.0
    else:
        model, chosen_by, caution = start, "false-match rate", scored.caution
    model = replace(model, encounter=_encounter_odds(gallery, index.labels.confirmed))

    stricter = standardised_score_for(index.plan.false_match_rate) - standardised_score_for(_RATE)
    evidence = _gather_evidence(index, scored, queries, gallery, np.isfinite(model.encounter))
    evidence = evidence.with_caution(_MORE_AMONG_QUERIES * caution, caution + stricter)
    is_other = are_of_other_species(evidence, likeness_to_gallery(index, asked.embeddings))
    evidence = replace(evidence, nodes=np.where(is_other, -1, evidence.nodes))
    if places:
        evidence = evidence.with_places(places)
    return LinkMethod(evidence, model, index.plan.seed, chosen_by)


def _gather_evidence(
    index: Index, scored: ScoredBatch, queries: Photos, gallery: Photos, trusts_encounters: bool
) -> Evidence:
    who, count = index.labels.individuals, len(queries)
    known = np.flatnonzero(who >= 0)
    place = np.concatenate([np.full(len(who), -1), np.arange(count), [-1]])
    place[known] = count + np.arange(len(known))
    bursts = index.embedder.groups.burst[known] if len(known) else known
    evidence = Evidence.of(
        scored.similarities.nodes,
        pd.factorize(who[known])[0],
        np.append(scored.bursts + 1, count + 1 + bursts),
        flank_codes(pd.concat([flanks(queries), flanks(gallery).iloc[known]])),
        place[scored.candidates],
        scored.strengths,
    )
    stations = pd.concat([column(queries, "station"), column(gallery, "station").iloc[known]])
    evidence = replace(evidence, stations=pd.factorize(stations.mask(stations == ""))[0])
    encounters = codes(column(queries, "encounter")) if trusts_encounters else np.arange(count)
    return evidence.with_frames(scored.similarities.frames, encounters)


def _encounter_odds(gallery: Photos, individuals: np.ndarray) -> float:
    """The log odds that a named encounter holds one animal, where the gallery makes that likely."""
    photos = pd.Series(individuals, codes(column(gallery, "encounter")))[individuals >= 0]
    animals = photos.groupby(level=0).nunique()[photos.groupby(level=0).size() > 1]
    share = ((animals == 1).sum() + 1) / (len(animals) + 2)
    is_reliable = len(animals) >= _LEAST_ENCOUNTERS and share > 0.9
    return float(logit(min(share, _MOST_TOGETHER))) if is_reliable else -np.inf


def _rehearse(
    index: Index, fit: Fit, k: int, sides: np.ndarray, start: dict[str, Any]
) -> dict[str, Any] | None:
    """A `LinkModel` as JSON, or None if too few individuals were seen twice."""
    seed, photos = index.plan.seed, sightings(index)
    if seen_twice(photos) < _LEAST_SEEN_TWICE:
        return None
    rows = _sample_rows(photos, seed)
    queries, content = index.as_queries(index.features.take(rows)), index.features.content[:, None]
    lists = index.shortlists(
        queries, min(k, len(index.features)), Exclusion(content[rows], content)
    )
    ranking = index.rank(queries, lists, {lists.width: fit})[0]
    strengths = standardised_scores(index, ranking, lists, fit)
    rehearsal = _Rehearsal(photos, sides, rows, ranking.candidates, strengths)
    draws = [rehearsal.draw(seed + number // 3, number % 3) for number in range(_DRAWS)]
    draws = [draw for draw in draws if draw.evidence.queries]
    return fit_model(draws, LinkModel.from_json(start)).to_json()


def _sample_rows(photos: pd.DataFrame, seed: int) -> np.ndarray:
    """The rows of whole individuals, on which no model was trained."""
    random = np.random.default_rng([seed, 6])
    photos = photos[photos["unseen"]].sample(frac=1, random_state=random)
    photos = photos.groupby("individual").head(_PHOTOS_PER_INDIVIDUAL)
    turn = random.permutation(photos["individual"].max() + 1)[photos["individual"]]
    return np.sort(photos.index[np.isin(turn, np.sort(turn)[:_PHOTOS])])


@dataclass(frozen=True)
class _Rehearsal:
    """Some gallery photos, each scored once against all others. Every draw reuses those scores."""

    photos: pd.DataFrame  # As from `sightings`.
    flanks: np.ndarray  # Per gallery row.
    rows: np.ndarray
    candidates: np.ndarray  # (rows, k)
    strengths: np.ndarray

    def draw(self, seed: int, third: int) -> "Draw":
        """A third of the individuals are new, and the others are seen again."""
        photos = self.photos.assign(unseen=self.photos.index.isin(self.rows))
        photos = held_out(photos, np.random.default_rng([seed, 4]), third)
        # A new animal is seen no more often than a known one, or every small cluster were a miss.
        asked = photos[photos["is_held"] & photos["is_later"] & photos["unseen"]]
        known = photos[~(photos["is_held"] & photos["individual"].isin(asked["individual"]))]
        both, place = pd.concat([asked, known]), np.full(len(self.flanks) + 1, -1)
        place[both.index] = np.arange(len(both))
        rows = np.searchsorted(self.rows, asked.index)
        evidence = Evidence.of(
            pd.factorize(asked["burst"])[0],
            pd.factorize(known["individual"])[0],
            both["burst"].to_numpy(),
            self.flanks[both.index],
            place[self.candidates[rows]],
            self.strengths[rows],
        )
        return Draw(evidence, both["individual"].to_numpy())


class Draw(NamedTuple):
    """A batch whose individuals are known."""

    evidence: Evidence
    truth: np.ndarray  # Per photo.


def fit_model(draws: Sequence[Draw], start: LinkModel) -> LinkModel:
    lessons = [lesson_of_names(one, link_unaided(one, start), truth) for one, truth in draws]
    return start.towards(start.updated(lessons, _REPEATS), _NEXT_SEASON)
