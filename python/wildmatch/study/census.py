"""How many animals a study holds, and whole catalogues that its photos would allow."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from wildmatch.openset.count import INTERVAL, draw_catalogues
from wildmatch.openset.lessons import missed_matches
from wildmatch.study.review import LIKELY, Review
from wildmatch.study.store.records import Records

_DISPUTED = 0.4  # The chance that two individuals are one, where that was not scored.
_DEVIATIONS = 1.645  # To the interval's low end.


def one_sided(records: Records) -> list[int]:
    """How many individuals have only photos of the left flank, and only of the right."""
    owner = records.catalogue.owner
    seen = set(zip(owner.values(), map(records.flank_of, owner), strict=True))
    kinds = Counter(one for one, _ in seen)
    sides = Counter(side for one, side in seen if kinds[one] == 1)
    return [sides["left"], sides["right"]]


def census(review: Review) -> dict[str, int]:
    """The catalogue's individuals, less those that are in it twice, plus those that it lacks."""
    guesses, confirmed = review.guesses, len(review.catalogue.individuals)
    species = guesses.species
    compared = sum(len(one.told.individuals) for one in species)
    low = middle = high = confirmed
    if species:
        known = sum(len(set(one.told.method.evidence.individuals.tolist())) for one in species)
        samples = sum(one.linked.count.new - one.linked.count.duplicates for one in species)
        quantiles = np.quantile(samples, INTERVAL, method="nearest").astype(int).tolist()
        # An individual with no picture may be any of the animals that seem new.
        hidden = guesses.individuals - compared
        seen_again = sum(
            np.median(c.individuals - c.new) for c in (s.linked.count for s in species)
        )
        likely = round(hidden * (seen_again + 1) / (known + 2))
        low, middle, high = (
            known + count + hidden - min(twice, max(known + count - compared, 0))
            for count, twice in zip(quantiles, (hidden, likely, 0), strict=True)
        )
    chances = np.array([one.candidates[0].probability or _DISPUTED for one in review.strangers])
    at_most = np.ceil(chances.sum() + _DEVIATIONS * np.sqrt(chances @ (1 - chances)) - 0.5)
    flanks = min(one_sided(review.records))
    return {
        "individuals": middle - int((chances >= LIKELY).sum()),
        "low": min(low, max(low, confirmed) - flanks) - min(int(at_most), len(chances)),
        "high": high + len(review.unmatched),
        "confirmed": confirmed,
    }


def progress(review: Review) -> dict[str, int]:
    found = [
        missed_matches(told.method.unaided, linked.agenda.clusters.given, told.answers)
        for told, linked in review.guesses.species
    ]
    missed, matches = np.sum([(0, 0), *found], axis=0).tolist()
    return {"left": review.left, "matches": matches, "missed": missed}


def plausible_catalogues(review: Review, count: int, seed: int) -> pd.DataFrame:
    """By the coat alone, since a density must not rest on links that nearness made."""
    records, random = review.records, np.random.default_rng([seed, 7])
    # An animal is numbered as one of its photos.
    own = {photo: one.id for photo, one in records.catalogue.owner.items()}
    photos = pd.Series(own, records.usable, "Int64")
    firsts = photos.index.to_series().groupby(photos).transform("min").reindex(photos.index)
    animals = np.tile(firsts.fillna(-1).to_numpy(int)[:, None], count)
    for told, linked in review.guesses.species:
        evidence = told.method.evidence
        if (evidence.stations >= 0).any():
            evidence = replace(evidence, stations=np.full_like(evidence.stations, -1))
            linked = replace(told.method, evidence=evidence).linked(told.answers)
        clusters, faces = linked.agenda.clusters, told.photos[linked.agenda.faces]
        drawn = np.vstack(
            [one for one, _ in draw_catalogues(clusters, linked.model, count, random)]
        )
        is_placed = clusters.given.groups >= 0
        groups = pd.Series(clusters.given.groups[is_placed], told.photos[is_placed])
        # Photos that were not matched go with the others of their individual or encounter.
        kin = groups.groupby([id(records.animal(photo)) for photo in groups.index]).first()
        groups = kin.reindex([id(records.animal(photo)) for photo in photos.index]).to_numpy()
        rows = np.flatnonzero(~np.isnan(groups))
        animals[rows] = faces[drawn[:, groups[rows].astype(int)]].T
    return pd.DataFrame(animals, pd.Index(map(str, photos.index), object, name="id"))
