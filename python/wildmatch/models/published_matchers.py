"""LightGlue, with ALIKED or DISK, and LoMa-B, each as a `Matcher` that is built on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
from scipy.linalg import hadamard

from wildmatch.errors import require_extra
from wildmatch.models.devices import BuiltOnUse, has_gpu, precision, torch_device
from wildmatch.models.matcher import Matches, TunableMatcher, matches_between
from wildmatch.models.registry import LOMA_CODE, LOMA_WEIGHTS, MODELS
from wildmatch.models.tuned import TunedModel
from wildmatch.models.tuned_descriptor import TunedDescriptor
from wildmatch.models.weights import loading, read_tensors
from wildmatch.storage import content_hash
from wildmatch.vectors import unit

_BORDER = 3

_KEYPOINTS = 512
_STEP = 56  # Its networks have strides of 8 and 14.


@dataclass(frozen=True)
class Recipe:
    keypoints: int = 512
    square: bool = False  # Squeeze the photo to 512 x 512.
    depth_power: float = 0  # Keypoints are chosen by their score x depth to this power.
    thrifty: bool = False  # Reduced precision, and no more work on points that look unmatchable.


class GlueMatcher(TunableMatcher, BuiltOnUse):
    _built_parts = "_extractor", "_engine"
    _extractor: Any
    _engine: Any
    least_confidence = 0.01
    thread_safe = True

    def __init__(self, features: str, recipe: Recipe, device: str) -> None:
        super().__init__()
        self._features, self._recipe, self._device = features, recipe, device
        self._files = [source.find() for source in MODELS[features].sources]
        self.hashes = {file.name: content_hash(file) for file in self._files}
        on_gpu = precision(device) == "float16"
        self.fingerprint = repr([*self.hashes.values(), recipe, on_gpu])
        self.extractor_sha256 = self.hashes[self._files[0].name]
        described = self.extractor_sha256, replace(recipe, thrifty=False), on_gpu
        self.description_fingerprint = repr(described)
        self._tuned: tuple[Mapping[str, np.ndarray], int] | None = None
        self._learned: TunedDescriptor | None = None

    @property
    def name(self) -> str:
        return self._features

    def _networks(self) -> tuple[Any, Any]:
        with self._lock:
            from wildmatch.models import keypoint_nets, lightglue

            device = torch_device(self._device, 1)  # The caller spreads the work over the threads.
            if self._extractor is None and not self._learned:
                kind = {"aliked": keypoint_nets.Aliked, "disk": keypoint_nets.Disk}[self.name]
                with loading(self._files[0], self.name):
                    self._extractor = kind(self._files[0], device)
            if self._engine is None:
                effort = lightglue.THRIFTY if self._recipe.thrifty else lightglue.Effort()
                module = self._lightglue()
                if self._tuned:
                    # What tells that a pair is decided was fitted to the published weights.
                    effort = replace(effort, early_exit=False)
                    lightglue.put_into(module, *self._tuned)
                self._engine = lightglue.Engine(module, device, effort)
            return self._extractor, self._engine

    def _lightglue(self) -> Any:
        from wildmatch.models.lightglue import load_lightglue

        with loading(self._files[1], "LightGlue"):
            return load_lightglue(self._files[1])

    def assigner(self, layers: int) -> Any:
        from wildmatch.models.lightglue import Assigner

        return Assigner(self._lightglue(), layers, is_lightglue=True)

    def adopt(self, tensors: Mapping[str, np.ndarray], layers: int) -> None:
        self._tuned, self._engine = (tensors, layers), None

    def read_with(self, descriptor: TunedModel) -> None:
        """Match the keypoints of a learned descriptor from now on, in place of its own."""
        self._learned = TunedDescriptor(descriptor, self._device)
        self.description_fingerprint = repr(self._learned.identity)
        self.fingerprint = f"{self.fingerprint} {descriptor.sha256}"

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> dict[str, np.ndarray]:
        if self._learned:
            descriptors, keypoints, weights = self._learned.describe(pixels, depth)
            widened = unit(descriptors) @ _widening(descriptors.shape[1])
            described = keypoint_description(keypoints.astype(np.float32), widened, depth)
            return described | {"weights": weights.astype(np.float32)}
        extractor, recipe = self._networks()[0], self._recipe
        import torch

        if recipe.square:
            pixels, depth = (cv2.resize(layer, (512, 512)) for layer in (pixels, depth))
        # A flat photo's only peaks come from the padding, and are the same in every such photo.
        textured = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)).any(2)

        def choose(scores: np.ndarray, least: float) -> np.ndarray:
            peaks = (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))) & (scores > least)
            inner = (peaks & textured & (depth > 0))[_BORDER:-_BORDER, _BORDER:-_BORDER]
            y, x = np.array(np.nonzero(inner)) + _BORDER
            merit = scores[y, x] * depth[y, x] ** recipe.depth_power
            return np.stack([x, y], axis=1)[np.argsort(-merit, kind="stable")[: recipe.keypoints]]

        with torch.inference_mode():
            keypoints, descriptors = extractor(pixels, choose)
        return keypoint_description(keypoints, unit(descriptors.cpu().numpy()), depth)

    def prepare(self, description: Mapping[str, np.ndarray]) -> Any:
        parts = (description[name] for name in ("keypoints", "descriptors", "size"))
        return description, self._networks()[1].prepare(*parts)

    def match(self, query: Any, candidates: Sequence[Any]) -> list[Matches]:
        found = self._networks()[1].match(query[1], [tokens for _, tokens in candidates])
        return [
            matches_between(query[0], candidate[0], *matches)
            for candidate, matches in zip(candidates, found, strict=True)
        ]


@cache
def _widening(dimensions: int) -> np.ndarray:
    """To LightGlue's 128, with every length and angle kept. Tuned models rest on its values."""
    signs = np.where(np.arange(128) ** 2 % 131 < 65, 1, -1)
    return (hadamard(128)[:dimensions] * signs / 128**0.5).astype(np.float32)


def keypoint_description(
    keypoints: np.ndarray, descriptors: np.ndarray, depth: np.ndarray
) -> dict[str, np.ndarray]:
    x, y = keypoints.astype(int).T
    return {
        "keypoints": keypoints,
        "descriptors": descriptors.astype(np.float16),
        "weights": np.sqrt(depth[y, x]),
        "size": np.array(depth.shape[::-1], np.float32),
    }


class LomaMatcher(TunableMatcher):
    """It runs where its package chooses: on a GPU if there is one."""

    name = "loma"
    least_confidence = 0.1

    def __init__(self) -> None:
        for module in ("einops", "tyro"):
            require_extra(module, "loma", "LoMa")
        LOMA_CODE.find()
        self._weights = LOMA_WEIGHTS[0].find()
        self.hashes = {self._weights.name: content_hash(self._weights)}
        self.extractor_sha256 = self.hashes[self._weights.name]
        self.fingerprint = self.description_fingerprint = repr(self.hashes)

    @cached_property
    def _network(self) -> Any:
        LOMA_CODE.make_importable()
        # As it is imported, it would choose even a GPU that torch was not built for.
        with patch("torch.cuda.is_available", return_value=has_gpu("auto")):
            import loma

        # The package would download by itself, and unpickle whatever it got.
        def safely(url: str, **_: Any) -> dict[str, Any]:
            return read_tensors({one.url: one for one in LOMA_WEIGHTS}[url].find())

        with loading(self._weights, "LoMa"), patch("torch.hub.load_state_dict_from_url", safely):
            return loma.LoMa(loma.LoMaB())

    def assigner(self, layers: int) -> Any:
        from wildmatch.models.lightglue import Assigner

        return Assigner(self._network, layers, is_lightglue=False)

    def adopt(self, tensors: Mapping[str, np.ndarray], layers: int) -> None:
        from wildmatch.models.lightglue import put_into

        put_into(self._network, tensors, layers)
        self._network.cfg = replace(self._network.cfg, n_layers=layers)

    def describe(self, pixels: np.ndarray, depth: np.ndarray) -> dict[str, np.ndarray]:
        import torch

        size = np.array(depth.shape[::-1])
        shown = cv2.resize(pixels * (depth > 0)[..., None], np.maximum(size // _STEP, 1) * _STEP)
        image = torch.from_numpy(shown).permute(2, 0, 1)[None] / 255
        found = self._network.detect_and_describe(image, _KEYPOINTS)
        places, descriptors = (tensor[0].float().cpu().numpy() for tensor in found[:2])
        keypoints = ((places + 1) / 2 * size).clip(0, size - 1).astype(np.float32)
        described = keypoint_description(keypoints, descriptors, depth)
        inside = (described["weights"] > 0) & (np.ptp(pixels, axis=(0, 1)).max() > 0)
        return {name: a if name == "size" else a[inside] for name, a in described.items()}

    def match(self, query: Any, candidates: Sequence[Any]) -> list[Matches]:
        return [matches_between(query, other, *self._pair(query, other)) for other in candidates]

    def _pair(self, *photos: Mapping[str, np.ndarray]) -> tuple[np.ndarray, ...]:
        import torch

        from wildmatch.models.lightglue import mutual_matches

        counts = [len(photo["keypoints"]) for photo in photos]
        if not all(counts):
            return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        places = [2 * photo["keypoints"] / photo["size"] - 1 for photo in photos]
        inputs = [*places, *(photo["descriptors"] for photo in photos)]
        with torch.inference_mode():
            scores = self._network(*(torch.tensor(a).float()[None] for a in inputs))["scores"]
        indices = (torch.arange(count)[None] for count in counts)
        return mutual_matches(scores.float().cpu().log(), *indices)[0]
