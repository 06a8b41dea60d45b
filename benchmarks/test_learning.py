"""The learned descriptor on real photos. Most of these train for minutes."""

import resource
import subprocess
import sys

import pytest

import wildmatch
from benchmarks.measuring import accuracy
from wildmatch.datasets.protocols import unseen_split


def train(report, folder, data, minutes, *flags):
    """In a process of its own, so that its memory can be read."""
    command = ["finetune", "descriptor", data, "--minutes", minutes, "--out", folder, *flags]
    printed = subprocess.check_output(
        [sys.executable, "-m", "wildmatch", *map(str, command)], text=True
    )
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    report(f"{gigabytes:.1f} GB at most\n{printed}")
    assert gigabytes < 6


@pytest.mark.parametrize("minutes", [2, 5, 15])
def test_accuracy_against_minutes(report, real_data, tmp_path, minutes):
    train(report, tmp_path, real_data / "nyala", minutes)
    result = wildmatch.match(real_data / "nyala", preset="fast", k=250, tuned=tmp_path)
    report(f"{accuracy(result.metrics)}; seconds {result.record['seconds']}")
    untuned = wildmatch.match(real_data / "nyala", preset="fast", k=250)
    assert result.metrics["top1"] > untuned.metrics["top1"]
    if minutes == 15:
        assert result.metrics["top1"] >= 0.8
        assert result.metrics["balanced_top1"] >= 0.633


def test_individuals_that_were_never_seen(report, real_data, tmp_path):
    train(report, tmp_path, real_data / "nyala", 5, "--split-column", "split-disjoint")
    unseen = unseen_split(wildmatch.load(real_data / "nyala")).photos
    before, after = (
        wildmatch.sweep(unseen, k=[10, 50, 100, 160], preset="fast", tuned=m)
        for m in (None, tmp_path)
    )
    for table in (before, after):
        report(
            "\n" + table.filter(regex="^(k|queries|top1$|balanced)").round(3).to_string(index=False)
        )
    assert after["balanced_top1"].iloc[-1] >= before["balanced_top1"].iloc[-1] + 0.1


@pytest.mark.parametrize("per_individual", [1, 30])
def test_zebras_are_no_worse(report, real_data, tmp_path, per_individual):
    table = wildmatch.load(real_data / "zebra").to_frame()
    kept = table.groupby(["identity", "split"]).cumcount() < per_individual
    table = table[kept | (table["split"] == "query")]
    data, model = tmp_path / "t.csv", tmp_path / "model"
    table.assign(path=f"{real_data}/zebra/" + table["path"]).to_csv(data, index=False)
    train(report, model, data, 2)
    before, after = (
        wildmatch.match(data, preset="fast", tuned=m).metrics["top1"] for m in (None, model)
    )
    report(f"top-1 {before:.1%} untuned, {after:.1%} tuned")
    assert after >= before - 0.02
