"""`wildmatch.enrol`: a gallery and a run's review go into a log, and come out as a table."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import GALLERY, UNLABELLED
from wildmatch.io.loading import Data, as_photos, load
from wildmatch.io.manifests import cure, holds_photos, read_manifest, rejections_of
from wildmatch.io.names import KINDS, warn_of_letter_case
from wildmatch.io.photos import Photos, locate, select
from wildmatch.io.rebasing import as_seen_from
from wildmatch.io.table_files import check_table_path, save_table
from wildmatch.messages import counted, examples, log
from wildmatch.openset.identify_result import IdentifyResult, evaluate, matches_of
from wildmatch.openset.method import UNCERTAIN
from wildmatch.runs.folders import changed_photos, read_photos, read_run, recorded_hashes
from wildmatch.runs.match_result import MatchResult
from wildmatch.study import name_lookup
from wildmatch.study.from_runs import STUDY, batch_by_place, record_answers, reviewed
from wildmatch.study.identity_decisions import IdentityDecisions
from wildmatch.study.intake.enter_batch import enter
from wildmatch.study.intake.read_batch import Rejections, as_rejections, rejected_frames
from wildmatch.study.name_lookup import NameIndex, full_names_in
from wildmatch.study.review_files import DECISIONS, MERGE, REJECT, cures_in
from wildmatch.study.store.database import is_study
from wildmatch.study.store.individuals import ANYONE, BETWEEN_ALIASES, FullName, Individual
from wildmatch.study.store.photo_rows import FRAME
from wildmatch.study.store.records import Records

Merges = Mapping[str, str] | Sequence[str] | str


def individual_of(records: Records, photo: int) -> int | None:
    """Before any merge: the one that it was given to, or else a guess that nobody has ruled out."""
    catalogue = records.catalogue
    if photo in catalogue.owner:
        return catalogue.given_to[photo]
    guess = catalogue.guessed.get(photo)
    if not guess or photo in catalogue.unusable or records.rules_out(photo, catalogue.now(guess)):
        return None
    return guess


def with_names(records: Records, table: pd.DataFrame, photos: Sequence[int]) -> pd.DataFrame:
    """`photos` has each row's."""
    catalogue, table = records.catalogue, table.copy()
    numbers = [individual_of(records, photo) for photo in photos]
    everyone = [catalogue.now(one) if one else None for one in numbers]
    before = table["identity"].tolist()
    table["identity"] = ""
    names = [one.full_name if one else ANYONE for one in everyone]
    name_lookup.put_names(table, table.index, names)
    rows = zip(photos, everyone, strict=True)
    table["confirmed"] = ["no" if one and n not in catalogue.owner else "yes" for n, one in rows]

    aliases = []
    given = table.get("alias", [""] * len(table))
    for number, name, cell in zip(numbers, before, given, strict=True):
        formers = _former_names(catalogue.entered[number]) if number else []
        is_its_own = number and name == catalogue.entered[number].first_name
        aliases.append(BETWEEN_ALIASES.join(filter(None, [cell if is_its_own else "", *formers])))
    if any(aliases) or "alias" in table:
        table["alias"] = aliases
    for row, photo, one in zip(table.index, photos, everyone, strict=True):
        changes = records.rows.corrections_of(photo)
        changes |= {"sex": one.sex} if one and one.sex != one.listed.get("sex", "") else {}
        for name, cell in changes.items():
            if name[0] != "@" and (cell or name in table):
                table.loc[row, name] = cell
    return table.astype(object).fillna("")


def _former_names(first: Individual) -> list[str]:
    """Those that a photo of this individual has lost since, to merges and to renaming."""
    line = [first]
    while line[-1].merged_into:
        line.append(line[-1].merged_into)
    names = (name for one in line for name in (one.first_name, one.name))
    return [name for name in dict.fromkeys(names) if name != line[-1].name]


def rejections(
    records: Records, paths: Sequence[str], photos: Sequence[int]
) -> set[tuple[str, str]]:
    """As a manifest holds them: a path, and a name that it does not show."""
    catalogue, found = records.catalogue, set()
    unmerged = (one for one in catalogue.entered.values() if not one.merged_into)
    names = name_lookup.IndividualsByName(unmerged).index
    for path, photo in zip(paths, photos, strict=True):
        denied = (catalogue.owner.get(other) for other in catalogue.different.get(photo, ()))
        listed = map(catalogue.now, catalogue.rejected.get(records.cell(photo, FRAME), ()))
        for one in filter(None, [*listed, *(() if photo in catalogue.owner else denied)]):
            is_shared = names.meant_by(one.name)[1:]
            found.add((path, str(one.full_name) if is_shared else one.name))
    return found


def record_merges(
    book: IdentityDecisions, merges: Merges, among: Collection[int], source: str
) -> None:
    """`among` has the individuals that can be meant. Some may be only guesses."""
    listed = [merges] if isinstance(merges, str) else merges
    for given in listed.items() if isinstance(listed, Mapping) else listed:
        with book.writing() as records:
            names = name_lookup.IndividualsByName(map(records.catalogue.now, among))
            old, new = _pair(given, names.index, source)
            if old == new:
                continue
            if new in names.individuals:
                book.merge_individuals(records, names.individuals[old], names.individuals[new])
            else:
                log.warning(f"No individual is called {new} yet, so {old} is only renamed.")
                others = (one.identity for one in names.individuals if one != old)
                warn_of_letter_case([new.identity], "--merge", others)
                book.record("rename", **names.individuals[old].renamed(new.identity))
        log.info(f"{old} is now {new}.")


def _pair(given: str | tuple[str, str], index: NameIndex, source: str) -> tuple[FullName, FullName]:
    """A name may itself hold an equals sign."""
    if isinstance(given, tuple):
        cuts = [given]
    else:
        cuts = [(given[:n], given[n + 1 :]) for n, letter in enumerate(given) if letter == "="]
    pairs = [[unicodedata.normalize("NFC", name.strip()) for name in cut] for cut in cuts]
    usable = [(a, b) for a, b in pairs if index.meant_by(a) and b.casefold() not in UNLABELLED]
    if not usable:
        typed = {old.casefold() for old, _ in pairs if not index.meant_by(old)}
        alike = sorted(name for name in index.names if name.casefold() in typed)
        raise InputError(
            f"--merge takes OLD=NEW, where OLD is an individual of {source}, not {given!r}."
            + f" Letter case counts: it has {' and '.join(alike)}." * bool(alike)
        )
    first, second = max(usable, key=lambda pair: bool(index.meant_by(pair[1])))
    old = _the_one(first, index.meant_by(first), source)
    new = _the_one(second, index.meant_by(second, old) or [old._replace(identity=second)], source)
    if not new.is_of_kind(old):
        raise InputError(
            f"{old} and {new} are of different data sets or species. If they are one animal, "
            f"correct those columns in {source} first."
        )
    return old, new


def _the_one(name: str, meant: list[FullName], source: str) -> FullName:
    if meant[1:]:
        raise InputError(
            f"--merge: {source} has several animals called {name}. Write "
            f"{' or '.join(map(str, meant))}."
        )
    return meant[0]


def enrol(
    run: str | PathLike[str],
    out: str | PathLike[str] = "gallery.csv",
    *,
    decisions: str | PathLike[str] | Sequence[str | PathLike[str]] | None = None,
    merge: Merges = (),
    gallery: Data | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Write the run's gallery, or `gallery`, with the run's photos added. Returns the added rows.

    `decisions` is what report.html saved: one file, or several of which the later holds. `merge`
    maps old names to those that they join. `run` may also be one of `check`, whose corrections are
    then made; or, for `merge` alone, a table.
    """
    run, out = Path(run), Path(out)
    listed = [decisions] if isinstance(decisions, str | PathLike) else decisions or ()
    files = [Path(file) for file in listed if file]
    is_check = (run / "run.json").exists() and read_run(run).get("command") == "check"
    if is_check and (run / DECISIONS).exists():
        files.insert(0, run / DECISIONS)
    result, own = _opened(run, is_check, bool(merge or (is_check and files)), bool(files))
    old = own if gallery is None else as_photos(gallery)
    queries = own if result is None else matches_of(result).photos["query"]
    check_table_path(out, [*files, *_inputs(run, out, old, own, queries)])
    _require_photos(old, own.root)
    if is_study(run / STUDY):
        log.info(f"The decisions that were made in the app are included, from {run / STUDY}.")
    claims, table = rejections_of(old), old.to_frame().assign(confirmed="")

    with closing(IdentityDecisions.in_memory(run / STUDY)) as book, book.writing() as records:
        photos = _enter(book, old, as_rejections(claims))
        if result is not None:
            review = reviewed(result, run, files, old)
            photos += _enter(book, review.queries, review.rejected)
            record_answers(book, result)
            rows = as_seen_from(review.queries, old.root)
            table = pd.concat([table, rows], ignore_index=True).fillna("")
        rejected = rejections(records, table["path"].tolist(), photos)
        for file in files if result is None else ():
            _record_cures(book, file, old, photos)
        everyone = [individual_of(records, photo) for photo in photos]
        record_merges(book, merge, set(filter(None, everyone)), old.source)

        is_old, is_named = table.index < len(old), pd.Series(everyone).notna()
        is_dropped = [
            one in records.catalogue.guessed or one in records.catalogue.unusable for one in photos
        ]
        is_added = ~is_old & is_named & ~pd.Series(photos).isin(photos[: len(old)])
        is_kept = is_old & (is_named | ~pd.Series(is_dropped))
        table = with_names(records, table, photos)

    added = table[is_added]
    if result is not None:
        is_taken = is_added[~is_old].to_numpy() | ~review.verbs.isin(["", REJECT])
        _require_unchanged(run, queries, review.verbs.index[is_taken])
        _note_what_is_doubtful(result, added, ~is_named[~is_old].to_numpy() & (review.verbs == ""))
        if gallery is None:
            _warn_of_changed_gallery(run, own)
        table = table.assign(split=GALLERY) if "split" in table else table
    pairs = sorted(map(list, rejected.union(map(tuple, claims))))
    details = {"protocol": "enrol", "day_first": old.day_first, "rejected": pairs}
    save_table(table[is_kept | is_added], out, old.root, details, [old.source], force)
    return added.reset_index(drop=True)


def _enter(
    book: IdentityDecisions, photos: Photos, rejected: Rejections = (), corrects: bool = False
) -> list[int]:
    """Returns each row's photo. Unless it `corrects`, a decision replaces only a guess."""
    with book.writing() as records:
        batch = batch_by_place(records, photos, corrects)
        batch.rejected += rejected_frames(batch, records, photos.root, rejected, read=False)
        return [own[0] for own in enter(book, batch)[0]]


def _record_cures(book: IdentityDecisions, file: Path, checked: Photos, photos: list[int]) -> None:
    """Those that were accepted in the report of `check`."""
    cures = list(cures_in(file, checked.table, checked.source))
    before = full_names_in(checked.table)
    if moves := {place: name for place, verb, name in cures if verb != MERGE}:
        moved = select(checked, pd.Series(list(moves)))
        table = moved.table.assign(identity=list(moves.values()), confirmed="", alias="")
        _enter(book, replace(moved, table=table), corrects=True)
    for place, _, name in (one for one in cures if one[1] == MERGE):
        with book.writing() as records:
            everyone = set(filter(None, (individual_of(records, photo) for photo in photos)))
            names = name_lookup.IndividualsByName(map(records.catalogue.now, everyone))
            for one in names.meant_by(before[place])[:1]:  # An earlier merge may have renamed it.
                record_merges(book, {str(one.full_name): name}, everyone, checked.source)


def _note_what_is_doubtful(
    result: IdentifyResult | MatchResult, added: pd.DataFrame, is_undecided: pd.Series
) -> None:
    statuses = result.to_frame()["status"] if isinstance(result, IdentifyResult) else ""
    if waiting := (is_undecided & (statuses == UNCERTAIN)).sum():
        log.info(f"Left out {counted(waiting, 'uncertain photo')}. Decide on them in report.html.")
    for row in added[added.filter(["path", "identity", *KINDS]).duplicated()].itertuples():
        log.warning(f"Two animals in {row.path} are both called {row.identity}. Check them.")


def _require_unchanged(run: Path, queries: Photos, rows: Iterable[int]) -> None:
    if not (faults := changed_photos(run, "query", queries, rows)):
        return
    message = f"{counted(len(faults), 'photo')} changed since {run} was made: {examples(faults)}."
    if recorded_hashes(run, "query") is not None or any(locate(queries)):
        raise InputError(
            f"{message} Put each back in {queries.root}, or reject it, or make the run again."
        )
    # An early run has no hashes, and may be enrolled where its photos are not at hand.
    log.warning(f"{message} Put the photos in {queries.root}.")


def _warn_of_changed_gallery(run: Path, gallery: Photos) -> None:
    """They are in the catalogue already, and a person may have meant to change them."""
    hashes = recorded_hashes(run, "gallery")
    seen = (row for row in range(len(gallery)) if hashes is None or hashes[row])
    if faults := changed_photos(run, "gallery", gallery, seen):
        log.warning(
            f"{counted(len(faults), 'gallery photo')} changed since {run} was made: "
            f"{examples(faults)}. Put each back in {gallery.root}, or correct its row."
        )


def _inputs(run: Path, out: Path, *tables: Photos) -> list[Path]:
    sources = [Path(photos.source) for photos in tables]
    # A run knows its tables by where they were, and the project may have moved since.
    lost = {source.name for source in sources if not source.exists()}
    moved = [out] * (out.name in lost and out.exists())
    # A run's folder may also hold the table that was enrolled from it.
    own = [file for file in run.glob("*.csv") if not read_manifest(file)]
    return [*sources, *moved, *own, run / DECISIONS]


def _require_photos(gallery: Photos, root_of_run: Path) -> None:
    """Under a wrong root, rows and rejections would name other files than the run's, for good."""
    path, table = Path(gallery.source), gallery.table
    if not (path.is_file() and "confirmed" in table and len(table)):
        return
    # With its manifest, a table may well be right about photos that are only not at hand.
    has_moved = not read_manifest(path) or holds_photos(root_of_run, table)
    if has_moved and not holds_photos(gallery.root, table):
        raise InputError(f"Many photos of {path} are not in {gallery.root}. {cure(path)}")


def _opened(
    run: Path, is_check: bool, corrects: bool, has_files: bool
) -> tuple[IdentifyResult | MatchResult | None, Photos]:
    """Its answers, if it has any, and its gallery."""
    if corrects and not (has_files or (run / "run.json").exists()):
        return None, as_photos(run)
    if corrects and is_check:
        checked = read_photos(run, read_run(run), "gallery")
        if not Path(checked.source).is_file():
            return None, checked
        # The table may have been corrected since, and has rows that were not checked.
        now = load(checked.source, root=checked.root, day_first=checked.day_first)
        return None, now if now.table["identity"].any() else checked
    result = evaluate(run)
    return result, matches_of(result).photos["gallery"]
