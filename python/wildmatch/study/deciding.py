"""The decisions that a person can make. Each is checked, saved, and returns its number."""

import json
import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from wildmatch.catalogue import roll
from wildmatch.data.images import Unreadable, read_size
from wildmatch.data.study.catalogue import Individual
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.study import naming
from wildmatch.study.logbook import Logbook

# One or several values of the study's column `id`.
Which: TypeAlias = int | str | Iterable[int | str]
_LEAST_BOX = 8  # Pixels.


class Deciding(Logbook):
    def answer(self, photos: Which, other: int | str | None, same: str) -> int:
        """Whether unnamed photos show the animal of another photo: "yes", "no" or "unsure"."""
        if same not in ("yes", "no", "unsure") or (other is None and same != "unsure"):
            raise InputError(f"An answer is yes, no or unsure, about another photo; not {same!r}.")
        with self._writing() as records:
            own, catalogue = _numbers(records, photos), records.catalogue
            theirs = None if other is None else _numbers(records, other)[0]
            if theirs in catalogue.unusable:
                raise InputError(
                    f"{records.path_of(theirs)} is marked as unusable. Choose another."
                )
            if theirs in own:
                raise InputError("A photo cannot be compared with itself. Choose another.")
            for photo in catalogue.owner.keys() & own:
                raise InputError(
                    f"{records.path_of(photo)} is {catalogue.owner[photo].name} already. To change "
                    "that, move it, or undo that decision."
                )
            if theirs is None or same != "yes":
                action = "different" if same == "no" else "unsure"
                return self._on_group(records, action, own, other=theirs)
            if theirs in catalogue.owner:
                # So that the photos go with the other one, should a merge be undone.
                return self._give(records, own, catalogue.given_to[theirs], other=theirs)
            others = [one for one in records.groups[theirs] if one not in own]
            _require_one_animal(records, own, others, _kind(records, others))
            return self._on_group(records, "same", own, others=others, other=theirs)

    def name(self, photos: Which, name: str) -> int:
        """Confirm photos as this individual, or move them to it. It is made if it is new."""
        with self._writing() as records:
            own = _numbers(records, photos)
            one = naming.find(records.catalogue, name, _kind(records, own))
            return self._give(records, own, one.id) if one else self.new(own, name)

    def new(self, photos: Which, name: str | None = None) -> int:
        """Confirm photos as a new individual. If they had a name, this splits them off."""
        with self._writing() as records:
            own, catalogue = _numbers(records, photos), records.catalogue
            kind = _kind(records, own)
            if name is None:
                guess = records.photos["guess"][own[0]]
                is_free = guess and not naming.find(catalogue, guess, kind)
                name = guess if is_free else naming.unused_name(catalogue)
            elif one := naming.find(catalogue, name, kind):
                raise InputError(f"{one.name} is in the catalogue already. Choose another name.")
            number = self._enter(naming.checked_name(name), kind.species, kind.dataset)
            return self._give(records, own, number, is_new=True)

    def unname(self, photos: Which) -> int:
        """Send photos back to be reviewed. They are not the individual that they had been."""
        with self._writing() as records:
            own = _numbers(records, photos)
            one = records.catalogue.owner.get(own[0])
            other = min(one.photos - set(own), default=None) if one else None
            return self._record("unname", photos=own, other=other)

    def discard(self, photos: Which) -> int:
        """Mark photos as unusable. They are no longer matched, counted or exported."""
        with self._writing() as records:
            return self._on_group(records, "unusable", _numbers(records, photos))

    def rename(self, name: str, to: str) -> int:
        """The old name stays as an alias."""
        with self._writing() as records:
            one = naming.require(records.catalogue, name)
            _require_free(records, one, to)
            new = naming.checked_name(to)
            return self._record("rename", individual=one.id, name=new, was=one.name)

    def describe(
        self,
        name: str,
        *,
        sex: str | None = None,
        notes: str | None = None,
        aliases: Sequence[str] | None = None,
    ) -> int:
        """What is left as None stays as it is."""
        with self._writing() as records:
            one = naming.require(records.catalogue, name)
            texts = {"sex": sex, "notes": notes}
            fields: dict[str, Any] = {k: v.strip() for k, v in texts.items() if v is not None}
            if aliases is not None:
                listed = [aliases] if isinstance(aliases, str) else aliases
                fields["aliases"] = list(dict.fromkeys(map(naming.checked_name, listed)))
                for alias in set(fields["aliases"]) - set(one.aliases):
                    _require_free(records, one, alias)
            return self._record("describe", individual=one.id, **fields)

    def merge(self, name: str, into: str) -> int:
        """Two names of one animal. The first stays as an alias."""
        with self._writing() as records:
            old, new = (naming.require(records.catalogue, one) for one in (name, into))
            if old is new:
                raise InputError(f"{name} and {into} are one individual already.")
            _require_one_animal(records, sorted(old.photos), new.photos, naming.kind_of(new))
            names = [old.name, new.name]
            return self._record("merge", individual=old.id, into=new.id, names=names)

    def correct_box(self, photo: int | str, box: Sequence[float]) -> int:
        """`box` is x, y, width and height, in pixels of the upright frame."""
        with self._writing() as records:
            own, size = _numbers(records, photo), (math.inf, math.inf)
            with suppress(Unreadable):
                size = read_size(records.root / records.path_of(own[0]))
            return self._record("box", photos=own, bbox=box_within(box, size))

    def set_flank(self, photos: Which, flank: str) -> int:
        if flank not in ("left", "right", ""):
            raise InputError(f"A flank is left, right or empty, not {flank!r}.")
        with self._writing() as records:
            return self._record("flank", photos=_numbers(records, photos), flank=flank)

    def _dismiss(self, finding: str, individual: int) -> int:
        return self._record("dismiss", finding=finding, individual=individual)

    def _give(self, records: Records, photos: list[int], individual: int, **rest: Any) -> int:
        one = records.catalogue.now(individual)
        _require_one_animal(records, photos, one.photos, naming.kind_of(one))
        owner = records.catalogue.owner
        if formers := sorted({owner[photo].id for photo in photos if photo in owner} - {one.id}):
            rest["taken_from"] = formers
        return self._on_group(records, "name", photos, individual=individual, **rest)

    def _on_group(self, records: Records, action: str, photos: list[int], **details: Any) -> int:
        if left_out := sorted(set(records.groups.get(photos[0], ())) - set(photos)):
            details["left_out"] = left_out
        return self._record(action, photos=photos, **details)


def box_within(box: Sequence[float], size: tuple[float, float]) -> str:
    """As a cell of the column `bbox`."""
    if len(box) == 4 and all(map(math.isfinite, box)):
        x, y = max(box[0], 0), max(box[1], 0)
        width, height = min(box[0] + box[2], size[0]) - x, min(box[1] + box[3], size[1]) - y
        if min(width, height) >= _LEAST_BOX:
            return json.dumps([round(one) for one in (x, y, width, height)])
    raise InputError(
        f"The box {list(box)} does not fit. It is x, y, width and height, and must cover at least "
        f"{_LEAST_BOX} pixels of the frame each way."
    )


def _numbers(records: Records, photos: Which) -> list[int]:
    given: list[object] = (
        list(photos) if isinstance(photos, Iterable) and not isinstance(photos, str) else [photos]
    )
    for one in given or [None]:
        if not (str(one).isdecimal() and int(str(one)) in records.pools):
            raise InputError(f"{records.folder} has no photo {one!r}. Give its `id` in the study.")
    return list(dict.fromkeys(int(str(one)) for one in given))


def _kind(records: Records, photos: Sequence[int]) -> roll.Individual:
    kinds = [records.kind_of(photo) for photo in photos]
    dataset, species = (next(filter(None, cells), "") for cells in zip(*kinds, strict=True))
    return roll.Individual(dataset, species, "")


def _require_one_animal(
    records: Records, photos: Sequence[int], others: Collection[int], kind: roll.Individual
) -> None:
    everyone = {*photos, *others}
    for photo in photos:
        if not everyone.isdisjoint(records.beside.get(photo, ())):
            raise InputError(
                f"Both are in {records.path_of(photo)}, so they are two animals. If one of the two "
                "boxes is wrong, mark it as unusable."
            )
        if not roll.Individual(*records.kind_of(photo), "").is_of_kind(kind):
            raise InputError(
                f"{records.path_of(photo)} is of another species or data set, so it cannot show "
                "the same animal."
            )


def _require_free(records: Records, one: Individual, name: str) -> None:
    other = naming.find(records.catalogue, name, naming.kind_of(one))
    if other not in (None, one):
        raise InputError(f"{name} is taken. If they are one animal, merge the two instead.")
