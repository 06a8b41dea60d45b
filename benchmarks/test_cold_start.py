"""Whole runs from an empty cache, beside the last release and HotSpotter. Nothing else may run.

The peers are installed under $WILDMATCH_PEERS, or else in a temporary folder.
"""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from benchmarks.measuring import timed

RELEASE, ROOT = "408db77", Path(__file__).parents[1]
# An editable install's finder would come before the release's folder.
MATCH = """import os, sys
if code := os.environ["PYTHONPATH"]:
    sys.meta_path[:] = [one for one in sys.meta_path if "editable" not in type(one).__module__]
import wildmatch
assert wildmatch.__file__.startswith(code)
print(f"top1={wildmatch.match(sys.argv[1], preset=sys.argv[2]).metrics['top1']}")"""


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    return Path(os.environ.get("WILDMATCH_PEERS") or tmp_path_factory.mktemp("peers"))


@pytest.fixture(scope="module")
def release(peers):
    """It shares this environment's libraries."""
    if not (folder := peers / "release").exists():
        source = f"git+{ROOT.as_uri()}@{RELEASE}"
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder
        subprocess.run([*pip, source], check=True)
    return folder


@pytest.fixture(scope="module")
def hotspotter(peers):
    if not (python := peers / "hotspotter/bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", peers / "hotspotter"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "ibeis[headless]==2.6.0"], check=True)
    return python


def seconds_and_top1(command, folder, **environment):
    run = partial(subprocess.run, cwd=folder, capture_output=True, text=True)
    done, seconds = timed(lambda: run(command, env=os.environ | environment))
    assert done.returncode == 0, done.stderr
    return seconds, float(re.search("top1=(.*)", done.stdout)[1])


@pytest.fixture(scope="module")
def cold(real_data, tmp_path_factory):
    def run(species, preset, code=""):
        command = [sys.executable, "-c", MATCH, real_data / species, preset]
        folder = tmp_path_factory.mktemp("cold")
        return seconds_and_top1(command, folder, WILDMATCH_CACHE=str(folder), PYTHONPATH=str(code))

    return run


def beside(ours, theirs):
    (own, own_top1), (other, other_top1) = ours, theirs
    return f"{own:.0f} s and {own_top1:.1%}; {other / own:.1f}x {other:.0f} s and {other_top1:.1%}"


@pytest.mark.parametrize(
    ("species", "preset", "target"), [("zoo-tiger", "auto", 2.5), ("nyala", "fast", 1.5)]
)
def test_beside_the_release(report, cold, release, species, preset, target):
    ours, theirs = cold(species, preset), cold(species, preset, release)
    report(beside(ours, theirs))
    assert ours[1] >= theirs[1] - 0.01
    assert theirs[0] >= target * ours[0]


def test_beside_hotspotter(report, cold, hotspotter, real_data, tmp_path):
    command = [hotspotter, ROOT / "benchmarks/hotspotter.py", real_data / "newt/metadata.csv"]
    ours, theirs = cold("newt", "auto"), seconds_and_top1(command, tmp_path)
    report(f"the default: {beside(ours, theirs)}")
    report(f"fast: {beside(cold('newt', 'fast'), theirs)}")
    assert ours[1] >= theirs[1]
    assert theirs[0] >= 10 * ours[0]
