"""Individuals that were named with no sight of each other, and may be one animal."""

from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from wildmatch.data.photos import Photos
from wildmatch.openset.identification import identify

_WORTH_ASKING, _MOST_EACH, _CANDIDATES = 0.05, 3, 50


class Likeness(NamedTuple):
    photo: int
    other: int
    probability: float


def likely_pairs(arrived: Photos, others: Photos, **options: Any) -> list[Likeness]:
    """A pair of photos for each likely pair of individuals, the likeliest first."""
    table, keys = arrived.table, ["own", "identity"]
    queries = replace(arrived, table=table.assign(encounter=table["identity"], identity=""))
    result, owner = identify(others, queries, by="encounter", **options), table.set_index("id")
    named = result.to_frame()
    named = named.assign(identity=named["candidate"])
    asked = result.questions.rename(columns={"other_identity": "identity"})
    pairs, matches = (
        one.assign(own=one["query_id"].map(owner["identity"]))
        for one in (pd.concat([named, asked]), result.matches.to_frame(_CANDIDATES))
    )
    pairs = pairs[(pairs["identity"] != "") & (pairs["probability"] >= _WORTH_ASKING)]
    pairs = pairs.sort_values("probability", ascending=False, kind="stable").drop_duplicates(keys)
    clearest = matches.sort_values(["probability", "score"], ascending=False).drop_duplicates(keys)
    shown = clearest.set_index(keys)[["query_id", "candidate_id"]].apply(tuple, axis=1).to_dict()
    any_of = others.table.groupby("identity")["id"].first()
    return [
        Likeness._make([*map(int, shown.get((own, name), (photo, any_of[name]))), round(chance, 3)])
        for own, name, photo, chance in pairs.groupby("own")
        .head(_MOST_EACH)[[*keys, "query_id", "probability"]]
        .itertuples(index=False)
    ]
