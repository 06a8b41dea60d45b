"""`wildmatch.write_report`: report.html, from what a run folder holds."""

import base64
from os import PathLike
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from wildmatch.errors import InputError
from wildmatch.io.columns import UNLABELLED
from wildmatch.io.paths import PICTURES
from wildmatch.io.tables import read_table
from wildmatch.openset.identify_result import IdentifyResult, evaluate
from wildmatch.runs.folders import adding, mark_as_finished, read_run
from wildmatch.storage import locked, write_bytes
from wildmatch.ui.report import check_report, match_report, photo_reports
from wildmatch.ui.report.content import Content, review_marks, run_key
from wildmatch.ui.report.withholding import PicturesWithoutPeople

PAGE = Path(__file__).with_name("page")
_DIAGNOSES = {
    "check": check_report.check_content,
    "detect": photo_reports.detect_content,
    "mask": photo_reports.mask_content,
    "audit": photo_reports.audit_content,
    "cfr": photo_reports.cfr_content,
    "sweep": photo_reports.sweep_content,
}
_SKIPPED_SHOWN = 200


def write_report(run: str | PathLike[str]) -> Path:
    """Write report.html into a saved run of any kind, and return its path."""
    folder = Path(run)
    read_run(folder)  # A folder that holds no run is not even locked.
    with locked(folder):
        with adding(folder, "report.html") as path:
            write_bytes(path, _page(folder).encode(errors="backslashreplace"))
        mark_as_finished(folder)
    return path


def _page(folder: Path) -> str:
    pictures = PicturesWithoutPeople(folder, record := read_run(folder))
    content = _content(folder, record, pictures)
    skipped = read_table(folder / "skipped.csv", ["path"])
    pictures.write()
    templates = Environment(loader=FileSystemLoader(PAGE), autoescape=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("report.html").render(
        content=content,
        record=record,
        skipped=skipped[:_SKIPPED_SHOWN].to_dict("records"),
        skipped_count=len(skipped),
        data={
            "queries": content.queries,
            "sheets": content.sheets,
            "folder": PICTURES,
            "known": content.known,
            "nameless": sorted(UNLABELLED),
            "run": run_key(folder),
        },
        modules={"imports": _modules()},
    )


def _modules() -> dict[str, str]:
    """A page on disk may not import files, so it holds its scripts as addresses."""
    return {
        file.relative_to(PAGE).as_posix(): "data:text/javascript;base64,"
        + base64.b64encode(file.read_bytes()).decode()
        for file in sorted(PAGE.rglob("*.js"))
    }


def _content(folder: Path, record: dict, pictures: PicturesWithoutPeople) -> Content:
    if record.get("command") not in _DIAGNOSES:
        result = evaluate(folder)
        marks = review_marks(result, folder)
        if isinstance(result, IdentifyResult):
            return match_report.identify_content(result, pictures, marks)
        return match_report.match_content(result, pictures, marks, folder)
    try:
        return _DIAGNOSES[record["command"]](folder, record, pictures)
    except InputError:
        raise
    except (FileNotFoundError, KeyError, IndexError, ValueError) as error:
        raise InputError(f"{folder} has been changed ({error}). Make the run again.") from None
