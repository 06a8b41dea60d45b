import shutil
import threading
from pathlib import Path

import pytest

import wildmatch
from tests.browsing import serving
from tests.helpers import NO_WEIGHTS
from tests.study.test_slips import expect
from wildmatch.study import learning
from wildmatch.training.finetune_model import LinkedPhotos
from wildmatch.ui.app import learning as in_the_app

MODEL = Path(__file__).parents[1] / "formats/1/descriptor"


@pytest.fixture
def is_due(monkeypatch):
    monkeypatch.setattr(learning, "_ENOUGH_PHOTOS", 16)
    monkeypatch.setattr(learning, "_WORTH_SAVING", 1)


@pytest.fixture
def lessons(monkeypatch):
    """What each training was given. It always helps."""

    def finetune(data, out, **_):
        given.append(data)
        shutil.copytree(MODEL, out)
        return {"weights": {"learned": 1}}

    given = []
    monkeypatch.setattr(learning, "finetune_descriptor", finetune)
    return given


def test_a_small_study_and_a_short_review_are_not_worth_it(study, monkeypatch):
    monkeypatch.setattr(learning, "_WORTH_SAVING", 1)
    assert not study.should_learn
    monkeypatch.setattr(learning, "_ENOUGH_PHOTOS", 18)
    assert study.should_learn
    monkeypatch.setattr(learning, "_WORTH_SAVING", 30)
    assert not study.should_learn


def test_confirmed_names_are_learned_once_and_again_if_the_model_is_lost(study, is_due, lessons):
    study.discard(range(21, 35))
    study.learn()
    assert len(lessons[0]) == 18
    assert not study.should_learn
    (run,) = Path("study/matching").iterdir()
    assert wildmatch.evaluate(run).record["settings"]["weights"]["learned"] > 0
    shutil.rmtree("study/models")
    assert study.should_learn


def test_a_first_season_learns_from_its_links(study, is_due, lessons):
    first = wildmatch.Study("first")
    first.add("new.csv", preset="fast", **NO_WEIGHTS)
    first.close()
    first = wildmatch.Study("first")
    assert first.should_learn
    first.learn()
    assert isinstance(lessons[0], LinkedPhotos)
    names = lessons[0].photos.table.set_index("id")["identity"]
    cats = first.to_frame().set_index("id")["path"].str[-8:-6]
    assert names.nunique() == names.groupby(cats).nunique().sum() == 8
    assert not first.to_frame()["identity"].any()
    first.close()


def test_photos_can_be_added_during_the_training(study, drawn, monkeypatch):
    def finetune(*_, **__):
        adding = threading.Thread(target=study.add, args=[drawn / "cat-07/1.jpg"], daemon=True)
        adding.start()
        adding.join(60)
        assert len(study.to_frame()) == 35
        assert not adding.is_alive()
        return {"weights": {"learned": 0}}

    monkeypatch.setattr(learning, "finetune_descriptor", finetune)
    study.learn()
    assert study.last_learning()["model"] == ""


def test_the_app_tries_unasked_and_does_not_repeat_a_failure(study, browser, monkeypatch):
    (few := wildmatch.Study("few")).add("photos/cat-01", preset="fast", **NO_WEIGHTS)
    monkeypatch.setattr(wildmatch.Study, "should_learn", True)
    with serving(few, learns=True) as address, browser.new_page() as page:
        page.goto(address)
        expect(page.locator("#toast")).to_contain_text("learning needs at least 5", timeout=60_000)
        few.match()
        assert page.request.get(f"{address}api/status").json()["learning"]["number"] == 1
    few.close()


@pytest.mark.release
def test_the_app_learns_behind_the_review(study, browser, is_due, monkeypatch, caplog):
    caplog.set_level("INFO", "wildmatch")  # As the command does. The toast shows the last note.
    monkeypatch.setattr(in_the_app, "STEPS", [5])
    with serving(study, learns=True) as address, browser.new_page() as page:
        page.goto(address)
        expect(page.locator("#jobs")).to_contain_text("Learning the coat")
        expect(page.locator("#toast")).to_contain_text("learned from 34 photos", timeout=300_000)
    assert not study.should_learn


@pytest.mark.release
def test_the_process_that_learns_reports_back(study, monkeypatch, caplog):
    """With no browser, so that it also runs under Wine."""
    caplog.set_level("INFO", "wildmatch")
    monkeypatch.setattr(in_the_app, "STEPS", [5])
    assert in_the_app.learn_apart(study)["photos"] == 34
    assert "learned from 34 photos" in caplog.text
