"""Learning a study's species: from its confirmed names, or else from the links among its photos."""

from collections import Counter
from typing import Any

from wildmatch.messages import log
from wildmatch.models.tuned_descriptor import LEARNED
from wildmatch.options import OF_DESCRIBING
from wildmatch.storage import locked
from wildmatch.study.best_photos import best_photos
from wildmatch.study.guesses import Guesses
from wildmatch.study.matching import Matcher, for_matching, references
from wildmatch.study.review import Review
from wildmatch.study.store.records import Records
from wildmatch.training.finetune_model import LinkedPhotos, finetune_descriptor
from wildmatch.training.gallery import LEAST_INDIVIDUALS

_ENOUGH_PHOTOS, _GROWTH = 50, 1.5  # Before learning is worth it; and before it is again.
_CONFIRMED_SHARE = 1 / 3  # Of the photos, for those to be learned from alone.
_WORTH_SAVING = 30  # Answers that the review still needs.


class Learner(Matcher):
    @property
    def should_learn(self) -> bool:
        """Whether there is enough that is new to learn from, and enough review left to shorten."""
        guesses = self._guesses if self._guesses.matching else self.updated_guesses()
        with self.reading() as records:
            if Review(records, guesses).left < _WORTH_SAVING:
                return False
            names = _names_to_learn(records, guesses)
        before = self.last_learning().get("photos", 0)
        return len(names) >= _GROWTH * before and _are_enough(names)

    def learn(self, minutes: float = 15, **options: Any) -> dict[str, Any]:
        """Learn the coat, and match with it if it helps. The study can be used meanwhile.

        Takes and returns what `wildmatch.finetune_descriptor` does.
        """
        with locked(self.folder / "models"):
            guesses, kept = self.updated_guesses(), self.keep_pictures()
            with self.reading() as records:
                names, photos = _names_to_learn(records, guesses), references(records, kept)
                if is_linked := len(names) > len(records.catalogue.owner):
                    waiting = best_photos(records, sorted(records.groups))
                    photos = for_matching(records, kept, [*photos.table.index, *waiting])
                    photos.table["identity"] = [names[one] for one in photos.table.index]
            last = self.last_learning()
            name = f"models/{last.get('times', 0) + 1}"
            own = {key: value for key, value in self._options().items() if key in OF_DESCRIBING}
            data = LinkedPhotos(photos) if is_linked else photos
            card = finetune_descriptor(
                data, self.folder / name, minutes=minutes, force=True, **own | options
            )
            helps = card["weights"][LEARNED] > 0
            model = name if helps else last.get("model", "")
            learned = {"model": model, "photos": len(names), "times": last.get("times", 0) + 1}
            with locked(self.folder):
                with self.writing():
                    self.database.set("learned", learned)
                    self.database.set("unmatched", helps or self.setting("unmatched"))
                self._remove_earlier("models", model)
                if helps:
                    self.match()
        outcome = "helps, and is now used" if helps else "does not help yet, and is not used"
        log.info(f"What was learned from {len(names):,} photos {outcome}.")
        return card


def _names_to_learn(records: Records, guesses: Guesses) -> dict[int, str]:
    """By photo. Confirmed names can also show what training gains, so they are preferred."""
    owner = records.catalogue.owner
    names = {photo: str(one.id) for photo, one in owner.items()}
    if _are_enough(names) and len(names) >= _CONFIRMED_SHARE * (len(names) + len(records.groups)):
        return names
    for photo, group in records.groups.items():
        if photo == group[0]:
            head = next(filter(None, map(guesses.cluster.get, group)), photo)
            names |= dict.fromkeys(group, names[head] if head in owner else f"like {head}")
    return names


def _are_enough(names: dict[int, str]) -> bool:
    repeated = sum(count > 1 for count in Counter(names.values()).values())
    return len(names) >= _ENOUGH_PHOTOS and repeated >= LEAST_INDIVIDUALS
