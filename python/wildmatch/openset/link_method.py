"""wildmatch's own method: link photos by learned odds, count the animals, and ask about doubts.

Once it is fitted it needs only arrays, and is quick enough to run again after every answer.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from wildmatch.openset.agenda import Agenda
from wildmatch.openset.answers import PairAnswers
from wildmatch.openset.choices import UNLISTED
from wildmatch.openset.constraints import constrain
from wildmatch.openset.count import INTERVAL, estimate_count
from wildmatch.openset.doubts import doubted_names, loosen_for_surprises
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.lessons import lesson_of_answers
from wildmatch.openset.linking import JOIN, Clusters, link, link_unaided
from wildmatch.openset.matchability import Matchability
from wildmatch.openset.method import (
    KNOWN,
    NEW,
    UNCERTAIN,
    UNIDENTIFIABLE,
    Assignments,
    Count,
    Identification,
)
from wildmatch.openset.odds import LinkModel

# The least chance of a known individual for `known`, and the most of any for `new`.
_THRESHOLDS = {"join": JOIN, KNOWN: 0.75, NEW: 0.5}


@dataclass(frozen=True, eq=False)
class Linked:
    """What follows from the evidence and the answers."""

    model: LinkModel  # With what the answers have taught it.
    count: Count
    agenda: Agenda


@dataclass(frozen=True, eq=False)
class LinkMethod:
    """`fit_link_method` makes one from a batch's scores."""

    evidence: Evidence
    model: LinkModel = field(default_factory=LinkModel)
    seed: int = 0
    chosen_by: str = ""  # What the model rests on.

    def linked(self, answers: PairAnswers) -> Linked:
        evidence, model, clusters = self.evidence, self.model, self.unaided
        checks = np.zeros((2, 0), int)
        if len(answers):
            given = constrain(evidence, answers)
            model = model.updated([lesson_of_answers(clusters, given, answers)])
            evidence, checks = loosen_for_surprises(evidence, clusters, answers, model)
            clusters = link(evidence, given, answers, model)
        count, chances = estimate_count(evidence, clusters, model, self.seed)
        animals, doubted = float(np.median(count.individuals)), doubted_names(evidence, clusters)
        known = evidence.individuals.max(initial=-1) + 1
        low, middle, high = np.quantile(known + count.new - count.duplicates, INTERVAL)
        width = (high - low) / max(middle, 1)
        agenda = Agenda(evidence, clusters, answers, chances, animals, width, doubted, checks)
        return Linked(model, count, agenda)

    def identify(self, answers: PairAnswers) -> Identification:
        found = self.linked(answers)
        return Identification(
            *assign(found.agenda),
            found.count,
            questions=found.agenda.questions(),
            set_aside=found.agenda.clusters.given.set_aside,
        )

    def details(self) -> dict[str, Any]:
        return {
            "method": "links",
            "thresholds": _THRESHOLDS,
            "chosen_by": self.chosen_by,
            "hit_rate": round(Matchability.of(self.evidence).hit_rate, 2),
            "model": self.model.to_json()["weights"],
        }

    @cached_property
    def unaided(self) -> Clusters:
        return link_unaided(self.evidence, self.model)


def assign(agenda: Agenda) -> tuple[Assignments, np.ndarray]:
    """Also gives each query's likeliest known individual."""
    evidence, clusters = agenda.evidence, agenda.clusters
    asked, known = np.split(clusters.labels, [evidence.queries])
    rows, count = clusters.choices.rows, len(clusters.links)
    chances = agenda.chances.matched + agenda.chances.missed
    own, likeliest, chance = np.full(count + 1, -1), np.full(count + 1, -1), np.zeros(count + 1)
    own[known[known >= 0]] = evidence.individuals[known >= 0]
    # An animal without a row of its own is known as often as the clusters are.
    is_known = np.where(
        rows.target == UNLISTED,
        (own >= 0).sum() / max((clusters.links < 0).sum(), 1),
        own[rows.target] >= 0,
    )
    of_any = np.append(clusters.choices.total(chances * is_known), 0)
    best = np.flatnonzero(own[rows.target] >= 0)
    best = best[np.argsort(chances[best], kind="stable")]
    likeliest[rows.chooser[best]], chance[rows.chooser[best]] = (
        own[rows.target[best]],
        chances[best],
    )

    is_named, certainty = own[asked] >= 0, agenda.certainty[: len(asked)]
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
