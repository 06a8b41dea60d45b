"""Choosing between CUDA, the C++ extension and numba, and among instruction sets."""

import importlib
import os
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from types import ModuleType
from typing import Any

from wildmatch.errors import InputError
from wildmatch.messages import log
from wildmatch.ops import cuda

NAMES = ("auto", "cpu", "cuda", "numba")
MAX_THREADS = 1024


@dataclass(frozen=True)
class Backend:
    name: str
    instruction_set: str | None
    threads: int


def extension() -> ModuleType:
    return importlib.import_module("wildmatch._core")


def choose_backend(name: str = "auto", threads: int | None = None, array: Any = None) -> Backend:
    """The GPU in question is the one that holds `array`, or else the first."""
    threads = thread_count(threads)
    if name not in NAMES:
        raise InputError(f"There is no back end {name!r}. Use one of: {', '.join(NAMES)}.")
    if name == "cuda" or (name == "auto" and not why_no_gpu()):
        problem = why_no_gpu() or _failed_check(cuda.place_of(array).device)
        if not problem:
            return Backend("cuda", None, threads)
        if name == "cuda":
            raise InputError(f"The CUDA back end cannot be used: {problem}. Use cpu or auto.")
        _warn_once(f"The GPU is not used for the kernels, because {problem}.")
    return host_backend(name, threads)


@cache
def why_no_gpu() -> str | None:
    try:
        if cuda.extension().device_count():
            return None
    except ImportError:
        return "wildmatch was built without it, and needs nvcc when it is installed"
    return "there is no NVIDIA GPU, or its driver is older than this build's CUDA"


@cache
def _failed_check(device: int) -> str | None:
    from wildmatch.ops.cuda_check import disagreement

    host = host_backend("auto", 1)
    return disagreement(device, graph_module(host), host.name)


def graph_module(host: Backend) -> ModuleType:
    is_native = host.name == "cpu"
    return extension() if is_native else importlib.import_module("wildmatch.ops.numba_graph")


def host_backend(name: str, threads: int) -> Backend:
    if name != "numba":
        try:
            return Backend("cpu", _instruction_set(os.environ.get("WILDMATCH_ISA")), threads)
        except ImportError as error:
            problem = f"The C++ extension cannot be loaded ({error})"
            if name == "cpu":
                raise InputError(f"{problem}. Reinstall, or use the back end numba.") from None
            _warn_once(
                f"{problem}, so the slower numba kernels are used. To mend it, install a C++ "
                "compiler, and then wildmatch again."
            )
    return Backend("numba", None, threads)


def thread_count(threads: int | None) -> int:
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads!r}.")
    return int(threads)


def _instruction_set(forced: str | None) -> str:
    core = extension()
    available = core.instruction_sets()
    if forced and forced not in available:
        raise InputError(
            f"WILDMATCH_ISA is {forced!r}, but this processor and build offer "
            f"{', '.join(available)}. Set one of those, or unset it."
        )
    for name in [forced] if forced else available[:-1]:
        try:
            core.check_instruction_set(name)
        except RuntimeError as error:
            if forced:
                raise InputError(f"WILDMATCH_ISA cannot be used: {error}. Unset it.") from None
            _warn_once(f"A slower instruction set is used, because {error}.")
        else:
            return name
    return "portable"


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
