"""Running a network in the batches that a device can bear. Importing this imports torch."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from wildmatch.messages import log

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_ON_A_GPU = 32


def is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def half_precision(device: torch.device) -> Any:
    return torch.autocast(device.type, torch.float16, enabled=is_gpu(device))


class Batches:
    """When memory runs out the size is halved, and stays so."""

    def __init__(self, device: torch.device) -> None:
        self.size = _ON_A_GPU if is_gpu(device) else 1

    def map(
        self, run: Callable[[Sequence[_Item]], Iterable[_Result]], items: Sequence[_Item]
    ) -> list[_Result]:
        results: list[_Result] = []
        while batch := items[len(results) : len(results) + self.size]:
            try:
                results += list(run(batch))
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise MemoryError("The GPU has no room for one photo.") from None
                self.size = len(batch) // 2
                log.info(f"The GPU ran out of memory, so batches now hold {self.size}.")
        return results


@dataclass(eq=False)
class _Request:
    picture: Tensor
    maps: list[Tensor] | None = None


class Pooled:
    """A network for many threads, each with a batch of one picture.

    On a GPU, the pictures of one size that arrive while it is busy run as one batch.
    """

    def __init__(self, network: Callable[[Tensor], Sequence[Tensor]], device: torch.device) -> None:
        self._network, self._device, self._batches = network, device, Batches(device)
        self._waiting: list[_Request] = []
        self._lock = threading.Lock()

    def __call__(self, picture: Tensor) -> Sequence[Tensor]:
        if not is_gpu(self._device):
            return self._network(picture)
        self._waiting.append(own := _Request(picture))
        with self._lock:
            try:
                if own.maps is None:
                    self._serve(own)
            finally:
                self._waiting.remove(own)
        assert own.maps is not None
        return own.maps

    def _serve(self, own: _Request) -> None:
        alike = [r for r in self._waiting[:] if not r.maps and r.picture.shape == own.picture.shape]

        def run(requests: Sequence[_Request]) -> list[list[Tensor]]:
            with half_precision(self._device):
                maps = self._network(torch.cat([request.picture for request in requests]))
            return [[one[n : n + 1].float() for one in maps] for n in range(len(requests))]

        for request, maps in zip(alike, self._batches.map(run, alike), strict=True):
            request.maps = maps
