import json

import pytest
import timm
import torch
from safetensors.torch import save_file


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A tiny untrained backbone. It has dropout, which a resumed run must repeat."""
    folder, config = tmp_path_factory.mktemp("base"), {"model_args": {"drop_rate": 0.2}}
    config |= {"architecture": "test_resnet", "input_size": [3, 48, 48]}
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), folder / "model.safetensors")
    return folder
