"""What a column under an unknown header seems to hold.

Dates and times show in the cells, in any language. Stations and names are both short labels that
repeat, so there the header has to help.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from wildmatch.io.columns import BLANK

_MOST, _SAMPLE = 0.7, 2000

_DAY = r"\d\d?(?:st|nd|rd|th|er)?"
_MONTH = r"[^\W\d_]{3,10}\.?"
_KNOWN_MONTH = (
    r"(?:jan|ene|gen|f[eé][bv]|m[aä]r|a[pbv]r|m[ae][iyg]|ju[nli]|giu|lug|aug|ago|ao[uû]|se[pt]"
    r"|o[ckut]t|nov|d[eéi][cz])[^\W\d_]{0,7}\.?"
)
_DATE = re.compile(
    r"(?:[^\W\d_]{2,10}\.?,? |\d\d?:[\d:]+(?: ?[ap]m)?,? )?"  # The day of the week, or the time.
    r"(?:(?:19|20)\d\d ?[-/.:_ 年년] ?[01]?\d ?[-/.:_ 月월] ?[0-3]?\d"
    r"|[0-3]?\d ?[-/.] ?(?:[0-3]?\d|[ivx]{1,4}) ?[-/.] ?(?:19|20|25)?\d\d"  # 2564 is Thai.
    r"|[0-3]?\d[_ ][0-3]?\d[_ ](?:19|20)\d\d"
    r"|(?:19|20)\d\d(?:0\d|1[0-2])[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?"
    rf"|{_DAY}(?:[-/. ]| de | of |\. ){_MONTH}(?:[-/ ]|, | de | ')(?:19|20)?\d\d"
    rf"|\d\d{_MONTH}(?:19|20)\d\d|[0-3]?\d{_KNOWN_MONTH}\d\d"
    rf"|{_MONTH} +{_DAY},? (?:[\d:]+ (?:[a-z]+ )?)?(?:19|20)\d\d"
    rf"|(?:19|20)\d\d[-/ ]{_MONTH}[-/ ]\d\d?"
    rf"|(?:{_DAY}-)?{_DAY}[-/. ]+{_KNOWN_MONTH}|{_KNOWN_MONTH}[-/ ]{_DAY})"
    r"(?: ?[日일\u0433r]?\.?|,? \D{1,12}\d\d?[:.h]\d\d.{0,12}"  # As in `at 10.30`.
    r"|,? \(?[^\W\d_]{2,10}\)?"  # The day of the week.
    r"|[日일.,]?[ t_:-]+\d[\d:.hms +-]*(?:[ap]\.? ?m\.?)? ?[a-z]{0,4}[\d:+-]*)"
)
_DAY_AND_MONTH = re.compile(rf"{_DAY}[-/. ]{_MONTH}|{_MONTH}[-/ ]{_DAY}|\d\d?/\d\d?")
_PADDED_DAY_AND_MONTH = re.compile(r"[0-3]\d/(?:0\d|1[0-2])|(?:0\d|1[0-2])/[0-3]\d")
_WITH_A_YEAR = re.compile(r"(?=.{7,30}$)(?=.*\D).*(?<!\d)(?:19|20)\d\d(?!\d).*")
_TO = re.compile(  # Between a period's ends.
    r" [-\u2013] |\u2013| (?:to|until|al?|au|bis|até) "
    r"|(?<=[/.]\d{4})-(?=\d\d?[/.])|(?<=-\d\d)/(?=\d{4}-)"
)
# From 2000 to 2040, as a spreadsheet counts, and in seconds or milliseconds since 1970.
_COUNTS_OF_TIME = (36_526, 51_136), (946e6, 2209e6), (946e9, 2209e9)
_PACKED_DATES = "%y%m%d", "%d%m%y", "%m%d%y", "%d%m%Y", "%m%d%Y"
_TIME = re.compile(
    r"(?:1899-12-3[01][ t])?"  # A spreadsheet's day zero, which R and Access write before a time.
    r"(?:[01]?\d|2[0-4]) ?[:h] ?[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)? ?[a-z. ]{0,5}"
)
_DOTTED_TIME = re.compile(r"(?!0\.)(?:[01]?\d|2[0-3])\.[0-5]\d")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
CODE = re.compile(r"[^\W\d_]{1,12}[-_ ]?\d{1,4}[a-z]?")  # Such as F1 or LEO_014.
_CAMERA_CODE = re.compile(r"(?:station|site|cam|camera|trap|stn?|ct)[-_ ]?(?:\d+[a-z]?|[a-z]\d*)")

_WORDS = {
    "date": """date datetime timestamp day fecha datum data dato jour tanggal tarehe дата 日期 taken
        when captured recorded""",
    "day of the year": "julian doy yday jday",
    "year": "year yr yyyy ano anio jahr annee an anno jaar ar rok tahun год 年",
    "month": "month mon mo mm mes monat mois mese maand manad mesic miesiac bulan месяц 月",
    "day": "day dd dy dia tag jour giorno dag den dzien hari день 日",
    "time": """time hour hours hr hora horario heure zeit uhrzeit stunde ora tijd tid czas cas jam
        waktu uhr saat klo время 时间""",
    "minute": "minute minutes min minuto minuten minuut",
    "effort": """effort usage days nights trapnights trapdays active operational esfuerzo esforco
        dias noches aufwand tage jours nuits""",
    "station": """station stn site trap camera cam cameratrap ct location loc locality place point
        detector deployment grid plot parcela waterhole
        estacion estacao sitio camara trampa punto ponto localidad lugar
        local armadilha standort ort kamera falle fotofalle lieu piege stazione sito locatie lokasi
        stasiun lokalita stanowisko станция точка 位点 站点 地点""",
    "name": """individual individuals indiv ind identity animal name nickname catalog catalogue
        individuo individu individuum nombre nome nom naam navn namn nama jmeno ejemplar tier
        особь имя кличка 个体 個体 tiger leopard lynx jaguar ocelot cheetah cat whale dolphin seal
        zebra giraffe turtle shark manta bear lion puma hyena wolf rhino elephant""",
    "place": "location loc locality place localidad lugar local ort lieu locatie lokasi lokalita",
    "label": "id ids no nr num number numero code codigo identification",
    # A date or a length of time that is not when the photo was taken.
    "other time": """birth born dob death died entered entry upload uploaded modified modify updated
        edited added reviewed processed identified classification duration length exposure
        sunrise sunset check checked""",
    "how many": "animals individuals cats count total",
    # A label of something else than a station or an individual.
    "other label": """image img photo foto picture file frame media video clip record row seq
        sequence event encounter sighting observation occasion session season survey project study
        species especie art espece scientific common latin taxon category class observer observador
        photographer author user person by team make model serial type card sd folder dir directory
        count total sex age group fold split batch version temp temperature notes comments guess
        predicted mother father status quality annotation annot roll setting settings habitat
        transect collar pod visible direction lens size side height distance night bytes
        pixels easting northing utm x y""",
}
_MEANINGS = {meaning: frozenset(words.split()) for meaning, words in _WORDS.items()}
_RANGES = {"year": (0, 2100), "month": (1, 12), "day": (1, 31), "minute": (0, 59)}


def looks_like(header: str, cells: Iterable[str]) -> str | None:
    """One of date, time, year, month, day, minute, effort, station and name; or else None."""
    filled = [cell.casefold() for cell in cells if cell.casefold() not in BLANK]
    if not filled:
        return None
    distinct, meanings = list(dict.fromkeys(filled))[:_SAMPLE], meanings_of(header)
    ends = [_TO.split(cell)[-1] for cell in distinct]
    for what, pattern in (("date", _DATE), ("time", _TIME)):
        if _mostly(pattern, ends):
            return None if "other time" in meanings else what
    if "other time" not in meanings and (kind := _kind_of_numbers(meanings, distinct)):
        return kind
    if "other time" not in meanings and _are_loose_dates(meanings, distinct):
        return "date"
    is_count = "how many" in meanings and _mostly(_NUMBER, distinct)
    if len(distinct) < 2 or is_count or "other label" in meanings:
        return None
    return _kind_of_labels(meanings, distinct, repeat=len(set(filled)) <= 0.9 * len(filled))


def meanings_of(header: str) -> set[str]:
    """Of the words in a header such as `TigerNo` or `Año`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=[a-z]{3})(?=(?:id|name)$))", " ", header)
    words = plain_words(spaced)
    return {meaning for meaning, known in _MEANINGS.items() if not known.isdisjoint(words)}


def plain_words(text: str) -> list[str]:
    """In lower case, and without accents or numbers."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    return re.findall(r"[^\W\d_]+", plain)


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return sum(bool(pattern.fullmatch(cell)) for cell in cells) >= _MOST * len(cells)


def _are_loose_dates(meanings: set[str], cells: list[str]) -> bool:
    """Such as 2/4, or any spelling with a year under a header that says it is a date."""
    if "date" in meanings:
        return _mostly(_DAY_AND_MONTH, cells) or _mostly(_WITH_A_YEAR, cells)
    return not meanings and len(cells) > 2 and _mostly(_PADDED_DAY_AND_MONTH, cells)


def _kind_of_numbers(meanings: set[str], cells: list[str]) -> str | None:
    """Numbers could be anything, so most of these need a header that says so."""
    if not _mostly(_NUMBER, cells):
        return "month" if meanings == {"month"} else None
    values = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
    if "effort" in meanings:
        return "effort"
    if "day of the year" in meanings:
        return "date"
    for part, (least, most) in _RANGES.items():
        if part in meanings and least <= min(values) and max(values) <= most:
            return part
    if meanings & {"date", "time"} and min(values) > 10_000 + 230_000 * ("date" not in meanings):
        return "date"  # A spreadsheet's serial number, 210402, or seconds since 1970.
    if not meanings and _are_dates(cells, values):
        return "date"
    # Few measurements have two decimals that never pass 59.
    are_times = not meanings and len(cells) > 7 and all(map(_DOTTED_TIME.fullmatch, cells))
    return "time" if are_times or "time" in meanings else None


def _are_dates(cells: list[str], values: list[float]) -> bool:
    """Such as 44288 or 02042021. Numbers that count up by one are more likely the rows' own."""
    span = max(values) - min(values)
    if span == len(values) - 1 > 30:
        return False
    for least, most in _COUNTS_OF_TIME:
        if least <= min(values) and max(values) <= most:
            return span < (most - least) / 4
    for form in _PACKED_DATES:
        width = len(datetime.max.strftime(form))
        with suppress(ValueError):
            days = [datetime.strptime(cell.zfill(width), form) for cell in cells]
            is_full = all(width - len(cell) in (0, 1) for cell in cells)
            is_recent = min(days).year >= 2000 and max(days) <= datetime.now()
            if is_full and is_recent and (width == 8 or len(days) > 2):
                return True
    return False


def _kind_of_labels(meanings: set[str], cells: list[str], repeat: bool) -> str | None:
    is_measured = _mostly(re.compile(r"-?\d+[.,]\d+.*"), cells)
    is_prose = _mostly(re.compile(r"(\S+ ){4}.*"), cells)
    is_yes_or_no = set(cells) <= {"yes", "no", "y", "n", "true", "false"}
    if is_measured or is_prose or is_yes_or_no:
        return None
    if "station" in meanings or (_mostly(_CAMERA_CODE, cells) and "name" not in meanings):
        return "station"
    if "name" in meanings:
        is_count = set(cells) <= {"0", "1"}
        return None if is_count or _mostly(re.compile(r".*\.[a-z]{3,4}"), cells) else "name"
    return "name" if repeat and ("label" in meanings or _mostly(CODE, cells)) else None
