import huggingface_hub
import pytest

from wildmatch.models.weights import WeightsUnavailable, find_model


def test_the_local_folder_comes_first_and_a_failed_download_names_it(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))
    with pytest.raises(WeightsUnavailable, match="WILDMATCH_WEIGHTS/net/"):
        find_model("maker/net", ["model.safetensors"])
    (tmp_path / "net").mkdir()
    (tmp_path / "net/model.safetensors").touch()
    assert find_model("maker/net", ["model.safetensors"]) == tmp_path / "net"
