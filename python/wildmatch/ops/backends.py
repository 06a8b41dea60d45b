"""Choosing between CUDA, the C++ extension and numba."""

from functools import cache
from typing import Any

from wildmatch.ops import cuda, cuda_check
from wildmatch.ops.hardware import Backend, host_backend, offered_backend, unusable_gpu, warn_once


def choose_backend(name: str = "auto", threads: int | None = None, array: Any = None) -> Backend:
    """The GPU in question is the one that holds `array`, or else the first."""
    offered = offered_backend(name, threads)
    if offered.name != "cuda" or not (problem := _failed_check(cuda.place_of(array).device)):
        return offered
    if name == "cuda":
        raise unusable_gpu(problem)
    warn_once(f"The GPU is not used for the kernels, because {problem}.")
    return host_backend(name, offered.threads)


@cache
def _failed_check(device: int) -> str | None:
    return cuda_check.disagreement(device)
