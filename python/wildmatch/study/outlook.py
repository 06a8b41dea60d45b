"""What `identify` makes of the unnamed photos, once it is told all that people have decided."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from wildmatch.data.study.individuals import Individual
from wildmatch.data.study.records import Records
from wildmatch.openset.clustering import KNOWN
from wildmatch.openset.result import IdentifyResult


class Matching:
    """A run of `identify`, whose ids are the study's photos and whose names are its individuals."""

    def __init__(self, name: str, result: IdentifyResult) -> None:
        self.name, self.result = name, result
        self.queries = [int(one) for one in result.queries.table["id"]]
        known = result.gallery.table[["id", "identity"]].to_numpy(int)
        self.gallery: dict[int, int] = dict(known.tolist())
        photos, parts = np.array([*self.queries, *self.gallery]), result._parts
        ends = np.hstack([photos[part.rows[part.case.evidence.pairs]] for part in parts])
        strengths = np.concatenate([part.case.evidence.strengths for part in parts])
        # Each pair stands both ways, in order of its first photo.
        ends, strengths = np.hstack([ends, ends[::-1]]), np.tile(strengths, 2)
        order = np.lexsort((-strengths, ends[0]))
        self._pairs, self._strengths = np.ascontiguousarray(ends[:, order]), strengths[order]

    def alike(self, photos: Sequence[int]) -> list[tuple[int, int]]:
        """Pairs of one of these photos and any other. Those that match best come first."""
        own = self._pairs[0]
        spans = zip(own.searchsorted(photos), own.searchsorted(photos, "right"), strict=True)
        rows = np.concatenate([np.arange(*span) for span in spans])
        rows = rows[np.argsort(-self._strengths[rows], kind="stable")]
        return list(zip(*self._pairs[:, rows].tolist(), strict=True))


class Briefing(NamedTuple):
    """The decisions, in the terms of a run."""

    answers: pd.DataFrame
    new: list[int]  # A query of each individual that the run's gallery lacks.


def briefing(records: Records, matching: Matching) -> Briefing:
    catalogue, queries = records.catalogue, set(matching.queries)
    anchors: dict[Individual | None, int] = {}
    for photo, individual in matching.gallery.items():
        if catalogue.owner.get(photo) is (one := catalogue.now(individual)):
            anchors.setdefault(one, photo)
    in_gallery, rows = set(anchors), []
    for photo in matching.queries:
        if (owner := catalogue.owner.get(photo)) and anchors.setdefault(owner, photo) != photo:
            rows.append((photo, anchors[owner], "yes"))
    groups = records.groups
    for photo in sorted(
        (queries & groups.keys() & catalogue.regrouped.keys()) - catalogue.disputes.keys()
    ):
        if photo != (first := next(one for one in groups[photo] if one in queries)):
            rows.append((photo, first, "yes"))

    for word, pairs in (("no", catalogue.different), ("unsure", catalogue.unsure)):
        for photo in sorted(queries & pairs.keys() & groups.keys()):
            for other in (
                () if photo in catalogue.disputes else sorted(pairs[photo] - {*groups[photo]})
            ):
                stand_in = other if other in queries else anchors.get(catalogue.owner.get(other))
                rows += [] if stand_in is None else [(photo, stand_in, word)]
    answers = pd.DataFrame(rows, columns=["query_id", "other_id", "same"]).astype(str)
    return Briefing(answers, [photo for one, photo in anchors.items() if one not in in_gallery])


@dataclass(frozen=True)
class Outlook:
    """It may lag behind the log, so its readers check it against the catalogue."""

    decisions: int = 0  # How many it knows of.
    matching: Matching | None = None
    cluster: dict[int, int] = field(default_factory=dict)  # By photo.
    members: dict[int, list[int]] = field(default_factory=dict)  # By cluster.
    known: dict[int, int] = field(default_factory=dict)  # A cluster's individual in the gallery.
    certainty: dict[int, float] = field(default_factory=dict)  # That a photo is in its cluster.
    # By photo: its likeliest individual in the gallery, and the chance of that.
    likeliest: dict[int, tuple[int, float]] = field(default_factory=dict)
    questions: list[tuple[int, int]] = field(default_factory=list)
    chances: dict[int, dict[int, float]] = field(default_factory=dict)  # Of those, both ways.
    # The fewest, the likeliest number and the most of the queries' animals that the gallery lacks.
    new: tuple[int, ...] = (0, 0, 0)

    @staticmethod
    def of(matching: Matching, told: Briefing, decisions: int) -> "Outlook":
        result = matching.result.answered(told.answers, new=list(map(str, told.new)))
        frame, members = result.to_frame(), defaultdict(list)
        cluster = dict(zip(matching.queries, result._clusters.tolist(), strict=True))
        for photo, number in cluster.items():
            members[number].append(photo)
        known = frame[frame["status"] == KNOWN][["query_id", "identity"]].to_numpy(int).tolist()
        candidates = zip(
            matching.queries, frame["candidate"], frame["probability"].tolist(), strict=True
        )
        asked = result.questions[["query_id", "other_id"]].to_numpy(int).tolist()
        chances: dict[int, dict[int, float]] = defaultdict(dict)
        for (photo, other), chance in zip(
            asked, result.questions["probability"].tolist(), strict=True
        ):
            chances[photo][other] = chances[other][photo] = chance
        return Outlook(
            decisions,
            matching,
            cluster,
            dict(members),
            {cluster[photo]: individual for photo, individual in known},
            dict(zip(matching.queries, frame["score"].tolist(), strict=True)),
            {photo: (int(one), chance) for photo, one, chance in candidates if one},
            asked,
            dict(chances),
            tuple(result.census[key] for key in ("new_low", "new", "new_high")),
        )
