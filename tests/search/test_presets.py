from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import wildmatch
from tests.helpers import NO_WEIGHTS
from wildmatch import InputError
from wildmatch.models.coat_picture import CoatPicture, agreement
from wildmatch.runs.ranking import Ranking
from wildmatch.search import fitting
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.glue import Glue


class Brightness(wildmatch.Matcher):
    def __init__(self, fingerprint=None):
        self.fingerprint, self.described = fingerprint, 0

    def describe(self, pixels, depth):
        self.described += 1
        return {"mean": pixels.mean()}

    def score(self, query, candidates):
        return [-abs(query["mean"] - candidate["mean"]) for candidate in candidates]


@pytest.fixture(scope="module")
def few(drawn):
    """Four individuals, with one gallery photo and one query each."""
    table = wildmatch.load(drawn).to_frame()[:20]
    return wildmatch.load(table.groupby(["identity", "split"]).head(1), root=drawn)


def test_a_researchers_matcher_ranks_and_is_cached(few, drawn, empty_cache):
    result = wildmatch.match(few, matcher=Brightness("1"), **NO_WEIGHTS)
    assert result.record["settings"]["matcher"] == "Brightness"
    found = result.to_frame()
    means = found[["query", "candidate"]].map(lambda p: np.mean(Image.open(drawn / p)))
    np.testing.assert_allclose(found["score"], -abs(means["query"] - means["candidate"]), atol=0.01)
    for matcher, expected in ((Brightness("1"), 0), (Brightness("2"), 8)):
        assert wildmatch.match(few, matcher=matcher, **NO_WEIGHTS).to_frame().equals(found)
        assert matcher.described == expected


def test_a_matcher_that_returns_nan(few):
    class Broken(wildmatch.Matcher):
        def score(self, query, candidates):
            return np.full(len(candidates), np.nan)

    with pytest.raises(InputError, match=r"Broken\.score must give a finite"):
        wildmatch.match(few, matcher=Broken(), **NO_WEIGHTS)


@pytest.mark.parametrize(
    ("options", "branches"),
    [
        ({"preset": "accurate"}, {"sift", "support", "coarse", "alignment", "matcher"}),
        ({"preset": "wildmatch"}, {"aliked"}),
        ({"preset": "wildfusion", "branches": "global,aliked:0.4"}, {"aliked"}),
    ],
)
def test_presets_with_real_weights(few, matcher_weights, tmp_path, options, branches):
    result = wildmatch.match(few, **options, **NO_WEIGHTS)
    assert result.metrics["top1"] == 1
    assert result.record["fit"]["calibrated_from"] == "negatives"
    assert (np.diff(result.scores) <= 0).all()
    assert (np.diff(result.probabilities) <= 0).all()
    result.save(tmp_path)
    stored = {name[6:] for name in np.load(tmp_path / "scores.npz") if name.startswith("score_")}
    assert stored == {"global", *branches}


def test_a_clear_answer_is_not_sent_to_the_matcher(drawn):
    table = wildmatch.load(drawn).to_frame().groupby(["identity", "split"]).head(1)
    photos = wildmatch.load(table, root=drawn)
    wildmatch.match(photos, preset="accurate", matcher=Brightness("fitted"), **NO_WEIGHTS)

    class Unused(Brightness):
        name = "Brightness"

        def score(self, query, candidates):
            raise AssertionError

    result = wildmatch.match(photos, preset="accurate", matcher=Unused("fitted"), **NO_WEIGHTS)
    assert "matcher" in result.record["fit"]["weights"]
    assert result.metrics["top1"] == 1


@pytest.mark.parametrize(
    ("scores", "share", "looked_at"),
    [
        ([10, 9, 5, 3], 0.4, [1, 1, 1, 0]),
        ([10, 9, 3, 3], 0.4, [0, 0, 0, 0]),  # Both contenders show one individual.
        ([10, 9, 3, 3], 0, [1, 1, 1, 1]),
    ],
)
def test_the_matcher_looks_only_at_contenders(scores, share, looked_at):
    candidates, scores = np.array([[3, 2, 1, 0]]), np.float32([scores])
    lists = Shortlists(candidates, scores, None, groups=np.array([0, 1, 2, 2]))
    stage = Glue(4, SimpleNamespace(of_pairs=lambda *given: given[-1]), share)
    assert stage.score(None, None, lists, Ranking(candidates, scores, {})).tolist() == [looked_at]


def test_the_fit_is_cached_per_k_and_per_labelling(drawn, empty_cache, monkeypatch):
    fitted, real = [], fitting.validation_of
    monkeypatch.setattr(fitting, "validation_of", lambda *given: fitted.append(1) or real(*given))
    table = wildmatch.load(drawn).to_frame()[:15]

    def chances(table, k):
        return wildmatch.match(wildmatch.load(table, root=drawn), k=k, **NO_WEIGHTS).probabilities

    assert np.array_equal(chances(table, 5), chances(table, 5))
    assert len(fitted) == 1
    chances(table, 6)
    chances(table.replace("cat-01", "cat-02"), 6)
    assert len(fitted) == 3


def test_a_coat_agrees_with_itself_moved_and_not_with_another(drawn):
    pixels = [np.array(Image.open(drawn / f"cat-0{n}/1.jpg")) for n in (1, 2)]
    coats = CoatPicture()
    own, moved, other, tiny = (
        coats.prepare(coats.describe(p, np.ones(p.shape[:2], np.float32)))
        for p in (pixels[0], pixels[0][30:, 50:], pixels[1][30:, 50:], pixels[1][:1, :3])
    )
    seed = np.array([[250.0, 180]]), np.array([[202.0, 149]]), np.ones(1)
    assert agreement(own, moved, *seed) > 10 * agreement(own, other, *seed)
    assert agreement(tiny, tiny, *seed) == 0
