"""What the page may ask of a study."""

import json
import threading
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Request
from fastapi.responses import FileResponse, Response
from pydantic import ValidationError

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED
from wildmatch.study import name_lookup
from wildmatch.study.disagreements import disagreements_in
from wildmatch.study.study import Study
from wildmatch.ui.app import catalogue_screens, plots, review_screens
from wildmatch.ui.app.deciding import Decider, Stale, Unconfirmed, Wanted
from wildmatch.ui.app.jobs import Export, Exports, Jobs
from wildmatch.ui.app.scored_marks import Marks
from wildmatch.ui.app.served_pictures import Pictures, Size
from wildmatch.ui.app.survey_routes import survey_routes

_Text = Annotated[str, Body(embed=True)]
_STATUSES = {Stale: 409, Unconfirmed: 428, InputError: 400, ValidationError: 400, OSError: 400}
_ONLY_STYLES = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_FOR_GOOD = {"cache-control": "private, max-age=31536000, immutable"}


def _json(content: Any, status: int = 200) -> Response:
    """FastAPI's own encoder is slow on thousands of rows, and refuses some files' names."""
    return Response(json.dumps(content), status, {"cache-control": "no-store"}, "application/json")


def _refusal(status: int, _: Request, error: Exception) -> Response:
    return _json({"detail": str(error)}, status)


def _svg(content: bytes) -> Response:
    headers = {"cache-control": "no-store", "content-security-policy": _ONLY_STYLES}
    return Response(content, 200, headers, "image/svg+xml")


def routes_for(study: Study, scratch: Path) -> FastAPI:
    app, pictures, jobs = FastAPI(openapi_url=None), Pictures(study, scratch), Jobs()
    exports, updating = Exports(study), threading.Lock()
    decider, scored = Decider(study), Marks(study, pictures)
    for kind, code in _STATUSES.items():
        app.add_exception_handler(kind, partial(_refusal, code))

    def next_question(photo: int | None = None, other: int | None = None) -> dict[str, Any]:
        """Only guesses that know of every decision can say that none is left, or unmatched."""
        with study.reviewing(wait=False) as review:
            asked = review_screens.question(review, photo, other)
        if asked["photos"] and asked["isMatched"]:
            return asked
        with updating, study.reviewing() as review:
            return review_screens.question(review, photo, other)

    with suppress(OSError):  # The study may be read-only.
        study.keep_pictures()
    with study.reviewing() as review, suppress(InputError):
        for first in chain(*review_screens.upcoming(review)[:1]):  # The first screen needs them.
            pictures.jpeg(first["id"], "large")

    @app.get("/api/status")
    def status() -> Response:
        with study.reviewing(wait=False) as review:
            about: dict[str, Any] = {
                "study": study.folder.resolve().name,
                "who": study.who,
                "job": jobs.state,
            }
            findings = catalogue_screens.open_findings(study, review.catalogue)
            doubts = len(findings) + len(disagreements_in(review.records))
            about["version"] = f"{len(review.records.log)} {study.setting('matching')}"
            return _json(about | {"waiting": review.waiting, "doubts": doubts})

    @app.post("/api/who")
    def sign_as(who: _Text) -> Response:
        study.sign_as(who)
        return status()

    @app.get("/api/names")
    def names() -> Response:
        with study.reading() as records:
            named = name_lookup.full_names(records.catalogue)
            known = [
                {"name": name, "aliases": [one.name, *one.aliases]} for one, name in named.items()
            ]
        return _json({"known": known, "nameless": sorted(UNLABELLED)})

    @app.get("/api/question")
    def question(photo: int | None = None, other: int | None = None) -> Response:
        return _json(next_question(photo, other))

    @app.get("/api/upcoming")
    def upcoming() -> Response:
        """Works the latest decisions in, and says which pictures will be needed next."""
        with updating, study.reviewing() as review:
            return _json(review_screens.upcoming(review))

    @app.post("/api/decisions/{action}")
    def decide(action: str, wanted: Wanted, answering: bool = False) -> Response:
        reply = decider.decide(action, wanted, answering)
        return _json(reply | {"next": next_question()} if answering else reply)

    @app.get("/api/individuals")
    def individuals() -> Response:
        with study.reading() as records:
            return _json(catalogue_screens.everyone(records))

    @app.get("/api/individuals/{number}")
    def individual(number: int) -> Response:
        with study.reviewing(wait=False) as review:
            return _json(catalogue_screens.individual(review, number))

    @app.get("/api/checks")
    def checks() -> Response:
        return _json(catalogue_screens.checks(study))

    @app.get("/api/history")
    def history(before: int | None = None) -> Response:
        with study.reading() as records:
            return _json(catalogue_screens.history(records, before))

    @app.get("/api/overview")
    def overview() -> Response:
        return _json(catalogue_screens.overview(study))

    @app.get("/plots/discovery")
    def discovery() -> Response:
        with study.reading() as records:
            curve = catalogue_screens.discovery(records)
        return _svg(plots.discovery_curve(curve))

    @app.get("/plots/when/{number}")
    def when(number: int) -> Response:
        with study.reading() as records:
            visits = catalogue_screens.days_at_stations(records, number)
        return _svg(plots.timeline(visits))

    @app.get("/plots/where/{number}")
    def where(number: int) -> Response:
        with study.reading() as records:
            found = records.positions, catalogue_screens.encounters_at_places(records, number)
        return _svg(plots.station_map(*found))

    @app.get("/api/missing")
    def missing() -> Response:
        return _json(catalogue_screens.missing(study))

    @app.post("/api/find")
    def find_photos(folder: _Text) -> Response:
        place = Path(folder.strip().strip('"'))
        with suppress(RuntimeError):  # `~photos` is no user's home, and may be a folder.
            place = place.expanduser()
        if not place.is_dir():
            raise InputError(f"There is no folder {place}. Give its whole path.")
        return _json({"found": study.find_photos(place)})

    @app.post("/api/jobs/{name}")
    def start(name: Literal["match", "check", "learn"]) -> Response:
        def work() -> None:
            getattr(study, name)()
            study.updated_guesses()

        jobs.start(name, work)
        return status()

    @app.post("/api/exports")
    def export(wanted: Export) -> Response:
        return _json(exports.write(wanted))

    @app.get("/exports/{number}/{name}")
    def exported(number: int, name: str) -> Response:
        return FileResponse(exports.file(number), filename=name)

    @app.get("/pictures/{photo}/{size}")
    def picture(photo: int, size: Size) -> Response:
        return Response(pictures.jpeg(photo, size), 200, _FOR_GOOD, "image/jpeg")

    @app.get("/api/frames/{photo}")
    def frame(photo: int) -> Response:
        return _json(pictures.frame_of(photo))

    @app.get("/api/marks/{photo}/{other}")
    def marks(photo: int, other: int, size: Size = "large") -> Response:
        return _json(scored.between(photo, other, size))

    @app.get("/api/turn/{photo}/{other}")
    def turn(photo: int, other: int) -> Response:
        return _json(scored.turn(photo, other))

    @app.post("/api/dropped")
    async def drop(request: Request, name: str) -> Response:
        return _json({"photo": await pictures.receive(request.stream(), name)})

    @app.post("/api/dropped/{photo}")
    def who_is(photo: int, box: Annotated[list[float] | None, Body(embed=True)] = None) -> Response:
        shown = pictures.boxed(photo, box) if box else photo
        return _json(review_screens.who_is(study, pictures, shown))

    app.include_router(survey_routes(study))
    return app
