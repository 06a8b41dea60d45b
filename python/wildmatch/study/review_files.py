"""What a person decided of a run's photos, in decisions.csv or by correcting identities.csv."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.columns import find_column, identities_in, require_column
from wildmatch.io.tables import read_table
from wildmatch.messages import counted, examples, log
from wildmatch.openset.identify_result import IdentifyResult, matches_of
from wildmatch.openset.method import KNOWN, NEW, UNCERTAIN, UNIDENTIFIABLE
from wildmatch.runs.match_result import MatchResult
from wildmatch.study.name_lookup import NameIndex, full_names_in

DECISIONS = "decisions.csv"
ACCEPT, REJECT, PICK = "accept", "reject", "pick"
MERGE = "merge"  # After `check`: every photo that has this photo's name gets the other name.
_VERBS = ACCEPT, REJECT, PICK, NEW
_VERB_OF_STATUS = {
    KNOWN: PICK,
    NEW: NEW,
    **dict.fromkeys([UNCERTAIN, UNIDENTIFIABLE, REJECT, "rejected"], REJECT),
    **dict.fromkeys([ACCEPT, "accepted", "confirmed"], ACCEPT),
}
_FORMAT = 1


class Review:
    """Reads what was decided of one run: `decision` and `identity`, by the row of the query.

    `guesses` has `query, query_id, identity, status`. `match` is sure of nothing.
    """

    def __init__(self, result: IdentifyResult | MatchResult, known: Collection[str] = ()) -> None:
        photos = matches_of(result).photos
        self._roll = NameIndex.of(photos["gallery"].table)
        self._known = {*self._roll.names, *known}
        self.kinds = full_names_in(photos["query"].table.assign(identity=""))
        if isinstance(result, IdentifyResult):
            self.guesses = result.to_frame()
        else:
            guesses = result.queries[["path", "id"]].set_axis(["query", "query_id"], axis=1)
            best = result.gallery["identity"].reindex(result.candidates[:, 0]).fillna("")
            self.guesses = guesses.assign(identity=best.to_numpy(), status="")

    def decisions(self, path: Path) -> pd.DataFrame:
        table = self._read(path, "decision", "the table that report.html saves")
        decided = {}
        for row, query, verb, name in table[table["word"] != ""].itertuples():
            where = f"{path}, row {row}"
            if verb not in _VERBS:
                raise InputError(
                    f"{where}: {verb!r} is no decision. Use one of: {', '.join(_VERBS)}."
                )
            # The report names a new animal itself, and a later gallery may hold that name.
            is_named = verb == NEW and name.startswith(f"{NEW}-")
            decided[query] = verb, name if is_named else self._name(query, verb, name, where)
        return _frame(decided)

    def corrections(self, path: Path) -> pd.DataFrame:
        """What was changed in identities.csv. A row that was deleted is rejected."""
        table = self._read(path, "status", "the table that `wildmatch identify` wrote")
        guesses, statuses = (self.guesses[key].to_dict() for key in ("identity", "status"))
        deleted = self.guesses.index.difference(table["query"])
        decided = {query: (REJECT, guesses[query]) for query in deleted if guesses[query]}
        for row, query, status, name in table.itertuples():
            where, guess = f"{path}, row {row}", guesses[query]
            if status in ("", statuses[query]):
                if name != guess:
                    decided[query] = (PICK, name) if name else (REJECT, guess)
                continue
            if status not in _VERB_OF_STATUS:
                raise InputError(
                    f"{where}: {status!r} is no status. Use one of: {', '.join(_VERB_OF_STATUS)}."
                )
            if status == KNOWN and (
                not name or (name == guess and not self._is_known(query, name))
            ):
                raise InputError(
                    f"{where}: `known` does not say which animal this is. Give its name in the "
                    "gallery as the `identity`, or make the status `new`."
                )
            verb = _VERB_OF_STATUS[status]
            decided[query] = verb, guess if verb == REJECT else self._name(query, verb, name, where)
        return _frame(decided)

    def _name(self, query: int, verb: str, typed: str, where: str) -> str:
        guess, status = (self.guesses[key][query] for key in ("identity", "status"))
        if verb == REJECT:
            return typed or guess
        if verb == NEW and typed in ("", guess):
            # Photos that the run grouped stay together. Any other is an animal of its own.
            is_grouped = status == NEW or (status == UNCERTAIN and typed)
            if is_grouped and not self._is_known(query, guess):
                return guess
            return f"{NEW}-{self._mark}-p{query + 1}"
        if verb == NEW and self._is_known(query, typed):
            raise InputError(
                f"{where}: it is `new`, but {typed} is in the gallery. Give it a name of its own "
                "or none, or do not call it new."
            )
        if not typed and (verb == PICK or status == UNCERTAIN or not guess):
            raise InputError(
                f"{where}: `{verb}` does not say which animal this is. Give its `identity`, or "
                "decide `new` or `reject`."
            )
        return typed or guess

    def _is_known(self, query: int, name: str) -> bool:
        return bool(self._roll.meant_by(name, self.kinds[query]))

    @cached_property
    def _mark(self) -> str:
        guesses = repr([*self.guesses["query_id"], *self.guesses["identity"]])
        return hashlib.sha256(guesses.encode()).hexdigest()[:6]

    def _read(self, path: Path, word: str, form: str) -> pd.DataFrame:
        """Per row, which `query` it is, its decision or status as `word`, and its `name`."""
        table = read_table(path, ["query", "query_id"], form).drop_duplicates()
        guesses = self.guesses
        require_column(table, "identity" if word == "status" else word, str(path))
        blank = pd.Series("", table.index, object)
        key = "query_id" if find_column(table, "query_id") else "query"
        ids = table[require_column(table, key, str(path))]
        single = guesses[key].drop_duplicates(keep=False)
        rows = ids.map(pd.Series(single.index, single))
        # An id may be a mere number, which another season has too.
        if header := find_column(table, "query"):
            rows = rows.where(table[header] == rows.map(guesses["query"]))
        for row, name in ids[rows.isna() | ids.duplicated()].items():
            raise InputError(
                f"{path}, row {row}: {name!r} is listed twice, or is not one query of this run. "
                "Check that the file is from this run, and leave `query` and `query_id` as written."
            )
        for row, format in table.get(find_column(table, "format"), blank).items():
            if format.isdecimal() and int(format) > _FORMAT:
                raise InputError(
                    f"{path}, row {row}: format {format} is too new. Update wildmatch."
                )
        typed = identities_in(table.get(find_column(table, "identity"), blank))
        return pd.DataFrame(
            {
                "query": rows.astype(int),
                "word": table.get(find_column(table, word), blank).str.casefold(),
                "name": _restored(typed, rows.map(guesses["identity"]), self._known, path),
            }
        )

    def combined(self, by_file: Mapping[Path, pd.DataFrame]) -> pd.DataFrame:
        """With the `file` of each. Where two disagree, the later holds, with a warning."""
        held: dict[int, tuple[str, str, Path]] = {}
        conflicts = []
        for path, decided in by_file.items():
            for query, verb, name in decided.itertuples():
                before = _in_words(*held[query][:2]) if query in held else None
                if before not in (None, now := _in_words(verb, name)):
                    photo = self.guesses["query_id"][query]
                    conflicts.append(
                        f"  {photo}: {before} in {held[query][2]}, but {now} in {path}"
                    )
                held[query] = verb, name, path
        if conflicts:
            heading = f"Decisions conflict in {counted(len(conflicts), 'place')}. The later holds:"
            log.warning("\n".join([heading, *conflicts]))
        return pd.DataFrame(
            list(held.values()), list(held), ["decision", "identity", "file"], object
        )


def cures_in(path: Path, table: pd.DataFrame, source: str) -> Iterator[tuple[int, str, str]]:
    """From the report of `check`: the place of a row in the table, the decision, and a name."""
    decided = read_table(path, ["query", "query_id"], "the table that report.html saves")
    paths, ids, verbs, names = (
        decided[require_column(decided, header, str(path))]
        for header in ("query", "query_id", "decision", "identity")
    )
    allowed, names = (*_VERBS, MERGE), identities_in(names)
    place_of = {key: n for n, key in enumerate(zip(table["path"], table["id"], strict=True))}
    for row, verb in verbs[~verbs.isin(["", REJECT])].items():
        if verb not in allowed or not names[row]:
            raise InputError(
                f"{path}, row {row}: it needs an `identity`, and one of: {', '.join(allowed)}."
            )
        if (place := place_of.get((paths[row], ids[row]))) is None:
            raise InputError(
                f"{path}, row {row}: {paths[row]} is not in {source}. Check that the file is from "
                "this run, or remove the row."
            )
        yield place, verb, names[row]


def _in_words(verb: str, name: str) -> str:
    return "rejected" if verb == REJECT else repr(name)


def _frame(decided: Mapping[int, tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(list(decided.values()), list(decided), ["decision", "identity"], object)


def _restored(
    typed: pd.Series, guessed: pd.Series, known: Collection[str], path: Path
) -> pd.Series:
    numbered = pd.Series({name: _as_number(name) for name in known}, dtype=float).dropna()
    by_number = {number: name for name, number in numbered.drop_duplicates(keep=False).items()}

    def restored(name: str, guess: str) -> str:
        if name in known or (number := _as_number(name)) is None:
            return name
        return guess if number == _as_number(guess) else by_number.get(number, name)

    names = pd.Series(map(restored, typed, guessed), typed.index, object)
    if (names != typed).any():
        log.warning(
            f"A spreadsheet seems to have turned names into numbers in {path}. They are restored: "
            f"{examples(names[names != typed].unique())}"
        )
    return names


def _as_number(name: str) -> float | None:
    with suppress(ValueError):
        return float(name.replace(",", "."))
    return None
