"""Where torch runs, and building a network there on first use."""

import re
import threading
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from wildmatch import distributed
from wildmatch.errors import InputError
from wildmatch.ops.backends import Backend
from wildmatch.ops.hardware import has_gpu_driver, warn_once

if TYPE_CHECKING:
    import torch


def has_gpu(name: str) -> bool:
    """Whether `--device` means a GPU. Without NVIDIA's driver, torch need not be imported."""
    return name != "cpu" and has_gpu_driver() and _torch_can_use_gpu(name)


def _torch_can_use_gpu(name: str) -> bool:
    """If it cannot, `--device cuda` is refused."""
    import torch

    if not torch.cuda.is_available():
        if name == "cuda":
            raise InputError(
                "--device cuda was asked for, but torch finds no GPU. Use --device cpu."
            )
        return False
    built, (major, minor) = torch.cuda.get_arch_list(), torch.cuda.get_device_capability()
    if not built or any(_runs_on(architecture, major, minor) for architecture in built):
        return True
    problem = (
        f"torch {torch.__version__} was built for {', '.join(built)}, and cannot run on the "
        f"{torch.cuda.get_device_name()} (sm_{major}{minor}). Install a torch that can, from "
        "pytorch.org, or use --device cpu."
    )
    if name == "cuda":
        raise InputError(problem)
    warn_once(f"{problem} For now the networks run on the processor.")
    return False


def _runs_on(architecture: str, major: int, minor: int) -> bool:
    """Whether code for `architecture`, such as sm_86, runs on a GPU of this compute capability."""
    if not (parts := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", architecture)):
        return True  # AMD's have other names, and other rules.
    built, suffix = (int(parts[2]), int(parts[3])), parts[4]
    if suffix == "a":  # It uses features that only this very model has.
        return built == (major, minor)
    # The driver compiles plain PTX for any later GPU. Other code stays within its major version.
    is_plain_ptx = parts[1] == "compute" and not suffix
    return built <= (major, minor) and (is_plain_ptx or built[0] == major)


def precision(name: str) -> str:
    """What networks may compute in, where they will run: on a worker, if there are workers."""
    return dict(distributed.map(_precision_here, 1, lambda _: name, Backend("", None, 1), False))[0]


def _precision_here(name: str, _: Backend) -> str:
    if has_gpu(name):
        return "float16"
    return "bfloat16" if _processor_has_bfloat16() else "float32"


@cache
def _processor_has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features  # torch would take seconds to say.

    return bool(get_host_cpu_features().get("avx512bf16"))


def torch_device(name: str, threads: int) -> "torch.device":
    import torch

    torch.set_num_threads(threads)
    # cuDNN's attention compiles a kernel for each new shape, and nearly every pair has its own.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device("cuda" if name != "cpu" and _torch_can_use_gpu(name) else "cpu")


def has_bfloat16(device: "torch.device") -> bool:
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _processor_has_bfloat16()


class BuiltOnUse:
    """A model that travels to a worker without its networks, and builds them again there."""

    _built_parts: ClassVar[tuple[str, ...]]

    def __init__(self) -> None:
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_lock", *self._built_parts)}

    def _cache_key(self) -> Any:
        """Its `precision` tells what the device does to the results."""
        state = {name: value for name, value in self.__getstate__().items() if name != "device"}
        return type(self).__name__, state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, **dict.fromkeys(self._built_parts))
        self._lock = threading.RLock()
