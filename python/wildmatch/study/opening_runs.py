"""The study that `wildmatch open` shows, which is made from a run if need be."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from wildmatch.catalogue.decisions import DECISIONS
from wildmatch.data.photos import Photos
from wildmatch.data.study.database import is_study
from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.models.dinov2 import NAME as DINOV2
from wildmatch.openset.evaluation import evaluate
from wildmatch.openset.result import matches_of
from wildmatch.runs.folders import read_photos, read_run
from wildmatch.runs.ledger import ANSWERS
from wildmatch.storage import content_hash, locked
from wildmatch.study.adding import enter
from wildmatch.study.batch import Batch
from wildmatch.study.of_runs import STUDY, has_names, record_answers, reviewed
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
    files = (path / name for name in ("run.json", ANSWERS, DECISIONS))
    mark = [content_hash(file) for file in files if file.exists()]
    if is_study(study.folder) and study._setting("run") == mark:
        return study
    log.info(f"Your decisions on this run are kept in {study.folder}, which is a study.")
    with locked(study.folder):
        study._create()
        with study._database.backed_up("add"):
            _enter_run(study, path, record)
        with study._writing():
            study._database.set("options", study._take_options(_options(record)))
        study.match()
        with study._writing():
            study._database.set("run", mark)
    return study


def _enter_run(study: Study, run: Path, record: dict[str, Any]) -> None:
    how = Preparation(by="encounter" if record["settings"].get("by") == "encounter" else "photo")

    def enter_side(photos: Photos, rejected: Any = None) -> None:
        photos = replace(photos, table=photos.table.drop(columns="split", errors="ignore"))
        if len(photos):
            with study._reading() as records:
                how.fill(batch := Batch.of(photos), records, photos, {}, rejected)
            enter(study, batch)

    enter_side(gallery := read_photos(run, record, "gallery"))
    if record["command"] == "check" or record["settings"].get("leave_one_out"):
        return
    if has_names(result := evaluate(run), run):
        enter_side(*reviewed(result, run, [], gallery)[:2])
        record_answers(study, result)
    else:
        queries = matches_of(result)._photos["query"]
        enter_side(replace(queries, table=queries.table.assign(identity="")), [])


def _options(record: dict[str, Any]) -> dict[str, Any]:
    used = record["settings"]
    options = {name: used[name] for name in _AS_IT_WAS if used.get(name) is not None}
    options["mask"] = "auto" if used["foreground"] == DINOV2 else used["foreground"]
    if used.get("backbone") in ("vlad", DINOV2):
        options["backbone"] = used["backbone"]
    if "tuned" in record["roots"]:
        options["tuned"] = record["roots"]["tuned"]
    return options
