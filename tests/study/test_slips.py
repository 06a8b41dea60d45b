"""What hurried fingers, a second tab and a narrow window must not do to a study."""

import json
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

import wildmatch
from tests.browsing import serving
from tests.study.test_app import READY, address, ask  # noqa: F401
from wildmatch.study.checks import Finding, standing

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


@pytest.fixture
def tab(browser, address):  # noqa: F811
    """Each call opens a screen in a new tab."""
    tabs, faults = browser.new_context(viewport={"width": 1280, "height": 700}), []
    tabs.on("weberror", lambda error: faults.append(error.error))

    def opened(screen="review"):
        page = tabs.new_page()
        page.goto(f"{address}#{screen}")
        page.wait_for_selector(READY if screen == "review" else "main:not([inert]) .page")
        return page

    yield opened
    tabs.close()
    assert not faults


@pytest.fixture
def send(address):  # noqa: F811
    def sent(route, **body):
        path = f"{urlsplit(address).path}api/{route}"
        status, content = ask(address, path, *(("POST", json.dumps(body)) if body else ()))
        return status, json.loads(content)

    return sent


def pair(page):
    page.wait_for_selector(READY)
    return [one.get_attribute("src").split("/")[1] for one in page.locator(".pane img").all()]


def keys(page, typed, apart=0):
    """Returns the pair that is shown once they have all taken effect."""
    page.keyboard.type(typed, delay=apart)
    return pair(page)


def actions(study):
    return list(study.history()["action"][2:])


def page_of(study, name):
    with study.reading() as records:
        return next(f"individual/{n.id}" for n in records.catalogue.individuals if n.name == name)


def test_hurried_keys_are_neither_lost_nor_misread(study, tab):
    page = tab()
    first = pair(page)
    assert keys(page, "xu") == first
    assert actions(study) == ["unusable", "undo"]
    keys(page, "ddd", apart=300)
    assert actions(study)[2:] == ["mixed"]
    keys(page, "2s")
    expect(page.locator("#toast")).to_contain_text("was not counted")
    keys(page, "ltSusi\n")
    expect(page.locator("#toast")).to_contain_text("Susi")
    assert actions(study)[3:] == ["flank", "name"]


def test_the_screen_stays_as_it_was_left(study, ids, tab):
    study.answer(ids["2/4"], ids["2/5"], "yes")
    page = tab()
    page.goto(f"{page.url}/{ids['2/4']}")
    expect(page.locator("h1")).to_have_text("Is this cat-02?")
    keys(page, "+bq")
    zoomed = page.locator(".pane img").first.evaluate("one => one.style.transform")
    chosen = keys(page, "3o")
    assert page.locator(".own input").last.input_value() == "1.6"
    assert zoomed.startswith("matrix(0,")
    assert page.locator(".pane img").first.evaluate("one => one.style.transform")[:9] == zoomed[:9]

    page.keyboard.press("c")
    page.wait_for_selector(".frame image")
    box = page.locator(".frame").bounding_box()
    page.mouse.move(box["width"] * 0.4, box["height"] * 0.3)
    page.mouse.down()
    page.mouse.move(box["width"] * 0.7, box["height"] * 0.9)
    page.mouse.up()
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("Saved the box")
    expect(page.locator(".own-side")).to_contain_text("1 of 2")

    page.route("**/decisions/*", lambda route: route.abort(), times=1)
    assert keys(page, "su") == chosen
    assert actions(study) == ["same", "box"]
    before = page.inner_text(".review")
    keys(page, "x")
    assert keys(page, "u") == chosen
    assert page.inner_text(".review") == before
    page.reload()
    assert pair(page) == chosen
    expect(page.locator(".own-side")).to_contain_text("1 of 2")


def test_a_tab_undoes_and_overrides_nothing_of_another(study, ids, tab):
    one, other = tab(), tab()
    own = pair(one)[0]
    study.answer(own, next(n for name, n in ids.items() if name[2] == "5" and n != own), "yes")
    keys(one, "n")
    expect(one.locator("#toast")).to_contain_text("another window")
    keys(one, "n")
    study.merge("cat-02", "cat-03")
    keys(other, "u")
    assert actions(study) == ["same", "name", "merge"]
    keys(one, "u")
    assert list(study.history()["undone"][2:5]) == [False, True, False]


def test_details_are_saved_or_seen_not_to_be(study, tab):
    one, stale = (tab(page_of(study, "Raja")) for _ in range(2))
    one.fill("[name=aliases]", "cat-02")
    one.fill("[name=notes]", "Torn ear")
    expect(one.locator(".unsaved:visible")).to_contain_text("cat-02 is taken")
    one.reload()
    expect(one.locator("[name=notes]")).to_have_value("Torn ear")
    expect(one.locator("[name=aliases]")).to_have_attribute("aria-invalid", "true")
    stale.fill("[name=notes]", "Limps")
    stale.keyboard.press("Tab")
    expect(stale.locator(".unsaved:visible")).to_contain_text("Torn ear")
    assert study.individuals()["notes"][0] == "Torn ear"
    stale.click("text=Replace that")
    expect(stale.locator("#toast")).to_contain_text("to “Limps”")
    drawn = "all => all.length === 2 && all.every(one => one.naturalWidth)"
    expect(stale.locator(".plot").last).to_have_js_property("complete", True)
    expect(stale.locator(".plot").first).to_have_js_property("complete", True)
    assert stale.eval_on_selector_all(".plot", drawn)


def test_names_and_searches_mean_what_was_typed(study, tab):
    study.rename("cat-02", "cow007")
    study.rename("cat-03", "cow017")
    study.describe("cow007", sex="male")
    study.describe("cow017", sex="female")
    page = tab()
    page.keyboard.type("t017\n\n")
    expect(page.locator(".verdict")).to_contain_text("Did you mean cow017?")
    page.fill(".asking input", "cow 017")
    expect(page.locator(".verdict")).to_have_text("This is cow017.")
    page.evaluate("location.hash = 'catalogue'")
    expect(page.locator("dialog")).to_have_count(0)
    for typed, found in (("male", ["cow007"]), ("Cow 17", ["cow017"]), ("raj", ["Raja"])):
        page.fill("[type=search]", typed)
        assert page.locator(".card strong").all_inner_texts() == found
    assert actions(study)[4:] == []

    page.set_viewport_size({"width": 640, "height": 500})
    page.fill("[type=search]", "female")
    page.select_option("[aria-label=Sort]", "Last seen")
    page.locator(".card").last.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")
    scrolled = page.locator("main").evaluate("main => main.scrollTop")
    assert scrolled > 0
    page.locator(".card").last.click()
    page.wait_for_selector(".individual")
    for back in (page.go_back, page.reload):
        back()
        expect(page.locator("[type=search]")).to_have_value("female")
        expect(page.locator("[aria-label=Sort]")).to_have_value("Last seen")
        expect(page.locator("main")).to_have_js_property("scrollTop", scrolled)


def test_a_narrow_window_hides_no_control(study, ids, tab):
    for name in study.individuals()["identity"]:
        study.rename(name, f"{name}, the old female from the upper valley")
    study.answer(ids["2/4"], ids["2/5"], "yes")
    page = tab()
    page.goto(f"{page.url}/{ids['2/4']}")
    expect(page.locator(".own-side")).to_contain_text("Leave out")
    page.set_viewport_size({"width": 640, "height": 700})
    keys(page, "l")
    hidden = """all => all.filter((one) => {
        const { left, right, bottom } = one.getBoundingClientRect();
        const at = (x) => one.contains(document.elementFromPoint(x, bottom - 6));
        return !(at(left + 4) && at(right - 4));
    }).map((one) => one.textContent)"""
    assert page.locator(".chance").count()
    assert not page.eval_on_selector_all("nav a, .review button:not(.own *), .chance", hidden)


def test_verdicts_and_forms_follow_the_study(study, ids, tab):
    page = tab("overview")
    page.select_option("[name=to]", "secr")
    page.fill("[name=occasion]", "2w")
    page.click("text=Match again")
    expect(page.locator("#toast")).to_contain_text("Matching is done")
    assert [page.input_value(f"[name={name}]") for name in ("to", "occasion")] == ["secr", "2w"]

    slip = study.name(ids["4/4"], "cat-05")
    cure = study.name(ids["4/4"], "cat-04")
    last = study.discard([n for name, n in ids.items() if name[2] > "3" and name != "4/4"])
    page.click("nav a[href='#checks']")
    expect(page.locator(".verdict")).to_have_text("Nothing looks wrong.")
    study.undo(cure)
    expect(page.locator(".wrong_name")).to_be_visible()
    page.click("nav a[href='#review']")
    expect(page.locator("h1")).to_contain_text("the same animal as")
    study.undo(slip)
    study.discard(ids["4/4"])
    page.reload()
    expect(page.locator("h1")).to_have_text("Nothing is left to review")
    study.undo(last)
    expect(page.locator(".answers")).to_be_visible()


def test_a_doubtful_merge_and_undoing_an_add_are_asked_about(study, tab, send, caplog):
    study.describe("cat-02", sex="M")
    status, reply = send("decisions/merge", name="cat-02", into="Raja")
    assert status == 428
    assert "The sex of cat-02 is M, and that of Raja is F" in reply["detail"]
    page = tab("history")
    page.locator(".history button").last.click()
    expect(page.locator("dialog")).to_contain_text("Added 18 photos")
    assert actions(study) == ["describe"]
    study.merge("cat-02", "Raja")
    assert "may be two animals" in caplog.text
    page.click("text=Undo all of it")
    expect(page.locator("#toast")).to_contain_text("Undid: Added")


def test_animals_that_were_seen_together_are_not_merged_unasked(study, ids, send):
    study.correct([ids["1/1"], ids["2/1"]], date="2024-05-01 10:30")
    assert "seen together" in send("decisions/merge", name="cat-02", into="Raja")[1]["detail"]
    assert send("decisions/merge", name="cat-02", into="Raja", sure=True)[0] == 200


def test_a_dismissed_doubt_stays_dismissed_after_a_merge(study, ids):
    def doubt(*photos):
        with study.reading() as records:
            owners = (records.catalogue.owner[int(ids[one])].id for one in photos)
            return Finding("same_animal", 3, *(int(ids[one]) for one in photos), *owners, [])

    study.dismiss(**doubt("2/1", "3/1").about)
    study.merge("cat-02", "Raja")
    found = [doubt("1/1", "3/1"), doubt("1/1", "4/1")]
    with study.reading() as records:
        assert list(standing(found, records.catalogue)) == found[1:]


def test_bad_requests_are_refused_and_leave_nothing(study, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    gone = {"kind": "same_animal", "photos": [], "individuals": [1, 99]}
    with serving(study) as served:
        for route, body in (
            ("find", json.dumps({"folder": "~photos/2024"})),
            ("decisions/dismiss", json.dumps(gone)),
            ("decisions/merge", json.dumps({"name": None, "into": []})),
            ("decisions/undo", json.dumps({"decision": [1]})),
            ("dropped?name=a.jpg", b"no picture"),
            ("dropped?name=a.jpg", Path("photos/cat-01/1.jpg").read_bytes()[:700]),
        ):
            assert ask(served, f"{urlsplit(served).path}api/{route}", "POST", body)[0] == 400
        assert not list(scratch.glob("wildmatch-*/*/*"))


def test_the_reviewer_is_remembered(study, send, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDMATCH_CONFIG", str(tmp_path / "config"))
    send("who", who=" Zoë ")
    assert [wildmatch.Study("study", who).who for who in (None, "Ann")] == ["Zoë", "Ann"]


def test_a_turned_animal_is_laid_alike_and_marked_as_it_was_scored(study, ids, send):
    Image.open("photos/cat-01/4.jpg").rotate(90, expand=True).save("turned.png")
    turned = added(study, "turned.png")
    assert send(f"turn/{turned}/{ids['1/1']}")[1] == pytest.approx(270, abs=30)
    right, *wrong = (len(send(f"marks/{turned}/{ids[f'{n}/1']}")[1]) for n in "123456")
    assert right > 3 * max(wrong)


def added(study, file):
    Path("one.csv").write_text(f"path\n{file}\n")
    study.add("one.csv")
    return study.to_frame()["id"].iloc[-1]
