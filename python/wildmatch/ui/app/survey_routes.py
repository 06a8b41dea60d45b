"""The Overview's density, and its survey report."""

import threading
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from fastapi.responses import FileResponse, Response
from pydantic import BaseModel

from wildmatch.errors import InputError
from wildmatch.io.loading import load
from wildmatch.population.estimates import in_words
from wildmatch.study.estimate_survey import estimate
from wildmatch.study.study import Study
from wildmatch.ui.app.jobs import taking_notes
from wildmatch.ui.app.replies import as_json
from wildmatch.ui.app.wording import in_app_words
from wildmatch.ui.report.survey_report import write_survey_report


class Survey(BaseModel, frozen=True):
    occasion: str
    session: str = ""
    species: str = ""


def survey_routes(study: Study, scratch: Path) -> APIRouter:
    router, fitting, reports = APIRouter(), threading.Lock(), dict[str, Path]()

    @lru_cache(4)
    def fitted(wanted: Survey, *_state: Any) -> dict[str, Any]:
        where = wanted.model_dump(exclude={"occasion"}, exclude_defaults=True)
        with fitting, taking_notes(study.folder) as notes:
            sessions = estimate(load(study, where=where), occasion=wanted.occasion)["sessions"]
        shown = [
            {"name": one["session"], "lines": list(map(in_app_words, in_words(one)))}
            for one in sessions
        ]
        return {"sessions": shown, "notes": notes}

    @router.post("/api/density")
    def density(wanted: Survey) -> Response:
        with study.reading() as records:
            decisions = len(records.log)
        return as_json(fitted(wanted, decisions, study.setting("matching")))

    @router.post("/api/report")
    def write_report(wanted: Survey) -> Response:
        name = f"{datetime.now():%Y-%m-%d-%H%M%S-%f}"[:-3] + "-survey.html"
        with fitting, taking_notes(study.folder) as notes:
            path = write_survey_report(study, scratch / name, **wanted.model_dump())
        reports[name] = path
        return as_json({"name": name, "notes": notes})

    @router.get("/reports/{name}")
    def report(name: str) -> FileResponse:
        if name not in reports or not reports[name].is_file():
            raise InputError("That report is no longer there. Write it again.")
        return FileResponse(reports[name], filename=name)

    return router
