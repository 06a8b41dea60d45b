import numpy as np
import pytest

from wildmatch.runs.ranking import Exclusion
from wildmatch.search import shortlist as module
from wildmatch.search.labels import Groups, find_groups
from wildmatch.search.shortlist import shortlist
from wildmatch.vectors import unit


def embeddings(count, seed=0):
    return unit(np.random.default_rng(seed).normal(size=(count, 256))).astype(np.float32)


def test_blocks_give_the_plain_nearest_neighbours(monkeypatch):
    monkeypatch.setattr(module, "_SIMILARITIES_PER_BLOCK", 1000)
    queries, gallery = embeddings(20), embeddings(300, 1)
    candidates, cosines = shortlist(queries, gallery, 15, threads=2)
    assert np.array_equal(candidates, np.argsort(-queries @ gallery.T)[:, :15])
    np.testing.assert_allclose(cosines, -np.sort(-queries @ gallery.T)[:, :15], atol=1e-6)


@pytest.mark.parametrize(("bursts", "most"), [(np.arange(300), 13), (np.zeros(300, int), 2)])
def test_one_individual_cannot_crowd_the_shortlist(bursts, most):
    query, others = embeddings(1), embeddings(200, 1)
    gallery = np.vstack([unit(query + 0.3 * embeddings(300, 2)), others])
    rest = np.arange(300, 500)
    groups = Groups(np.append(np.zeros(300, int), rest), np.append(bursts, rest))
    everything = shortlist(query, gallery, 500, groups=groups)[0]
    assert sorted(everything[0]) == list(range(500))
    assert everything[0, 0] == (gallery @ query[0]).argmax()
    assert 1 < (everything[0, :50] < 300).sum() <= most
    for k in (1, 10, 50, 250):
        assert np.array_equal(shortlist(query, gallery, k, groups=groups)[0], everything[:, :k])


def test_excluded_photos_are_never_candidates():
    labels = np.array([[0], [0], [1], [2]])
    candidates, _ = shortlist(embeddings(4), embeddings(4), 4, exclusion=Exclusion(labels, labels))
    assert np.sort(candidates).tolist() == [
        [-1, -1, 2, 3],
        [-1, -1, 2, 3],
        [-1, 0, 1, 3],
        [-1, 0, 1, 2],
    ]


def test_near_duplicates_are_grouped_but_never_across_individuals():
    photos = unit(embeddings(3)[[0, 0, 1, 0, 2, 2, 1]] + 0.2 * embeddings(7, 1))
    groups = find_groups(np.array(["a", "a", "a", "b", "", "", ""], object), photos)
    assert groups.burst.tolist() == [0, 0, 2, 3, 4, 4, 6]
    assert np.unique(groups.group, return_inverse=True)[1].tolist() == [0, 0, 0, 1, 2, 2, 3]
