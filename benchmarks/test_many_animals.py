"""Whole runs on drawn photos that all differ, ten of each animal. Nothing is cached beforehand.

WILDMATCH_PHOTOS gives the smaller and the larger collection, and is by default 10000,100000.
Drawing takes most of an hour, so WILDMATCH_DRAWN may name a folder in which to keep the photos.
"""

import math
import os
import statistics
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

import wildmatch
from benchmarks.measuring import peak_memory
from tests.helpers import NO_WEIGHTS
from wildmatch.datasets.synthetic import draw_sightings
from wildmatch.io.photos import select, sides

FEW, MANY = map(int, os.environ.get("WILDMATCH_PHOTOS", "10000,100000").split(","))
DRAWN = os.environ.get("WILDMATCH_DRAWN")
EACH, NEW = 10, 2
OPTIONS = {"preset": "fast", **NO_WEIGHTS}


def on_the_processor(function):
    """With the CPU seconds of this process and its workers, which a busy machine hardly changes."""
    started = sum(os.times()[:4])
    return function(), sum(os.times()[:4]) - started


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, numbers = Path(DRAWN or tmp_path_factory.mktemp("animals")), pd.RangeIndex(MANY)
    animals = numbers // EACH
    paths = [f"{animal}/{number}.jpg" for number, animal in enumerate(animals)]
    for animal, own in pd.Series(paths).groupby(animals):
        if not (folder / own.iloc[-1]).exists():
            draw_sightings(folder, dict.fromkeys(own, animal), seed=0)
    split = ["query" if number % EACH < NEW else "database" for number in numbers]
    table = pd.DataFrame({"path": paths, "identity": "cat-" + animals.astype(str), "split": split})
    return lambda count: wildmatch.load(table[:count], root=folder)


def identified(report, photos, cache, **options):
    with pytest.MonkeyPatch.context() as patch, peak_memory() as peak:
        patch.setenv("WILDMATCH_CACHE", str(cache))
        result, seconds = on_the_processor(lambda: wildmatch.identify(photos, **OPTIONS, **options))
    stages = result.matches.record["seconds"]
    report(
        f"{len(photos):,} photos {options}: {seconds:.0f} CPU s, {peak[0] / 1e9:.2f} GB, "
        f"{psutil.Process().num_fds()} open files, top-1 {result.matches.metrics['top1']:.1%}, "
        f"{sum(one.stat().st_size for one in cache.rglob('*.shard')) / 1e9:.2f} GB cached; {stages}"
    )
    assert peak[0] < 4e9
    return result, seconds


def test_growth_and_then_one_new_photo(report, photos, tmp_path, monkeypatch):
    few, many = (identified(report, photos(n), tmp_path / str(n))[1] for n in (FEW, MANY))
    gallery, queries = sides(photos(MANY))
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / str(MANY)))
    wildmatch.Index(gallery, **OPTIONS).save(tmp_path / "index")
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "empty"))
    index, loading = on_the_processor(lambda: wildmatch.Index.load(tmp_path / "index"))
    seconds = []
    for row in range(10):
        started = time.process_time()
        index.search(select(queries, [row]))
        seconds.append(time.process_time() - started)
    usual = statistics.median(seconds[1:])
    report(f"CPU s: loading {loading:.1f}, the first photo {seconds[0]:.2f}, then {usual:.2f}")
    assert many / few <= MANY * math.log(MANY) / (FEW * math.log(FEW))
    assert usual < 0.2


def test_workers_give_the_same_names(report, photos, tmp_path):
    alone, spread = (
        identified(report, photos(FEW), tmp_path / str(one), scheduler=one)[0]
        for one in (None, "local")
    )
    pd.testing.assert_frame_equal(alone.assignments, spread.assignments)


def test_a_long_encounter(report, photos, tmp_path, empty_cache):
    gallery, seconds = sides(photos(300))[0], []
    wildmatch.Index(gallery, **OPTIONS).fit()
    for animal, frames in enumerate((5, 30, 300)):  # The first warms the gallery's caches.
        paths = [f"{animal}/{frame}.jpg" for frame in range(EACH + frames)]
        draw_sightings(tmp_path, dict.fromkeys(paths, animal), seed=0)
        table = pd.DataFrame({"path": paths[EACH:], "encounter": "one"})  # Not the gallery's.
        burst = wildmatch.load(table, root=tmp_path)
        started = time.process_time()
        wildmatch.identify(gallery, burst, by="encounter", **OPTIONS)
        seconds.append(time.process_time() - started)
    report(f"30 frames take {seconds[1]:.1f} CPU s, and 300 take {seconds[2]:.1f}")
    assert seconds[2] < 10 * seconds[1]
