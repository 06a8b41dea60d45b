"""The routes that bring photos and stations in, and list them."""

from typing import Annotated

from fastapi import APIRouter, Body
from fastapi.responses import Response

from wildmatch.study.study import Study
from wildmatch.ui.app import photo_list, plots, sources, stations
from wildmatch.ui.app.jobs import Jobs
from wildmatch.ui.app.replies import as_json, as_svg


def upkeep_routes(study: Study, jobs: Jobs) -> APIRouter:
    routes = APIRouter()

    @routes.post("/api/sources/preview")
    def preview(source: sources.Source) -> Response:
        return as_json(sources.preview(study, source))

    @routes.post("/api/sources/add")
    def add(source: sources.Source) -> Response:
        jobs.start("add", lambda: sources.add(study, source))
        return as_json({})

    @routes.post("/api/photos")
    def photos(wanted: photo_list.Wanted) -> Response:
        with study.reading() as records:
            return as_json(photo_list.screen(records, wanted))

    @routes.post("/api/photos/all")
    def all_photos(wanted: photo_list.Wanted) -> Response:
        with study.reading() as records:
            return as_json(photo_list.fitting(records, wanted))

    @routes.post("/api/photos/restore")
    def restore(photos: Annotated[list[int], Body(embed=True, min_length=1)]) -> Response:
        def work() -> None:
            study.restore(photos)
            study.updated_guesses()

        jobs.start("restore", work)
        return as_json({})

    @routes.get("/api/stations")
    def station_table(session: str | None = None) -> Response:
        with study.reading() as records:
            return as_json(stations.screen(records, session))

    @routes.post("/api/stations")
    def save_stations(edited: stations.Edited) -> Response:
        return as_json(stations.save(study, edited))

    @routes.post("/api/stations/preview")
    def preview_stations(file: stations.StationFile) -> Response:
        return as_json(stations.preview(study, file))

    @routes.post("/api/stations/read")
    def read_stations(file: stations.StationFile) -> Response:
        return as_json(stations.read(study, file))

    @routes.get("/plots/survey")
    def survey_map(session: str = "") -> Response:
        with study.reading() as records:
            found = stations.positions(records, session), stations.photos_at(records, session)
        return as_svg(plots.survey_map(*found))

    return routes
