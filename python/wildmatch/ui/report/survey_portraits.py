"""Each individual's best photo of each side, as pixels alone."""

import base64
from collections import defaultdict
from contextlib import suppress

import cv2
import numpy as np
import pandas as pd

from wildmatch.io.images import Animal, Unreadable, read_crop
from wildmatch.io.people import may_show_people
from wildmatch.io.photos import animals
from wildmatch.messages import log
from wildmatch.parallel import map_in_threads
from wildmatch.study.matching import references
from wildmatch.study.store.photo_files import THREADS
from wildmatch.study.study import Study
from wildmatch.ui.report.pictures import jpeg

_TRIED = 8  # Photos of each side, spread over its sightings.
_JUDGED_SIDE, _SHOWN_SIDE = 256, 720


def portraits(study: Study, confirmed: pd.DataFrame) -> dict[str, dict[str, str]]:
    """By name and flank, an address that holds the picture. "" serves where a flank is lacking."""
    with study.reading() as records:
        photos = references(records, study.pictures)
    places = pd.Series(animals(photos), photos.table.index, object)
    if (is_withheld := may_show_people(confirmed)).any():
        log.info(f"The report shows none of the {is_withheld.sum():,} photos that may have people.")
    confirmed = confirmed[~is_withheld]
    tried = {}
    for name, own in confirmed[confirmed.index.isin(places.index)].groupby("identity"):
        has_both = {"left", "right"} <= set(own["flank"])
        for flank, of_side in own.groupby("flank"):
            if flank or not has_both:
                step = -(-len(of_side) // _TRIED)
                tried[name, flank] = places[of_side.index[step // 2 :: step]].tolist()

    found: dict[str, dict[str, str]] = defaultdict(dict)
    pictures = map_in_threads(_best_of, tried.values(), THREADS)
    for (name, flank), picture in zip(tried, pictures, strict=True):
        if picture:
            found[name][flank] = "data:image/jpeg;base64," + base64.b64encode(picture).decode()
    return found


def _best_of(tried: list[Animal]) -> bytes | None:
    with suppress(Unreadable):
        return jpeg(read_crop(max(tried, key=_quality), _SHOWN_SIDE, use_mask=False).pixels)
    return None


def _quality(animal: Animal) -> float:
    """The contrast at the size of a coat's marks, which is low if it is small, blurred or dark."""
    with suppress(Unreadable):
        crop = read_crop(animal, _JUDGED_SIDE, use_mask=False)
        grey = cv2.cvtColor(crop.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        marks = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 2)
        height, width = marks.shape
        # The scenery is at the rim, and a box at the frame's edge seldom holds the whole animal.
        middle = marks[height // 4 : height - height // 4, width // 4 : width - width // 4]
        gaps = *crop.extent[:2], *np.subtract(crop.photo_size, crop.extent[2:])
        return float(np.abs(middle).mean()) / (2 if animal.box and min(gaps) < 2 else 1)
    return -1
