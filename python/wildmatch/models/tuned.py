"""Tuned models on disk. Each is a folder with its weights and a JSON card."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.errors import InputError
from wildmatch.storage import content_hash, map_arrays, read_json, write_arrays, write_json
from wildmatch.version import __version__

CARD, WEIGHTS = "model.json", "model.safetensors"
DESCRIPTOR, MATCHER, BACKBONE = TYPES = "descriptor", "matcher", "backbone"
_KIND, _FORMAT = "tuned model", 1
CHOICE, CHOICE_FORMAT = "finetune.json", ("tuned models", 1)
PART = "part"  # Among a backbone's tensors: the part of the body that it is shown.
_TRAINED_ON = "trained_on"


@dataclass(frozen=True, eq=False)
class TunedModel:
    folder: Path
    card: dict[str, Any]
    tensors: dict[str, np.ndarray]
    trained_on: np.ndarray  # The `content` of each photo.

    @property
    def sha256(self) -> str:
        return self.card["sha256"]

    def _cache_key(self) -> Any:
        return self.sha256, self.card.get("weights"), self.card.get("network")

    def __reduce__(self) -> tuple[Any, ...]:
        return read_model, (self.folder.absolute(),)  # A worker reads it for itself.

    def entry(self, name: str, kind: type) -> Any:
        if not isinstance(self.card.get(name), kind):
            raise self.damaged()
        return self.card[name]

    def damaged(self) -> InputError:
        return InputError(
            f"{self.folder} is damaged: {CARD} does not describe its {WEIGHTS}. "
            "Restore it from a copy, or train it again."
        )

    def load_into(self, network: Any) -> Any:
        import torch

        tensors = {name: torch.tensor(t) for name, t in self.tensors.items() if name != PART}
        try:
            network.load_state_dict(tensors)
        except RuntimeError:
            raise InputError(f"{self.folder} holds another network. Train it again.") from None
        return network


def write_model(
    folder: Path,
    type: str,
    tensors: Mapping[str, np.ndarray],
    trained_on: np.ndarray,
    card: Mapping[str, Any],
) -> dict[str, Any]:
    """The card is written last, so a folder that has one is whole. Returns the card."""
    (folder / CARD).unlink(missing_ok=True)
    write_arrays(folder / WEIGHTS, {**tensors, _TRAINED_ON: trained_on}, _KIND, _FORMAT)
    header = {
        "kind": _KIND,
        "format": _FORMAT,
        "type": type,
        "sha256": content_hash(folder / WEIGHTS),
        "version": __version__,
    }
    write_json(folder / CARD, {**header, **card})
    return {**header, **card}


def read_model(folder: Path) -> TunedModel:
    if not (folder / CARD).is_file():
        raise InputError(
            f"{folder} is not a tuned model: it has no {CARD}. Name the folder that "
            "`wildmatch finetune` wrote, or run that again to finish it."
        )
    card = read_json(folder / CARD, _KIND, _FORMAT)
    # Copied, since Windows can neither replace nor remove a file that is mapped.
    tensors = {
        name: one.copy() for name, one in map_arrays(folder / WEIGHTS, _KIND, _FORMAT).items()
    }
    model = TunedModel(folder, card, tensors, tensors.pop(_TRAINED_ON, np.zeros(0, np.int64)))
    if card.get("type") not in TYPES or content_hash(folder / WEIGHTS) != card.get("sha256"):
        raise model.damaged()
    return model


def model_folders(folder: Path) -> list[Path]:
    """The folder itself, or the models in it that `wildmatch finetune` kept."""
    if not (folder / CHOICE).is_file():
        return [folder]
    choice = read_json(folder / CHOICE, *CHOICE_FORMAT)
    if not (choice.get("finished") and isinstance(kept := choice.get("kept"), list)):
        raise InputError(f"{folder} is unfinished. Run `wildmatch finetune` again to finish it.")
    return [folder / kind for kind in TYPES if kind in kept]


def read_models(folders: Iterable[Path]) -> dict[str, TunedModel]:
    """By their type."""
    models: dict[str, TunedModel] = {}
    for model in map(read_model, folders):
        if (first := models.setdefault(model.card["type"], model)) is not model:
            raise InputError(
                f"{first.folder} and {model.folder} are both a tuned {model.card['type']}. "
                "Give --tuned once for each kind of model."
            )
    return models
