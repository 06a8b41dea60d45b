"""Each command gives for an awkward collection what it gives for the clean one.

tests/io tries each kind of table and photo on the readers that they share.
"""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from tests.helpers import NO_WEIGHTS_FLAGS, contents_of, read_csv

NAMES = {"cat-01": "007", "cat-02": "7", "cat-03": "=SUM(A1)", "cat-04": "Zoë", "cat-05": "1E5"}
SCORED = "--k", "all", "--preset", "fast", *NO_WEIGHTS_FLAGS


@pytest.fixture(scope="module")
def collections(drawn, tmp_path_factory):
    clean, awkward = map(tmp_path_factory.mktemp, ("clean", "awkward"))
    table = read_csv(drawn / "metadata.csv").replace({"identity": NAMES}).assign(station="s")
    table = table.assign(id=table.index, date=pd.to_datetime(table["date"]) + pd.Timedelta("9h"))
    on_disk, paths = awkward / unicodedata.normalize("NFD", "Été 1"), []
    on_disk.mkdir()
    for row, path in enumerate(table["path"]):
        photo, exif = Image.open(drawn / path), Image.Exif()
        photo.save(clean / f"{row}.png", compress_level=0)
        exif[ExifTags.Base.Orientation] = 6
        paths.append(f"{row}.{['PNG', 'tif'][row % 2]}")
        photo.transpose(Image.Transpose.ROTATE_90).convert("RGBA").save(
            on_disk / paths[-1], exif=exif
        )
    for broken in (clean / "0.png", on_disk / paths[0]):
        broken.write_bytes(broken.read_bytes()[:999])
    table.assign(path=[f"{row}.png" for row in table.index]).to_csv(
        clean / "metadata.csv", index=False
    )
    table = table.assign(
        path=[f" Été 1\\{path} " for path in paths],
        split=np.where(table["split"] == "query", "Test", "train"),
        date=table["date"].dt.strftime("%d.%m.%Y %H:%M"),
    ).rename(columns={"path": "File Name", "identity": "UNIQUE_NAME", "date": "timestamp"})
    text = "Lynx survey;;\r\n\r\n" + table.to_csv(sep=";", index=False, lineterminator="\r\n")
    (awkward / "Metadata.CSV").write_text(text + ";;;\r\n", "cp1252", newline="")
    return clean, awkward


@pytest.mark.parametrize(
    ("command", "answer", "columns"),
    [
        (("prepare", "time-split", "--out", "r/s.csv"), "s.csv", "id identity split"),
        (("prepare", "encounters", "--out", "r/e.csv"), "e.csv", "id identity encounter"),
        (("match", *SCORED, "--top", 1), "matches.csv", "query_id candidate_id identity score"),
        (("sweep", *SCORED), "sweep.csv", "top1 candidate_recall"),
        (("identify", *SCORED), "identities.csv", "query_id identity status"),
        (("check", *SCORED), "skipped.csv", "id"),
        (("mine", *NO_WEIGHTS_FLAGS, "--out", "r/t.csv"), "t.csv", "anchor_id candidate_id score"),
        (
            ("export", "--to", "camtrapr", "--out", "r/c.csv"),
            "c.csv",
            "Individual DateTimeOriginal",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_the_same_answer(run, collections, command, answer, columns):
    before, answers = contents_of(collections[1]), []
    for folder in collections:
        run(*command, folder, "--force", *["--out", "r"] * ("--out" not in command))
        answers.append(read_csv(Path("r", answer))[columns.split()])
    assert len(answers[0])
    pd.testing.assert_frame_equal(*answers)
    assert contents_of(collections[1]) == before


def test_the_same_statistics(run, collections):
    assert len({run("stats", folder, "--json").out for folder in collections}) == 1
