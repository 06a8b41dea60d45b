"""Who each photo of a run shows, once a person's decisions are laid over the run's guesses."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wildmatch.catalogue.decisions import ACCEPT, DECISIONS, REJECT, Review
from wildmatch.catalogue.roll import Individual, Roll, individuals_in
from wildmatch.data.names import warn_of_letter_case
from wildmatch.errors import InputError
from wildmatch.messages import examples, log
from wildmatch.openset.clustering import KNOWN, NEW
from wildmatch.openset.result import IdentifyResult, matches_of
from wildmatch.runs.result import MatchResult


def answers_of(
    result: IdentifyResult | MatchResult,
    run: Path,
    files: Sequence[Path],
    roll: Roll,
) -> tuple[list[Individual], pd.Series]:
    """Per query, its individual (with no name if none) and the decision on it ("" for a guess)."""
    review = Review(result, roll.names)
    guesses = review.guesses
    decided = review.combined(_by_file(review, isinstance(result, IdentifyResult), run, files))
    guessed = guesses["identity"].where(guesses["status"].isin([KNOWN, NEW]), "")
    names = decided["identity"].reindex(guesses.index).fillna(guessed)
    verbs = decided["decision"].reindex(guesses.index).fillna("")

    matches, answers, unheard = matches_of(result), [], set()
    candidates = individuals_in(matches._photos["gallery"].table)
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
