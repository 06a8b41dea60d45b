"""Writing the folder of a model whose training has ended."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wildmatch.io.plots import plot_losses
from wildmatch.models.tuned import write_model
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.gallery import TrainingGallery


def save_model(
    checkpoint: Checkpoint,
    type: str,
    tensors: Mapping[str, np.ndarray],
    card: dict[str, Any],
    gallery: TrainingGallery,
    held: np.ndarray,
    improved: bool,
    losses: Sequence[float],
) -> dict[str, Any]:
    """Returns the whole card. A model that did not improve counts as trained on no photo."""
    steps = np.ravel(card["settings"]["steps"]).tolist()
    plot_losses(losses, steps, checkpoint.folder / "loss.png")
    data = {
        "source": Path(gallery.whole.source).name,
        "sha256": gallery.digest(),
        "photos": len(gallery),
        "individuals": len(set(gallery.individuals)),
        "held_out_photos": int(held.sum()),
    }
    resolved, settings = gallery.setup.resolved(), gallery.setup.options.recorded("seed", "enhance")
    settings |= {name: resolved[name] for name in ("backbone", "foreground", "threads")}
    card = card | {
        "data": data | card.get("data", {}),
        "settings": settings | card["settings"],
    }
    trained_on = gallery.seen_with(~held & improved)
    card = write_model(checkpoint.folder, type, tensors, trained_on, card)
    checkpoint.discard()
    return card
