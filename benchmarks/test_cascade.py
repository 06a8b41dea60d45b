"""Every preset on real photos, and the LightGlue engine beside kornia's."""

import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import wildmatch
from benchmarks.measuring import accuracy, forget_scores
from tests.helpers import kornia_lightglue
from wildmatch.datasets.protocols import unseen_split
from wildmatch.features.describe import find_animals
from wildmatch.io.photos import select, sides
from wildmatch.io.plots import plot_reliability
from wildmatch.models import lightglue
from wildmatch.models.published_matchers import GlueMatcher, Recipe
from wildmatch.models.resolving import open_models
from wildmatch.options import Options
from wildmatch.parallel import map_in_threads
from wildmatch.search import fusion
from wildmatch.search.planning import choose_plan, open_store

pytestmark = pytest.mark.usefixtures("matcher_weights")


def seconds_a_query(result):
    """Without describing photos and calibrating, which are cached."""
    stages = ("shortlist", "scoring", "alignment", "matcher")
    return sum(result.record["seconds"].get(stage, 0) for stage in stages) / len(result.queries)


def line(result):
    return (
        f"{result.record['settings']['preset']}: {accuracy(result.metrics)}, calibration error "
        f"{result.metrics['calibration_error']:.3f}, {seconds_a_query(result):.3f} s a query, "
        f"{result.record['fit']}, {result.record['seconds']}"
    )


@pytest.fixture(scope="module")
def nyala(real_data):
    def scored_anew(preset):
        forget_scores()
        return wildmatch.match(real_data / "nyala", preset=preset)

    return {preset: scored_anew(preset) for preset in ("global", "fast", "accurate")}


def test_nyala(report, nyala, real_data, tmp_path):
    for result in nyala.values():
        report(line(result))
    fast, accurate = nyala["fast"].metrics, nyala["accurate"].metrics
    unseen = wildmatch.match(
        unseen_split(wildmatch.load(real_data / "nyala")).photos, preset="fast"
    )
    report(f"unseen split, {line(unseen)}")
    curves = {
        "fast, fitted on pairs": fast["reliability"],
        "accurate, fitted on pairs": accurate["reliability"],
        "fast, from negatives alone": unseen.metrics["reliability"],
    }
    plot_reliability(curves, tmp_path / "reliability.png")
    report(tmp_path / "reliability.png")
    assert accurate["top1"] >= max(0.535, fast["top1"])
    assert max(one["calibration_error"] for one in (fast, accurate, unseen.metrics)) <= 0.1


def test_each_stage_of_the_cascade(report, nyala, real_data):
    table = wildmatch.load(real_data / "nyala").to_frame().drop(columns="viewpoint")
    blind = wildmatch.match(wildmatch.load(table, root=real_data / "nyala"), preset="fast")
    result = nyala["accurate"]
    branches, fit = result.ranking.branches, result.record["fit"]
    aligned = fusion.fused(branches, fit["units"], {"alignment": fit["weights"]["alignment"]})

    def top1(score):
        return replace(result, ranking=replace(result.ranking, score=score).sorted()).metrics[
            "top1"
        ]

    steps = [
        top1(score) for score in (branches["global"], branches["support"], aligned, result.scores)
    ]
    report(f"shortlist, support, alignment, LightGlue: {np.round(steps, 3)}")
    report(f"support without viewpoints: {blind.metrics['top1']:.3f}")
    report(f"LightGlue ran for {branches['matcher'].any(axis=1).mean():.0%} of the queries")
    assert steps[-1] > steps[1] > steps[0]


def test_zebra(report, real_data):
    fast, accurate = (wildmatch.match(real_data / "zebra", preset=p) for p in ("fast", "accurate"))
    report(f"{line(fast)}\n{line(accurate)}")
    assert accurate.metrics["top1"] >= fast.metrics["top1"]
    # Top-1 is perfect for both, so a gain can show only further down the ranking.
    assert accurate.metrics["map"] > fast.metrics["map"]


def test_the_engine_beside_kornia(report, nyala, real_data):
    """Each ranks the 8 best candidates of `fast`, for 60 queries that have a right one there."""
    fast = nyala["fast"]
    gallery, queries = sides(wildmatch.load(real_data / "nyala"))
    theirs = fast.gallery["identity"].to_numpy()[fast.candidates[:, :8]]
    right = theirs == fast.queries[["identity"]].to_numpy()
    rows = np.random.default_rng(0).permutation(np.flatnonzero(right.any(axis=1)))[:60]
    right, chosen = right[rows], fast.candidates[rows, :8].ravel()
    store = open_store(plan := choose_plan(Options()))
    found = find_animals(store, open_models(plan), select(gallery, chosen), select(queries, rows))
    exact, thrifty = (GlueMatcher("aliked", Recipe(thrifty=t), "cpu") for t in (False, True))
    threads, view = store.backend.threads, found.view
    photos = map_in_threads(
        lambda r: exact.describe(view(r).pixels, view(r).depth), range(540), threads
    )
    module = lightglue.load_lightglue(exact._files[1])

    def kornia(query, candidate):
        torch.set_num_threads(1)
        fewest = min(len(query["keypoints"]), len(candidate["keypoints"]))
        return kornia_lightglue(module, query, candidate)[2].sum() / max(fewest, 1)

    engines = {
        "kornia": lambda query, others: [kornia(query, other) for other in others],
        "ours": lambda query, others: thrifty.score(
            thrifty.prepare(query), list(map(thrifty.prepare, others))
        ),
    }
    seconds, scores = dict.fromkeys(engines, 0), {name: [] for name in engines}
    for start in range(0, 60, 10):  # In turns, and with a query to each thread.
        for name, engine in engines.items():
            calls = [
                (engine, photos[480 + q], photos[8 * q : 8 * q + 8])
                for q in range(start, start + 10)
            ]
            started = time.perf_counter()
            scores[name] += map_in_threads(lambda call: call[0](*call[1:]), calls, threads)
            seconds[name] += (time.perf_counter() - started) / 480
    hits = {name: right[np.arange(60), np.argmax(scores[name], axis=1)].sum() for name in engines}
    for name in engines:
        report(f"{name}: {seconds[name] * 1e3:.0f} ms a pair, {hits[name]} of 60 right")
    ratio = 250 * seconds["kornia"] / seconds_a_query(nyala["accurate"])
    report(f"The scores' correlation is {np.corrcoef(*map(np.ravel, scores.values()))[0, 1]:.3f}")
    report(f"`accurate` takes {ratio:.0f}x less than kornia would on 250 candidates")
    assert seconds["kornia"] >= 2 * seconds["ours"]
    assert hits["ours"] >= hits["kornia"] - 2
    assert ratio >= 30


@pytest.mark.parametrize("preset", ["global", "wildmatch", "wildfusion", "fast", "accurate"])
def test_every_preset_on_a_sample(report, real_data, preset):
    """The papers' presets take hours on the whole set, so these are 12 individuals."""
    photos = wildmatch.load(real_data / "nyala")
    names = np.random.default_rng(0).permutation(np.unique(photos.table["identity"]))[:12]
    sample = select(photos, photos.table["identity"].isin(names))
    result = wildmatch.match(sample, preset=preset, k=10)
    report(f"{len(result.gallery)} / {len(result.queries)} photos, {line(result)}")
    assert result.metrics["top1"] > 1 / 12
