"""Choosing the networks that help motion, and asking a detector about frames or parts of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wildmatch.cache import Arrays, Cache, Job
from wildmatch.detection.finds import WHOLE, Find
from wildmatch.detection.frames import Frame, read_part
from wildmatch.io.images import Unreadable
from wildmatch.io.regions import Box
from wildmatch.keys import row_keys
from wildmatch.messages import log
from wildmatch.models import dinov2
from wildmatch.models.detectors import DETECTORS, Detector
from wildmatch.models.resolving import open_backbone
from wildmatch.models.weights import WeightsUnavailable
from wildmatch.ops.backends import Backend


class Networks(NamedTuple):
    detector: Detector | None = None
    outliner: dinov2.Dinov2 | None = None
    use_motion: bool = True
    lacks_detector: bool = False  # One was wanted, so what moves has not been checked for people.

    @property
    def hashes(self) -> dict[str, str]:
        return {one.name: one.sha256 for one in (self.outliner, self.detector) if one}


def open_networks(name: str, device: str, quietly: bool = False) -> Networks:
    """`name` is as for `--detector`."""
    if name != "auto":
        return Networks() if name == "motion" else Networks(DETECTORS[name](device), None, False)
    outliner: Any = None
    with suppress(WeightsUnavailable):
        outliner = open_backbone(dinov2.NAME, device)
    failures, detector = [], None
    for kind in DETECTORS.values():
        try:
            detector = kind(device)
            break
        except WeightsUnavailable as error:
            failures.append(f"{kind.name} cannot be used: {error}")
    if not quietly:
        _announce(detector, " ".join(failures))
    return Networks(detector, outliner, lacks_detector=not detector)


def _announce(detector: Detector | None, failures: str) -> None:
    if not detector:
        log.warning(
            f"{failures} For now motion alone is used. It takes people and vehicles for animals, "
            "so reports and exports will have none of these pictures. If no person is in them, "
            "run `wildmatch detect` or `add` with --detector motion."
        )
    elif detector.knows_camera_traps:
        log.info(f"Animals are found by motion and {detector.name}, which knows camera traps.")
    else:
        log.warning(
            f"{failures} For now motion and {detector.name} are used. It misses many wild "
            "animals, so no frame is called empty because it sees none."
        )


@dataclass(frozen=True)
class _Recognising(Job):
    detector: Detector
    name, activity, threaded = "detections", "Running the detector", False

    def __call__(self, task: tuple[Frame, Box], backend: Backend) -> list[Arrays | Exception]:
        frame, box = task
        side = self.detector.side if box == WHOLE else self.detector.close_side
        try:
            finds = self.detector(read_part(frame, box, side), backend.threads)
        except Unreadable as error:
            return [error]
        finds[:, :4] = finds[:, :4] * np.tile(np.subtract(box[2:], box[:2]), 2) + box[:2] * 2
        return [{"finds": finds}]


def recognitions(
    frames: pd.DataFrame, detector: Detector, cache: Cache, parts: Sequence[Box] | None = None
) -> list[list[Find] | str]:
    """For each row, what is in that part of its frame; or why it cannot be read."""
    boxes = parts or [WHOLE] * len(frames)
    entries = cache.get(
        _Recognising(detector),
        row_keys(frames[["content"]].to_numpy(np.int64), np.array(boxes, float).view(np.int64)),
        lambda at: (frames["frame"].iloc[at[0]], boxes[at[0]]),
    )
    return [
        str(entry)
        if isinstance(entry, Exception)
        else [Find(one[:4], one[4], int(one[5])) for one in entry["finds"].tolist()]
        for entry in entries
    ]
