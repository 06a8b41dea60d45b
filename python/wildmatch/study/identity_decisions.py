"""The decisions on who is who. Each is checked, saved, and returns its number."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from typing import Any, TypeAlias

from wildmatch.errors import InputError
from wildmatch.io.dates import parse_date
from wildmatch.messages import log
from wildmatch.study import name_lookup
from wildmatch.study.cautions import against_merging
from wildmatch.study.logbook import Logbook
from wildmatch.study.store.individuals import FullName, Individual
from wildmatch.study.store.records import Records

# One or several values of the study's column `id`.
Which: TypeAlias = int | str | Iterable[int | str]
_ACTIONS = {"no": "different", "unsure": "unsure"}


class IdentityDecisions(Logbook):
    def answer(self, photos: Which, other: int | str | None, same: str) -> int:
        """Whether the photos of a question show the animal of another: "yes", "no" or "unsure".

        With no `other`, it is whether they are one new animal. A "no" about several encounters
        means that not all of them are, and they are then asked about in parts.
        """
        if same not in ("yes", "no", "unsure"):
            raise InputError(f"An answer is yes, no or unsure; not {same!r}.")
        with self.writing() as records:
            own, catalogue = numbers_of(records, photos), records.catalogue
            theirs = None if other is None else numbers_of(records, other)[0]
            if theirs in catalogue.unusable:
                raise InputError(
                    f"{records.path_of(theirs)} is marked as unusable. Choose another."
                )
            if theirs in own:
                raise InputError("A photo cannot be compared with itself. Choose another.")
            if not catalogue.owner.keys().isdisjoint(own):
                return self._answer_on_named(records, own, theirs, same)
            groups = len({id(records.animal(photo)) for photo in own})
            if same != "yes" and groups > 1:
                return self.record("mixed", photos=own, other=theirs, groups=groups)
            if same == "yes" and theirs is None:
                return self.new(own)
            if theirs is None:  # It is not known to be new, and nothing says who else it is.
                return self._on_group(records, "unsure", own, other=None)
            if same != "yes":
                return self._on_group(records, _ACTIONS[same], own, other=theirs)
            if theirs in catalogue.owner:
                # So that the photos go with the other one, should a merge be undone.
                return self._give(records, own, catalogue.given_to[theirs], other=theirs)
            others = [one for one in records.groups[theirs] if one not in own]
            _require_one_animal(records, own, others, _kind(records, others))
            return self._on_group(records, "same", own, others=others, other=theirs)

    def _answer_on_named(
        self, records: Records, own: list[int], theirs: int | None, same: str
    ) -> int:
        """Whether they are rightly named, or whether their individual is another."""
        owner = records.catalogue.owner
        photo = next(filter(owner.__contains__, own))
        one, known = owner[photo], owner.get(theirs or 0)
        if not known or not one.photos.issuperset(own):
            raise InputError(
                f"{records.path_of(photo)} is {one.name} already. To change that, move it, or undo "
                "that decision."
            )
        if one is known:
            action = {"yes": "uphold", "no": "unname"}.get(same, same)
            return self.record(action, photos=own, other=theirs)
        if same == "yes":
            return self.merge_individuals(records, one, known, photos=own[:1], other=theirs)
        return self.record(_ACTIONS[same], photos=own, other=theirs, individuals=[one.id, known.id])

    def name(self, photos: Which, name: str) -> int:
        """Confirm photos as this individual, or move them to it. It is made if it is new."""
        with self.writing() as records:
            own, typed = numbers_of(records, photos), name_lookup.checked_name(name)
            kind = _kind(records, own)
            if one := name_lookup.find(records.catalogue, typed, kind):
                return self._give(records, own, one.number_under(typed))
            if one := name_lookup.find_dormant(records.catalogue, typed, kind):
                return self._give(records, own, one.id)
            return self.new(own, typed)

    def new(self, photos: Which, name: str | None = None) -> int:
        """Confirm photos as a new individual. If they had a name, this splits them off."""
        with self.writing() as records:
            own, catalogue = numbers_of(records, photos), records.catalogue
            kind = _kind(records, own)
            guess = catalogue.entered.get(catalogue.guessed.get(own[0], 0))
            if name is not None and (one := name_lookup.find(catalogue, name, kind)):
                raise InputError(f"{one.name} is in the catalogue already. Choose another name.")
            is_guessed = guess and guess.is_dormant and name in (None, guess.name)
            if guess and is_guessed and not name_lookup.find(catalogue, guess.name, kind):
                return self._give(records, own, guess.id, is_new=True)
            if name is None:
                taken = name_lookup.names_ever_used(catalogue)
                name = name_lookup.first_unused(name_lookup.automatic_names(), taken)
            entry = records.new_individual(kind._replace(identity=name_lookup.checked_name(name)))
            return self._give(records, own, entry["individual"], is_new=True, entered=[entry])

    def unname(self, photos: Which) -> int:
        """Send photos back to be reviewed. They are not the individual that they had been."""
        with self.writing() as records:
            own = numbers_of(records, photos)
            one = records.catalogue.owner.get(own[0])
            other = min(one.photos - set(own), default=None) if one else None
            return self.record("unname", photos=own, other=other)

    def discard(self, photos: Which) -> int:
        """Mark photos as unusable. They are no longer matched, counted or exported."""
        with self.writing() as records:
            return self._on_group(records, "unusable", numbers_of(records, photos))

    def rename(self, name: str, to: str) -> int:
        """The old name stays as an alias."""
        with self.writing() as records:
            one = name_lookup.require(records.catalogue, name)
            require_free(records, one, to)
            return self.record("rename", **one.renamed(name_lookup.checked_name(to)))

    def describe(
        self,
        name: str,
        *,
        sex: str | None = None,
        notes: str | None = None,
        aliases: Sequence[str] | None = None,
        age_class: str | None = None,
        mother: str | None = None,
        born: str | int | date | None = None,
        died: str | int | date | None = None,
    ) -> int:
        """What is left as None stays, and "" clears a value. A date may be a year or a month."""
        with self.writing() as records:
            one = name_lookup.require(records.catalogue, name)
            texts = {"sex": sex, "notes": notes, "age_class": age_class}
            changes: dict[str, Any] = {k: v.strip() for k, v in texts.items() if v is not None}
            if aliases is not None:
                listed = [aliases] if isinstance(aliases, str) else aliases
                changes["aliases"] = list(dict.fromkeys(map(name_lookup.checked_name, listed)))
                for alias in set(changes["aliases"]) - set(one.aliases):
                    require_free(records, one, alias)
            if mother is not None:
                changes["mother"] = _mother(records, one, mother) if mother.strip() else None
            days = {"born": born, "died": died}
            changes |= {key: _day(str(day).strip()) for key, day in days.items() if day is not None}
            first, last = (changes.get(key, one.detail(key)) for key in days)
            if last and last < first[: len(last)]:
                raise InputError(f"{one.name} cannot die on {last} and be born on {first}.")
            return self.record("describe", **one.described(changes))

    def merge(self, name: str, into: str) -> int:
        """Two names of one animal. The first stays as an alias."""
        with self.writing() as records:
            old, new = (name_lookup.require(records.catalogue, one) for one in (name, into))
            if old is new:
                raise InputError(f"{name} and {into} are one individual already.")
            return self.merge_individuals(records, old, new)

    def merge_individuals(
        self, records: Records, old: Individual, new: Individual, **compared: Any
    ) -> int:
        _require_one_animal(records, sorted(old.photos), new.photos, new.full_name)
        if cautions := " ".join(against_merging(records, old, new)):
            log.warning(f"{old.name} and {new.name} are merged, but may be two animals. {cautions}")
        names = [old.name, new.name]
        return self.record("merge", individual=old.id, into=new.id, called=names, **compared)

    def dismiss(self, kind: str, photos: list[int], individuals: list[int]) -> int:
        with self.writing() as records:
            if not individuals or not records.catalogue.entered.keys() >= {*individuals}:
                raise InputError(f"{records.folder} has no such individual.")
            own = numbers_of(records, photos) if photos else []
            return self.record("dismiss", kind=kind, photos=own, individuals=individuals)

    def _give(self, records: Records, photos: list[int], individual: int, **rest: Any) -> int:
        catalogue = records.catalogue
        one = catalogue.now(individual) if individual in catalogue.entered else None
        kind = one.full_name if one else _kind(records, photos)
        _require_one_animal(records, photos, one.photos if one else (), kind)
        if formers := {catalogue.owner[n] for n in photos if n in catalogue.owner} - {one}:
            rest["taken_from"] = sorted(former.id for former in formers if former)
            rest["heirs"] = catalogue.heirs(dict.fromkeys(photos, individual))
        return self._on_group(records, "name", photos, individual=individual, **rest)

    def _on_group(self, records: Records, action: str, photos: list[int], **details: Any) -> int:
        groups = {id(group): group for group in filter(None, map(records.groups.get, photos))}
        if left_out := sorted({one for group in groups.values() for one in group} - set(photos)):
            details["left_out"] = left_out
        if disputed := records.catalogue.disputes.keys() & {*photos, *details.get("others", ())}:
            details["released"] = sorted(disputed)
        return self.record(action, photos=photos, **details)


def numbers_of(records: Records, photos: Which, among: Collection[int] | None = None) -> list[int]:
    given: list[object] = (
        list(photos) if isinstance(photos, Iterable) and not isinstance(photos, str) else [photos]
    )
    for one in given or [None]:
        if not (str(one).isdecimal() and int(str(one)) in (among or records.photos)):
            raise InputError(f"{records.folder} has no photo {one!r}. Give its `id` in the study.")
    return list(dict.fromkeys(int(str(one)) for one in given))


def _kind(records: Records, photos: Sequence[int]) -> FullName:
    kinds = [records.kind_of(photo) for photo in photos]
    dataset, species = (next(filter(None, cells), "") for cells in zip(*kinds, strict=True))
    return FullName(dataset, species, "")


def _require_one_animal(
    records: Records, photos: Sequence[int], others: Collection[int], kind: FullName
) -> None:
    everyone = {*photos, *others}
    for photo in photos:
        if not everyone.isdisjoint(records.rows.beside.get(photo, ())):
            raise InputError(
                f"Both are in {records.path_of(photo)}, so they are two animals. If one of the two "
                "boxes is wrong, mark it as unusable."
            )
        if not FullName(*records.kind_of(photo), "").is_of_kind(kind):
            raise InputError(
                f"{records.path_of(photo)} is of another species or data set, so it cannot show "
                "the same animal."
            )


def require_free(records: Records, one: Individual, name: str) -> None:
    other = name_lookup.find(records.catalogue, name, one.full_name)
    if other not in (None, one):
        raise InputError(f"{name} is taken. If they are one animal, merge the two instead.")


def _mother(records: Records, child: Individual, name: str) -> int:
    mother = name_lookup.require(records.catalogue, name)
    line: list[Individual] = [mother]
    while (number := line[-1].detail("mother")) and records.catalogue.now(number) not in line:
        line.append(records.catalogue.now(number))
    if child in line:
        raise InputError(f"{child.name} cannot descend from itself. Choose another mother.")
    return mother.id


def _day(given: str) -> str:
    if re.fullmatch(r"([12]\d{3}(-(0[1-9]|1[0-2]))?)?", given):
        return given
    try:
        found = parse_date(given)
    except ValueError:
        raise InputError(f"Write the date {given!r} as 2019-05-14, 2019-05 or 2019.") from None
    return f"{found:%Y-%m-%d}" if found else ""
