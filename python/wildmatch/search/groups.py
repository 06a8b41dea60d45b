"""Which gallery photos belong together, so that they cannot crowd out or outvote the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wildmatch.io.photos import codes

# Between VLAD embeddings. Separate sightings of one animal stay well below it.
NEAR_DUPLICATE = 0.6
_BLOCK = 1024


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
