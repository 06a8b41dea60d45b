import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from PIL import Image

import wildmatch
from wildmatch import InputError


def names(study):
    table = wildmatch.load(study).table
    return dict(zip(table["path"].str[-7:-4], table["identity"], strict=True))


def test_guesses_are_never_confirmed(run, study, ids):
    table = study.to_frame().set_index("id")
    assert list(table.loc[[ids["1/4"], ids["2/5"]], "guess"]) == ["Raja", "cat-02"]
    assert list(table["identity"] == "") == list(table["session"] == "2025")
    count = study.census()
    assert count["confirmed"] == 6
    assert count["low"] <= 8 <= count["high"]
    study.name(ids["1/4"], "raja")
    printed = run("export", "study", "--to", "camtrapr", "--out", "records.csv").out
    assert printed.startswith("19 photos of 6 individuals")


def test_answering_every_question_gives_the_truth(study, ids):
    cat = {number: name[0] for name, number in ids.items()}
    for _ in range(40):
        if (questions := study.questions(1)).empty:
            break
        photos, other, *_ = questions.iloc[0]
        animals = {cat[one] for one in [*photos, other] if one}
        study.answer(photos, other, "yes" if len(animals) == 1 else "no")
    assert len({(key[0], name) for key, name in names(study).items()}) == 8
    count = study.census()
    assert (count["individuals"], count["high"], count["confirmed"]) == (8, 8, 8)
    assert study.progress()["left"] == 0
    assert len(study.history()) - 2 <= 16
    study.match()
    assert study.census() == count
    assert study.questions().empty


def test_sure_photos_come_first_and_a_refusal_parts_them(study, ids):
    photos, other, name, chance = study.questions(1).iloc[0]
    assert (len(photos), chance > 0.9) == (2, True)
    study.answer(photos, other, "no")
    asked = (questions := study.questions())[questions["other_identity"] == name]
    assert sorted(one for one in asked["photos"] if one[0] in photos) == [
        [n] for n in sorted(photos)
    ]


def test_a_no_against_strong_evidence_is_asked_once_more(study, ids):
    def asked():
        rows = study.questions().to_numpy()
        return {(*photos, name): other for photos, other, name, _ in rows}

    study.answer(ids["1/4"], ids["1/1"], "no")
    study.answer(ids["2/4"], ids["2/1"], "unsure")
    assert (ids["2/4"], "cat-02") not in asked()
    again = asked()[ids["1/4"], "Raja"]
    assert again != ids["1/1"]
    study.answer(ids["1/4"], again, "no")
    assert (ids["1/4"], "Raja") not in asked()
    assert study.to_frame().set_index("id")["guess"][ids["1/4"]] != "Raja"


def test_plausible_catalogues_keep_what_is_confirmed_and_vary_the_rest(study, ids):
    study.name(ids["1/4"], "Raja")
    draws = study.plausible_catalogues(50)
    assert (draws.loc[ids["1/4"]] == draws.loc[ids["1/1"]]).all()
    assert (draws.loc[ids["1/1"]] != draws.loc[ids["2/1"]]).all()
    assert (draws.loc[ids["2/4"]] == draws.loc[ids["2/1"]]).mean() > 0.9
    assert draws.nunique().max() >= 8 > draws.nunique().min()


def test_who_is_gives_chances_that_add_up(study, drawn, tmp_path):
    known, stranger = (study.who_is(drawn / f"cat-0{n}/4.jpg") for n in (2, 7))
    for found in (known, stranger):
        assert found["probability"].sum() + found["none_of_them"][0] == pytest.approx(1)
    assert (known["identity"][0], known["probability"][0] > 0.9) == ("cat-02", True)
    assert stranger["probability"].max() < 0.5
    best = study.who_is(drawn / "cat-02", top=1)
    assert list(best["identity"]) == ["cat-02"] * 5
    Image.new("RGB", (300, 200), "grey").save(tmp_path / "blank.jpg")
    blank = study.who_is(tmp_path / "blank.jpg")
    assert not blank["probability"].any()
    assert set(blank["obstacle"]) <= {"no coat to see"}


def test_any_decision_can_be_undone_later(study, ids):
    before = names(study)
    merge = study.merge("cat-02", "Raja")
    study.answer(ids["2/4"], ids["2/1"], "yes")
    study.answer(ids["1/4"], ids["1/1"], "yes")
    rename = study.rename("raja", "Rani")
    assert list(study.individuals().iloc[0, :5]) == ["Rani", "cat-02 | Raja", "F", "", 8]
    undo = study.undo(merge)
    assert (names(study)["2/4"], names(study)["1/4"]) == ("cat-02", "Rani")
    study.undo(undo)
    assert names(study)["2/4"] == "Rani"

    study.describe("Rani", aliases=[])
    study.new(ids["7/4"], "Raja")
    with pytest.raises(InputError, match="two animals would be called Raja"):
        study.undo(rename)
    for _ in range(6):
        study.undo()
    assert names(study) == before
    history = study.history()
    assert list(history["who"].unique()) == ["first", "tester"]
    assert history["text"][merge - 1] == "Merged cat-02 into Raja"
    with closing(sqlite3.connect("study/study.sqlite")) as database, pytest.raises(sqlite3.Error):
        database.execute("DELETE FROM decisions")


def test_corrections_reach_the_table(study, ids):
    study.new([ids["2/2"], ids["2/3"]])
    study.unname(ids["3/1"])
    study.discard(ids["4/1"])
    study.correct_box(ids["5/1"], [-10, 20, 2000, 300])
    study.set_flank(ids["5/1"], "left")
    study.describe("cat-05", sex="M")
    assert [names(study).get(key) for key in ("2/3", "3/1", "4/1")] == ["ID-001", "", None]
    (row,) = wildmatch.load(study, where={"viewpoint": "left"}).table.itertuples()
    assert (row.bbox, row.sex) == ("[0, 20, 512, 300]", "M")


@pytest.mark.parametrize(
    ("decide", "words"),
    [
        (lambda study: study.name(20, "Unknown"), "names no animal"),
        (lambda study: study.new(20, "RAJA"), "in the catalogue already"),
        (lambda study: study.rename("cat-02", "raja"), "is taken"),
        (lambda study: study.merge("nobody", "Raja"), "No individual is called"),
        (lambda study: study.answer(1, 20, "yes"), "is Raja already"),
        (lambda study: study.answer(20, 4, "maybe"), "yes, no or unsure"),
        (lambda study: study.discard([20, 999]), "no photo 999"),
        (lambda study: study.correct_box(1, [600, 0, 50, 50]), "does not fit"),
        (lambda study: study.undo(), "no decision to undo"),
    ],
)
def test_a_bad_decision_is_refused_and_leaves_nothing(study, decide, words):
    with pytest.raises(InputError, match=words):
        decide(study)
    assert len(study.history()) == 2


def test_a_kill_loses_no_acknowledged_decision(study):
    program = """if True:
        from wildmatch.study.corrections import Corrections
        study = Corrections("study")
        while True:
            print(study.set_flank(1, "left"), flush=True)
    """
    assert len(study.history()) == 2
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        for _ in range(20):
            process.stdout.readline()
            study.set_flank(2, "right")
        process.kill()
        acknowledged = max(map(int, process.stdout.read().split()), default=42)
    history = study.history()
    assert len(history) >= acknowledged
    assert (history["who"] == "tester").sum() == 20
