"""The reports of `detect`, `mask`, `audit`, `cfr` and `sweep`, and the tables that they print."""

import json
from pathlib import Path

import numpy as np

from wildmatch.evaluation.audit_photos import FLAGS
from wildmatch.evaluation.counterfactuals import reading_of
from wildmatch.io.images import Animal
from wildmatch.io.paths import Locator, is_clip
from wildmatch.io.photos import animals, column
from wildmatch.io.tables import read_table
from wildmatch.messages import counted
from wildmatch.runs.folders import read_photos
from wildmatch.ui.report.content import Content, Record, photo
from wildmatch.ui.report.withholding import PicturesWithoutPeople

_PER_SHEET = 120
_MASK_COUNTS = {
    "rows": "Rows in the table",
    "masked": "With a mask",
    "nothing_found": "With no animal found, and so no mask",
    "unreadable": "That cannot be read",
    "frames_left_out": "Frames left out",
}
_CFR_ROWS = {
    "chance": "By chance",
    "full": "Full photo",
    "foreground": "Animal alone",
    "background": "Background alone",
    "silhouette": "Silhouette alone",
    "cfr": "CFR",
    "ssi_outline_is_shortcut": "SSI, if the outline is a shortcut",
    "ssi_outline_is_biometric": "SSI, if the outline is the biometric",
}

_COUNTS = {
    "files": "Photos and clips",
    "animals": "Animals found",
    "empty": "Files with no animal",
    "people": "People, left out",
    "vehicles": "Vehicles, left out",
    "skipped": "Files that could not be judged",
}


def mask_table(record: Record) -> list[list[str]]:
    counts = record["counts"]
    rows = [[label, f"{counts[key]:,}"] for key, label in _MASK_COUNTS.items() if counts[key]]
    boxes = [[f"Boxes left out: {why}", f"{n:,}"] for why, n in counts["boxes_left_out"].items()]
    return [["", "Count"], *rows, *boxes]


def mask_content(folder: Path, record: Record, pictures: PicturesWithoutPeople) -> Content:
    has_mask = (column(read_photos(folder, record, "query"), "mask") != "").to_numpy()
    sets = {
        "With a mask": (has_mask, "The yellow line should follow the animal."),
        "With no mask": (~has_mask, "These are matched by their box, or by an estimate."),
    }
    paragraph = "Where the animal is in each photo. Only what lies inside a mask is compared."
    sheets = _sheets(folder, record, pictures, sets)
    return Content("Where are the animals?", [paragraph], mask_table(record), sheets=sheets)


def audit_table(record: Record) -> list[list[str]]:
    has_run = "queries" in record["flags"]["any"]
    rows = [["Flag", "Photos", *["Labelled queries", "Right"] * has_run]]
    for flag, found in record["flags"].items():
        rows.append(
            [{"any": "any flag", "none": "no flag"}.get(flag, flag), f"{found['photos']:,}"]
        )
        if has_run:
            rows[-1] += [
                f"{found['queries']:,}",
                f"{found['top1']:.1%}" if found["queries"] else "",
            ]
    return rows


def audit_content(folder: Path, record: Record, pictures: PicturesWithoutPeople) -> Content:
    flags = read_table(folder / "audit.csv", ["path"])["flags"]
    sets = {flag: (flags.str.contains(flag).to_numpy(), note) for flag, note in FLAGS.items()}
    paragraph = (
        "Photos that may be at fault, by the kind of fault. Nothing has been removed, and a "
        "flagged photo may still be useful. audit.csv, which is beside this page, lists them all."
    )
    sheets = _sheets(folder, record, pictures, sets)
    return Content("Which photos need a look?", [paragraph], audit_table(record), sheets=sheets)


def cfr_table(found: Record) -> list[list[str]]:
    rows = [["", "Share", "95% interval"]]
    for key, label in _CFR_ROWS.items():
        if found[key] is None:
            rows.append([label, "undefined", ""])
        else:
            rows.append(
                [label, f"{found[key]:.1%}", "{:.1%} to {:.1%}".format(*found["intervals"][key])]
            )
    return rows


def cfr_paragraphs(found: Record) -> list[str]:
    among = "of other encounters" if found["other_encounters"] else "its own encounter's included"
    return [
        f"Each of {counted(found['queries'], 'photo')} was matched against the others, {among}. "
        f"Masks: {found['masks']}. Left out: {counted(found['no_accepted_mask'], 'photo')} with no "
        f"accepted mask, and {found['unlabelled']:,} with no label.",
        reading_of(found),
    ]


def cfr_content(folder: Path, record: Record, pictures: PicturesWithoutPeople) -> Content:
    found = json.loads((folder / "cfr.json").read_bytes())
    key = (
        "The first rows are how often the best match is the right animal. CFR is high if the "
        "animal alone is enough. SSI is high if something else gives it away too."
    )
    figures = [("views.png", "From the left: full photo, animal, background, silhouette.")]
    paragraphs = [*cfr_paragraphs(found), key]
    return Content("The animal, or the bush behind it?", paragraphs, cfr_table(found), figures)


def sweep_content(folder: Path, record: Record, pictures: PicturesWithoutPeople) -> Content:
    forms = {"top1": ".1%", "balanced_top1": ".1%", "candidate_recall": ".1%", "seconds": ".1f"}
    table = [["Preset", "k", "Top-1", "Balanced top-1", "Candidate recall", "Seconds"]] + [
        [row["preset"], row["k"], *(format(float(row[n]), form) for n, form in forms.items())]
        for row in read_table(folder / "sweep.csv", ["preset"]).to_dict("records")
    ]
    paragraph = (
        "Each photo is compared closely with the k catalogue photos that look most like it. Top-1 "
        "is how often the first suggestion is right; candidate recall, how often any of the k is."
    )
    figures = [("sweep.png", "Accuracy and time against k.")]
    return Content("How many candidates are enough?", [paragraph], table, figures)


def _sheets(
    folder: Path,
    record: Record,
    pictures: PicturesWithoutPeople,
    sets: dict[str, tuple[np.ndarray, str]],
) -> list[Record]:
    photos = read_photos(folder, record, "query")
    every, paths = animals(photos), photos.table["path"].tolist()
    return [
        sheet(title, note, np.flatnonzero(chosen), paths, every, pictures, record)
        for title, (chosen, note) in sets.items()
        if chosen.any()
    ]


def sheet(
    title: str,
    note: str,
    rows: np.ndarray,
    paths: list[str],
    every: list[Animal],
    pictures: PicturesWithoutPeople,
    record: Record,
    in_frame: bool = False,
) -> Record:
    free = rows[[every[row].file not in pictures.withheld for row in rows]]
    sample = free[np.linspace(0, len(free) - 1, min(len(free), _PER_SHEET)).astype(int)].tolist()
    note += " Those that may show people are not shown." * (len(free) < len(rows))
    chosen = {row: every[row] for row in sample}
    files = pictures.outlined(chosen, record["settings"]["threads"], in_frame)
    count = counted(len(rows), "photo")
    count += f", {len(sample)} of them here" * (len(rows) > len(sample))
    shown = [photo(files.get(row), paths[row]) for row in sample]
    return {"title": title, "kind": title, "note": f"{count}. {note}", "photos": shown}


def detect_table(record: Record) -> list[list[str]]:
    counts = record["counts"]
    shown = [key for key in _COUNTS if counts[key] or key == "animals"]
    return [["", "Count"], *([_COUNTS[key], f"{counts[key]:,}"] for key in shown)]


def detect_content(folder: Path, record: Record, pictures: PicturesWithoutPeople) -> Content:
    photos = read_photos(folder, record, "query")
    sets = [("Animals", "Each box should hold one animal.", photos.table["path"], animals(photos))]
    locator = Locator(photos.root)
    for title, name, note in (
        ("No animal", "empty.csv", "None of these should show an animal."),
        ("Not judged", "skipped.csv", "Look at these yourself."),
    ):
        paths = [path for path in read_table(folder / name, ["path"])["path"] if not is_clip(path)]
        frames = [Animal(locator.find(path) or photos.root / path) for path in paths]
        sets.append((title, note, paths, frames))
    sheets = [
        sheet(title, note, np.arange(len(paths)), list(paths), frames, pictures, record, True)
        for title, note, paths, frames in sets
        if len(paths)
    ]
    paragraph = f"The animals were found by {record['settings']['detector']}."
    return Content("Where are the animals?", [paragraph], detect_table(record), sheets=sheets)
