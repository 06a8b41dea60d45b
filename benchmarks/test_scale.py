"""Collections the size of the largest published ones."""

import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wildmatch
from benchmarks.measuring import peak_memory
from wildmatch import ops
from wildmatch.datasets import protocols
from wildmatch.datasets.splits import save_split
from wildmatch.datasets.synthetic import draw_collection
from wildmatch.features.sets import FeatureSet
from wildmatch.features.views import Foreground
from wildmatch.search.labels import Labels


def mapped_features(folder, photos):
    """Each photo draws its 512 descriptors from one pool."""
    random = np.random.default_rng(0)
    pool = random.standard_normal((200_000, 128), np.float32)
    for shard in range(photos // 500):
        descriptors = pool[random.integers(len(pool), size=(500, 512))]
        ops.pack(descriptors, random.uniform(0, 512, (500, 512, 2))).save(folder / f"{shard}.bank")
    bank = ops.Bank.join(map(ops.Bank.load, folder.glob("*.bank")))
    rows, embeddings = np.arange(photos), random.standard_normal((photos, 384), np.float32)
    local = {
        "descriptors": {"made up": None},
        "banks": {"made up": bank},
        "weights": {"made up": 1},
    }
    return FeatureSet(Foreground(), rows, rows, rows, embeddings=embeddings, **local)


def test_28000_gallery_photos_and_12000_queries(report, tmp_path, empty_cache):
    features = mapped_features(tmp_path, 40_000)
    gallery, names = features.take(np.arange(28_000)), np.arange(28_000) % 319
    drawn = draw_collection(tmp_path / "drawn", individuals=2)
    small, per_pair = wildmatch.Index(drawn, preset="fast", backbone="vlad", mask="none"), []
    with peak_memory() as peak:
        for count, k in ((1000, 125), (12_000, 250)):
            small.store.restart()
            index = small.over(gallery, Labels.numbered(names, gallery.rows))
            queries = features.take(28_000 + np.arange(count))
            index.rank(queries, index.shortlists(queries, k), {k: None})
            seconds = index.store.stopwatch.seconds
            per_pair.append(seconds["scoring"] / count / k)
            report(
                f"{count} queries, k = {k}: shortlist {seconds['shortlist']:.0f} s, "
                f"scoring {seconds['scoring']:.0f} s, {per_pair[-1] * 1e3:.3f} ms a pair"
            )
    report(f"{peak[0] / 1e9:.2f} GB at most, beyond mapped files")
    assert peak[0] < 4e9
    assert per_pair[1] < 1.5 * per_pair[0]


def test_nyala_and_ten_times_as_much(report, real_data, tmp_path, empty_cache):
    """Each copy is cut differently, so that it is described anew, and shows other individuals."""
    photos, random, seconds = wildmatch.load(real_data / "nyala"), np.random.default_rng(0), []
    table = photos.to_frame().drop(columns=["id", "encounter"], errors="ignore")
    sizes = np.array([Image.open(photos.root / path).size for path in table["path"]])
    for times in (1, 10):
        copies = [
            table.assign(
                identity=table["identity"] + f" {copy}",
                bbox=np.hstack([random.uniform(0, 0.2, sizes.shape) * sizes, 0.8 * sizes]).tolist(),
            )
            for copy in range(times)
        ]
        grown, out = wildmatch.load(pd.concat(copies), root=photos.root), tmp_path / str(times)
        started = time.perf_counter()
        with peak_memory() as peak:
            result = wildmatch.match(grown, preset="fast", backbone="vlad", mask="centre")
            result.save(out)
        seconds.append(time.perf_counter() - started)
        report(f"{times}×: {seconds[-1]:.0f} s, {peak[0] / 1e9:.2f} GB, {result.record['seconds']}")
    assert seconds[1] < 12 * seconds[0]
    assert peak[0] < 4e9


@pytest.mark.parametrize("protocol", ["closed_split", "time_split", "open_split", "unseen_split"])
def test_splitting_140000_rows(report, tmp_path, protocol):
    random, rows = np.random.default_rng(0), 140_000
    individual = random.integers(10_000, size=rows)
    taken = pd.Timestamp("2015-01-01") + pd.to_timedelta(random.integers(10**8, size=rows), "s")
    pd.DataFrame(
        {
            "path": [f"images/{animal}/{row}.jpg" for row, animal in enumerate(individual)],
            "identity": individual,
            "dataset": individual % 37,
            "date": taken.strftime("%d.%m.%Y %H:%M"),
        }
    ).to_csv(tmp_path / "metadata.csv", index=False)
    started = time.perf_counter()
    save_split(getattr(protocols, protocol)(wildmatch.load(tmp_path)), tmp_path / "split.csv")
    seconds = time.perf_counter() - started
    report(f"{seconds:.1f} s, from reading to writing")
    assert seconds < 15
