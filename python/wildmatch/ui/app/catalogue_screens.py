"""The screens of the catalogue: its individuals, the doubts about them, and its overview."""

from collections import Counter
from contextlib import suppress
from itertools import takewhile
from typing import Any

from natsort import natsorted

from wildmatch.errors import InputError
from wildmatch.study import name_lookup
from wildmatch.study.census import census, one_sided
from wildmatch.study.checks import Finding, standing
from wildmatch.study.disagreements import Disagreement, disagreements_in
from wildmatch.study.history import history_of
from wildmatch.study.review import Review
from wildmatch.study.store.catalogue import Catalogue
from wildmatch.study.store.individuals import BLANKS, Individual
from wildmatch.study.store.kept_pictures import frames_of
from wildmatch.study.store.log import Decision
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.ui.app.review_screens import Card, cards_of, lines_of, picture_of

_LINES, _FINDINGS, _NAMESAKES = 50, 12, 4  # The most that a screen shows.

_NAMING_NOTHING = "describe", "rename", "dismiss", "same", "different", "unsure", "mixed", "uphold"


def _about(one: Individual, name: str) -> Card:
    return {"id": one.id, "name": name, "aliases": one.aliases, "sex": one.sex, "notes": one.notes}


def details_of(records: Records, one: Individual) -> Card:
    """Those that its page can change."""
    details = {name: one.detail(name) for name in BLANKS}
    return details | {"aliases": one.aliases, "mother": records.mother_of(one)}


def _sighting_of(records: Records, photo: int) -> str | int:
    """Its encounter, or else its day. With neither, a photo is a sighting of its own."""
    return records.cell(photo, "encounter") or records.cell(photo, "date")[:10] or photo


def everyone(records: Records) -> list[Card]:
    def summary(one: Individual) -> Card:
        photos = sorted(one.photos)
        rows = [records.photos[photo] for photo in photos]
        dates = {row.get("date", "") for row in rows} - {""}
        return {
            "stations": sorted({row.get("station", "") for row in rows} - {""}),
            "sessions": sorted({row.get("session", "") for row in rows} - {""}),
            "sides": sorted(set(map(records.flank_of, photos))),
            "encounters": len({_sighting_of(records, photo) for photo in photos}),
            "first": min(dates, default="")[:10],
            "last": max(dates, default="")[:10],
            # A burst's first and last frames seldom show all of the animal.
            "cover": picture_of(records, photos[len(photos) // 2]),
        }

    named = name_lookup.full_names(records.catalogue)
    return [_about(one, name) | summary(one) for one, name in named.items()]


def _with_photos(records: Records, number: int) -> Individual:
    catalogue = records.catalogue
    if number not in catalogue.entered or not (one := catalogue.now(number)).photos:
        raise InputError("This individual has no photos now. The History says what became of it.")
    return one


def individual(review: Review, number: int) -> Card:
    records, catalogue, one = review.records, review.catalogue, _with_photos(review.records, number)
    guessed = [photo for group in review.guessed_as(one) for photo in group]
    sexes = Counter(other.sex for other in catalogue.individuals if other.sex)
    return _about(one, name_lookup.full_names(catalogue)[one]) | {
        "species": one.species,
        "photos": sorted(cards_of(records, sorted(one.photos)), key=lambda card: card["date"]),
        "guessed": cards_of(records, guessed),
        "hasPlaces": bool(records.positions),
        "details": details_of(records, one),
        "sexes": list(sexes),
        "history": lines_of(records, history_of(records, one)[::-1][:_LINES]),
    }


def history(records: Records, before: int | None) -> Card:
    earlier = list(takewhile(lambda one: one.id != before, records.log.decisions))
    return {"lines": lines_of(records, earlier[::-1][:_LINES]), "hasMore": len(earlier) > _LINES}


def open_findings(study: Study, catalogue: Catalogue) -> list[Finding]:
    stored = study.setting("checked", {}).get("findings", [])
    return list(standing(map(Finding._make, stored), catalogue))


def checks(study: Study) -> Card:
    with study.reading() as records:
        catalogue, checked = records.catalogue, study.setting("checked")
        found, names, shown = open_findings(study, catalogue), name_lookup.full_names(catalogue), []

        def side(photo: int, rest: set[int]) -> Card:
            one = catalogue.owner[photo]
            cards = cards_of(records, [photo, *sorted(rest - {photo})[:_NAMESAKES]])
            return _about(one, names[one]) | {"photos": cards, "count": len(rest)}

        for kind in dict.fromkeys(one.kind for one in found):
            for one in [one for one in found if one.kind == kind][:_FINDINGS]:
                own, other = (catalogue.owner[photo].photos for photo in (one.photo, one.other))
                apart = set(one.apart)
                sides = side(one.photo, apart or own), side(one.other, other - apart)
                shown.append({"kind": kind, "about": one.about, "apart": one.apart, "sides": sides})
        later = records.log.decisions[checked["decisions"] :] if checked else []
        return {
            "findings": shown,
            "count": len(found),
            "disagreements": list(map(_disagreement, disagreements_in(records))),
            "canCheck": len(names) > 1,
            "isChecked": bool(checked),
            "since": sum(_may_raise_a_doubt(records, one) for one in later),
        }


def _may_raise_a_doubt(records: Records, decision: Decision) -> bool:
    while decision.action == "undo":
        decision = records.log.numbered[decision.details["decision"]]
    return decision.action not in _NAMING_NOTHING


def _disagreement(one: Disagreement) -> Card:
    claims = [{"value": value, "who": by.who, "decision": by.id} for by, value in one.claims]
    return {"subject": one.subject, "field": one.field, "claims": claims}


def overview(study: Study) -> Card:
    with study.reviewing(wait=False) as review:
        records, catalogue, learned = review.records, review.catalogue, study.last_learning()
        return {
            "census": census(review),
            "oneSided": one_sided(records),
            "photos": {
                "confirmed": len(catalogue.owner),
                "waiting": len(review.group_of),
                "unusable": len(catalogue.unusable),
            },
            "groups": len(review.groups),
            "left": review.left,
            "unmatched": len(review.unmatched),
            "sessions": _sessions(review, _in_order_of_time(records)),
            "species": sorted({one.species for one in catalogue.individuals} - {""}),
            "decisions": len(records.log),
            "shouldLearn": study.should_learn,
            "learned": learned if "photos" in learned else None,
            "hasStations": bool(records.stations.setups),
            "isCurrent": review.guesses.decisions == len(records.log),
        }


def _sessions(review: Review, seen: list[int]) -> list[Card]:
    owner = review.catalogue.owner
    session = {photo: row.get("session", "") for photo, row in review.records.photos.items()}
    firsts = {owner[photo]: photo for photo in reversed(seen)}
    each = {(owner[photo], session[photo]): photo for photo in seen}
    sets: dict[str, Any] = {"photos": session, "waiting": review.group_of}
    counts = {
        key: Counter(session[photo] for photo in photos)
        for key, photos in {**sets, "individuals": each.values(), "first": firsts.values()}.items()
    }
    return [
        {"name": name} | {key: counts[key][name] for key in counts}
        for name in natsorted(counts["photos"])
    ]


def _in_order_of_time(records: Records) -> list[int]:
    """The confirmed photos."""
    return sorted(records.catalogue.owner, key=lambda photo: (records.cell(photo, "date"), photo))


def discovery(records: Records) -> list[tuple[int, str]]:
    """For each encounter, the individuals so far and its session."""
    owner, individuals, curve = records.catalogue.owner, set(), []
    sightings = {(owner[n], _sighting_of(records, n)): n for n in _in_order_of_time(records)}
    for (one, _), photo in sightings.items():
        individuals.add(one)
        curve.append((len(individuals), records.cell(photo, "session")))
    return curve


def days_at_stations(records: Records, number: int) -> set[tuple[str, str]]:
    dated = (n for n in _with_photos(records, number).photos if records.cell(n, "date"))
    return {(records.cell(photo, "station"), records.cell(photo, "date")[:10]) for photo in dated}


def encounters_at_places(records: Records, number: int) -> Counter[str]:
    sightings = {_sighting_of(records, n): n for n in _with_photos(records, number).photos}
    return Counter(map(records.place_of, sightings.values()))


def missing(study: Study) -> Card:
    """Apart from the screen, since a sleeping disk may take long to answer."""
    with study.reading() as records:
        files, frames = records.files, frames_of(records.photos)
    lost = (seen := files.inspect(frames)).lost
    with suppress(InputError), study.writing() as records:  # The study may be read-only.
        records.files.remember(seen.fresh)
    return {"count": len(lost), "example": str(files.file(min(lost))) if lost else ""}
