"""Whole tasks in the app, in real browsers."""

import http.client
import json
import shutil
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest

import wildmatch
from tests.browsing import serving
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch.study.open_run import study_of

READY = "main:not([inert]) .review:not([aria-busy=true])"
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def address(study):
    with serving(study) as address:
        yield address


def shown(window):
    """The numbers of the photos that are compared."""
    window.wait(READY)
    return [source.split("/")[1] for source in window.attributes(".pane img", "src")]


def exported(window, to):
    window.click("nav a[href='#overview']")
    window.choose("select[name=to]", to)
    window.click("form:has([name=to]) .main")
    content = window.download(".exported a")
    return content if to == "table" else ZipFile(BytesIO(content))


def review_all(window, cat, named):
    for _ in range(40):
        if not (pair := [cat[number] for number in shown(window)]):
            return
        key = "s" if pair[1:] == pair[:1] else "d" if pair[0] in named else "n"
        if key == "s":
            window.wait(".marks line")
        named |= set(pair[:1] * (key == "n"))
        window.press(key)


def test_a_season_from_review_to_capture_histories(study, ids, address, window):
    window.go(address)
    first = shown(window)
    window.double_click(".answers .different")
    assert shown(window) != first
    window.go(address)
    shown(window)
    assert len(study.history()) == 3
    window.press("u")
    assert shown(window) == first

    window.press("m")
    window.press("+")
    window.press("b")
    review_all(window, {number: name[0] for name, number in ids.items()}, set("123456"))
    assert "Nothing is left" in window.text("main")

    window.click("nav a[href='#catalogue']")
    window.type("input[type=search]", "id-002")
    window.click(".card")
    window.wait(".individual .plot")
    window.click(".individual .bar button")
    window.type(".asking input", HOSTILE + "\n")
    window.wait_for_text("h1", HOSTILE)
    window.click("nav a[href='#overview']")
    window.wait_for_text(".figure", "8")
    window.choose("select[name=session]", "2025")
    lines = exported(window, "mark").read("histories.inp").decode().splitlines()
    histories = [line.split()[-2] for line in lines if line]
    assert histories == ["11"] * 8


@pytest.mark.parametrize("window", ["chromium"], indirect=True)
def test_mistakes_are_found_and_cured(study, ids, address, window):
    study.name([ids["3/4"], ids["3/5"]], "twin")
    study.name(ids["4/4"], "cat-05")
    study.merge("cat-02", "Raja")
    window.go(address + "#checks")
    for kind in ("same_animal", "wrong_name", "two_animals"):
        window.click(f".{kind} .main[aria-disabled=false]")
        window.wait(f"main:not([inert]):not(:has(.{kind}))")
    window.wait_for_text(".verdict", "Nothing looks wrong")

    window.click("nav a[href='#catalogue']")
    window.type("input[type=search]", "cat-06")
    window.click(".card")
    window.choose(".individual select", "M")
    window.wait_for_text("#toast", "the sex of cat-06")
    window.click(".guessed .bar button")
    window.click(".chosen-tools .main")
    window.wait_for_text("main", "Photos (5)")
    window.click(".tile")
    window.click("text=Correct the box")
    window.wait(".frame image")
    window.drag(".frame", (0.3, 0.2), (0.7, 0.8))
    window.click("text=Use this box")
    window.wait_for_text(".history", "Corrected the box")

    Path("out.csv").write_bytes(exported(window, "table"))
    table = read_csv("out.csv")
    assert list(table.groupby(table["path"].str[7:13])["identity"].nunique()) == [1] * 6
    assert table["identity"].nunique() == 6
    (boxed,) = table[table["bbox"] != ""].itertuples()
    assert (boxed.identity, boxed.sex) == ("cat-06", "M")


@pytest.mark.parametrize("window", ["chromium"], indirect=True)
def test_a_dropped_photo_is_named_and_not_added(study, address, window):
    window.go(address)
    window.wait(READY)
    window.drop(Path("known.csv"))
    window.wait_for_text("main", "it is not an image")
    window.drop(Path("photos/cat-01/4.jpg"))
    window.wait_for_text("h1", "Probably Raja")
    assert len(study.history()) == 2


def ask(address, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request(method, path, body, {"Content-Type": "application/json", **headers})
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, content


def test_only_its_own_page_gets_only_the_studys_photos(study, address):
    start, discard = urlsplit(address).path, ("POST", '{"photos": [1]}')
    assert ask(address, f"{start}pictures/1/large")[0] == 200
    assert ask(address, "/pictures/1/large")[0] == 403
    assert ask(address, f"{start[:-2]}/api/status")[0] == 403
    assert ask(address, f"{start}api/status", Host="other.test")[0] == 403
    assert ask(address, f"{start}api/decisions/discard", *discard, Origin="null")[0] == 403
    assert ask(address, f"{start}api/decisions/discard?answering=true", *discard)[0] == 400
    assert ask(address, f"{start}api/decisions/close", "POST", "{}")[0] == 400
    for path in ("pictures/999/large", "shared/../../writing.py", "exports/study.sqlite"):
        assert ask(address, start + path)[0] in (400, 404)
    assert len(study.history()) == 2


def test_the_kept_picture_stands_in_for_a_file_that_is_gone_or_replaced(study, address):
    paths = [f"{urlsplit(address).path}pictures/{photo}/frame" for photo in (1, 2)]
    before = [ask(address, path) for path in paths]
    shutil.copy("photos/cat-02/1.jpg", "photos/cat-01/1.jpg")
    Path("photos/cat-01/2.jpg").unlink()
    assert [ask(address, path) for path in paths] == before
    start = urlsplit(address).path
    assert json.loads(ask(address, f"{start}api/missing")[1])["count"] == 2
    shutil.rmtree("study/kept-pictures")
    assert b"has been replaced" in ask(address, f"{start}pictures/1/frame")[1]


def test_a_run_opens_with_the_options_that_were_asked_for(run, study):
    for name in ("known.csv", "new.csv"):
        read_csv(name).assign(station="ridge").to_csv(name, index=False)
    Path("stations.csv").write_text("station,x,y\nridge,100,200\nford,900,200\n")
    asked = "--stations", "stations.csv", "--max-speed", "5km/h", "--false-match-rate", "0.2"
    run("identify", "known.csv", "--query", "new.csv", "--out", "r", *asked, *NO_WEIGHTS_FLAGS)
    opened = study_of(Path("r"))
    options = opened.database.setting("options")
    assert [options[name] for name in ("preset", "backbone", "max_speed", "false_match_rate")] == [
        *("auto", "vlad", "5km/h", 0.2)
    ]
    assert sorted(opened.stations()["x"]) == [100, 900]


def test_a_run_opens_with_its_decisions(run, study):
    run(
        "identify",
        "known.csv",
        "--query",
        "new.csv",
        "--out",
        "r",
        "--preset",
        "fast",
        *NO_WEIGHTS_FLAGS,
    )
    rows = ["query,decision", "photos/cat-01/4.jpg,accept", "photos/cat-02/4.jpg,reject"]
    Path("r/decisions.csv").write_text("\n".join(rows))
    table = study_of(Path("r")).to_frame()
    table.index = table["path"].str.removeprefix("photos/")
    assert table["identity"]["cat-01/4.jpg"] == table["guess"]["cat-01/5.jpg"] == "Raja"
    assert table["guess"]["cat-02/4.jpg"] != "cat-02"
    assert (table["identity"] != "").sum() == 19
    assert len(study_of(Path("r")).history()) == 2
    assert len(wildmatch.load("r/study")) == 34

    opened = study_of(Path("r"))
    opened.name(table["id"]["cat-07/4.jpg"], "Tom")
    opened.answer(table["id"]["cat-03/4.jpg"], table["id"]["cat-03/1.jpg"], "no")
    opened.rename("Raja", "Rani")
    opened.set_flank(table["id"]["cat-01/1.jpg"], "left")
    assert "made in the app are included" in run("enrol", "r").err
    rows = read_csv("gallery.csv").set_index("path").rename(index=lambda path: path[7:])
    assert list(rows.loc["cat-07/4.jpg", ["identity", "confirmed"]]) == ["Tom", "yes"]
    assert list(rows.loc["cat-01/1.jpg", ["identity", "alias", "viewpoint"]]) == [
        "Rani",
        "Raja",
        "left",
    ]
    assert list(rows.loc["cat-01/5.jpg", ["identity", "confirmed"]]) == ["Rani", "no"]
    assert "cat-03/4.jpg" not in rows.index
    assert len(opened.history()) == 6


@pytest.mark.parametrize("window", ["chromium"], indirect=True)
def test_two_copies_disagreements_are_settled_in_the_app(study, copy, ids, window):
    study.name(ids["2/4"], "Raja")
    study.new(ids["7/4"], "Tom")
    study.describe("Raja", sex="M")
    copy.name(ids["2/4"], "cat-02")
    copy.new(ids["7/5"], "Tom")
    copy.describe("Raja", sex="")
    study.add(copy)
    with serving(study) as address:
        window.go(address)
        window.wait_for_text(".review header", "tester said Raja, and colleague said cat-02")
        window.wait(READY)
        window.press("s")
        window.wait_for_text("h1", "Is Tom (2) the same animal as Tom?")
        window.wait(READY)
        window.press("s")
        window.wait_for_text(".said", "Merged Tom (2) into Tom")
        window.click("nav a[href='#checks']")
        window.click(".disagreement button")
        window.wait("main:not([inert]):not(:has(.disagreement))")
    table = study.individuals().set_index("identity")
    assert list(table["photos"][["Raja", "cat-02", "Tom"]]) == [3, 4, 2]
    assert table["sex"]["Raja"] == "M"
