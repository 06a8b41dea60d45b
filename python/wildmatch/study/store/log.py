"""The log of decisions. Two copies merge by their union, and may then disagree about a value."""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from wildmatch.study.store.database import Database

_CLOCK_DIGITS = 14
PHOTO, INDIVIDUAL, DECISION = "photo", "individual", "decision"
# Wherever one of these keys stands in a decision's details, it holds one such thing or a list.
_KINDS = {
    **dict.fromkeys(["photos", "other", "others", "left_out", "released", "lent"], PHOTO),
    **dict.fromkeys(["individual", "individuals", "into", "taken_from", "mother"], INDIVIDUAL),
    **dict.fromkeys(["decision", "decisions", "upheld"], DECISION),
}
_ON_THE_SURVEY = "add", "revise", "box", "flank", "correct", "shift", "restore", "stations"
_ON_ANOTHER = "undo", "settle"  # Each is about the `decision` in its details.


class Decision(NamedTuple):
    id: int
    uid: str  # It begins with a clock that never runs back, and so gives the order.
    after: list[str]
    time: str
    who: str
    action: str
    details: dict[str, Any]  # With this study's numbers.

    @property
    def is_blind(self) -> bool:
        """It is a second opinion, which shapes only its author's own catalogue."""
        return "blind" in self.details


def uid_at(microseconds: int, after: str, rest: str) -> str:
    """Later than the id `after`, whatever the computer's clock says."""
    least = int(after[:_CLOCK_DIGITS], 16) + 1 if after else 0
    return f"{max(microseconds, least):0{_CLOCK_DIGITS}x}{rest}"


class Numbers:
    """The stored log names things by ids that no other study has. In memory they are numbers.

    A photo that was added to two copies of a study has two ids, and one number.
    """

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


class Log:
    """For a blind `observer`, it has the photos, the sheets' names, and their own decisions."""

    def __init__(self, database: Database, observer: str = "") -> None:
        self._database, self.numbers, self.observer = database, Numbers(database), observer
        self.decisions: list[Decision] = []  # In order.
        self.numbered: dict[int, Decision] = {}
        self._whole: list[Decision] = []  # With those that the observer does not see.
        self._places: dict[str, int] = {}
        self._heads: set[str] = set()
        # By place, a bit for each earlier decision that was then only in another copy.
        self._unseen: list[int] = []
        self.has_branches = False
        for number, uid, after, *about, details in sorted(
            database.rows("decisions"), key=lambda row: row[1]
        ):
            try:
                numbered = self.numbers.with_numbers(json.loads(details))
                self._hold(Decision._make([number, uid, json.loads(after), *about, numbered]))
            except (ValueError, KeyError, TypeError):
                raise database.damaged(f"decision {number} cannot be read") from None
        self.undone = self._undone()

    def __len__(self) -> int:
        return len(self.decisions)

    def standing(self, of_everyone: bool = False) -> Iterator[Decision]:
        """Those that shape the catalogue; and if asked, the blind observers' too."""
        return (
            one
            for one in self.decisions
            if one.action != "undo"
            and one.id not in self.undone
            and (of_everyone or self.observer or not one.is_blind)
        )

    def entries(self) -> list[dict[str, Any]]:
        """The individuals. A later decision may name one, though its own was undone."""
        if not self.observer:
            shown = (one for one in self._whole if not one.is_blind)
            return [entry for one in shown for entry in one.details.get("entered", ())]
        # A sheet may use a name that was first given in a decision that is not seen.
        mentioned: dict[str, dict[int, None]] = defaultdict(lambda: defaultdict(lambda: None))
        for one in self.decisions:
            _translated(one.details, mentioned.__getitem__)
        every = (entry for one in self._whole for entry in one.details.get("entered", ()))
        return [one for one in every if one["individual"] in mentioned[INDIVIDUAL]]

    def signed(self, who: str, action: str, details: dict[str, Any]) -> Decision:
        """The next decision, made now."""
        last = self._whole[-1].uid if self._whole else ""
        uid = uid_at(time.time_ns() // 1000, last, secrets.token_hex(8))
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        number = self.numbers.next(DECISION)
        if self.observer and not self._is_on_the_survey(action, details):
            who, details = self.observer, details | {"blind": True}
        return Decision(number, uid, sorted(self._heads), now, who, action, details)

    def append(self, decision: Decision) -> None:
        number, uid, after, *about, details = decision
        self.numbers.put(DECISION, [(uid, number)])
        stored = json.dumps(self.numbers.with_uids(details), separators=(",", ":"))
        self._database.put("decisions", [(number, uid, json.dumps(after), *about, stored)])
        self._hold(decision)
        if decision.action == "undo":
            self.undone = self._undone()

    def are_unaware(self, one: Decision, other: Decision) -> bool:
        """Whether each was made in a copy that lacked the other."""
        earlier, later = sorted([self._places[one.uid], self._places[other.uid]])
        return bool(self._unseen[later] >> earlier & 1)

    def could_see(self, later: Decision, earlier: Decision) -> bool:
        """Whether the author of one decision had the other before them."""
        if later.uid <= earlier.uid or self.are_unaware(later, earlier):
            return False
        return not later.is_blind or self._is_seen_by(later.who, earlier)

    def _is_seen_by(self, observer: str, decision: Decision) -> bool:
        if decision.action in _ON_ANOTHER:
            target = self.numbered.get(decision.details["decision"])
            return target is not None and self._is_seen_by(observer, target)
        is_own = decision.is_blind and decision.who == observer
        return is_own or decision.action in _ON_THE_SURVEY

    def _is_on_the_survey(self, action: str, details: dict[str, Any]) -> bool:
        """A date or a box is corrected for everyone, since it says nothing of who is who."""
        if action in _ON_ANOTHER:
            target = self.numbered[details["decision"]]
            return self._is_on_the_survey(target.action, target.details)
        return action in _ON_THE_SURVEY

    def _hold(self, decision: Decision) -> None:
        place = len(self._whole)
        unseen = None if decision.after else (1 << place) - 1
        for known in map(self._places.__getitem__, decision.after):
            bits = self._unseen[known]
            if known < place - 1:
                bits |= (1 << place) - (1 << known + 1)
            unseen = bits if unseen is None else unseen & bits
        self._unseen.append(unseen or 0)
        self.has_branches |= bool(unseen)
        self._places[decision.uid] = place
        self._heads = self._heads.difference(decision.after) | {decision.uid}
        self._whole.append(decision)
        if not self.observer or self._is_seen_by(self.observer, decision):
            self.decisions.append(decision)
            self.numbered[decision.id] = decision

    def _undone(self) -> set[int]:
        """An undo can itself be undone. With the merging of a copy goes all that it brought."""
        undone: set[int] = set()
        for one in reversed(self._whole):
            if one.action == ("sync" if one.id in undone else "undo"):
                undone.update(one.details["decisions"])
        return undone


class Claim(NamedTuple):
    decision: Decision
    value: Any


class Claims:
    """A claim replaces those that its author knew of. A log that never forked needs none."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._held: dict[Hashable, list[Claim]] = {}
        self._shared: dict[Any, None] = {}  # The things with several, in order.

    def on(self, thing: Hashable) -> list[Claim]:
        return self._held.get(thing, [])

    def rivals_of(self, decision: Decision, thing: Hashable) -> list[Claim]:
        return [one for one in self.on(thing) if self._log.are_unaware(one.decision, decision)]

    def make(self, decision: Decision, thing: Hashable, value: Any) -> None:
        if self._log.has_branches:
            rivals = self.rivals_of(decision, thing)
            self._held[thing] = [*rivals, Claim(decision, value)]
            if rivals:
                self._shared[thing] = None
            else:
                self._shared.pop(thing, None)

    def contested(self) -> dict[Any, list[Claim]]:
        """The things on which they differ. The last claim is the one that holds."""
        shared = ((thing, self._held[thing]) for thing in self._shared)
        return {
            thing: claims
            for thing, claims in shared
            if any(one.value != claims[0].value for one in claims)
        }
