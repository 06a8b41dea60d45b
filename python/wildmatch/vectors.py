import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale to length 1 along the last axis. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, 1e-12)
