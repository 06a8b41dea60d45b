"""How strong a match must be, learned by identifying parts of the gallery against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from wildmatch.io.photos import Photos, codes, column
from wildmatch.openset.conclusions import Case
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.linking import Clusters, Links
from wildmatch.openset.odds import Model
from wildmatch.openset.paper.clustering import cluster
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.paper.validation import held_out, seen_twice, sightings
from wildmatch.openset.similarities import Scored, standardised
from wildmatch.ops.backends import Backend
from wildmatch.runs.ranking import Exclusion
from wildmatch.search.calibration import Fit, standardised_score_for
from wildmatch.search.ranker import Ranker

_PHOTOS, _PHOTOS_PER_INDIVIDUAL = 400, 24
_LEAST_SEEN_TWICE = 5
_DRAWS, _PASSES = 6, 2
_HOPELESS = 0.003  # Links with a lower chance teach nothing.
_NEXT_SEASON = 0.35  # How far the logarithm of the rate of strays may differ from the gallery's.

USUAL_RATE = 0.05
REHEARSED = "held-out individuals"
_LINKS_PER_MATCH = 2  # A wrong link is often outvoted, so links may be wrong this much more often.
_QUORUM = 0.7
# A small cohort seldom holds a lookalike, so it understates how high a stranger can score.
# So a name needs a standardised score this much higher, by the number of individuals.
_CAUTION = {15: 2.2, 30: 0}
_MORE_AMONG_QUERIES = 1.45  # Since a link between queries is made on less than a name.
_LEAST_ENCOUNTERS, _MOST_TOGETHER = 20, 0.98


class Draw(NamedTuple):
    evidence: Evidence
    truth: np.ndarray  # Per photo.


@dataclass(frozen=True)
class Rehearsal:
    """Some gallery photos, each scored once against all others. Every draw reuses those scores."""

    photos: pd.DataFrame  # As from `sightings`.
    flanks: np.ndarray  # Per gallery row.
    rows: np.ndarray
    candidates: np.ndarray  # (rows, k)
    strengths: np.ndarray

    def draw(self, seed: int, third: int) -> Draw:
        """A third of the individuals are new, and the others are seen again."""
        photos = self.photos.assign(unseen=self.photos.index.isin(self.rows))
        photos = held_out(photos, np.random.default_rng([seed, 4]), third)
        asked = photos[photos["is_held"] & photos["unseen"]]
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

    def model(self, seed: int, start: Model) -> Model:
        draws = [self.draw(seed + number // 3, number % 3) for number in range(_DRAWS)]
        return learned([draw for draw in draws if draw.evidence.queries], start)


def rehearsed(
    ranker: Ranker, fit: Fit, k: int, flanks: np.ndarray, start: Model
) -> dict[str, Any] | None:
    """A `Model` as JSON, or None if too few individuals were seen twice."""
    seed, photos = ranker.cascade.options.seed, sightings(ranker)
    if seen_twice(photos) < _LEAST_SEEN_TWICE:
        return None
    rows = sample(photos, seed)
    queries, content = ranker.as_queries(ranker.gallery.take(rows)), ranker.gallery.content[:, None]
    lists = ranker.shortlists(queries, min(k, len(ranker)), Exclusion(content[rows], content))
    ranking = ranker.rank(queries, lists, {lists.width: fit})[0]
    strengths = standardised(ranker, ranking, lists, fit)
    return (
        Rehearsal(photos, flanks, rows, ranking.candidates, strengths).model(seed, start).to_json()
    )


def sample(photos: pd.DataFrame, seed: int) -> np.ndarray:
    """The rows of whole individuals, on which no model was trained."""
    random = np.random.default_rng([seed, 6])
    photos = photos[photos["unseen"]].sample(frac=1, random_state=random)
    photos = photos.groupby("individual").head(_PHOTOS_PER_INDIVIDUAL)
    turn = random.permutation(photos["individual"].max() + 1)[photos["individual"]]
    return np.sort(photos.index[np.isin(turn, np.sort(turn)[:_PHOTOS])])


def learned(draws: Sequence[Draw], start: Model) -> Model:
    """Each pass learns from the links that the last one weighed."""
    model, repeats = start, max(len(draws) / 2, 1)
    for _ in range(_PASSES):
        found = [examples(draw, Case(draw.evidence, model).unaided) for draw in draws]
        features, is_same = map(np.concatenate, zip(*found, strict=True))
        model = start.taught(features, is_same, features, repeats)
    sizes = np.concatenate([strays(draw, Case(draw.evidence, model).unaided) for draw in draws])
    bursts = sum(draw.evidence.shares[: draw.evidence.queries].sum() for draw in draws)
    count = len(sizes) / repeats + 1
    larger = ((sizes > 1.5).sum() / repeats + 5 * 2 ** (1 - start.stray_decay)) / (count + 4)
    return replace(
        model,
        strays=round(float(count * repeats / bursts), 4),
        stray_spread=round(float(np.hypot(_NEXT_SEASON, count**-0.5)), 3),
        stray_decay=round(float(1 - np.log2(min(larger, 0.9))), 3),
    )


def examples(draw: Draw, clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """The features of links, and whether their best pair of photos is one animal."""
    links = Links.joined([clusters.made, clusters.left])
    links = links.take((links.shown >= 0) & (links.chances > _HOPELESS))
    return links.features, np.equal(*draw.truth[draw.evidence.pairs[:, links.shown]])


def strays(draw: Draw, clusters: Clusters) -> np.ndarray:
    """The sizes of the clusters whose animal has a larger or known one of the same flank."""
    photos = pd.DataFrame({"who": draw.truth, "flank": draw.evidence.flanks, "at": clusters.labels})
    photos["rank"] = np.where(clusters.anchored, np.inf, clusters.sizes)[clusters.labels]
    photos = photos[photos["who"] == photos.groupby("at")["who"].transform("last")]
    photos = photos.sort_values(["rank", "at"], ascending=False)
    heads = photos.groupby(["who", "flank"])["at"].first()
    return clusters.sizes[np.setdiff1d(clusters.labels, heads)]


def choose_model(ranker: Ranker, fit: Fit | None, k: int, flanks: np.ndarray) -> tuple[Model, str]:
    """And what it rests on."""
    with ranker.store.stopwatch.stage("thresholds"):
        flanks = flanks[: len(ranker.settled)]
        if fit and (found := ranker.remembered(rehearsed, fit, k, flanks, Model())):
            return Model.from_json(found), REHEARSED
    return Model(), "false-match rate"


def cautions(scored: Scored, rate: float, basis: str) -> tuple[float, float]:
    """What to take off the standardised scores among queries, and off those with the gallery."""
    caution = _caution(scored) * (basis != REHEARSED)
    stricter = standardised_score_for(rate) - standardised_score_for(USUAL_RATE)
    return _MORE_AMONG_QUERIES * caution, caution + stricter


def odds_of_an_encounter(gallery: Photos, individuals: np.ndarray) -> float:
    """The log odds that a named encounter holds one animal, where the gallery makes that likely."""
    photos = pd.Series(individuals, codes(column(gallery, "encounter")))[individuals >= 0]
    animals = photos.groupby(level=0).nunique()[photos.groupby(level=0).size() > 1]
    share = ((animals == 1).sum() + 1) / (len(animals) + 2)
    is_telling = len(animals) >= _LEAST_ENCOUNTERS and share > 0.9
    return float(logit(min(share, _MOST_TOGETHER))) if is_telling else -np.inf


def _caution(scored: Scored) -> float:
    return float(np.interp(scored.cohort, list(_CAUTION), list(_CAUTION.values())))


def for_false_match_rate(scored: Scored, rate: float, backend: Backend) -> Thresholds:
    """Where `tune` starts: about `rate` of the new individuals get a known one's name."""
    calibration, caution = scored.calibration, _caution(scored)
    link = standardised_score_for(min(_LINKS_PER_MATCH * rate, 0.5)) + caution / 2
    linked = Thresholds(tau=calibration.at(link))
    clusters = cluster(scored.similarities.queries, linked, backend, 0)[1]
    # Each photo of a cluster may cast a false vote, though the quorum stops some of those.
    size = len(clusters) / len(np.unique(clusters)) if len(clusters) else 1
    attach = calibration.at(standardised_score_for(rate / size**0.5) + caution)
    # A sure match then fails the margin only if a second individual passes `attach` too.
    margin = min(linked.margin, max(calibration.chances[-1] - attach, 0) / 2)
    return replace(linked, attach=attach, margin=margin, quorum=_QUORUM)
