"""Whether the density's interval holds the truth in simulated surveys, and how long a fit takes."""

import time

import numpy as np
import pandas as pd
import pytest

import wildmatch
from tests.openset.test_link_method import evidence_of
from wildmatch.datasets.synthetic_survey import SimulatedSurvey
from wildmatch.openset.count import draw_catalogues
from wildmatch.openset.link_method import LinkMethod
from wildmatch.population.estimates import estimate_session
from wildmatch.population.habitat import read_habitat
from wildmatch.study.estimate_survey import Estimation

DESIGN, SURVEYS, DRAWS = SimulatedSurvey(), 200, 40
MISSED, LEAST_HELD = 0.3, 0.9
POOR = 1 - (1 - MISSED) ** 0.5  # The share of photos. A pair is missed if either is poor.
PERFECT, POOLED, CERTAIN = "perfect names", "links, with their doubt", "links taken as certain"


def linked(survey, draws, seed):
    """The likeliest catalogue and some plausible ones, with no gallery and no review.

    A poor photo matches no other, so no chain of matches mends a miss.
    """
    random, truth = np.random.default_rng([seed, 1]), pd.factorize(survey.rows["identity"])[0]
    is_poor, shape = random.random(len(truth)) < POOR, (len(truth),) * 2
    right = np.where(is_poor[:, None] | is_poor, -1.5, 7) + random.normal(0, 1, shape)
    wrong = random.gumbel(-np.log(len(truth)), 1, shape)
    method = LinkMethod(evidence_of(np.where(truth[:, None] == truth, right, wrong), len(truth)))
    clusters = method.unaided
    drawn = np.vstack([one for one, _ in draw_catalogues(clusters, method.model, draws, random)])
    return clusters.labels[None], drawn[:, clusters.given.groups]


def estimates(seed):
    found, survey = Estimation(DESIGN.captures(seed), stations=DESIGN.stations()).run()
    certain, pooled = (
        estimate_session(survey, survey.sessions[0], one) for one in linked(survey, DRAWS, seed)
    )
    return {PERFECT: found["sessions"][0], POOLED: pooled, CERTAIN: certain}


def test_the_interval_holds_the_true_density(report):
    surveys, held = [estimates(seed) for seed in range(SURVEYS)], {}
    for names in (PERFECT, POOLED, CERTAIN):
        fits = pd.DataFrame([one[names] for one in surveys]).dropna(subset="density")
        held[names] = ((fits["low"] <= DESIGN.density) & (fits["high"] >= DESIGN.density)).sum()
        density, low, high = fits[["density", "low", "high"]].median()
        report(
            f"{names}: {held[names]} of {SURVEYS} hold {DESIGN.density}, and {SURVEYS - len(fits)} "
            f"give no figure. The medians are {density:.1f} ({low:.1f} to {high:.1f})."
        )
    assert min(held[PERFECT], held[POOLED]) >= LEAST_HELD * SURVEYS


@pytest.fixture
def bears(real_data):
    folder = real_data / "bears"
    return folder / "captures.csv", folder / "stations.csv", folder / "habitat.csv"


def test_the_bears_fit_in_two_seconds(bears, report):
    captures, stations, habitat = bears
    started = time.process_time()
    (found,) = wildmatch.estimate(captures, stations=stations, habitat=habitat)["sessions"]
    seconds = time.process_time() - started
    report(f"{found['density']:.2f} per 100 km² in {seconds:.1f} CPU seconds (target 2)")
    assert seconds < 2


def test_a_hundred_catalogues_of_the_bears_fit_in_a_minute(bears, report):
    captures, stations, habitat = bears
    _, survey = Estimation(captures, stations=stations, habitat=habitat).run()
    (session,), started = survey.sessions, time.process_time()
    ground = read_habitat(habitat, session.positions(), None)
    found = estimate_session(survey, session, linked(survey, 100, 0)[1], ground)
    seconds = time.process_time() - started
    report(
        f"{found['refusal'] or round(found['density'])} in {seconds:.0f} CPU seconds (target 60)"
    )
    assert found["density"] and seconds < 60
