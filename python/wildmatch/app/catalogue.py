"""The screens of the catalogue: its individuals, the doubts about them, and its history."""

from collections import Counter
from itertools import takewhile

from wildmatch.app.cards import Card, cards_of, lines_of, picture_of
from wildmatch.data.study.catalogue import Catalogue
from wildmatch.data.study.individuals import Individual
from wildmatch.data.study.records import Records
from wildmatch.errors import InputError
from wildmatch.study import naming
from wildmatch.study.disagreements import disagreements_in
from wildmatch.study.findings import Finding, standing
from wildmatch.study.reviewing import Review
from wildmatch.study.study import Study
from wildmatch.study.telling import history_of

_LINES, _FINDINGS, _NAMESAKES = 50, 12, 4


def _about(one: Individual, name: str) -> Card:
    return {"id": one.id, "name": name, "aliases": one.aliases, "sex": one.sex, "notes": one.notes}


def sighting_of(records: Records, photo: int) -> str | int:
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
            "encounters": len({sighting_of(records, photo) for photo in photos}),
            "first": min(dates, default="")[:10],
            "last": max(dates, default="")[:10],
            # A burst's first and last frames seldom show all of the animal.
            "cover": picture_of(records, photos[len(photos) // 2]),
        }

    named = naming.full_names(records.catalogue)
    return [_about(one, name) | summary(one) for one, name in named.items()]


def page_of(review: Review, number: int) -> Card:
    records, catalogue = review.records, review.catalogue
    if number not in catalogue.entered or not (one := catalogue.now(number)).photos:
        raise InputError("This individual has no photos now. The History says what became of it.")
    guessed = [photo for group in review.guessed_as(one) for photo in group]
    sexes = Counter(other.sex for other in catalogue.individuals if other.sex)
    return _about(one, naming.full_names(catalogue)[one]) | {
        "species": one.species,
        "photos": sorted(cards_of(records, sorted(one.photos)), key=lambda card: card["date"]),
        "guessed": cards_of(records, guessed),
        "places": records.positions,
        "mother": records.mother_of(one),
        **{name: one.detail(name) for name in ("age_class", "born", "died")},
        "sexes": list(sexes),
        "history": lines_of(records, history_of(records, one)[::-1][:_LINES]),
    }


def history(records: Records, before: int | None) -> Card:
    earlier = list(takewhile(lambda one: one.id != before, records.log.decisions))
    return {"lines": lines_of(records, earlier[::-1][:_LINES]), "hasMore": len(earlier) > _LINES}


def standing_in(study: Study, catalogue: Catalogue) -> list[Finding]:
    stored = study._setting("checked", {}).get("findings", [])
    return list(standing(map(Finding._make, stored), catalogue))


def checks(study: Study) -> Card:
    with study._reading() as records:
        catalogue, checked = records.catalogue, study._setting("checked")
        found, names, shown = standing_in(study, catalogue), naming.full_names(catalogue), []

        def side(photo: int, rest: set[int]) -> Card:
            one = catalogue.owner[photo]
            cards = cards_of(records, [photo, *sorted(rest - {photo})[:_NAMESAKES]])
            return _about(one, names[one]) | {"photos": cards, "count": len(rest)}

        for kind in dict.fromkeys(one.kind for one in found):
            for one in [one for one in found if one.kind == kind][:_FINDINGS]:
                own, other = (catalogue.owner[photo].photos for photo in (one.photo, one.other))
                sides = (
                    side(one.photo, set(one.apart) or own),
                    side(one.other, other - {*one.apart}),
                )
                shown.append({"kind": kind, "about": one.about, "apart": one.apart, "sides": sides})
        later = records.log.decisions[checked["decisions"] :] if checked else []
        return {
            "findings": shown,
            "count": len(found),
            "disagreements": [
                {
                    "subject": one.subject,
                    "field": one.field,
                    "claims": [
                        {"value": value, "who": by.who, "decision": by.id}
                        for by, value in one.claims
                    ],
                }
                for one in disagreements_in(records)
            ],
            "canCheck": len(names) > 1,
            "isChecked": bool(checked),
            "since": sum(one.action in ("add", "revise", "sync", "name", "merge") for one in later),
        }
