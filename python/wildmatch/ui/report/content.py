"""What a report says. Its scripts lay that out, and treat every value as text."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wildmatch.errors import InputError
from wildmatch.io.names import full_names
from wildmatch.io.photos import Photos, animals, column, is_guess
from wildmatch.messages import log
from wildmatch.openset.identify_result import IdentifyResult, matches_of
from wildmatch.runs.match_result import MatchResult
from wildmatch.storage import content_hash
from wildmatch.study.review_files import DECISIONS, REJECT, Review
from wildmatch.study.store.individuals import BETWEEN_ALIASES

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


def key_of(parts: list[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def run_key(folder: Path) -> str:
    """What the browser keeps this run's decisions under, apart from any other run's."""
    return key_of([str(folder.resolve()), content_hash(folder / "run.json")])


def known_names(gallery: Photos) -> list[Record]:
    """Each individual's `name`, and the `aliases` that it also answers to."""
    others: dict[str, set[str]] = defaultdict(set)
    cells = full_names(gallery.table), gallery.table["identity"], column(gallery, "alias")
    for name, short, former in zip(*cells, strict=True):
        others[name] |= {short, *former.split(BETWEEN_ALIASES)} - {name, ""}
    return [{"name": name, "aliases": sorted(others[name])} for name in sorted(others) if name]


def mark_those_alone(photos: list[Record], guess: str) -> None:
    """decisions.csv does not say which photos were taken out of their row. They are the few."""
    names = [
        None if "decided" not in one else one["decided"][0] != REJECT and one["decided"][1]
        for one in photos
    ]
    counts = Counter(names)
    usual = max(counts, key=lambda name: (counts[name], name is None, name == guess, bool(name)))
    for one, name in zip(photos, names, strict=True):
        if "decided" in one:
            one["decided"] = [*one["decided"], name != usual]


def review_marks(result: IdentifyResult | MatchResult, folder: Path) -> list[Record]:
    """Its `id`, its `key` in the browser's storage, and what the run's decisions.csv `decided`."""
    matches = matches_of(result)
    marks: list[Record] = [{"id": name} for name in matches.queries["id"]]
    crowded = matches.queries["path"].duplicated(keep=False)
    taken = set()
    for mark, animal, is_one_of_several in zip(
        marks, animals(matches.photos["query"]), crowded, strict=True
    ):
        with suppress(OSError, ValueError):
            which = (animal.box or mark["id"]) if is_one_of_several else None
            key = key_of([content_hash(animal.file), which])
            mark["key"] = key_of([key, mark["id"]]) if key in taken else key  # A copy of a file.
            taken.add(key)
    if (folder / DECISIONS).exists():
        try:
            decided = Review(result).decisions(folder / DECISIONS)
        except InputError as error:
            log.warning(f"The report does not show the earlier decisions. {error}")
        else:
            for row, *decision in decided.itertuples():
                marks[row]["decided"] = decision
    return marks
