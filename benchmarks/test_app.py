"""The app on a study of 50,000 photos of 2,000 individuals, in Chromium.

The rows and their scores are made up. Each photo is a link to one of a few drawn frames of three
megapixels, and its content is taken to be its name, so that they count as different photos.
"""

import hashlib
import statistics
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from benchmarks.measuring import timed
from tests.browsing import browser, serving  # noqa: F401
from wildmatch.datasets.synthetic import draw_collection
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.identify_result import IdentifyResult
from wildmatch.openset.link_method import LinkMethod
from wildmatch.openset.odds import LinkModel
from wildmatch.openset.result_tables import SpeciesRun
from wildmatch.runs.match_result import ROW_COLUMNS, MatchResult
from wildmatch.runs.ranking import Ranking
from wildmatch.storage import content_hash
from wildmatch.study.checks import Finding
from wildmatch.study.store.kept_pictures import KeptPictures

PHOTOS, INDIVIDUALS, UNNAMED, BURST, DECISIONS = 50_000, 2000, 5000, 5, 10_000
ANSWERS, SECONDS_TO_LOOK = 20, 2
SCREENS = {
    "review": ".answers",
    "catalogue": ".card",
    "individual/1": ".tile",
    "photos": ".listing .tile",
    "stations": ".editable",
    "checks": ".finding",
    "overview": ".plot",
    "history": ".history",
}
# Gives the seconds from a key to the first frame that is painted with the next question.
# Its title is written once its pictures are ready.
ANSWER = """(key) => new Promise((resolve) => {
    const [started, title] = [performance.now(), document.querySelector(".review header")];
    const done = () => resolve((performance.now() - started) / 1000);
    new MutationObserver(() => requestAnimationFrame(done)).observe(title, { childList: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def made_up_run(truth, gallery, queries):
    """Each query has 30 candidates in the gallery and 30 among the queries. Some are right."""
    random, count = np.random.default_rng(0), len(queries)
    who = truth[pd.concat([queries.table, gallery.table]).index - 1]
    candidates = np.hstack(
        [random.integers(*ends, (count, 30)) for ends in ((count, len(who)), (0, count))]
    )
    own = pd.Series(who).groupby(who).indices
    candidates[:, :3] = [random.choice(own[one], 3) for one in who[:count]]
    candidates[candidates == np.arange(count)[:, None]] = -1
    strengths = random.normal(-3, 1, candidates.shape)
    strengths += (who[candidates] == who[:count, None]) * random.normal(
        5, 3, (count // BURST, 1)
    ).repeat(BURST, 0)
    individuals, names = pd.factorize(gallery.table["identity"])
    bursts = np.arange(len(who)) // BURST
    evidence = Evidence.of(bursts[:count], individuals, bursts, 0 * bursts, candidates, strengths)
    names = pd.DataFrame({"identity": names, "species": ""}, dtype=object)
    part = SpeciesRun("", LinkMethod(evidence, LinkModel()), np.arange(len(who)), names)

    settings = {
        "top": 1,
        "threads": 1,
        **dict.fromkeys(["preset", "foreground", "prompt", "enhance"]),
    }
    sides, zeros = {"gallery": gallery, "query": queries}, np.zeros((count, 1), np.float32)
    record = {
        "command": "identify",
        "settings": settings,
        "roots": dict.fromkeys(sides, gallery.root),
    }
    tables = (one.to_frame()[ROW_COLUMNS] for one in (queries, gallery))
    ranking, skipped = (
        Ranking(zeros.astype(np.int32), zeros, {}, zeros),
        pd.DataFrame(columns=["path", "reason", "id"]),
    )
    matches = MatchResult(*tables, skipped, record, ranking, None, sides, {})
    return IdentifyResult(pd.DataFrame(), matches, species_runs=[part]).answered(None)


@pytest.fixture
def study(tmp_path, monkeypatch):
    def by_name(file):
        return hashlib.sha256(file.name.encode()).hexdigest()

    def linked(kept, files, frames):
        kept.folder.mkdir()
        for frame in frames:
            file = files.file(frame)
            name = f"{frame}-whole-{file.stat().st_size}-{content_hash(file.resolve())}.jpg"
            (kept.folder / name).symlink_to(file)
        kept.copies = KeptPictures(kept.folder.parent).copies

    for name in ("content_hash", "picture_hash"):
        monkeypatch.setattr(f"wildmatch.study.store.photo_files.{name}", by_name)
    monkeypatch.setattr(KeptPictures, "make", linked)
    frames = sorted(draw_collection(tmp_path / "drawn", 3).parent.glob("*/*.jpg"))
    for frame in frames:
        Image.open(frame).resize((2048, 1536)).save(frame, quality=90)
    (photos := tmp_path / "photos").mkdir()
    for number in range(PHOTOS):
        (photos / f"{number}.jpg").symlink_to(frames[number % len(frames)])

    random, encounter = np.random.default_rng(0), np.arange(PHOTOS) // BURST
    truth = np.append(np.arange(INDIVIDUALS), random.integers(INDIVIDUALS, size=PHOTOS))[encounter]
    dates = pd.Timestamp("2016-01-01") + pd.to_timedelta(8 * encounter + 1, "h")
    columns = {
        "path": [f"{number}.jpg" for number in range(PHOTOS)],
        "identity": [f"cat-{one}" for one in truth[:-UNNAMED]] + [""] * UNNAMED,
        "date": dates,
        "session": dates.year,
        "encounter": encounter,
        "station": [f"S{one % 200}" for one in encounter],
        "viewpoint": np.where(encounter % 3, "left", "right"),
        "bbox": "[200, 200, 1700, 1200]",
    }
    places = pd.DataFrame(random.integers(30_000, size=(200, 2)), columns=["x", "y"])
    places.assign(station=[f"S{n}" for n in places.index]).to_csv(tmp_path / "xy.csv", index=False)
    monkeypatch.setattr(
        "wildmatch.study.matching.identify", lambda *sides, **_: made_up_run(truth, *sides)
    )
    study = wildmatch.Study(tmp_path / "study")
    study.add(wildmatch.load(pd.DataFrame(columns), root=photos), stations=tmp_path / "xy.csv")
    with study.writing() as records:
        owner = records.catalogue.owner
        for photo in range(1, DECISIONS + 1):
            study.record("name", photos=[photo], individual=owner[photo].id)
        pairs = [(n, n + BURST) for n in range(1, 2000, 2 * BURST)]
        found = [Finding("same_animal", 3, *two, *(owner[n].id for n in two), []) for two in pairs]
        study.database.set("checked", {"decisions": 1, "findings": found})
    return wildmatch.Study(study.folder)


def test_screens_and_answers(report, study, browser):  # noqa: F811
    report(f"opening the study: {timed(study.census)[1]:.1f} s")
    with serving(study) as address:
        page, seconds = browser.new_page(viewport={"width": 1440, "height": 900}), {}
        for name, sign in SCREENS.items():
            page.goto(f"{address}#who")
            time.sleep(2 * SECONDS_TO_LOOK)  # The last screen's thumbnails are still being made.
            started = time.perf_counter()
            page.goto(f"{address}#{name}")
            page.wait_for_selector(sign)
            seconds[name] = time.perf_counter() - started
        report(
            ", ".join(f"{name} {taken:.2f} s" for name, taken in seconds.items()) + " (target: 1 s)"
        )
        source = {"path": str(study.folder.parent / "photos")}
        route = f"{address}api/sources/preview"
        taken = timed(lambda: page.request.post(route, data=source, timeout=0))[1]
        report(f"showing how a folder of {PHOTOS:,} photos is read: {taken:.1f} s")
        page.goto(f"{address}#review")
        page.wait_for_selector(".answers")
        waits = []
        for key in "sssd" * (ANSWERS // 4):  # N does nothing where a name is asked about again.
            time.sleep(SECONDS_TO_LOOK)
            waits.append(page.evaluate(ANSWER, key))
        median, undo = statistics.median(waits), page.evaluate(ANSWER, "u")
    report(f"next question: median {median:.3f} s, slowest {max(waits):.3f} s (target: 0.2 s)")
    report(f"undo: {undo:.2f} s")
    assert len(study.history()) == 1 + DECISIONS + ANSWERS + 1
    assert max(seconds.values()) < 1
    assert median < 0.2
