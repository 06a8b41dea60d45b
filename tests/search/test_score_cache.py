import shutil

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch.search.stages import alignment, support

pytestmark = pytest.mark.usefixtures("empty_cache")


class Contrast(wildmatch.Matcher):
    def __init__(self, fingerprint="1", dies_after=np.inf):
        self.fingerprint, self.dies_after, self.pairs = fingerprint, dies_after, 0

    def describe(self, pixels, depth):
        return {"spread": pixels.std()}

    def score(self, query, candidates):
        if self.pairs >= self.dies_after:
            raise KeyboardInterrupt
        self.pairs += len(candidates)
        return [1 / (1 + abs(query["spread"] - one["spread"])) for one in candidates]


@pytest.fixture
def table(drawn):
    return wildmatch.load(drawn).to_frame()[:20]


@pytest.fixture
def match(drawn):
    return lambda table, **options: wildmatch.match(
        wildmatch.load(table, root=drawn), **NO_WEIGHTS | options
    )


@pytest.fixture
def scored(monkeypatch):
    """Has an item for each query that the kernel has scored."""
    queries, real = [], support.score_pairs

    def counting(asked, *rest, **options):
        queries.extend(range(len(asked)))
        return real(asked, *rest, **options)

    monkeypatch.setattr(support, "score_pairs", counting)
    return queries


def test_only_new_queries_are_scored(match, table, scored):
    match(table[:-1], preset="fast")
    scored.clear()
    grown = match(table, preset="fast")
    assert len(scored) == 1
    match(table, preset="fast", threads=1)
    assert len(scored) == 1
    anew = match(table, preset="fast", backend="numba")
    assert len(scored) == 1 + 8
    assert grown.to_frame().equals(anew.to_frame())


def test_a_sweep_scores_anew_since_it_reports_the_time(drawn, scored):
    for _ in range(2):
        wildmatch.sweep(drawn, k=5, preset="fast", **NO_WEIGHTS)
    assert len(scored) == 2 * 16


def test_a_repeated_cascade_runs_no_stage(match, table, scored, monkeypatch):
    monkeypatch.setattr("wildmatch.search.stages.base._NOISE", 1e9)  # No answer is then clear.
    table = table.groupby(["identity", "split"]).head(1)
    first = match(table, preset="accurate", matcher=Contrast())
    assert first.ranking.branches["alignment"].any()
    scored.clear()
    monkeypatch.setattr(alignment, "agreement", None)
    again = match(table, preset="accurate", matcher=Contrast(dies_after=0))
    assert not scored
    assert again.to_frame().equals(first.to_frame())


def test_no_change_gets_the_scores_of_before(match, drawn, empty_cache):
    table = wildmatch.load(drawn).to_frame()
    changes = [
        (table, {}),
        (table.replace("cat-01", "cat-02"), {}),
        (table.drop(index=0), {}),
        (table.assign(bbox="[9, 9, 480, 360]"), {}),
        (table, {"mask": "none"}),
        (table, {"enhance": "lynx"}),
        (table, {"k": 9}),
    ]
    cached = [match(one, preset="fast", **options).scores for one, options in changes]
    assert len({scores.tobytes() for scores in cached}) == len(changes)
    for (one, options), scores in zip(changes, cached, strict=True):
        for folder in empty_cache.glob("features/scores-*"):
            shutil.rmtree(folder)
        np.testing.assert_array_equal(match(one, preset="fast", **options).scores, scores)


def test_a_matcher_resumes_if_it_has_a_fingerprint(match, table):
    match(table, matcher=(clean := Contrast("clean")), threads=1)
    with pytest.raises(KeyboardInterrupt):
        match(table, matcher=(killed := Contrast(dies_after=10)), threads=1)
    match(table, matcher=(resumed := Contrast()), threads=1)
    assert killed.pairs + resumed.pairs == clean.pairs
    for _ in range(2):
        match(table, matcher=(unknown := Contrast(None)), threads=1)
        assert unknown.pairs == clean.pairs
