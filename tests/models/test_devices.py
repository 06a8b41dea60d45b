"""Which GPUs are used. torch's answers are made up, so no GPU is needed."""

import pytest
import torch

from wildmatch import InputError
from wildmatch.models import devices
from wildmatch.ops.hardware import warn_once


@pytest.mark.parametrize(
    ("built", "capability", "runs"),
    [
        ("sm_75 sm_86 sm_120", (8, 6), True),
        ("sm_75 sm_86 sm_120", (8, 9), True),
        ("sm_75 sm_86 sm_120", (12, 1), True),
        ("sm_75 sm_86 sm_120", (8, 0), False),
        ("sm_75 sm_86 sm_120", (9, 0), False),
        ("sm_75 sm_120 compute_120", (6, 1), False),
        ("sm_80 sm_90", (12, 0), False),
        ("sm_80 sm_90 compute_90", (12, 0), True),
        ("sm_90a compute_90a", (9, 0), True),
        ("sm_100a compute_100a", (10, 3), False),
        ("sm_100f compute_100f", (10, 3), True),
        ("sm_100f compute_100f", (12, 0), False),
        ("gfx90a gfx1100", (11, 0), True),
        ("", (8, 6), True),
    ],
)
def test_a_gpu_is_used_only_if_torch_was_built_for_it(monkeypatch, caplog, built, capability, runs):
    monkeypatch.setattr(devices, "has_gpu_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GeForce")
    warn_once.cache_clear()
    assert not devices.has_gpu("cpu")
    assert devices.has_gpu("auto") == runs
    assert devices.torch_device("auto", 1).type == ("cuda" if runs else "cpu")
    assert caplog.text.count("cannot run on the GeForce") == (0 if runs else 1)
    if runs:
        assert devices.torch_device("cuda", 1).type == "cuda"
    else:
        with pytest.raises(InputError, match=r"cannot run on the GeForce.*--device cpu"):
            devices.torch_device("cuda", 1)
