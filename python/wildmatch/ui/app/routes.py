"""What the page may ask of a study."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, Request
from fastapi.responses import FileResponse, Response
from pydantic import TypeAdapter, ValidationError, validate_call

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED
from wildmatch.study import name_lookup
from wildmatch.study.disagreements import disagreements_in
from wildmatch.study.history import in_words
from wildmatch.study.study import Study
from wildmatch.ui.app import catalogue_screens, review_screens
from wildmatch.ui.app.jobs import Export, Exports, Jobs
from wildmatch.ui.app.served_pictures import Pictures, Size, marks_between

_Text = Annotated[str, Body(embed=True)]
_PHOTOS = TypeAdapter(set[int])
_FOR_GOOD = {"cache-control": "private, max-age=31536000, immutable"}


def _json(content: Any, status: int = 200) -> Response:
    """FastAPI's own encoder is slow on thousands of rows, and refuses some files' names."""
    return Response(json.dumps(content), status, {"cache-control": "no-store"}, "application/json")


def routes_for(study: Study, scratch: Path) -> FastAPI:
    app, pictures, jobs = FastAPI(openapi_url=None), Pictures(study, scratch), Jobs()
    exports, updating = Exports(study), threading.Lock()
    decisions: list[Callable[..., int]] = [
        *(study.answer, study.name, study.new, study.unname, study.discard, study.rename),
        *(study.describe, study.merge, study.correct_box, study.set_flank),
        *(study.settle, study.dismiss, study.undo),
    ]
    deciders = {one.__name__: validate_call(one) for one in decisions}
    for kind in (InputError, ValidationError, OSError):
        app.add_exception_handler(kind, lambda _, error: _json({"detail": str(error)}, 400))

    with suppress(OSError):  # The study may be read-only.
        study.keep_pictures()
    with study.reviewing() as review, suppress(InputError):
        for first in review_screens.upcoming(review)[:2]:  # So that the first screen need not wait.
            pictures.jpeg(first["id"], "large")

    @app.get("/api/status")
    def status() -> Response:
        with study.reviewing(wait=False) as review:
            about = {"study": study.folder.resolve().name, "who": study.who, "job": jobs.state}
            findings = catalogue_screens.open_findings(study, review.catalogue)
            doubts = len(findings) + len(disagreements_in(review.records))
            return _json(about | {"waiting": review.waiting, "doubts": doubts})

    @app.post("/api/who")
    def sign_as(who: _Text) -> Response:
        study.who = who.strip() or study.who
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
        with study.reviewing(wait=False) as review:
            return _json(review_screens.question(review, photo, other))

    @app.get("/api/upcoming")
    def upcoming() -> Response:
        """Works the latest decisions in, and says which pictures will be needed next."""
        with updating, study.reviewing() as review:
            return _json(review_screens.upcoming(review))

    @app.post("/api/decisions/{action}")
    def decide(action: str, arguments: dict[str, Any], answering: bool = False) -> Response:
        """One who is `answering` a question changes no name, and gets the next question."""
        if action not in deciders:
            raise InputError(f"There is no decision {action!r}.")
        with study.writing() as records:
            photos = _PHOTOS.validate_python(arguments.get("photos")) if answering else set()
            # `answer` itself knows which named animals may be asked about.
            if action != "answer" and not photos <= records.groups.keys():
                raise InputError("That was decided in another window meanwhile, and is unchanged.")
            made = records.log.numbered[deciders[action](**arguments)]
            about = records.log.numbered[made.details["decision"]] if action == "undo" else made
            reply = {key: about.details.get(key) for key in ("photos", "other")}
            reply |= {"decision": made.id, "text": in_words(records, made)}
        if answering:
            with study.reviewing(wait=False) as review:
                reply["next"] = review_screens.question(review, None, None)
        return _json(reply)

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

    @app.get("/api/missing")
    def missing() -> Response:
        return _json(catalogue_screens.missing(study))

    @app.post("/api/find")
    def find_photos(folder: _Text) -> Response:
        place = Path(folder.strip().strip('"')).expanduser()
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
        return _json(marks_between(study, pictures, photo, other, size))

    @app.post("/api/dropped")
    async def drop(request: Request, name: str) -> Response:
        return _json({"photo": await pictures.receive(request.stream(), name)})

    @app.post("/api/dropped/{photo}")
    def who_is(photo: int, box: Annotated[list[float] | None, Body(embed=True)] = None) -> Response:
        shown = pictures.boxed(photo, box) if box else photo
        return _json(review_screens.who_is(study, pictures, shown))

    return app
