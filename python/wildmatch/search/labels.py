"""The names of a gallery's photos, how far to trust them, and which photos belong together."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, codes, column, encounter_codes, individuals, is_guess

_EACH = 8  # The photos of one individual in a sample.

# Between VLAD embeddings. Separate sightings of one animal stay well below it.
NEAR_DUPLICATE = 0.6
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class Labels:
    """Each array has a value per photo."""

    groups: np.ndarray  # Text: its individual, else its encounter, else "".
    individuals: np.ndarray  # -1 if it has no name.
    encounters: np.ndarray
    certain: np.ndarray  # Otherwise it has no name, or a guess, and may only be a candidate.
    unseen: np.ndarray  # Otherwise it may not be a validation query, as a model was trained on it.

    @staticmethod
    def of(photos: Photos, unseen: np.ndarray | bool = True) -> "Labels":
        who, encounter = individuals(photos), column(photos, "encounter").to_numpy(object)
        by_encounter = np.where(encounter != "", "encounter " + encounter, "")
        groups = np.where(who >= 0, who.astype(str).astype(object), by_encounter)
        certain = (who >= 0) & ~is_guess(photos).to_numpy()
        return Labels(groups, who, _encounters(photos), certain, np.broadcast_to(unseen, len(who)))

    @staticmethod
    def numbered(who: np.ndarray, encounters: np.ndarray) -> "Labels":
        """From individuals that are all certain, or -1."""
        groups = np.where(who >= 0, who.astype(str), "").astype(object)
        return Labels(groups, who, encounters, who >= 0, np.ones(len(who), bool))

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(*(getattr(self, one.name)[rows] for one in fields(self)))

    @property
    def confirmed(self) -> np.ndarray:
        """The individuals, with -1 for a guess too."""
        return np.where(self.certain, self.individuals, -1)

    def validation_rows(self, content: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Photos on which a method may be tried, with no two copies of one file."""
        rows = np.unique(content, return_index=True)[1]
        rows = np.random.default_rng(seed).permutation(rows[(self.certain & self.unseen)[rows]])
        # No individual fills the sample, as a burst of one would.
        turn = pd.Series(rows).groupby(self.individuals[rows]).cumcount().to_numpy()
        return np.sort(rows[np.argsort(turn // _EACH, kind="stable")[:count]])

    def trial_rows(self, sightings: np.ndarray, count: int, seed: int) -> np.ndarray:
        """A few photos each of some individuals that were seen more than once.

        Trials use SIFT, so a photo that a model was trained on serves as well as any.
        """
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(self.certain))
        photos = pd.DataFrame({"who": self.individuals[rows], "when": sightings[rows]}, rows)
        photos = photos[photos.groupby("who")["when"].transform("nunique") > 1]
        photos = photos.iloc[np.argsort(photos.groupby(["who", "when"]).cumcount(), kind="stable")]
        photos = photos.groupby("who").head(_EACH)
        order = np.argsort(pd.factorize(photos["who"])[0], kind="stable")
        return np.sort(photos.index.to_numpy()[order[:count]])

    def truth(self, rows: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which candidates are right, and which wrong. One that is not certain is neither."""
        theirs = np.where(candidates >= 0, self.confirmed[candidates], -1)
        right = theirs == self.individuals[rows, None]
        return right, (theirs >= 0) & ~right


def _encounters(photos: Photos) -> np.ndarray:
    """Only whether two days are the same matters here, so no spelling of them stops a run."""
    try:
        return encounter_codes(replace(photos, day_first=photos.day_first is not False))
    except InputError:
        named = column(photos, "encounter")
        table = photos.table.assign(
            date="", encounter=named.where(named != "", photos.table["date"])
        )
        return encounter_codes(replace(photos, table=table))


@dataclass(frozen=True)
class Groups:
    group: np.ndarray  # The individual; without a label, the encounter; without that, the burst.
    burst: np.ndarray  # Near-duplicate photos within a group.


def find_groups(names: np.ndarray, embeddings: np.ndarray) -> Groups:
    burst = np.arange(len(names))
    for rows in pd.Series(burst).groupby(names).indices.values():
        burst[rows] = rows[_leaders(embeddings[rows])]
    return Groups(codes(names)[np.where(names == "", burst, np.arange(len(names)))], burst)


def _leaders(embeddings: np.ndarray) -> np.ndarray:
    """Each photo follows the first leader that it nearly duplicates, so bursts cannot chain."""
    leader = np.arange(len(embeddings))
    for start in range(0, len(embeddings), _BLOCK):
        end = start + _BLOCK
        alike = embeddings[start:end] @ embeddings[:end].T > NEAR_DUPLICATE
        for photo, row in enumerate(alike, start):
            earlier = np.flatnonzero(row[:photo])
            leaders = earlier[leader[earlier] == earlier]
            if len(leaders):
                leader[photo] = leaders[0]
    return leader
