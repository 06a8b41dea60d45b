"""A user's own function, as a backbone."""

import threading
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wildmatch.errors import InputError

OWN_FUNCTION = "own function"
Embed = Callable[[list[np.ndarray]], ArrayLike]
_ONE_AT_A_TIME = threading.Lock()


class OwnBackbone:
    """Nothing tells when the function has changed, so its results last only for the run."""

    name, sha256, on_gpu, knows_individuals = OWN_FUNCTION, "", False, True
    framing: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, function: Embed) -> None:
        self._function = function

    def embed(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        with _ONE_AT_A_TIME:
            vectors = np.asarray(self._function(list(pictures)), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(pictures) or not np.isfinite(vectors).all():
            raise InputError(
                f"The backbone must give a row of finite numbers for each picture. For "
                f"{len(pictures)} it gave the shape {vectors.shape}."
            )
        return vectors
