"""What the link model knows of a cluster, of two, and of the collection. `odds` has the names."""

from typing import NamedTuple

import numpy as np

from wildmatch.openset.matchability import USUAL_HIT_RATE, Matchability

FAINT = -1.5  # A standardised score that says next to nothing.
SHARES_A_STATION, RANK = 2, 5  # Among the features of likeness.


class Between(NamedTuple):
    """Sums over the pairs of photos between two clusters."""

    odds: np.ndarray
    matches: np.ndarray
    faint: np.ndarray
    odds_at_one_station: np.ndarray
    scored: np.ndarray
    encounters: np.ndarray  # That they have in common.

    @property
    def best(self) -> np.ndarray:
        """A soft maximum of the scores."""
        return np.log(self.odds)


def pair_terms(strengths: np.ndarray, at_one_station: np.ndarray) -> np.ndarray:
    """What each scored pair of photos adds to the sums `Between` their clusters."""
    odds, ones = np.exp(strengths), np.ones(len(strengths))
    matches = np.interp(strengths, [0.5, 3], [0, 1])
    faint = np.interp(strengths, [FAINT, 1], [0, 1])
    return np.stack(Between(odds, matches, faint, odds * at_one_station, ones, 0 * ones))


def match_features(
    sums: Between,
    comparable: np.ndarray,
    bursts: np.ndarray,
    sightings: np.ndarray,
    is_known: np.ndarray,
    collection: Matchability,
) -> np.ndarray:
    """`bursts` and `sightings` are the smaller cluster's. `comparable` pairs could have matched."""
    best = 4 * np.arcsinh(sums.best / 4)  # It levels off, since some animals look alike.
    counts = np.log(
        [1 + sums.matches, 1 + sums.faint, *np.clip([comparable, bursts, sightings], 1, None)]
    )
    # A failure to match says much where one animal's photos usually match, and else little.
    failures = counts[2] * (max(collection.hit_rate, 0.5) - USUAL_HIT_RATE)
    # One station's photos share a background, but also its residents.
    local = sums.odds_at_one_station / sums.odds
    ones = np.ones(len(best))
    faintness = np.outer(
        np.interp(sums.best, [1, 4], [1, 0]), [1, collection.failures, collection.weak[0]]
    )
    overall = failures, collection.strength * ones
    return np.column_stack([ones, best, *counts, is_known, *overall, local, faintness])


def likeness_features(
    best: np.ndarray,
    log_sightings: np.ndarray,
    is_local: np.ndarray,
    is_unseen: np.ndarray,
    ranks: np.ndarray,
) -> np.ndarray:
    """Of the animal that a cluster may have failed to match. `best` is NaN if none was scored."""
    faint = np.nan_to_num(best.clip(2 * FAINT, 2), nan=FAINT)
    return np.stack(
        [faint, log_sightings, is_local, is_unseen, np.isnan(best), np.log(ranks)], axis=1
    )


def miss_features(
    sightings: np.ndarray,
    piece: np.ndarray,
    before: np.ndarray,
    was_linked: np.ndarray,
    known: float,
    collection: Matchability,
) -> np.ndarray:
    """`piece` is the size of a cluster's largest. It could match the sightings `before` it."""
    ones, piece = np.ones(len(sightings)), np.minimum(piece, sightings).clip(1)
    # A large cluster seldom misses with every photo, unless most pairs fail.
    sizes = 1 / piece, np.log(sightings.clip(1)), np.log(piece) * collection.hit_rate
    overall = np.outer(ones, [known, collection.failures, collection.crowding])
    by_size = collection.at(piece)
    return np.column_stack([ones, *sizes, np.log(before.clip(0.02)), was_linked, *by_size, overall])
