"""`check` on planted faults, and a catalogue that grows."""

import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from wildmatch.search.stages import support


@pytest.mark.parametrize("seed", range(3))
def test_planted_faults_in_zebra(report, real_data, seed):
    table, random = wildmatch.load(real_data / "zebra").to_frame(), np.random.default_rng(seed)
    rows = table.groupby("identity").indices
    names = random.permutation([name for name in rows if len(rows[name]) > 3])
    strays = [random.choice(rows[name]) for name in names[10:20]]
    for name in names[:10]:
        table.loc[rows[name][len(rows[name]) // 2 :], "identity"] += " again"
    for row in strays:
        table.loc[row, "identity"] = random.choice([n for n in rows if row not in rows[n]])
    found = wildmatch.check(wildmatch.load(table, root=real_data / "zebra"))
    doubles, wrong = (found[found["kind"] == kind] for kind in ("same_animal", "wrong_name"))
    own, other = (doubles[c].str.removesuffix(" again") for c in ("identity", "other_identity"))
    hits = (own == other)[:15].sum(), wrong["path"][:15].isin(table["path"][strays]).sum()
    report(f"{hits[0]} doubles of {len(doubles)} listed, {hits[1]} strays of {len(wrong)}")
    assert min(hits) >= 9


@pytest.mark.parametrize("seed", [2, 3])
@pytest.mark.parametrize("species", ["zebra", "cattle"])
def test_two_animals_under_one_name(report, real_data, species, seed):
    table = wildmatch.load(real_data / species).to_frame().groupby("identity").head(6)
    sizes = table["identity"].value_counts().sort_index()
    names = np.random.default_rng(seed).permutation(sizes.index[sizes == 6])
    table["identity"] = table["identity"].replace(dict(zip(names[8:16], names[:8], strict=True)))
    found = wildmatch.check(
        wildmatch.load(table, root=real_data / species), backbone="dinov2-small"
    )
    is_planted = found["identity"][found["kind"] == "two_animals"].isin(names[:8])
    report(f"{is_planted.sum()} of 8 found, and {(~is_planted).sum()} other names listed")
    assert is_planted.sum() >= 6


def test_adding_500_photos_to_20000(report, tmp_path, empty_cache, monkeypatch):
    """The photos are strips of noise, which are quick to describe."""
    random, pairs, score = np.random.default_rng(0), [], support.score_pairs
    table = pd.DataFrame({"path": [f"{n}.jpg" for n in range(20_510)]})
    for path in table["path"]:
        Image.fromarray(random.integers(256, size=(8, 128), dtype=np.uint8)).save(tmp_path / path)
    table = table.assign(identity=table.index // 10, split=["query"] * 10 + ["database"] * 20_500)

    def counting(*arguments, **keywords):
        pairs.append(arguments[2].size)
        return score(*arguments, **keywords)

    monkeypatch.setattr(support, "score_pairs", counting)
    for size in (20_010, 20_510):
        pairs.clear()
        started, photos = time.perf_counter(), wildmatch.load(table[:size], root=tmp_path)
        record = wildmatch.match(photos, preset="fast", backbone="vlad", mask="none").record
        report(
            f"{record['extracted']}, {sum(pairs):,} pairs, {time.perf_counter() - started:.0f} s"
        )
    assert record["extracted"]["sift"] == 500
    assert sum(pairs) <= (300 + 10) * 250
