"""Pair scoring: checks the arguments and calls a back end."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.errors import InputError
from wildmatch.ops import arrays, cuda, cuda_scoring, host_scoring
from wildmatch.ops.backends import choose_backend
from wildmatch.ops.bank import Bank, common_dimensions
from wildmatch.ops.hardware import host_backend, thread_count
from wildmatch.ops.pruning import in_two_passes


def score_pairs(
    queries: Bank,
    gallery: Bank,
    candidates: ArrayLike,
    method: str = "support",
    groups: ArrayLike | None = None,
    budgets: Sequence[int] | None = None,
    *,
    prune: bool = False,
    backend: str = "auto",
    threads: int | None = None,
) -> Any:
    """Score each query against its candidates: (queries, k) gallery indices, -1 for none.

    `method` is "support", or "mutual" to count mutual nearest neighbours. `groups` has an integer
    per gallery photo, the same for photos of one individual. With `budgets`, the result has one
    array per budget b, equal to scoring `candidates[:, :b]`, from one pass over the pairs. The
    scores are in the library, and on the device, of `candidates`.

    With `prune`, each photo's best keypoints must come first. All candidates are scored on those,
    and only the promising ones on all. That is about three times as fast, and not exact.
    """
    if method not in ("support", "mutual"):
        raise InputError(f"There is no method {method!r}. Use 'support' or 'mutual'.")
    candidates, groups = _checked_pairs(queries, gallery, candidates, groups)
    k = candidates.shape[1]
    widths = [k] if budgets is None else list(budgets)
    if budgets is not None and not all(
        isinstance(b, Integral) and 1 <= int(b) <= k for b in widths
    ):
        raise InputError(f"budgets must be whole numbers from 1 to k = {k}, not {widths}.")
    chosen = choose_backend(backend, threads, candidates)
    within_budget = candidates[:, : max(widths, default=0)]

    def score(own: Bank, theirs: Bank, pairs: Any, sizes: Sequence[int]) -> list[Any]:
        arguments = own, theirs, pairs, groups, method == "mutual", sizes
        if chosen.name == "cuda":
            return cuda_scoring.score_pairs(cuda.Gpu(cuda.place_of(pairs)), *arguments)
        return host_scoring.score_pairs(chosen, *arguments)

    if not (queries.dimensions and gallery.dimensions and len(queries)):
        scores = [np.zeros((len(queries), width), np.float32) for width in widths]
    elif prune:
        pairs, labels = (np.asarray(arrays.on_host(one), int) for one in (within_budget, groups))
        scores = in_two_passes(score, queries, gallery, pairs, labels, widths)
    else:
        scores = score(queries, gallery, within_budget, widths)
    scores = [arrays.like(candidates, one) for one in scores]
    return scores[0] if budgets is None else scores


def find_correspondences(
    queries: Bank,
    gallery: Bank,
    candidates: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    backend: str = "auto",
    threads: int | None = None,
) -> np.ndarray:
    """The terms of the support scores that are above 0, in the order of the pairs.

    Each record has `pair` (an index into the flattened candidates), `query_keypoint`,
    `gallery_keypoint` and `score`.
    """
    pairs = _checked_pairs(queries, gallery, candidates, groups)
    chosen = host_backend(backend, thread_count(threads))  # The GPU has no such kernel.
    return host_scoring.find_correspondences(chosen, queries, gallery, *pairs)


def _checked_pairs(
    queries: Bank, gallery: Bank, candidates: ArrayLike, groups: ArrayLike | None
) -> tuple[Any, Any]:
    if not (isinstance(queries, Bank) and isinstance(gallery, Bank)):
        raise TypeError("queries and gallery must be banks, made by ops.pack.")
    common_dimensions([queries, gallery])
    indices = _integers(candidates, "candidates", "Fill the shorter rows with -1")
    if indices.ndim != 2 or len(indices) != len(queries):
        raise InputError(
            f"candidates must have shape ({len(queries)}, k), not {tuple(indices.shape)}."
        )
    least, most = arrays.extremes(indices) if all(indices.shape) else (-1, -1)
    if least < -1 or most >= len(gallery):
        raise InputError(
            f"candidates are out of range: they run from {least} to {most}, and must be gallery "
            f"indices under {len(gallery)}, or -1."
        )
    labels = np.arange(len(gallery))
    if groups is not None:
        labels = _integers(groups, "groups", "Give one integer per gallery photo")
    if labels.shape != (len(gallery),):
        raise InputError(f"groups must have shape ({len(gallery)},), not {tuple(labels.shape)}.")
    return indices, labels


def _integers(values: ArrayLike, name: str, cure: str) -> Any:
    array = arrays.as_array(values, name, cure)
    if all(array.shape) and not arrays.dtype_name(array).startswith(("int", "uint")):
        raise InputError(f"{name} must be integers, not {array.dtype}.")
    return array
