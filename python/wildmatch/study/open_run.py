"""The study that `wildmatch open` shows, which is made from a share or a run if need be."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from wildmatch.errors import InputError
from wildmatch.io.photos import Photos, is_own
from wildmatch.messages import log
from wildmatch.models.dinov2 import NAME as DINOV2
from wildmatch.models.registry import MATCHERS
from wildmatch.openset.identify_result import evaluate, matches_of
from wildmatch.options import OWN, Plan
from wildmatch.runs.folders import ANSWERS, read_photos, read_run
from wildmatch.storage import content_hash, locked
from wildmatch.study.from_runs import STUDY, has_names, record_answers, reviewed
from wildmatch.study.intake.batch import Batch
from wildmatch.study.intake.enter_batch import enter
from wildmatch.study.intake.read_batch import BatchReader
from wildmatch.study.matching import REMEMBERED
from wildmatch.study.review_files import DECISIONS
from wildmatch.study.share_files import is_packed, unpack_share
from wildmatch.study.store.database import is_study
from wildmatch.study.study import Study


def study_of(path: Path, who: str | None = None, blind: bool = False) -> Study:
    """A share is unpacked beside its file. A run's study is made in the run's folder."""
    if is_packed(path) or (path.is_file() and path.suffix.lower() == ".zip"):  # It may be cut off.
        path = unpack_share(path, path.parent)
        log.info(f"Your answers are kept in {path}. When you are done, save them under Team.")
    if not is_study(path):
        with closing(_study_of_run(path, who)) as made:
            path = made.folder
    study = Study(path, who, blind=blind)
    if study.is_blind:
        log.info(f"This is {study.who}'s blind review, which shows nobody else's decisions.")
    elif who:
        study.sign_as(who)
    return study


def _study_of_run(path: Path, who: str | None) -> Study:
    if not (path / "run.json").is_file():
        raise InputError(f"{path} is neither a study nor a run. Make one with `wildmatch add`.")
    record, study = read_run(path), Study(path / STUDY, who)
    if record.get("command") not in ("match", "identify", "ensemble", "check"):
        raise InputError(f"{path} has no names to review. Open {path / 'report.html'} instead.")
    files = (path / name for name in ("run.json", ANSWERS, DECISIONS))
    mark = [content_hash(file) for file in files if file.exists()]
    if is_study(study.folder) and study.setting("run") == mark:
        return study
    log.info(f"Your decisions on this run are kept in {study.folder}, which is a study.")
    with locked(study.folder):
        study.create()
        with study.database.backed_up("add"):
            _enter_run(study, path, record)
            if positions := record.get("positions"):
                study.set_stations(pd.DataFrame(positions, columns=["station", "x", "y"]))
        with study.writing():
            study.database.set("options", study.take_options(_options(record)))
        study.match()
        with study.writing():
            study.database.set("run", mark)
    return study


def _enter_run(study: Study, run: Path, record: dict[str, Any]) -> None:
    how = BatchReader(by="encounter" if record["settings"].get("by") == "encounter" else "photo")

    def enter_side(photos: Photos, rejected: Any = None) -> None:
        photos = replace(photos, table=photos.table.drop(columns="split", errors="ignore"))
        if len(photos):
            with study.reading() as records:
                how.fill(batch := Batch.of(photos), records, photos, {}, rejected)
            enter(study, batch)

    enter_side(gallery := read_photos(run, record, "gallery"))
    if record["command"] == "check" or record["settings"].get("leave_one_out"):
        return
    if has_names(result := evaluate(run), run):
        enter_side(*reviewed(result, run, [], gallery)[:2])
        record_answers(study, result)
    else:
        queries = matches_of(result).photos["query"]
        enter_side(replace(queries, table=queries.table.assign(identity="")), [])


def _options(record: dict[str, Any]) -> dict[str, Any]:
    """The run's plan. If a study cannot have one of its models, it gets the other options."""
    plan = Plan.from_json(record["plan"]) if "plan" in record else None
    asked = plan.asked() if plan else _asked_in_first_format(record)
    kept = {name: asked[name] for name in REMEMBERED if asked.get(name) is not None}
    kept["tuned"] = [one for one in kept.get("tuned", []) if Path(one).is_dir()]
    if not record.get("positions"):
        kept.pop("max_speed", None)
    lacking = [n for n in ("backbone", "matcher") if kept.get(n) == OWN or is_own(kept.get(n))]
    kept = {name: value for name, value in kept.items() if name not in lacking}
    return kept | {"plan": plan} if plan and not lacking else kept


def _asked_in_first_format(record: dict[str, Any]) -> dict[str, Any]:
    """Such a run has no plan, and its settings say only what each `auto` became."""
    used = record["settings"]
    asked = used | {"mask": "auto" if used["foreground"] == DINOV2 else used["foreground"]}
    if used["preset"] == "accurate" and not used.get("matcher"):
        asked["preset"] = "auto"  # By its name, the preset would bring in LightGlue.
    if used["backbone"] in ("embeddings", "tuned"):
        del asked["backbone"]
    if used.get("matcher") not in MATCHERS:
        asked["matcher"] = None
    asked["tuned"] = used.get("tuned") or list(filter(None, [record["roots"].get("tuned")]))
    return asked
