from dataclasses import replace

import numpy as np
import pytest

from wildmatch.runs.metrics import reliability
from wildmatch.search import fusion
from wildmatch.search.calibration import Calibration, Fit, Null, standardised_score_for
from wildmatch.search.stages.glue import Glue


def pairs(seed, share_right):
    """Wrong scores are N(0, 1), and right ones N(3, 1)."""
    random = np.random.default_rng(seed)
    right = random.random((2000, 20)) < share_right
    return random.standard_normal(right.shape) + 3 * right, 1.0 * right, 1.0 * ~right


@pytest.mark.parametrize("method", ["isotonic", "logistic"])
def test_the_true_chance_is_recovered_and_the_order_kept(method):
    calibration = Calibration.fit(*pairs(0, 0.05), method)
    scores = np.linspace(-4, 9, 500)
    expected = 1 / (1 + 19 * np.exp(4.5 - 3 * scores))
    assert calibration.basis == "pairs"
    assert np.abs(calibration(scores) - expected).max() < 0.1
    assert (np.diff(calibration(np.linspace(-50, 50, 999))) > 0).all()


def test_negatives_alone_give_the_stated_false_match_rate():
    calibration = Calibration.fit(*pairs(0, 0), "isotonic")
    assert calibration.basis == "negatives"
    best_wrong = calibration(pairs(1, 0)[0].max(axis=1))
    assert (best_wrong >= calibration.at(standardised_score_for(0.1))).mean() == pytest.approx(
        0.1, abs=0.03
    )


def test_with_no_pairs_at_all():
    nothing = np.zeros((3, 0, 5))
    assert Calibration.fit(*nothing, "isotonic") is None
    assert Calibration.fit(*nothing, "isotonic", Null(1, 1)).basis == "defaults"


def test_calibration_error_by_hand():
    error, bins = reliability(np.array([0.95, 0.95, 0.2, 1]), np.array([1, 0, 0, 1]))
    assert error == pytest.approx((0.9 + 0.2) / 4)
    np.testing.assert_allclose(bins, [[0.2, 2.9 / 3], [0, 2 / 3], [1, 3]])


def test_a_useless_stage_drops_out_and_a_useful_one_stays():
    random = np.random.default_rng(0)
    right = np.tile(np.arange(10) == 0, (200, 1))

    def weight(signal):
        scores = {
            name: np.exp(random.standard_normal(right.shape) + strength * right)
            for name, strength in ((fusion.SUPPORT, 1.5), (Glue.name, signal))
        }
        units = dict.fromkeys(scores, 1)
        return fusion.fit_weight(Glue(), scores, Fit(units=units), right, ~right)

    assert weight(0) == 0
    assert weight(1.5) == pytest.approx(1, abs=0.5)


def test_a_querys_best_pair_gets_its_own_curve_and_the_order_is_kept():
    plain = replace(Calibration.shipped("pairs", Null(0, 1)), knots=[0, 1], chances=[0, 1])
    random = np.random.default_rng(0)
    evidence = random.random(5000)
    fitted = plain.with_best(evidence, random.random(5000) < evidence**2)
    stated = fitted.of_ranked(np.array([[0.5, 0.2, 0], [0.9, 0.8, 0.1], [0, 0, 0]]))
    assert stated[:, 0] == pytest.approx([0.25, 0.81, 0], abs=0.06)
    assert (np.diff(stated[:2]) < 0).all()
