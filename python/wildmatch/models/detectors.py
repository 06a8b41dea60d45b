"""Networks that find animals, people and vehicles in a frame. Each is built on first use."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wildmatch.models.devices import BuiltOnUse, torch_device
from wildmatch.models.registry import IMAGENET, MODELS
from wildmatch.models.weights import loading, read_tensors
from wildmatch.storage import content_hash

ANIMAL, PERSON, VEHICLE = range(3)
CATEGORIES = "animal", "person", "vehicle"
_FAINTEST = 0.05


class Detector(ABC, BuiltOnUse):
    _built_parts = ("_network",)
    _network: Any
    name: str
    side: int  # The longer one, of the pictures that it looks at.
    close_side: int  # The same, for a crop around one thing.
    sure: float  # The confidence from which a box is used, by default.
    knows_camera_traps: bool
    _most_overlap: float  # Of two boxes that are two animals, as intersection over union.

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device, self._weights = device, MODELS[self.name].sources[0].find()
        self.sha256 = content_hash(self._weights)

    def __call__(self, pixels: np.ndarray, threads: int) -> np.ndarray:
        """A row per find, surest first: its corners in fractions, confidence and category."""
        import torch

        with self._lock:
            place = torch_device(self.device, threads)
            if self._network is None:
                with loading(self._weights, self.name):
                    network = self._build(self._weights).float().eval()
                # Laid out as the pixels are, which saves reordering them in every layer.
                self._network = network.to(place, memory_format=torch.channels_last)
        with torch.inference_mode():
            boxes, scores = (part.cpu().numpy() for part in self._look(pixels, place))
        confidence, category = scores.max(axis=1), scores.argmax(axis=1)
        corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        sized = np.hstack([corners[:, :2], boxes[:, 2:]])
        kept = np.array(
            cv2.dnn.NMSBoxesBatched(sized, confidence, category, _FAINTEST, self._most_overlap), int
        )
        found = np.column_stack([corners.clip(0, 1), confidence, category])[kept]
        return found[(found[:, 2:4] > found[:, :2]).all(axis=1)].astype(np.float32)

    @abstractmethod
    def _build(self, weights: Path) -> Any: ...

    @abstractmethod
    def _look(self, pixels: np.ndarray, place: Any) -> tuple[Any, Any]:
        """Centres and sizes in fractions of the picture, and a confidence for each category."""


class MegaDetector(Detector):
    name, side, sure, knows_camera_traps, _most_overlap = "megadetector", 1280, 0.2, True, 0.45
    close_side, _STRIDE, _GREY = 640, 64, 114

    def _build(self, weights: Path) -> Any:
        from wildmatch.models.yolov5 import read_network

        return read_network(weights)

    def _look(self, pixels: np.ndarray, place: Any) -> tuple[Any, Any]:
        import torch

        size = np.array(pixels.shape[:2])
        before = (padding := -size % self._STRIDE) // 2
        margins = [*zip(before, padding - before, strict=True), (0, 0)]
        padded = torch.from_numpy(np.pad(pixels, margins, constant_values=self._GREY))
        found = self._network(padded.to(place).permute(2, 0, 1)[None] / 255)[0].cpu()
        boxes = (found[:, :4] - torch.tensor([*before[::-1], 0, 0])) / torch.tensor(
            [*size[::-1]] * 2
        )
        return boxes, found[:, 4:5] * found[:, 5:]


class Detr(Detector):
    """Trained on COCO. Any of its ten animals stands for an animal."""

    name, side, sure, knows_camera_traps, _most_overlap = "detr", 640, 0.7, False, 0.6
    close_side = 352
    _CLASSES = list(range(16, 26)), [1], [2, 3, 4, 6, 8]

    def _build(self, weights: Path) -> Any:
        from transformers import DetrConfig, DetrForObjectDetection

        config: Any = DetrConfig.from_json_file(weights.with_name("config.json"))
        config.use_pretrained_backbone = False
        with _quietly():  # It renames the published tensors, and reports on that at length.
            network, report = DetrForObjectDetection.from_pretrained(
                None, config=config, state_dict=read_tensors(weights), output_loading_info=True
            )
        if report["missing_keys"]:
            raise ValueError(f"it lacks {min(report['missing_keys'])}")
        return network

    def _look(self, pixels: np.ndarray, place: Any) -> tuple[Any, Any]:
        import torch

        mean, deviation = 255 * np.array(IMAGENET, np.float32)
        picture = torch.from_numpy((pixels - mean) / deviation).permute(2, 0, 1)
        found = self._network(picture[None].to(place))
        chances = found.logits[0].softmax(-1)
        summed = [chances[:, classes].sum(1) for classes in self._CLASSES]
        return found.pred_boxes[0], torch.stack(summed, 1)


@contextmanager
def _quietly() -> Iterator[None]:
    from transformers.utils import logging

    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield


DETECTORS: dict[str, Any] = {"megadetector": MegaDetector, "detr": Detr}  # The best first.
