"""Merging another copy of a study, by the union of the two logs."""

from collections import Counter
from itertools import count
from typing import Any

from wildmatch.messages import examples, log
from wildmatch.study import name_lookup
from wildmatch.study.intake.batch import Row
from wildmatch.study.intake.other_projects import our_frames
from wildmatch.study.intake.pair_rows import pair_up
from wildmatch.study.logbook import Logbook
from wildmatch.study.name_lookup import is_automatic, namesakes
from wildmatch.study.store.individuals import ANYONE, Individual
from wildmatch.study.store.kept_pictures import KeptPictures
from wildmatch.study.store.log import DECISION, INDIVIDUAL, PHOTO, Decision
from wildmatch.study.store.photo_rows import FRAME, MASK_FRAME, NAME, rows_in
from wildmatch.study.store.records import Records


def is_copy(records: Records, other: Records) -> bool:
    """A study with no decisions yet becomes a copy of any."""
    ours, theirs = (one.log.numbers.of[DECISION].keys() for one in (records, other))
    return not ours or not ours.isdisjoint(theirs)


def merge_copy(book: Logbook, other: Records) -> Counter[str]:
    """Whichever of two copies takes in the other, the catalogue is the same."""
    KeptPictures(book.folder).take_from(
        other.folder, {one: one for one in other.files.fingerprints}
    )
    with book.writing() as before:
        numbers = before.log.numbers
        lacking = [one for one in other.log.decisions if one.uid not in numbers.of[DECISION]]
        if not lacking:
            _point_to_undone_merge(before, other)
            return Counter()
        ours, theirs = (set(one.log.numbers.of[INDIVIDUAL]) for one in (before, other))
        _number_photos(before, other, lacking)
        for uid in sorted(theirs - ours, key=other.log.numbers.of[INDIVIDUAL].__getitem__):
            numbers.new(INDIVIDUAL, uid)
        first = numbers.next(DECISION)
        _copy_over(before, other, lacking)
        book.reload()

        brought = [n for n, one in enumerate(lacking, first) if one.action != "sync"]
        with book.reading() as records:
            details = _reconciled(records, (before, other), (ours - theirs, theirs - ours))
            if before.log.decisions and (brought or details["renamed"] or details["agreed"]):
                source = other.folder.resolve().name
                book.record("sync", source=source, decisions=brought, **details)
            added = len(records.photos.keys() - before.photos.keys())
        return Counter(decisions=len(brought), photos=added)


def _copy_over(records: Records, other: Records, lacking: list[Decision]) -> None:
    """These decisions as they are stored, and the files that only the other copy knows."""
    theirs, database = other.files, records.database
    frames = sorted(theirs.fingerprints.keys() - records.files.fingerprints.keys())
    files = {frame: (theirs.file(frame), theirs.fingerprints[frame]) for frame in frames}
    records.files.note(files, [theirs.root])
    stored = {row[1]: row[1:] for row in other.database.rows("decisions")}
    numbered = enumerate(lacking, records.log.numbers.next(DECISION))
    database.put("decisions", [(number, *stored[one.uid]) for number, one in numbered])
    if not records.log.decisions:
        database.set("options", other.database.setting("options", {}))
    database.set("unmatched", True)


def _point_to_undone_merge(records: Records, other: Records) -> None:
    theirs = {records.log.numbers.of[DECISION][one.uid] for one in other.log.decisions}
    for one in (one for one in records.log.decisions if one.action == "sync"):
        if one.id in records.log.undone and theirs & {*one.details["decisions"]}:
            log.warning(f"That copy was merged in decision {one.id}, which is undone. Restore it.")


def _number_photos(records: Records, other: Records, lacking: list[Decision]) -> None:
    """A photo that was added to both copies is one photo."""
    ours, theirs = records.log.numbers, other.log.numbers.of[PHOTO]
    number_of = {theirs[uid]: number for uid, number in ours.of[PHOTO].items() if uid in theirs}
    frames, rows = our_frames(records, other), {}
    for decision in (one for one in lacking if one.action == "add"):
        for photo, cells in rows_in(decision.details):
            if photo not in number_of:
                cells |= {key: frames[cells[key]] for key in (FRAME, MASK_FRAME) if key in cells}
                rows[photo] = Row("", cells, ANYONE._replace(identity=cells.get(NAME, "")))
    paired = pair_up(records, list(rows.values()), set(number_of.values()))
    fresh = count(ours.next(PHOTO))
    for photo, same in zip(rows, paired, strict=True):
        number_of[photo] = same[0] if len(same) == 1 else next(fresh)
    unknown = (uid for uid in theirs if uid not in ours.of[PHOTO])
    ours.put(PHOTO, [(uid, number_of[theirs[uid]]) for uid in unknown])


def _reconciled(
    records: Records, copies: tuple[Records, Records], founded: tuple[set[str], set[str]]
) -> dict[str, Any]:
    """`founded` has the ids of the individuals that only each copy had."""
    catalogue, number_of = records.catalogue, records.log.numbers.of[INDIVIDUAL]
    age = {one: place for place, one in enumerate(catalogue.entered.values())}
    # Those of a blind observer are not in the catalogue.
    numbers = [catalogue.entered.keys() & map(number_of.__getitem__, uids) for uids in founded]
    sides = [{catalogue.entered[number] for number in side} for side in numbers]
    twins = _twins(records, sides, age)

    # An individual whose photos are all disputed has a name too.
    disputed = {one for said in catalogue.disputes.values() for one in said}
    living = [one for one in age if (one.photos or one in disputed) and one not in twins]
    details: dict[str, Any] = {
        "agreed": [{"individual": one.id, "into": kept.id} for one, kept in twins.items()],
        **_renaming(records, copies, living),
    }
    unpaired = [side - {*twins, *twins.values()} for side in sides]
    apart = [[one for one in age if one in side and one.photos] for side in unpaired]
    if all(apart):
        apart.sort(key=lambda side: -age[side[0]])
        details["strangers"] = [{"individuals": [one.id for one in side]} for side in apart]
    return details


def _renaming(
    records: Records, copies: tuple[Records, Records], living: list[Individual]
) -> dict[str, Any]:
    """Where each copy gave one name to an animal of its own, the younger gets another."""

    def uids(copy: Records, pair: tuple[Individual, Individual]) -> frozenset[str]:
        return frozenset(copy.log.numbers.uids[INDIVIDUAL][one.id] for one in pair)

    intended = {uids(one, pair) for one in copies for pair in namesakes(one.catalogue.individuals)}
    taken, renamed, alike = name_lookup.names_ever_used(records.catalogue), {}, []
    for older, younger in namesakes(living):
        if younger in renamed or uids(records, (older, younger)) in intended:
            continue
        if is_automatic(younger.name):
            trials = name_lookup.automatic_names()
        else:
            trials = (f"{younger.name} ({n})" for n in count(2))
            alike.append({"individuals": [younger.id, older.id]})
        renamed[younger] = name_lookup.first_unused(trials, taken)
        taken.add(renamed[younger].casefold())
    if renamed:
        words = examples(f"{one.name} to {name}" for one, name in renamed.items())
        log.warning(f"Both copies used a name, each for its own animal. Renamed: {words}")
    changes = [{"individual": one.id, "name": new, "was": one.name} for one, new in renamed.items()]
    return {"renamed": changes, "namesakes": alike}


def _twins(
    records: Records, sides: list[set[Individual]], age: dict[Individual, int]
) -> dict[Individual, Individual]:
    """Where each copy made a new individual of the same photos: the twin that each joins."""
    shared: Counter[tuple[Individual, Individual]] = Counter()
    for said in records.catalogue.disputes.values():
        for one in sides[0].intersection(said):
            for other in sides[1].intersection(said):
                kept, goes = sorted([one, other], key=lambda x: (is_automatic(x.name), age[x]))
                if is_automatic(goes.name) or goes.name.casefold() == kept.name.casefold():
                    shared[goes, kept] += 1
    twins: dict[Individual, Individual] = {}
    taken: set[Individual] = set()
    for goes, kept in sorted(shared, key=lambda pair: (-shared[pair], age[pair[0]], age[pair[1]])):
        if taken.isdisjoint([goes, kept]):
            twins[goes] = kept
            taken |= {goes, kept}
    return twins
