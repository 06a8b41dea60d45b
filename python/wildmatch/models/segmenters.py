"""SAM 2.1 and SAM 3, through transformers. Each is built on first use."""

import json
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wildmatch.errors import InputError
from wildmatch.io.regions import Box
from wildmatch.models.backbones import as_batch
from wildmatch.models.devices import BuiltOnUse, has_bfloat16, precision, torch_device
from wildmatch.models.registry import MODELS
from wildmatch.models.weights import loading, read_tensors
from wildmatch.storage import content_hash

SEGMENTERS = ("sam2", "sam3")
INSTANCES = ("best", "merge")


class Segmenter(ABC, BuiltOnUse):
    _built_parts = "_built", "_place", "_text", "_input_side"
    _place: Any
    _built: Any
    name: str
    side: int  # Of the pictures that it looks at.
    needs_a_place: bool

    def __init__(self, device: str) -> None:
        super().__init__()
        source: Any = MODELS[self.name].sources[0]
        self.device, self._weights = device, source.find()
        self.sha256 = content_hash(self._weights)
        self.precision = precision(device)
        self._beside = [self._weights.with_name(file) for file in source.beside]  # For the key.

    def __call__(self, pixels: np.ndarray, box: Box, rough: np.ndarray | None) -> np.ndarray:
        """Above 0 on the animal, which lies in `box`, and maybe about where `rough` is true."""
        import torch

        with self._lock:
            self._place = torch_device(self.device, 1)  # The caller has a photo on each thread.
            if self._built is None:
                with loading(self._weights, self.name):
                    self._built = self._build(self._weights).eval().to(self._place)
        halved = torch.autocast(self._place.type, torch.bfloat16, has_bfloat16(self._place))
        with torch.inference_mode(), halved:
            logits = self._logits(self._built, pixels, box, rough)
        return cv2.resize(logits.float().cpu().numpy(), pixels.shape[1::-1])

    @abstractmethod
    def _build(self, weights: Path) -> Any: ...

    @abstractmethod
    def _logits(
        self, network: Any, pixels: np.ndarray, box: Box, rough: np.ndarray | None
    ) -> Any: ...


class Sam2(Segmenter):
    name, needs_a_place = "sam2", True
    side = 512  # Half of what it was trained at, and all that the matchers see.

    def _build(self, weights: Path) -> Any:
        from transformers import Sam2Config, Sam2Model

        stored = _config(weights)
        stored["vision_config"]["backbone_feature_sizes"] = [
            [self.side // stride] * 2 for stride in (4, 8, 16)
        ]
        stored["prompt_encoder_config"]["image_size"] = self.side
        parts = ("vision_config", "prompt_encoder_config", "mask_decoder_config")
        network = Sam2Model(Sam2Config(**{part: stored[part] for part in parts}))
        return _with_its_part(network, read_tensors(weights))

    def _logits(self, network: Any, pixels: np.ndarray, box: Box, rough: np.ndarray | None) -> Any:
        import torch

        def placed(places: Any, *shape: int) -> Any:
            scaled = np.reshape(places, (-1, 2)) * self.side / pixels.shape[1::-1]
            return torch.tensor(scaled.reshape(shape), dtype=torch.float32, device=self._place)

        image = network.get_image_embeddings(as_batch([pixels], self.side).to(self._place))
        ask, boxes = partial(network, image_embeddings=image), placed(box, 1, 1, 4)
        if rough is None or not rough.any():
            return ask(input_boxes=boxes, multimask_output=False).pred_masks[0, 0, 0]

        # A box may hold a neighbour too, and a point may mean only a part. So both are tried.
        depth = cv2.distanceTransform(np.pad(rough, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        point = placed(np.unravel_index(depth.argmax(), depth.shape)[::-1], 1, 1, 1, 2)
        answers = ask(input_points=point, input_boxes=boxes), ask(input_points=point)
        masks = torch.cat([answer.pred_masks[0, 0] for answer in answers])
        expected = torch.tensor(cv2.resize(rough.astype(np.uint8), masks.shape[1:])).to(masks) > 0
        overlap = ((masks > 0) & expected).sum((1, 2)) / ((masks > 0) | expected).sum((1, 2))
        quality = torch.cat([answer.iou_scores[0, 0] for answer in answers])
        return masks[(quality + overlap.nan_to_num()).argmax()]


class Sam3(Segmenter):
    name, needs_a_place, side = "sam3", False, 1008
    _LEAST_CONFIDENCE = 0.3

    def __init__(self, device: str, prompt: str, instances: str) -> None:
        super().__init__(device)
        self._prompt, self._instances = prompt, instances

    def _build(self, weights: Path) -> Any:
        from tokenizers import Tokenizer
        from transformers import Sam3Config, Sam3Model

        stored = _config(weights)
        config: Any = Sam3Config.from_dict(stored.get("detector_config", stored))
        tokenizer = Tokenizer.from_file(str(weights.with_name("tokenizer.json")))
        length = config.text_config.max_position_embeddings
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id("<|endoftext|>"))
        self._text = tokenizer.encode(self._prompt)
        self._input_side = config.vision_config.backbone_config.image_size
        tensors = {k.removeprefix("detector_model."): t for k, t in read_tensors(weights).items()}
        return _with_its_part(Sam3Model(config), tensors)

    def _logits(self, network: Any, pixels: np.ndarray, box: Box, rough: np.ndarray | None) -> Any:
        import torch

        found = network(
            as_batch([pixels], self._input_side, [[0.5] * 3] * 2).to(self._place),
            input_ids=torch.tensor([self._text.ids], device=self._place),
            attention_mask=torch.tensor([self._text.attention_mask], device=self._place),
        )
        confidence = (found.pred_logits.sigmoid() * found.presence_logits.sigmoid())[0]
        kept = confidence > self._LEAST_CONFIDENCE
        if self._instances == "best":
            kept &= confidence == confidence.max()
        return found.pred_masks[0].where(kept[:, None, None], -10).amax(0)


def open_segmenter(name: str, prompt: str, instances: str, device: str) -> Segmenter:
    if instances not in INSTANCES:
        raise InputError(f"--instances is {' or '.join(INSTANCES)}, not {instances!r}.")
    return Sam2(device) if name == "sam2" else Sam3(device, prompt, instances)


def _config(weights: Path) -> dict[str, Any]:
    return json.loads(weights.with_name("config.json").read_bytes())


def _with_its_part(network: Any, tensors: dict[str, Any]) -> Any:
    """The published files hold a video tracker as well. No tensor of ours may be missing."""
    network.load_state_dict({name: tensors[name] for name in network.state_dict()})
    return network
