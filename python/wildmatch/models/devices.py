"""Where torch runs. Importing this module imports torch."""

import torch

from wildmatch.errors import InputError


def torch_device(name: str, threads: int) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but torch finds no GPU. Use --device cpu.")
    torch.set_num_threads(threads)
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
