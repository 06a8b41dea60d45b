"""Where two photos of a study match, in the pictures that the app shows of them."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from wildmatch.app.pictures import Pictures, Size
from wildmatch.data.images import read_crop
from wildmatch.errors import InputError
from wildmatch.features.foreground import SIDE, View, extent_of, turned
from wildmatch.features.sets import DEGREES, FeatureSet
from wildmatch.features.views import Pose
from wildmatch.ops.scoring import find_correspondences
from wildmatch.report.marks import marks_to_draw
from wildmatch.study.references import for_matching
from wildmatch.study.reviewing import Review
from wildmatch.study.study import Study

_BYSTANDERS = 20  # Other animals, which show the matches that are distinctive.
_CLEAR = 2  # By so many times a match must lead the bystanders', or an angle the others.


class _Trial(NamedTuple):
    total: float
    rival: float  # The best bystander's total.
    degrees: float
    terms: np.ndarray
    keypoints: np.ndarray
    strongest: float


def marks_between(
    study: Study, pictures: Pictures, photo: int, other: int, size: Size
) -> list[list[float]]:
    """Rows of x and y in each picture, and a strength, all from 0 to 1."""
    pair = [pictures.table_of(one) for one in (photo, other)]
    if not all(map(len, pair)):
        raise InputError("The study has no picture of one of these. Match again, in the Overview.")
    with study._reviewing(wait=False) as review:
        bystanders = for_matching(
            review.records, study._pictures, _bystanders(review, photo, other)
        )
    setup = study._setup()
    found = setup.store.with_keypoints(
        setup.find_animals(*pair, bystanders), setup.models.main_descriptor
    )
    for row in found.skipped.keys() & {0, 1}:
        raise InputError(
            f"The {['left', 'right'][row]} photo cannot be read: {found.skipped[row]}."
        )

    if size == "frame" and any(one.animal.theta for one in found.subjects[:2]):
        raise InputError("A turned box has no marks in its whole frame.")
    ((name, bank),) = found.banks.items()

    def trial(degrees: float) -> _Trial:
        own = setup.store.posed(found.take([0]), Pose(degrees)).banks[name]
        terms = find_correspondences(own, bank, [np.arange(1, len(bank))])
        totals = np.bincount(terms["pair"], terms["score"], len(bank) + 1)
        strongest = terms["score"].max(initial=0)
        return _Trial(
            totals[0],
            totals[1:].max(),
            degrees,
            terms[terms["pair"] == 0],
            own[0].keypoints,
            strongest,
        )

    best = trial(0)
    if not (setup.options.upright or 0 < _CLEAR * best.rival < best.total):
        *_, runner_up, _, winner = sorted(
            [best, *map(trial, DEGREES[1:])], key=lambda one: one.total
        )
        # The angle next to the right one scores well too.
        best = winner if winner.total > _CLEAR * runner_up.total else best
    *_, degrees, terms, keypoints, strongest = best
    marks = marks_to_draw(terms, keypoints, bank[1].keypoints, strongest)
    for row, (one, turn) in enumerate([(photo, degrees), (other, 0)]):
        corners, ends = np.reshape(pictures.extent(one, size), (2, 2)), slice(2 * row, 2 * row + 2)
        marks[:, ends] = (_in_frame(found, row, turn, marks[:, ends]) - corners[0]) / np.ptp(
            corners, axis=0
        )
    return marks.round(4).tolist()


def _bystanders(review: Review, photo: int, other: int) -> list[int]:
    """A photo of each of the other animals that are most like it, and then of any."""
    matching, chosen = review.outlook.matching, []
    alike = [one for _, one in matching.alike([photo])] if matching else []
    taken = {*review.animal(photo), *review.animal(other)}
    for one in chain(alike, review.catalogue.owner):
        if one not in taken and (its_own := review.animal(one)):
            chosen.append(one)
            taken.update(its_own)
        if len(chosen) == _BYSTANDERS:
            break
    return chosen


def _in_frame(photos: FeatureSet, row: int, degrees: float, points: np.ndarray) -> np.ndarray:
    """From pixels of the view. A picture of each pixel's place goes through the same turn."""
    subject, view = photos.subjects[row], photos.view(row)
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
