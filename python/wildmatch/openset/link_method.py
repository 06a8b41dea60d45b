"""wildmatch's own method: link photos by learned odds, count the animals, and ask about doubts.

Once it is fitted it needs only arrays, and is quick enough to run again after every answer.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from wildmatch.openset.answers import UNSURE, YES, PairAnswers
from wildmatch.openset.constraints import constrain
from wildmatch.openset.count import CountEstimate, estimate_count
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.linking import JOIN, Clusters, link, link_unaided, pair_keys
from wildmatch.openset.method import (
    KNOWN,
    NEW,
    UNCERTAIN,
    UNIDENTIFIABLE,
    Assignments,
    Identification,
)
from wildmatch.openset.odds import LinkModel
from wildmatch.openset.questions import (
    DOUBTED,
    choose_questions,
    doubted_names,
    loosen_for_surprises,
)

# The least chance of a known individual for `known`, and the most of any for `new`.
_THRESHOLDS = {"join": JOIN, KNOWN: 0.75, NEW: 0.3}
_SAID_ONCE = 0.5  # The chance of a link that has one surprising `yes`.


@dataclass(frozen=True, eq=False)
class LinkMethod:
    """`fit_link_method` makes one from a batch's scores."""

    evidence: Evidence
    model: LinkModel
    seed: int = 0
    chosen_by: str = ""  # What the model rests on.

    def identify(self, answers: PairAnswers) -> Identification:
        evidence, model, clusters = self.evidence, self.model, self._unaided
        given, checks = constrain(evidence, answers), np.zeros((2, 0), int)
        if len(answers):
            features, is_same = self._answered_links(answers)
            model = model.updated(features, is_same, np.vstack([features, clusters.made.features]))
            evidence, checks = loosen_for_surprises(evidence, clusters, answers)
            clusters = link(evidence, given, answers, model)
        estimate = estimate_count(evidence, clusters, self._unaided, model, self.seed)

        # A cluster that is probably a stray belongs somewhere, however poor its leads are.
        left = clusters.left
        boost = (estimate.is_stray / (estimate.unseen + clusters.leads)).clip(1)
        is_check = np.isin(left.keys, pair_keys(clusters.labels[checks]))
        chances = np.maximum(left.chances * boost[left.small], _SAID_ONCE * is_check)

        doubted = doubted_names(evidence, clusters, given)
        is_doubted = np.isin(clusters.labels, clusters.labels[doubted[0]])
        certainty = clusters.certainty * np.where(is_doubted, DOUBTED, 1)
        clusters = replace(clusters, certainty=certainty)
        doubted = doubted[:, ~np.isin(pair_keys(doubted), pair_keys(answers.that_say(UNSURE)))]
        return Identification(
            *_assign(evidence, clusters, chances, estimate),
            estimate.count,
            questions=choose_questions(evidence, clusters, chances, doubted),
            set_aside=given.set_aside,
        )

    def details(self) -> dict[str, Any]:
        return {
            "method": "links",
            "thresholds": _THRESHOLDS,
            "chosen_by": self.chosen_by,
            "model": self.model.to_json(),
        }

    @cached_property
    def _unaided(self) -> Clusters:
        return link_unaided(self.evidence, self.model)

    def _answered_links(self, answers: PairAnswers) -> tuple[np.ndarray, np.ndarray]:
        """The features of the links that were answered, as they stood before any answer."""
        clusters, is_judged = self._unaided, answers.same != UNSURE
        made, left = clusters.made.take(clusters.made.shown >= 0), clusters.left
        pairs, features, is_same = answers.pairs[:, is_judged], [], []
        for links, keys, answered in (
            (made, pair_keys(self.evidence.pairs[:, made.shown]), pairs),
            (left, left.keys, clusters.labels[pairs]),
        ):
            _, rows, which = np.intersect1d(keys, pair_keys(answered), return_indices=True)
            features.append(links.features[rows])
            is_same.append(answers.same[is_judged][which] == YES)
        return np.vstack(features), np.concatenate(is_same)


def _assign(
    evidence: Evidence, clusters: Clusters, chances: np.ndarray, estimate: CountEstimate
) -> tuple[Assignments, np.ndarray]:
    """Also gives each query's candidate. `chances` are those of the links that are left."""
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
        estimate.is_stray * estimate.unseen / (estimate.unseen + clusters.leads) * is_named.mean()
    )

    certainty = clusters.certainty[: len(asked)]
    status = np.select(
        [
            asked < 0,
            is_named & (certainty >= _THRESHOLDS[KNOWN]),
            is_named | (of_any[asked] > _THRESHOLDS[NEW]),
        ],
        [UNIDENTIFIABLE, KNOWN, UNCERTAIN],
        NEW,
    )
    chance = certainty * np.where(is_named, 1, chance[asked])
    assignments = Assignments(status, np.where(status == KNOWN, own[asked], asked), chance)
    return assignments, np.where(is_named, own[asked], likeliest[asked])
