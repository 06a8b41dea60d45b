"""The screens that compare a photo with its candidates."""

from itertools import islice
from typing import Any

import pandas as pd

from wildmatch.app.cards import Card, cards_of, picture_of
from wildmatch.app.pictures import Pictures
from wildmatch.data.study.catalogue import Individual
from wildmatch.study import naming
from wildmatch.study.reviewing import Question, Review
from wildmatch.study.study import Study

_PHOTOS_OF_A_CANDIDATE, _SET_ASIDE_SHOWN, _AHEAD = 24, 60, 4


def screen(review: Review, photo: int | None, other: int | None) -> Card:
    """The next question, or the one about `photo` if that is still open."""
    records, asked = review.records, None
    if photo in review.group_of:
        asked = review.question(photo, other, again=True)
    elif (asked := next(review.questions(), None)) is None:
        firsts = [group[0] for group in review.groups]
        return {
            "photos": [],
            "setAside": cards_of(records, firsts[:_SET_ASIDE_SHOWN]),
            "waiting": len(firsts),
        }
    names, candidates = naming.full_names(review.catalogue), []
    for own, theirs, chance in asked.candidates:
        one, every = review.catalogue.owner.get(theirs), review.animal(theirs)
        alike = review.outlook.matching.alike([own]) if review.outlook.matching else []
        best = [theirs, *(photo for _, photo in alike if photo in every)]
        shown = list(dict.fromkeys([*best, *sorted(every, reverse=True)]))[:_PHOTOS_OF_A_CANDIDATE]
        likely = None if one else review.guess(list(every))
        candidates.append(
            {
                "individual": one and one.id,
                "name": one and names[one],
                "sex": one and one.sex,
                "notes": one and one.notes,
                "guess": names[likely] if isinstance(likely, Individual) else None,
                "probability": chance,
                "own": own,
                "count": len(every),
                "photos": cards_of(records, shown),
            }
        )
    photos = cards_of(records, asked.photos)
    shown_cards: list[Any] = [candidate["photos"] for candidate in candidates]
    stations = {one["station"] for cards in (photos, *shown_cards) for one in cards}
    return {
        "photos": photos,
        "candidates": candidates,
        "isMatched": any(one in review.outlook.cluster for one in asked.photos),
        "places": {
            name: list(records.stations.loc[name]) for name in stations & {*records.stations.index}
        },
        "waiting": len(review.groups),
    }


def upcoming(review: Review) -> list[Card]:
    def pair(question: Question) -> tuple[int, ...]:
        return question.candidates[0][:2] if question.candidates else (question.photos[0],)

    photos = (photo for one in islice(review.questions(), _AHEAD) for photo in pair(one))
    return [picture_of(review.records, photo) for photo in photos]


def who_is(study: Study, pictures: Pictures, photo: int) -> Card:
    found = study.who_is(pictures.table_of(photo))
    with study._reading() as records:
        cards = cards_of(records, map(int, found["candidate_id"]))
        candidates = [
            {
                "individual": one.id,
                "name": name,
                "probability": None if pd.isna(chance) else chance,
                "photo": card,
            }
            for card, name, chance in zip(
                cards, found["identity"], found["probability"].tolist(), strict=True
            )
            if (one := records.catalogue.owner.get(card["id"]))
        ]
    return {
        "photo": {"id": photo, "version": 0},
        "candidates": candidates if found["score"].any() else [],
    }
