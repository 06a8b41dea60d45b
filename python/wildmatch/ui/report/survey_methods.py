"""The methods paragraph of the survey report, from the study's own figures."""

from collections import Counter
from pathlib import Path
from typing import Any

from wildmatch.messages import counted
from wildmatch.study.agreement import Agreement, interval
from wildmatch.study.store.photo_rows import FRAME
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.version import __version__

_OF_REVIEW = {
    "name",
    "unname",
    "same",
    "different",
    "unsure",
    "unusable",
    "merge",
    "mixed",
    "uphold",
}


def methods_of(study: Study, estimates: list[dict[str, Any]], has_habitat: bool) -> str:
    misses = _misses(**study.progress())
    with study.reading() as records:
        sentences = [*_photos(records), _matching(study), *_observers(records), *misses]
        sentences += _agreement(Agreement(records))
    return " ".join([*sentences, *_estimation(estimates, has_habitat)])


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if count else "none"


def _photos(records: Records) -> list[str]:
    catalogue, frames, photos = records.catalogue, len(records.rows.frames), len(records.photos)
    empty = frames - len({row[FRAME] for row in records.photos.values()})
    return [
        f"The study holds {counted(frames, 'frame')}, of which {_share(empty, frames)} were empty.",
        f"Of the {counted(photos, 'photo')} of animals, {_share(len(catalogue.unusable), photos)} "
        f"were unclassifiable, {_share(len(catalogue.owner), photos)} were assigned to "
        f"{counted(len(catalogue.individuals), 'individual')}, and "
        f"{_share(len(records.groups), photos)} were undecided.",
    ]


def _matching(study: Study) -> str:
    def spelled(value: Any) -> str:
        """A model's folder goes by its name, since its path may name a person or a place."""
        if isinstance(value, list):
            return " and ".join(map(spelled, value))
        return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value

    given = study.setting("options", {})
    settings = [
        f"{name.replace('_', ' ')} {spelled(value)}"
        for name, value in given.items()
        if value is not None and not isinstance(value, dict)
    ]
    others = f"{', '.join(settings)}, and otherwise " * bool(settings)
    learned = study.last_learning()
    trained = (
        learned.get("model") and f", and a descriptor learned from {learned['photos']:,} photos"
    )
    return (
        f"Matches were proposed by wildmatch {__version__} from the animals' markings, with "
        f"{others}its default settings{trained or ''}."
    )


def _observers(records: Records) -> list[str]:
    catalogue = records.catalogue
    decisions = records.log.standing(of_everyone=True)
    made = Counter(one.who for one in decisions if one.action in _OF_REVIEW)
    sentences = []
    if listed := len(catalogue.listed.keys() & catalogue.owner.keys()):
        sentences.append(f"Names had been given beforehand to {counted(listed, 'photo')}.")
    if not made:
        return [*sentences, "No observer had reviewed the proposals."]
    each = ", ".join(f"{who}: {count:,}" for who, count in made.most_common())
    return [
        *sentences,
        f"The proposals were reviewed by {counted(len(made), 'observer')}, in "
        f"{counted(made.total(), 'decision')} ({each}).",
    ]


def _misses(matches: int, missed: int, left: int) -> list[str]:
    if not matches:
        return []
    return [
        f"Of the {counted(matches, 'match', 'matches')} confirmed among the photos that were last "
        f"added, the program had missed {_share(missed, matches)}."
        + " The review was not finished."
        * bool(left)
    ]


def _agreement(found: Agreement) -> list[str]:
    sentences = []
    for observers, encounters, agreed, individuals, _ in found.pairs:
        if not encounters:
            continue
        first, second = map(found.name_of, observers)
        blind = [one.who for one in observers if one.is_blind]
        # The first observer is never shown a blind answer before giving their own.
        way = f"with {blind[0]} blind to the other's decisions" if len(blind) == 1 else ""
        way = way or ("both blind" if blind else "in separate copies of the study")
        low, high = interval(agreed, encounters)
        sentences.append(
            f"{first} and {second} each classified {counted(encounters, 'encounter')}, {way}, and "
            f"agreed on {agreed:,} ({agreed / encounters:.1%}, 95% interval {low:.1%} to "
            f"{high:.1%}). In those, {first} saw {counted(individuals[0], 'individual')} and "
            f"{second} saw {individuals[1]:,}."
        )
    if not sentences:
        return ["No encounter had been classified independently by a second observer."]
    sentences.append("All observers were shown matches that the same program proposed.")
    if differences := len(found.differences):
        left = len(found.open)
        sentences.append(
            f"Of {counted(differences, 'disagreement')}, {differences - left:,} had been settled "
            f"afterwards, and {left:,} remained."
        )
    return sentences


def _estimation(estimates: list[dict[str, Any]], has_habitat: bool) -> list[str]:
    fitted = [one for one in estimates if not one["refusal"]]
    if not fitted:
        return []
    first = fitted[0]
    lengths = " or ".join(sorted({f"{one['occasion_days']:g}" for one in fitted}))
    if first["density"]:
        ways = "half-normal or exponential detection, whichever had the lower AIC"
        if len(first["delta_aic"]) == 1:
            ways = f"{first['detection'].replace('halfn', 'half-n')} detection"
        buffer = max(one["buffer"] for one in fitted) / 1000
        model = (
            "Density was estimated for each session by spatial capture-recapture with the "
            f"conditional likelihood (Borchers and Efford 2008), with {ways}, and a buffer of "
            f"up to {buffer:.2g} km{' within the given habitat' * has_habitat}."
        )
    else:
        model = (
            "Abundance was estimated for each session by Huggins's conditional likelihood for a "
            "closed population, with model Mt or Mth, whichever had the lower AIC."
        )
    return [
        model,
        f"Occasions were {lengths}-day periods.",
        f"The fit was repeated for {counted(first['catalogues'], 'plausible catalogue')}, drawn "
        "from the matches and the decisions, and the intervals are the central 95% of the mixture.",
    ]
