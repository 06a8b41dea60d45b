"""Running a matcher on chosen pairs. It sees each pair once, however often it is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.errors import InputError
from wildmatch.features.descriptions import descriptions
from wildmatch.matching.collection import Collection
from wildmatch.messages import Stopwatch, progress
from wildmatch.models.matcher import Matcher
from wildmatch.parallel import map_in_threads

_CANDIDATES_PER_CALL = 32  # A few seconds of work, so that Ctrl-C is soon obeyed.


@dataclass
class Pairwise:
    matcher: Matcher
    measure: Callable[[Any, Sequence[Any]], ArrayLike]  # As `matcher.score`.
    collection: Collection
    stopwatch: Stopwatch
    _scores: dict[tuple[int, int], float] = field(default_factory=dict)

    def __call__(
        self, queries: np.ndarray, candidates: np.ndarray, wanted: np.ndarray
    ) -> np.ndarray:
        """The photos are given by their content, in arrays that broadcast to `wanted`."""
        ends = (
            np.broadcast_to(side, wanted.shape)[wanted].tolist() for side in (queries, candidates)
        )
        pairs = list(zip(*ends, strict=True))
        pending: dict[int, list[int]] = {}
        for query, candidate in dict.fromkeys(pairs):
            if (query, candidate) not in self._scores:
                pending.setdefault(query, []).append(candidate)
        if pending:
            self._score(pending)
        scores = np.zeros(wanted.shape, np.float32)
        scores[wanted] = [self._scores[pair] for pair in pairs]
        return scores

    def _score(self, pending: dict[int, list[int]]) -> None:
        name = self.matcher.name
        with self.stopwatch.stage("matcher features"):
            contents = sorted(set(pending).union(*pending.values()))
            prepared = descriptions(self.collection.extraction, self.matcher, contents)
        calls = [
            (query, others[start : start + _CANDIDATES_PER_CALL])
            for query, others in pending.items()
            for start in range(0, len(others), _CANDIDATES_PER_CALL)
        ]
        total = sum(map(len, pending.values()))
        threads = self.collection.describer.backend.threads if self.matcher.thread_safe else 1
        with self.stopwatch.stage("matcher"), progress(f"Matching with {name}", total) as advance:

            def run(call: tuple[int, list[int]]) -> None:
                query, others = call
                scores = np.asarray(
                    self.measure(prepared(query), list(map(prepared, others))), float
                )
                if scores.shape != (len(others),) or not np.isfinite(scores).all():
                    raise InputError(
                        f"{name}.score must give a finite number for each of its {len(others)} "
                        f"candidates, not {np.array2string(scores, threshold=6)}."
                    )
                self._scores.update(zip(((query, c) for c in others), scores.tolist(), strict=True))
                advance(len(others))

            map_in_threads(run, calls, threads)
