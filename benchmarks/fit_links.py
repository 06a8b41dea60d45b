"""Fits the shipped weights of the link model, and prints them for `openset/odds.py`.

    python -m benchmarks.fit_links DATA

Each species' gallery is scored once as a first season. Its draws then keep some of the animals and
sightings, and name some. Each species may differ from the shipped weights by their stated spread.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import wildmatch
from wildmatch.openset import odds
from wildmatch.openset.evidence import Evidence
from wildmatch.openset.lessons import lesson_of_names
from wildmatch.openset.linking import link_unaided
from wildmatch.openset.odds import LinkModel

SPECIES = "zoo-tiger", "snowleopard", "cattle", "zebra", "newt", "turtle", "nyala"
DRAWS, REPEATS, PASSES = 24, 10, 2
MOST_PHOTOS = 450
FREEDOM = 0.4  # How far the fit may move a weight from where it stands, as a standard deviation.


def first_season(folder):
    """The evidence and the truth of a gallery, or of the first 70% of a season with no split."""
    table = wildmatch.load(folder).to_frame()
    if is_raw := "split" not in table:
        start = table.groupby("encounter")["date"].transform("min")
        table = table[start.rank(pct=True) <= 0.7]
    table = (table if is_raw else table[table["split"] != "query"]).assign(split="query")
    table = table[table["identity"].rank(method="max") <= MOST_PHOTOS]
    photos = wildmatch.load(table, root=folder)
    result = wildmatch.identify(photos, by="encounter" if is_raw else "photo")
    (run,) = result.species_runs
    return run.method.evidence, pd.factorize(result.queries.table["identity"].iloc[run.rows])[0]


def thinned(evidence, truth, random):
    nodes, usable = evidence.nodes, evidence.nodes >= 0

    def some(labels, shares):
        return (random.random(labels.max() + 1) < random.choice(shares))[labels]

    kept = usable & some(nodes, [1, 1, 0.8, 0.6, 0.35, 0.2]) & some(truth, [1, 1, 0.6])
    is_named, is_earlier = some(truth, [0, 0, 0, 0.5, 0.7, 0.95]), some(nodes, [0.3, 0.5, 0.75])
    is_known = kept & is_named & is_earlier
    kept &= is_named | ~is_earlier | ~is_named.any()
    asked, known = np.flatnonzero(kept & ~is_known), np.flatnonzero(is_known)
    rows, place = np.append(asked, known), np.full(len(truth), -1)
    place[rows] = np.arange(len(rows))
    pairs = np.sort(place[evidence.pairs], axis=0)
    is_led = (pairs[0] >= 0) & (pairs[0] < len(asked))
    labels = pd.factorize(nodes[asked])[0], pd.factorize(truth[known])[0]
    own = evidence.shares[rows], evidence.flanks[rows]
    scored = pairs[:, is_led], evidence.strengths[is_led]
    return Evidence(*labels, *own, *scored, evidence.stations[rows]), truth[rows]


def lessons_of(seasons, model):
    found = []
    for evidence, truth in seasons:
        random = np.random.default_rng(1)
        draws = [thinned(evidence, truth, random) for _ in range(DRAWS)]
        found.append([lesson_of_names(one, link_unaided(one, model), who) for one, who in draws])
    return found


def shared_weights(lessons, start):
    """`lessons` has a list for each species."""

    def loss(flat):
        shared, *own = steps = flat.reshape(len(lessons) + 1, -1)
        value, slopes = flat @ flat / 2, steps.copy()
        model = replace(start, mean=start.mean + FREEDOM * shared)
        for number, (step, species) in enumerate(zip(own, lessons, strict=True), 1):
            for choices, *seen in species:
                likelihood, slope = choices.likelihood(model.draws(step), *seen)
                slope, value = np.concatenate(slope) / REPEATS, value - likelihood / REPEATS
                slopes[0] -= FREEDOM * slope
                slopes[number] -= slope @ start.root
        return value, slopes.ravel()

    flat = np.zeros((len(lessons) + 1) * len(start.mean))
    flat = minimize(loss, flat, jac=True, method="L-BFGS-B", tol=1e-5).x
    return replace(start, mean=start.mean + FREEDOM * flat[: len(start.mean)])


if __name__ == "__main__":
    seasons, model = [first_season(Path(sys.argv[1], name)) for name in SPECIES], LinkModel()
    for _ in range(PASSES):
        model = shared_weights(lessons_of(seasons, model), LinkModel())
    for name, weight in zip(odds.MATCH | odds.MISS | odds.LIKENESS, model.mean, strict=True):
        print(f"{name:35}{weight:6.2f}")
