"""`identify` on real photos, with a third of the individuals taken out of the gallery.

Set WILDMATCH_TUNED_NYALA to a descriptor that was trained on nyala, to save training one.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wildmatch
from benchmarks import reviewing
from wildmatch.datasets.protocols import open_split

ARI = {"zebra": 0.9, "newt": 0.85, "cattle": 0.8, "nyala": 0.6, "turtle": 0.5}
DRAWS = range(3)


def without_a_third(folder, seed=0):
    """The data set's own split, with all photos of those individuals among the queries."""
    table = wildmatch.load(folder).to_frame()
    names = np.random.default_rng(seed).permutation(np.unique(table["identity"]))
    table.loc[table["identity"].isin(names[::3]), "split"] = "query"
    return wildmatch.load(table, root=folder)


@pytest.fixture(scope="module")
def identified(real_data, tmp_path_factory):
    @cache
    def result(species, seed):
        photos, tuned = without_a_third(real_data / species, seed), None
        if species == "nyala" and not (tuned := os.environ.get("WILDMATCH_TUNED_NYALA")):
            wildmatch.finetune_descriptor(photos, tuned := tmp_path_factory.mktemp("model"))
        return wildmatch.identify(photos, tuned=tuned)

    return result


def figures(result):
    truth, found = result.queries.table["identity"].to_numpy(), result.to_frame()
    is_known = found["status"] == "known"
    return {
        "ari": result.metrics["ari"],
        "right": (found["identity"] == truth)[is_known].mean(),
        "known": is_known.sum(),
        "truth": len(set(truth)),
        **{name: result.census[name] for name in ("individuals", "low", "high")},
    }


@pytest.mark.parametrize("species", ARI)
def test_with_no_answers(report, identified, species):
    table = pd.DataFrame([figures(identified(species, seed)) for seed in DRAWS])
    report("\n" + table.round(3).to_string())
    assert table["ari"].mean() >= ARI[species]
    assert np.average(table["right"], weights=table["known"]) >= 0.95


def test_the_interval_holds_the_truth(report, identified):
    table = pd.DataFrame([figures(identified(species, seed)) for species in ARI for seed in DRAWS])
    holds = table["truth"].between(table["low"], table["high"])
    report(f"in {holds.sum()} of {len(holds)} draws")
    assert holds.mean() >= 0.8


@pytest.mark.parametrize("errors", [0, 0.02])
@pytest.mark.parametrize("species", ARI)
def test_with_a_reviewer(report, identified, species, errors):
    """The ARI to reach is halfway from that with no answers to the best that both get."""
    rows = []
    for seed in DRAWS:
        result = identified(species, seed)
        ours, peer = (way(result, errors) for way in reviewing.WAYS.values())
        goal = (result.metrics["ari"] + min(ours["ari"].iloc[-1], peer["ari"].iloc[-1])) / 2
        needed = [reviewing.answers_for(curve, goal) for curve in (ours, peer)]
        rows.append([*ours.iloc[-1], figures(result)["truth"], goal, *needed])
    plot = Path("runs", f"answers-{species}-{errors:.0%}.png")
    reviewing.plot(dict(zip(reviewing.WAYS, (ours, peer), strict=True)), rows[-1][3], plot)
    table = pd.DataFrame(rows, columns=[*ours, "truth", "goal", "ours", "peer"])
    report(f"the last draw is in {plot}\n" + table.round(3).to_string())
    assert table["ari"].mean() >= 0.85
    assert (table["count"] / table["truth"] - 1).abs().mean() <= 0.1
    assert table["ours"].sum() <= table["peer"].sum() / 2


@pytest.mark.parametrize("gallery_photos", [1, 0])
def test_zebra_with_no_pairs_to_learn_from(report, real_data, gallery_photos):
    table = open_split(wildmatch.load(real_data / "zebra")).photos.to_frame()
    table.loc[table.groupby(["identity", "split"]).cumcount() >= gallery_photos, "split"] = "query"
    result = wildmatch.identify(wildmatch.load(table, root=real_data / "zebra"))
    report(f"{result.metrics}, {result.census}")
    assert min(result.metrics["ari"], result.metrics["geometric_mean"] or 1) >= 0.704
