"""A study that is made from a run, so that the app can show the run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.catalogue.answers import STUDY, answers_of
from wildmatch.catalogue.decisions import DECISIONS, REJECT
from wildmatch.catalogue.roll import Roll, put
from wildmatch.data.copied_tables import rejections_of
from wildmatch.data.photos import Photos
from wildmatch.data.study.database import is_study
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.models.dinov2 import NAME as DINOV2
from wildmatch.openset.evaluation import evaluate
from wildmatch.openset.result import IdentifyResult, matches_of
from wildmatch.runs.folders import read_photos, read_run
from wildmatch.storage import content_hash, locked
from wildmatch.study.preparing import Preparation
from wildmatch.study.study import Study

_AS_IT_WAS = "k", "preset", "prompt", "enhance", "rotations", "upright", "seed"


def study_of(path: Path, who: str | None = None) -> Study:
    """The study itself; or the run's, which is made in the run's folder when it is first needed."""
    if is_study(path):
        return Study(path, who)
    if not (path / "run.json").is_file():
        raise InputError(f"{path} is neither a study nor a run. Make one with `wildmatch add`.")
    record, study = read_run(path), Study(path / STUDY, who)
    if record.get("command") not in ("match", "identify", "ensemble", "check"):
        raise InputError(f"{path} has no names to review. Open {path / 'report.html'} instead.")
    mark = content_hash(path / "run.json")
    if is_study(study.folder) and study._setting("run") == mark:
        return study
    log.info(f"Your decisions on this run are kept in {study.folder}, which is a study.")
    by = "encounter" if record["settings"].get("by") == "encounter" else "photo"
    how = Preparation("none", "individuals", None, "30min", by)
    with locked(study.folder):
        for photos, rejected in _sides(path, record):
            table = photos.table.drop(columns="split", errors="ignore")
            if len(table):
                study._enter_photos(replace(photos, table=table), "", how, rejected)
        with study._writing():
            study._database.set("options", study._take_options(_options(record)))
        study.match()
        with study._writing():
            study._database.set("run", mark)
    return study


def _sides(run: Path, record: dict[str, Any]) -> list[tuple[Photos, list[list[str]]]]:
    """The gallery and the queries, with their rejections. A query has its guess or decision."""
    gallery = read_photos(run, record, "gallery")
    sides = [(gallery, rejections_of(gallery))]
    if record["command"] == "check" or record["settings"].get("leave_one_out"):
        return sides
    result = evaluate(run)
    queries, rejected = matches_of(result)._photos["query"], []
    table = queries.table.assign(identity="", confirmed="no")
    if isinstance(result, IdentifyResult) or (run / DECISIONS).exists():
        answers, verbs = answers_of(result, run, [], Roll(gallery.table), enrolling=False)
        put(table, table.index, answers)
        verbs = verbs.set_axis(table.index)
        rejected = table[verbs == REJECT][["path", "identity"]].to_numpy().tolist()
        table["identity"] = table["identity"].mask(verbs == REJECT, "")
        table["confirmed"] = pd.Series("yes", table.index, object).mask(verbs == "", "no")
    return [*sides, (replace(queries, table=table), rejected)]


def _options(record: dict[str, Any]) -> dict[str, Any]:
    used = record["settings"]
    options = {name: used[name] for name in _AS_IT_WAS if used.get(name) is not None}
    options["mask"] = "auto" if used["foreground"] == DINOV2 else used["foreground"]
    if used.get("backbone") in ("vlad", DINOV2):
        options["backbone"] = used["backbone"]
    if "tuned" in record["roots"]:
        options["tuned"] = record["roots"]["tuned"]
    return options
