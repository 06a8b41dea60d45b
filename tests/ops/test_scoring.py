import _thread
import signal
import sys
import threading
from functools import partial

import numpy as np
import pytest

from tests.ops import reference
from wildmatch import InputError, _core, ops
from wildmatch.ops import backends, hardware
from wildmatch.ops.scoring import find_correspondences

HOST_BACKENDS = [*_core.instruction_sets(), "numba", "numba without AVX2"]
ON_THE_PROCESSOR = pytest.mark.parametrize("backend", HOST_BACKENDS, indirect=True)


@pytest.fixture(params=[*HOST_BACKENDS, "cuda"])
def backend(request, monkeypatch):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    if request.param == "numba without AVX2":
        monkeypatch.setattr("wildmatch.ops.numba_avx2.is_available", lambda: False)
        return "numba"
    if request.param in ("numba", "cuda"):
        return request.param
    monkeypatch.setenv("WILDMATCH_ISA", request.param)
    return "cpu"


def related_photos(counts, dimensions, seed=0):
    """Noisy, shifted subsets of two coats, so that many matches have support."""
    random = np.random.default_rng(seed)
    size = max(counts) + 10
    coats, places = random.normal(size=(2, size, dimensions)), random.uniform(0, 200, (2, size, 2))
    descriptors, keypoints, weights = [], [], []
    for photo, count in enumerate(counts):
        seen = random.permutation(size)[:count]
        descriptors.append(coats[photo % 2, seen] + 0.6 * random.normal(size=(count, dimensions)))
        keypoints.append(places[photo % 2, seen] + random.normal(0, 5, (count, 2)) + 3 * photo)
        weights.append(random.uniform(0, 1, count))
    return descriptors, keypoints, weights


def problem(dimensions=128):
    bank = ops.pack(*related_photos([70, 0, 1, 33, 64, 65, 7, 90, 48, 31, 2, 80], dimensions))
    random = np.random.default_rng(1)
    candidates = np.stack([random.permutation(len(bank))[:10] for _ in range(len(bank))])
    candidates[random.random(candidates.shape) < 0.15] = -1
    return bank, candidates, np.array([5, 5, -3, 9, 9, 2**40, 1, 2, 3, 3, 4, 0])


@pytest.mark.parametrize("dimensions", [64, 100, 256])
@pytest.mark.parametrize("method", ["mutual", "support"])
def test_equals_the_reference(backend, method, dimensions):
    bank, candidates, groups = problem(dimensions)
    expected = reference.score_pairs(bank, bank, candidates, method, groups)
    found = ops.score_pairs(bank, bank, candidates, method, groups, backend=backend)
    assert found.dtype == np.float32
    assert np.count_nonzero(expected) > 20
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_hand_worked_score(backend):
    descriptors = [np.eye(64)[:3]]
    query = ops.pack(descriptors, [[[0, 0], [40, 0], [0, 40]]], [[1, 0.5, 1]])
    photo = ops.pack(descriptors, [[[5, 5], [47, 5], [90, 45]]], [[0.8, 1, 1]])
    # Similarity 1 over the fixed baseline 0.5. The third match moves apart from the others.
    expected = 2 * (0.5 * 0.8) * (0.5 * 0.5)
    assert ops.score_pairs(query, photo, [[0]], backend=backend) == pytest.approx(expected)


def test_the_largest_values_do_not_saturate(backend):
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    circle = np.pad(np.stack([np.cos(angles), np.sin(angles)], axis=1), ((0, 0), (0, 62)))
    places = np.random.default_rng(0).uniform(0, 90, (64, 2))
    bank = ops.pack([circle, -circle, circle[::-1]], [places] * 3)
    candidates = np.array([[0, 1, 2]] * 3)
    np.testing.assert_allclose(
        ops.score_pairs(bank, bank, candidates, backend=backend),
        reference.score_pairs(bank, bank, candidates, "support", [0, 1, 2]),
        rtol=1e-5,
    )


@pytest.mark.parametrize("threads", [1, 2, 7])
@ON_THE_PROCESSOR
def test_every_back_end_and_thread_count_gives_the_same_bits(backend, threads):
    bank = ops.pack(*related_photos([600, 513, 1100, 40, 300, 512, 20], 64))
    candidates = np.tile(np.arange(7), (7, 1))
    assert np.array_equal(
        ops.score_pairs(bank, bank, candidates, backend=backend, threads=threads),
        ops.score_pairs(bank, bank, candidates, backend="numba", threads=1),
    )


def test_each_budget_equals_a_call_with_that_many_candidates(backend):
    bank, candidates, groups = problem()
    found = ops.score_pairs(bank, bank, candidates, "support", groups, [9, 2, 6], backend=backend)
    for k, scores in zip([9, 2, 6], found, strict=True):
        alone = ops.score_pairs(bank, bank, candidates[:, :k], groups=groups, backend="cpu")
        np.testing.assert_allclose(scores, alone, rtol=1e-6 * (backend == "cuda"))


def test_correspondences_add_up_to_the_scores(backend):
    bank, candidates, groups = problem()
    terms = find_correspondences(bank, bank, candidates, groups, backend=backend)
    totals = np.bincount(terms["pair"], terms["score"], candidates.size)
    scores = ops.score_pairs(bank, bank, candidates, groups=groups, backend="cpu")
    np.testing.assert_allclose(totals, scores.ravel(), rtol=1e-5)
    assert np.array_equal(terms, find_correspondences(bank, bank, candidates, groups))


def test_copies_within_a_group_do_not_lower_its_score():
    bank, _, _ = problem()
    query, once = bank.take([0]), np.arange(1, len(bank))[None]
    repeated = np.hstack([once, np.full((1, 15), 4)])
    scores = ops.score_pairs(query, bank, repeated)
    assert scores[0, 3] > 0
    assert np.array_equal(scores[:, :11], ops.score_pairs(query, bank, once))


def test_mutual_counts_are_within_five_percent_of_float32():
    descriptors, keypoints, _ = related_photos([512] * 5, 128)
    units = [d / np.linalg.norm(d, axis=1, keepdims=True) for d in descriptors]
    exact = [len(reference.mutual_matches(units[0] @ other.T)) for other in units[1:]]
    bank = ops.pack(descriptors, keypoints)
    found = ops.score_pairs(bank.take([0]), bank, [[1, 2, 3, 4]], "mutual")
    np.testing.assert_allclose(found[0], exact, rtol=0.05)


def test_nothing_to_score(backend):
    bank, candidates, _ = problem()
    none, blank = ops.pack([], []), ops.pack([[]], [[]])
    assert ops.score_pairs(none, bank, candidates[:0], backend=backend).shape == (0, 10)
    assert ops.score_pairs(bank, bank, candidates[:, :0], backend=backend).shape == (12, 0)
    assert not ops.score_pairs(blank, bank, [[0, 3]], backend=backend).any()
    assert not ops.score_pairs(bank, bank, np.full((12, 3), -1), backend=backend).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": np.full((12, 2), 12)}, "out of range"),
        ({"candidates": np.full((12, 2), -2)}, "out of range"),
        ({"candidates": np.full((12, 2), 2**64 - 1, np.uint64)}, "out of range"),
        ({"candidates": np.zeros((3, 2), int)}, "shape"),
        ({"candidates": np.zeros((12, 2))}, "integers"),
        ({"candidates": [[0, 1]] * 11 + [[0]]}, "ragged.*-1"),
        ({"groups": [1, [2, 3]]}, "ragged"),
        ({"groups": [1, 2]}, "shape"),
        ({"budgets": [11]}, "budgets"),
        ({"budgets": [0]}, "budgets"),
        ({"method": "best"}, "method"),
        ({"threads": 0}, "threads"),
        ({"backend": "tpu"}, "no back end"),
        ({"gallery": ops.pack([np.ones((1, 64))], [[[0, 0]]])}, "dimensions"),
    ],
)
def test_bad_arguments(arguments, message):
    bank, candidates, _ = problem()
    with pytest.raises(InputError, match=message):
        ops.score_pairs(**{"queries": bank, "gallery": bank, "candidates": candidates, **arguments})


@ON_THE_PROCESSOR
def test_ctrl_c_stops_a_call_that_would_take_hours(backend):
    bank = ops.pack(*related_photos([512], 128))
    candidates = np.zeros((20_000, 1000), np.int64)
    ops.score_pairs(bank, bank, [[0]], backend=backend)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    # The timer needs the GIL, so this also shows that the call lets go of it.
    threading.Timer(1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ops.score_pairs(bank.take([0] * 20_000), bank, candidates, backend=backend)


def test_without_the_extension_numba_is_used_with_a_warning(monkeypatch, caplog):
    bank, candidates, _ = problem()
    expected = ops.score_pairs(bank, bank, candidates, backend="cpu")
    monkeypatch.setattr(hardware, "why_no_gpu", lambda: "none")
    monkeypatch.setitem(sys.modules, "wildmatch._core", None)
    hardware.warn_once.cache_clear()
    assert np.array_equal(ops.score_pairs(bank, bank, candidates), expected)
    assert "numba" in caplog.text
    with pytest.raises(InputError, match="cannot be loaded"):
        ops.score_pairs(bank, bank, candidates, backend="cpu")


def test_an_instruction_set_that_fails_its_check_is_passed_over(monkeypatch, caplog):
    def fail(name):
        raise RuntimeError(f"{name} disagrees")

    monkeypatch.setattr(_core, "instruction_sets", lambda: ["wide", "portable"])
    monkeypatch.setattr(_core, "check_instruction_set", fail)
    monkeypatch.delenv("WILDMATCH_ISA", raising=False)
    assert backends.choose_backend("cpu").instruction_set == "portable"
    assert "wide disagrees" in caplog.text
    for forced in ("wide", "mmx"):
        monkeypatch.setenv("WILDMATCH_ISA", forced)
        with pytest.raises(InputError, match="WILDMATCH_ISA"):
            backends.choose_backend("cpu")


@pytest.fixture
def a_few_among_strangers(monkeypatch):
    """Two queries and a gallery. Its photos 2 and 4 show the first query's coat."""
    for name, value in {"_KEYPOINTS": 20, "_KEPT": 8, "_GROUPS": 6}.items():
        monkeypatch.setattr(f"wildmatch.ops.pruning.{name}", value)
    random, photos = np.random.default_rng(1), related_photos([50, 30, 50, 9, 45], 32)
    for _ in range(15):
        parts = random.normal(size=(50, 32)), random.uniform(0, 200, (50, 2)), np.ones(50)
        for arrays, part in zip(photos, parts, strict=True):
            arrays.append(part)
    return (bank := ops.pack(*photos)).take([0, 1]), bank


def test_pruning_scores_the_promising_in_full(backend, a_few_among_strangers):
    candidates = np.tile([*range(19, 1, -1), -1, -1], (2, 1))
    score = partial(ops.score_pairs, *a_few_among_strangers, candidates, backend=backend)
    exact, (few, pruned) = score("mutual"), score("mutual", budgets=[5, 20], prune=True)
    np.testing.assert_array_equal(few, exact[:, :5])
    np.testing.assert_array_equal(pruned[1], exact[1])  # It has too few keypoints to gain by it.
    is_full = pruned[0] >= np.sort(pruned[0])[-8]
    np.testing.assert_array_equal(pruned[0, is_full], exact[0, is_full])
    assert pruned[0, ~is_full].max() <= pruned[0, is_full].min() / 2
    assert not pruned[:, -2:].any()
    assert set(candidates[0, np.argsort(-score(prune=True)[0])[:2]]) == {2, 4}


def test_pruning_keeps_other_groups_beside_a_burst(a_few_among_strangers):
    candidates = np.tile([*[2] * 12, *range(5, 20)], (2, 1))
    score = partial(ops.score_pairs, *a_few_among_strangers, candidates, "mutual")
    assert len(set(candidates[0, score()[0] == score(prune=True)[0]])) == 6
