"""A program that was written against release 0.1 keeps working. Only public names are used."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch import ops

HARDWARE = {"device": "cpu", "threads": 1}
# What the release took as **options.
COMPUTING = {"backbone": "vlad", "mask": "centre", "prompt": "animal", "enhance": None}
COMPUTING |= {"strict": True, "backend": "auto", "seed": 0, **HARDWARE}
OPTIONS = COMPUTING | {"k": 6, "preset": "fast", "tuned": None, "matcher": None, "refine": 2}
OPTIONS |= {"branches": "global", "calibration": "logistic", "candidates": None, "top": 3}
OPTIONS |= {"rotations": False, "by": "photo", "leave_one_out": False}


@pytest.fixture
def photos(drawn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = read_csv(drawn / "metadata.csv")
    table = table.assign(
        path=f"{drawn}/" + table["path"], station="s", date=table["date"] + " 09:00"
    )
    table.assign(bbox="[40, 40, 430, 300]").to_csv("t.csv", index=False)
    # Tuning needs a ninth individual.
    ninth = table[3:5].assign(identity="twin", split="database")
    pd.concat([table[table["split"] == "database"], ninth]).to_csv("nine.csv", index=False)
    return wildmatch.load(
        "t.csv",
        root=drawn,
        columns={"identity": "identity"},
        split_column="split",
        where={"station": "s"},
        unlabelled=["nobody"],
        day_first=False,
    )


def test_matching(photos, drawn):
    assert isinstance(photos, wildmatch.Photos)
    assert (len(photos), photos.root, photos.source) == (40, drawn, "t.csv")
    assert list(photos.to_frame()["path"]) == list(photos.table["path"])
    found = wildmatch.match(photos, None, scheduler=None, **OPTIONS)
    assert isinstance(found, wildmatch.MatchResult)
    assert found.candidates.shape == found.scores.shape == found.probabilities.shape == (16, 6)
    assert (len(found.queries), len(found.gallery), len(found.skipped)) == (16, 24, 0)
    assert (len(found.to_frame(top=2)), found.encounters) == (32, None)
    assert found.record["settings"]["k"] == 6
    assert found.metrics["top1"] > 0.8
    found.save(folder="r", force=False)
    assert wildmatch.evaluate("r", truth=photos).metrics == found.metrics
    assert wildmatch.write_report(run="r").is_file()
    swept = wildmatch.sweep(photos, None, scheduler=None, **OPTIONS | {"k": [2, 6]})
    assert list(swept["k"]) == [2, 6]


def test_a_matcher_of_ones_own(photos):
    class Brightness(wildmatch.Matcher):
        fingerprint, thread_safe = "1", True

        def describe(self, pixels, depth):
            return {"mean": super().describe(pixels, depth)["pixels"].mean(axis=(0, 1))}

        def prepare(self, description):
            return super().prepare(description)["mean"]

        def score(self, query, candidates):
            return [1 / (1 + np.abs(query - other).sum()) for other in candidates]

    found = wildmatch.match(photos, **OPTIONS | {"matcher": Brightness(), "preset": "wildmatch"})
    assert Brightness().name == "Brightness"
    assert np.ptp(found.scores) > 0


def test_identifying_and_cataloguing(photos):
    assert "species" in wildmatch.tune("nine.csv", "c.json", trials=2, force=True, **OPTIONS)
    found = wildmatch.identify(
        photos, None, config="c.json", false_match_rate=0.1, scheduler=None, **OPTIONS
    )
    assert isinstance(found, wildmatch.IdentifyResult)
    assert (len(found.gallery), len(found.queries), len(found.matches.queries)) == (24, 16, 16)
    assert sum(status["photos"] for status in found.counts.values()) == len(found.to_frame()) == 16
    assert (found.record["command"], found.metrics["queries"]) == ("identify", 16)
    assert list(found.submission(competition="animalclef2025")) == ["image_id", "identity"]
    found.save(folder="r", force=False)
    assert len(wildmatch.ensemble(["r", found], seed=1).to_frame()) == 16
    merge = {"cat-01": "Ada"}
    assert len(wildmatch.enrol("r", "g.csv", decisions=None, merge=merge, gallery=None, force=True))
    assert "Ada" in set(wildmatch.load("g.csv").table["identity"])
    assert "kind" in wildmatch.check(photos, "k", force=True, **OPTIONS)
    grouped = wildmatch.group_encounters(photos, "e.csv", gap="1h", station_from=None, force=True)
    assert "encounter" in grouped.table
    period = {"occasion": "30d", "start": "2024-03-01", "end": "2024-08-01", "stations": None}
    written = wildmatch.export(
        photos, "h.inp", to="mark", confirmed_only=True, force=True, **period
    )
    assert written["individuals"] == 8


def test_diagnosing_and_training(photos):
    assert len(wildmatch.mine(photos, "m.csv", k=5, force=True, tuned=None, **COMPUTING))
    card = wildmatch.finetune_descriptor(photos, "d", minutes=1, steps=[1], force=True, **COMPUTING)
    assert card["settings"]["steps"] == [1]


def test_ops(tmp_path):
    where, random = {"backend": "auto", "threads": 1}, np.random.default_rng(0)
    descriptors, points = random.normal(size=(2, 20, 32)), random.uniform(0, 400, (2, 20, 2))
    bank = ops.pack(descriptors, points, np.ones((2, 20)), np.zeros(32), **where)
    ops.Bank.join(banks=[bank, bank.take(photos=[0])]).save(path=tmp_path / "b")
    joined = ops.Bank.load(path=tmp_path / "b")
    assert (len(joined), list(joined.counts), joined.dimensions) == (3, [20] * 3, 32)
    scores = ops.score_pairs(bank, joined, [[2, 1], [1, 0]], "mutual", [0, 1, 0], [1, 2], **where)
    assert scores[0].tolist() == [[20], [20]]
    similarity = np.kron(np.eye(2), np.ones((3, 3)))
    graph = ops.mutual_graph(ops.rerank(similarity, 2, 1, 0.3, 3, **where), 0.5, 2, **where)
    assert ops.k_core(graph, 2, **where).all()
    assert list(ops.chinese_whispers(graph, 20, 0, **where)) == [0, 0, 0, 1, 1, 1]


def test_commands(run, photos, drawn):
    root = shlex.quote(str(drawn))
    reading = f"--root {root} --column identity=identity --split-column split "
    reading += "--where station=s --unlabelled nobody --month-first"
    computing = f"{reading} {shlex.join(NO_WEIGHTS_FLAGS)} --prompt animal --strict --backend auto "
    computing += "--device cpu --threads 1 --seed 0 --force"
    scoring = f"{computing} --k 6 --preset fast --refine 2 --calibration logistic --branches global"
    for command, written in {
        f"match t.csv {scoring} --by photo --top 3 --out m": "m/matches.csv",
        f"sweep t.csv {scoring} --out s": "s/sweep.csv",
        f"tune nine.csv {scoring} --trials 2": "config.json",
        f"identify t.csv {scoring} --config config.json --top 3 --out i": "i/identities.csv",
        "ensemble i i --submission animalclef2026 --seed 1 --out e --force": "e/submission.csv",
        "enrol i --merge cat-01=Ada --force": "gallery.csv",
        f"check t.csv {scoring} --out c": "c/check.csv",
        f"evaluate m --truth t.csv --json {reading}": "m/metrics.json",
        "report m": "m/report.html",
        f"mine t.csv {computing} --k 5": "triplets.csv",
        "export t.csv --to mark --out h.inp --occasion 30d --confirmed-only --force": "h.inp",
        "prepare open-split t.csv --held-out 0.25 --seed 1 --out o.csv": "o.csv",
        "prepare closed-split t.csv --out c.csv": "c.csv",
        "prepare time-split t.csv --out d.csv": "d.csv",
        "prepare encounters t.csv --gap 1h": "encounters.csv",
        f"explain pair {root}/cat-01/1.jpg {root}/cat-01/2.jpg --mask centre": "pair.png",
    }.items():
        run(*shlex.split(command))
        assert Path(written).stat().st_size, command
    for command in ("--version", "stats t.csv --json", "models", "cache --older-than 1d", "info"):
        assert run(*command.split()).out, command
