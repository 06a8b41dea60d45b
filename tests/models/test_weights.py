import os

import huggingface_hub
import pytest
import torch

from wildmatch.models.weights import Source, WeightsUnavailable, loading, read_tensors


@pytest.fixture
def offline(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))


def test_the_local_folder_comes_first_and_a_failed_download_names_it(tmp_path, offline):
    with pytest.raises(WeightsUnavailable, match="WILDMATCH_WEIGHTS/net/"):
        Source("maker/net").find()
    (tmp_path / "net").mkdir()
    (tmp_path / "net/model.safetensors").touch()
    assert Source("maker/net").find() == tmp_path / "net/model.safetensors"


def test_a_pickle_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weight": Payload()}, path := tmp_path / "net.pth")
    with pytest.raises(WeightsUnavailable, match=r"net\.pth does not hold"), loading(path, "a net"):
        read_tensors(path)
    assert not (tmp_path / "ran").exists()


def test_the_models_command(run, tmp_path, offline):
    assert "CC BY-NC" in run("models").out
    assert "kornia/aliked" in run("models", "--fetch", "aliked", status=2).err
    for name in ("aliked-n16.pth", "aliked_lightglue.pth"):
        (tmp_path / name).touch()
    assert " yes " in run("models", "--fetch", "aliked").out
    assert "miewid" in run("models", "nonesuch", status=2).err


def test_a_named_preset_stops_without_its_weights(run, drawn, offline):
    for preset in ("accurate", "wildmatch", "wildfusion"):
        assert "kornia/aliked" in run("match", drawn, "--preset", preset, status=2).err
