"""The Overview's density, and its survey report."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse, Response

from wildmatch.errors import InputError
from wildmatch.population.estimates import in_words
from wildmatch.study.estimate_survey import estimate
from wildmatch.study.study import Study
from wildmatch.ui.app.jobs import listening
from wildmatch.ui.report.survey_report import write_survey_report

_Occasion = Annotated[str, Body(embed=True)]


def _json(content: Any) -> Response:
    """FastAPI's own encoder refuses some files' names."""
    return Response(json.dumps(content), media_type="application/json")


def survey_routes(study: Study) -> APIRouter:
    router, fitting, reports = APIRouter(), threading.Lock(), dict[str, Path]()

    @contextmanager
    def one_at_a_time() -> Iterator[list[str]]:
        """Yields the notes and warnings."""
        notes: list[str] = []
        with fitting, listening(lambda record: notes.append(record.getMessage())):
            yield notes

    @lru_cache(4)
    def fitted(occasion: str, *_state: Any) -> dict[str, Any]:
        with one_at_a_time() as notes:
            sessions = estimate(study, occasion=occasion)["sessions"]
        shown = [{"name": one["session"], "lines": in_words(one)} for one in sessions]
        return {"sessions": shown, "notes": notes}

    @router.post("/api/density")
    def density(occasion: _Occasion) -> Response:
        with study.reading() as records:
            decisions = len(records.log)
        return _json(fitted(occasion, decisions, study.setting("matching")))

    @router.post("/api/report")
    def write_report(occasion: _Occasion) -> Response:
        name = f"{datetime.now():%Y-%m-%d-%H%M%S-%f}"[:-3] + "-survey.html"
        with one_at_a_time() as notes:
            path = write_survey_report(study, study.folder / "exports" / name, occasion=occasion)
        reports[name] = path
        return _json({"name": name, "path": str(path.absolute()), "notes": notes})

    @router.get("/reports/{name}")
    def report(name: str) -> FileResponse:
        if name not in reports or not reports[name].is_file():
            raise InputError("That report is no longer there. Write it again.")
        return FileResponse(reports[name], filename=name)

    return router
