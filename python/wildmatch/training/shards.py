"""Sharing a training batch among threads, each of which runs torch on one core.

torch's own threads meet after every operation, and spin while they wait. Beside another busy
program that makes training many times slower. These meet twice a step, and sleep.
"""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from wildmatch.parallel import map_in_threads

_MOST = 8  # Batch norms need a few pictures to a shard.


class Shards:
    """Each has batch statistics of its own. The network keeps those of the first."""

    def __init__(self, network: nn.Module, threads: int, bfloat16: bool) -> None:
        self._weights, self._bfloat16 = list(network.parameters()), bfloat16
        count = min(threads, _MOST) if self._weights[0].is_cpu else 1
        twins = (
            copy.deepcopy(network, {id(w): w for w in self._weights}) for _ in range(count - 1)
        )
        self._networks = [network, *twins]

    def gradients(self, batch: Tensor, loss_of: Callable[..., Tensor]) -> float:
        """Set each weight's `grad`, and return the loss. The network gives several tensors."""
        torch.set_num_threads(1)
        count = len(self._networks)
        shards = map_in_threads(self._forward, enumerate(batch.tensor_split(count)), count)
        whole = [torch.cat(parts).detach().requires_grad_() for parts in zip(*shards, strict=True)]
        loss = loss_of(*whole)
        slopes = torch.autograd.grad(loss, whole, materialize_grads=True)
        shares = zip(shards, *(one.tensor_split(count) for one in slopes), strict=True)
        found = map_in_threads(
            lambda one: torch.autograd.grad(one[0], self._weights, one[1:]), shares, count
        )
        for weight, first, *others in zip(self._weights, *found, strict=True):
            weight.grad = torch.empty_like(weight).copy_(sum(others, first))
        return loss.item()

    def _forward(self, shard: tuple[int, Tensor]) -> Sequence[Tensor]:
        number, batch = shard
        # The threads would share autocast's cache, and the result would depend on their timing.
        with torch.autocast(batch.device.type, torch.bfloat16, self._bfloat16, cache_enabled=False):
            return [one.float() for one in self._networks[number](batch)]
