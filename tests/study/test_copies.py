"""A name is a label. Copies of a study merge, and other projects stay apart."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, read_csv
from wildmatch import InputError


def names(study):
    table = wildmatch.load(study).table
    return dict(zip(table["path"].str[-7:-4], table["identity"], strict=True))


def in_either_order(study, copy):
    """Merges the copy into the study, and checks that the other way gives the same."""
    twin = wildmatch.Study(shutil.copytree("study", "twin"))
    study.add(copy)
    copy.add(twin)
    assert names(study) == names(copy)
    assert study.individuals().equals(copy.individuals())


@pytest.mark.usefixtures("without_matching")
def test_one_automatic_name_for_two_animals(study, copy, ids):
    study.new(ids["7/4"])
    copy.new(ids["8/4"])
    copy.describe("ID-001", notes="Limps.")
    in_either_order(study, copy)
    assert (names(study)["7/4"], names(study)["8/4"]) == ("ID-001", "ID-002")
    assert list(study.individuals()["notes"][-2:]) == ["", "Limps."]
    assert list(study.history()["who"]) == ["first"] * 2 + ["tester", *["colleague"] * 2, "tester"]
    for _ in range(2):
        study.add(copy)
        copy.add(study)
    assert set(study.history()["uid"]) == set(copy.history()["uid"])
    assert len(study.history()) == 7


@pytest.mark.usefixtures("without_matching")
def test_copies_that_agree_on_a_new_animal_have_one(study, copy, ids):
    study.new([ids["7/4"], ids["7/5"]])
    copy.new(ids["8/4"])
    copy.new(ids["7/4"], "Tom")
    in_either_order(study, copy)
    assert [names(study)[key] for key in ("7/4", "7/5", "8/4")] == ["Tom", "Tom", "ID-001"]


@pytest.mark.parametrize(
    "other_view",
    [
        lambda copy, ids: copy.name(ids["2/4"], "cat-02"),
        lambda copy, ids: copy.answer(ids["2/4"], ids["1/2"], "no"),
        lambda copy, ids: copy.discard(ids["2/4"]),
        lambda copy, ids: copy.new(ids["2/4"]),
    ],
)
def test_a_disagreement_is_the_first_question(study, copy, ids, other_view):
    study.name([ids["2/4"], ids["1/4"]], "Raja")
    copy.name(ids["1/4"], "Raja")
    other_view(copy, ids)
    in_either_order(study, copy)
    assert (names(study)["1/4"], names(study)["2/4"]) == ("Raja", "")
    photos, other, name, _ = study.questions().iloc[0]
    assert photos == [ids["2/4"]]
    assert name in ("Raja", "cat-02")
    study.answer(photos, other, "yes")
    copy.add(study)
    assert names(copy)["2/4"] == name


@pytest.mark.usefixtures("without_matching")
def test_values_that_differ_are_listed_until_they_are_settled(run, study, copy):
    mine = study.correct([1, 2], station="S2")
    study.describe("Raja", notes="Torn ear.")
    study.shift_clock("+1d", 3)
    copy.correct([1, 2], station="S3")
    copy.describe("Raja", notes="Collared.")
    copy.shift_clock("+1d", 3)
    assert "S2 (tester, decision 3) and S3 (colleague" in run("add", "study", "copy").err
    assert list(study.disagreements()["value"]) == ["S2", "S3", "“Torn ear.”", "“Collared.”"]
    study.settle(mine)
    study.describe("Raja", notes="Torn ear. Collared.")
    assert study.disagreements().empty
    table = study.to_frame()
    assert (table["station"][0], table["date"][2]) == ("S2", "2024-05-01")


def test_merges_that_differ_become_a_question(study, copy):
    study.merge("cat-02", "cat-03")
    copy.merge("cat-02", "cat-04")
    in_either_order(study, copy)
    assert list(study.individuals()["photos"]) == [3, 6, 3, 3, 3]
    photos, other, name, _ = study.questions().iloc[0]
    assert (len(photos), name) == (6, "cat-04")
    study.answer(photos, other, "no")
    assert photos[0] not in study.questions()["photos"].sum()


@pytest.mark.usefixtures("without_matching")
def test_photos_that_both_copies_added_count_once(study, copy, drawn):
    rows = pd.DataFrame({"path": ["cat-07/1.jpg", "cat-07/2.jpg"], "identity": "Tom"})
    study.add(wildmatch.load(rows.assign(bbox="0 0 500 380"), root=drawn))
    copy.add(drawn / "cat-08/1.jpg")
    copy.add(wildmatch.load(rows.assign(bbox="1 1 500 380"), root=drawn))
    in_either_order(study, copy)
    assert len(study.to_frame()) == 37
    assert list(study.individuals().iloc[-1][["identity", "alias", "photos"]]) == ["Tom", "", 2]


def test_merging_a_copy_can_be_undone(study, copy, ids):
    before = names(study)
    copy.name(ids["1/4"], "Raja")
    study.add(copy)
    undo = study.undo(study.history()["decision"].iloc[-1])
    assert names(study) == before
    study.undo(undo)
    assert names(study)["1/4"] == "Raja"


@pytest.mark.parametrize(
    "empty", [lambda copy: copy.discard(range(1, 35)), lambda copy: [copy.undo(2), copy.undo(1)]]
)
def test_a_copy_with_no_photos_brings_its_decisions(run, study, copy, empty):
    copy.set_stations(pd.DataFrame({"station": ["S9"], "x": 9000, "y": 0}), 2026)
    empty(copy)
    run("add", "study", "copy")
    assert set(study.history()["uid"]) > set(copy.history()["uid"])
    assert "S9" in list(study.stations()["station"])
    assert study.to_frame().empty


@pytest.mark.usefixtures("without_matching")
def test_a_copy_is_merged_without_its_photos_files(study, copy, ids):
    copy.name(ids["1/4"], "Raja")
    for folder in ("photos", "copy/kept-pictures"):
        shutil.rmtree(folder)
    study.add("copy")
    assert study.individuals()["photos"][0] == 4


@pytest.fixture
def neighbour(run, drawn):
    """Our ID-001 to ID-004 are the cats 1 to 4. Theirs are 5, 6, 7 and our first."""
    for project, cats, sightings in (("ours", (1, 2, 3, 4), "12"), ("theirs", (5, 6, 7, 1), "34")):
        for number, cat in enumerate(cats, 1):
            (folder := Path(f"{project}/ID-00{number}")).mkdir(parents=True)
            for one in sightings:
                shutil.copy(drawn / f"cat-0{cat}/{one}.jpg", folder / f"{cat}-{one}.jpg")
    (study := wildmatch.Study("s")).add("ours", preset="fast", **NO_WEIGHTS)
    return study


@pytest.mark.parametrize("as_a_study", [False, True])
def test_another_projects_animals_stay_apart_and_are_compared(run, neighbour, as_a_study):
    said = run("add", "s", "theirs", status=2).err
    assert "--names theirs" in said
    assert "--names ours" in said
    command = ["add", "s", "theirs", "--names", "theirs"]
    if as_a_study:
        (other := wildmatch.Study("far/theirs")).add("theirs")
        other.describe("ID-004", notes="Seen at the lake.", mother="ID-001")
        shutil.rmtree("theirs")
        command = ["add", "s", "far/theirs"]
    assert "may be in it twice" in run(*command).out
    assert "has all of these" in run(*command).out
    assert list(neighbour.individuals()["photos"]) == [2] * 8
    count = neighbour.census()
    assert (count["individuals"], count["high"], count["confirmed"]) == (7, 8, 8)
    photos, other, name, _ = neighbour.questions().iloc[0]
    assert name == "ID-001"
    neighbour.answer(photos, other, "yes")
    row = neighbour.individuals().iloc[0]
    assert (row["alias"], row["photos"]) == ("ID-004 (theirs)", 4)
    if as_a_study:
        assert (row["notes"], row["mother"]) == ("Seen at the lake.", "ID-001 (theirs)")
    assert (neighbour.questions()["probability"] < 0.5).all()


def test_our_own_automatic_names_can_be_given(run, neighbour, drawn):
    shutil.copy(drawn / "cat-01/5.jpg", "ours/ID-001")
    assert neighbour.add("ours")["photos"] == 1
    rows = pd.DataFrame({"path": ["cat-02/5.jpg"], "identity": "ID-002"})
    with pytest.raises(InputError, match="--names ours"):
        neighbour.add(wildmatch.load(rows, root=drawn))
    neighbour.add(wildmatch.load(rows, root=drawn), names="ours")
    assert list(neighbour.individuals()["photos"]) == [3, 3, 2, 2]


def test_a_colleagues_table_cannot_join_two_animals_by_their_name(run, study, copy, ids):
    study.new(ids["7/4"])
    copy.new(ids["8/4"])
    run("prepare", "table", "copy", "--out", "t.csv")
    assert "ID-001" in run("add", "study", "t.csv", status=2).err


@pytest.mark.usefixtures("without_matching")
def test_two_projects_stations_stay_apart(run, study, drawn):
    rows = pd.DataFrame({"path": ["cat-07/1.jpg"], "identity": "Tom", "station": "S1"})
    places = pd.DataFrame({"station": ["S1"], "x": 90_000, "y": 500})
    wildmatch.Study("far").add(wildmatch.load(rows, root=drawn), 2024, stations=places)
    study.add("far")
    assert study.to_frame()["station"].iloc[-1] == "S1 (far)"
    assert list(study.stations().set_index("station")["x"][["S1", "S1 (far)"]]) == [1000, 90_000]
    assert len(read_csv("xy.csv")) + 1 == len(study.stations())
