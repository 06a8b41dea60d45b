"""What a report says. page/report.js lays it out, and treats every value as text."""

from dataclasses import dataclass, field
from typing import Any

from wildmatch.data.names import full_names
from wildmatch.data.photos import Photos, is_guess

Record = dict[str, Any]


@dataclass
class Content:
    title: str
    paragraphs: list[str]
    table: list[list[str]] = field(default_factory=list)  # The first row is the header.
    figures: list[tuple[str, str]] = field(default_factory=list)  # A file, and its caption.
    asides: list[tuple[str, str]] = field(default_factory=list)  # The same, for small square ones.
    # One of these two. A query has `candidates`; a sheet has a `title`, a `note` and `photos`.
    queries: list[Record] = field(default_factory=list)
    sheets: list[Record] = field(default_factory=list)
    filters: list[str] = field(default_factory=list)  # Values of their `kind`.
    # The keys that decide on a row, besides Accept, and their labels. With none, no review.
    choices: dict[str, str] = field(default_factory=dict)
    known: list[Record] = field(default_factory=list)  # What a typed name is checked against.


def photo(picture: str | None, path: str, label: str = "", **rest: Any) -> Record:
    return {"picture": picture, "path": path, "label": label, **rest}


def chance(probability: float) -> str:
    """Never 0% or 100%, which no calibration can promise."""
    if probability != probability:
        return ""
    return "under 1%" if probability < 0.01 else f"{min(probability, 0.99):.0%}"


def labels_of(gallery: Photos) -> list[str]:
    names, guesses = full_names(gallery.table), is_guess(gallery)
    return [(n or "No name") + " (a guess)" * g for n, g in zip(names, guesses, strict=True)]
