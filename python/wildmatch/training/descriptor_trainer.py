"""One step of training the descriptor, and the state that a checkpoint must hold."""

from functools import partial

import numpy as np
import torch

from wildmatch.models.coat_net import DIMENSIONS, CoatNet
from wildmatch.models.devices import has_bfloat16
from wildmatch.training.checkpoints import Checkpoint
from wildmatch.training.descriptor_batches import Batch
from wildmatch.training.losses import coat_loss
from wildmatch.training.shards import Shards
from wildmatch.training.state_dicts import (
    arrays_of,
    optimiser_state,
    restore_network,
    restore_optimiser,
)

_FILTER_RATE = 0.03
_OTHER_RATE = 6e-3
_MOMENTUM = 0.9
_DECAY = 0.02
_WARM_UP = 0.01


class DescriptorTrainer:
    """Muon (Jordan et al. 2024) on the hidden filters, and Adam on the rest.

    torch's own Muon takes matrices only, and works in bfloat16 even where that is emulated.
    """

    def __init__(self, device: torch.device, seed: int, threads: int = 1) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.net = CoatNet()
        with torch.no_grad():
            # Until pairs of encounters teach it otherwise, every place counts the same.
            self.net.head.weight[DIMENSIONS] = 0
        self.net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device = device
        self.bfloat16 = has_bfloat16(device)
        self._shards = Shards(self.net, threads, self.bfloat16)
        self._filters = [p for p in self.net.parameters() if p.ndim == 4][1:-1]
        self._velocities = [torch.zeros_like(weight) for weight in self._filters]
        others = [p for p in self.net.parameters() if all(p is not f for f in self._filters)]
        self._adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)

    def step(self, batch: Batch, progress: float) -> float:
        """`progress` runs from 0 to 1 over the whole training. Returns the loss."""
        crops = torch.from_numpy(batch.crops).flatten(0, 1).to(self._device)
        loss = self._shards.gradients(crops, partial(coat_loss, batch=batch))

        rate = min(0.1 + progress / _WARM_UP, 1 - progress)
        self._adam.param_groups[0]["lr"] = _OTHER_RATE * rate
        self._adam.step()
        with torch.no_grad():
            for weight, velocity in zip(self._filters, self._velocities, strict=True):
                assert weight.grad is not None
                velocity.mul_(_MOMENTUM).add_(weight.grad)
                direction = _orthogonalised((weight.grad + _MOMENTUM * velocity).flatten(1))
                weight.mul_(1 - _FILTER_RATE * rate * _DECAY)
                weight.sub_(direction.view(weight.shape), alpha=_FILTER_RATE * rate)
        return loss

    def state(self) -> dict[str, dict[str, np.ndarray]]:
        return {
            "net": arrays_of(self.net),
            "velocity": {str(index): v.cpu().numpy() for index, v in enumerate(self._velocities)},
            "adam": optimiser_state(self._adam),
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        restore_network(self.net, checkpoint.under("net"))
        for index, velocity in checkpoint.under("velocity").items():
            self._velocities[int(index)].copy_(torch.tensor(velocity))
        restore_optimiser(self._adam, checkpoint.under("adam"))


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Newton-Schulz steps that bring every singular value of a wide matrix near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
