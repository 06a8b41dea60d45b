"""Where two photos match, and at which angle, by the keypoints and the rivals that were scored."""

import threading
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice, takewhile
from typing import NamedTuple

import numpy as np

from wildmatch.errors import InputError
from wildmatch.features.describe import describe
from wildmatch.features.focus import Focus
from wildmatch.features.foreground import SIDE, View, extent_of, turned
from wildmatch.features.sets import DEGREES, FeatureSet, Turning
from wildmatch.features.views import Pose
from wildmatch.io.images import read_crop
from wildmatch.io.photos import Photos, select
from wildmatch.openset.species import split_by_species
from wildmatch.ops.scoring import find_correspondences
from wildmatch.search.fitting import _AMONG, focused
from wildmatch.search.index import _settled
from wildmatch.search.labels import Labels
from wildmatch.search.shortlist import Shortlists
from wildmatch.search.stages.support import Support
from wildmatch.study.guesses import Matching
from wildmatch.study.matching import for_matching, references
from wildmatch.study.review import Review
from wildmatch.study.study import Study
from wildmatch.ui.app.served_pictures import Pictures, Size
from wildmatch.ui.report.pictures import marks_to_draw, usual_term

_RIVALS = 40  # Photos, which show the matches that are distinctive.


class _Scored(NamedTuple):
    query: FeatureSet
    lists: Shortlists  # The other photo comes first.
    degrees: float  # By which the query fits it best, anticlockwise.
    is_best: bool  # No other named animal scores more.


def turning_in(matching: Matching | None) -> Turning:
    """Whether the study's last matching turned its photos."""
    plan = matching.result.matches.record.get("plan", {}) if matching else {}
    return "always" if plan.get("rotations") else plan.get("turning")


class Marks:
    def __init__(self, study: Study, pictures: Pictures) -> None:
        self._study, self._pictures = study, pictures
        self._focuses: dict[object, Focus | None] = {}
        self._scoring = threading.Lock()
        self._scored = lru_cache(16)(self._score)

    def turn(self, photo: int, other: int) -> float:
        """By how many degrees, clockwise, the other must be turned to lie as the photo does."""
        with self._study.reviewing(wait=False) as review:
            matching = review.guesses.matching
        if not self._turning(matching):
            return 0
        scored = self._scored_now(photo, other)
        # Among upright animals, a wrong one would be turned by chance.
        return scored.degrees * (scored.is_best or scored.query.turning == "always")

    def between(self, photo: int, other: int, size: Size) -> list[list[float]]:
        """Rows of x and y in each picture, and a strength, all from 0 to 1."""
        query, lists, degrees, _ = self._scored_now(photo, other)
        if size == "frame" and any(one.subjects[0].animal.theta for one in (query, lists.photos)):
            raise InputError("A turned box has no marks in its whole frame.")
        posed = self._study.open_plan()[2].posed(query, Pose(degrees))
        own, theirs = posed.banks[query.main], lists.photos.banks[query.main]
        terms = find_correspondences(own, theirs, lists.candidates, lists.groups)
        scale = terms["score"].max(initial=0), usual_term(terms, lists.groups)
        marks = marks_to_draw(
            terms[terms["pair"] == 0], own[0].keypoints, theirs[0].keypoints, *scale
        )
        sides = (photo, query, degrees, marks[:, :2]), (other, lists.photos, 0, marks[:, 2:4])
        for number, photos, turn, points in sides:
            first, last = np.reshape(self._pictures.extent(number, size), (2, 2))
            points[:] = (_in_frame(photos, turn, points) - first) / (last - first)
        return marks.round(4).tolist()

    def _scored_now(self, photo: int, other: int) -> _Scored:
        places = self._pictures.place_of(photo), self._pictures.place_of(other)
        with self._study.reviewing(wait=False) as review:
            matching = review.guesses.matching
        with self._scoring:
            return self._scored(photo, other, matching, places)

    def _score(self, photo: int, other: int, matching: Matching | None, _: object) -> _Scored:
        study, asked = self._study, self._pictures.table_of(photo)
        with study.reviewing(wait=False) as review:
            rivals = _rivals(review, photo, other)
            known = for_matching(review.records, study.pictures, rivals)
        if not len(asked) or other not in known.table.index:
            raise InputError("One of these has no picture yet. Match again, in the Overview.")
        _, models, store = study.open_plan()
        focus, sides = self._focus(asked, matching), []
        for side, photos in (("left", asked), ("right", known)):
            sides.append(store.focused(describe(store, models, photos, True), focus))
            if reason := sides[-1].skipped.get(0):
                raise InputError(f"The {side} photo cannot be read: {reason}.")
        query, gallery = replace(sides[0], turning=self._turning(matching)), sides[1]
        animals = [rivals[one] for one in known.table.index[gallery.rows]]
        places = np.arange(len(gallery), dtype=np.int32)[None]
        groups = np.unique(animals, return_inverse=True)[1]
        lists = Shortlists(places, np.zeros(places.shape, np.float32), gallery, groups)
        (ranking,) = Support().rank(store, query, lists, {lists.width: None})
        assert ranking.angles is not None
        (angle,) = ranking.angles[ranking.candidates == 0]
        ahead = takewhile(bool, ranking.candidates[0])
        is_best = all(animals[place] in (0, animals[0]) for place in ahead)
        return _Scored(query, lists, DEGREES[angle], is_best)

    def _turning(self, matching: Matching | None) -> Turning:
        if matching:
            return turning_in(matching)
        return None if self._study.open_plan()[0].upright else "if unclear"

    def _focus(self, asked: Photos, matching: Matching | None) -> Focus | None:
        """That of the last matching's gallery, or else the catalogue's. Its fit is in the cache."""
        study, kind = self._study, tuple(asked.table.filter(["dataset", "species"]).iloc[0])
        plan, models, store = study.open_plan()
        if (key := (matching, id(plan), kind)) not in self._focuses:
            with study.reading() as records:
                if matching:
                    kept = filter(records.photos.__contains__, matching.gallery)
                    gallery = for_matching(records, study.pictures, kept)
                    gallery.table["identity"] = gallery.table.index.map(matching.gallery).map(str)
                else:
                    gallery = references(records, study.pictures)
            rows = split_by_species(gallery, asked)[0].gallery
            gallery = select(gallery, rows[: min(_settled(len(rows)), _AMONG)])
            found = describe(store, models, gallery, True)
            labels = Labels.of(select(gallery, found.rows))
            self._focuses[key] = focused(store, found, labels, plan.seed).focus
        return self._focuses[key]


def _rivals(review: Review, photo: int, other: int) -> dict[int, int]:
    """`other`, those that scored best for the photo, and then any. Each has its animal's number."""
    matching, own = review.guesses.matching, review.animal(photo)
    alike = [one for _, one in matching.alike([photo])] if matching else []
    anyone = (min(one.photos) for one in review.catalogue.individuals)
    others = (one for one in chain(alike, anyone) if one not in own and review.animal(one))
    # Many unnamed photos may show the photo's own animal, so they count as one.
    owner = review.catalogue.owner
    return {one: owner[one].id if one in owner else 0 for one in (other, *islice(others, _RIVALS))}


def _in_frame(photos: FeatureSet, degrees: float, points: np.ndarray) -> np.ndarray:
    """From pixels of the first one's view. A picture of each pixel's place is turned alike."""
    subject, view = photos.subjects[0], photos.view(0)
    within = None if subject.estimate is None else extent_of(subject.estimate)
    left, top, right, bottom = read_crop(
        subject.animal, SIDE, photos.foreground.masks, within
    ).extent
    height, width = view.depth.shape
    across, down = np.linspace(left, right, width), np.linspace(top, bottom, height)
    places = View(np.dstack(np.meshgrid(across, down)), view.depth, view.outline)
    grid = (turned(places, degrees) if degrees else places).pixels
    x, y = np.clip(np.rint(points).astype(int), 0, np.array(grid.shape[1::-1]) - 1).T
    return grid[y, x]
