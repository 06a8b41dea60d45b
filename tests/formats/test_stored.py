"""Files as each format's first release wrote them. Never write them again: add a folder instead."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, contents_of, read_csv, tag
from wildmatch import ops
from wildmatch.models.tuned import read_model
from wildmatch.openset.paper.thresholds import read_config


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
    again = read_csv("again.csv")
    assert set(again.pop("rejected_matches")) == {"", '[["cat-02/4.jpg", "cat-02"]]'}
    assert again.equals(read_csv("gallery.csv"))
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


@pytest.mark.parametrize("folder", ["index-1/index", "index-1/without-photos", "index-2"])
def test_an_index(drawn, monkeypatch, tmp_path, folder):
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "cache"))
    index = wildmatch.Index.load(Path(__file__).parent / folder)
    found = index.search(wildmatch.load(drawn, where={"identity": "cat-02", "split": "query"}))
    assert list(index.gallery.table["identity"]) == ["cat-01", "cat-02"]
    assert list(found.to_frame(1)["identity"]) == ["cat-02"] * 2


def test_an_index_of_format_1_keeps_its_fit(monkeypatch, tmp_path):
    monkeypatch.delattr("wildmatch.search.fitting.validation_of")
    wildmatch.Index.load(Path(__file__).with_name("index-1") / "without-photos").save(
        tmp_path / "i"
    )
    assert wildmatch.Index.load(tmp_path / "i").fit().calibration.basis == "defaults"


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


def test_a_released_study_says_what_it_said_then_and_can_get_a_second_observer():
    """`said` has what the release that made it gave. Its stored matching is that release's too."""
    shutil.copytree(Path(__file__).with_name("study-1-reviewed"), "project")
    study = wildmatch.Study("project/study", "Ann")
    tables = {"photos": study.to_frame, "individuals": study.individuals, "history": study.history}
    for name, table in tables.items():
        then = read_csv(f"project/said/{name}.csv").drop(columns=["guess", "text"], errors="ignore")
        assert table()[then.columns].astype(str).to_dict("list") == then.to_dict("list")
    assert study.to_frame().set_index("id")["guess"]["14"] == "Zoë"
    wildmatch.export(study, "again.inp", to="mark")
    assert Path("again.inp").read_bytes() == Path("project/said/histories.inp").read_bytes()
    assert list(study.stations()["x"]) == [1000, 2000, 3000, 4000, 5000]

    blind = wildmatch.Study(study, "Cid", blind=True)
    assert list(blind.individuals()["identity"]) == [f"cat-0{n}" for n in range(1, 5)]
    blind.name(13, "cat-01")
    blind.name(21, "cat-02")
    pairs = study.agreement().set_index(["observer", "other"])
    assert list(pairs.loc[[("Ann", "Cid"), ("Bob", "Cid")], "agreement"]) == [1, 0]


@pytest.fixture
def first_format():
    shutil.copytree(Path(__file__).with_name("study-1"), "project")
    return Path("project/study")


def test_a_study_of_format_1_is_migrated_whole_and_only_when_it_is_opened(first_format):
    (first_format / "stations.csv").write_text(
        "Trap;x;y;Setup_date;end\nS1;1000;2000;17.4.2024;20.5.2024"
    )
    before = contents_of(first_format)
    wildmatch.export(first_format, "read.inp", to="mark")
    assert contents_of(first_format) == before

    history = (study := wildmatch.Study(first_format)).history()
    assert list(history["decision"]) == list(range(1, 17))
    assert set(history["who"]) == {"reviewer"}
    assert history["text"][3] == "Merged twin into Zoë"
    (backup,) = (first_format / "backups").iterdir()
    with closing(sqlite3.connect(backup)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
    (first_format / "stations.csv").unlink()
    shutil.rmtree("project/photos")
    wildmatch.export(study, "migrated.inp", to="mark")
    assert Path("read.inp").read_text() == Path("migrated.inp").read_text()
    assert "00100 1;" in Path("migrated.inp").read_text()
    assert len(list((first_format / "kept-pictures").iterdir())) == 8

    study.undo(4)
    table = study.individuals().set_index("identity")
    assert (table["alias"]["Zoë"], table["notes"]["Zoë"]) == ("cat-01", "A torn ear.")
    assert table["notes"]["twin"] == ""


def test_files_that_were_tagged_before_the_migration_are_the_same_photos(first_format):
    for file in Path("project/photos").iterdir():
        tag(file)
    assert wildmatch.Study(first_format).add("project/photos", mask="centre")["photos"] == 0


def test_copies_that_parted_in_format_1_can_be_merged(first_format):
    other = shutil.copytree(first_format, Path("project/other"))
    for folder, who, photo in ((first_format, "Ann", 4), (other, "Bob", 8)):
        details = json.dumps({"photos": [photo], "individual": 5, "is_new": True})
        with closing(sqlite3.connect(folder / "study.sqlite")) as database, database:
            database.execute("INSERT INTO individuals VALUES (5, 'ID-002', '', '', '[]', '', '')")
            row = f"2026-12-28T10:00:0{photo}+00:00", who, details
            database.execute("INSERT INTO decisions VALUES (17, ?, ?, 'name', ?)", row)
    (study := wildmatch.Study(first_format)).add(other, mask="centre")
    assert list(study.to_frame()["identity"][3:]) == ["ID-002", "", "ID-001", "ID-003"]
    assert list(study.history()["who"][15:18]) == ["reviewer", "Ann", "Bob"]


def test_files_that_were_tagged_and_moved_before_the_migration_are_found(first_format):
    for file in Path(shutil.move("project/photos", "elsewhere")).iterdir():
        tag(file)
    assert +wildmatch.Study(first_format).add("elsewhere", mask="centre") == {"moved": 8}


def test_a_study_of_format_2_opens_from_its_database_alone():
    shutil.copytree(Path(__file__).with_name("study-1") / "photos", "project/photos")
    folder = shutil.copytree(Path(__file__).with_name("study-2"), Path("project/study"))
    table = (study := wildmatch.Study(folder)).to_frame()
    assert list(table["identity"]) == ["Zoë", "Zoë", "Zoë", "Ada", "", "ID-001", ""]
    assert list(table.loc[0, ["sex", "alias", "born", "mother", "viewpoint", "bbox"]]) == [
        *("F", "twin | cat-01", "2022", "Ada", "left", "[4, 4, 40, 30]")
    ]
    assert list(table.loc[6, ["session", "date"]]) == ["2025", "2025-05-07 11:00:00"]
    assert study.stations()[["session", "x"]].to_numpy().tolist() == [
        ["2024", 1000],
        ["2025", 3000],
    ]
    assert study.history()["who"].value_counts().to_dict() == {"reviewer": 15, "colleague": 3}
    assert study.questions()["photos"][0] == ["5"]  # The two copies gave it different names.
    tag(Path("project/photos/1.jpg"))
    assert not +study.add("project/photos")
