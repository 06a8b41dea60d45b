"""Blind observers, their agreement, and shares of a review."""

import shutil
import zipfile
from pathlib import Path

import pytest

import wildmatch
from wildmatch import InputError
from wildmatch.study.open_run import study_of
from wildmatch.study.share_files import unpack_share
from wildmatch.ui.report.survey_methods import methods_of


@pytest.fixture
def blind(study):
    yield (opened := wildmatch.Study("study", "Bea", blind=True))
    opened.close()


def names(study):
    table = study.to_frame()
    return dict(zip(table["path"].str[-7:-4], table["identity"], strict=True))


def identify(study, ids, **animals):
    """Such as `Raja="1/4 1/5"`, a decision for each photo. `new1` is an animal with no name yet."""
    for name, keys in animals.items():
        first, *rest = (ids[key] for key in keys.split())
        study.new(first) if name.startswith("new") else study.name(first, name.replace("_", "-"))
        for photo in rest:
            study.answer(photo, first, "yes")


def figures(study):
    (row,) = study.agreement().itertuples()
    return row.encounters, row.agreed


def side_of(study, who, photo):
    table = study.disagreements()
    (row,) = table[(table["who"] == who) & (table["photos"].str[0] == photo)].itertuples()
    return row


def test_a_blind_observer_sees_nothing_that_others_decided(study, ids):
    first = study.questions(3)
    identify(study, ids, Raja="2/4", Tom="7/4 7/5", new="8/4")
    study.merge("cat-03", "cat-04")
    study.describe("Raja", notes="Surely 2/4.")
    study.correct(ids["1/4"], station="S9")
    study.undo(study.discard(ids["5/4"]))
    study.match()

    blind = wildmatch.Study("study", "Bea", blind=True)
    assert list(blind.history()["action"]) == ["add", "add", "correct"]
    assert not any(blind.individuals()["notes"])
    assert len(blind.individuals()) == 6
    assert blind.questions(3).equals(first)
    blind.new(ids["8/5"])
    assert names(blind)["8/5"] == "ID-001"
    with pytest.raises(InputError, match="only their own"):
        blind.undo(1)
    for refused in (blind.agreement, blind.learn, lambda: blind.add("new.csv")):
        with pytest.raises(InputError, match="blind review"):
            refused()

    assert names(study)["8/5"] == ""
    last = study.history().iloc[-1]
    assert (last["who"], last["text"]) == ("Bea", "Answered blind about 1 photo")
    study.new(ids["6/4"])
    assert names(study)["6/4"] == "ID-002"


@pytest.mark.usefixtures("without_matching")
def test_a_sheet_may_use_a_name_that_the_blind_observer_never_saw_given(study, blind, ids):
    identify(study, ids, Tom="7/4")
    Path("more.csv").write_text("path,identity\nphotos/cat-07/1.jpg,Tom\n")
    study.add("more.csv")
    assert (names(blind)["7/1"], names(blind)["7/4"]) == ("Tom", "")
    identify(blind, ids, new="7/4")
    assert figures(study) == (1, 0)


@pytest.mark.usefixtures("without_matching")
@pytest.mark.parametrize("is_blind", [True, False])
@pytest.mark.parametrize(
    ("own", "theirs", "expected"),
    [
        ({"new1": "7/4 7/5", "Tom": "8/4"}, {"new1": "8/4", "Max": "7/5 7/4"}, (3, 3)),
        ({"Raja": "1/4 1/5"}, {"Raja": "1/4", "cat_02": "2/4"}, (1, 1)),
        ({"Raja": "1/4"}, {"cat_02": "1/4"}, (1, 0)),
        ({"Raja": "1/4"}, {"new": "1/4"}, (1, 0)),
        ({"new": "7/4 7/5 8/4 8/5"}, {"new1": "7/4 7/5 8/4", "new2": "8/5"}, (4, 3)),
        ({"new1": "7/4 7/5", "new2": "8/4 8/5"}, {"new1": "7/4 8/4", "new2": "7/5 8/5"}, (4, 2)),
    ],
)
def test_agreement_does_not_depend_on_names(study, copy, ids, is_blind, own, theirs, expected):
    identify(study, ids, **own)
    identify(wildmatch.Study("copy", "Bea", blind=is_blind), ids, **theirs)
    study.add(copy)
    assert figures(study) == expected
    assert study.agreement()["agreement"][0] == expected[1] / expected[0]
    assert len(study.disagreements()) == 2 * (expected[0] - expected[1])


@pytest.mark.usefixtures("without_matching")
def test_only_unaided_answers_count(study, blind, ids):
    identify(study, ids, Raja="1/4 2/4")
    identify(blind, ids, Raja="1/4", cat_02="2/4", cat_03="3/4")
    identify(study, ids, cat_03="3/4")
    assert figures(study) == (3, 2)
    study.name(ids["2/4"], "cat-02")
    study.merge("cat-02", "Raja")
    assert figures(study) == (3, 2)

    wildmatch.Study("study", "Cid").name(ids["1/4"], "cat-05")
    assert figures(study) == (3, 2)
    study.name(ids["5/4"], "cat-05")
    wildmatch.Study("study", "Cid").name(ids["5/4"], "cat-06")
    table = study.agreement().set_index(["observer", "other"])
    assert table.loc[("tester", "Cid"), "encounters"] == 0


@pytest.mark.usefixtures("without_matching")
def test_disagreements_are_settled_on_record(study, blind, ids):
    identify(study, ids, Raja="1/4 8/4 8/5 2/4", new="7/4", cat_03="3/4")
    identify(blind, ids, Raja="1/4", new1="8/4 8/5", new2="7/4 2/4")
    blind.discard(ids["3/4"])
    before = study.agreement()
    assert figures(study) == (6, 2)
    assert side_of(study, "tester", ids["8/4"]).holds
    assert side_of(study, "Bea", ids["8/4"]).value == "a new animal"
    assert side_of(study, "Bea", ids["2/4"]).value == "ID-001"

    for key in ("8/4", "8/5"):
        study.settle(side_of(study, "Bea", ids[key]).decision)
    assert (names(study)["8/4"], names(study)["8/5"]) == ("ID-002", "ID-002")
    kept = study.settle(side_of(study, "tester", ids["2/4"]).decision)
    assert "Of 4 disagreements, 3 had been settled afterwards, and 1 remained" in (
        methods := methods_of(study, [], False)
    )
    assert "tester and Bea each classified 6 encounters, with Bea blind" in methods
    assert "agreed on 2 (33.3%, 95% interval 9.7% to 70.0%)" in methods
    study.settle(None, ids["3/4"])
    assert (names(study)["2/4"], names(study)["3/4"]) == ("Raja", "")
    assert study.history()["text"].iloc[-2] == "Settled 1 photo as Raja, as tester had said"
    assert study.disagreements().empty
    assert study.agreement().equals(before)
    assert names(blind)["2/4"] == names(blind)["7/4"]
    with pytest.raises(InputError, match="settled already"):
        study.settle(None, ids["3/4"])
    study.undo(kept)
    assert len(study.disagreements()) == 2


@pytest.mark.usefixtures("without_matching")
def test_two_blind_observers_fill_the_catalogue_where_they_agree(study, blind, ids):
    identify(blind, ids, Raja="1/4 2/4", new="7/4 7/5", cat_03="3/4")
    identify(wildmatch.Study("study", "Cid", blind=True), ids, cat_02="2/4", new="7/5 7/4")
    study.answer(ids["3/4"], ids["3/1"], "no")
    assert study.accept_blind_answers() == 3
    found = names(study)
    assert [found[key] for key in ("1/4", "2/4", "3/4", "7/4", "7/5")] == [
        *("Raja", "", "", "ID-001", "ID-001")
    ]
    assert figures(study) == (3, 2)

    study.settle(None, ids["2/4"])
    study.name(ids["2/4"], "cat-05")
    study.unname(ids["1/4"])
    assert study.disagreements().empty
    assert (figures(study), study.accept_blind_answers()) == ((3, 2), 0)


def test_a_share_is_reviewed_far_from_the_photos(run, study, ids, tmp_path_factory):
    made = study.give_share("Bea", ".", encounters=4)
    with zipfile.ZipFile(made["file"]) as archive:
        assert str(Path.cwd()).encode() not in archive.read("study.sqlite")
    laptop = tmp_path_factory.mktemp("laptop")
    share = wildmatch.Study(unpack_share(made["file"], laptop))
    waiting = {key for key, name in names(share).items() if not name}
    assert (len(waiting), len({key[0] for key in waiting})) == (4, 2)
    assert made["pictures"] == len(names(share)) < len(ids)
    asked = [photos[0] for photos in study.questions()["photos"]]
    lent = [photo in {ids[key] for key in waiting} for photo in asked]
    assert lent == sorted(lent)
    assert len(study.free_encounters()) == 12

    shutil.rmtree("photos")
    assert share.questions()["other"].notna().all()
    for key in sorted(waiting):
        share.name(ids[key], f"cat-0{key[0]}")
    assert all(names(share).values())
    assert unpack_share(made["file"], laptop) == share.folder
    study.name(ids["1/1"], "Tom")
    answers = share.save_answers(laptop)
    assert answers.stat().st_size < made["file"].stat().st_size / 10
    assert study.add(answers)["decisions"] == 4
    assert all(names(study)[key] == f"cat-0{key[0]}" for key in waiting)
    assert len(names(study)) == len(ids)
    assert list(study.history()["who"]).count("Bea") == 4
    assert study.add(answers)["decisions"] == 0


def test_a_blind_share_has_decided_encounters_and_no_sight_of_them(study, ids):
    for key in (key for key, name in names(study).items() if not name):
        study.name(ids[key], "Raja" if key[0] == "1" else f"cat-0{key[0]}")
    made = study.give_share("Bea", "blind.zip", encounters=8, blind=True)
    share = wildmatch.Study(unpack_share(made["file"], Path("laptop")), "someone else")
    assert (share.who, share.is_blind, len(share.history())) == ("Bea", True, 2)
    assert [key for key, name in names(share).items() if not name] == [
        f"{n}/4" for n in range(1, 9)
    ]
    assert "cat-07" not in {*share.individuals()["identity"], *share.to_frame()["guess"]}
    identify(share, ids, Raja="1/4 2/4", new="7/4")
    study.add(share.save_answers("answers.zip"))
    assert figures(study) == (3, 2)
    assert names(study)["2/4"] == "cat-02"


def test_a_picture_that_may_show_a_person_stays_here(study, ids):
    Path("more.csv").write_text("path,may_show_people\nphotos/cat-07/1.jpg,yes\n")
    study.add("more.csv")
    made = study.give_share("Bea", "share.zip")
    assert "7/1" not in names(wildmatch.Study(unpack_share(made["file"], Path("laptop"))))
    assert (made["encounters"], made["pictures"]) == (16, len(ids))
    with pytest.raises(InputError, match="No encounter is left for Cid"):
        study.give_share("Cid", "other.zip")


@pytest.mark.usefixtures("without_matching")
def test_the_wrong_file_is_refused_with_its_cure(study, ids):
    sent = study.give_share("Bea", "share.zip")["file"]
    share = wildmatch.Study(unpack_share(sent, Path("laptop")))
    answers = share.save_answers("answers.zip")
    Path("cut.zip").write_bytes(answers.read_bytes()[:-100])
    (other := wildmatch.Study("other")).add("known.csv")
    before = len(study.history())
    for refused, words in [
        (lambda: study.add(sent), "as it was sent"),
        (lambda: unpack_share(answers, Path("laptop")), "a colleague's answers"),
        (lambda: study.take_answers("cut.zip"), "cut.zip is neither"),
        (lambda: other.add(answers), "another study"),
        (lambda: share.add("known.csv"), "this is a share"),
        (lambda: wildmatch.estimate(share), "only some of its study's photos"),
        (lambda: wildmatch.export(share, "part.inp", to="mark"), "only some"),
        (lambda: study.give_share("Cid", "known.csv"), "would be lost"),
        (lambda: study.give_share(" ", "new.zip"), "name of the colleague"),
        (lambda: wildmatch.Study(share, blind=True), "not a blind share"),
    ]:
        with pytest.raises(InputError, match=words):
            refused()
    assert len(study.history()) == before
    assert [one.name for one in Path("laptop").iterdir()] == [share.folder.name]


@pytest.mark.usefixtures("without_matching")
def test_the_commands(run, study, ids):
    assert "No two observers" in run("agreement", "study").out
    assert "--to NAME" in run("share", "study", status=2).err
    identify(study, ids, Raja="1/4 2/4")
    said = run("share", "study", "--to", "Bea", "--blind", "--encounters", 3, "--out", "b.zip").out
    assert "3 encounters for Bea" in said
    share = wildmatch.Study(unpack_share(Path("b.zip"), Path("laptop")))
    identify(share, ids, Raja="1/4", cat_02="2/4")
    assert "not a share" in run("share", "study", "--back", status=2).err
    run("share", share.folder, "--back", "--out", "back.zip")
    assert "Merged 2 decisions" in run("add", "study", "back.zip").out
    said = run("agreement", "study").out
    assert "50.0% (9.5-90.5)" in said
    assert "cat-02/4.jpg: tester said Raja, and Bea said cat-02." in said
    identify(share, ids, cat_03="3/4")
    assert "Merged 1 decision" in run("add", "study", share.folder).out


@pytest.mark.usefixtures("without_matching")
def test_the_name_that_opens_a_study_is_remembered_unless_it_is_blind(study, monkeypatch):
    monkeypatch.setenv("WILDMATCH_CONFIG", "config")
    study_of(study.folder, "Ann")
    assert study_of(study.folder, "Bea", blind=True).who == "Bea"
    share = study_of(study.give_share("Cid", "share.zip")["file"])
    assert (share.who, share.folder.parent.resolve()) == ("Cid", Path.cwd())
    assert wildmatch.Study("study").who == wildmatch.Study("another").who == "Ann"
