"""The report of `check`."""

import json
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from wildmatch.io.names import full_names
from wildmatch.io.tables import read_table
from wildmatch.openset.method import NEW
from wildmatch.runs.folders import read_photos
from wildmatch.study.checks import KINDS, SAME_ANIMAL, TWO_ANIMALS
from wildmatch.study.review_files import DECISIONS, MERGE, PICK, REJECT
from wildmatch.ui.report.content import Content, Record, key_of, known_names, labels_of, photo
from wildmatch.ui.report.pictures import Pictures, reopened

_SHOWN, _NAMESAKES = 200, 2


class _Doubt(NamedTuple):
    title: str
    cure: str
    verb: str  # What accepting it records,
    name: str  # with this name,
    asked: list[int]  # for these rows.
    shown: list[int]  # The first two are the pair.


def check_content(folder: Path, record: dict[str, Any], pictures: Pictures) -> Content:
    photos = read_photos(folder, record, "gallery")
    table, labels = photos.to_frame(), labels_of(photos)
    found = read_table(folder / "check.csv", ["kind"]).groupby("kind").head(_SHOWN)
    row_of = dict(zip(table["id"], table.index, strict=True))
    of_name = {n: rows.tolist() for n, rows in table.groupby(full_names(table)).indices.items()}
    doubts = [_doubt(finding, row_of, of_name) for finding in found.itertuples()]
    store, _, described = reopened(record, [photos], None)
    files = pictures.of_views(store, described, [row for one in doubts for row in one.shown])
    saved = _saved(folder / DECISIONS)

    def shown(row: int, doubt: _Doubt) -> Record:
        name, marks = table["id"][row], {}
        if row in doubt.asked:
            marks = {"id": name, "key": key_of([doubt.title, name])}
            marks["decided"] = saved.get((name, doubt.verb == MERGE), [])
        is_pair = row in doubt.shown[:2]
        return photo(files.get(row), table["path"][row], labels[row], example=is_pair, **marks)

    sheets = [
        {
            "title": doubt.title,
            "kind": _plain(kind),
            "note": f"Score {float(score):.1f}. Accept {doubt.cure}, and Reject changes nothing.",
            "verb": doubt.verb,
            "guess": doubt.name,
            "photos": [shown(row, doubt) for row in doubt.shown],
        }
        for doubt, kind, score in zip(doubts, found["kind"], found["score"], strict=True)
    ]
    paragraph = (
        "Compare the two photos in blue frames. More photos of each name follow. The likeliest "
        f"come first, up to {_SHOWN} of each kind; check.csv has all. Nothing is changed until you "
        "save your decisions, and run `wildmatch enrol` on this folder with `--decisions FILE`."
    )
    return Content(
        "Is the catalogue right?",
        [paragraph] if sheets else ["Nothing was found that looks wrong."],
        sheets=sheets,
        filters=list(map(_plain, KINDS)),
        choices={"r": "Reject", "t": "Type another name"} if sheets else {},
        known=known_names(photos),
    )


def _doubt(finding: Any, row_of: dict[str, int], of_name: dict[str, list[int]]) -> _Doubt:
    own, other = finding.identity, finding.other_identity
    pair = [row_of[finding.id], row_of[finding.other_id]]
    apart = [row_of[one] for one in json.loads(getattr(finding, "apart_ids", "") or "[]")]
    shown = [*pair, *(row for row in apart if row != pair[0])]
    for name in dict.fromkeys([own, other]):
        shown += [row for row in of_name[name] if row not in shown][:_NAMESAKES]
    if finding.kind == TWO_ANIMALS:
        short = own.rpartition("/")[2]
        name = next(one for n in count(2) if (one := f"{short}-{n}") not in of_name)
        cure = f"gives the name {name} to the {len(apart)} photos that are like the first"
        return _Doubt(f"Is {own} two animals?", cure, NEW, name, apart, shown)
    if finding.kind == SAME_ANIMAL:
        names = [own, other]
        goes = int(len(of_name[other]) < len(of_name[own]))
        title, cure = (
            f"Are {own} and {other} one animal?",
            f"merges {names[goes]} into {names[1 - goes]}",
        )
        return _Doubt(title, cure, MERGE, names[1 - goes], [pair[goes]], shown)
    title = f"Is the first photo {other}, and not {own}?"
    return _Doubt(title, f"moves it to {other}", PICK, other, pair[:1], shown)


def _saved(path: Path) -> dict[tuple[str, bool], list[str]]:
    """By a photo's id, and whether the decision merges its name."""
    if not path.exists():
        return {}
    table = read_table(path, ["query", "query_id"], "the table that report.html saves")
    rows = table.reindex(columns=["query_id", "decision", "identity"], fill_value="").to_numpy()
    return {
        (photo, merges): [verb, name]
        for photo, verb, name in rows
        for merges in (False, True)
        if verb == REJECT or (verb in (PICK, NEW, MERGE) and merges == (verb == MERGE))
    }


def _plain(kind: str) -> str:
    return kind.replace("_", " ")
