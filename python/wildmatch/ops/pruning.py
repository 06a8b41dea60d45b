"""Scoring in two passes: all candidates on a few keypoints, and then the promising ones on all."""

from collections.abc import Callable, Sequence

import numpy as np

from wildmatch.ops.bank import Bank

_KEYPOINTS = 128  # Of each photo, in the first pass.
_KEPT, _KEPT_SHARE = 40, 0.12
_GROUPS = 12  # So many always stay, since a keypoint's baseline is set by its fifth best.
_WORTH_IT = 2  # Times as many candidates and keypoints as that, for two passes to be quicker.

Scorer = Callable[[Bank, Bank, np.ndarray, Sequence[int]], list[np.ndarray]]


def in_two_passes(
    score: Scorer,
    queries: Bank,
    gallery: Bank,
    candidates: np.ndarray,
    groups: np.ndarray,
    widths: Sequence[int],
) -> list[np.ndarray]:
    """Per width, what `score` gives for the best, and less than that for the others."""
    wide = [width for width in widths if width > _WORTH_IT * _KEPT]
    rows = np.flatnonzero(queries.counts > _WORTH_IT * _KEYPOINTS)
    if not (wide and len(rows)):
        return score(queries, gallery, candidates, widths)
    is_pruned = np.isin(np.arange(len(queries)), rows)[:, None]
    scores = score(queries, gallery, np.where(is_pruned, -1, candidates), widths)
    queries, candidates = queries.take(rows), candidates[rows]
    rough = score(queries.first(_KEYPOINTS), gallery.first(_KEYPOINTS), candidates, widths)
    for width, whole, first in zip(widths, scores, rough, strict=True):
        kept = _promising(first, candidates[:, :width], groups, width in wide)
        chosen = np.take_along_axis(candidates, kept, 1)
        (second,) = score(queries, gallery, chosen, [kept.shape[1]])
        np.put_along_axis(first, kept, 0, 1)
        # The others keep their order, below every score that was worked out in full.
        least = np.min(second, axis=1, where=second > 0, initial=np.inf, keepdims=True)
        first *= np.minimum(least / 2 / first.max(axis=1, keepdims=True).clip(1e-12), 1)
        np.put_along_axis(first, kept, second, 1)
        whole[rows] = first
    return scores


def _promising(
    rough: np.ndarray, candidates: np.ndarray, groups: np.ndarray, is_wide: bool
) -> np.ndarray:
    """(queries, a few) places among the candidates."""
    count = max(_KEPT, round(_KEPT_SHARE * rough.shape[1])) if is_wide else rough.shape[1]
    order = np.argsort(np.where(candidates >= 0, -rough, np.inf), axis=1, kind="stable")
    comes_later = np.ones(order.shape, bool)
    for later, photos in zip(comes_later, np.take_along_axis(candidates, order, 1), strict=True):
        leaders = np.unique(groups[photos[photos >= 0]], return_index=True)[1]
        later[np.sort(leaders)[:_GROUPS]] = False
    return np.take_along_axis(order, np.argsort(comes_later, axis=1, kind="stable")[:, :count], 1)
