"""Global models, which give one embedding per photo. Each is built on first use."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wildmatch.data.files import content_hash
from wildmatch.errors import InputError
from wildmatch.models.devices import has_gpu, torch_device
from wildmatch.models.lazy import BuiltOnUse
from wildmatch.models.registry import MODELS, TIMM_FILES
from wildmatch.models.tuned import BACKBONE, CARD, WEIGHTS, TunedModel, read_model
from wildmatch.models.weights import CONFIG, Source, loading
from wildmatch.parallel import map_in_threads

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIEWID = "miewid"


def as_batch(pictures: Sequence[np.ndarray], side: int, statistics: Any = IMAGENET) -> Any:
    """Squeezed to squares and standardised, as a (n, 3, side, side) tensor."""
    import torch

    squares = [cv2.resize(p, (side, side), interpolation=cv2.INTER_AREA) for p in pictures]
    mean, deviation = 255 * np.array(statistics, np.float32)
    return torch.from_numpy((np.stack(squares) - mean) / deviation).permute(0, 3, 1, 2)


class Backbone(BuiltOnUse):
    _built_parts = "_network", "_batches"
    _network: Any
    _batches: Any
    wants_close_ups = False

    def __init__(self, name: str, weights: Path, device: str, threads: int) -> None:
        super().__init__()
        self.name, self.weights, self.sha256 = name, weights, content_hash(weights)
        self._device, self.threads = device, threads

    @property
    def on_gpu(self) -> bool:
        return has_gpu(self._device)

    @property
    def knows_individuals(self) -> bool:
        """Whether it was trained to tell them apart."""
        return self.name.startswith((MIEWID, "megadescriptor"))

    @property
    def network(self) -> Any:
        if self._network is None:
            from wildmatch.models.batching import Batches

            self.device = torch_device(self._device, self.threads)
            self._batches = Batches(self.device)
            with loading(self.weights, self.name):
                self._network = self._build().eval().to(self.device)
        return self._network

    def _in_batches(self, run: Callable[..., Any], pictures: Sequence[np.ndarray]) -> list[Any]:
        """`run` takes the network and some pictures, and gives a result for each."""
        import torch

        from wildmatch.models.batching import half_precision

        network = self.network

        def inferred(batch: Sequence[np.ndarray]) -> Any:
            with torch.inference_mode(), half_precision(self.device):
                return run(network, batch)

        def alone(picture: np.ndarray) -> Any:
            torch.set_num_threads(1)
            return inferred([picture])[0]

        if self.device.type == "cpu":  # Faster than sharing each layer, and the same on any count.
            return map_in_threads(alone, pictures, self.threads)
        return self._batches.map(inferred, pictures)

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
        return as_batch(pictures, design["side"], design["statistics"]).to(self.device)

    def maps(self, picture: np.ndarray) -> np.ndarray:
        """(channels, height, width): the last layer that keeps places apart."""
        import torch

        batch, body = self._batch([picture]), self.network.backbone
        if not hasattr(body, "forward_intermediates"):
            raise InputError(f"timm does not give the layers of {self.name}. Try another backbone.")
        with torch.inference_mode():
            layers = body.forward_intermediates(batch, 1, intermediates_only=True)
        return layers[-1][0].float().cpu().numpy()


class TunedBackbone(Backbone):
    """It holds all its weights, so its base need not be on disk."""

    def __init__(self, model: TunedModel, device: str, threads: int) -> None:
        name = f"tuned:{model.entry('base', str)}"
        super().__init__(name, model.folder / WEIGHTS, device, threads)
        self._model = model
        self.wants_close_ups = bool(model.entry("network", dict).get("close_up"))

    @property
    def knows_individuals(self) -> bool:
        return self._model.entry("knows_individuals", bool)

    def _build(self) -> Any:
        from wildmatch.models.timm_networks import Embedder

        return self._model.load_into(Embedder(self._model.entry("network", dict)))


def open_backbone(name: str, device: str, threads: int) -> Backbone:
    """By its name, as `timm:NAME`, or from a folder."""
    from wildmatch.models.dinov2 import Dinov2

    if name.startswith("timm:"):
        return Backbone(name, timm_source(name).find(), device, threads)
    if name in MODELS and MODELS[name].role.startswith("backbone"):
        kind = Dinov2 if name.startswith("dinov2") else Backbone
        return kind(name, MODELS[name].sources[0].find(), device, threads)

    if Path(name, CARD).is_file() and (model := read_model(Path(name))).card["type"] == BACKBONE:
        return TunedBackbone(model, device, threads)
    weights = Source(name, TIMM_FILES, beside=CONFIG).in_folder(Path(name))
    if not weights:
        named = [key for key, model in MODELS.items() if model.role.startswith("backbone")]
        raise InputError(
            f"There is no backbone {name!r}. Use auto, vlad, {', '.join(named)}, timm:NAME, a .npy "
            "of embeddings, or a folder with config.json and model.safetensors."
        )
    with loading(weights.with_name("config.json"), "a backbone's settings"):
        model_type = json.loads(weights.with_name("config.json").read_bytes()).get("model_type")
    if model_type == "miewid":
        return Backbone(MIEWID, weights, device, threads)
    return (Dinov2 if model_type == "dinov2" else Backbone)(name, weights, device, threads)


def timm_source(name: str) -> Source:
    name = name.removeprefix("timm:").removeprefix("hf-hub:")
    if "/" not in name:
        import timm

        with suppress(RuntimeError):
            known = timm.get_pretrained_cfg(name, allow_unregistered=False)
            name = (known and known.hf_hub_id) or name
        if "/" not in name:
            raise InputError(
                f"timm has no pretrained model {name!r}. Name one as in timm:resnet50.a1_in1k."
            )
    return Source(name, TIMM_FILES, beside=CONFIG)
