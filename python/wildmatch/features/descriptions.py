"""What a matcher needs of each photo. It is made only for the photos that a matcher gets to see."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from safetensors.numpy import load, save

from wildmatch.features.cache import Arrays
from wildmatch.features.extraction import Extraction
from wildmatch.features.jobs import Source
from wildmatch.models.matcher import Matcher

_PREPARED_PHOTOS = 512


class Describing(Protocol):
    """The part of a `Matcher` that works on one photo."""

    @property
    def name(self) -> str: ...
    @property
    def fingerprint(self) -> str | None: ...
    @property
    def thread_safe(self) -> bool: ...
    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> Mapping[str, np.ndarray]: ...
    def prepare(self, description: Mapping[str, np.ndarray]) -> Any: ...


def descriptions(
    extraction: Extraction, matcher: Describing, contents: Iterable[int], prepare: bool = True
) -> Callable[[int], Any]:
    """From a photo's content to its description, prepared for `matcher.score` if asked."""
    finish = matcher.prepare if prepare else dict
    rows = {content: extraction.row_of(content) for content in contents}

    def describe(source: Source, row: int) -> Arrays:
        view = source.view(row)
        arrays = matcher.describe(view.pixels, view.depth)
        return {name: np.asarray(array, order="C") for name, array in arrays.items()}

    if matcher.fingerprint is None or type(matcher).describe is Matcher.describe:
        return lru_cache(_PREPARED_PHOTOS)(
            lambda content: finish(describe(extraction, rows[content]))
        )

    records = extraction.records(
        list(rows.values()),
        matcher.name,
        getattr(matcher, "description_fingerprint", matcher.fingerprint),
        f"Describing photos for {matcher.name}",
        lambda source, row: save(describe(source, row)),
        matcher.thread_safe,
    )
    extraction.require_read(list(rows.values()))
    return lru_cache(_PREPARED_PHOTOS)(lambda content: finish(load(bytes(records[rows[content]]))))
