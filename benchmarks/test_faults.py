"""Each long command, killed at random moments and then run to its end."""

import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

from tests.helpers import NO_WEIGHTS_FLAGS, contents_of
from wildmatch.datasets.synthetic import draw_collection

PLAIN = " ".join(NO_WEIGHTS_FLAGS)
COMMANDS = {
    f"match {PLAIN}": "matches.csv",
    f"identify {PLAIN}": "identities.csv",
    f"check {PLAIN}": "check.csv",
    f"sweep --k 5 {PLAIN}": "skipped.csv",
    "mask": "masks/*.png",
    f"finetune descriptor --steps 20,20 {PLAIN}": "model.safetensors",
    f"finetune matcher --steps 20 --layers 1 --keypoints 64 --batch 2 {PLAIN}": "*.safetensors",
    "finetune backbone --steps 60 --side 32 --batch 8 --mask centre "
    "--backbone timm:resnet18.a1_in1k": "model.safetensors",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_killed_at_random(report, tmp_path, monkeypatch, command):
    data = draw_collection(tmp_path / "data", individuals=3 if command == "mask" else 14).parent
    before, random = contents_of(data), np.random.default_rng(0)

    def run(name, seconds=None):
        monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / f"{name}-cache"))
        done = any((tmp_path / name / last).exists() for last in ("run.json", "model.json"))
        words = [*command.split(), data, "--out", tmp_path / name]
        words += ["--force"] * done
        subprocess.run([sys.executable, "-m", "wildmatch", *words], check=True, timeout=seconds)
        return [path.read_bytes() for path in sorted((tmp_path / name).glob(COMMANDS[command]))]

    started = time.perf_counter()
    clean = run("clean")
    moments = np.sort(random.uniform(0.2, 0.6, 5)) * (time.perf_counter() - started)
    for seconds in moments:
        with suppress(subprocess.TimeoutExpired):
            run("killed", seconds)
    report(f"killed after {moments.round(1)} s")
    assert clean
    assert run("killed") == clean
    assert contents_of(data) == before


def test_help_answers_at_once(report):
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "wildmatch", "--help"])
        seconds.append(time.perf_counter() - started)
    report(f"{np.median(seconds):.2f} s")
    assert np.median(seconds) < 0.5
