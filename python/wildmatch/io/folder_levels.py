"""What each level of folders is named after, as in camtrapR's Station/Individual."""

import re
from collections import Counter
from dataclasses import replace
from numbers import Integral

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.account import Account, Doubt
from wildmatch.io.column_contents import CODE, looks_like, meanings_of, plain_words
from wildmatch.io.columns import SIDES, identities_in
from wildmatch.io.name_cells import flank_in, is_no_name, readings_of
from wildmatch.io.names import with_names_read
from wildmatch.io.photos import Photos
from wildmatch.messages import counted, examples

# The first level, which is taken for individuals unless a command finds that they are stations.
THE_FOLDERS = "the folders"
LEVEL = "folder level"
_ROLES = {"individual": "identity", "side": "viewpoint", "any": ""} | {
    role: role for role in ("station", "camera", "species", "session", "encounter", "split")
}
_OF_A_CAMERA = re.compile(
    r"(?i)(?<![a-z])(station|site|cam(era|ara)?|kamera|trap|card|dcim|estaci[oó]n|standort)"
    r"(?![a-z]{2})"
)
# As cameras, years, months and field trips name their folders.
_OF_FILING = re.compile(
    r"(?i)dcim|\d{3}(?!\d)\w{5}|(19|20)\d\d([-_ .]?\d\d){0,2}(\D.*)?|.*\D(19|20)\d\d"
    r"|(check|visit|round|week|day|trip|download|deployment|enc|burst|set|part)[-_ ]?\d+"
    r"|images|photos|pictures|videos|crops|cropped|originals?|raw|jpe?g|edited|best|good|bad|old"
    r"|front|back|top|head|face|tail|dorsal|ventral|day|night"
    r"|(fe)?males?|adults?|juveniles?|cubs|calves"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t?[eo]m?ber)?"
)


def is_of_a_camera(name: str) -> bool:
    return bool(_OF_A_CAMERA.search(name))


def read_levels(
    paths: pd.Series,
    account: Account,
    layout: str | None = None,
    station_level: int | None = None,
    has_names: bool = False,
) -> pd.DataFrame:
    """Our columns for these paths. Without a `layout`, what the folders are called decides.

    A caller may know the `station_level`, or that some level `has_names` of individuals.
    """
    folders = [path.split("/")[:-1] for path in paths]
    depth = max(map(len, folders), default=0)
    levels = pd.DataFrame(
        [one + [""] * (depth - len(one)) for one in folders], paths.index, dtype=object
    )
    levels.columns = pd.RangeIndex(1, levels.shape[1] + 1)
    if layout is None:
        roles = _recognised(levels, account, station_level, has_names)
    else:
        roles = _stated(layout, levels, account.source)
    is_usual = layout is None and "station" not in roles
    for role, level in roles.items():
        account.used[role] = THE_FOLDERS if is_usual else f"{LEVEL} {level}"
    account.unused += [
        f"{LEVEL} {level} ({_shown(levels[level])})"
        for level in levels.columns.difference(list(roles.values()))
    ]
    cells = {role: levels[level] for role, level in roles.items()}
    return pd.DataFrame({"identity": ""} | cells, paths.index, dtype=object)


def _shown(names: pd.Series) -> str:
    return examples(names[names != ""].unique(), 2)


def _stated(layout: str, levels: pd.DataFrame, source: str) -> dict[str, int]:
    words = [word.strip() for word in re.split(r"[/\\]", layout.casefold().strip("/\\"))]
    if (
        set(words) - _ROLES.keys()
        or max((Counter(words) - Counter(any=len(words))).values(), default=0) > 1
    ):
        raise InputError(
            f"--layout names each level of folders once, as in station/individual, and not "
            f"{layout!r}. Its words are: {', '.join(_ROLES)}."
        )
    if len(words) > levels.shape[1]:
        raise InputError(
            f"No photo of {source} is {counted(len(words), 'folder')} deep. Shorten --layout, "
            "which starts with the folders inside that one."
        )
    return {_ROLES[word]: level for level, word in enumerate(words, 1) if _ROLES[word]}


def _recognised(
    levels: pd.DataFrame, account: Account, station_level: int | None, has_names: bool
) -> dict[str, int]:
    names = {level: set(levels[level]) - {""} for level in levels.columns}
    rest, roles = list(names), dict[str, int]()
    # A folder that wraps several others, such as `images`, names no individual.
    while rest[1:] and levels[rest[0]].nunique() == 1 and levels[rest[1]].all():
        if rest[0] == station_level or _are_stations_above_codes(*(names[n] for n in rest[:2])):
            break
        rest.pop(0)
    if rest and len({SIDES.get(name.casefold()) for name in names[rest[0]]} - {None}) == 2:
        roles["split"] = rest.pop(0)
    if not rest:
        return roles
    usual = roles | {"identity": rest[0]}
    rest = [one for one in rest if one == station_level or not _are_for_filing(names[one])]
    places = [one for one in rest if all(map(is_of_a_camera, names[one]))]
    if station_level in rest:
        places = [station_level, *(one for one in places if one > station_level)]
    others = [one for one in rest if one not in places]
    below = [one for one in others if places and one > places[0]]

    if below:
        level, above = below[-1], [one for one in others if one != below[-1]]
        roles |= dict(zip(("station", "camera"), places, strict=False)) | {"identity": level}
        roles |= {"species": above[0]} if above else {}
        is_clear = (has_names or _are_codes(names[level])) and len(above) < 2
        is_clear &= not any(_are_codes(names[one]) for one in above)
        if is_clear and not any(map(is_of_a_camera, names[level])):
            return roles
    elif others[1:] and _may_name_individuals(levels[others[0]], levels[others[-1]]):
        roles |= {"station": others[-2], "identity": others[-1]}
    elif others and others[0] != usual["identity"]:  # As in 2021/F1.
        roles["identity"] = others[0]
        if not _may_name_individuals(levels[usual["identity"]], levels[others[0]]):
            return usual
    elif places and not others and not has_names:
        roles["station"] = places[0]
    else:
        return usual
    account.doubts.append(_doubt(levels, roles, usual))
    return usual


def _are_stations_above_codes(upper: set[str], lower: set[str]) -> bool:
    return all(map(is_of_a_camera, upper)) and _are_codes(lower)


def _are_for_filing(names: set[str]) -> bool:
    """Such as dates, sides and memory cards, which are neither places nor individuals."""
    return all(
        _OF_FILING.fullmatch(name)
        or (flank_in(name) and len(plain_words(name)) <= 2 and not re.search(r"\d", name))
        or looks_like("", [name]) == "date"
        or (meanings_of(name) == {"other label"} and not is_of_a_camera(name))
        for name in names
    )


def _are_codes(names: set[str]) -> bool:
    """Mostly such as F1. C1 is as likely to be a camera."""
    real = [name for name in names if not is_no_name(name) and not is_of_a_camera(name)]
    codes = [name for name in real if CODE.match(name) and not re.fullmatch(r"(?i)ct?\d+", name)]
    return 2 * len(codes) > len(real)


def _repeat(upper: pd.Series, lower: pd.Series) -> bool:
    """Whether folders of one name lie in several others."""
    return bool((upper[lower != ""].groupby(lower).nunique() > 1).any())


def _may_name_individuals(upper: pd.Series, lower: pd.Series) -> bool:
    if (lower != "").mean() < 0.5:
        return False
    names = set(lower) - {""}
    are_proper = lower.all() and all(name.isalpha() and name.istitle() for name in names)
    are_likely = _are_codes(names) or (are_proper and len(names) > upper.nunique())
    return _repeat(upper, lower) or (are_likely and not _are_codes(set(upper) - {""}))


def _doubt(levels: pd.DataFrame, likely: dict[str, int], usual: dict[str, int]) -> Doubt:
    def as_layout(roles: dict[str, int]) -> str:
        words = {roles[role]: word for word, role in _ROLES.items() if role in roles}
        return "/".join(words.get(level, "any") for level in range(1, max(words) + 1))

    level, first = likely.get("identity") or likely["station"], usual["identity"]
    cure = (
        f"Say what each level is named after: --layout {as_layout(likely)} if so, or --layout "
        f"{as_layout(usual)} if level {first} ({_shown(levels[first])}) has the individuals."
    )
    if "identity" not in likely:
        return Doubt("name", f"{LEVEL} {level}", _shown(levels[level]), cure, "stations")
    if "station" in likely:
        places = {role: one for role, one in likely.items() if role != "identity"}
        cure += f" If no level has them, add --layout {as_layout(places)}."
    return Doubt("name", f"{LEVEL} {level}", _shown(levels[level]), cure)


def with_levels_read_again(
    photos: Photos, station_level: int | None, has_names: bool = False
) -> Photos:
    """For a folder whose first level was taken for individuals, now that more is known."""
    if photos.account.used.get("identity") != THE_FOLDERS:
        return photos
    if station_level is not None and station_level < 0:
        station_level += folders_of(photos).map(len).max() + 1
    others = [part for part in photos.account.unused if not part.startswith(LEVEL)]
    account = Account(photos.source, dict(photos.account.used), others)
    cells = read_levels(photos.table["path"], account, None, station_level, has_names)
    if account.used["identity"] == THE_FOLDERS:
        return replace(photos, account=replace(account, name_fault=photos.account.name_fault))
    table = photos.table.assign(**cells).assign(identity=identities_in(cells["identity"]))
    table = with_names_read(table, readings_of(table["identity"]), photos.source)
    return replace(photos, table=table, account=account)


def with_first_level_as_stations(photos: Photos) -> Photos:
    """In place of individuals."""
    used = {name: part for name, part in photos.account.used.items() if name != "identity"}
    used["station"] = THE_FOLDERS
    account = replace(photos.account, used=used, doubts=[], name_fault="")
    # The folders' own names, since `Trap 1 left` is no flank, and `Other` may be a place.
    names = read_levels(photos.table["path"], Account())["identity"]
    return replace(photos, table=photos.table.assign(station=names, identity=""), account=account)


def with_stations_from(photos: Photos, level: int, has_names: bool = False) -> Photos:
    """Unless it `has_names`, a level that was only guessed to name individuals does not."""
    stations = _stations_of(photos, level)
    photos = with_levels_read_again(photos, level, has_names)
    table, used = photos.table.assign(station=stations), dict(photos.account.used)
    origin, used["station"] = used.get("identity", ""), f"{LEVEL} {level}"
    are_the_stations = origin.startswith(LEVEL) and table["identity"].equals(stations)
    if are_the_stations or (origin == THE_FOLDERS and not has_names and "split" not in table):
        table = table.assign(identity="").astype(object)
        del used["identity"]
    unused = [part for part in photos.account.unused if not part.startswith(f"{LEVEL} {level} ")]
    doubts = [
        one for one in photos.account.doubts if one.need != "station" and one.instead != "stations"
    ]
    fault = photos.account.name_fault * ("identity" in used)
    account = replace(photos.account, used=used, unused=unused, doubts=doubts, name_fault=fault)
    return replace(photos, table=table, account=account)


def _stations_of(photos: Photos, level: int) -> pd.Series:
    if not isinstance(level, Integral) or level == 0:
        raise InputError(f"--station-from counts folders from 1, or back from -1, not {level!r}.")
    place = level - (level > 0)
    stations = folders_of(photos).map(lambda own: own[place] if len(own) >= abs(level) else "")
    if not stations.any():
        raise InputError(
            f"No path of {photos.source} is {counted(abs(level), 'folder')} deep, as "
            f"{photos.table['path'].iloc[0]} shows. Lower --station-from."
        )
    return stations.astype(object)


def folders_of(photos: Photos) -> pd.Series:
    return photos.table["path"].map(lambda path: path.replace("\\", "/").split("/")[:-1])
