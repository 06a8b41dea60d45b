"""Identifying parts of the gallery against the rest, to learn what this species' scores mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.openset.evidence import Evidence
from wildmatch.openset.linking import Clusters, Links
from wildmatch.openset.odds import Model
from wildmatch.openset.settling import Case
from wildmatch.openset.similarities import standardised
from wildmatch.openset.validation import held_out, seen_twice, sightings
from wildmatch.runs.ranking import Exclusion
from wildmatch.search.calibration import Fit
from wildmatch.search.ranker import Ranker

_PHOTOS, _PHOTOS_PER_INDIVIDUAL = 400, 24
_LEAST_SEEN_TWICE = 5
_DRAWS, _PASSES = 6, 2
_HOPELESS = 0.003  # Links with a lower chance teach nothing.
_NEXT_SEASON = 0.35  # How far the logarithm of the rate of strays may differ from the gallery's.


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
