"""The screen that sums a study up."""

from collections import Counter
from typing import Any

from natsort import natsorted

from wildmatch.app.cards import Card
from wildmatch.app.catalogue import sighting_of
from wildmatch.data.study.database import stations_file
from wildmatch.data.study.records import Records
from wildmatch.study.reviewing import Review
from wildmatch.study.study import Study
from wildmatch.study.whereabouts import missing_in

_POINTS = 400


def screen(study: Study) -> Card:
    with study._reviewing(wait=False) as review:
        records, catalogue = review.records, review.catalogue
        given = records.given
        seen = sorted(catalogue.owner, key=lambda photo: (given[photo].date, photo))
        return {
            "census": review.census(),
            "oneSided": review.one_sided,
            "photos": {
                "confirmed": len(catalogue.owner),
                "waiting": len(review.group_of),
                "unusable": len(catalogue.unusable),
            },
            "groups": len(review.groups),
            "unmatched": len(review.unmatched),
            "sessions": _sessions(review, seen),
            "curve": _discovery(records, seen),
            "shouldLearn": study.should_learn,
            "learned": study._setting("learned"),
            "hasStations": bool(stations_file(study.folder)),
            "isCurrent": review.outlook.decisions == len(records.decisions),
        }


def _sessions(review: Review, seen: list[int]) -> list[Card]:
    given, owner = review.records.given, review.catalogue.owner
    firsts = {owner[photo]: photo for photo in reversed(seen)}
    each = {(owner[photo], given[photo].session): photo for photo in seen}
    sets: dict[str, Any] = {"photos": review.records.pools, "waiting": review.group_of}
    counts = {
        key: Counter(given[photo].session for photo in photos)
        for key, photos in {**sets, "individuals": each.values(), "first": firsts.values()}.items()
    }
    return [
        {"name": name} | {key: counts[key][name] for key in counts}
        for name in natsorted(counts["photos"])
    ]


def _discovery(records: Records, seen: list[int]) -> list[list]:
    """Encounters and individuals so far, and the session. `seen` is in order of time."""
    owner, individuals, curve = records.catalogue.owner, set(), []
    sightings = {(owner[photo], sighting_of(records, photo)): photo for photo in seen}
    for count, ((one, _), photo) in enumerate(sightings.items(), 1):
        individuals.add(one)
        curve.append([count, len(individuals), records.given[photo].session])
    return curve[:: -1 - len(curve) // _POINTS][::-1]


def missing(study: Study) -> Card:
    """Apart from the screen, since a sleeping disk may take long to answer."""
    with study._reading() as records:
        paths = records.paths
    lost = missing_in(records)
    return {"count": len(lost), "example": str(records.root / paths[min(lost)]) if lost else ""}
