"""The Team screen: shares of the review, blind observers, and where observers differ."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, Response
from natsort import natsorted
from pydantic import BaseModel

from wildmatch.errors import InputError
from wildmatch.study.agreement import Agreement, Difference, Observer, Opinion
from wildmatch.study.store.catalogue import UNUSABLE
from wildmatch.study.store.log import Decision
from wildmatch.study.store.records import Records
from wildmatch.study.study import Study
from wildmatch.study.teamwork import opinion_in_words, table_of
from wildmatch.ui.app.jobs import Jobs
from wildmatch.ui.app.replies import Text, as_json, received
from wildmatch.ui.app.review_screens import Card, cards_of, lines_of

_DIFFERENCES, _PHOTOS, _SETTLED = 12, 5, 20  # The most that the screen shows.


class WantedShare(BaseModel):
    to: str
    encounters: int | None = None
    session: str | None = None
    blind: bool = False


def team_routes(
    study: Study, jobs: Jobs, scratch: Path, blind_address: Callable[[str], str]
) -> APIRouter:
    """`blind_address` opens the study for a blind observer of that name."""
    routes, files = APIRouter(), dict[int, Path]()

    @routes.get("/api/team")
    def team() -> Response:
        if study.share or study.is_blind:
            return as_json(_own_part(study))
        with study.reading() as records:
            return as_json(_screen(records, files))

    @routes.post("/api/team/share")
    def give_share(wanted: WantedShare) -> Response:
        def work() -> None:
            made = study.give_share(out=scratch, **wanted.model_dump())
            files[made["decision"]] = made["file"]

        jobs.start("share", work)
        return as_json({})

    @routes.get("/shares/{decision}")
    def share_file(decision: int) -> Response:
        if decision not in files:
            raise InputError("That file is no longer there. Make the share again.")
        return FileResponse(files[decision], filename=files[decision].name)

    @routes.get("/answers")
    def answers_file() -> Response:
        file = study.save_answers(scratch)
        return FileResponse(file, headers={"cache-control": "no-store"}, filename=file.name)

    @routes.post("/api/team/answers")
    async def take_answers(request: Request, name: str) -> Response:
        file = await received(request, scratch)

        def work() -> dict[str, Any]:
            try:
                return {"decisions": study.take_answers(file, name)["decisions"]}
            finally:
                file.unlink()

        try:
            jobs.start("answers", work)
        except InputError:
            file.unlink()
            raise
        return as_json({})

    @routes.post("/api/team/blind")
    def review_blind(who: Text) -> Response:
        study.require_whole_study("A blind review is begun")
        if not who.strip():
            raise InputError("Give the second observer's name.")
        jobs.start("blind", lambda: {"who": who.strip(), "address": blind_address(who.strip())})
        return as_json({})

    @routes.post("/api/team/accept")
    def accept() -> Response:
        return as_json({"encounters": study.accept_blind_answers()})

    return routes


def _own_part(study: Study) -> Card:
    with study.reviewing(wait=False) as review:
        share, own = review.records.share, review.records.log.standing()
        return {
            "study": share.study if share else study.folder.resolve().name,
            "decisions": sum(one.who == study.who for one in own),
            "waiting": len(review.records.groups),
        }


def _screen(records: Records, files: dict[int, Path]) -> Card:
    found, log = Agreement(records), records.log
    settled = {one.settlement.id for one in found.differences if one.settlement}
    given = [one for one in log.standing() if one.action == "share"]
    return {
        "pairs": table_of(found).query("encounters > 0").to_dict("records"),
        "open": len(found.open),
        "differences": [_difference(records, found, one) for one in found.open[:_DIFFERENCES]],
        "settled": lines_of(
            records, map(log.numbered.__getitem__, sorted(settled)[::-1][:_SETTLED])
        ),
        "onlyBlind": len(found.only_blind()),
        "blind": [one.who for one in found.observers if one.is_blind],
        "shares": [_share(records, found, one, files.get(one.id)) for one in given[::-1]],
        "sessions": natsorted({row.get("session", "") for row in records.photos.values()} - {""}),
    }


def _share(records: Records, found: Agreement, given: Decision, file: Path | None) -> Card:
    to, is_blind, lent = (given.details[key] for key in ("to", "is_blind", "lent"))
    # A colleague may sign an ordinary share with another name, and others may decide its photos.
    done = found.decided_by(Observer(to, True)) if is_blind else set(lent) - records.groups.keys()
    about = {"decision": given.id, "time": given.time, "to": to, "isBlind": is_blind}
    stored = file and {"name": file.name, "bytes": file.stat().st_size}
    return about | {"photos": len(lent), "decided": len(set(lent) & set(done)), "file": stored}


def _difference(records: Records, found: Agreement, one: Difference) -> Card:
    def side(opinion: Opinion) -> Card:
        words, holds = opinion_in_words(records, found, opinion, one.photos[0])
        return {
            "who": found.name_of(opinion.observer),
            "decision": opinion.decision.id,
            "verdict": words,
            "holds": holds,
            "photos": cards_of(records, _examples(records, found, opinion, one.photos)),
        }

    return {"photos": cards_of(records, one.photos), "sides": list(map(side, one.opinions))}


def _examples(records: Records, found: Agreement, opinion: Opinion, own: list[int]) -> list[int]:
    """Other photos of the animal that the observer meant. The one that they were shown is first."""
    if opinion.verdict == UNUSABLE:
        return []
    known = found.in_catalogue(opinion, own[0])
    named = sorted(records.catalogue.now(known).photos) if known else []
    named.sort(key=lambda photo: records.flank_of(photo) != records.flank_of(own[0]))
    photos = opinion.decision.details.get("other"), *named, *found.kin(opinion.observer, own[0])
    return [n for n in dict.fromkeys(photos) if n in records.photos and n not in own][:_PHOTOS]
