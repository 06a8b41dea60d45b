"""Decisions in words, and those that concern one individual."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from wildmatch.messages import counted, examples
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.log import Decision
from wildmatch.study.store.photo_rows import EMPTY, rows_in
from wildmatch.study.store.records import Records
from wildmatch.study.store.station_tables import Setups

_Details = Mapping[str, Any]
_FIELDS = {
    "viewpoint": "flank",
    "bbox": "box",
    "given_sex": "sex",
    "age_class": "age class",
    "born": "birth",
    "died": "death",
}


def in_words(records: Records, decision: Decision) -> str:
    """Individuals have the names that they have now."""
    catalogue, details = records.catalogue, decision.details
    photos = counted(len(details.get("photos", ())), "photo")
    if decision.is_blind and not records.log.observer and decision.action != "undo":
        # The first observer must not see the second's answers either.
        return f"Answered blind about {photos if 'photos' in details else 'an individual'}"
    one = catalogue.entered[details["individual"]].name if "individual" in details else ""
    owner = catalogue.owner.get(details.get("other", 0))
    other = owner.name if owner else "an unnamed animal"
    match decision.action:
        case "name" | "unname" | "unusable" if "upheld" in details:
            upheld = records.log.numbered.get(details["upheld"])
            verdict = one or ("unusable" if decision.action == "unusable" else "undecided")
            way = f"as {upheld.who} had said" if upheld else "upholding no one"
            return f"Settled {photos} as {verdict}, {way}"
        case "share":
            kind = "to review blind" if details["is_blind"] else "to review"
            return f"Gave {details['to']} {counted(len(details['lent']), 'photo')} {kind}"
        case "add":
            session = f" to session {details['session']}" if details["session"] else ""
            added = f"Added {counted(details['count'], 'photo')} from {details['source']}{session}"
            named = sum(len(one["photos"]) for one in details["names"])
            added += f", and named {named:,}" if named else ""
            return "; ".join([added, *_of_stations(details)])
        case "revise":
            changes = [*_of_cells(details), *_of_names(records, details), *_of_moves(details)]
            return f"Took from {details['source']}: {'; '.join(changes) or 'details of its photos'}"
        case "sync":
            renamed = [f"{one['was']} to {one['name']}" for one in details["renamed"]]
            decisions = counted(len(details["decisions"]), "decision")
            merged = f"Merged {decisions} from {details['source']}"
            return f"{merged}, and renamed {examples(renamed)}" if renamed else merged
        case "name" if "taken_from" in details:
            formers = " and ".join(catalogue.entered[n].name for n in details["taken_from"])
            return f"{'Split' if 'is_new' in details else 'Moved'} {photos} from {formers} to {one}"
        case "name" if "is_new" in details:
            return f"Confirmed {photos} as a new animal, {one}"
        case "name":
            return f"Confirmed {photos} as {one}"
        case "unname":
            return f"Sent {photos} back to review" + (f", as not {other}" if owner else "")
        case "same":
            return f"Joined {photos} to {len(details['others']):,} more of one animal"
        case "different" if "individuals" in details:
            first, second = (catalogue.entered[n].name for n in details["individuals"])
            return f"Told {first} from {second}"
        case "different":
            return f"Ruled out {other} for {photos}"
        case "mixed":
            return f"Could not confirm {photos} at one look, so they are asked about in parts"
        case "uphold":
            return f"Looked again at {photos}, and kept them as {other}"
        case "unsure":
            return f"Was unsure of {photos}" + (f" and {other}" if details["other"] else "")
        case "unusable":
            return f"Marked {photos} as unusable"
        case "rename":
            return f"Renamed {details['was']} to {details['name']}"
        case "describe":
            return f"Changed {_of_individual(records, details)}"
        case "merge":
            return "Merged {} into {}".format(*details["called"])
        case "box":
            ((_, old),), ((_, new),) = rows_in(details, "was"), rows_in(details)
            return f"Corrected the box of a photo from {old['bbox'] or 'none'} to {new['bbox']}"
        case "flank" | "correct":
            return f"Set {'; '.join([*_of_cells(details), *_of_moves(details)])}"
        case "shift":
            length, (shown, true) = timedelta(seconds=abs(details["seconds"])), details["example"]
            way = "later" if details["seconds"] > 0 else "earlier"
            return f"Moved the dates of {photos} {length} {way}, so that {shown} became {true}"
        case "restore":
            return f"Restored {counted(len(details['photos']), 'frame')} that had been called empty"
        case "stations":
            return f"Set {'; '.join(_of_stations(details))}"
        case "settle":
            return f"Upheld: {in_words(records, records.log.numbered[details['decision']])}"
        case "dismiss":
            return f"Dismissed a doubt about {catalogue.entered[details['individuals'][0]].name}"
    undone = records.log.numbered[details["decision"]]
    if undone.action == "undo":
        return f"Restored: {in_words(records, records.log.numbered[undone.details['decision']])}"
    return f"Undid: {in_words(records, undone)}"


def history_of(records: Records, one: Individual) -> list[Decision]:
    """The decisions that concern it or its photos, undone or not, and their undos."""
    numbers, found = {one.id, *(part.id for part in one.all_parts())}, dict[int, Decision]()

    def concerns(decision: Decision) -> bool:
        details = decision.details
        if decision.action == "undo":
            return details["decision"] in found
        if decision.is_blind and not records.log.observer:
            return False
        parts = details, *details.get("names", ()), *details.get("described", ())
        named = [part.get(key) for part in parts for key in ("individual", "into")]
        named += [*details.get("taken_from", ()), *details.get("individuals", ())]
        photos = [] if decision.action == "add" else details.get("photos", [])
        photos = [*photos, details.get("other")]
        return not (numbers.isdisjoint(named) and one.photos.isdisjoint(photos))

    for decision in records.log.decisions:
        if concerns(decision):
            found[decision.id] = decision
    return list(found.values())


def value_in_words(records: Records, name: str, value: Any) -> str:
    if name == "mother" and value:
        return records.catalogue.entered[value].name
    text = ", ".join(value) if isinstance(value, list) else value
    return f"“{text}”" if text else "none"


def setups_in_words(setups: Setups) -> str:
    def worded(setup: dict[str, str]) -> str:
        rest = (
            f"{name} {cell}"
            for name, cell in setup.items()
            if name in ("start", "end", "effort", "area") or name.lower().startswith("problem")
        )
        return ", ".join([f"x {setup['x']}", f"y {setup['y']}", *rest])

    return " and ".join(map(worded, setups)) or "none"


def _of_cells(details: _Details) -> Iterator[str]:
    changes: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for (_, before), (_, after) in zip(rows_in(details, "was"), rows_in(details), strict=True):
        for name, cell in after.items():
            changes[name][before[name], cell] += 1
    for name, pairs in changes.items():
        if name == EMPTY and (restored := sum(n for (_, cell), n in pairs.items() if not cell)):
            yield f"{counted(restored, 'frame')} that had been called empty"
        elif name[0] != "@" and any(map(any, pairs)):
            worded = (f"from {old or 'none'} to {new or 'none'}" for old, new in pairs)
            what = f"the {_FIELDS.get(name, name)} of {counted(pairs.total(), 'photo')}"
            yield what if name == "mask" else f"{what} {examples(worded, 2)}"


def _of_names(records: Records, details: _Details) -> Iterator[str]:
    changed, named = details["renamed"], sum(len(one["photos"]) for one in details["names"])
    if changed:
        worded = dict.fromkeys(f"from {old} to {new or 'none'}" for old, new in changed)
        yield f"the name of {counted(len(changed), 'photo')} {examples(worded)}"
    if first_named := named - sum(bool(new) for _, new in changed):
        yield f"names for {counted(first_named, 'photo')}"
    yield from (_of_individual(records, one) for one in details["described"])


def _of_individual(records: Records, details: _Details) -> str:
    name = records.catalogue.entered[details["individual"]].name
    changes = []
    for field, value in details["changes"].items():
        old, new = (value_in_words(records, field, one) for one in (details["was"][field], value))
        changes.append(f"the {_FIELDS.get(field, field)} of {name} from {old} to {new}")
    return ", and ".join(changes) or f"nothing of {name}"


def _of_stations(details: _Details) -> Iterator[str]:
    by_session = defaultdict(list)
    for one in details.get("stations", ()):
        old, new = (setups_in_words(list(map(dict, one[key]))) for key in ("was", "rows"))
        by_session[one["session"]].append(
            f"{one['station']} from {old} to {new}" if one["was"] else one["station"]
        )
    for session, changes in by_session.items():
        changes.sort(key=lambda words: " from " not in words)
        noun = "stations" if changes[1:] else "station"
        whose = f" of {session}:" if session else ""
        yield f"the {noun}{whose} {examples(changes)}"


def _of_moves(details: _Details) -> Iterator[str]:
    if moved := len({one["station"] for one in details.get("stations", ()) if one["rows"]}):
        yield f"{counted(moved, 'station')} went with the session"
