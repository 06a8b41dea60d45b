import pytest

from wildmatch import InputError


def described(study):
    table = study.individuals().set_index("identity")
    return {name: tuple(row) for name, row in table[["alias", "notes"]].iterrows()}


@pytest.fixture
def merge(study):
    study.describe("Raja", notes="Torn ear.", aliases=["R1"])
    study.describe("cat-02", notes="Wears collar 12.", aliases=["C2"])
    return study.merge("cat-02", "Raja")


@pytest.mark.parametrize(
    ("edited", "own", "other"),
    [
        ("Torn ear.\nWears collar 12.\nLimps.", "Torn ear.\nLimps.", "Wears collar 12."),
        ("Torn ear. Wears collar 12.", "Torn ear.", "Wears collar 12."),
        ("Wears collar 13.\nTorn left ear.", "Torn left ear.", "Wears collar 13."),
        ("Old.", "Old.", "Wears collar 12."),
    ],
)
def test_each_takes_its_own_notes_and_aliases_out_of_a_merge(study, merge, edited, own, other):
    study.describe("Raja", notes=edited, aliases=["C2", "King", "R1"])
    assert (joined := described(study))["Raja"] == ("C2 | King | R1", edited)
    undo = study.undo(merge)
    assert described(study)["Raja"] == ("King | R1", own)
    assert described(study)["cat-02"] == ("C2", other)
    study.undo(undo)
    assert described(study) == joined


def test_restoring_a_merge_keeps_the_survivors_name_and_notes(study, merge):
    undo = study.undo(merge)
    study.rename("cat-02", "Tom")
    study.describe("Tom", notes="Young.")
    study.undo(undo)
    assert described(study)["Raja"] == ("R1 | cat-02 | C2 | Tom", "Torn ear.\nYoung.")


@pytest.mark.parametrize("name", ["cat-02", "CAT-02", "c2"])
def test_a_name_that_the_survivor_took_goes_back(study, merge, name):
    study.rename("Raja", name)
    undo = study.undo(merge)
    assert list(study.individuals()["identity"][:2]) == ["Raja", "cat-02"]
    study.undo(undo)
    assert study.individuals()["identity"][0] == name


def test_an_undo_never_leaves_two_spellings_of_one_name(study, merge):
    study.describe("Raja", aliases=[])
    study.new(19, "CAT-02")
    with pytest.raises(InputError, match="two animals would be called cat-02"):
        study.undo(merge)


def test_notes_outlast_the_moving_of_all_photos(study, merge):
    study.undo(merge)
    move = study.name([4, 5, 6], "Raja")
    assert described(study)["Raja"] == ("R1", "Torn ear.\nWears collar 12.")
    study.undo(move)
    assert described(study)["Raja"] == ("R1", "Torn ear.")
    study.unname([4, 5, 6])
    study.name(4, "cat-02")
    assert described(study)["cat-02"] == ("C2", "Wears collar 12.")


def test_the_history_has_old_and_new_values_and_who_undid(study):
    study.describe("Raja", sex="M")
    study.who = "Ann"
    study.undo(study.undo(3))
    change = "Changed the sex of Raja from “F” to “M”"
    assert study.history()[["who", "text", "undone"]].to_numpy().tolist()[2:] == [
        ["tester", change, False],
        ["Ann", f"Undid: {change}", True],
        ["Ann", f"Restored: {change}", False],
    ]
