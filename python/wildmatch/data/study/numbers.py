"""The log names things by ids that no other study has. In memory, each has a short number."""

import secrets
from collections.abc import Callable, Iterable
from typing import Any

from wildmatch.data.study.database import Database

PHOTO, INDIVIDUAL, DECISION = "photo", "individual", "decision"
# Wherever one of these keys stands in a decision's details, it holds one such thing or a list.
_KINDS = {
    **dict.fromkeys(["photos", "other", "others", "left_out", "released"], PHOTO),
    **dict.fromkeys(["individual", "individuals", "into", "taken_from", "mother"], INDIVIDUAL),
    **dict.fromkeys(["decision", "decisions"], DECISION),
}


class Numbers:
    """A photo that was added to two copies of a study has two ids, and one number."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.of: dict[str, dict[str, int]] = {kind: {} for kind in (PHOTO, INDIVIDUAL, DECISION)}
        for kind, uid, number in database.execute("SELECT * FROM numbers"):
            self.of[kind][uid] = number
        self.of[DECISION].update(database.execute("SELECT uid, id FROM decisions"))
        self.uids = {
            kind: dict(zip(numbers.values(), numbers, strict=True))
            for kind, numbers in self.of.items()
        }
        self._last = {kind: max(uids, default=0) for kind, uids in self.uids.items()}

    def next(self, kind: str) -> int:
        return self._last[kind] + 1

    def new(self, kind: str, uid: str | None = None) -> int:
        self.put(kind, [(uid or secrets.token_hex(10), number := self.next(kind))])
        return number

    def put(self, kind: str, pairs: Iterable[tuple[str, int]]) -> None:
        for uid, number in (listed := list(pairs)):
            self.of[kind][uid] = number
            self.uids[kind].setdefault(number, uid)
            self._last[kind] = max(self._last[kind], number)
        if kind != DECISION:  # Its own row holds its number.
            self._database.put("numbers", [(kind, *pair) for pair in listed])

    def with_numbers(self, details: dict[str, Any]) -> dict[str, Any]:
        return _translated(details, lambda kind: self.of[kind])

    def with_uids(self, details: dict[str, Any]) -> dict[str, Any]:
        return _translated(details, lambda kind: self.uids[kind])


def _translated(value: Any, words: Callable[[str], dict[Any, Any]]) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_translated(one, words) for one in value]
    if not isinstance(value, dict):
        return value
    translated = {}
    for key, part in value.items():
        if key not in _KINDS or part is None:
            translated[key] = _translated(part, words)
        elif isinstance(part, list):
            translated[key] = list(map(words(_KINDS[key]).__getitem__, part))
        else:
            translated[key] = words(_KINDS[key])[part]
    return translated
