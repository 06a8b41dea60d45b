"""A saved index answers one new photo at once."""

import statistics
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest

import wildmatch
from benchmarks.measuring import timed
from wildmatch.io.photos import select, sides
from wildmatch.search.labels import Groups, Labels


@pytest.mark.parametrize("preset", ["fast", "auto"])
def test_one_new_photo(report, real_data, tmp_path, monkeypatch, preset):
    gallery, queries = sides(wildmatch.load(real_data / "nyala"))
    wildmatch.Index(gallery, preset=preset, backbone="dinov2-small").save(tmp_path / "index")
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "empty"))
    index, loading = timed(lambda: wildmatch.Index.load(tmp_path / "index"))
    photos = [select(queries, [row]) for row in range(0, 420, 20)]
    first, *later = (timed(partial(index.search, photo))[1] for photo in photos)
    report(
        f"loading {loading:.1f} s, the first photo {first:.1f} s, then "
        f"{statistics.median(later):.2f} s in the median (under 1) and {max(later):.2f} s at most"
    )
    assert not list((tmp_path / "empty").glob("features/fits-*"))
    assert statistics.median(later) < 1


def enlarged(index, size):
    """Its gallery over and over, under new names. The copies share their files and keypoints."""
    small, large = len(index), copy(index)
    rows, turn = np.arange(size) % small, np.arange(size) // small
    table = index.gallery.table.iloc[rows].reset_index(drop=True)
    table[["id", "identity"]] += " " + pd.DataFrame({"id": turn, "identity": turn}).astype(str)
    large.gallery = large.readable = replace(index.gallery, table=table)
    large.readable_rows = table[list(index.readable_rows)]
    large.file_hashes = [index.file_hashes[row] for row in rows]
    features = index.features.take(rows)
    large.features = replace(features, rows=np.arange(size), content=features.content + turn)
    labels = Labels.numbered(index.labels.individuals[rows] + small * turn, np.arange(size))
    embedder, random = copy(index.embedder), np.random.default_rng(0)
    embedder.gallery = embedder.gallery[rows]
    embedder.groups = Groups(labels.individuals, np.arange(size))
    for start in range(
        small, size, small
    ):  # So that a shortlist is not all copies of a few photos.
        block = embedder.gallery[start : start + small]
        block *= random.choice([-1, 1], block.shape[1]).astype(np.float32)
    vars(large).update(labels=labels, embedder=embedder, turning=None, _fits={250: index.fit()})
    return large


def test_one_new_photo_among_100_000(report, real_data):
    gallery, queries = sides(wildmatch.load(real_data / "nyala"))
    small = wildmatch.Index(gallery, preset="fast", backbone="dinov2-small")
    indexes, seconds = [small, enlarged(small, 100_000)], [[], []]
    with pytest.MonkeyPatch.context() as patch:  # Each photo is new to both.
        patch.setattr("wildmatch.cache._Store.missing", lambda _, keys: set(keys))
        for row in range(0, 420, 20):
            for index, taken in zip(indexes, seconds, strict=True):
                taken.append(timed(partial(index.search, select(queries, [row])))[1])
    few, many = (statistics.median(taken[1:]) for taken in seconds)
    memory = psutil.Process().memory_info()
    gigabytes = (memory.rss - memory.shared) / 1e9
    report(f"{many:.3f} s, against {few:.3f} s among {len(small):,}; {gigabytes:.1f} GB")
    assert many <= 2 * few
    assert gigabytes < 2
