import numpy as np
import pytest
from scipy import sparse

from wildmatch.openset.accuracy import open_set_metrics
from wildmatch.openset.paper.paper_method import cluster_and_attach
from wildmatch.openset.paper.thresholds import Thresholds
from wildmatch.openset.similarities import Similarities
from wildmatch.ops.backends import choose_backend


def answers(links, gallery, individuals, frames=None, **thresholds):
    count = len(gallery)
    among = np.zeros((count, count))
    for a, b, weight in links:
        among[a, b] = among[b, a] = weight
    found = Similarities(
        np.arange(count),
        sparse.csr_array(among),
        sparse.csr_array(np.array(gallery, float)),
        np.array(individuals),
        np.array(frames or range(count)),
    )
    return cluster_and_attach(found, Thresholds(**thresholds), choose_backend(), 0)


def test_a_vote_names_its_cluster_and_clusters_of_one_name_merge():
    gallery = [[0.9, 0], [0, 0], [0, 0.6], [0.8, 0], [0.2, 0], [0, 0], [0.9, 0.85]]
    found = answers([(0, 1, 1), (1, 2, 1), (0, 2, 1), (4, 5, 0.6), (3, 4, 0.4)], gallery, [0, 1])
    assert list(found.status) == ["known"] * 4 + ["new"] * 2 + ["uncertain"]
    assert list(found.label[:4]) == [0] * 4
    assert len(set(found.clusters)) == 3
    assert list(found.probability) == pytest.approx([0.9, 0, 0, 0.8, 0.2, 0, 0.9])


def test_the_mean_of_the_top_r_counts_absent_entries_but_not_absent_photos():
    gallery, individuals = [[0.9, 0.3, 0, 0.55, 1]], [0, 0, 0, 1, -1]
    best = [answers([], gallery, individuals, r=r, margin=0) for r in (1, 2, 3)]
    assert [(one.label[0], round(one.probability[0], 2)) for one in best] == [
        (0, 0.9),
        (0, 0.6),
        (1, 0.55),
    ]


def test_the_core_drops_nodes_unless_it_would_drop_all():
    triangle, pair = [(0, 1, 1), (1, 2, 1), (0, 2, 1)], [(3, 4, 1)]
    assert len(set(answers(triangle + pair, [[0]] * 5, [0], k_core=2).clusters)) == 3
    assert len(set(answers(triangle + pair, [[0]] * 5, [0], k_core=3).clusters)) == 2


def test_two_animals_of_one_frame_are_never_merged():
    found = answers(
        [(0, 2, 1), (1, 2, 0.9), (1, 3, 1), (0, 3, 0.9), (2, 3, 0.9)], [[0]] * 4, [0], [0, 0, 1, 2]
    )
    assert found.clusters[0] != found.clusters[1]
    found = answers([], [[0.8], [0.9], [0.7]], [0], [0, 0, 1])
    assert list(found.status) == ["uncertain", "known", "known"]


def test_many_weak_links_join_two_clusters_and_one_does_not():
    pairs = [(0, 1, 1), (2, 3, 1), (4, 5, 1)]
    weak = [(a, b, 0.3) for a in (0, 1) for b in (2, 3)] + [(3, 4, 0.45)]
    apart, joined = (
        answers(pairs + weak, [[0]] * 6, [0], join=join).label for join in (0.61, 0.59)
    )
    assert list(apart) == [0, 0, 1, 1, 2, 2]
    assert list(joined) == [0, 0, 0, 0, 1, 1]


def test_one_photo_cannot_name_a_large_cluster_without_a_quorum():
    links = [(0, other, 1) for other in range(1, 9)]
    for rest, status in ((0.07, "uncertain"), (0.08, "known")):  # 0.5 x 3 is needed in all.
        found = answers(links, [[0.9]] + [[rest]] * 8, [0], quorum=1)
        assert set(found.status) == {status}


def test_metrics_by_hand():
    truth, known = np.array(list("aaabcc")), np.arange(6) < 4
    metrics = open_set_metrics(
        truth, np.array([5, 5, 5, 1, 0, 0]), known, np.array([1, 1, 0, 0, 1, 0])
    )
    assert list(metrics.values()) == pytest.approx([1, 1, 1 / 3, 1 / 2, 6**-0.5])
