"""`wildmatch.enrol`: next season's gallery, from this one and a run's corrected answers."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from wildmatch.catalogue.aliases import Merges, merged
from wildmatch.catalogue.answers import answers_of
from wildmatch.catalogue.changed_photos import require_unchanged, warn_of_changed_gallery
from wildmatch.catalogue.corrections import corrected
from wildmatch.catalogue.decisions import DECISIONS, REJECT
from wildmatch.catalogue.roll import Individual, Roll, individuals_in, put
from wildmatch.data.columns import GALLERY
from wildmatch.data.copied_tables import cure, holds_photos, rejections_of
from wildmatch.data.files import resolved
from wildmatch.data.loading import Data, as_photos, load
from wildmatch.data.manifests import read_manifest
from wildmatch.data.names import KINDS
from wildmatch.data.photos import Photos, animals, column, is_guess
from wildmatch.data.rebasing import as_seen_from
from wildmatch.data.table_files import check_table_path, save_table
from wildmatch.errors import InputError
from wildmatch.messages import counted, examples, log
from wildmatch.openset.evaluation import evaluate
from wildmatch.openset.result import IdentifyResult, matches_of
from wildmatch.runs.folders import read_photos, read_run
from wildmatch.runs.result import MatchResult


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
    queries = own if result is None else matches_of(result)._photos["query"]
    check_table_path(out, [*files, *_inputs(run, out, old, own, queries)])
    _require_photos(old)
    table = old.to_frame().assign(confirmed=column(old, "confirmed").replace("", "yes").to_numpy())
    rejected, added = rejections_of(old), table[:0]
    if result is not None:
        answers, verbs = answers_of(result, run, files, Roll(table))
        table, added, rejected = _applied(table, old, queries, answers, verbs, rejected)
        is_named = verbs.index.isin(added.index) | ~verbs.isin(["", REJECT])
        require_unchanged(run, queries, verbs.index[is_named])
        if gallery is None:
            warn_of_changed_gallery(run, own)
    else:
        for file in files:
            table = corrected(table, file, old.source)

    table = merged(pd.concat([table, added], ignore_index=True).fillna(""), merge, old.source)
    added = table[len(table) - len(added) :]
    if "split" in table and result is not None:
        table = table.assign(split=GALLERY)
    details = {"protocol": "enrol", "day_first": old._day_first, "rejected": rejected}
    save_table(table, out, old.root, details, [old.source], force)
    return added.reset_index(drop=True)


def _inputs(run: Path, out: Path, *tables: Photos) -> list[Path]:
    sources = [Path(photos.source) for photos in tables]
    # A run knows its tables by where they were, and the project may have moved since.
    lost = {source.name for source in sources if not source.exists()}
    moved = [out] * (out.name in lost and out.exists())
    # A run's folder may also hold the table that was enrolled from it.
    own = [file for file in run.glob("*.csv") if not read_manifest(file)]
    return [*sources, *moved, *own, run / DECISIONS]


def _require_photos(gallery: Photos) -> None:
    """Rows that have lost their root must not be given a wrong one for good."""
    path, table = Path(gallery.source), gallery.table
    is_copy = path.is_file() and "confirmed" in table and not read_manifest(path)
    if is_copy and len(table) and not holds_photos(gallery.root, table):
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
        now = load(checked.source, root=checked.root, day_first=checked._day_first)
        return None, now if now.table["identity"].any() else checked
    result = evaluate(run)
    return result, matches_of(result)._photos["gallery"]


def _applied(
    table: pd.DataFrame,
    old: Photos,
    queries: Photos,
    answers: list[Individual],
    verbs: pd.Series,
    rejected: list[list[str]],
) -> tuple[pd.DataFrame, pd.DataFrame, list[list[str]]]:
    """The gallery, the rows to add, and all rejections. A decision replaces only a guess."""
    roll, before = Roll(table), individuals_in(table)
    rows = as_seen_from(queries, old.root).reset_index(drop=True).assign(identity="")
    put(rows, rows.index, answers)
    rows["confirmed"] = (verbs != "").map({True: "yes", False: "no"})
    refused = {(path, name) for path, name in rejected}
    for query in verbs.index[verbs == REJECT]:
        one = answers[query]
        is_shared = roll.meant_by(one.identity)[1:]
        refused.add((rows["path"][query], str(one) if is_shared else one.identity))
    barred = {(path, one) for path, name in refused for one in roll.meant_by(name)}
    is_refused = pd.Series(
        [
            (path, one.identity) in refused or (path, one) in barred
            for path, one in zip(rows["path"], answers, strict=True)
        ]
    )
    wanted = (rows["identity"] != "") & (verbs != REJECT) & ((verbs != "") | ~is_refused)

    row_of = {place: row for row, place in enumerate(_animals(old))}
    held, gone, kept = pd.Series([row_of.get(place, -1) for place in _animals(queries)]), [], []
    settled = ~is_guess(old).to_numpy() & (table["identity"] != "").to_numpy()
    after = list(before)
    for query, row in held[(held >= 0) & (verbs != "")].items():
        is_same = after[row].identity == answers[query].identity and after[row].is_of_kind(
            answers[query]
        )
        agrees = is_same == wanted[query]
        if settled[row]:
            kept += [] if agrees else [table.loc[row, "path"]]
        elif wanted[query]:
            after[row], table.loc[row, "confirmed"], settled[row] = answers[query], "yes", True
        elif not agrees:
            gone.append(row)
    # This also fills in an omitted species, which could be either once another has the name.
    put(table, table.index, after)
    if kept:
        log.warning(
            f"An earlier decision says otherwise for {counted(len(kept), 'photo')}, and is kept: "
            f"{examples(kept)}. To change it, edit {old.source}."
        )
    added = rows[wanted & (held < 0)]
    for row in added[added.filter(["path", "identity", *KINDS]).duplicated()].itertuples():
        log.warning(f"Two animals in {row.path} are both called {row.identity}. Check them.")
    return table.drop(gone), added, sorted(map(list, refused))


def _animals(photos: Photos) -> list[tuple[object, ...]]:
    return [
        (
            resolved(one.file),
            one.box,
            resolved(one.mask) if isinstance(one.mask, Path) else one.mask,
        )
        for one in animals(photos)
    ]
