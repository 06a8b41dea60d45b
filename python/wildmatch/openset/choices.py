"""Whose photos each group could be: a candidate's that it matches, one's that it missed, or new.

Every group of photos makes one choice, among animals that come before it in a fixed order. So its
chances add up to 1, and the count is the number of groups that choose to be new.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

SLIPS = 0.01  # The share of a person's answers, or of a gallery's names, taken to be wrong.
UNLISTED = -1  # The target that stands for all animals without a row of their own.
_MOST_LOG_ODDS = 30


class Weights(NamedTuple):
    """Each is (features,) or (draws, features)."""

    match: np.ndarray
    miss: np.ndarray
    likeness: np.ndarray


@dataclass(frozen=True)
class Candidates:
    """A row for each animal that a group could be."""

    chooser: np.ndarray  # A group.
    target: np.ndarray  # The group at the head of that animal's cluster, or UNLISTED.
    match: np.ndarray  # Features of the odds that the two match,
    handicap: np.ndarray  # and what is taken from their logarithm.
    likeness: np.ndarray  # Features of the target's share of the chance of a missed match,
    number: np.ndarray  # which is multiplied by the number of animals that the row stands for.
    denials: np.ndarray  # How often it was answered `no`. It is infinite for what cannot be.
    shown: np.ndarray  # (rows, 2): a photo of each to ask about, or -1.

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(getattr(self, one.name)[rows] for one in fields(self)))

    @staticmethod
    def joined(parts: Sequence["Candidates"]) -> "Candidates":
        columns = ([getattr(part, one.name) for part in parts] for one in fields(Candidates))
        return Candidates(*map(np.concatenate, columns))


class Chances(NamedTuple):
    """The last axis is that of the rows, or for `new` that of the groups."""

    matched: np.ndarray
    missed: np.ndarray
    new: np.ndarray


@dataclass(frozen=True, eq=False)
class Choices:
    rows: Candidates  # In order of their choosers, each of which has at least one.
    traits: np.ndarray  # Per chooser: features of the odds that it missed its animal.

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.rows.chooser, prepend=-1))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.rows.chooser))

    def _per_row(self, values: np.ndarray) -> np.ndarray:
        """From a value per chooser."""
        return values.repeat(self._sizes, axis=-1)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Per chooser, the sum over its rows."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def of(self, is_kept: np.ndarray) -> "Choices":
        return Choices(self.rows.take(self._per_row(is_kept)), self.traits[is_kept])

    def chances(self, weights: Weights) -> Chances:
        odds, miss, shares = self._parts(weights)
        trust = SLIPS ** np.where(self.rows.denials < 2, self.rows.denials, np.inf)
        matched, missed = odds * trust, self._per_row(miss) * shares * trust
        scale = 1 / (self.total(matched + missed) + 1 - miss)
        each = self._per_row(scale)
        return Chances(matched * each, missed * each, (1 - miss) * scale)

    def likelihood(
        self, weights: Weights, fits: np.ndarray, fits_new: np.ndarray
    ) -> tuple[float, Weights]:
        """Its logarithm and that one's slopes, given how well each outcome fits what was seen."""
        (odds, miss, shares), own = self._parts(weights), self._per_row
        fit_of_miss, everything = self.total(fits * shares), 1 + self.total(odds)
        seen = self.total(fits * odds) + miss * fit_of_miss + (1 - miss) * fits_new
        slopes = Weights(
            (odds * (fits / own(seen) - 1 / own(everything))) @ self.rows.match,
            (miss * (1 - miss) * (fit_of_miss - fits_new) / seen) @ self.traits,
            (own(miss / seen) * shares * (fits - own(fit_of_miss))) @ self.rows.likeness,
        )
        return float(np.log(seen / everything).sum()), slopes

    def _parts(self, weights: Weights) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The odds of each match; the chance of a miss if there is none; each row's share of it."""
        rows = self.rows
        odds = np.exp(np.minimum(weights.match @ rows.match.T - rows.handicap, _MOST_LOG_ODDS))
        likeness = np.exp(np.minimum(weights.likeness @ rows.likeness.T, _MOST_LOG_ODDS))
        total = self.total(likeness := likeness * rows.number)
        miss = expit(np.minimum(weights.miss @ self.traits.T, _MOST_LOG_ODDS)) * (total > 0)
        return odds, miss, likeness / self._per_row(np.where(total > 0, total, 1))
