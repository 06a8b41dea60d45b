"""Names that another program can hold, and will not mistake for each other."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import chain, count

_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)\s*(\..*)?", re.IGNORECASE)
_NUMBER_IN_R = re.compile(
    r"[+-]?((\d+\.?\d*|\.\d+)([ed][+-]?\d*)?i?|0x[\da-f.p]+|inf(inity)?|nan)|na|t|f|true|false",
    re.IGNORECASE,
)
_LONGEST = 60


def fits_a_cell(name: str) -> bool:
    """A spreadsheet would run =A1, and R takes NA for no value."""
    return name.isprintable() and not re.match(r"['=+\-@]", name) and name != "NA"


def fits_a_table_in_r(name: str) -> bool:
    """R would read 007 as 7."""
    is_changed = _NUMBER_IN_R.fullmatch(name) and not re.fullmatch(r"0|[1-9]\d{0,8}", name)
    return not is_changed and fits_a_cell(name)


def fits_a_column_of_text(name: str) -> bool:
    """Where R is told that the column is text. NONE is secr's word for no captures."""
    return bool(re.fullmatch(r"\w[\w.-]*", name, re.ASCII)) and name not in ("NA", "NONE")


def fits_a_text_file(name: str) -> bool:
    return fits_a_column_of_text(name) and fits_a_table_in_r(name)


def fits_a_folder(name: str) -> bool:
    """On any system, and so that wildmatch reads it back."""
    return (
        name.isprintable()
        and len(name.encode()) <= 200
        and not re.search(r'[<>:"/\\|?*]|[. ]$|^[.@ ]|^__MACOSX', name)
        and not _DEVICE.fullmatch(name)
    )


def safe_names(names: Iterable[str], fits: Callable[[str], bool]) -> dict[str, str]:
    """No two are alike, even in another letter case. A name that fits is kept where it can be."""
    mapping: dict[str, str] = {}
    taken: set[str] = set()
    for name in sorted(set(names), key=lambda name: (not fits(name), name)):
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")[:_LONGEST] or "id"
        stem = stem if fits(stem) else f"id_{stem}"
        trials = chain([name, stem], (f"{stem}_{n}" for n in count(2)))
        mapping[name] = next(one for one in trials if fits(one) and one.casefold() not in taken)
        taken.add(mapping[name].casefold())
    return mapping
