import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wildmatch
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from tests.scenes import draw_scenes

NAMES = {"cat-01": "<b>Zoë</b>", "cat-02": "</script><script>throw 1</script>", "cat-03": "{{7*7}}"}


@pytest.fixture
def table(run, drawn):
    """25 queries, of which one is labelled wrongly and one is missing."""
    rows = read_csv(drawn / "metadata.csv").replace({"identity": NAMES})
    rows.loc[rows["path"].str.endswith("3.jpg"), "split"] = "query"
    rows.loc[39, "identity"] = "cat-07"
    rows.loc[40] = ["<i>gone.jpg", "", "query", ""]
    rows.to_csv("t.csv", index=False)
    return ["t.csv", "--root", drawn, *NO_WEIGHTS_FLAGS]


def shown_pictures(page):
    widths = page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)")
    assert all(widths)
    return len(widths)


def lines(page):
    page.wait_for_selector("dialog[open] line", state="attached")
    read = "all => all.map(one => ['x1', 'y1', 'x2', 'y2'].map(name => +one.getAttribute(name)))"
    return np.array(page.eval_on_selector_all("dialog line", read))


def test_a_match_that_was_zipped_and_sent(run, table, open_page):
    run("match", *table, "--out", "r")
    shutil.unpack_archive(shutil.make_archive("sent", "zip", "r"), "elsewhere")
    shutil.rmtree("r")
    page = open_page(Path("elsewhere"))
    assert page.inner_text("#position") == "1\N{EN DASH}20 of 25"
    assert shown_pictures(page) == 19 * 5 + 1  # And the plot.
    assert not page.query_selector("b, i")
    assert all(name in page.inner_text("main") for name in NAMES.values())
    best = page.eval_on_selector_all(".asked + figure meter", "all => all.map(one => one.value)")
    assert best == sorted(best)
    for row in page.query_selector_all("section")[1:]:
        assert len({name.inner_text() for name in row.query_selector_all(".choice strong")}) == 4

    page.keyboard.press("End")
    assert page.inner_text("#position") == "21\N{EN DASH}25 of 25"
    page.keyboard.press("Enter")
    assert len(lines(page)) >= 10
    widths = "all => all.map(one => one.getBoundingClientRect().width)"
    before = np.array(page.eval_on_selector_all(".pane img", widths))
    page.keyboard.press("+")
    assert page.eval_on_selector_all(".pane img", widths) == pytest.approx(1.5 * before, abs=1)
    page.keyboard.press("m")
    page.wait_for_selector("dialog line", state="detached")
    page.keyboard.press("Escape")
    page.click("text=Wrong")
    assert page.locator(".asked small").all_inner_texts() == ["cat-08/5.jpg"]
    page.click("[data-kind='']")
    page.fill("#search", "CAT-04/4")
    assert page.locator("section").count() == 1


def test_points_lie_on_the_same_marks_of_a_turned_photo(run, drawn, open_page):
    photo = Image.open(drawn / "cat-01/1.jpg").crop((64, 0, 448, 384))
    Path("known/a").mkdir(parents=True)
    photo.save("known/a/1.png")
    photo.rotate(90).save("new.png")
    run("match", "known", "--query", "new.png", "--rotations", "--out", "r", *NO_WEIGHTS_FLAGS)
    page = open_page(Path("r"))
    page.click(".choice")
    ends = lines(page)
    assert np.median(np.abs(np.diff(ends[:, 2:] - ends[:, :2], axis=0))) < 6
    patches = []
    page.keyboard.press("m")
    screen = Image.open(io.BytesIO(page.locator(".stage").screenshot())).convert("L")
    for x, y in ends[0].reshape(2, 2):
        patches.append(np.ravel(screen.crop((x - 16, y - 16, x + 16, y + 16))))
    assert np.corrcoef(patches)[0, 1] > 0.5


def test_identify_has_a_row_per_individual(run, table, open_page):
    run("identify", *table, "--out", "r")
    page = open_page(Path("r"))
    names = set(read_csv("r/identities.csv")["identity"].replace("", "No name"))
    assert sorted(page.locator("section h2").all_inner_texts()) == sorted(names)
    assert shown_pictures(page) == 24 + 8 * 3  # Each row has three candidates.
    page.click("[data-kind=known]")
    assert page.locator("section").count() == 8
    assert not page.query_selector("b, i")


@pytest.mark.parametrize(
    ("command", "pictures"),
    [
        (["sweep", "--leave-one-out", "--k", "2,4", *NO_WEIGHTS_FLAGS], 1),
        (["cfr", "--preset", "global", "--backbone", "vlad"], 1),
        (["audit", "--mask", "centre"], 2),
        (["mask"], 10),
    ],
)
def test_other_runs_and_writing_a_report_again(run, open_page, command, pictures):
    rows = draw_scenes(Path("in"), own_background=False, individuals=3)
    rows.loc[9] = ["0-0.jpg", "<b>", "0-0.png", ""]
    rows.to_csv("in/metadata.csv", index=False)
    run(*command, "in", "--out", "r")
    written = Path("r/report.html").read_bytes()
    shutil.rmtree("r/report-pictures", ignore_errors=True)
    run("report", "r")
    assert Path("r/report.html").read_bytes() == written
    assert shown_pictures(open_page(Path("r"))) == pictures


def test_a_reports_pictures_are_not_taken_for_photos(run, drawn):
    shutil.copytree(drawn / "cat-01", "a")
    run("match", ".", "--query", drawn / "cat-02", "--out", ".", *NO_WEIGHTS_FLAGS)
    assert len(list(Path("report-pictures").iterdir())) >= 6
    assert len(wildmatch.load(".")) == 5


def test_a_page_without_its_pictures_says_so(drawn, tmp_path, open_page):
    wildmatch.match(drawn, preset="global", backbone="vlad", mask="centre").save(tmp_path)
    wildmatch.write_report(tmp_path)
    assert not open_page(tmp_path).is_visible("#lost")
    shutil.move(tmp_path / "report-pictures", tmp_path / "other")
    (tmp_path / "moved").mkdir()
    shutil.move(tmp_path / "report.html", tmp_path / "moved")
    assert "missing" in open_page(tmp_path / "moved").wait_for_selector("#lost").inner_text()


def test_namesakes_of_two_species_get_a_row_each(run, drawn, open_page):
    table = (
        wildmatch.load(drawn).to_frame()[:10].assign(identity="1", species=["a"] * 5 + ["b"] * 5)
    )
    table.to_csv("t.csv", index=False)
    run("identify", "t.csv", "--root", drawn, "--out", "r", "--preset", "fast", *NO_WEIGHTS_FLAGS)
    text = open_page(Path("r")).inner_text("body")
    assert "1. a/1" in text
    assert "1. b/1" in text
