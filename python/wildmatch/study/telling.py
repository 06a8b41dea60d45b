"""Decisions in words."""

from wildmatch.data.study.catalogue import Decision, Individual
from wildmatch.data.study.records import Records
from wildmatch.messages import counted


def in_words(records: Records, decision: Decision) -> str:
    """Individuals have the names that they have now."""
    catalogue, details = records.catalogue, decision.details
    photos = counted(len(details.get("photos", ())), "photo")
    one = catalogue.entered[details["individual"]].name if "individual" in details else ""
    owner = catalogue.owner.get(details.get("other", 0))
    other = owner.name if owner else "an unnamed animal"
    match decision.action:
        case "add":
            session = f" to session {details['session']}" * bool(details["session"])
            named = sum(map(len, details["names"].values()))
            added = f"Added {counted(details['count'], 'photo')} from {details['source']}{session}"
            return added + f", and named {named:,}" * bool(named)
        case "name" if "taken_from" in details:
            formers = " and ".join(catalogue.entered[n].name for n in details["taken_from"])
            return f"{'Split' if 'is_new' in details else 'Moved'} {photos} from {formers} to {one}"
        case "name":
            return f"Confirmed {photos} as {'a new animal, ' * ('is_new' in details)}{one}"
        case "unname":
            return f"Sent {photos} back to review" + f", as not {other}" * bool(owner)
        case "same":
            return f"Joined {photos} to {len(details['others']):,} more of one animal"
        case "different":
            return f"Ruled out {other} for {photos}"
        case "unsure":
            return f"Was unsure of {photos}" + f" and {other}" * bool(details["other"])
        case "unusable":
            return f"Marked {photos} as unusable"
        case "rename":
            return f"Renamed {details['was']} to {details['name']}"
        case "describe":
            return f"Changed the {' and '.join(list(details)[1:]) or 'details'} of {one}"
        case "merge":
            return "Merged {} into {}".format(*details["names"])
        case "box":
            return "Corrected the box of a photo"
        case "flank":
            return f"Set the flank of {photos} to {details['flank'] or 'unknown'}"
        case "dismiss":
            return f"Dismissed a doubt about {one}"
    return f"Undid: {in_words(records, records.decisions[details['decision'] - 1])}"


def history_of(records: Records, one: Individual) -> list[Decision]:
    """The decisions that concern it or its photos, undone or not. The undos themselves are not."""
    catalogue = records.catalogue
    numbers = {number for number in catalogue.entered if catalogue.now(number) is one}

    def concerns(details: dict) -> bool:
        named = details["names"] if "source" in details else ()
        individuals = details.get("individual"), details.get("into"), *map(int, named)
        return not (
            numbers.isdisjoint([*individuals, *details.get("taken_from", ())])
            and one.photos.isdisjoint([*details.get("photos", ()), details.get("other")])
        )

    return [decision for decision in records.decisions if concerns(decision.details)]
