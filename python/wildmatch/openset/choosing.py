"""How strong a match must be, by what the gallery shows and by the false-match rate."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from wildmatch.data.photos import Photos, codes, column
from wildmatch.openset.clustering import cluster
from wildmatch.openset.odds import Model
from wildmatch.openset.rehearsal import rehearsed
from wildmatch.openset.similarities import Scored
from wildmatch.openset.thresholds import Thresholds
from wildmatch.ops.backends import Backend
from wildmatch.search.calibration import Fit, standardised_score_for
from wildmatch.search.ranker import Ranker

USUAL_RATE = 0.05
REHEARSED = "held-out individuals"
_LINKS_PER_MATCH = 2  # A wrong link is often outvoted, so links may be wrong this much more often.
_QUORUM = 0.7
# A small cohort seldom holds a lookalike, so it understates how high a stranger can score.
# So a name needs a standardised score this much higher, by the number of individuals.
_CAUTION = {15: 2.2, 30: 0}
_MORE_AMONG_QUERIES = 1.45  # Since a link between queries is made on less than a name.
_LEAST_ENCOUNTERS, _MOST_TOGETHER = 20, 0.98


def choose_model(ranker: Ranker, fit: Fit | None, k: int, flanks: np.ndarray) -> tuple[Model, str]:
    """And what it rests on."""
    with ranker.store.stopwatch.stage("thresholds"):
        flanks = flanks[: len(ranker.settled)]
        if fit and (found := ranker.remembered(rehearsed, fit, k, flanks, Model())):
            return Model.from_json(found), REHEARSED
    return Model(), "false-match rate"


def cautions(scored: Scored, rate: float, basis: str) -> tuple[float, float]:
    """What to take off the standardised scores among queries, and off those with the gallery."""
    caution = _caution(scored) * (basis != REHEARSED)
    stricter = standardised_score_for(rate) - standardised_score_for(USUAL_RATE)
    return _MORE_AMONG_QUERIES * caution, caution + stricter


def odds_of_an_encounter(gallery: Photos, individuals: np.ndarray) -> float:
    """The log odds that a named encounter holds one animal, where the gallery makes that likely."""
    photos = pd.Series(individuals, codes(column(gallery, "encounter")))[individuals >= 0]
    animals = photos.groupby(level=0).nunique()[photos.groupby(level=0).size() > 1]
    share = ((animals == 1).sum() + 1) / (len(animals) + 2)
    is_telling = len(animals) >= _LEAST_ENCOUNTERS and share > 0.9
    return float(logit(min(share, _MOST_TOGETHER))) if is_telling else -np.inf


def _caution(scored: Scored) -> float:
    return float(np.interp(scored.cohort, list(_CAUTION), list(_CAUTION.values())))


def for_false_match_rate(scored: Scored, rate: float, backend: Backend) -> Thresholds:
    """Where `tune` starts: about `rate` of the new individuals get a known one's name."""
    calibration, caution = scored.calibration, _caution(scored)
    link = standardised_score_for(min(_LINKS_PER_MATCH * rate, 0.5)) + caution / 2
    linked = Thresholds(tau=calibration.at(link))
    clusters = cluster(scored.similarities.queries, linked, backend, 0)[1]
    # Each photo of a cluster may cast a false vote, though the quorum stops some of those.
    size = len(clusters) / len(np.unique(clusters)) if len(clusters) else 1
    attach = calibration.at(standardised_score_for(rate / size**0.5) + caution)
    # A sure match then fails the margin only if a second individual passes `attach` too.
    margin = min(linked.margin, max(calibration.chances[-1] - attach, 0) / 2)
    return replace(linked, attach=attach, margin=margin, quorum=_QUORUM)
