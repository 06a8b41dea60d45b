"""Ways in which a page could record what the reviewer did not mean."""

import shutil
from pathlib import Path

import pytest

import wildmatch
from tests.browsing import saved_decisions, type_name
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, read_csv


@pytest.fixture(scope="module")
def result(drawn):
    """cat-01 is Raja, and cat-07 and cat-08 are new."""
    table = wildmatch.load(drawn).to_frame().replace({"identity": {"cat-01": "Raja"}})
    table = table[(table["split"] == "query") | ~table["identity"].isin(["cat-07", "cat-08"])]
    return wildmatch.identify(wildmatch.load(table, root=drawn), **NO_WEIGHTS)


@pytest.fixture
def report(run, result):
    def write(name):
        result.save(name)
        return wildmatch.write_report(name).parent

    return write


@pytest.fixture
def page(report, open_page):
    return open_page(report("r"))


def go_to(page, cat, *keys):
    page.fill("#search", f"{cat}/4.jpg")
    page.press("#search", "ArrowDown")
    for key in keys:
        page.keyboard.press(key)


def names(page):
    table = saved_decisions(page, "d.csv")
    table["identity"] = table["identity"].mask(table["decision"] == "reject", "rejected")
    return table.set_index("query")["identity"].to_dict()


def test_undo_takes_back_the_last_decision_for_good(run, page):
    page.keyboard.press("n")
    first = names(page)
    page.keyboard.press("n")
    saved_decisions(page, "r/decisions.csv")
    run("report", "r")
    page.reload()
    page.keyboard.press("u")
    assert names(page) == first
    assert page.locator("section").nth(1).get_attribute("class") == "current"
    page.reload()
    assert names(page) == first


def test_only_a_row_in_sight_is_decided_and_only_once(page):
    page.dblclick("[data-key=r]")
    assert page.locator("section:has(.decided)").count() == 1
    page.keyboard.press("u")
    page.evaluate("scrollTo(0, 1e5); document.querySelector('[data-key=r]').click()")
    assert "out of sight" in page.inner_text("#progress")
    assert names(page) == {}
    page.evaluate("scrollTo(0, 1e5)")
    page.wait_for_selector("section:first-child:not(.current)")
    page.click("[data-key=r]")
    assert page.locator("section:has(.decided)").bounding_box()["y"] > -200
    page.reload()
    assert 0 < page.locator(".current").bounding_box()["y"] < 900


def test_a_photo_that_was_taken_out_stays_out(run, page, open_page):
    go_to(page, "cat-02", *["ArrowRight"] * 3, "Shift+N", "a", "n", "c", "a")
    taken_out = names(page)
    assert sorted(name[:4] for name in taken_out.values()) == ["cat-", "new-"]
    shutil.copy("d.csv", "r/decisions.csv")
    run("report", "r")
    page.evaluate("localStorage.clear()")
    go_to(other := open_page(Path("r")), "cat-02", "a")
    assert names(other) == taken_out


def test_joined_rows_are_renamed_together(page):
    for cat, name in (("cat-07", "Tom"), ("cat-08", "tom"), ("cat-07", "Thomas")):
        go_to(page, cat, "t")
        type_name(page, name)
    assert list(names(page).values()) == ["Thomas"] * 4
    go_to(page, "cat-08", "a")
    assert list(names(page).values()) == ["Thomas"] * 4
    go_to(page, "cat-08", "t")
    type_name(page, "Raja")
    page.click("text=Only this row")
    assert sorted(names(page).values()) == ["Raja"] * 2 + ["Thomas"] * 2


def test_typed_names_are_checked(page):
    go_to(page, "cat-07", "t")
    for name, verdict in (("Unknown", "names no animal"), ("Rjaa", "Did you mean Raja?")):
        type_name(page, name)
        assert verdict in page.inner_text(".verdict")
    type_name(page, " raja")
    assert list(names(page).values()) == ["Raja"] * 2


def test_two_runs_keep_their_own_decisions(page, report, open_page):
    go_to(page, "cat-02", "a")
    other = open_page(report("other"))
    assert names(other) == {}
    other.click("text=Use those decisions here")
    assert names(other) == names(page)
    go_to(other, "cat-02", "r")
    page.reload()
    assert set(names(page).values()) == {"cat-02"}


def test_decisions_that_the_release_kept_in_the_browser(page):
    page.evaluate("""() => {
        const row = JSON.parse(document.querySelector("#data").textContent).sheets[0];
        localStorage.setItem(`wildmatch decision 1 ${row.photos.at(-1).key}`, '["pick","Old"]');
    }""")
    page.reload()
    assert list(names(page).values()) == ["Old"]


def test_accept_records_the_name_that_is_shown(run, drawn, open_page):
    table = read_csv(drawn / "metadata.csv")[:19]
    table.loc[18, "identity"] = "cat-01"
    table.to_csv("t.csv", index=False)
    run("match", "t.csv", "--root", drawn, "--out", "r", *NO_WEIGHTS_FLAGS)
    page = open_page(Path("r"))
    assert page.eval_on_selector(".plot img", "image => image.naturalWidth")
    page.locator("nav").scroll_into_view_if_needed()
    go_to(page, "cat-04", "a")
    go_to(page, "cat-02", "ArrowRight", "Enter")
    asked = page.wait_for_selector("#closer[open][aria-busy=false] h2").inner_text()
    page.keyboard.press("a")
    decided = names(page)
    assert decided["cat-04/4.jpg"] == "cat-01"
    assert asked == f"Is this {decided['cat-02/4.jpg']}?" != "Is this cat-02?"
