"""What names or answers reveal of the choices that were made without them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from wildmatch.openset.answers import NO, PairAnswers
from wildmatch.openset.choices import SLIPS, UNLISTED
from wildmatch.openset.constraints import Constraints
from wildmatch.openset.evidence import LEFT, RIGHT, Evidence
from wildmatch.openset.linking import Clusters, pair_keys
from wildmatch.openset.odds import Lesson

_MISNAMED = 0.001


def lesson_of_names(evidence: Evidence, unaided: Clusters, truth: np.ndarray) -> Lesson:
    """`truth` is each photo's individual. A group is the animal of its first photo."""
    groups, rows = unaided.given.groups, unaided.choices.rows
    labels, first = np.unique(groups, return_index=True)
    who, is_head = truth[first[labels >= 0]], unaided.links < 0
    is_right = (rows.target >= 0) & (who[rows.chooser] == who[rows.target])
    sides = [unaided.total(evidence.flanks != side) > 0 for side in (LEFT, RIGHT)]
    # Two clusters are comparable if they have one of these in common.
    shows = np.where(is_head, sides[0] + 2 * sides[1], 3)
    shown_before, came_before = np.zeros(who.max(initial=0) + 1, int), np.zeros(len(who), bool)
    for group in unaided.order.tolist():
        came_before[group] = shown_before[who[group]] & shows[group]
        shown_before[who[group]] |= shows[group]
    is_listed = unaided.choices.total(1.0 * is_right) > 0
    is_right |= (rows.target == UNLISTED) & (came_before & ~is_listed)[rows.chooser]
    is_open = unaided.total(unaided.given.anchored) == 0
    fits, fits_new = (np.where(one, 1, _MISNAMED) for one in (is_right, ~came_before))
    return _of_choosers(Lesson(unaided.choices, fits, fits_new), is_open)


def lesson_of_answers(unaided: Clusters, given: Constraints, answers: PairAnswers) -> Lesson:
    """That a person calls an animal new says nothing, since they saw only its candidates."""
    choices, rows = unaided.choices, unaided.choices.rows
    is_placed = (unaided.labels >= 0) & (given.groups >= 0)
    count, ends = len(unaided.links), (unaided.labels[is_placed], given.groups[is_placed])
    size = count + given.groups.max(initial=0) + 1
    ties = sparse.coo_array((np.ones(len(ends[0])), (ends[0], count + ends[1])), (size, size))
    # Per cluster, the animal that answers have joined it into.
    animals = np.append(connected_components(ties, directed=False)[1][:count], -1)

    # A link within a cluster is judged by its own two photos.
    is_head, denied = unaided.links < 0, answers.that_say(NO)
    between = animals[np.stack([rows.chooser, rows.target])]
    within = np.append(given.groups, -1)[rows.shown.T]
    is_same, is_denied = (
        np.where(is_head[rows.chooser], *outcomes)
        for outcomes in zip(
            _judged(between, animals[unaided.labels[denied]]),
            _judged(within, given.groups[denied]),
            strict=True,
        )
    )
    heads = unaided.order[: is_head.sum()]
    is_stray = np.zeros(count, bool)
    is_stray[heads] = True
    is_stray[heads[np.unique(animals[heads], return_index=True)[1]]] = False
    is_listed = choices.total(1.0 * is_same) > 0
    is_same |= (rows.target == UNLISTED) & (is_stray & ~is_listed)[rows.chooser]

    is_found = is_listed | is_stray
    fits = np.where(is_same, 1, np.where(is_found[rows.chooser] | is_denied, SLIPS, 1))
    is_told = is_found | (choices.total(1.0 * is_denied) > 0)
    is_told &= unaided.total(unaided.given.anchored) == 0
    return _of_choosers(Lesson(choices, fits, np.where(is_found, SLIPS, 1)), is_told)


def missed_matches(unaided: Clusters, given: Constraints, answers: PairAnswers) -> tuple[int, int]:
    """How many of the matches that a person confirmed were not made unaided, and of how many."""
    photos = np.union1d(answers.named, np.flatnonzero(unaided.given.anchored))
    photos = photos[(unaided.labels[photos] >= 0) & (given.groups[photos] >= 0)]
    animals = given.groups[photos]
    clusters, groups = (
        np.unique([animals, labels[photos]], axis=1).shape[1] - len(np.unique(animals))
        for labels in (unaided.labels, unaided.given.groups)
    )
    return clusters, groups


def _judged(ends: np.ndarray, denied: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (2, n) labels: whether they are the same, and whether they were said to differ."""
    keys, is_same = pair_keys(ends), ends[0] == ends[1]
    return (keys >= 0) & is_same, (keys >= 0) & ~is_same & np.isin(keys, pair_keys(denied))


def _of_choosers(lesson: Lesson, is_kept: np.ndarray) -> Lesson:
    choices, fits, fits_new = lesson
    return Lesson(choices.of(is_kept), fits[is_kept[choices.rows.chooser]], fits_new[is_kept])
