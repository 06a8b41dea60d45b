"""The screen that sums a study up."""

import numpy as np
import pandas as pd

from wildmatch.app.cards import Card
from wildmatch.app.catalogue import sightings
from wildmatch.data.study.database import stations_file
from wildmatch.study.study import Study
from wildmatch.study.whereabouts import missing_in

_POINTS = 400


def screen(study: Study) -> Card:
    with study._reviewing(wait=False) as review:
        records, catalogue = review.records, review.catalogue
        seen = sightings(records).sort_index().sort_values("date", kind="stable")
        waiting = records.photos["session"][list(review.group_of)].value_counts()
        photos = records.photos["session"].value_counts(sort=False)
        animals = seen.groupby("session")["individual"].nunique()
        firsts = seen.drop_duplicates("individual")["session"].value_counts()
        sessions = pd.DataFrame(
            {"photos": photos, "waiting": waiting, "individuals": animals, "first": firsts}
        )
        sessions = sessions.fillna(0).astype(int).sort_index().rename_axis("name").reset_index()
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
            "sessions": sessions.to_dict("records"),
            "curve": _discovery(seen),
            "shouldLearn": study.should_learn,
            "learned": study._setting("learned"),
            "hasStations": bool(stations_file(study.folder)),
            "isCurrent": review.outlook.decisions == len(records.decisions),
        }


def _discovery(seen: pd.DataFrame) -> list[list]:
    """Encounters and individuals so far, the day and the session. `seen` is in order of time."""
    seen = seen.drop_duplicates(["individual", "sighting"])
    counts = (~seen["individual"].duplicated()).cumsum().tolist()
    places = np.unique(np.linspace(0, len(seen) - 1, min(len(seen), _POINTS)).astype(int))
    rows = seen[["date", "session"]].to_numpy()
    return [[n + 1, counts[n], rows[n, 0][:10], rows[n, 1]] for n in places.tolist()]


def missing(study: Study) -> Card:
    """Apart from the screen, since a sleeping disk may take long to answer."""
    with study._reading() as records:
        paths = records.paths
    lost = missing_in(records)
    return {"count": len(lost), "example": str(records.root / paths[min(lost)]) if lost else ""}
