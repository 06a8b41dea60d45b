"""What the page may ask of a study."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, Depends, FastAPI, Request
from fastapi.responses import FileResponse, Response

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED
from wildmatch.study import name_lookup
from wildmatch.study.disagreements import disagreements_in
from wildmatch.study.study import Study
from wildmatch.ui.app import catalogue_screens, plots, review_screens
from wildmatch.ui.app.deciding import Decider, Wanted
from wildmatch.ui.app.disk import disk_routes, typed_folder
from wildmatch.ui.app.downloads import Downloads, Export
from wildmatch.ui.app.jobs import Jobs
from wildmatch.ui.app.learning import learn_apart
from wildmatch.ui.app.replies import Text, as_json, as_svg, new_app
from wildmatch.ui.app.scored_marks import Marks
from wildmatch.ui.app.served_pictures import Pictures, Size
from wildmatch.ui.app.survey_routes import survey_routes
from wildmatch.ui.app.team import team_routes
from wildmatch.ui.app.upkeep_routes import upkeep_routes

_FOR_GOOD = {"cache-control": "private, max-age=31536000, immutable"}


def routes_for(
    study: Study, scratch: Path, blind_address: Callable[[str], str], learns: bool
) -> FastAPI:
    """If it `learns`, it does so whenever that is due, without being asked."""
    app, pictures, updating = new_app(study.folder), Pictures(study, scratch), threading.Lock()
    decider, scored, downloads = Decider(study), Marks(study, pictures), Downloads(study, scratch)
    jobs, exports, learning = (Jobs(study.folder) for _ in range(3))  # None waits for another.
    weighed = ""  # The matching for which it was last seen whether learning is due.
    app.include_router(disk_routes)
    app.include_router(upkeep_routes(study, jobs))
    app.include_router(team_routes(study, jobs, scratch, blind_address))
    # These read the study's own catalogue, which a blind observer must not see.
    if_whole = [Depends(lambda: study.require_whole_study("Results are made"))]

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

    def learn_if_due() -> None:
        """After each matching. What was cancelled or has failed is not started again."""
        nonlocal weighed
        last, matching = learning.state, study.setting("matching", "")
        if learns and matching != weighed and not (last and not last["result"]):
            weighed = matching
            if study.should_learn:
                with suppress(InputError):  # Another request has just started it.
                    learning.start("learn", partial(learn_apart, study))

    @app.get("/api/status")
    def status() -> Response:
        learn_if_due()
        with study.reviewing(wait=False) as review:
            about: dict[str, Any] = {
                "study": study.folder.resolve().name,
                "who": study.who,
                "isShare": bool(study.share),
                "isBlind": study.is_blind,
                "job": jobs.state,
                "export": exports.state,
                "learning": learning.state,
                "isEmpty": not review.records.rows.cells,
            }
            findings = catalogue_screens.open_findings(study, review.catalogue)
            doubts = len(findings) + len(disagreements_in(review.records))
            about["version"] = f"{len(review.records.log)} {study.setting('matching')}"
            return as_json(about | {"waiting": review.left, "doubts": doubts})

    @app.post("/api/who")
    def sign_as(who: Text) -> Response:
        study.sign_as(who)
        return status()

    @app.get("/api/names")
    def names() -> Response:
        with study.reading() as records:
            named = name_lookup.full_names(records.catalogue)
            known = [
                {"name": name, "aliases": [one.name, *one.aliases]} for one, name in named.items()
            ]
        return as_json({"known": known, "nameless": sorted(UNLABELLED)})

    @app.get("/api/question")
    def question(photo: int | None = None, other: int | None = None) -> Response:
        return as_json(next_question(photo, other))

    @app.get("/api/upcoming")
    def upcoming() -> Response:
        """Works the latest decisions in, and says which pictures will be needed next."""
        with updating, study.reviewing() as review:
            return as_json(review_screens.upcoming(review))

    @app.post("/api/decisions/{action}")
    def decide(action: str, wanted: Wanted, answering: bool = False) -> Response:
        reply = decider.decide(action, wanted, answering)
        return as_json(reply | {"next": next_question()} if answering else reply)

    @app.get("/api/individuals")
    def individuals() -> Response:
        with study.reading() as records:
            return as_json(catalogue_screens.everyone(records))

    @app.get("/api/individuals/{number}")
    def individual(number: int) -> Response:
        with study.reviewing(wait=False) as review:
            return as_json(catalogue_screens.individual(review, number))

    @app.get("/api/checks")
    def checks() -> Response:
        return as_json(catalogue_screens.checks(study))

    @app.get("/api/history")
    def history(before: int | None = None) -> Response:
        with study.reading() as records:
            return as_json(catalogue_screens.history(records, before))

    @app.get("/api/overview")
    def overview() -> Response:
        return as_json(catalogue_screens.overview(study))

    @app.get("/plots/discovery")
    def discovery() -> Response:
        with study.reading() as records:
            curve = catalogue_screens.discovery(records)
        return as_svg(plots.discovery_curve(curve))

    @app.get("/plots/when/{number}")
    def when(number: int) -> Response:
        with study.reading() as records:
            visits = catalogue_screens.days_at_stations(records, number)
        return as_svg(plots.timeline(visits))

    @app.get("/plots/where/{number}")
    def where(number: int) -> Response:
        with study.reading() as records:
            found = records.positions, catalogue_screens.encounters_at_places(records, number)
        return as_svg(plots.station_map(*found))

    @app.get("/api/missing")
    def missing() -> Response:
        return as_json(catalogue_screens.missing(study))

    @app.post("/api/find")
    def find_photos(folder: Text) -> Response:
        return as_json({"found": study.find_photos(typed_folder(folder))})

    @app.post("/api/cancel/{kind}/{number}")
    def cancel(kind: Literal["job", "export", "learning"], number: int) -> Response:
        {"job": jobs, "export": exports, "learning": learning}[kind].cancel(number)
        return status()

    @app.post("/api/jobs/learn")
    def learn() -> Response:
        study.require_whole_study("The coat is learned")
        learning.start("learn", partial(learn_apart, study))
        return status()

    @app.post("/api/jobs/{name}")
    def start(name: Literal["match", "check"]) -> Response:
        def work() -> None:
            getattr(study, name)()
            study.updated_guesses()

        jobs.start(name, work)
        return status()

    @app.post("/api/exports", dependencies=if_whole)
    def export(wanted: Export) -> Response:
        exports.start("export", lambda: downloads.write(wanted))
        return status()

    @app.get("/exports/{name}")
    def exported(name: str) -> Response:
        return FileResponse(downloads.file(name), filename=name)

    @app.get("/pictures/{photo}/{size}")
    def picture(photo: int, size: Size) -> Response:
        return Response(pictures.jpeg(photo, size), 200, _FOR_GOOD, "image/jpeg")

    @app.get("/api/frames/{photo}")
    def frame(photo: int) -> Response:
        return as_json(pictures.frame_of(photo))

    @app.get("/api/marks/{photo}/{other}")
    def marks(photo: int, other: int, size: Size = "large") -> Response:
        return as_json(scored.between(photo, other, size))

    @app.get("/api/turn/{photo}/{other}")
    def turn(photo: int, other: int) -> Response:
        return as_json(scored.turn(photo, other))

    @app.post("/api/dropped")
    async def drop(request: Request, name: str) -> Response:
        return as_json({"photo": await pictures.receive(request.stream(), name)})

    @app.post("/api/dropped/{photo}")
    def who_is(photo: int, box: Annotated[list[float] | None, Body(embed=True)] = None) -> Response:
        shown = pictures.boxed(photo, box) if box else photo
        return as_json(review_screens.who_is(study, pictures, shown))

    app.include_router(survey_routes(study, scratch), dependencies=if_whole)
    return app
