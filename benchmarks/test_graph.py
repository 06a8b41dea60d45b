"""The graph kernels beside their peers, on made-up individuals of 20 photos each."""

import subprocess
import sys
import time
from functools import partial

import chinese_whispers
import igraph
import networkx
import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from benchmarks.measuring import median_seconds, peak_memory, timed
from benchmarks.planted import planted
from wildmatch import ops


def as_igraph(graph):
    upper = sparse.triu(graph)
    return igraph.Graph(graph.shape[0], np.stack(upper.coords, axis=1)), upper.data.tolist()


def with_an_inverted_index(similarity, k1=20, k2=6, lam=0.3):
    """In NumPy, walking only the rows that share a neighbour, as the usual implementation does."""
    size = len(similarity)
    nearest = np.argpartition(-similarity, range(k1 + 1), axis=1)[:, : k1 + 1]

    def reciprocal(photo, k):
        ahead = nearest[photo, : k + 1]
        return ahead[(nearest[ahead, : k + 1] == photo).any(axis=1)]

    vectors = np.zeros_like(similarity)
    for photo in range(size):
        members = own = reciprocal(photo, k1)
        for theirs in (reciprocal(other, (k1 + 1) // 2) for other in own):
            if 3 * len(np.intersect1d(theirs, own)) > 2 * len(theirs):
                members = np.append(members, theirs)
        weights = np.exp(similarity[photo, members := np.unique(members)] - 1)
        vectors[photo, members] = weights / weights.sum()
    vectors = np.array([vectors[row[:k2]].mean(axis=0) for row in nearest])
    holders = [np.flatnonzero(column) for column in vectors.T]
    overlap = np.zeros_like(similarity)
    for own, total in zip(vectors, overlap, strict=True):
        for column in np.flatnonzero(own):
            total[holders[column]] += np.minimum(own[column], vectors[holders[column], column])
    return (1 - lam) * overlap / (2 - overlap) + lam * similarity


def test_rerank_beside_numpy(report):
    random = np.random.default_rng(0)
    photos = random.standard_normal((500, 64)).repeat(20, axis=0)
    photos = np.float32(photos + random.standard_normal(photos.shape))
    photos /= np.linalg.norm(photos, axis=1, keepdims=True)
    similarity = (photos @ photos.T).clip(0, 1)
    ours = partial(ops.rerank, similarity, keep=50)
    own, found = median_seconds({"ours": ours}, 5)["ours"], ours().tocoo()
    expected, theirs = timed(lambda: with_an_inverted_index(similarity))
    error = np.abs(expected[found.coords] - found.data).max()
    report(f"{own:.2f} s, {theirs / own:.0f}x NumPy's {theirs:.1f} s; differing by {error:.0e}")
    assert error < 1e-4
    assert theirs >= 50 * own


def test_chinese_whispers_beside_its_peers(report):
    graph, truth = planted(50_000, 16)
    peer, weights = as_igraph(graph)
    quick = {
        "ours": partial(ops.chinese_whispers, graph),
        "igraph": lambda: peer.community_label_propagation(weights).membership,
    }
    seconds, labels = median_seconds(quick, 5), {name: run() for name, run in quick.items()}
    nodes = networkx.from_scipy_sparse_array(graph)
    _, seconds["package"] = timed(lambda: chinese_whispers.chinese_whispers(nodes, "top", seed=0))
    labels["package"] = [label for _, label in nodes.nodes(data="label")]
    ari = {name: adjusted_rand_score(truth, found) for name, found in labels.items()}
    for name, taken in seconds.items():
        ratio = taken / seconds["ours"]
        report(
            f"{graph.nnz // 2:,} edges, {name}: {taken:.3f} s, {ratio:.1f}x, ARI {ari[name]:.4f}"
        )
    assert seconds["package"] >= 100 * seconds["ours"]
    assert seconds["igraph"] > seconds["ours"]
    assert ari["ours"] >= max(ari.values()) - 0.001


def test_k_core_beside_igraph(report):
    graph = planted(1_000_000, 5, right_share=0.3)[0]
    ours, theirs = partial(ops.k_core, graph, 7), as_igraph(graph)[0].coreness
    seconds = median_seconds({"ours": ours, "igraph": theirs}, 5)
    ratio = seconds["igraph"] / seconds["ours"]
    report(f"{seconds['ours']:.3f} s, {ratio:.1f}x igraph; the core holds {ours().mean():.0%}")
    assert np.array_equal(ours(), np.array(theirs()) >= 7)
    assert ratio >= 2


def whole_stage(path):
    similarity, started = sparse.load_npz(path), time.perf_counter()
    with peak_memory() as peak:
        graph = ops.mutual_graph(ops.rerank(similarity, keep=50), 0.3, 25)
        core = np.flatnonzero(ops.k_core(graph, 1))
        ops.chinese_whispers(graph[core][:, core])
    print(time.perf_counter() - started, peak[0] / 1e9)


def test_the_whole_stage_for_a_million_photos(report, tmp_path):
    seconds = []
    for size in (100_000, 1_000_000):
        graph = planted(size, 36, right_share=0.5)[0]
        sparse.save_npz(tmp_path / "graph.npz", graph, compressed=False)
        code = f"from benchmarks.test_graph import *; whole_stage('{tmp_path}/graph.npz')"
        taken, gigabytes = map(float, subprocess.check_output([sys.executable, "-c", code]).split())
        report(f"{size:,} x {graph.nnz / size:.0f}: {taken:.1f} s, {gigabytes:.1f} GB")
        seconds.append(taken)
    assert gigabytes < 6
    assert seconds[1] <= 15 * seconds[0]
