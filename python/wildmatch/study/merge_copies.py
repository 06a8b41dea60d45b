"""Merging another copy of a study, by the union of the two logs."""

from collections import Counter
from itertools import count
from typing import Any

from wildmatch.messages import examples, log
from wildmatch.study import name_lookup
from wildmatch.study.intake.batch import Row
from wildmatch.study.intake.other_projects import our_frames
from wildmatch.study.intake.same_photo import pair_up
from wildmatch.study.logbook import Logbook, namesakes
from wildmatch.study.store.database import DECISION, INDIVIDUAL, PHOTO
from wildmatch.study.store.individuals import ANYONE, Individual
from wildmatch.study.store.kept_pictures import KeptPictures
from wildmatch.study.store.log import Decision
from wildmatch.study.store.photo_rows import FRAME, MASK_FRAME, NAME, rows_in
from wildmatch.study.store.records import Records


def is_copy(records: Records, other: Records) -> bool:
    """A study with no decisions yet becomes a copy of any."""
    ours, theirs = (one.log.numbers.of[DECISION].keys() for one in (records, other))
    return not ours or not ours.isdisjoint(theirs)


def merge_copy(book: Logbook, other: Records) -> Counter[str]:
    """Whichever of two copies takes in the other, the catalogue is the same."""
    KeptPictures(book.folder).take_from(
        KeptPictures(other.folder), {one: one for one in other.files.fingerprints}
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
        files = other.files.fingerprints.keys() - before.files.fingerprints.keys()
        before.files.note(
            {f: (other.files.file(f), other.files.fingerprints[f]) for f in sorted(files)},
            [other.files.root],
        )
        stored = {row[1]: row[1:] for row in other.database.rows("decisions")}
        first = numbers.next(DECISION)
        before.database.put(
            "decisions", [(n, *stored[one.uid]) for n, one in enumerate(lacking, first)]
        )
        if not before.log.decisions:
            before.database.set("options", other.database.setting("options", {}))
        before.database.set("unmatched", True)
        book.reload()

        brought = [n for n, one in enumerate(lacking, first) if one.action != "sync"]
        with book.reading() as records:
            details = _reconciled(records, (before, other), (ours - theirs, theirs - ours))
            if before.log.decisions and (brought or details["renamed"] or details["agreed"]):
                book.record(
                    "sync", source=other.folder.resolve().name, decisions=brought, **details
                )
            added = len(records.photos.keys() - before.photos.keys())
        return Counter(decisions=len(brought), photos=added)


def _point_to_undone_merge(records: Records, other: Records) -> None:
    theirs = {records.log.numbers.of[DECISION][one.uid] for one in other.log.decisions}
    for one in records.log.decisions:
        if (
            one.action == "sync"
            and one.id in records.log.undone
            and theirs & {*one.details["decisions"]}
        ):
            log.warning(f"That copy was merged in decision {one.id}, which is undone. Restore it.")


def _number_photos(records: Records, other: Records, lacking: list[Decision]) -> None:
    """A photo that was added to both copies is one photo."""
    ours, theirs = records.log.numbers, other.log.numbers.of[PHOTO]
    number_of = {theirs[uid]: number for uid, number in ours.of[PHOTO].items() if uid in theirs}
    frames, rows = our_frames(records, other), {}
    for decision in (one for one in lacking if one.action == "add"):
        for photo, cells in rows_in(decision.details):
            if photo not in number_of:
                own = cells | {
                    key: frames[cells[key]] for key in (FRAME, MASK_FRAME) if key in cells
                }
                rows[photo] = Row("", own, ANYONE._replace(identity=cells.get(NAME, "")))
    paired, fresh = (
        pair_up(records, list(rows.values()), set(number_of.values())),
        count(ours.next(PHOTO)),
    )
    for photo, same in zip(rows, paired, strict=True):
        number_of[photo] = same[0] if len(same) == 1 else next(fresh)
    ours.put(
        PHOTO,
        [(uid, number_of[photo]) for uid, photo in theirs.items() if uid not in ours.of[PHOTO]],
    )


def _reconciled(
    records: Records, copies: tuple[Records, Records], founded: tuple[set[str], set[str]]
) -> dict[str, Any]:
    """`founded` has the ids of the individuals that only each copy had."""
    catalogue, number_of = records.catalogue, records.log.numbers.of[INDIVIDUAL]
    age = {one: place for place, one in enumerate(catalogue.entered.values())}
    sides = [{catalogue.entered[number_of[uid]] for uid in uids} for uids in founded]
    twins = _twins(records, sides, age)

    uid_of = records.log.numbers.uids[INDIVIDUAL]
    meant = {
        frozenset(copy.log.numbers.uids[INDIVIDUAL][one.id] for one in pair)
        for copy in copies
        for pair in namesakes(copy.catalogue.individuals)
    }
    # An individual whose photos are all disputed has a name too.
    disputed = {one for said in catalogue.disputes.values() for one in said}
    living = [one for one in age if (one.photos or one in disputed) and one not in twins]
    taken, renamed, alike = name_lookup.names_ever_used(catalogue), {}, []
    for older, younger in namesakes(living):
        if (
            younger not in renamed
            and frozenset([uid_of[older.id], uid_of[younger.id]]) not in meant
        ):
            numbered = (f"{younger.name} ({n})" for n in count(2))
            is_automatic = name_lookup.is_automatic(younger.name)
            renamed[younger] = name_lookup.first_unused(
                name_lookup.automatic_names() if is_automatic else numbered, taken
            )
            taken.add(renamed[younger].casefold())
            alike += [] if is_automatic else [{"individuals": [younger.id, older.id]}]
    if renamed:
        changes = (f"{one.name} to {name}" for one, name in renamed.items())
        log.warning(
            f"Both copies used a name, each for its own animal. Renamed: {examples(changes)}"
        )

    details: dict[str, Any] = {
        "agreed": [{"individual": one.id, "into": kept.id} for one, kept in twins.items()],
        "renamed": [
            {"individual": one.id, "name": name, "was": one.name} for one, name in renamed.items()
        ],
        "namesakes": alike,
    }
    apart = [
        sorted(
            (one for one in side if one.photos and one not in {*twins, *twins.values()}),
            key=age.__getitem__,
        )
        for side in sides
    ]
    if all(apart):
        apart.sort(key=lambda side: -age[side[0]])
        details["strangers"] = [{"individuals": [one.id for one in side]} for side in apart]
    return details


def _twins(
    records: Records, sides: list[set[Individual]], age: dict[Individual, int]
) -> dict[Individual, Individual]:
    """Where each copy made a new individual of the same photos: the twin that each joins."""
    shared: Counter[tuple[Individual, Individual]] = Counter()
    for said in records.catalogue.disputes.values():
        for one in sides[0].intersection(said):
            for other in sides[1].intersection(said):
                kept, goes = sorted(
                    [one, other], key=lambda x: (name_lookup.is_automatic(x.name), age[x])
                )
                if (
                    name_lookup.is_automatic(goes.name)
                    or goes.name.casefold() == kept.name.casefold()
                ):
                    shared[goes, kept] += 1
    twins: dict[Individual, Individual] = {}
    taken: set[Individual] = set()
    for goes, kept in sorted(shared, key=lambda pair: (-shared[pair], age[pair[0]], age[pair[1]])):
        if taken.isdisjoint([goes, kept]):
            twins[goes] = kept
            taken |= {goes, kept}
    return twins
