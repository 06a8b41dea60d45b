"""From the photos of a drawn survey to its density and its report."""

import base64
import io
import re
import shutil
from pathlib import Path

import cv2
import pytest
from PIL import Image

import wildmatch
from tests.browsing import serving
from tests.helpers import NO_WEIGHTS, read_csv
from wildmatch.cli.app import main
from wildmatch.datasets.synthetic_survey import SimulatedSurvey


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with pytest.raises(SystemExit) as stop:
        main(["demo", "--survey", "--out", str(folder := tmp_path_factory.mktemp("demo"))])
    assert not stop.value.code
    return folder


@pytest.fixture
def study(demo, tmp_path):
    yield (opened := wildmatch.Study(shutil.copytree(demo / "study", tmp_path / "study"), "Ana"))
    opened.close()


def pictures_in(page):
    coded = re.findall(r'src="data:image/jpeg;base64,([^"]*)', page)
    return [Image.open(io.BytesIO(base64.b64decode(one))) for one in coded]


def words_in(page):
    return re.sub(r'base64,[^"]*', "", page)


def test_the_demo_holds_its_true_density_and_is_never_replaced(demo, run):
    (found,) = wildmatch.estimate(demo / "study")["sessions"]
    assert found["low"] < SimulatedSurvey().density < found["high"]
    assert "exists" in run("demo", "--survey", "--out", demo, "--force", status=2).err


def test_the_report_has_the_figures_and_no_positions(study, run, tmp_path):
    study.rename("cat-01", "<b>Raja</b>")
    study.describe("cat-02", notes="Dens by the old mine")
    study.discard(study.to_frame().query("identity == ''")["id"].iloc[0])
    density = re.search(r"\S+ animals per .*", run("estimate", "study").out)[0]
    run("report", "study")
    page = Path("survey.html").read_text("utf-8")

    individuals = study.individuals()
    assert page.count("<article>") == len(pictures_in(page)) == len(individuals)
    assert density in page and "&lt;b&gt;Raja" in page and "<b>" not in page
    assert re.search(r"1 \(1\.\d%\) were unclassifiable", page) and "Ana: 1" in page
    assert all(day in page for day in individuals["last_seen"])
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    secrets = ["501600", "4001600", "old mine", str(tmp_path)]
    assert [one for one in secrets if one in words_in(page)] == []

    assert "--force" in run("report", "study", status=2).err
    run("report", "study", "--coordinates", "--force")
    assert "4001600" in words_in(Path("survey.html").read_text("utf-8"))


def test_the_report_shows_the_sharp_photo_of_each_side_and_nothing_private(drawn, run):
    shutil.copytree(drawn / "cat-01", "cat")
    for name in ("1", "4"):
        cv2.imwrite(f"cat/{name}.jpg", cv2.blur(cv2.imread(f"cat/{name}.jpg"), (15, 15)))
    tags = Image.Exif()
    tags[0x010E] = "At 1.2921 S"
    Image.open("cat/2.jpg").save("cat/2.jpg", exif=tags)
    table = read_csv(drawn / "metadata.csv")[:5][["identity"]].assign(
        path=[f"cat/{number}.jpg" for number in range(1, 6)],
        viewpoint=["left", "left", "right", "right", "right"],
        may_show_people=["", "", "yes", "", "yes"],
        station="-1.2921_36.8219",
    )
    table.to_csv("photos.csv", index=False)
    wildmatch.Study("undated").add("photos.csv", **NO_WEIGHTS)

    assert "no date" in run("report", "undated").err
    page = Path("survey.html").read_text("utf-8")
    assert "There is no estimate" in page and "2921" not in words_in(page)
    for shown, expected in zip(pictures_in(page), "24", strict=True):
        assert not shown.getexif()
        small = [one.resize((8, 6)).tobytes() for one in (shown, Image.open(f"cat/{expected}.jpg"))]
        assert max(abs(a - b) for a, b in zip(*small, strict=True)) < 6


def test_the_overview_has_the_density_and_the_report(study, browser, tmp_path):
    study.correct(study.to_frame()["id"][:1], date="1999-01-01", session="1999")  # No survey.
    page = browser.new_page()
    with serving(study) as address:
        page.goto(f"{address}#overview")
        page.get_by_text("animals per 100 km²").wait_for(timeout=60_000)
        page.get_by_label("Occasion").first.fill("soon")
        page.get_by_role("button", name="Estimate").click()
        assert "soon" in page.inner_text(".density .warning")
        page.get_by_label("Occasion").first.fill("2w")
        page.get_by_text("Write the survey report").click()
        with page.expect_download(timeout=60_000) as download:
            page.get_by_text("Download the report").click(timeout=60_000)
        assert "Occasions were 14-day periods" in download.value.path().read_text("utf-8")
    page.close()
