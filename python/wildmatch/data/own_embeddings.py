"""The user's own embeddings, which then stay with their rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wildmatch.data.photos import Photos
from wildmatch.errors import InputError
from wildmatch.vectors import unit


def is_own(backbone: Any) -> bool:
    return isinstance(backbone, np.ndarray) or str(backbone).lower().endswith(".npy")


def with_embeddings(tables: Sequence[Photos], backbone: Any) -> list[Photos]:
    """If `backbone` is embeddings, they have one row for each of the tables', end to end."""
    if not is_own(backbone):
        return list(tables)
    name, rows = "The embeddings", sum(map(len, tables))
    if not isinstance(backbone, np.ndarray):
        name = str(backbone)
        try:
            backbone = np.lib.format.open_memmap(backbone, "r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{name} cannot be read ({error}). Write it with numpy.save."
            ) from None
    if backbone.ndim != 2 or len(backbone) != rows or not backbone.size:
        raise InputError(
            f"{name} must have shape ({rows}, dimensions), not {backbone.shape}: a row for each "
            f"photo of {' and then of '.join(photos.source for photos in tables)}."
        )
    if backbone.dtype.kind not in "fiu" or not np.isfinite(backbone).all():
        raise InputError(f"{name} must hold finite numbers only. Embed those photos again.")
    values = unit(np.asarray(backbone, np.float64)).astype(np.float32)
    parts = np.split(values, np.cumsum([len(photos) for photos in tables])[:-1])
    return [
        replace(photos, _embeddings=pd.DataFrame(part, photos.table.index))
        for photos, part in zip(tables, parts, strict=True)
    ]


def embeddings_of(photos: Photos) -> np.ndarray:
    assert photos._embeddings is not None
    return photos._embeddings.loc[photos.table.index].to_numpy()
