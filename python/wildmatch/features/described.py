"""What is known of some photos once they have been described."""

from dataclasses import dataclass

import numpy as np

from wildmatch.ops.bank import Bank


@dataclass(frozen=True)
class Described:
    content: np.ndarray  # An integer per photo that names its file's content, box and mask.
    embeddings: np.ndarray | None
    banks: dict[str, Bank]
    # (photos, n) integers, 0 for unknown. Photos that differ in one, like the flank, seldom match.
    traits: np.ndarray | None = None
    turned: tuple["Described", ...] = ()  # The same photos at other angles.

    def __len__(self) -> int:
        return len(self.content)

    @property
    def angles(self) -> tuple["Described", ...]:
        return self, *self.turned

    def content_at(self, angles: np.ndarray) -> np.ndarray:
        """For (photos, n) indices into `angles`."""
        return np.take_along_axis(np.stack([one.content for one in self.angles], 1), angles, 1)

    def take(self, rows: np.ndarray) -> "Described":
        return Described(
            self.content[rows],
            None if self.embeddings is None else self.embeddings[rows],
            {name: bank.take(rows) for name, bank in self.banks.items()},
            None if self.traits is None else self.traits[rows],
            tuple(turned.take(rows) for turned in self.turned),
        )

    def followed_by(self, other: "Described") -> "Described":
        def joined(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
            return None if first is None or second is None else np.concatenate([first, second])

        return Described(
            np.concatenate([self.content, other.content]),
            joined(self.embeddings, other.embeddings),
            {name: Bank.join([bank, other.banks[name]]) for name, bank in self.banks.items()},
            joined(self.traits, other.traits),
        )
