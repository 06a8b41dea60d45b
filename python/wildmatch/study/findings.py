"""What `check` found in a study, for as long as it still applies."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from wildmatch.catalogue.checking import SAME_ANIMAL, TWO_ANIMALS
from wildmatch.data.study.catalogue import Catalogue, finding_key


class Finding(NamedTuple):
    kind: str
    score: float
    photo: int
    other: int
    individual: int  # Those of the two photos, at the time.
    other_individual: int
    apart: list[int]  # For two animals under one name, the photos of one.

    @property
    def about(self) -> dict[str, Any]:
        """As a decision to dismiss it has it."""
        if self.kind == SAME_ANIMAL:
            return {
                "kind": self.kind,
                "photos": [],
                "individuals": [self.individual, self.other_individual],
            }
        photo = min(self.apart, default=self.photo)
        return {"kind": self.kind, "photos": [photo], "individuals": [self.individual]}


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
        if is_unmoved and is_uncured and finding_key(**one.about) not in catalogue.dismissed:
            yield one._replace(apart=[photo for photo in one.apart if photo in own.photos])
