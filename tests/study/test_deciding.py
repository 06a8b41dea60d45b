import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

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
        if other and cat[other] == cat[photos[0]]:
            study.answer(photos, other, "yes")
        elif any(name and key[0] == cat[photos[0]] for key, name in names(study).items()):
            study.answer(photos, other, "no")
        else:
            study.new(photos)
    assert len({(key[0], name) for key, name in names(study).items()}) == 8
    assert study.census() == dict.fromkeys(["individuals", "low", "high", "confirmed"], 8)


def test_an_answer_is_not_asked_again(study, ids):
    study.answer(ids["1/4"], ids["1/1"], "no")
    study.answer(ids["2/4"], ids["2/1"], "unsure")
    study.answer(ids["7/4"], ids["7/5"], "yes")
    asked = {(*photos, name) for photos, _, name, _ in study.questions().to_numpy()}
    assert not asked & {(ids["1/4"], "Raja"), (ids["2/4"], "cat-02")}
    assert {len(one) for one in asked if ids["7/4"] in one} == {3}
    assert study.to_frame().set_index("id")["guess"][ids["1/4"]] != "Raja"
    assert names(study)["7/4"] == ""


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
        (lambda study: study.answer(1, 4, "yes"), "is Raja already"),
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
