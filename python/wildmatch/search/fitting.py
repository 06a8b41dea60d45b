"""What an index learns by matching its own photos: the focus, backbone, angles and weights.

Nothing here knows who a query is.
"""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wildmatch.cache import Arrays, Cache
from wildmatch.features.extractors import Embedding, SpareKeypoints
from wildmatch.features.focus import Focus, as_fractions
from wildmatch.features.sets import ANGLES, DEGREES, FeatureSet, Turning
from wildmatch.features.store import FeatureStore
from wildmatch.keys import key_of, unkeyed
from wildmatch.messages import log
from wildmatch.models.backbones import Backbone
from wildmatch.models.resolving import open_if_available
from wildmatch.models.sift import KEYPOINTS, Sift
from wildmatch.ops.scoring import find_correspondences
from wildmatch.runs.ranking import Exclusion
from wildmatch.search import fusion
from wildmatch.search.angles import likeness_by_angle, strangers_in
from wildmatch.search.calibration import Fit
from wildmatch.search.embeddings import Embedder
from wildmatch.search.labels import Labels
from wildmatch.search.presets import open_stages
from wildmatch.search.shortlist import Shortlists, shortlist
from wildmatch.search.stages.base import Validation, stages_given

if TYPE_CHECKING:
    from wildmatch.search.index import Index

_AMONG = 2048  # Only the first rows count, so that a growing gallery comes to keep its focus.
_PHOTOS, _LEAST_PHOTOS = 256, 20
_IMPOSTORS = 24
_MARGIN = 1.5  # By which a pair must beat every impostor.
_LEAST_MATCHES, _LEAST_SHARE = 8, 0.1  # Matches, with this share of the pair's best match.

_TRIAL_PHOTOS = 30, 128  # The least and the most.
# The share of photos that a slower backbone, or the later stages, must be able to put right.
_WORTH_TRYING = 0.03
# Photos, to tell what wrong candidates score at each stage: the least, and enough.
_LEAST_UNTRIED, _ENOUGH_UNTRIED = 40, 72
_PHOTOS_FOR_ANGLES = 20, 64  # So many at least are counted, and at most tried.
_TURNED_SHARE = 0.2  # Of those, for a gallery to count as lying at any angle.
_RECAPTURES, _HARDLY_ANY = 2, 0.05  # Of each of those, if it has any; and a share of them.
_LEAST_LEAD = 0.3  # Of the lead that a photo's best angle usually has. Less is chance.
# In times the cost of scoring upright. It counts for less where later stages are weighed, since
# with too few validation photos their gain goes unseen.
_COST_OF_TURNING, _COST_WHEN_WEIGHING = 6, 4


def focused(store: FeatureStore, gallery: FeatureSet, labels: Labels, seed: int) -> FeatureSet:
    """With the keypoints that prove worth most in its first photos, which are those of `labels`."""
    if not (gallery.has_spare_keypoints and len(gallery) >= _LEAST_PHOTOS):
        return gallery
    first = labels.take(np.arange(among := min(len(labels.groups), _AMONG)))
    rows = first.trial_rows(first.encounters, _PHOTOS, seed)
    if len(rows) < _LEAST_PHOTOS:
        rows = np.sort(np.argsort(gallery.content[:among], kind="stable")[:_PHOTOS])
    trial = _Trial(gallery.take(rows).only(Sift.name), labels.take(rows), seed, store)
    with store.stopwatch.stage("focus"):
        fit = store.cache.remembered("fits", _fit, trial)
        if not fit["slopes"].size:
            return gallery
        return store.focused(gallery, Focus(fit["slopes"], float(fit["offset"][0])))


@dataclass(frozen=True)
class _Trial:
    photos: FeatureSet
    labels: Labels
    seed: int
    store: FeatureStore = unkeyed()


def _fit(trial: _Trial) -> Arrays:
    photos, places = trial.photos, _matched_places(trial)
    if len(places) < _LEAST_PHOTOS:  # The thick of the body is then the best guess.
        bank = photos.banks[Sift.name]
        places = {row: bank[row].keypoints[: KEYPOINTS // 4] for row in range(len(photos))}
    spare = trial.store.get(SpareKeypoints(), photos)
    patches = [photos.subjects[row].patches for row in places]
    if not any(len(one["cells"]) for one in patches):
        return {"slopes": np.zeros(0, np.float32), "offset": np.zeros(1, np.float32)}
    focus = Focus.on(patches, [as_fractions(spare[row], pixels) for row, pixels in places.items()])
    return {"slopes": focus.slopes, "offset": np.array([focus.offset], np.float32)}


def _matched_places(trial: _Trial) -> dict[int, np.ndarray]:
    """By photo, the keypoints that surely match in another encounter with its individual."""
    who, when, bank = trial.labels.confirmed, trial.labels.encounters, trial.photos.banks[Sift.name]
    is_own = (who[:, None] == who) & (when[:, None] != when) & (who >= 0)
    is_other = (who[:, None] != who) & (who >= 0) & is_own.any(axis=1, keepdims=True)
    order = np.argsort(np.random.default_rng(trial.seed).random(is_other.shape) - is_other, axis=1)
    impostors = np.where(np.take_along_axis(is_other, order, 1), order, -1)[:, :_IMPOSTORS]
    candidates = np.hstack([impostors, np.where(is_own, np.arange(len(who)), -1)])
    backend = trial.store.backend
    terms = find_correspondences(
        bank, bank, candidates, who, backend=backend.name, threads=backend.threads
    )
    scores = np.bincount(terms["pair"], terms["score"], candidates.size).reshape(candidates.shape)
    is_sure = scores > _MARGIN * scores[:, : impostors.shape[1]].max(axis=1, keepdims=True)
    starts = np.searchsorted(terms["pair"], np.arange(candidates.size + 1))
    places: dict[int, list[np.ndarray]] = {}
    for pair in np.flatnonzero(is_sure).tolist():
        found = terms[starts[pair] : starts[pair + 1]]
        found = found[found["score"] >= _LEAST_SHARE * found["score"].max()]
        ends = {
            "query_keypoint": pair // candidates.shape[1],
            "gallery_keypoint": candidates.item(pair),
        }
        for end, photo in ends.items() if len(found) >= _LEAST_MATCHES else ():
            places.setdefault(photo, []).append(bank[photo].keypoints[found[end]])
    return {photo: np.concatenate(found) for photo, found in places.items()}


def key_of_code() -> str:
    """It changes with any constant that a fit depends on."""
    return key_of((fit_stages, turning_of, open_stages, Embedder.__call__, shortlist)).digest


def trial_of(index: "Index") -> Validation | None:
    """A sample of the gallery, each photo against all others, on which to make choices."""
    (least, most), features = _TRIAL_PHOTOS, index.features
    if len(features) < least:
        return None
    alike, groups = _too_alike(index), index.embedder.groups
    rows = index.labels.trial_rows(index.labels.encounters[groups.burst], most, index.plan.seed)
    if len(rows) < least:
        return None
    candidates = np.where((alike[rows, None] == alike[rows]).any(axis=2), -1, rows)
    lists = Shortlists(candidates, np.zeros(candidates.shape), features, groups.group)
    return Validation(rows, features.take(rows), lists, index.labels)


def validation_of(index: "Index", count: int, k: int) -> Validation:
    """So many gallery photos as queries, each with a shortlist from other encounters."""
    alike = _too_alike(index)
    rows = index.labels.validation_rows(index.features.content, count, index.plan.seed)
    queries = index.features.take(rows)
    if index.turning != "if unclear":  # Otherwise they are known to be upright.
        queries = index.as_queries(queries)
    lists = index.shortlists(queries, k, Exclusion(alike[rows], alike))
    return Validation(rows, queries, lists, index.labels)


def _too_alike(index: "Index") -> np.ndarray:
    """(photos, 3) labels. A photo's own encounter, burst and file would be too easy to find."""
    bursts = index.embedder.groups.burst
    return np.stack([index.labels.encounters, bursts, index.features.content], axis=1)


def contender_pays(index: "Index", k: int) -> bool | None:
    """Whether the plan's slower backbone is worth running, or None if it cannot be had.

    It can only improve the shortlist, so it is fetched only if that loses animals.
    """
    plan, store = index.plan, index.store
    if not (plan.contender and k < len(index.features) and trial_of(index)):
        return False
    with store.stopwatch.stage("calibration"):
        before = np.array(index.remembered(_shortlisted, None, k))
    if (~before).mean() < _WORTH_TRYING:
        return False
    if not (contender := open_if_available(plan.contender, plan.device, store.cache)):
        return None
    with store.stopwatch.stage("calibration"):
        after = np.array(index.remembered(_shortlisted, contender, k))
    count, gained, lost = len(after), (after & ~before).sum(), (before & ~after).sum()
    pays = gained - lost >= max(_WORTH_TRYING * count, np.sqrt(gained + lost))
    log.info(
        f"{plan.contender} is {'used' if pays else 'not used'}. In a trial on {count} gallery "
        f"photos it brought the right animal onto the shortlist for {gained}, and off for {lost}."
    )
    return bool(pays)


def _shortlisted(index: "Index", contender: Backbone | None, k: int) -> list[bool]:
    """Whether each trial photo finds its animal, by the contender or else the plan's backbone."""
    trial, store = trial_of(index), index.store
    assert trial
    photos, groups = trial.queries, index.labels.groups[trial.rows]
    if contender:
        embeddings = [one["embedding"] for one in store.get(Embedding(contender), photos)]
        photos = replace(photos, embeddings=np.array(embeddings))
    vectors = Embedder(photos, groups, index.plan.seed, bool(contender), Cache(store.backend, None))
    alike = vectors.gallery @ vectors.gallery.T
    right, wrong = trial.truth(trial.lists.candidates)
    ahead = wrong & (alike > np.where(right, alike, -np.inf).max(axis=1, keepdims=True))
    # The sample's wrong photos stand for those of the whole gallery.
    return (ahead.sum(axis=1) * len(index.features) < k * wrong.sum(axis=1)).tolist()


def turning_of(index: "Index") -> Turning:
    if index.plan.rotations or index.plan.upright or not index.first.local:
        return None
    with index.store.stopwatch.stage("calibration"):
        share = index.remembered(_turned_share)
    if share >= _TURNED_SHARE and not index.is_temporary:
        log.info(
            f"The animals may lie at any angle: {share:.0%} of a sample look most like the others "
            "when turned. So every query is also tried turned, unless you add --upright."
        )
    return "always" if share >= _TURNED_SHARE else "if unclear"


def _turned_share(index: "Index") -> float:
    (least, most), gallery = _PHOTOS_FOR_ANGLES, index.features
    if not len(gallery):
        return 0
    rows, alike = np.unique(gallery.content, return_index=True)[1][:most], _too_alike(index)
    who, own = index.labels.confirmed, np.full((len(rows), _RECAPTURES), -1)
    for row, places in zip(rows, own, strict=True):
        found = np.flatnonzero((who == who[row]) & (who >= 0) & (alike != alike[row]).all(axis=1))
        places[: len(found)] = found[:_RECAPTURES]
    others = np.hstack([strangers_in(gallery, len(rows)), own])
    others[(alike[rows, None] == alike[others]).any(axis=2)] = -1
    likeness = likeness_by_angle(index.store, gallery.take(rows), gallery, others)

    def share(by_angle: np.ndarray) -> float:
        is_far = np.cos(np.radians(DEGREES))[by_angle.argmax(axis=1)] < np.cos(np.pi / 4)
        lead = by_angle.max(axis=1) / by_angle.mean(axis=1).clip(1e-9) - 1
        return float(
            (is_far & (lead >= _LEAST_LEAD * np.median(lead))).sum() / max(len(rows), least)
        )

    # Strangers' spots look alike at any angle, but recaptures can show that none is turned.
    is_level = share(likeness.sum(axis=2)) < _HARDLY_ANY
    return 0 if is_level else share(likeness[:, :, :-_RECAPTURES].sum(axis=2))


def fit_first_stage(index: "Index", k: int) -> Fit:
    return Fit.from_json(index.remembered(_first_stage, k))


def fit_stages(index: "Index", k: int) -> Fit:
    """The later stages are left out where they need a gain, and there is no room for one."""
    needs_gain = index.plan.needs_gain
    with index.store.stopwatch.stage("calibration"):
        if needs_gain or not index.later:
            fit = fit_first_stage(index, k)
            # A gallery without pairs cannot show a gain, so it gets the cautious weights.
            is_large = len(index.features) >= _LEAST_UNTRIED
            is_untried = is_large and fit.lacks_pairs and not index.is_temporary
            if not (index.later and (fit.could_improve or is_untried)):
                return fit
        return Fit.from_json(index.remembered(_all_stages, k, needs_gain))


def _first_stage(index: "Index", k: int) -> dict[str, Any]:
    on = _affordable_validation(index, k, _COST_OF_TURNING)
    fit, ranking = index.first.validate(index.store, on, index.plan)
    right = on.truth(ranking.candidates)[0]  # A part's score can raise one from far down.
    missed = right.any(axis=1).sum() - right[:, 0].sum()
    enough_missed = missed >= max(3, _WORTH_TRYING * len(on.rows))
    # A tuned model may leave a large gallery few photos to try. Cautious weights serve then.
    can_tell = fusion.has_pairs(on, ranking) or len(index.features) >= _LEAST_UNTRIED
    fit = replace(fit, could_improve=bool(can_tell and enough_missed))
    return asdict(index.first.calibrated(fit, on, ranking, index.plan.calibration))


def _all_stages(index: "Index", k: int, needs_gain: bool) -> dict[str, Any]:
    store, on = index.store, _affordable_validation(index, k, _COST_WHEN_WEIGHING)
    fit, ranking = index.first.validate(store, on, index.plan)
    if not fusion.has_pairs(on, ranking):
        rows = np.random.default_rng(index.plan.seed).permutation(len(on.rows))[:_ENOUGH_UNTRIED]
        on, ranking = on.take(rows), ranking.of_queries(rows)
    if trial := trial_of(index):
        fit.choices.update({stage.name: stage.choose(store, trial) for stage in index.later})
    stages = stages_given(index.later, fit.choices)
    fit, ranking = fusion.weighed(stages, store, on, fit, ranking, needs_gain)
    return asdict(index.first.calibrated(fit, on, ranking, index.plan.calibration))


def _affordable_validation(index: "Index", k: int, cost_of_turning: int) -> Validation:
    cost = ANGLES if index.plan.rotations else cost_of_turning if index.turning == "always" else 1
    return validation_of(index, index.first.validation_size(k * cost), k)
