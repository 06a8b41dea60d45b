"""What page/review.js needs to know of each query."""

import hashlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from wildmatch.catalogue.decisions import DECISIONS, REJECT, Review
from wildmatch.data.names import full_names
from wildmatch.data.photos import Photos, animals, column
from wildmatch.data.study.individuals import BETWEEN_ALIASES
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.openset.result import IdentifyResult, matches_of
from wildmatch.report.content import Record
from wildmatch.runs.result import MatchResult
from wildmatch.storage import content_hash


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
        marks, animals(matches._photos["query"]), crowded, strict=True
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
