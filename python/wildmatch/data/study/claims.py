"""What the copies of a study said about one thing, each without knowing of the other."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from wildmatch.data.study.log import Decision, Log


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
