"""Which photos go into a colleague's share, and the small study that is made of them."""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from contextlib import closing, suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

from wildmatch.io.paths import DATABASE, KEPT
from wildmatch.io.people import PEOPLE, may_show_people
from wildmatch.study.guesses import Guesses
from wildmatch.study.store.database import COMMON_SETTINGS, Database
from wildmatch.study.store.kept_pictures import KeptPictures
from wildmatch.study.store.photo_rows import FRAME, MASK_FRAME
from wildmatch.study.store.records import SHARE, Records, Share, as_table

_OF_EACH_INDIVIDUAL, _LOOKALIKES = 6, 10  # Named photos; and more of them, for each encounter.


def can_travel(records: Records, kept: KeptPictures) -> set[int]:
    """A frame that may show a person stays here, as it does in an export."""
    table = as_table({n: {PEOPLE: row.get(PEOPLE, "")} for n, row in records.photos.items()})
    frames = {records.cell(photo, FRAME) for photo in table.index[may_show_people(table)]}
    rows = records.photos.items()
    return {photo for photo, row in rows if kept.holds(row) and row[FRAME] not in frames}


def free_encounters(records: Records, able: set[int], taken: Collection[int]) -> list[list[int]]:
    """The waiting photos of each encounter that can go whole, the earliest first."""
    encounters = defaultdict(list)
    for photo in sorted(records.groups, key=lambda one: (records.cell(one, "date"), one)):
        encounters[_encounter_of(records, photo)].append(photo)
    return [
        photos
        for photos in encounters.values()
        if all(n in able and n not in taken and n not in records.catalogue.disputes for n in photos)
    ]


def _encounter_of(records: Records, photo: int) -> Hashable:
    """The animals of one frame go together too."""
    return records.cell(photo, "encounter") or records.cell(photo, FRAME)


def by_animal(encounters: list[list[int]], clusters: dict[int, int]) -> list[list[int]]:
    """Those of one likely animal follow each other, so that two people seldom both find it."""
    animals = defaultdict(list)
    for photos in encounters:
        animals[clusters.get(photos[0], -photos[0])].append(photos)
    return list(chain.from_iterable(reversed(animals.values())))


def to_compare_with(
    records: Records, guesses: Guesses, encounters: list[list[int]], able: set[int]
) -> set[int]:
    """Named photos: some of every individual, and those that are most like these encounters."""
    catalogue, chosen = records.catalogue, set[int]()
    named = catalogue.owner.keys() & able
    for one in catalogue.individuals:
        # One with no picture is still there to be named.
        spread = _spread(records, one.photos & named) or [min(one.photos)]
        chosen.update(spread[:_OF_EACH_INDIVIDUAL])
    for photos in encounters:
        alike = guesses.matching.alike(photos) if guesses.matching else []
        chosen.update(islice(dict.fromkeys(n for _, n in alike if n in named), _LOOKALIKES))
        for said in (catalogue.different, catalogue.unsure):
            chosen.update(*(named.intersection(said.get(photo, ())) for photo in photos))
    # The rest of an encounter shows whether it has several animals.
    own = {_encounter_of(records, photos[0]) for photos in encounters}
    decided = records.photos.keys() - records.groups.keys()
    return chosen | {photo for photo in decided if _encounter_of(records, photo) in own}


def _spread(records: Records, photos: Iterable[int]) -> list[int]:
    """Each flank in turn, and the middle photo of each encounter before any second one."""
    flanks: dict[str, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for photo in sorted(photos, key=lambda one: (records.cell(one, "date"), one), reverse=True):
        flanks[records.flank_of(photo)][_encounter_of(records, photo)].append(photo)

    def in_turn(lists: Iterable[list[int]]) -> list[int]:
        return [photo for turn in zip_longest(*lists) for photo in turn if photo]

    return in_turn(
        in_turn(one[len(one) // 2 :] for one in side.values()) for side in flanks.values()
    )


def make_study(
    records: Records, share: Share, kept: KeptPictures, pictured: Iterable[int], folder: Path
) -> None:
    """It has the whole log, so that it can be merged, and does not say where the photos are."""
    (folder / KEPT).mkdir(parents=True)
    frames = {records.cell(photo, key) for photo in pictured for key in (FRAME, MASK_FRAME)}
    for file in filter(None, map(kept.file, frames)):
        _link(file, folder / KEPT / file.name)
    learned = records.database.setting("learned", {})
    if model := learned.get("model"):
        with suppress(FileNotFoundError):
            shutil.copytree(records.folder / model, folder / model)
    with closing(records.database.copy_in_memory()) as database:
        for name, _ in database.rows("settings"):
            if name not in COMMON_SETTINGS:
                database.execute("DELETE FROM settings WHERE name = ?", name)
        database.set(SHARE, share._asdict())
        database.set("learned", learned)
        # Whether two named animals are one is asked in the whole study.
        database.set("alike", {uid: [] for uid in records.catalogue.strangers})
        database.execute(
            "UPDATE folders SET relative = 'photos/' || id, absolute = 'photos/' || id"
        )
        database.execute("VACUUM")
        database.save_as(folder / DATABASE)


def forget_local_models(database: Database) -> None:
    """Once the share is matched. The colleague's computer does not have those folders."""
    options = database.setting("options", {})
    if options.get("tuned") or Path(str(options.get("backbone"))).is_absolute():
        local = "tuned", "backbone", "plan"
        database.set("options", {name: options[name] for name in options if name not in local})


def _link(file: Path, to: Path) -> None:
    try:
        os.link(file, to)
    except OSError:  # As on a card or a FAT disk.
        shutil.copyfile(file, to)
