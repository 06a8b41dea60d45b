"""Finding the animal in a photo that comes alone, and may be a raw frame or already a crop."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd

from wildmatch.cache import Arrays, Cache, Job
from wildmatch.detection import motion
from wildmatch.detection.best_frames import COAT
from wildmatch.detection.finds import Find
from wildmatch.detection.frames import LEAST_SIDE, Frame, cameras, list_frames, read_glances
from wildmatch.detection.looks import looks_at, with_poses
from wildmatch.detection.movements import finds_of
from wildmatch.detection.networks import Networks, open_networks, recognitions
from wildmatch.detection.sights import sights
from wildmatch.detection.verdicts import Verdict
from wildmatch.io.images import Unreadable
from wildmatch.io.photos import Photos, column, select
from wildmatch.models.detectors import ANIMAL
from wildmatch.ops.backends import Backend
from wildmatch.vectors import unit

_OF_A_CAMERA, _COMPARED = 24, 12  # Frames that may serve as a background, and that are read again.
_SAME_HOUR = 0.9  # A likeness. With less, shadows have moved as much as the animal.
_A_CROP = 0.5  # An animal whose box covers this much of a photo needs none.
_WILLING = 0.8  # Of a detector's usual confidence, as the user says that an animal is there.


@dataclass(frozen=True)
class _Sketching(Job):
    name, activity, per_shard = "scenes", "Reading the cameras' scenes", 512

    def __call__(self, task: Frame, backend: Backend) -> list[Arrays | Exception]:
        (pixels,) = read_glances([task])
        if isinstance(pixels, Unreadable):
            return [pixels]
        return [{"sketch": _sketch(motion.Texture.of(pixels)).astype(np.float16)}]


def _sketch(texture: motion.Texture) -> np.ndarray:
    return unit(cv2.pyrDown(texture.even).reshape(1, -1))[0]


def with_animal_located(
    photos: Photos, others: Photos, backend: Backend, device: str = "auto"
) -> Photos:
    """Each raw frame gets the `bbox` of its main animal, and the other cells of `detect`.

    `others` may hold frames of the same camera, which show what is scenery. A crop, and a photo
    that has a box, stay whole. So does a frame in which nothing is found, but its `coat` is 0.
    """
    is_bare = (column(photos, "bbox") == "") & (column(photos, "mask") == "")
    if not is_bare.any():
        return photos
    frames = list_frames(bare := select(photos, is_bare), backend.threads)[0]
    if not len(frames := frames[frames[["width", "height"]].max(axis=1) >= LEAST_SIDE]):
        return photos
    cache, networks = Cache.on_disk(backend), open_networks("auto", device, quietly=True)
    scenes, cells = list_frames(_some_of_each_camera(others), backend.threads)[0], {}
    for place in range(len(frames)):
        frame = frames.iloc[[place]]
        cells[bare.table.index[frame["row"].item()]] = _cells(frame, scenes, networks, cache)
    found = pd.DataFrame.from_dict(cells, "index")
    table = photos.table.assign(**{name: column(photos, name) for name in found})
    table.update(found)
    return replace(photos, table=table)


def _some_of_each_camera(photos: Photos) -> Photos:
    photos = select(photos, ~photos.table["path"].duplicated())
    rows = pd.Series(np.arange(len(photos))).groupby(cameras(photos).to_numpy())
    steps = np.ceil(rows.transform("size") / _OF_A_CAMERA)
    return select(photos, rows.cumcount() % steps == 0)


def _cells(
    frame: pd.DataFrame, scenes: pd.DataFrame, networks: Networks, cache: Cache
) -> dict[str, str]:
    likeness, moved = _against_scenes(frame, scenes, cache)
    plain = moved
    if networks.outliner and moved:
        looks = looks_at(frame.iloc[[0] * len(moved)], moved, networks.outliner, cache)
        plain = [one.find for one in looks if not isinstance(one, str) and one.stands_out]
    found = plain if likeness >= _SAME_HOUR else []
    if not found and (detector := networks.detector):
        (seen,) = recognitions(frame, detector, cache)
        least = _WILLING * detector.sure
        seen = [] if isinstance(seen, str) else seen
        found = [one for one in seen if one.category == ANIMAL and one.confidence >= least]
        if not likeness and any(one.area >= _A_CROP for one in found):
            return {}
    if not (found := found or plain):
        return {COAT: "0.00"} if likeness else {}
    main = max(found, key=lambda one: one.confidence * one.area**0.5)
    if networks.outliner:
        ((main,),) = with_poses(frame, [[main]], networks.outliner, cache)
    sizes = frame[["width", "height"]].to_numpy()
    (((flank, coat),),) = sights([Verdict([main])], sizes)
    return {"bbox": main.cell(sizes[0]), "mask": main.mask, "flank": flank, COAT: f"{coat:.2f}"}


def _against_scenes(
    frame: pd.DataFrame, scenes: pd.DataFrame, cache: Cache
) -> tuple[float, list[Find]]:
    """How like it the best of them is, and what differs."""
    own = frame.iloc[0]
    is_alike = (scenes["width"] == own["width"]) & (scenes["height"] == own["height"])
    scenes = scenes[is_alike & (scenes["content"] != own["content"])]
    (pixels,) = read_glances([own["frame"]])
    if isinstance(pixels, Unreadable) or not len(scenes):
        return 0, []
    texture, files = motion.Texture.of(pixels), scenes["frame"].tolist()
    entries = cache.get(_Sketching(), scenes["content"].to_numpy(), lambda at: files[at[0]])
    sketch = _sketch(texture)
    alike = [-1 if isinstance(one, Exception) else sketch @ one["sketch"] for one in entries]
    nearest = read_glances([files[at] for at in np.argsort(alike)[-_COMPARED:]])
    others = [motion.Texture.of(one) for one in nearest if not isinstance(one, Unreadable)]
    change = motion.change_against(texture, others)
    return change.likeness, finds_of(change, pixels.shape)
