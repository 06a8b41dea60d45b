"""Cells that hold something else than an individual's name, or more: `UNK`, `F1?`, `001L`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from wildmatch.io.column_contents import CODE, meanings_of, plain_words

_UNKNOWN = re.compile(
    r"unk|unkn\w*|ukn|unkown|unid|unids|unident\w*|undet|undetermined|indet|indetermin\w+|unnamed"
    r"|unmarked|unassigned|unmatched|unlabell?ed|unsorted|unrecogni[sz]\w+|unsure|uncertain|unclear"
    r"|noid|nomatch|noname|tbd|tbc|desconocid[oa]s?|desconhecid[oa]s?|inconnue?s?|unbekannt\w*"
    r"|unbestimm\w+|onbekend|sconosciut[oa]|ukjent|ukendt|okand|tuntematon|nieznan[ya]|neznam[ya]"
    r"|unclassified|undecided|ambiguous|inconclusive|indistinguishable|tba|bilinmiyor|haijulikani"
    r"|ismeretlen|necunoscut|nepoznat[oa]?|неизвест\w+|未知|不明"
)
_NOTHING = re.compile(
    r"none|null|pending|missing|other|others|misc|blanks?|empty|uid|n ?d|n (a|i|id)|id pending"
    r"|u k|(left|right|both)( (flanks?|sides?))?( only)?|s [din]|k a|ninguno|nenhum|aucun|keine?r?"
    r"|to (be )?(sort|check|do|review|identify)(ed)?"
    r"|(no|not|non|sin|sem|sans|nicht|ohne|keine?|nao|niet|tidak|to be|cannot|can t|cant|unable to)"
    r" (yet |be )?(id|ids|id ?e?d|idable|name|nombre|nome|nom|match\w*|\w*ident\w+"
    r"|known|sure|tell|determin\w+|assigned|available|applicable|bestimm\w+|erkennbar"
    r"|diketahui|data|datos|clear|flanks?|pattern)\b.*"
)
_OF_THE_PHOTO = re.compile(
    r"\b(blurry|blurred|out of focus|(over|under) ?exposed|unusable|obscured|not visible"
    r"|too (blurry|dark|far|close|small|bright)"
    r"|(poor|bad|low|dark) (quality|photo|image|picture|angle|light)"
    r"|(head|tail|legs?|rear|front|partial) (only|view|shot)"
    r"|borros[oa]|desenfocad[oa]|unscharf|floue?)\b"
)
_HESITATION = re.compile(
    r"^\s*[?¿]|\?[\s)\]]*$|\w (or|oder) \w|(?=.*\w\W+\w).*\b(maybe|perhaps|prob|probabl[ey]|poss"
    r"|possibl[ey]|likely|unsure|uncertain|not sure|cf"
    r"|quiz[aá]s?|posible|talvez|vielleicht|evtl)\b",
    re.IGNORECASE,
)
_DITTO = re.compile(
    r"(?i)[\"\u201d\u3003]+|''|ditto|[ií]dem|same|(same )?as (above|before|previous)"
)
_SIDE_FIRST = re.compile(r"(?i)(l|r|left|right)(?:[-_ ]?(?=\d+$)|[-_ ]+(?=.*\d))(.+)")
_BOTH_SIDES = re.compile(r"(?i)(.+?)[-_ (]*(l ?[+&/]? ?r|both)\)?")
# Left and right in other languages. Each could also be a letter of the name.
_PAIRS = {"i", "d"}, {"g", "d"}, {"e", "d"}, {"s", "d"}, {"v", "h"}, {"l", "p"}, {"li", "re"}
_LETTERED = re.compile(r"(?i)(.*\d)[-_ ]?([a-z]{1,2})")
_REMARKS = re.compile(
    r"x+|(re)?check|poor|bad|partial|duplicate|dup|repeat|recapture|false|true|n[ou]|yes"
    r"|nil|humans?|people|vehicle"
)
_IN_REMARKS = frozenset(
    """ask check checked done id ids later multiple need needs not notes review see several sp spp
    group mixed pair""".split()  # noqa: SIM905
)
_KINDS_OF_ANIMAL = frozenset(
    "male female adult subadult juvenile juv young cub cubs calf pup kitten macho hembra".split()  # noqa: SIM905
)
_NEW = frozenset({"new", "nuevo", "nueva", "novo", "neu", "nouveau"})
_SIDES = {
    "left": "l left lhs lf links izq izquierd[oa] esquerd[oa] gauche",
    "right": "r right rhs rf rechts der derech[oa] direit[oa] droite?",
}
_FLANKS = {
    side: re.compile(
        r"(?P<name>.*?[^\W_])(?P<gap>[-_ .(]+|(?<=\d)|(?-i:(?<=[a-z])(?=[A-Z])))"
        rf"(?P<side>{words.replace(' ', '|')})([-_ ]?(flank|side))?\)?",
        re.IGNORECASE,
    )
    for side, words in _SIDES.items()
}
_ANOTHER_LETTER = re.compile(r".*\d[-_ ]?[a-km-qs-z]", re.IGNORECASE)
_A_COUNT = re.compile(r"[2-9] [a-z]{3,}s")  # As in `2 cubs`.
_ASIDE = re.compile(r"(.+?)\s*(\(.*\)|\[.*\]|\*+|!+)")


class Reading(NamedTuple):
    """Of a cell that is not simply a name."""

    name: str
    side: str = ""
    doubt: str = ""  # The end of a sentence, if it is not clear how to read it. A viewpoint that
    # agrees with `side` settles that the name stands as it is.


@lru_cache
def flank_in(viewpoint: str) -> str:
    view = viewpoint.casefold()
    sides = [side for side in ("left", "right") if side in view or view == side[0]]
    return sides[0] if len(sides) == 1 else ""


def is_no_name(cell: str) -> bool:
    """A word for "unknown", a remark on the photo, or a name that its writer was not sure of."""
    words = plain_words(cell)
    if cell in ("nan", "NaN", "<NA>") or re.fullmatch(
        r"[-\u2013\u2014_.?/* ]*|-1|-9+|#[A-Z/0]+[!?]", cell
    ):
        return True
    if _NOTHING.fullmatch(" ".join(words)) and not re.search(r"\d", cell):
        return True
    if _HESITATION.search(cell) or _OF_THE_PHOTO.fullmatch(" ".join(words)):
        return True
    own = [word for word in words if word not in _KINDS_OF_ANIMAL and not _is_any_animal(word)]
    if own and _UNKNOWN.fullmatch(own[0]):
        return own[0] == words[0] or len(own) == 1
    # With a number, as in `new 3`, it tells one animal from another.
    has_number = bool(re.search(r"\d", cell))
    is_remark = bool(_OF_THE_PHOTO.search(" ".join(words))) and cell[1:].islower()
    return not has_number and (is_remark or (len(own) == 1 and own[0] in _NEW))


def _is_any_animal(word: str) -> bool:
    return bool(meanings_of(word) & {"name", "label"})


def readings_of(cells: Iterable[str], accepted: Collection[str] = ()) -> dict[str, Reading]:
    """For the cells that are not simply names. The `accepted` ones are, however they look."""
    new = set(cells).difference(accepted, [""])
    readings = {cell: Reading("") for cell in new if is_no_name(cell)}
    new -= readings.keys()
    readings |= _flanks(new, accepted)
    has_sides = any(reading.side for reading in readings.values())
    new -= readings.keys()
    names = {*new, *accepted, *(reading.name for reading in readings.values())} - {""}
    stems = Counter(found[1] if (found := _ASIDE.fullmatch(name)) else name for name in names)
    codes = {name for name in names if re.search(r"\d", name)}
    are_codes = len(codes) >= max(1, sum(not _is_prose(name) for name in names - codes))
    odd_ones = _odd_among_codes(names, codes) | _odd_among_nicknames(names)
    for cell in new:
        if _DITTO.fullmatch(cell):
            readings[cell] = Reading(cell, doubt="seems to stand for the name above it")
        elif (found := _ASIDE.fullmatch(cell)) and stems[found[1]] > 1:
            readings[cell] = Reading(cell, doubt=f"may be {found[1]} with a remark")
        elif has_sides and (found := _BOTH_SIDES.fullmatch(cell)) and CODE.fullmatch(found[1]):
            readings[cell] = Reading(cell, doubt=f"may be both flanks of {found[1]}")
        elif other := _name_among_words(cell, names) or _name_equated(cell, names):
            readings[cell] = Reading(cell, doubt=f"may be a remark about {other}")
        elif (are_codes and _is_prose(cell)) or cell in odd_ones:
            readings[cell] = Reading(cell, doubt="reads like a remark, and not like a name")
    return _sides_in_front(names, new) | _sides_in_other_words(names, new) | readings


def _odd_among_codes(names: set[str], codes: set[str]) -> set[str]:
    """Where nearly all names are such as F1, a nickname differs from a remark by its capitals."""
    words = {name for name in names - codes if name.replace(" ", "").isalpha()}
    odd = {
        name for name in words if name.split()[-1].islower() or (name.isupper() and len(name) < 4)
    }
    if all(map(str.islower, codes)):  # Whoever writes cat-01 gives a nickname no capital either.
        odd -= {name for name in words if name.islower() and len(name) > 1 and " " not in name}
    odd |= {name for name in words if " " not in name and _is_any_animal(name)}
    odd |= {name for name in words if " " in name and name[0].islower()}
    odd |= {name for name in names - codes if not _IN_REMARKS.isdisjoint(plain_words(name))}
    odd |= set(filter(_A_COUNT.fullmatch, codes))
    if len(codes) < max(3, 3 * len(words - odd), len(odd)):
        return set()
    numbers = set(filter(str.isdecimal, codes))
    are_fillers = len(codes - numbers) > 2 and all(re.fullmatch("0+|99+", one) for one in numbers)
    return odd | numbers if are_fillers else odd


def _odd_among_nicknames(names: set[str]) -> set[str]:
    """Almost any word may be a nickname, so only the plainest remarks stand out."""
    odd = {
        name
        for name in names
        if _is_prose(name)
        or re.fullmatch(r"(?i)[lru]|0+|99+", name)
        or not _IN_REMARKS.isdisjoint(re.findall(r"\b[a-z]+\b", name))
    }
    nicknames = [name for name in names - odd if name.istitle() and name[:3].isalpha() and name[2:]]
    return odd if len(nicknames) >= max(3, 2 * len(names - odd) / 3) else set()


def _sides_in_front(names: Collection[str], cells: Collection[str]) -> dict[str, Reading]:
    """`L-F1` is a flank of F1. But each flank may have its own numbers, as in `L1` and `R1`."""
    marked = {name: found for name in names if (found := _SIDE_FIRST.fullmatch(name))}
    sides = {name: flank_in(found[1]) for name, found in marked.items()}
    if 2 * len(marked) <= len(names) or len(set(sides.values())) < 2:
        return {}
    spellings, readings = Counter(found[2] for found in marked.values()), {}
    for cell in marked.keys() & set(cells):
        rest, side = marked[cell][2], sides[cell]
        if not rest.isdecimal():
            readings[cell] = Reading(rest, side)
        else:
            doubt = f"may be the {side} flank of {rest}" * (spellings[rest] > 1)
            readings[cell] = Reading(cell, side, doubt)
    return readings


def _sides_in_other_words(names: Collection[str], cells: Collection[str]) -> dict[str, Reading]:
    marked = {name: found for name in names if (found := _LETTERED.fullmatch(name))}
    if {found[2].lower() for found in marked.values()} not in _PAIRS:
        return {}
    spellings = Counter(found[1] for found in marked.values())
    return {
        cell: Reading(cell, doubt=f"may be one flank of {found[1]}")
        for cell, found in marked.items()
        if cell in cells and spellings[found[1]] > 1
    }


def _flanks(cells: Collection[str], accepted: Collection[str]) -> dict[str, Reading]:
    marked = {
        cell: (found, side)
        for cell in {*cells, *accepted}
        for side, pattern in _FLANKS.items()
        if (found := pattern.fullmatch(cell))
    }
    bare = {*cells, *accepted} - marked.keys()
    spellings = Counter([*bare, *(found["name"] for found, _ in marked.values())])
    kept_whole = {found["name"] for cell, (found, _) in marked.items() if cell in accepted}
    # Names such as 12A to 12R count through the alphabet.
    are_lettered = any(map(_ANOTHER_LETTER.fullmatch, bare))
    has_pairs = any(spellings[found["name"]] > 1 for found, _ in marked.values())
    readings = {}
    for cell in marked.keys() - set(accepted):
        found, side = marked[cell]
        name, is_letter = found["name"], len(found["side"]) <= 2
        # As in `Notch Left` and `NotchLeft`.
        is_joined = found["gap"] == "" and not has_pairs
        is_nickname = (found["gap"] == " " or is_joined) and not re.search(r"\d", name)
        if name in kept_whole or (is_letter and are_lettered) or (is_nickname and name not in bare):
            if spellings[name] > 1:
                readings[cell] = Reading(cell, doubt=f"may be the {side} flank of {name}")
        elif has_pairs or not bare or not is_letter:
            readings[cell] = Reading(name, side)
    return readings


def _name_among_words(cell: str, names: Collection[str]) -> str:
    """As in `cub of F1` or `F1 limping`, but not in `Luna II` or `Luna, the elder`."""
    words = cell.split()
    if "," in cell or cell.islower() or not any(w.isalpha() and w.islower() for w in words[:9]):
        words = [word for word in words if re.search(r"\d", word)] * bool(
            _OF_THE_PHOTO.search(cell)
        )
    return next((word for word in words if word != cell and word in names), "")


def _name_equated(cell: str, names: Collection[str]) -> str:
    """As in `F7 = F1`, which notes that two names turned out to be one animal."""
    parts = re.split(r"\s*(?:=>?|->|\u2192)\s*", cell)
    return next((part for part in parts if part != cell and part in names), "")


def _is_prose(cell: str) -> bool:
    is_phrase = bool(re.fullmatch(r"[^\d,]+ [^\d,]+", cell)) and cell.islower()
    is_kind = set(cell.casefold().split()) <= _KINDS_OF_ANIMAL
    return is_phrase or is_kind or bool(_REMARKS.fullmatch(cell.casefold()))
