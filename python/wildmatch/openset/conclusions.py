"""From evidence and a person's answers to names, a count and the next questions.

It is a pure function of arrays, and quick enough to call after every answer.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from wildmatch.openset.answers import UNSURE, YES, Verdicts, constrain
from wildmatch.openset.count import Census, take_census
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.linking import (
    JOIN,
    Clusters,
    Links,
    held_back,
    link,
    pair_keys,
    poorly_backed,
)
from wildmatch.openset.odds import Model
from wildmatch.openset.paper.clustering import KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE, Answers

# The least chance of a known individual for `known`, and the most of any for `new`.
LEVELS = {"join": JOIN, KNOWN: 0.75, NEW: 0.3}
# The least doubt for a question: that a link is missing, and that one which was made is wrong.
_WORTH_ASKING, _WORTH_CHECKING = 0.004, 0.02
_SAID_ONCE = 0.5  # The chance of a link that has one surprising `yes`.
_DOUBTED = 0.5  # The chance of a name that few of its photos back.
_LEAST_QUESTIONS = 50  # Room for them. A larger batch has room for one per query.


@dataclass(frozen=True)
class Settled:
    answers: Answers  # Its `score` is the chance of the candidate.
    candidates: np.ndarray  # Per query, the likeliest known individual, or -1.
    census: Census
    questions: pd.DataFrame  # The photos `first` and `second`, their `probability` and `worth`.
    set_aside: dict[int, list[int]]  # As in `Constraints`.


@dataclass(frozen=True, eq=False)
class Case:
    """One species of a run."""

    evidence: Evidence
    model: Model
    seed: int = 0

    @cached_property
    def unaided(self) -> Clusters:
        return link(self.evidence, constrain(self.evidence, Verdicts()), Verdicts(), self.model)

    def settled(self, verdicts: Verdicts) -> Settled:
        evidence, model, clusters = self.evidence, self.model, self.unaided
        given, checks = constrain(evidence, verdicts), np.zeros((2, 0), int)
        if len(verdicts):
            features, is_same = self._examples(verdicts)
            model = model.taught(features, is_same, np.vstack([features, clusters.made.features]))
            evidence, checks = held_back(evidence, clusters, verdicts)
            clusters = link(evidence, given, verdicts, model)
        census = take_census(evidence, clusters, self.unaided, model, self.seed)
        # A cluster that is probably a stray belongs somewhere, however poor its leads are.
        left = clusters.left
        boost = (census.is_stray / (census.unseen + clusters.leads)).clip(1)
        is_check = np.isin(left.keys, pair_keys(clusters.labels[checks]))
        chances = np.maximum(left.chances * boost[left.small], _SAID_ONCE * is_check)
        doubted = poorly_backed(evidence, clusters, given)
        is_doubted = np.isin(clusters.labels, clusters.labels[doubted[0]])
        clusters = replace(
            clusters, certainty=clusters.certainty * np.where(is_doubted, _DOUBTED, 1)
        )
        unsure = pair_keys(verdicts.that_say(UNSURE))
        doubted = doubted[:, ~np.isin(pair_keys(doubted), unsure)]
        return Settled(
            *_named(evidence, clusters, chances, census),
            census,
            _questions(evidence, clusters, chances, doubted),
            given.set_aside,
        )

    def _examples(self, verdicts: Verdicts) -> tuple[np.ndarray, np.ndarray]:
        """The features of the links that were answered, as they stood before any answer."""
        clusters, is_judged = self.unaided, verdicts.same != UNSURE
        made, left = clusters.made.take(clusters.made.shown >= 0), clusters.left
        pairs, features, is_same = verdicts.pairs[:, is_judged], [], []
        for links, keys, answered in (
            (made, pair_keys(self.evidence.pairs[:, made.shown]), pairs),
            (left, left.keys, clusters.labels[pairs]),
        ):
            _, rows, answers = np.intersect1d(keys, pair_keys(answered), return_indices=True)
            features.append(links.features[rows])
            is_same.append(verdicts.same[is_judged][answers] == YES)
        return np.vstack(features), np.concatenate(is_same)


def _named(
    evidence: Evidence, clusters: Clusters, chances: np.ndarray, census: Census
) -> tuple[Answers, np.ndarray]:
    asked, known = np.split(clusters.labels, [evidence.queries])
    left, count = clusters.left, len(clusters.sizes)
    own, likeliest, chance = np.full(count + 1, -1), np.full(count + 1, -1), np.zeros(count + 1)
    own[known] = evidence.individuals
    rows = np.flatnonzero(own[left.large] >= 0)
    of_any = np.bincount(left.small[rows], chances[rows], count + 1).astype(float)
    rows = rows[np.argsort(-chances[rows], kind="stable")]
    rows = rows[np.unique(left.small[rows], return_index=True)[1]]
    likeliest[left.small[rows]], chance[left.small[rows]] = own[left.large[rows]], chances[rows]
    is_named = own[asked] >= 0
    of_any[:-1] += (
        census.is_stray * census.unseen / (census.unseen + clusters.leads) * is_named.mean()
    )

    certainty = clusters.certainty[: len(asked)]
    status = np.select(
        [
            asked < 0,
            is_named & (certainty >= LEVELS[KNOWN]),
            is_named | (of_any[asked] > LEVELS[NEW]),
        ],
        [UNIDENTIFIABLE, KNOWN, UNCERTAIN],
        NEW,
    )
    chance = certainty * np.where(is_named, 1, chance[asked])
    answers = Answers(status, np.where(status == KNOWN, own[asked], asked), chance)
    return answers, np.where(is_named, own[asked], likeliest[asked])


def _questions(
    evidence: Evidence, clusters: Clusters, chances: np.ndarray, doubted: np.ndarray
) -> pd.DataFrame:
    """A link's worth is the chance that it was decided wrongly, times what hangs on it."""
    made, left, count = clusters.made, clusters.left, len(clusters.sizes)
    photos = np.bincount(clusters.labels[: evidence.queries] + 1, minlength=count + 1)[1:]
    links = Links.joined([made, left])
    is_made, chances = (
        np.arange(len(links.shown)) < len(made.shown),
        np.append(made.chances, chances),
    )
    pairs = evidence.pairs[:, links.shown[links.shown >= 0]]
    links, is_made, chances = links.take(rows := links.shown >= 0), is_made[rows], chances[rows]

    others = np.where(is_made, photos[clusters.labels[pairs[0]]] - links.moved, photos[links.large])
    # The first term is its share of the pairs that ARI counts, and the second is one animal.
    stake = links.moved * others / max(photos @ photos / 2, 1) + 1 / max((photos > 0).sum(), 1)
    doubt = np.where(is_made, 1 - chances, chances)
    table = pd.DataFrame(
        {"first": pairs[0], "second": pairs[1], "probability": chances, "worth": doubt * stake}
    )[doubt >= np.where(is_made, _WORTH_CHECKING, _WORTH_ASKING)]
    names = {"first": doubted[0], "second": doubted[1], "probability": _DOUBTED, "worth": 1.0}
    table = pd.concat([pd.DataFrame(names), table]).drop_duplicates(["first", "second"])
    return table.nlargest(max(evidence.queries, _LEAST_QUESTIONS), "worth")
