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
    """Adds `is_held`, for a third of the individuals and a third of the others' encounters."""
    # Only photos that no model was trained on may be queries, so those are held out first.
    draw = random.random(photos["encounter"].max() + 1)[photos["encounter"]] + ~photos["unseen"]
    place = draw.groupby(photos["individual"]).rank(method="dense")
    encounters = place.groupby(photos["individual"]).transform("max")
    turn = random.permutation(photos["individual"].max() + 1)[photos["individual"]]
    is_held = (turn % 3 == third) | (place <= np.floor(encounters / 3).clip(1) * (encounters > 1))
    return photos.assign(draw=draw, turn=turn, is_held=is_held)


def seen_twice(photos: pd.DataFrame) -> int:
    twice = photos.groupby("individual")["encounter"].transform("nunique") > 1
    return photos["individual"][twice & photos["unseen"]].nunique()
