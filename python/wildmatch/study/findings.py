"""What `check` found in a study, for as long as it still applies."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pandas as pd

from wildmatch.catalogue.checking import SAME_ANIMAL, TWO_ANIMALS
from wildmatch.data.study.catalogue import Catalogue


class Finding(NamedTuple):
    kind: str
    score: float
    photo: int
    other: int
    individual: int  # Those of the two photos, at the time.
    other_individual: int
    apart: list[int]  # For two animals under one name, the photos of one.

    @property
    def key(self) -> str:
        """Stays the same when the check is run again, so that a dismissal lasts."""
        if self.kind == SAME_ANIMAL:
            return "{} {} {}".format(self.kind, *sorted([self.individual, self.other_individual]))
        return f"{self.kind} {min(self.apart, default=self.photo)} {self.individual}"


def findings_in(table: pd.DataFrame) -> list[Finding]:
    """From the rows of `check`, in whose table an individual's name was its number."""
    numbers = table[["id", "other_id", "identity", "other_identity"]].to_numpy(int).tolist()
    return [
        Finding(kind, round(float(score), 2), *four, list(map(int, json.loads(apart or "[]"))))  # type: ignore[call-arg]
        for kind, score, four, apart in zip(
            table["kind"], table["score"], numbers, table["apart_ids"], strict=True
        )
    ]


def standing(findings: Iterable[Finding], catalogue: Catalogue) -> Iterator[Finding]:
    for one in findings:
        own, other = catalogue.now(one.individual), catalogue.now(one.other_individual)
        is_unmoved = one.photo in own.photos and one.other in other.photos
        is_uncured = (own is other) == (one.kind == TWO_ANIMALS)
        if is_unmoved and is_uncured and one.key not in catalogue.dismissed:
            yield one._replace(apart=[photo for photo in one.apart if photo in own.photos])
