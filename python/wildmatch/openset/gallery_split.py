"""Holding out part of a gallery as if it were new queries, to fit either method on."""

import numpy as np
import pandas as pd

from wildmatch.search.index import Index


def sightings(index: Index) -> pd.DataFrame:
    """Each confirmed photo's `individual`, `burst`, `encounter`, and whether it is `unseen`."""
    labels, bursts = index.labels, index.embedder.groups.burst
    photos = pd.DataFrame({"individual": labels.individuals, "unseen": labels.unseen})
    # Frames of one burst are one encounter, whatever the table says.
    return photos.assign(burst=bursts, encounter=labels.encounters[bursts])[labels.certain]


def held_out(photos: pd.DataFrame, random: np.random.Generator, third: int = 0) -> pd.DataFrame:
    """`is_later` marks a third of each one's encounters. `is_held` adds a third of all animals."""
    # Only photos that no model was trained on may be queries, so those are held out first.
    draw = random.random(photos["encounter"].max() + 1)[photos["encounter"]] + ~photos["unseen"]
    place = draw.groupby(photos["individual"]).rank(method="dense")
    encounters = place.groupby(photos["individual"]).transform("max")
    turn = random.permutation(photos["individual"].max() + 1)[photos["individual"]]
    is_later = place <= np.floor(encounters / 3).clip(1)
    is_held = (turn % 3 == third) | (is_later & (encounters > 1))
    return photos.assign(draw=draw, turn=turn, is_held=is_held, is_later=is_later)


def seen_twice(photos: pd.DataFrame) -> int:
    twice = photos.groupby("individual")["encounter"].transform("nunique") > 1
    return photos["individual"][twice & photos["unseen"]].nunique()
