"""What an open-set method is given, and what it gives back.

There are two: `link_method.LinkMethod`, and the published `paper.paper_method.PaperMethod`. Each
is made from the scores of one species. `identify_photos` chooses one of them.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from wildmatch.openset.answers import PairAnswers

STATUSES = KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE = "known", "new", "uncertain", "unidentifiable"


@dataclass(frozen=True)
class Assignments:
    """Per query."""

    status: np.ndarray
    label: np.ndarray  # The individual if it is known, else the cluster; -1 if unidentifiable.
    probability: np.ndarray  # Of that individual if it is known, else of the gallery's likeliest.

    @property
    def clusters(self) -> np.ndarray:
        """Equal for photos of one animal."""
        alone = np.where(self.status == UNIDENTIFIABLE, np.arange(len(self.label)), self.label)
        return 3 * alone + (self.status == KNOWN) + 2 * (self.status == UNIDENTIFIABLE)


@dataclass(frozen=True)
class Count:
    """How many animals the queries show. A method that estimates no interval gives one sample."""

    individuals: np.ndarray  # Per sample.
    new: np.ndarray  # Per sample: those of them that the gallery lacks.
    doubtful: int = 0  # New animals that the low end of the range leaves out.
    duplicates: np.ndarray | int = 0  # Per sample: the gallery's names that are another's animal.


@dataclass(frozen=True)
class Identification:
    """Photos are numbered through the species' queries, and then its named gallery photos."""

    assignments: Assignments
    candidates: np.ndarray  # Per query, the likeliest known individual, or -1.
    count: Count
    scores: np.ndarray | None = None  # Per query. With None, its best match with its candidate.
    # The photos `first` and `second`, their `probability` and the `worth` of asking about them.
    questions: pd.DataFrame | None = None
    # By each `yes` that was set aside, the answers that it contradicts.
    set_aside: dict[int, list[int]] = field(default_factory=dict)


class Method(Protocol):
    def identify(self, answers: PairAnswers) -> Identification: ...

    def details(self) -> dict[str, Any]:
        """For run.json: the `method`, its `thresholds`, and what they were `chosen_by`."""
