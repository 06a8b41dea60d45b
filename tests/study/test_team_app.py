"""A team's work in the browser, from making a share to settling a disagreement."""

from pathlib import Path

import pytest

import wildmatch
from tests.browsing import serving
from tests.study.test_app import READY, address  # noqa: F401
from tests.study.test_slips import expect, keys, send, tab  # noqa: F401
from tests.study.test_team import identify, names


def downloaded(page, text):
    with page.expect_download() as download:
        page.get_by_role("link", name=text).click()
    download.value.save_as(file := Path(download.value.suggested_filename))
    return file


def test_a_share_goes_to_another_laptop_and_its_answers_come_back(study, tab, tmp_path_factory):  # noqa: F811
    page = tab("team")
    page.get_by_label("Colleague").fill("Bea <b>")
    page.get_by_label("Encounters").fill("3")
    page.click("text=Make the share")
    sent = downloaded(page, "Download (")
    expect(page.locator("main")).to_contain_text("0 of 3 photos")
    page.get_by_label("Their file").set_input_files(sent)
    expect(page.locator(".warning")).to_contain_text(f"{sent} is the share as it was sent")

    theirs = page.context.new_page()
    with serving(None) as start:
        theirs.goto(start)
        theirs.get_by_label("File").set_input_files(sent)
        theirs.get_by_label("Unpack in").fill(str(tmp_path_factory.mktemp("laptop")))
        theirs.click("text=Open the share")
        theirs.wait_for_selector(READY)
        expect(theirs.locator("#signer")).to_have_text("Bea <b>")
        expect(theirs.get_by_role("link", name="Overview")).to_have_count(0)
        keys(theirs, "x")
        theirs.get_by_role("link", name="Team").click()
        expect(theirs.locator("main")).to_contain_text("has made 1 decision on study")
        answers = downloaded(theirs, "Save my answers")
        theirs.close()

    page.get_by_label("Their file").set_input_files(answers)
    expect(page.locator("main")).to_contain_text("Took in 1 decision")
    assert list(study.history().query("action == 'unusable'")["who"]) == ["Bea <b>"]
    page.click("text=Take back")
    expect(page.locator("main")).not_to_contain_text("Given to")
    assert len(study.free_encounters()) == 15


@pytest.mark.usefixtures("without_matching")
def test_a_blind_observer_is_compared_and_overruled_or_upheld(study, ids, tab):  # noqa: F811
    identify(study, ids, Raja="1/4 2/4", Secret="7/4")
    page = tab("team")
    page.get_by_label("Observer").fill("Bea")
    page.click("text=Prepare the review")
    page.click("text=Begin as Bea")
    expect(page.locator("#part")).to_have_text("blind")
    here = page.url.partition("#")[0]
    for route in ("individuals", "names", "history", "overview", "team", "checks", "question"):
        reply = page.request.get(f"{here}api/{route}")
        assert reply.ok
        assert "Secret" not in reply.text()
    for route in ("exports", "density", "report"):
        reply = page.request.post(f"{here}api/{route}", data={"to": "table", "occasion": "7d"})
        assert "this is a blind review" in reply.text()

    blind = wildmatch.Study("study", "Bea", blind=True)
    identify(blind, ids, Raja="1/4 7/4", cat_02="2/4", cat_03="3/4")
    page = tab("team")
    expect(page.locator(".plain")).to_contain_text("33.3%")
    expect(page.locator(".difference").first).to_contain_text("tester said Raja, as the catalogue")
    for left, choice in enumerate(["Bea is right", "Neither: back to Review"]):
        expect(page.locator(".difference")).to_have_count(2 - left)
        page.get_by_role("button", name=choice).first.click()
    expect(page.locator(".history")).to_contain_text("Settled 1 photo as cat-02, as Bea had said")
    expect(page.locator(".difference")).to_have_count(0)
    page.click("text=Accept their answers")
    page.click("text=Accept them")
    expect(page.locator("#toast")).to_contain_text("Confirmed 1 encounter")
    assert [names(study)[key] for key in ("2/4", "7/4", "3/4")] == ["cat-02", "", "cat-03"]
    expect(page.locator(".plain")).to_contain_text("33.3%")
