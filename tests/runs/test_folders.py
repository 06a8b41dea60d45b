import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import pytest

import wildmatch
from tests import helpers
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS
from wildmatch.datasets import synthetic
from wildmatch.runs.folders import recorded_hashes, run_folder

QUICK = {"preset": "fast", **NO_WEIGHTS}
FLAGS = "--preset", "fast", *NO_WEIGHTS_FLAGS


def contents_of(folder):
    """Without the locks, which stay."""
    files = helpers.contents_of(folder)
    return {name: files[name] for name in files if not name.endswith(".wildmatch.lock")}


@pytest.fixture
def survey(drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(drawn, Path("survey"))


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "formats/1", tmp_path / "released")


def test_a_run_records_its_photos_as_they_were_when_it_was_made(survey, released):
    (survey / "cat-01/5.jpg").unlink()
    first, result = survey / "cat-01/4.jpg", wildmatch.identify(survey, **QUICK)
    expected = [hashlib.sha256(first.read_bytes()).hexdigest(), ""]
    first.write_bytes(b"replaced")
    result.save("a")
    wildmatch.ensemble(["a", "a"]).save("b")
    for folder in map(Path, "ab"):
        assert recorded_hashes(folder, "query")[:2] == expected
        assert len(recorded_hashes(folder, "gallery")) == len(result.gallery)
    wildmatch.evaluate(released / "identify").save("c")
    assert recorded_hashes(released / "identify", "query") is None
    assert recorded_hashes(Path("c"), "query") is None


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_table_with_one_of_our_names_outlives_a_run_beside_it(run, survey, force):
    (survey / "metadata.csv").rename(table := survey / "encounters.csv")
    (survey / "report-pictures").mkdir()
    for name in ("sweep.csv", "identities.csv", "report-pictures/20240301120000.jpg"):
        (survey / name).write_text("mine")
    before = contents_of(survey)
    command = "match", table, "--out", survey, *FLAGS
    assert "is an input" in run(*command, *force, "--by", "encounter", status=2).err
    assert contents_of(survey) == before
    run(*command, *force)
    run(*command, "--force")
    assert contents_of(survey).items() > before.items()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("match survey --out r", "reliability.png"),
        ("match survey --out r", "run.json"),
        ("match survey --out r", "report-pictures"),
        ("identify survey --submission animalclef2025 --out r", "submission.csv"),
        ("ensemble released/identify released/identify --out r", "identities.csv"),
        ("sweep survey --out r", "sweep.png"),
        ("check survey --out r", "check.csv"),
        ("audit survey --out r", "report.html"),
        ("cfr survey --out r", "views.png"),
        ("mask survey --out r", "metadata.csv"),
        ("tune survey --out r/config.json", "config.json"),
        ("mine survey --out r/triplets.csv", "triplets.csv"),
        ("finetune descriptor survey --out r", "model.json"),
        ("finetune matcher survey --out r", "loss.png"),
        ("finetune backbone survey --out r", "model.safetensors"),
        ("demo --out r", "matches.csv"),
        ("explain pair a.jpg b.jpg --out r/pair.png", "pair.png"),
        ("explain heatmap a.jpg --out r/heatmap.png", "heatmap.png"),
        ("explain umap survey --out r/umap.png", "umap.places.csv"),
    ],
)
def test_a_users_file_is_found_before_any_work(run, survey, released, empty_cache, command, name):
    Path("r").mkdir()
    Path("r", name).write_text("mine")
    for force in ([], ["--force"]):
        said = run(*command.split(), *force, status=2).err
        assert f"{name} was not written by" in said
        assert "--force" not in said
    assert contents_of("r") == {name: b"mine"}
    assert not empty_cache.exists()


@pytest.mark.parametrize(
    "command",
    [
        "match split.csv --candidates match/matches.csv --out match",
        "check match/gallery-photos.csv --out match",
        "audit split.csv --run match --out match",
        "ensemble identify identify --out identify",
        "finetune matcher split.csv --tuned descriptor --out descriptor",
    ],
)
def test_a_run_is_not_replaced_by_a_command_that_reads_it(run, released, monkeypatch, command):
    monkeypatch.chdir(released)
    before = contents_of(released)
    assert "is an input" in run(*command.split(), "--force", status=2).err
    assert contents_of(released) == before


def test_a_run_without_its_ledger_is_replaced_and_nothing_is_lost(run, released):
    folder, result = released / "match", wildmatch.evaluate(released / "identify")
    for name in ("encounters.csv", "report.html", "metrics.json"):
        (folder / name).write_text(f"my {name}")
    with pytest.raises(wildmatch.InputError, match="holds a run"):
        result.save(folder)
    run("evaluate", folder, "--truth", released / "split.csv")
    result.save(folder, force=True)
    assert wildmatch.evaluate(folder).record["command"] == "identify"
    assert (folder / "encounters.csv").read_text() == "my encounters.csv"
    kept = {file.read_bytes() for file in folder.iterdir()}
    assert {b"my report.html", b"my metrics.json"} <= kept


def test_a_file_of_ours_that_the_user_changed_is_kept(released, drawn):
    folder = released / "again"
    wildmatch.match(drawn, **QUICK).save(folder)
    wildmatch.write_report(folder)
    for name in ("matches.csv", "report.html"):
        (folder / name).write_text(f"notes in {name}")
    wildmatch.write_report(folder)
    wildmatch.evaluate(released / "match").save(folder, force=True)
    kept = sorted(file.read_text() for file in folder.glob("*-corrected-*"))
    assert kept == ["notes in matches.csv", "notes in report.html"]
    assert not (folder / "report-pictures").exists()


def test_a_second_writer_waits_for_the_first(released, caplog):
    caplog.set_level("INFO")
    folder = released / "both"
    first, second = (wildmatch.evaluate(released / name) for name in ("identify", "match"))
    with ThreadPoolExecutor() as pool:
        with run_folder(folder, "identify"):
            saving = pool.submit(second.save, folder, force=True)
            while "Waiting" not in caplog.text:
                assert wait([saving], 0.01).not_done
            first.save(folder)
        saving.result()
    second.save(released / "alone")
    assert contents_of(folder) == contents_of(released / "alone")


def test_output_in_a_photo_folder_hides_no_photo_and_adds_none(run, survey):
    (survey / "metadata.csv").unlink()
    before = list(wildmatch.load(survey).table["path"])
    (survey / "cat-02/masks").mkdir()
    for name in ("model.json", "loss.png", "masks/0123456789abcdef.png"):
        (survey / "cat-02" / name).touch()
    for out in (survey, survey / "cat-01"):
        run("match", survey, "--query", survey, "--out", out, *FLAGS)
        assert (out / "reliability.png").exists()
    assert list(wildmatch.load(survey).table["path"]) == before


def test_the_demo_draws_over_no_photo(run, monkeypatch):
    monkeypatch.setattr(
        synthetic, "draw_collection", partial(synthetic.draw_collection, individuals=3)
    )
    (photo := Path("r/synthetic-photos/cat-01/1.jpg")).parent.mkdir(parents=True)
    photo.write_text("mine")
    for _ in range(2):
        assert "synthetic-photos-2," in run("demo", "--out", "r", "--force").out
    assert photo.read_text() == "mine"
