"""What the matcher guesses of the unnamed photos, given the decisions so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from wildmatch.io.photos import Photos
from wildmatch.openset.agenda import Item, Kind
from wildmatch.openset.identify_photos import identify
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.link_method import Linked
from wildmatch.study.best_photos import best_photos
from wildmatch.study.run_answers import Told, tell
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.records import Records

_WORTH_ASKING, _MOST_EACH, _LOOKALIKES = 0.05, 3, 50
_DOUBTFUL, _MOST_STAYING = 0.02, 500


class Matching:
    """A run of `identify`, whose ids are the study's photos and whose names are its individuals."""

    def __init__(self, name: str, result: IdentifyResult) -> None:
        self.name, self.result = name, result
        self.queries = [int(one) for one in result.queries.table["id"]]
        known = result.gallery.table[["id", "identity"]].to_numpy(int)
        self.gallery: dict[int, int] = dict(known.tolist())
        pairs, strengths = result.scored_pairs()
        self._photos = np.array([*self.queries, *self.gallery])
        ends = self._photos[pairs]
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

    def told(self, records: Records) -> list[Told]:
        runs = self.result.species_runs
        return [tell(records, run.method, self._photos[run.rows]) for run in runs]

    def staying_queries(self, records: Records) -> set[int]:
        """The named photos that the next matching must ask about again.

        In a gallery their names would be certain, and the count would lose its doubt. So all stay
        until more photos come, and then those of the individuals that may well be another.
        """
        catalogue = records.catalogue
        named = (catalogue.owner.keys() & self.queries) - catalogue.listed.keys()
        if not named or {*best_photos(records, sorted(records.groups))} <= {*self.queries}:
            return named
        doubts: dict[Individual, float] = {}
        for method, answers, photos, _ in self.told(records):
            agenda = method.linked(answers).agenda
            chances = 1 - agenda.chances.new[agenda.clusters.given.groups[answers.founded]]
            founded = (catalogue.owner[photo] for photo in photos[answers.founded].tolist())
            doubts |= zip(founded, chances, strict=True)
        staying: set[int] = set()
        for one in sorted(doubts, key=doubts.__getitem__, reverse=True):
            if doubts[one] >= _DOUBTFUL and len(staying) + len(one.photos) <= _MOST_STAYING:
                staying |= one.photos
        return staying & named


class SpeciesGuesses(NamedTuple):
    told: Told
    linked: Linked


@dataclass(frozen=True)
class Guesses:
    """It may lag behind the log, so its readers check it against the catalogue."""

    decisions: int = 0  # How many it knows of.
    matching: Matching | None = None
    species: list[SpeciesGuesses] = field(default_factory=list)
    individuals: int = 0  # How many the catalogue had then.
    items: list[Item] = field(default_factory=list)  # With the study's numbers, or 0 for none.
    cluster: dict[int, int] = field(default_factory=dict)  # By photo, the photo at its head.
    places: dict[int, tuple[SpeciesGuesses, int]] = field(default_factory=dict)  # By photo.

    @staticmethod
    def of(matching: Matching, told: list[Told], decisions: int, individuals: int) -> "Guesses":
        species = [SpeciesGuesses(one, one.method.linked(one.answers)) for one in told]
        items, cluster = list[Item](), dict[int, int]()
        for (_, _, photos, _), linked in species:
            numbers, agenda = [*photos.tolist(), 0], linked.agenda
            items += [
                Item(kind, [numbers[one] for one in own], numbers[other], float(chance))
                for kind, own, other, chance in agenda.items()
            ]
            labels = agenda.clusters.labels
            is_placed = labels >= 0
            heads = photos[agenda.faces[labels[is_placed]]]
            cluster |= dict(zip(photos[is_placed].tolist(), heads.tolist(), strict=True))
        items.sort(key=lambda one: get_args(Kind).index(one.kind))
        places = {
            photo: (one, at) for one in species for at, photo in enumerate(one.told.photos.tolist())
        }
        return Guesses(decisions, matching, species, individuals, items, cluster, places)

    def chances(self, photos: Sequence[int]) -> list[tuple[int, float]]:
        """A photo of each animal that these could be, the likeliest first. The rest is none."""
        if not (found := next(filter(None, map(self.places.get, photos)), None)):
            return []
        (told, linked), at = found
        return [(told.photos.item(one), chance) for one, chance in linked.agenda.chances_of(at)]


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
