"""Cells that hold something else than an individual's name, or more: `UNK`, `F1?`, `001L`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from wildmatch.io.column_contents import meanings_of, plain_words

_UNKNOWN = re.compile(
    r"unk|unkn\w*|ukn|unkown|unid|unids|unident\w*|undet|undetermined|indet|indetermin\w+|unnamed"
    r"|unmarked|unassigned|unmatched|unlabell?ed|unsorted|unrecogni[sz]\w+|unsure|uncertain|unclear"
    r"|noid|nomatch|noname|tbd|tbc|desconocid[oa]s?|desconhecid[oa]s?|inconnue?s?|unbekannt\w*"
    r"|unbestimm\w+|onbekend|sconosciut[oa]|ukjent|ukendt|okand|tuntematon|nieznan[ya]|neznam[ya]"
    r"|неизвест\w+|未知|不明"
)
_NOTHING = re.compile(
    r"none|null|pending|missing|other|others|misc|blanks?|empty|uid|n ?d|n [ai]"
    r"|s [din]|k a|ninguno|nenhum|aucun|keine?r?"
    r"|to (be )?(sort|check|do|review|identify)(ed)?"
    r"|(no|not|non|sin|sem|sans|nicht|ohne|keine?|nao|niet|tidak|to be|cannot|can t|cant|unable to)"
    r" (yet |be )?(id|ids|name|nombre|nome|nom|match\w*|\w*ident\w+|known|sure|tell|determin\w+"
    r"|assigned|available|applicable|bestimm\w+|erkennbar|diketahui|data|datos)\b.*"
)
_OF_THE_PHOTO = re.compile(
    r"\b(blurry|blurred|out of focus|(over|under) ?exposed|unusable|obscured|not visible"
    r"|too (dark|far|close|small|bright)|(poor|bad|low) (quality|photo|image|picture|angle|light)"
    r"|(head|tail|legs?|rear|partial) only|borros[oa]|desenfocad[oa]|unscharf|floue?)\b"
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
_SIDE_FIRST = re.compile(r"(?i)(l|r|left|right)[-_ ]?\d+")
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
        rf"(?P<name>.*?[^\W_])(?P<gap>[-_ .(]+|(?<=\d))(?P<side>{words.replace(' ', '|')})"
        r"([-_ ]?(flank|side))?\)?",
        re.IGNORECASE,
    )
    for side, words in _SIDES.items()
}
_ANOTHER_LETTER = re.compile(r".*\d[-_ ]?[a-km-qs-z]", re.IGNORECASE)
_ASIDE = re.compile(r"(.+?)\s*(\(.*\)|\[.*\]|\*+|!+)")


class Reading(NamedTuple):
    """Of a cell that is not simply a name."""

    name: str
    side: str = ""
    doubt: str = ""  # The end of a sentence, if it is not clear how to read it.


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
    new -= readings.keys()
    names = {*new, *accepted, *(reading.name for reading in readings.values())} - {""}
    stems = Counter(found[1] if (found := _ASIDE.fullmatch(name)) else name for name in names)
    codes = {name for name in names if re.search(r"\d", name)}
    are_codes = len(codes) >= max(1, sum(not _is_prose(name) for name in names - codes))
    for cell in new:
        if _DITTO.fullmatch(cell):
            readings[cell] = Reading(cell, doubt="seems to stand for the name above it")
        elif (found := _ASIDE.fullmatch(cell)) and stems[found[1]] > 1:
            readings[cell] = Reading(cell, doubt=f"may be {found[1]} with a remark")
        elif other := _name_among_words(cell, names):
            readings[cell] = Reading(cell, doubt=f"may be a remark about {other}")
        elif are_codes and _is_prose(cell):
            readings[cell] = Reading(cell, doubt="reads like a remark, and not like a name")
    return _sides_in_front(names, new) | readings


def _sides_in_front(names: Collection[str], cells: Collection[str]) -> dict[str, Reading]:
    """Each flank has its own numbers, so `L1` and `R1` stay apart, each seen from one side."""
    sides = {name: flank_in(found[1]) for name in names if (found := _SIDE_FIRST.fullmatch(name))}
    if len(sides) < len(names) or len(set(sides.values())) < 2:
        return {}
    return {cell: Reading(cell, sides[cell]) for cell in cells}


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
    is_a_habit = not bare or any(spellings[found["name"]] > 1 for found, _ in marked.values())
    readings = {}
    for cell in marked.keys() - set(accepted):
        found, side = marked[cell]
        name, is_letter = found["name"], len(found["side"]) <= 2
        is_nickname = found["gap"] == " " and not re.search(r"\d", name)  # As in `Notch Left`.
        if name in kept_whole or (is_letter and are_lettered) or (is_nickname and name not in bare):
            if spellings[name] > 1:
                readings[cell] = Reading(cell, doubt=f"may be the {side} flank of {name}")
        elif is_a_habit or not is_letter:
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


def _is_prose(cell: str) -> bool:
    is_phrase = bool(re.fullmatch(r"[^\d,]+ [^\d,]+", cell)) and cell.islower()
    return is_phrase or cell.casefold() in {*_KINDS_OF_ANIMAL, "x", "xx", "xxx", "check", "recheck"}
