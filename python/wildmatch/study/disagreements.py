"""Values that two copies of a study set differently. Setting one again settles it."""

from collections import defaultdict
from typing import Any, NamedTuple

from wildmatch.messages import counted
from wildmatch.study.history import setups_in_words, value_in_words
from wildmatch.study.store.log import Claim, Claims
from wildmatch.study.store.records import Records
from wildmatch.study.store.station_tables import as_change


class Disagreement(NamedTuple):
    subject: str
    field: str
    claims: list[Claim]  # With their values in words. The last one holds for now.


def disagreements_in(records: Records) -> list[Disagreement]:
    """Those on who a photo shows are not here, since they are questions."""
    catalogue, found = records.catalogue, []
    alike: dict[tuple[Any, ...], list[tuple[int, list[Claim]]]] = defaultdict(list)
    for (photo, name), claims in records.rows.claims.contested().items():
        if photo in records.photos:
            alike[name, *(one.decision.id for one in claims)].append((photo, claims))
    for (name, *_), each in alike.items():
        (first, claims), *rest = each
        more = f" and {counted(len(rest), 'more photo')}" if rest else ""
        found.append(Disagreement(records.path_of(first) + more, name, claims))
    for (number, name), claims in catalogue.claims.contested().items():
        worded = [one._replace(value=value_in_words(records, name, one.value)) for one in claims]
        found.append(Disagreement(catalogue.now(number).name, name, worded))
    for (session, station), claims in records.stations.claims.contested().items():
        worded = [one._replace(value=setups_in_words(one.value)) for one in claims]
        found.append(Disagreement(f"{station} {session}".strip(), "station table", worded))
    return found


def upholding(records: Records, number: int) -> dict[str, Any] | None:
    """The details of a decision that sets again each disputed value that this one had set."""

    def said(claims: Claims) -> dict[Any, Any]:
        contested = claims.contested().items()
        return {key: value for key, own in contested for by, value in own if by.id == number}

    cells: dict[int, dict[str, str]] = defaultdict(dict)
    for (photo, name), value in said(records.rows.claims).items():
        cells[photo][name] = value
    entered, details = records.catalogue.entered, said(records.catalogue.claims).items()
    tables = records.stations
    parts = {
        "described": [
            entered[one].described({key: value}) for (one, key), value in details if key != "name"
        ],
        "renamed": [entered[one].renamed(value) for (one, key), value in details if key == "name"],
        "stations": [
            as_change(key, rows, tables.setups.get(key, []))
            for key, rows in said(tables.claims).items()
        ],
    }
    return records.correction(cells) | parts if any([*cells.values(), *parts.values()]) else None


def dispute_in_words(records: Records, photo: int) -> str:
    """What each copy said of who it shows, or who else is reviewing it, or else ""."""
    catalogue, said = records.catalogue, []
    if photo not in catalogue.disputes:
        is_lent = photo in catalogue.lent and photo in records.groups
        return f"{catalogue.lent[photo]} has this in a share" if is_lent else ""
    for decision, verdict in catalogue.verdicts.on(photo):
        words = catalogue.now(verdict).name if isinstance(verdict, int) else verdict or "no name"
        said.append(f"{decision.who} said {words}")
    if len(said) < 2:
        said.append("another copy ruled that out" if said else "Two copies disagree on this")
    return ", and ".join(said)
