"""What speaks against a decision that is allowed, and that a person should hear first."""

from collections.abc import Collection, Iterator

from wildmatch.io.columns import UNLABELLED
from wildmatch.messages import counted, examples
from wildmatch.study.history import in_words
from wildmatch.study.store.individuals import Individual
from wildmatch.study.store.records import Records

_NO_SEX = UNLABELLED | {"u"}


def against_merging(records: Records, one: Individual, other: Individual) -> Iterator[str]:
    sexes = {each.sex.casefold() for each in (one, other)} - _NO_SEX
    if len({sex[0] for sex in sexes}) > 1:
        yield f"The sex of {one.name} is {one.sex}, and that of {other.name} is {other.sex}."
    own, theirs = (_occasions(records, each) for each in (one, other))
    if together := [own[key] for key in own.keys() & theirs.keys()]:
        yield f"They were seen together, as in the encounter of {records.path_of(min(together))}."
    if any(not other.photos.isdisjoint(records.catalogue.different.get(n, ())) for n in one.photos):
        yield "A photo of one was said not to show the other."
    for first, second in ((one, other), (other, one)):
        if (mother := first.detail("mother")) and records.catalogue.now(mother) is second:
            yield f"{second.name} is the mother of {first.name}."
        days = [day for photo in second.photos if (day := records.cell(photo, "date"))]
        born, died = first.detail("born"), first.detail("died")
        if days and died and max(days)[: len(died)] > died:
            yield f"{second.name} was seen after {first.name} had died, in {died}."
        if days and min(days)[: len(born)] < born:
            yield f"{second.name} was seen before {first.name} was born, in {born}."


def _occasions(records: Records, one: Individual) -> dict[object, int]:
    """A photo of it for each encounter, and for each minute at a station."""
    found: dict[object, int] = {}
    for photo in sorted(one.photos):
        place, date = records.place_of(photo), records.cell(photo, "date")
        if encounter := records.cell(photo, "encounter"):
            found[encounter] = photo
        if place and date[11:16] not in ("", "00:00"):
            found[place, date[:16]] = photo
    return found


def against_shifting(records: Records, photos: Collection[int]) -> Iterator[str]:
    if len(stations := {records.cell(photo, "station") or "none" for photo in photos}) > 1:
        listed = examples(sorted(stations))
        yield f"These are of {len(stations)} stations ({listed}), and each has its own clock."


def against_dating(records: Records, photos: Collection[int]) -> Iterator[str]:
    if len(dates := {records.cell(photo, "date") for photo in photos} - {""}) > 1:
        yield f"Their {len(dates):,} different dates and times all become this one."
        yield "To keep them apart, correct the clock instead."


def against_discarding(records: Records, photos: Collection[int]) -> Iterator[str]:
    owner = records.catalogue.owner
    if names := [owner[photo].name for photo in photos if photo in owner]:
        listed = examples(sorted(set(names)))
        yield f"This takes {counted(len(names), 'confirmed photo')} away from {listed}."


def against_undoing(records: Records, number: int) -> Iterator[str]:
    decision = records.log.numbered.get(number)
    if decision and decision.action in ("add", "revise", "sync"):
        yield f"This takes back all of one import: {in_words(records, decision)}."
        yield "The History can restore it."
