"""Which parts of an input were used, and which were not."""

from dataclasses import dataclass, field, replace

from wildmatch.errors import InputError
from wildmatch.io.columns import simplified
from wildmatch.messages import log

_IN_WORDS = {
    "date": "dates",
    "time": "times of day",
    "station": "stations",
    "name": "the names of individuals",
    "box": "a box",
    "folder": "the photos' folder",
}


@dataclass(frozen=True)
class Doubt:
    """An unused part that looks as if it holds something that a result may need."""

    need: str  # As `looks_like` names it.
    part: str
    example: str
    cure: str
    instead: str = ""  # What it seems to hold, if it was read as that need and is something else.
    is_faint: bool = False  # It is as likely to be only a note, such as a town's name.

    def __str__(self) -> str:
        held = self.instead or _IN_WORDS.get(self.need, self.need)
        unread = "" if self.instead else ", and was not read"
        return f"{self.part} seems to hold {held} ({self.example}){unread}. {self.cure}"


@dataclass
class Account:
    """A part is a column, a sheet, a level of folders or a kind of file, as a sentence names it."""

    source: str = ""
    used: dict[str, str] = field(default_factory=dict)  # The part that each thing was read from.
    unused: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)  # Those that were read, if it has several.
    date_faults: dict[str, str] = field(default_factory=dict)  # By kind, why they cannot be true.
    name_fault: str = ""  # Why a folder's name may be no individual's. It may still be a station's.

    def lines(self) -> list[str]:
        read = (
            part if simplified(part) == simplified(name) else f"{name} from {part}"
            for name, part in self.used.items()
        )
        whole = self.source + f" (sheets: {', '.join(self.sheets)})" * bool(self.sheets)
        lines = [f"Read from {whole}: {', '.join(read)}."] if self.used else []
        return lines + [f"Not used: {', '.join(self.unused)}."] * bool(self.unused)

    def with_exif_dates(self) -> "Account":
        origin = f"{self.used['date']} or else EXIF" if "date" in self.used else "EXIF"
        return replace(self, used=self.used | {"date": origin})

    def require(self, *needs: str, faint: bool = True) -> None:
        """Stop if an unused part looks as if it holds one of these, or if dates are wrong."""
        doubts = [str(one) for one in self.doubts if one.need in needs and faint >= one.is_faint]
        if doubts:
            raise InputError(f"{self.source}: " + "\n".join(doubts))
        if "name" in needs and self.name_fault:
            raise InputError(self.name_fault)
        if "date" in needs and self.date_faults:
            raise InputError("\n".join(self.date_faults.values()))

    def warn(self, *needs: str) -> None:
        """For what a result is better with, but can do without."""
        for doubt in self.doubts:
            if doubt.need in needs:
                log.warning(f"{self.source}: {doubt}")
        if "name" in needs and self.name_fault:
            log.warning(self.name_fault)
