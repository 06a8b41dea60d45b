"""A study's decisions, in the terms of the run that matched one of its species."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from wildmatch.openset.answers import NO, UNSURE, YES, PairAnswers
from wildmatch.openset.link_method import LinkMethod
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.photo_rows import FRAME
from wildmatch.study.store.records import Records

_WORDS = {
    **dict.fromkeys(["name", "same", "merge", "uphold"], YES),
    **dict.fromkeys(["different", "unname"], NO),
    "unsure": UNSURE,
}


class Told(NamedTuple):
    method: LinkMethod  # Its gallery has the names that hold now.
    answers: PairAnswers
    photos: np.ndarray  # The study's number for each of the method's.
    individuals: set[Individual]  # Those that have a photo in it.


def tell(records: Records, method: LinkMethod, photos: np.ndarray) -> Told:
    catalogue, count = records.catalogue, method.evidence.queries
    owners = map(catalogue.owner.get, photos[count:].tolist())
    names = np.array([one.id if one else -1 for one in owners], np.int64)
    method = _renamed(method, names.tobytes())
    photos = np.append(photos[:count], photos[count:][names >= 0])
    place = {photo: at for at, photo in enumerate(photos.tolist())}

    # The first photo of each animal stands for it, and one of the gallery if there is any.
    anchors: dict[int, int] = {}
    joined, unusable = [], []
    for photo, at in sorted(place.items(), key=lambda one: one[1] < count):
        if not (animal := records.animal(photo)):
            unusable.append(at)
        elif anchors.setdefault(id(animal), at) != at and at < count:
            joined.append((at, anchors[id(animal)]))

    def stand_in(among: Sequence[int]) -> int | None:
        is_there = (place[one] for one in among if one in place and records.animal(one))
        return next(is_there, anchors.get(id(records.animal(among[0]))))

    pairs, words = [], []
    for own, other, word in _said(records):
        is_one = other in records.animal(own[0])
        is_disputed = own[0] in catalogue.disputes or other in catalogue.disputes
        if is_disputed or (word != UNSURE and is_one != (word == YES)):
            continue  # A later decision has overruled it.
        first, second = stand_in(own), stand_in([other])
        if first is not None and second is not None and min(first, second) < count:
            pairs.append((first, second))
            words.append(word)

    individuals = {catalogue.owner[photo] for photo in place.keys() & catalogue.owner.keys()}
    added = sorted((at, one) for one in individuals if (at := anchors[id(one.photos)]) < count)
    # A sheet's name is as sure as the gallery's, even where none of its photos could be matched.
    is_listed = np.array([not one.photos.isdisjoint(catalogue.listed) for _, one in added], bool)
    firsts = np.array([at for at, _ in added], int)
    answers = PairAnswers(
        np.array(pairs, int).reshape(-1, 2).T,
        np.array(words, str),
        firsts[is_listed],
        firsts[~is_listed],
        np.flatnonzero([photo in catalogue.owner for photo in photos[:count].tolist()]),
        np.array(unusable, int),
        np.array(joined, int).reshape(-1, 2).T,
    )
    return Told(method, answers, photos, individuals)


@lru_cache(8)
def _renamed(method: LinkMethod, names: bytes) -> LinkMethod:
    """It is kept, since it remembers how it links the photos unaided."""
    numbers, evidence = np.frombuffer(names, np.int64), method.evidence
    evidence = evidence.with_gallery(numbers >= 0, pd.factorize(numbers[numbers >= 0])[0])
    return replace(method, evidence=evidence)


def _said(records: Records) -> Iterator[tuple[Sequence[int], int, str]]:
    """Some photos, another, and whether they are one animal. A `no` given twice is final."""
    catalogue = records.catalogue
    for decision in records.log.standing():
        details, word = decision.details, _WORDS.get(decision.action)
        if word and (other := details.get("other") or (word == UNSURE and details["photos"][0])):
            yield details["photos"], other, word
        for photo in {id(records.animal(n)): n for n in details.get("left_out", ())}.values():
            if decision.action != "unusable":
                yield [photo], details["photos"][0], NO
    for photo, others in records.rows.beside.items():
        if photo in records.groups:
            yield from 2 * [([photo], one, NO) for one in others if one in catalogue.owner]
    for photo in records.groups if catalogue.rejected else ():
        for one in map(catalogue.now, catalogue.rejected.get(records.cell(photo, FRAME), ())):
            yield from 2 * [([photo], min(one.photos), NO)] if one.photos else ()
