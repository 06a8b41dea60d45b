"""Photos as every screen shows them, and the screens that compare one with its candidates."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any
from zlib import crc32

from wildmatch.study import name_lookup
from wildmatch.study.disagreements import dispute_in_words
from wildmatch.study.history import in_words
from wildmatch.study.review import Candidate, Question, Review
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.log import Decision
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.study.who_is import NO_COAT
from wildmatch.ui.app.scored_marks import turning_in
from wildmatch.ui.app.served_pictures import Pictures

Card = dict[str, Any]
_SHOWN = ["date", "station", "session", "encounter"]
_PHOTOS_OF_A_CANDIDATE, _SET_ASIDE_SHOWN, _AHEAD = 24, 60, 4


def picture_of(records: Records, photo: int) -> Card:
    """`version` changes with the box, so that a browser may keep each picture."""
    return {"id": photo, "version": crc32(records.cell(photo, "bbox").encode())}


def state_of(records: Records, photo: int) -> int:
    """It changes with who the photo shows or does not, so a page that is out of date is told."""
    one, group = records.catalogue.owner.get(photo), records.groups.get(photo, ())
    who = (one.id, one.name) if one else (group[:1], len(group))
    return crc32(ascii((who, len(records.catalogue.different.get(photo, ())))).encode())


def cards_of(records: Records, photos: Iterable[int]) -> list[Card]:
    return [
        picture_of(records, photo)
        | {name: records.cell(photo, name) for name in _SHOWN}
        | {"path": records.path_of(photo), "flank": records.flank_of(photo)}
        | {"place": records.place_of(photo), "state": state_of(records, photo)}
        for photo in photos
    ]


def lines_of(records: Records, decisions: Iterable[Decision]) -> list[Card]:
    """`undoneBy` is the decision to undo in order to restore one."""
    undos = {
        number: one.id
        for one in records.log.decisions
        if one.action == "undo" and one.id not in records.log.undone
        for number in one.details["decisions"]
    }
    return [
        {
            "id": one.id,
            "time": one.time,
            "who": one.who,
            "action": one.action,
            "text": in_words(records, one),
            "undoneBy": undos.get(one.id),
            "isUndone": one.id in records.log.undone,
            "photos": [
                picture_of(records, photo)
                for photo in (*one.details.get("photos", ())[:1], one.details.get("other"))
                if photo in records.photos
                and one.action != "add"
                and (records.log.observer or not one.is_blind)
            ],
        }
        for one in decisions
        if one.who
    ]


def question(review: Review, photo: int | None, other: int | None) -> Card:
    """The next question, or the one about `photo` if that is still open."""
    records, asked = review.records, review.about(photo, other) if photo else None
    if (asked := asked or next(review.questions(), None)) is None:
        firsts = [group[0] for group in review.groups]
        return {
            "photos": [],
            "setAside": cards_of(records, firsts[:_SET_ASIDE_SHOWN]),
            "waiting": len(firsts),
        }
    names = name_lookup.full_names(review.catalogue)
    candidates = [_candidate(review, one, names) for one in asked.candidates]
    named = review.catalogue.owner.get(asked.photos[0])
    own_first = dict.fromkeys([*(one.photo for one in asked.candidates), *asked.photos])
    photos = cards_of(records, list(own_first)[:_PHOTOS_OF_A_CANDIDATE] if named else asked.photos)
    for card in photos:
        card["group"] = 0 if named else review.group_of[card["id"]][0]
    places = {card["place"] for card in chain(photos, *(one["photos"] for one in candidates))}
    return {
        "photos": photos,
        "candidates": candidates,
        "name": named and names[named],
        "dispute": dispute_in_words(records, asked.photos[0]),
        "isMatched": bool(named) or any(one in review.guesses.cluster for one in asked.photos),
        "places": {name: records.positions[name] for name in places & records.positions.keys()},
        "kind": asked.kind,
        "new": asked.new,
        "left": review.left,
        "mayBeTurned": bool(turning_in(review.guesses.matching)),
    }


def _candidate(review: Review, candidate: Candidate, names: dict[Individual, str]) -> Card:
    """Its photos that match best come first, and then its latest."""
    own, theirs, chance = candidate
    one, every = review.catalogue.owner.get(theirs), review.animal(theirs)
    alike = review.guesses.matching.alike([own]) if review.guesses.matching else []
    best = [theirs, *(photo for _, photo in alike if photo in every)]
    shown = list(dict.fromkeys([*best, *sorted(every, reverse=True)]))[:_PHOTOS_OF_A_CANDIDATE]
    likely = None if one else review.guess(list(every))
    return {
        "individual": one and one.id,
        "name": one and names[one],
        "sex": one and one.sex,
        "notes": one and one.notes,
        "guess": names[likely] if isinstance(likely, Individual) else None,
        "probability": chance,
        "own": own,
        "count": len(every),
        "photos": cards_of(review.records, shown),
    }


def upcoming(review: Review) -> list[list[Card]]:
    def pair(question: Question) -> tuple[int, ...]:
        return question.candidates[0][:2] if question.candidates else (question.photos[0],)

    pairs = map(pair, islice(review.questions(), _AHEAD))
    return [[picture_of(review.records, photo) for photo in two] for two in pairs]


def who_is(study: Study, pictures: Pictures, photo: int) -> Card:
    found = study.who_is(pictures.table_of(photo))
    with study.reading() as records:
        cards = cards_of(records, map(int, found["candidate_id"]))
        chances = found["probability"].tolist()
        candidates = [
            {"individual": one.id, "name": name, "probability": chance, "photo": card}
            for card, name, chance in zip(cards, found["identity"], chances, strict=True)
            if (one := records.catalogue.owner.get(card["id"]))
        ]
    none, obstacle = found[["none_of_them", "obstacle"]].iloc[0] if len(found) else (1, NO_COAT)
    return {
        "photo": {"id": photo, "version": 0},
        "candidates": [] if obstacle else candidates,
        "none": none,
        "obstacle": obstacle,
    }
