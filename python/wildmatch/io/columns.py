"""The columns that we read, and the spellings that people give them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from wildmatch.errors import InputError

# The earlier spelling wins where a table has two.
SPELLINGS = {
    "path": ["path", "file_path", "image_path", "file_name", "filename", "image", "file", "photo"],
    "id": ["id", "image_id"],
    "identity": ["identity", "unique_name", "individual", "individual_id", "label"],
    "split": ["split", "original_split"],
    "encounter": ["encounter", "encounter_id"],
    "date": ["date", "timestamp", "date_time", "date_time_original"],
    "time": ["time"],
    "station": ["station"],
    "viewpoint": ["viewpoint", "orientation", "side"],
    "species": ["species"],
    "dataset": ["dataset"],
    "bbox": ["bbox"],
    "mask": ["mask", "segmentation"],
    "session": [],
    "camera": [],
    "sex": [],
    "folder": [],  # Only if the user names it: it then goes in front of the path.
}
# Those that some command reads, as `prepare table` writes them.
COLUMNS = """path identity date station encounter species viewpoint bbox theta mask split dataset
    confirmed alias frame_identity sex session camera latitude longitude utc_offset confidence clip
    clip_second id rejected_matches""".split()  # noqa: SIM905
_UNSEEN = "\0\u200b\u200e\u200f\u2060\ufeff"  # Pasting leaves these around a name.
_PARTS = {"date": 3, "time": 2}

GALLERY, QUERY = "database", "query"
SIDES = {"train": GALLERY, "database": GALLERY, "gallery": GALLERY, "test": QUERY, "query": QUERY}
UNLABELLED = frozenset({"", "na", "n/a", "#n/a", "?", "unknown", "unidentified"})
BLANK = UNLABELLED | {"-", "nan", "nat", "none", "null"}  # For a date or a number, not for a name.


def simplified(header: str) -> str:
    """`File Name`, `file-name` and `filename` are one header."""
    return re.sub(r"[\s_-]+", "", header).casefold()


def find_column(headers: Iterable[str], wanted: str) -> str | None:
    alike = [header for header in headers if simplified(header) == simplified(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def first_column(headers: Iterable[str], spellings: Iterable[str]) -> str | None:
    return next(filter(None, (find_column(headers, spelling) for spelling in spellings)), None)


def require_column(headers: Iterable[str], wanted: str, source: str) -> str:
    headers = list(headers)
    found = find_column(headers, wanted)
    if found is None:
        raise InputError(f"{source} has no column {wanted!r}. Use one of: {', '.join(headers)}.")
    return found


def parts_of(headers: Iterable[str], name: str, wanted: str, source: str) -> list[str]:
    """One header; or three for a date, as in Year+Month+Day, and two for a time."""
    headers, parts = list(headers), wanted.split("+")
    if find_column(headers, wanted) or len(parts) != _PARTS.get(name):
        parts = [wanted]
    return [require_column(headers, part, source) for part in parts]


def assign_columns(headers: list[str], named: Mapping[str, str], source: str) -> dict[str, str]:
    """Map each of our names to the header that holds it, with the user's choices first."""
    for name in named.keys() - SPELLINGS.keys():
        raise InputError(f"--column cannot set {name!r}. It sets: {', '.join(SPELLINGS)}.")
    unwanted = {name for name in named if named[name] == "none" and "none" not in headers}
    assigned = {
        name: "+".join(parts_of(headers, name, header, source))
        for name, header in named.items()
        if name not in unwanted
    }
    free = [header for header in headers if header not in assigned.values()]
    for name, spellings in SPELLINGS.items():
        found = first_column(free, spellings)
        if found and name not in {*assigned, *unwanted}:
            assigned[name] = found
    if "path" not in assigned:
        raise InputError(
            f"{source} has no column of photo paths among: {', '.join(headers)}. "
            "Call it `path`, or name it with --column path=NAME."
        )
    return assigned


def identities_in(cells: pd.Series, unlabelled: Collection[str] = ()) -> pd.Series:
    """In one spelling each, and "" for those that name nobody."""
    extra = [unlabelled] if isinstance(unlabelled, str) else unlabelled
    nameless = UNLABELLED | {unicodedata.normalize("NFC", name).casefold() for name in extra}
    names = (unicodedata.normalize("NFC", cell.strip(_UNSEEN)) for cell in cells)
    kept = ["" if name.casefold() in nameless else name for name in names]
    return pd.Series(kept, cells.index, object, cells.name)
