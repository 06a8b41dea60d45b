"""The decisions that a page may make, and only on a study that is still as that page shows it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, validate_call

from wildmatch.errors import InputError
from wildmatch.study import name_lookup
from wildmatch.study.cautions import (
    against_dating,
    against_discarding,
    against_merging,
    against_shifting,
    against_undoing,
)
from wildmatch.study.history import in_words
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.ui.app.catalogue_screens import details_of
from wildmatch.ui.app.photo_list import set_people, set_unusable
from wildmatch.ui.app.replies import Stale, Unconfirmed
from wildmatch.ui.app.review_screens import Card, picture_of, state_of

_PHOTOS = TypeAdapter(set[int])
_ANY_TYPE = ConfigDict(arbitrary_types_allowed=True)
_ELSEWHERE = "That was changed in another window meanwhile, so nothing was saved."


class Wanted(BaseModel):
    """Its other fields are the arguments of the study's method."""

    model_config = ConfigDict(extra="allow")
    states: dict[int, int] = {}  # By photo, as the page has them.
    was: dict[str, Any] = {}  # The details that it replaces.
    dates: dict[int, str] = {}  # By photo, those that it moves.
    sure: bool = False


class Decider:
    def __init__(self, study: Study) -> None:
        self._study = study
        methods: list[Callable[..., int]] = [
            *(study.answer, study.name, study.new, study.unname, study.discard, study.rename),
            *(study.describe, study.merge, study.correct_box, study.set_flank),
            *(study.settle, study.dismiss, study.undo, study.correct, study.shift_clock),
        ]
        self._methods = {one.__name__: validate_call(one) for one in methods}
        ours: list[Callable[..., int]] = [set_people, set_unusable]
        for one in ours:
            self._methods[one.__name__] = partial(validate_call(config=_ANY_TYPE)(one), study)

    def decide(self, action: str, wanted: Wanted, answering: bool) -> Card:
        """One who is `answering` a question changes no name."""
        if action not in self._methods:
            raise InputError(f"There is no decision {action!r}.")
        arguments = wanted.model_extra or {}
        with self._study.writing() as records:
            if _is_stale(records, wanted, arguments):
                raise Stale(_ELSEWHERE)
            if action == "undo" and arguments.get("decision") in [*records.log.undone]:
                raise Stale("That decision has been undone already.")
            # `answer` itself knows what may be asked of a name.
            if answering and action != "answer" and not _are_unnamed(records, arguments):
                raise InputError(_ELSEWHERE)
            if not wanted.sure and (cautions := _cautions(records, action, arguments)):
                raise Unconfirmed(" ".join(cautions))
            made = records.log.numbered[self._methods[action](**arguments)]
            reply: Card = {"decision": made.id, "text": in_words(records, made)}
            if action == "correct_box":
                reply["version"] = picture_of(records, int(arguments["photo"]))["version"]
            if action == "describe":
                one = records.catalogue.now(made.details["individual"])
                reply["details"] = details_of(records, one)
            return reply


def _is_stale(records: Records, wanted: Wanted, arguments: Card) -> bool:
    if any(state != state_of(records, photo) for photo, state in wanted.states.items()):
        return True
    if any(date != records.rows.cells.get(n, {}).get("date") for n, date in wanted.dates.items()):
        return True
    if not wanted.was:
        return False
    now = details_of(records, name_lookup.require(records.catalogue, arguments.get("name", "")))
    return any(now.get(name) not in (was, arguments.get(name)) for name, was in wanted.was.items())


def _are_unnamed(records: Records, arguments: Card) -> bool:
    return _PHOTOS.validate_python(arguments.get("photos")) <= records.groups.keys()


def _cautions(records: Records, action: str, arguments: Card) -> list[str]:
    catalogue = records.catalogue
    if action == "undo" and isinstance(number := arguments.get("decision"), int):
        return list(against_undoing(records, number))
    if action == "shift_clock" or (action == "correct" and "date" in arguments):
        photos = _PHOTOS.validate_python(arguments.get("photos")) & records.rows.cells.keys()
        against = against_shifting if action == "shift_clock" else against_dating
        return list(against(records, photos))
    if action == "set_unusable":
        return list(against_discarding(records, _PHOTOS.validate_python(arguments.get("photos"))))
    one = other = None
    if action == "merge":
        one, other = (name_lookup.find(catalogue, arguments.get(n, "")) for n in ("name", "into"))
    elif arguments.get("same") == "yes" and isinstance(theirs := arguments.get("other"), int):
        own = min(_PHOTOS.validate_python(arguments.get("photos")), default=0)
        one, other = catalogue.owner.get(own), catalogue.owner.get(theirs)
    return list(against_merging(records, one, other)) if one and other and one is not other else []
