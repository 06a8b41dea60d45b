"""The kernel beside its peers, at 512 keypoints of 64 dimensions."""

import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from kornia.feature import match_mnn

import wildmatch
from benchmarks.measuring import median_seconds
from wildmatch import ops
from wildmatch.features.foreground import read_view
from wildmatch.io.photos import animals
from wildmatch.models.sift import Sift
from wildmatch.ops.backends import choose_backend

PHOTOS = 300


@pytest.fixture(scope="module")
def features(real_data):
    views = (read_view(a, "centre") for a in animals(wildmatch.load(real_data / "nyala"))[:PHOTOS])
    full = [f for f in (Sift().describe(v.pixels, v.depth) for v in views) if len(f.weights) == 512]
    floats = torch.from_numpy(np.stack([photo.descriptors for photo in full]))
    return ops.pack(*zip(*full, strict=True)), torch.nn.functional.normalize(floats, dim=2)


def with_kornia(query, gallery):
    return np.array([len(match_mnn(query, photo)[1]) for photo in gallery])


def with_torch(query, gallery, batch):
    counts = []
    for photos in gallery.split(batch):
        similarity = photos @ query.T
        forward, backward = similarity.max(1).indices, similarity.max(2).indices
        counts.append((backward.gather(1, forward) == torch.arange(len(query))).sum(1))
    return torch.cat(counts).numpy()


@pytest.mark.parametrize("k", [10, 50, 100, 250, 500, 1000])
def test_support_beside_its_peers(benchmark, report, features, k):
    bank, floats = features
    threads, query_count = choose_backend().threads, 2000 // k
    torch.set_num_threads(threads)
    candidates = np.tile(1 + np.arange(k) % (len(bank) - 1), (query_count, 1))
    ours = partial(ops.score_pairs, bank.take(np.zeros(query_count, int)), bank, candidates)
    pruned = partial(ours, prune=True)
    peer_inputs = floats[0], floats[candidates[0, :250]]
    peers = {"kornia": partial(with_kornia, *peer_inputs)}
    peers |= {f"torch, batch {n}": partial(with_torch, *peer_inputs, n) for n in (2, 10, 50)}

    seconds = median_seconds({"ours": ours, "pruned": pruned, **peers}, rounds=9 if k == 250 else 3)
    own, quick = (seconds.pop(name) / candidates.size * 1e3 for name in ("ours", "pruned"))
    others = {name: taken / min(k, 250) * 1e3 for name, taken in seconds.items()}
    counts, exact = ours("mutual")[0, :250], peers["kornia"]()
    error = np.abs(counts / exact - 1)
    ratio = min(others.values()) / own
    report(
        f"{own:.3f} ms a pair, {ratio:.1f}x the fastest peer; pruned, {quick:.3f} ms and "
        f"{ratio * own / quick:.1f}x. The peers: "
        + "; ".join(f"{name} {taken:.2f}" for name, taken in others.items())
        + f". Mutual counts differ from float32 by {error.mean():.1%}, at most {error.max():.1%}"
    )
    benchmark.pedantic(ours, rounds=2)
    assert error.mean() <= 0.05
    assert ratio * own / quick >= 20 or k != 250


def test_share_of_the_processors_peak(report, features, tmp_path):
    backend, (bank, _) = choose_backend(), features
    flag = {"avx2": "-mavx2", "avx512_vnni": "-mavx512vnni"}.get(backend.instruction_set)
    if not flag:
        pytest.skip("the peak is measured on x86 only")
    source = Path(__file__).with_name("peak.cpp")
    subprocess.run(["c++", "-O2", flag, source, "-o", tmp_path / "peak"], check=True)
    rates = []

    def peak():
        cores = [subprocess.Popen(tmp_path / "peak", stdout=-1) for _ in range(backend.threads)]
        rates.append(sum(float(core.communicate()[0]) for core in cores))

    candidates = np.tile(np.arange(10, 260), (10, 1))
    ours = partial(ops.score_pairs, bank.take(range(10)), bank, candidates)
    seconds = median_seconds(
        {"peak": peak, "ours": ours, "numba": partial(ours, backend="numba")}, 5
    )
    rate = candidates.size * 512 * 512 * bank.dimensions / seconds["ours"]
    report(
        f"{rate / 1e9:.0f} G products a second, {rate / np.median(rates):.0%} of the processor's "
        f"peak. numba takes {seconds['numba'] / seconds['ours']:.1f}x as long"
    )
    assert rate < max(rates)
    assert seconds["numba"] < 3 * seconds["ours"]
