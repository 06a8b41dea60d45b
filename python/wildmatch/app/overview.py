"""The screen that sums a study up."""

from collections import Counter
from contextlib import suppress
from typing import Any

from natsort import natsorted

from wildmatch.app.cards import Card
from wildmatch.app.catalogue import sighting_of
from wildmatch.data.study.kept import frames_of
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.study.reviewing import Review
from wildmatch.study.study import Study

_POINTS = 400


def screen(study: Study) -> Card:
    with study._reviewing(wait=False) as review:
        records, catalogue, learned = review.records, review.catalogue, study._learned()
        seen = sorted(catalogue.owner, key=lambda photo: (records.cell(photo, "date"), photo))
        return {
            "census": review.census(),
            "oneSided": review.one_sided,
            "photos": {
                "confirmed": len(catalogue.owner),
                "waiting": len(review.group_of),
                "unusable": len(catalogue.unusable),
            },
            "groups": len(review.groups),
            "pairs": len(review.pair_questions),
            "unmatched": len(review.unmatched),
            "sessions": _sessions(review, seen),
            "curve": _discovery(records, seen),
            "shouldLearn": study.should_learn,
            "learned": learned if "photos" in learned else None,
            "hasStations": bool(records.stations.setups),
            "isCurrent": review.outlook.decisions == len(records.log),
        }


def _sessions(review: Review, seen: list[int]) -> list[Card]:
    owner = review.catalogue.owner
    session = {photo: row.get("session", "") for photo, row in review.records.photos.items()}
    firsts = {owner[photo]: photo for photo in reversed(seen)}
    each = {(owner[photo], session[photo]): photo for photo in seen}
    sets: dict[str, Any] = {"photos": session, "waiting": review.group_of}
    counts = {
        key: Counter(session[photo] for photo in photos)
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
        curve.append([count, len(individuals), records.cell(photo, "session")])
    return curve[:: -1 - len(curve) // _POINTS][::-1]


def missing(study: Study) -> Card:
    """Apart from the screen, since a sleeping disk may take long to answer."""
    with study._reading() as records:
        files, frames = records.files, frames_of(records.photos)
    lost = (seen := files.look_at(frames)).lost
    with suppress(InputError), study._writing() as records:  # The study may be read-only.
        records.files.remember(seen.fresh)
    return {"count": len(lost), "example": str(files.file(min(lost))) if lost else ""}
