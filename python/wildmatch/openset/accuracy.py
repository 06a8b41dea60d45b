"""Accuracy of open-set answers."""

import numpy as np
import pandas as pd


def open_set_metrics(
    truth: np.ndarray, clusters: np.ndarray, is_known: np.ndarray, is_right: np.ndarray
) -> dict[str, float | None]:
    """`is_right`: given its own name if its individual is in the gallery, and else called new."""
    from sklearn.metrics import adjusted_rand_score, v_measure_score

    def balanced(rows: np.ndarray) -> float | None:
        per_individual = pd.Series(is_right[rows]).groupby(truth[rows]).mean()
        return float(per_individual.mean()) if rows.any() else None

    baks, baus = balanced(is_known), balanced(~is_known)
    return {
        "ari": float(adjusted_rand_score(truth, clusters)),
        "v_measure": float(v_measure_score(truth, clusters)),
        "baks": baks,
        "baus": baus,
        "geometric_mean": None if baks is None or baus is None else (baks * baus) ** 0.5,
    }
