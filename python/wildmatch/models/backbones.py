"""Global models, published or the user's own, which give one embedding per photo."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from wildmatch.errors import InputError
from wildmatch.models.devices import BuiltOnUse, precision, torch_device
from wildmatch.models.registry import IMAGENET, MIEWID
from wildmatch.models.tuned import PART, WEIGHTS, TunedModel
from wildmatch.models.weights import loading
from wildmatch.storage import content_hash

OWN_FUNCTION = "own function"
Embed = Callable[[list[np.ndarray]], ArrayLike]
_ONE_AT_A_TIME = threading.Lock()


def as_batch(pictures: Sequence[np.ndarray], side: int, statistics: Any = IMAGENET) -> Any:
    """Squeezed to squares and standardised, as a (n, 3, side, side) tensor."""
    import torch

    squares = [cv2.resize(p, (side, side), interpolation=cv2.INTER_AREA) for p in pictures]
    mean, deviation = 255 * np.array(statistics, np.float32)
    return torch.from_numpy((np.stack(squares) - mean) / deviation).permute(0, 3, 1, 2)


class Backbone(BuiltOnUse):
    _built_parts = "_network", "_batches", "place"
    place: Any  # The torch device.
    _network: Any
    _batches: Any
    framing: Mapping[str, Any] = MappingProxyType({})  # As `Framing.of` takes it.

    def __init__(self, name: str, weights: Path, device: str) -> None:
        super().__init__()
        self.name, self.weights, self.sha256 = name, weights, content_hash(weights)
        self.config = config if (config := weights.with_name("config.json")).is_file() else None
        self.device, self.precision = device, precision(device)

    @property
    def on_gpu(self) -> bool:
        return self.precision == "float16"

    @property
    def knows_individuals(self) -> bool:
        """Whether it was trained to tell them apart."""
        return self.name.startswith((MIEWID, "megadescriptor"))

    @property
    def network(self) -> Any:
        with self._lock:
            if self._network is None:
                with loading(self.weights, self.name):
                    self._network = self._loaded()
            return self._network

    def _loaded(self) -> Any:
        from wildmatch.models.batching import Batches

        self.place = torch_device(self.device, 1)
        self._batches = Batches(self.place)
        return self._build().eval().to(self.place)

    def _in_batches(self, run: Callable[..., Any], pictures: Sequence[np.ndarray]) -> list[Any]:
        """`run` takes the network and some pictures, and gives a result for each."""
        import torch

        from wildmatch.models.batching import half_precision

        network = self.network
        # A photo to each thread is faster than sharing each layer, and the same on any count.
        torch.set_num_threads(1)
        turn = self._lock if self.place.type == "cuda" else nullcontext()
        with turn, torch.inference_mode(), half_precision(self.place):
            return self._batches.map(partial(run, network), pictures)

    def _build(self) -> Any:
        from wildmatch.models import timm_networks

        if self.name == MIEWID:
            return timm_networks.load_miewid(self.weights)
        return timm_networks.load_timm(self.weights, self.knows_individuals)

    def embed(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        def run(network: Any, batch: Sequence[np.ndarray]) -> np.ndarray:
            return network(self._batch(batch)).float().cpu().numpy()

        return np.stack(self._in_batches(run, pictures))

    def _batch(self, pictures: Sequence[np.ndarray]) -> Any:
        design = self.network.design
        if self.name == MIEWID:  # Its makers resize bilinearly, with Pillow.
            how = (design["side"], design["side"]), Image.Resampling.BILINEAR
            pictures = [np.asarray(Image.fromarray(one).resize(*how)) for one in pictures]
        return as_batch(pictures, design["side"], design["statistics"]).to(self.place)

    def maps(self, picture: np.ndarray) -> np.ndarray:
        """(channels, height, width): the last layer that keeps places apart."""
        import torch

        batch, body = self._batch([picture]), self.network.backbone
        if not hasattr(body, "forward_intermediates"):
            raise InputError(f"timm does not give the layers of {self.name}. Try another backbone.")
        with torch.inference_mode():
            layers = body.forward_intermediates(batch, 1, intermediates_only=True)
        return layers[-1][0].float().cpu().numpy()


def framing_of(model: TunedModel) -> dict[str, Any]:
    flags = {name: bool(model.entry("network", dict).get(name)) for name in ("close_up", "level")}
    return flags | {"part": model.tensors.get(PART)}


class TunedBackbone(Backbone):
    """It holds all its weights, so its base need not be on disk."""

    def __init__(self, model: TunedModel, device: str) -> None:
        name = f"tuned:{model.entry('base', str)}"
        super().__init__(name, model.folder / WEIGHTS, device)
        self._model = model
        self.framing = framing_of(model)

    @property
    def knows_individuals(self) -> bool:
        return self._model.entry("knows_individuals", bool)

    def _build(self) -> Any:
        from wildmatch.models.timm_networks import Embedder

        return self._model.load_into(Embedder(self._model.entry("network", dict)))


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
