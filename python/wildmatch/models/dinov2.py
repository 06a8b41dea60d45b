"""DINOv2-small: a global embedding, and patch tokens from which the foreground is estimated."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from wildmatch.data.files import content_hash
from wildmatch.models.weights import WeightsUnavailable, find_model

NAME = "dinov2-small"
SIDE = 224
GRID = 16
_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


class Tokens(NamedTuple):
    embedding: np.ndarray  # (384,)
    patches: np.ndarray  # (GRID², 384)
    attention: np.ndarray  # (GRID²,): how much the embedding draws on each patch


class Dinov2:
    """The network is built on first use, so a run that is all cached never imports torch."""

    def __init__(self, device: str, threads: int) -> None:
        self._folder = find_model(f"facebook/{NAME}", ["config.json", "model.safetensors"])
        self._device, self._threads = device, threads
        self.sha256 = content_hash(self._folder / "model.safetensors")

    @cached_property
    def _network(self) -> Any:
        from transformers import Dinov2Model
        from transformers.utils import logging

        from wildmatch.models.devices import torch_device

        device = torch_device(self._device, self._threads)
        logging.disable_progress_bar()
        try:
            network, report = Dinov2Model.from_pretrained(
                self._folder,
                use_safetensors=True,
                attn_implementation="eager",
                output_loading_info=True,
            )
            if any(report.values()):
                raise ValueError("its tensors are another model's")
        except Exception as error:  # A damaged file fails in many ways, in several libraries.
            raise WeightsUnavailable(
                f"{self._folder} does not hold {NAME} ({error}). Delete it, to fetch it again."
            ) from None
        return network.eval().to(device)

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Tokens]:
        import torch

        squares = np.stack(
            [
                cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
                for picture in pictures
            ]
        )
        batch = torch.from_numpy((squares - _MEAN) / _DEVIATION).permute(0, 3, 1, 2)
        network = self._network
        with torch.inference_mode():
            output = network(batch.to(network.device), output_attentions=True)
        hidden = output.last_hidden_state.cpu().numpy()
        attention = output.attentions[-1][:, :, 0, 1:].mean(1).cpu().numpy()
        return list(map(Tokens, hidden[:, 0], hidden[:, 1:], attention))
