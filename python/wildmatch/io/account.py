"""Which parts of an input were used, and which were not."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.column_contents import looks_like
from wildmatch.messages import examples

_IN_WORDS = {
    "date": "dates",
    "time": "times of day",
    "station": "stations",
    "name": "the names of individuals",
}


@dataclass(frozen=True)
class Doubt:
    """An unused part that looks as if it holds something that a result may need."""

    need: str  # As `looks_like` names it.
    part: str
    example: str
    cure: str


@dataclass
class Account:
    """A part is a column, a sheet, a level of folders or a kind of file, as a sentence names it."""

    source: str = ""
    used: dict[str, str] = field(default_factory=dict)  # The part that each thing was read from.
    unused: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)

    def lines(self) -> list[str]:
        read = (
            name if part.casefold() == name else f"{name} from {part}"
            for name, part in self.used.items()
        )
        lines = [f"Read from {self.source}: {', '.join(read)}."] if self.used else []
        return lines + [f"Not used: {', '.join(self.unused)}."] * bool(self.unused)

    def require(self, *needs: str) -> None:
        """Stop if an unused part looks as if it holds one of these."""
        if doubts := [doubt for doubt in self.doubts if doubt.need in needs]:
            sentences = (
                f"{one.part} seems to hold {_IN_WORDS.get(one.need, one.need)} ({one.example}), "
                f"and was not read. {one.cure}"
                for one in doubts
            )
            raise InputError(f"{self.source}: " + "\n".join(sentences))

    def add_unused(self, columns: pd.DataFrame, cures: Mapping[str, str]) -> None:
        """List these columns. `cures` says, by need, what to do about one that seems to hold it.

        In a cure, {header} stands for the column's header as it is typed in a command.
        """
        for header, cells in columns.items():
            if not cells.any():
                continue
            self.unused.append(f"`{header}`")
            if (need := looks_like(str(header), cells)) and need in cures:
                cure = cures[need].format(header=shlex.quote(str(header)))
                seen = examples(cells[cells != ""].unique(), 2)
                self.doubts.append(Doubt(need, f"the column `{header}`", seen, cure))
