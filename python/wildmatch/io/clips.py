"""Video clips, read through PyAV."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from wildmatch.io.dates import parse_date
from wildmatch.io.images import MAX_PIXELS, Unreadable
from wildmatch.storage import write_by_content

_CONTAINERS = "avi,mov"  # Some others are lists of further files to open.


class Clip(NamedTuple):
    size: tuple[int, int]  # Width and height, upright.
    seconds: float
    taken: datetime | None


def read_clip(file: Path) -> Clip:
    with _opened(file) as (container, stream):
        first = next(container.decode(stream))
        size = (first.height, first.width) if first.rotation % 180 else (first.width, first.height)
        length = stream.duration * stream.time_base if stream.duration else container.duration / 1e6
        # Trap cameras write their own clock here, and call it UTC.
        taken = parse_date(container.metadata.get("creation_time", "")[:19])
        return Clip(size, float(length), taken)


def read_stills(file: Path, seconds: Sequence[float], side: int | None) -> list[np.ndarray]:
    """Upright, with the longer side at `side`. The `seconds` ascend."""
    stills: list[np.ndarray] = []

    def pixels(frame: Any) -> np.ndarray:
        scale = side / max(frame.width, frame.height) if side else 1
        width, height = (max(1, round(scale * length)) for length in (frame.width, frame.height))
        stored = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA")
        return np.ascontiguousarray(np.rot90(stored, frame.rotation // 90))

    with _opened(file) as (container, stream):
        start = float((stream.start_time or 0) * stream.time_base)
        for frame in container.decode(stream):
            while frame.time - start >= seconds[len(stills)]:
                stills.append(pixels(frame))
                if len(stills) == len(seconds):
                    return stills
        return stills + [pixels(frame)] * (len(seconds) - len(stills))


def write_still(pixels: np.ndarray, folder: Path) -> Path:
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=95)
    return write_by_content(folder, content.getvalue(), ".jpg")


@contextmanager
def _opened(file: Path) -> Iterator[tuple[Any, Any]]:
    import av

    options: dict[str, Any] = {"container_options": {"format_whitelist": _CONTAINERS}}
    # Cameras write tags that are not UTF-8. PyAV 19, which needs Python 3.12, takes them unasked.
    if int(av.__version__.partition(".")[0]) < 19:
        options["metadata_errors"] = "ignore"
    try:
        with file.open("rb") as content, av.open(content, "r", **options) as container:
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise ValueError("its frames are too large")
            yield container, stream
    except MemoryError:
        raise
    except Exception as error:  # A clip that was cut short fails in many ways.
        cause = getattr(error, "strerror", None) or str(error) or "it has no frames"
        raise Unreadable(f"it is no readable video: {cause}") from None
