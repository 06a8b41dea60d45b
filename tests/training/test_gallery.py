import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS
from tests.training.galleries import gallery_of
from wildmatch import InputError
from wildmatch.training.gallery import can_learn_from


@pytest.fixture
def table(drawn):
    """Eight individuals, with three gallery photos each."""
    return wildmatch.load(drawn, where={"split": "database"}).to_frame()


def test_guesses_are_not_mined(drawn, table):
    table["confirmed"] = np.resize(["yes", "", "No"], len(table))
    found = wildmatch.mine(wildmatch.load(table, root=drawn), **NO_WEIGHTS)
    assert {*found["anchor"], *found["candidate"]} == set(table["path"][table["confirmed"] != "No"])


@pytest.mark.parametrize("kind", ["descriptor", "matcher", "backbone"])
def test_guesses_are_not_trained_on(drawn, table, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("wildmatch.training.finetune_model._open_base", lambda *_: None)
    monkeypatch.setattr("wildmatch.models.resolving.Models.open_matcher", lambda *_: None)
    photos = wildmatch.load(table.assign(confirmed=["yes"] * 12 + ["no"] * 12), root=drawn)
    with pytest.raises(InputError, match=r"of 4 individuals.*confirmed = no"):
        getattr(wildmatch, f"finetune_{kind}")(photos, tmp_path, **NO_WEIGHTS)


def test_match_does_not_suggest_learning_from_guesses(run, drawn):
    table = wildmatch.load(drawn).to_frame()
    table.assign(confirmed=["yes"] * 20 + ["no"] * 20).to_csv("t.csv", index=False)
    printed = run("match", "t.csv", "--root", drawn, "--preset", "fast", *NO_WEIGHTS_FLAGS)
    assert "finetune" not in printed.out


@pytest.mark.parametrize("column", ["species", "dataset"])
def test_one_name_may_be_two_animals(drawn, table, column):
    table["identity"] = (np.arange(24) // 3 % 4).astype(str)
    assert not can_learn_from(wildmatch.load(table, root=drawn))
    table[column] = ["lynx"] * 12 + ["ocelot"] * 12
    assert can_learn_from(wildmatch.load(table, root=drawn))
    assert gallery_of(table, drawn).individuals.tolist() == (np.arange(24) // 3).tolist()


def test_photos_left_out_of_a_training_encounter_count_as_seen(drawn, table):
    content = gallery_of(table, drawn).features.content
    table["encounter"] = table["identity"] + np.resize(["a", "a", "b"], len(table))
    table["confirmed"] = np.resize(["yes", "no", "yes"], len(table))
    gallery = gallery_of(table, drawn, most_each=1)
    trained = gallery.individuals < 6
    expected = table["encounter"].isin(gallery.table["encounter"][trained])
    assert trained.sum() < expected.sum()
    assert sorted(gallery.seen_with(trained)) == sorted(content[expected])
    assert not len(gallery.seen_with(np.zeros(len(gallery), bool)))
