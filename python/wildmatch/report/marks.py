"""Which of two photos' matching marks are worth drawing."""

import numpy as np

_MOST, _FAINTEST = 30, 0.02  # Of the query's strongest match with any candidate.
_SPACING = 24  # One to a cell of this many pixels, so that the coat stays visible.


def marks_to_draw(
    terms: np.ndarray, here: np.ndarray, there: np.ndarray, strongest: float
) -> np.ndarray:
    """From a pair's correspondences and keypoints: x and y here and there, and a strength to 1."""
    terms = terms[terms["score"] > _FAINTEST * strongest]
    terms = terms[np.argsort(-terms["score"])]
    cells = here[terms["query_keypoint"]] // _SPACING @ [1, 1024]
    terms = terms[np.sort(np.unique(cells, return_index=True)[1])[:_MOST]]
    ends = here[terms["query_keypoint"]], there[terms["gallery_keypoint"]]
    return np.column_stack([*ends, np.sqrt(terms["score"] / strongest)])
