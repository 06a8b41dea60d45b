"""The photos by which a study matches its animals. A long encounter gives only its best."""

from collections.abc import Iterable
from itertools import compress

import pandas as pd

from wildmatch.detection.best_frames import COAT, are_best
from wildmatch.study.store.records import Records


def best_photos(records: Records, photos: Iterable[int]) -> list[int]:
    """In their order. Each must be given with all others of its animal and encounter."""
    photos, cells, encounters = list(photos), records.photos, records.rows.encounters
    table = pd.DataFrame(
        {name: [cells[one].get(name, "") for one in photos] for name in (COAT, "flank", "date")},
        dtype=object,
    )
    sightings = [(encounters.get(one) or one, id(records.animal(one))) for one in photos]
    return list(compress(photos, are_best(table, sightings)))
