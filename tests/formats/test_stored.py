"""Files as each format's first release wrote them. Never write them again: add a folder instead."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, read_csv
from wildmatch import ops
from wildmatch.models.tuned import read_model
from wildmatch.openset.thresholds import read_config


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("1"), tmp_path / "stored"))


def test_a_split():
    photos = wildmatch.load("split.csv")
    assert photos.root.resolve() == Path("photos").resolve()
    assert list(photos.table["split"]) == (["database"] * 3 + ["query"]) * 5


def test_runs():
    matches, answers = wildmatch.evaluate("match"), wildmatch.evaluate("identify")
    assert matches.metrics["top1"] == answers.metrics["ari"] == 1
    assert list(matches.to_frame()["candidate"]) == list(read_csv("match/matches.csv")["candidate"])
    assert list(answers.to_frame()["identity"]) == [f"cat-0{n}" for n in range(1, 6)]


def test_decisions_and_a_gallery():
    wildmatch.enrol("identify", "again.csv", decisions="decisions.csv", merge={"cat-05": "Zoë"})
    assert Path("again.csv").read_bytes() == Path("gallery.csv").read_bytes()
    assert wildmatch.enrol("identify", "next.csv", gallery="gallery.csv").empty


def test_settings():
    thresholds = read_config("config.json").for_species("lynx").thresholds
    assert (thresholds.k1, thresholds.tau, thresholds.quorum) == (3, 0.4, 0.7)


def test_a_bank():
    bank = ops.Bank.load("photos.bank")
    assert ops.score_pairs(bank, bank, [[0], [0]], "mutual").tolist() == [[3], [2]]


def test_models(drawn):
    assert read_model(Path("matcher")).card["base"] == "aliked"
    tuned = wildmatch.match(drawn, tuned="descriptor", preset="fast", **NO_WEIGHTS)
    assert tuned.record["settings"]["weights"]["learned"] > 0
    assert tuned.metrics["top1"] > 0.8
    scores = wildmatch.match(drawn, tuned="backbone", preset="global", mask="centre").scores
    assert np.isfinite(scores).all()
    assert np.ptp(scores) > 0


def test_an_index(drawn, monkeypatch, tmp_path):
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "cache"))
    index = wildmatch.Index.load(Path(__file__).with_name("index-1") / "index")
    found = index.search(wildmatch.load(drawn, where={"identity": "cat-02", "split": "query"}))
    assert list(index.gallery.table["identity"]) == ["cat-01", "cat-02"]
    assert list(found.to_frame(1)["identity"]) == ["cat-02"] * 2


def test_a_study():
    shutil.copytree(Path(__file__).with_name("study-1"), "project")
    study = wildmatch.Study("project/study")
    table = study.to_frame()
    assert list(table["identity"]) == ["Zoë", "Zoë", "Zoë", "", "", "ID-001", ""]
    assert list(table.loc[0, ["sex", "alias", "session", "viewpoint", "bbox"]]) == [
        *("F", "cat-01 | twin", "2024", "left", "[4, 4, 40, 30]")
    ]
    assert study.questions()["photos"].tolist() == [["4", "5"]]
    assert list(study.history()["undone"]).count(True) == 1
    assert (wildmatch.load(study).root / table["path"][0]).is_file()
    study.undo(study.new(4))
