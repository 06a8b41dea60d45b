"""What the matcher guesses of the unnamed photos, given the decisions so far."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos
from wildmatch.openset.identify_photos import identify
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.method import KNOWN
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.records import Records

_WORTH_ASKING, _MOST_EACH, _LOOKALIKES = 0.05, 3, 50


class Matching:
    """A run of `identify`, whose ids are the study's photos and whose names are its individuals."""

    def __init__(self, name: str, result: IdentifyResult) -> None:
        self.name, self.result = name, result
        self.queries = [int(one) for one in result.queries.table["id"]]
        known = result.gallery.table[["id", "identity"]].to_numpy(int)
        self.gallery: dict[int, int] = dict(known.tolist())
        pairs, strengths = result.scored_pairs()
        ends = np.array([*self.queries, *self.gallery])[pairs]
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


class RunAnswers(NamedTuple):
    """The decisions, in the terms of a run."""

    answers: pd.DataFrame
    new: list[int]  # A query of each individual that the run's gallery lacks.


def answers_for(records: Records, matching: Matching) -> RunAnswers:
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
    return RunAnswers(answers, [photo for one, photo in anchors.items() if one not in in_gallery])


@dataclass(frozen=True)
class Guesses:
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
    def of(matching: Matching, given: RunAnswers, decisions: int) -> "Guesses":
        result = matching.result.answered(given.answers, new=list(map(str, given.new)))
        frame, members = result.to_frame(), defaultdict(list)
        cluster = dict(zip(matching.queries, result.clusters.tolist(), strict=True))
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
        return Guesses(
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


class LikelyPair(NamedTuple):
    photo: int
    other: int
    probability: float


def likely_pairs(arrived: Photos, others: Photos, **options: Any) -> list[LikelyPair]:
    """A pair of photos for each likely pair of individuals, the likeliest first."""
    table, keys = arrived.table, ["own", "identity"]
    queries = replace(arrived, table=table.assign(encounter=table["identity"], identity=""))
    result, owner = identify(others, queries, by="encounter", **options), table.set_index("id")
    named = result.to_frame()
    named = named.assign(identity=named["candidate"])
    asked = result.questions.rename(columns={"other_identity": "identity"})
    pairs, matches = (
        one.assign(own=one["query_id"].map(owner["identity"]))
        for one in (pd.concat([named, asked]), result.matches.to_frame(_LOOKALIKES))
    )
    pairs = pairs[(pairs["identity"] != "") & (pairs["probability"] >= _WORTH_ASKING)]
    pairs = pairs.sort_values("probability", ascending=False, kind="stable").drop_duplicates(keys)
    clearest = matches.sort_values(["probability", "score"], ascending=False).drop_duplicates(keys)
    shown = clearest.set_index(keys)[["query_id", "candidate_id"]].apply(tuple, axis=1).to_dict()
    any_of = others.table.groupby("identity")["id"].first()
    return [
        LikelyPair._make(
            [*map(int, shown.get((own, name), (photo, any_of[name]))), round(chance, 3)]
        )
        for own, name, photo, chance in pairs.groupby("own")
        .head(_MOST_EACH)[[*keys, "query_id", "probability"]]
        .itertuples(index=False)
    ]
