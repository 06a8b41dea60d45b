import os
import threading
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants

from wildmatch.models.weights import Download, Source, WeightsUnavailable, loading, read_tensors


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


def snapshot(revision):
    file = Path(constants.HF_HUB_CACHE, "models--maker--net/snapshots", revision, "net.pth")
    file.parent.mkdir(parents=True)
    file.write_text(revision)
    return file


@pytest.fixture
def hub(tmp_path, monkeypatch):
    def download(_, file, revision):
        return snapshot(revision)

    monkeypatch.delenv("WILDMATCH_WEIGHTS", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)


def test_the_pinned_revision_is_fetched_and_then_found(hub, caplog):
    source = Source("maker/net", ("net.pth",), revision="a" * 40)
    assert source.find().read_text() == "a" * 40
    assert source.on_disk() == source.find()
    assert "may differ" not in caplog.text


def test_another_revision_in_the_cache_is_not_used(hub):
    earlier = snapshot("b" * 40)
    (earlier.parents[2] / "refs").mkdir()
    (earlier.parents[2] / "refs/main").write_text("b" * 40)
    assert Source("maker/net", ("net.pth",), revision="a" * 40).find().parent.name == "a" * 40


def test_a_download_that_was_cut_off_is_not_kept_as_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("WILDMATCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/net.pt"
        download = Download(url, f"sha256:{sha256(b'whole').hexdigest()}")
        (tmp_path / "net.pt").write_bytes(b"who")
        with pytest.raises(WeightsUnavailable, match="hash"):
            download.find()
        assert download.on_disk() is None
        (tmp_path / "net.pt").write_bytes(b"whole")
        download.find().write_bytes(b"wh")
        assert download.find().read_bytes() == b"whole"
        server.shutdown()


@pytest.mark.parametrize("published", [b"main", b"other"])
def test_an_unpinned_download_is_compared_with_the_makers_file(hub, caplog, published):
    Source("maker/net", ("net.pth",), sha256=sha256(published).hexdigest()).find()
    assert ("not the file" in caplog.text) == (published == b"other")
