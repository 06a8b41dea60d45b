"""From cards to exports, with no terminal."""

import shutil
import threading
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import wildmatch
from tests.browsing import serving
from tests.detection.scenes import frame, walk, written
from tests.helpers import NO_WEIGHTS, read_csv
from tests.study.test_app import address  # noqa: F401
from tests.study.test_slips import actions, expect, keys, send, tab  # noqa: F401
from wildmatch.messages import progress


def choose_path(page, button, path):
    page.get_by_role("button", name=button).click()
    expect(page.get_by_label("Path")).not_to_have_value("")
    page.get_by_label("Path").fill(str(path))
    page.keyboard.press("Enter")
    if Path(path).is_dir():
        page.click("text=Use this folder")


def fill_in(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Tab")


def downloaded(page, to):
    page.select_option("[name=to]", to)
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.click(".exported a")
    return ZipFile(BytesIO(download.value.path().read_bytes()))


def test_a_study_is_made_and_filled_from_a_sheet_whose_columns_are_corrected(
    browser, drawn, tmp_path, monkeypatch, without_matching
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(drawn, "disk")
    rows = [(f"cat-0{n}/1.jpg", f"K{n}", f"0{n}/03/2024", "ridge") for n in (1, 2, 3)]
    pd.DataFrame(rows, columns=["Aaa", "Bbb", "date", "station"]).to_csv("odd.csv", index=False)
    page = browser.new_page()
    with serving(None) as start:
        page.goto(start)
        page.get_by_label("Name").fill("disk")
        page.click("text=Make the study")
        expect(page.locator("#toast")).to_contain_text("exists already")
        page.get_by_label("Name").fill("lynx")
        page.click("text=Make the study")
        choose_path(page, "Choose a folder or a sheet", "odd.csv")
        expect(page.locator(".warning")).to_contain_text("Say which column holds each photo's file")
        page.get_by_label("Aaa").select_option("path")
        expect(page.locator(".page")).to_have_attribute("aria-busy", "false")
        page.get_by_label("Bbb").select_option("identity")
        page.fill("[name=root]", "disk")
        page.fill("[name=species]", "Lynx lynx")
        page.get_by_label("Dates").select_option("day")
        expect(page.locator("main")).to_contain_text("2 Mar 2024")
        fill_in(page, "Session", "wet")
        expect(page.locator("[data-session]")).to_have_text(["wet"] * 3)
        page.fill("[name=session]", "2024")
        page.click("text=Add these photos")
        expect(page.locator(".added")).to_contain_text("Added 3 photos")
        page.click("#study")
        page.click(".recent button:has-text('lynx')")
        expect(page.locator(".card")).to_have_count(3)
    page.close()
    table = wildmatch.load("lynx").table
    assert list(table.iloc[1][["identity", "session", "date"]]) == ["K2", "2024", "2024-03-02"]
    assert set(table["species"]) == {"Lynx lynx"}


def test_folders_are_not_taken_for_animals_until_a_person_says_so(study, send, without_matching):  # noqa: F811
    for place in ("ridge", "ford"):
        written(Path("cards", place), [frame(len(place), (1, 20, 200))])
    found = send("sources/preview", path="cards")[1]
    assert found["problem"] == "Say what each level of folders is named after."
    found = send("sources/preview", path="cards", levels={0: "station"})[1]
    assert [found[name] for name in ("problem", "stations", "named")] == ["", 2, 0]


def test_a_workbook_with_a_sheet_for_each_animal_is_asked_about(study, send):  # noqa: F811
    with pd.ExcelWriter("book.xlsx") as book:
        for n, name in (1, "F1"), (2, "M2"):
            rows = pd.DataFrame({"path": [f"photos/cat-0{n}/1.jpg"], "Aaa": "wet season"})
            rows.to_excel(book, sheet_name=name, index=False)
    assert send("sources/preview", path="book.xlsx")[1]["problem"].endswith("“Sheet names”.")
    for titles, named in ("identity", 2), ("unused", 0):
        found = send("sources/preview", path="book.xlsx", titles=titles, columns={"Aaa": "session"})
        assert (found[1]["problem"], found[1]["named"]) == ("", named)
        assert found[1]["sample"][0]["session"] == "wet season"


def test_stations_are_typed_checked_and_mapped(study, tab):  # noqa: F811
    page = tab("stations")
    page.click("text=Add a station")
    page.keyboard.type("ford")
    page.click("text=Save the changes")
    expect(page.locator(".warning")).to_contain_text("Give the position of ford")
    page.get_by_label("East, in m").last.fill("6000")
    page.get_by_label("North, in m").last.fill("far")
    page.click("text=Save the changes")
    expect(page.locator(".warning")).to_contain_text("ford: x or y is not a number")
    page.reload()
    page.get_by_label("North, in m").last.fill("700")
    page.click("text=Save the changes")
    expect(page.locator("#toast")).to_contain_text("Undo")
    assert list(study.stations().set_index("station").loc["ford", ["x", "y"]]) == [6000, 700]
    assert "ford" in page.request.get(page.locator(".plot").evaluate("one => one.src")).text()

    Path("more.csv").write_text("Aaa,x,y\npass,7000,100\n")
    choose_path(page, "Read a sheet", "more.csv")
    page.get_by_label("Aaa").select_option("station")
    page.click("text=Use these stations")
    expect(page.locator(".editable tr")).to_have_count(8)


def test_a_clock_and_a_session_are_corrected_for_many_photos(study, tab):  # noqa: F811
    page = tab("photos")
    page.select_option("[name=station]", "=S4")
    page.click("text=Choose all 8")
    page.click("text=Clock…")
    page.get_by_label("Clock showed").fill("2025-06-01 00:00")
    page.get_by_label("It really was").fill("later")
    page.keyboard.press("Enter")
    expect(page.locator("dialog .warning")).to_contain_text("later")
    page.get_by_label("It really was").fill("2025-06-03 00:00")
    page.keyboard.press("Enter")
    expect(page.locator(".tile").first).to_contain_text("3 Jun 2025")
    page.locator(".tile").nth(1).click()
    page.locator(".tile").nth(3).click(modifiers=["Shift"])
    page.click("text=Session…")
    page.get_by_label("The session", exact=True).fill("2026")
    page.keyboard.press("Enter")
    expect(page.locator(".tile:has-text('2026')")).to_have_count(3)
    table = wildmatch.load(study).table
    days = table["date"].str[:10].groupby(table["station"]).unique()
    assert [list(days[name]) for name in ("S4", "S5")] == [["2025-06-03"], ["2025-06-08"]]


def test_confirmed_photos_are_set_aside_only_after_a_warning(study, ids, send):  # noqa: F811
    photos = [int(ids[name]) for name in ("1/1", "2/4", "3/4")]
    assert send("decisions/set_unusable", photos=photos[1:])[0] == 200
    status, reply = send("decisions/set_unusable", photos=photos)
    assert (status, reply["detail"]) == (428, "This takes 1 confirmed photo away from Raja.")
    assert actions(study) == ["unusable"]


def test_a_frame_that_was_called_empty_is_seen_and_restored(browser, tmp_path):
    table = written(tmp_path / "S1", walk(0, 1), [frame(0)] * 2).assign(station="S1")
    study = wildmatch.Study(tmp_path / "study")
    empty = study.add(table, detector="motion", preset="fast", **NO_WEIGHTS)["empty"]
    page = browser.new_page()
    with serving(study) as start:
        page.goto(f"{start}#photos")
        page.select_option("[name=kind]", "empty")
        expect(page.locator(".tile")).to_have_count(empty)
        page.locator(".tile img[src^=pictures]").first.evaluate("one => one.decode()")
        page.locator(".tile").first.click()
        page.click("text=Restore: there is an animal")
        expect(page.locator(".tile")).to_have_count(empty - 1)
    page.close()
    assert len(study.to_frame()) == 4


def test_a_job_shows_its_progress_lets_the_review_go_on_and_is_cancelled(study, tab, monkeypatch):  # noqa: F811
    may_go_on = threading.Event()

    def match(_):
        with progress("Scoring pairs", 40) as advance:
            advance(10)
            may_go_on.wait(60)
            advance(10)
        study.rename("Raja", "too late")

    monkeypatch.setattr(wildmatch.Study, "match", match)
    page = tab("overview")
    page.click("text=Match again")
    expect(page.locator("#jobs")).to_contain_text("Scoring pairs: 10 of 40")
    page.click("nav a[href='#review']")
    keys(page, "")
    keys(page, "d")
    page.locator(".job:visible button").click()
    expect(page.locator("#jobs")).to_contain_text("Stopping")
    may_go_on.set()
    expect(page.locator("#toast")).to_contain_text("Matching was cancelled")
    assert actions(study) == ["mixed"]


def test_an_add_from_the_command_line_shows_without_a_reload(run, study, tab, without_matching):  # noqa: F811
    page = tab("catalogue")
    written(Path("more"), [frame(0, (1, 20, 200))]).assign(identity="Zed").to_csv("more.csv")
    run("add", "study", "more.csv")
    expect(page.locator(".card").last).to_contain_text("Zed")


def test_each_export_is_one_file_and_says_what_it_lacks(study, ids, tab, send):  # noqa: F811
    study.correct(ids["1/1"], station="")
    rows = [(f"S{n}", -1 - n / 100, 36.8, "2024-01-01", "2025-12-31") for n in range(1, 6)]
    study.set_stations(pd.DataFrame(rows, columns=["station", "lat", "lon", "start", "end"]), 2024)
    page = tab("overview")
    page.select_option("[name=to]", "wildbook")
    page.get_by_role("button", name="Export").click()
    expect(page.locator(".exported")).to_contain_text("Fill in “Location”.")
    fill_in(page, "Location", "Kenya")
    packed = downloaded(page, "wildbook")
    assert sum(name.endswith(".jpg") for name in packed.namelist()) == 18
    assert set(pd.read_excel(packed.open("wildbook.xlsx"))["Encounter.locationID"]) == {"Kenya"}
    packed.extractall("back")
    uses = {one["name"]: one["use"] for one in send("sources/preview", path="back")[1]["columns"]}
    assert (uses["Encounter.year"], uses["Encounter.state"]) == ("As its format says", "unused")

    page.select_option("[name=to]", "camtrap-dp")
    fill_in(page, "UTC offset", "+03:00")
    packed = downloaded(page, "camtrap-dp")
    media = read_csv(packed.open("media.csv"))
    assert len(media) == 17
    assert {"datapackage.json", *media["filePath"]} <= set(packed.namelist())


@pytest.mark.parametrize("route", ["folder", "sources/preview", "stations/preview"])
def test_a_path_that_is_not_there_is_refused(send, route):  # noqa: F811
    for path in ("~photos/2024", "a\0b", "x" * 5000):
        status, reply = send(route, path=path)
        assert (status, reply["detail"][:11]) == (400, "There is no")
