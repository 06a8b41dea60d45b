import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch import _core
from wildmatch.models.weights import Source


def test_demo_fetches_no_model(run, monkeypatch):
    monkeypatch.delattr(Source, "find")
    assert "synthetic" in run("demo", "--out", "demo").out
    assert json.loads(Path("demo/metrics.json").read_bytes())["top1"] > 0.9


def test_a_run_folder(run, drawn, on_a_laptop):
    printed = run("match", drawn, "--k", "999", "--top", "3", "--out", "r", *NO_WEIGHTS_FLAGS)
    assert "whole gallery" in printed.err
    assert "finetune descriptor" in printed.out
    matches = read_csv("r/matches.csv")
    assert list(matches)[:6] == ["query", "rank", "candidate", "identity", "score", "probability"]
    assert list(matches["rank"]) == ["1", "2", "3"] * 16
    assert matches["probability"][::3].astype(float).mean() > 0.8
    record = json.loads(Path("r/run.json").read_bytes())
    assert (record["format"], record["settings"]["k"], record["settings"]["preset"]) == (
        1,
        24,
        "fast",
    )
    with np.load("r/scores.npz") as scores:
        assert scores["score_sift"].shape == (16, 24)
        best = scores["gallery_path"][scores["candidates"][:, 0]]
    assert list(best) == list(matches["candidate"][::3])
    assert json.loads(run("evaluate", "r", "--json").out) == json.loads(
        Path("r/metrics.json").read_bytes()
    )


def test_a_run_is_replaced_only_with_force_and_other_files_are_kept(run, drawn):
    run("match", drawn, "--out", "r", *NO_WEIGHTS_FLAGS)
    Path("r/notes.txt").write_text("mine")
    assert "--force" in run("match", drawn, "--out", "r", status=2).err
    run(
        "sweep",
        drawn,
        "--k",
        "2,all",
        "--preset",
        "fast,global",
        "--out",
        "r",
        "--force",
        *NO_WEIGHTS_FLAGS,
    )
    files = {path.name for path in Path("r").glob("[!.]*")}
    assert files == {
        "notes.txt",
        "report.html",
        "run.json",
        "skipped.csv",
        "sweep.csv",
        "sweep.png",
    }
    assert list(read_csv("r/sweep.csv")["k"]) == ["2", "24"] * 2


def test_new_photos_in_a_folder_are_scored_against_truth_later(run, drawn):
    shutil.copytree(drawn, "known", ignore=shutil.ignore_patterns("5.jpg", "*.csv"))
    Path("new").mkdir()
    for name, cat in (("é 1.JPG", "cat-03"), ("2.jpg", "cat-06")):
        shutil.copy(drawn / cat / "5.jpg", Path("new", name))
    assert (
        "Unlabelled queries: 2"
        in run("match", "known", "--query", "new", "--out", "r", *NO_WEIGHTS_FLAGS).out
    )
    assert not Path("r/metrics.json").exists()
    assert "--truth" in run("evaluate", "r", status=2).err
    Path("truth.csv").write_text("path,identity\né 1.JPG,cat-03\n2.jpg,cat-01\n", "utf-8")
    assert "Gallery photos of the individual" in run("evaluate", "r", "--truth", "truth.csv").out
    assert json.loads(Path("r/metrics.json").read_bytes())["top1"] == 0.5

    Path("r/scores.npz").write_bytes(b"PK")
    assert "scores.npz" in run("evaluate", "r", status=2).err
    Path("r/run.json").write_text('{"kind": "run", "format": 99}')
    assert "Update wildmatch" in run("evaluate", "r", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--k", "0"], "whole number"),
        (["--k", "many"], "--k"),
        (["--preset", "best"], "fast"),
        (["--where", "split=database"], "--query"),
        (["--where", "split=query"], "no gallery"),
        (["--where", "split"], "NAME=VALUE"),
        (["--column", "identity=who"], "no column 'who'"),
        (["--query", "nowhere"], "nowhere does not exist"),
        (["--tuned", "nowhere"], "nowhere is not a tuned model"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(run, drawn, tmp_path, arguments, message):
    assert message in run("match", drawn, *arguments, *NO_WEIGHTS_FLAGS, status=2).err
    assert not list(tmp_path.iterdir())


def test_queries_inside_the_gallerys_folder_are_not_gallery(run, drawn):
    shutil.copytree(drawn, "all", ignore=shutil.ignore_patterns("*.csv"))
    for query, gallery in (("all/cat-01", 35), ("all/cat-01/1.jpg", 39)):
        printed = run("match", "all", "--query", query, *NO_WEIGHTS_FLAGS)
        assert f"against {gallery} gallery photos" in printed.out


def test_version(run):
    assert run("--version").out == f"wildmatch {wildmatch.__version__}\n"


def test_info(run, empty_cache):
    printed = run("info").out
    assert _core.instruction_sets()[0] in printed
    assert str(empty_cache) in printed


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("wildmatch.cli.app", "numpy"),
        ("wildmatch.ops", "torch"),
        ("wildmatch.search.index", "torch"),
        ("wildmatch.study.study", "torch"),
    ],
)
def test_imports_stay_light(module, unwanted):
    code = f"import sys, {module}; print('{unwanted}' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
