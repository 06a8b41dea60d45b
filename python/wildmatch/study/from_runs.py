"""A run, with what people decided about it, as decisions in a study's log."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.names import KINDS, warn_of_letter_case
from wildmatch.io.photos import Photos
from wildmatch.messages import examples, log
from wildmatch.openset.answers import YES
from wildmatch.openset.identify_result import IdentifyResult, matches_of
from wildmatch.openset.method import KNOWN, NEW
from wildmatch.runs.match_result import MatchResult
from wildmatch.study import name_lookup
from wildmatch.study.identity_decisions import IdentityDecisions
from wildmatch.study.intake.batch import Batch
from wildmatch.study.intake.pair_rows import pair_up
from wildmatch.study.name_lookup import NameIndex, full_names_in
from wildmatch.study.review_files import ACCEPT, DECISIONS, REJECT, Review
from wildmatch.study.store.individuals import FullName
from wildmatch.study.store.records import Records

STUDY = "study"  # In a run that was opened in the app.


def answers_of(
    result: IdentifyResult | MatchResult,
    run: Path,
    files: Sequence[Path],
    roll: NameIndex,
) -> tuple[list[FullName], pd.Series]:
    """Per query, its individual (with no name if none) and the decision on it ("" for a guess)."""
    review = Review(result, roll.names)
    guesses = review.guesses
    decided = review.combined(_by_file(review, isinstance(result, IdentifyResult), run, files))
    guessed = guesses["identity"].where(guesses["status"].isin([KNOWN, NEW]), "")
    names = decided["identity"].reindex(guesses.index).fillna(guessed)
    verbs = decided["decision"].reindex(guesses.index).fillna("")

    matches, answers, unheard = matches_of(result), [], set()
    candidates = full_names_in(matches.photos["gallery"].table)
    for query, (name, verb, kind) in enumerate(zip(names, verbs, review.kinds, strict=True)):
        meant = roll.meant_by(name, kind)
        if meant[1:] and (
            verb in ("", REJECT) or (verb == ACCEPT and name == guesses["identity"][query])
        ):
            # The run meant the one that it ranked highest.
            ranked = (candidates[row] for row in matches.candidates[query] if row >= 0)
            best = next((one for one in ranked if one.identity == name), kind)
            meant = roll.meant_by(name, best)
        if meant[1:] and verb != REJECT:
            file = decided["file"].get(query, run / "identities.csv")
            raise InputError(
                f"{file}: several animals are called {name}, so it is not clear which is in "
                f"{guesses['query'][query]}. Write {' or '.join(map(str, meant))}."
            )
        answers.append(meant[0] if len(meant) == 1 else kind._replace(identity=name))
        if not meant and verb not in ("", NEW, REJECT) and not name.startswith(f"{NEW}-"):
            unheard.add(str(answers[-1]))
    if unheard:
        log.info(f"These are not in the gallery, so they are new: {examples(sorted(unheard))}")
    warn_of_letter_case(names[verbs != REJECT], f"The answers for {run}", roll.names)
    return answers, verbs


def _by_file(
    review: Review, is_named: bool, run: Path, files: Sequence[Path]
) -> dict[Path, pd.DataFrame]:
    """The run's own come first."""
    own = [run / DECISIONS] * (run / DECISIONS).exists()
    if not (is_named or own or files):
        raise InputError(
            f"{run} is from `wildmatch match`, which names nobody. Add --decisions FILE from its "
            "report, or name a run of `wildmatch identify`."
        )
    decided = {path: review.corrections(path) for path in [run / "identities.csv"] * is_named}
    for path in [*own, *files]:
        decided.pop(path, None)
        decided[path] = review.decisions(path)
    return decided


class Reviewed(NamedTuple):
    queries: Photos  # Each with its guess, or with the name that a person `confirmed`.
    rejected: list[tuple[str, FullName]]  # By path.
    verbs: pd.Series  # By place: the decision on each, or "".


def reviewed(
    result: IdentifyResult | MatchResult, run: Path, files: Sequence[Path], gallery: Photos
) -> Reviewed:
    queries = matches_of(result).photos["query"]
    table = queries.table.assign(identity="", confirmed="no")
    answers, verbs = answers_of(result, run, files, name_lookup.NameIndex.of(gallery.table))
    name_lookup.put_names(table, table.index, answers)
    rows = zip(table["path"], answers, verbs, strict=True)
    rejected = [(path, who) for path, who, verb in rows if verb == REJECT and who.identity]
    table["identity"] = table["identity"].mask(verbs.to_numpy() == REJECT, "")
    table["confirmed"] = table["confirmed"].mask(~verbs.isin(["", REJECT]).to_numpy(), "yes")
    return Reviewed(replace(queries, table=table), rejected, verbs)


def has_names(result: IdentifyResult | MatchResult, run: Path) -> bool:
    return isinstance(result, IdentifyResult) or (run / DECISIONS).exists()


def batch_by_place(records: Records, photos: Photos, corrects: bool = False) -> Batch:
    """Only who each row shows. No file is read."""
    batch = Batch.of(photos, names="ours", corrects=corrects)
    table = photos.table.filter(
        [*KINDS, "path", "id", "identity", "confirmed", "alias", "bbox", "mask"]
    )
    batch.add_rows(batch.with_frames(records.files, replace(photos, table=table), read=False))
    return batch


def record_answers(book: IdentityDecisions, result: IdentifyResult | MatchResult) -> None:
    """Those that `identify` was given. The review came after them, and holds where they differ."""
    if not (isinstance(result, IdentifyResult) and result.accepted_answers):
        return
    with book.writing() as records:
        sides = (batch_by_place(records, side).rows for side in (result.queries, result.gallery))
        photos = [next(iter(own), 0) for rows in sides for own in pair_up(records, rows)]
        for first, second, same in sorted(result.accepted_answers, key=lambda said: said[2] == YES):
            photo, other = photos[first], photos[second]
            photo, other = (photo, other) if photo in records.groups else (other, photo)
            if photo in records.groups and other in records.photos:
                with suppress(InputError):
                    _record_answer(book, records, photo, other, same)


def _record_answer(
    book: IdentityDecisions, records: Records, photo: int, other: int, same: str
) -> None:
    group, catalogue = records.groups[photo], records.catalogue
    named = catalogue.owner.get(other)
    is_settled = other in group or other in (
        *catalogue.different.get(photo, ()),
        *catalogue.unsure.get(photo, ()),
    )
    if not (is_settled or (named and any(records.rules_out(one, named) for one in group))):
        book.answer(group, other, same)
