"""Several people on one study: shares of the review, blind observers, and their agreement."""

import secrets
from contextlib import closing
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from wildmatch.errors import InputError, require_whole_number
from wildmatch.io.paths import DATABASE
from wildmatch.study import name_lookup, share_files, shares
from wildmatch.study.agreement import Agreement, Opinion, interval
from wildmatch.study.disagreements import disagreements_in
from wildmatch.study.guesses import Guesses
from wildmatch.study.identity_decisions import Which, numbers_of
from wildmatch.study.learning import Learner
from wildmatch.study.store.catalogue import UNUSABLE
from wildmatch.study.store.individuals import FullName
from wildmatch.study.store.log import Decision
from wildmatch.study.store.photo_rows import is_about_rows
from wildmatch.study.store.records import Records, Share

_OF_A_PAIR = "observer other encounters agreed agreement low high individuals other_individuals"


class Teamwork(Learner):
    def __init__(
        self, folder: str | PathLike[str], who: str | None = None, *, blind: bool = False
    ) -> None:
        super().__init__(folder, who)
        self._has_caught_up = False
        if blind and not self.is_blind:
            if self.share:
                raise InputError(f"{self.folder} is not a blind share. Ask for one that is.")
            self._who = self._observer = self.who
            self.close()  # What was read so far has everyone's decisions.

    def require_whole_study(self, what: str) -> None:
        if self.share:
            raise InputError(f"{what} in the whole study, and this is a share of it.")
        if self.is_blind:
            raise InputError(f"{what} in the study itself, and this is a blind review of it.")

    def updated_guesses(self) -> Guesses:
        """The study's own matching knows the others' answers, so a blind observer gets another."""
        if self._observer and not self._has_caught_up:
            with self.reading() as records:
                photos = [one.id for one in records.log.standing() if _changes_matches(one)]
            if self.setting("matched") != photos:
                self.match()
                with self.writing():
                    self.database.set("matched", photos)
            self._has_caught_up = True
        return super().updated_guesses()

    @property
    def should_learn(self) -> bool:
        return not (self.share or self.is_blind) and super().should_learn

    def learn(self, minutes: float = 15, **options: Any) -> dict[str, Any]:
        self.require_whole_study("The coat is learned")
        return super().learn(minutes, **options)

    def free_encounters(self, session: str | None = None) -> list[list[int]]:
        """The waiting photos of each encounter that could go into a share."""
        with self.reading() as records:
            taken = set(records.catalogue.lent)
            if session is not None:
                taken |= {n for n in records.groups if records.cell(n, "session") != session}
            return shares.free_encounters(records, shares.can_travel(records, self.pictures), taken)

    def give_share(
        self,
        to: str,
        out: str | PathLike[str],
        *,
        encounters: int | None = None,
        session: str | int | None = None,
        blind: bool = False,
    ) -> dict[str, Any]:
        """Write a file with which a colleague reviews so many `encounters`, or all that wait.

        If it is `blind`, they get the earliest encounters, whether or not others decided those.
        `out` is a file, or a folder for it. Returns the `file`, its `encounters` and `pictures`.
        """
        self.require_whole_study("Shares are made")
        if not (to := to.strip()):
            raise InputError("Give the name of the colleague who is to review the share.")
        if encounters is not None:
            require_whole_number("encounters", encounters, 1)
        share = Share(secrets.token_hex(8), self.folder.resolve().name, to, blind, [])
        file = _file_for(Path(out), share_files.name_of(share))
        self.keep_pictures()
        with (
            closing(self.opened_again(self.folder, to, blind)) as theirs,
            TemporaryDirectory(prefix=".share-", dir=self.folder) as scratch,
        ):
            wanted = None if session is None else str(session)
            chosen = (theirs if blind else self).lend(share, encounters, wanted, Path(scratch))
            with closing(self.opened_again(Path(scratch))) as made:
                made.match()
                shares.forget_local_models(made.database)
                pictures = len(made.pictures.copies)
            share_files.pack(Path(scratch), share_files.SHARE, file)
        lent = sorted(photo for photos in chosen for photo in photos)
        decision = self.record("share", to=to, is_blind=blind, lent=lent)
        return {"file": file, "encounters": len(chosen), "pictures": pictures, "decision": decision}

    def opened_again(self, folder: Path, who: str | None = None, blind: bool = False) -> "Teamwork":
        """With this one's threads and device."""
        other = type(self)(folder, who, blind=blind)
        other.take_options(self._hardware)
        return other

    def lend(
        self, share: Share, most: int | None, session: str | None, folder: Path
    ) -> list[list[int]]:
        """Make the share's study in that folder. Returns the photos of its encounters."""
        if not (free := self.free_encounters(session)):
            raise InputError(
                f"No encounter{f' of session {session}' * bool(session)} is left for {share.who}. "
                "Each has been decided or given away, or has a picture that cannot be passed on."
            )
        guesses = self.updated_guesses()
        chosen = (free if share.is_blind else shares.by_animal(free, guesses.cluster))[:most]
        with self.reading() as records:
            able = shares.can_travel(records, self.pictures)
            photos = shares.to_compare_with(records, guesses, chosen, able).union(*chosen)
            share = share._replace(photos=sorted(photos))
            shares.make_study(records, share, self.pictures, photos & able, folder)
        return chosen

    def save_answers(self, out: str | PathLike[str]) -> Path:
        """Write a share's decisions to a file, or into a folder, for the whole study to `add`."""
        if not (share := self.share):
            raise InputError(f"{self.folder} is not a share. Send a copy of its whole folder.")
        file = _file_for(Path(out), f"answers-{share_files.name_of(share)}")
        with TemporaryDirectory(prefix="wildmatch-") as scratch:
            with self.reading():
                self.database.save_as(Path(scratch, DATABASE))
            share_files.pack(Path(scratch), share_files.ANSWERS, file)
        return file

    def agreement(self) -> pd.DataFrame:
        """A row for each pair of observers, on the `encounters` that both decided unaided.

        `agreement` is the share on which they `agreed`, from `low` to `high` (95%). Settling a
        disagreement does not change it. The last columns count the animals that each saw in them.
        """
        self.require_whole_study("Observers are compared")
        with self.reading() as records:
            return table_of(Agreement(records))

    def disagreements(self) -> pd.DataFrame:
        """A row for each side of what is not settled: a value, or the `identity` of `photos`."""
        with self.reading() as records:
            rows: list[tuple[Any, ...]] = [
                (one.subject, one.field, value, by.who, by.id, by is one.claims[-1].decision, [])
                for one in disagreements_in(records)
                for by, value in one.claims
            ]
            found = Agreement(records)
            for photos, opinions, _ in [] if self.is_blind else found.open:
                subject, ids = records.path_of(photos[0]), list(map(str, photos))
                for one in opinions:
                    value, holds = opinion_in_words(records, found, one, photos[0])
                    by = found.name_of(one.observer), one.decision.id
                    rows.append((subject, "identity", value, *by, holds, ids))
        columns = ["subject", "field", "value", "who", "decision", "holds", "photos"]
        return pd.DataFrame(rows, columns=columns)

    def settle(self, decision: int | None, photos: Which | None = None) -> int:
        """Uphold a decision that `disagreements` lists, for all that it is about or some `photos`.

        With no decision, nobody is upheld, and those photos go back to review.
        """
        with self.writing() as records:
            own = None if photos is None else set(numbers_of(records, photos))
            found, made = Agreement(records), 0
            for some, opinions, _ in found.open:
                upheld = next((one for one in opinions if one.decision.id == decision), None)
                chosen = [photo for photo in some if own is None or photo in own]
                if chosen and (upheld or (own and decision is None)):
                    made = self._uphold(records, Agreement(records), upheld, chosen)
            if not made and (own or decision is None):
                raise InputError("No disagreement is open there. It may be settled already.")
            return made or super().settle(decision or 0)

    def accept_blind_answers(self) -> int:
        """Confirm the encounters that only blind observers decided, and alike. Returns how many."""
        self.require_whole_study("Blind answers are accepted")
        with self.writing() as records:
            waiting = (found := Agreement(records)).only_blind()
            for photos, opinion in waiting:
                self._uphold(records, found, opinion, photos)
            return len(waiting)

    def _uphold(
        self, records: Records, found: Agreement, opinion: Opinion | None, photos: list[int]
    ) -> int:
        if opinion is None:
            return self._on_group(records, "unname", photos, other=None, upheld=None)
        upheld = opinion.decision.id
        if opinion.verdict == UNUSABLE:
            return self._on_group(records, "unusable", photos, upheld=upheld)
        if known := found.in_catalogue(opinion, photos[0]):
            return self._give(records, photos, known, upheld=upheld)
        taken = name_lookup.names_ever_used(records.catalogue)
        name = name_lookup.first_unused(name_lookup.automatic_names(), taken)
        entry = records.new_individual(FullName(*records.kind_of(photos[0]), name))
        rest = {"is_new": True, "entered": [entry], "upheld": upheld}
        return self._give(records, photos, entry["individual"], **rest)


def table_of(found: Agreement) -> pd.DataFrame:
    rows = []
    for observers, encounters, agreed, individuals, _ in found.pairs:
        share = (agreed / encounters, *interval(agreed, encounters)) if encounters else [None] * 3
        rows.append((*map(found.name_of, observers), encounters, agreed, *share, *individuals))
    table = pd.DataFrame(rows, columns=_OF_A_PAIR.split())
    return table.astype(dict.fromkeys(["agreement", "low", "high"], float))


def opinion_in_words(
    records: Records, found: Agreement, opinion: Opinion, photo: int
) -> tuple[str, bool]:
    """In the catalogue's names; and whether the catalogue has it so now."""
    catalogue = records.catalogue
    if opinion.verdict == UNUSABLE:
        return UNUSABLE, photo in catalogue.unusable
    if not (known := found.in_catalogue(opinion, photo)):
        return "a new animal", False
    return catalogue.now(known).name, catalogue.owner.get(photo) is catalogue.now(known)


def _changes_matches(decision: Decision) -> bool:
    return is_about_rows(decision) and decision.action != "flank"


def _file_for(out: Path, name: str) -> Path:
    share_files.require_free(file := out / f"{name}.zip" if out.is_dir() else out)
    return file
