import hashlib
import json
import os
import shutil
import socket
import sys
import threading
import time
from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from zipfile import ZipFile

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.hf_api import api

from wildmatch.models import weights
from wildmatch.models.registry import DISK_SHA256, MODELS
from wildmatch.models.weights import (
    Download,
    Source,
    WeightsUnavailable,
    Wheel,
    loading,
    read_tensors,
)
from wildmatch.storage import content_hash

NET = Source("maker/net", ("net.safetensors", "net.pth"), revision="a" * 40)


@pytest.fixture
def use_hub(tmp_path, empty_cache, monkeypatch):
    """Gives a function that makes a port of this machine the hub, with nothing cached."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("WILDMATCH_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.close_session()

    def use(port):
        url = f"http://127.0.0.1:{port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(api, "endpoint", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    yield use
    huggingface_hub.close_session()


@pytest.fixture
def offline(use_hub):
    """A socket that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_hub(closed.getsockname()[1])
        yield closed


class Handler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", NET.revision)
        self.send_header("ETag", sha256(b"whole").hexdigest())
        super().end_headers()


@pytest.fixture
def server(tmp_path, use_hub):
    """It serves its `folder`, and is the hub."""
    (folder := tmp_path / "served").mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        use_hub(server.server_port)
        yield server
        server.shutdown()


def publish(server, content):
    """The hub lists NET's second file with the hash of b"whole", and sends `content`."""
    lfs = {"sha256": sha256(b"whole").hexdigest(), "size": 5, "pointerSize": 1}
    listing = {"id": "maker/net", "siblings": [{"rfilename": "net.pth", "lfs": lfs}]}
    for name, body in {
        f"api/models/maker/net/revision/{NET.revision}": json.dumps(listing).encode(),
        f"maker/net/resolve/{NET.revision}/net.pth": content,
    }.items():
        (server.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (server.folder / name).write_bytes(body)


def test_the_local_folder_comes_first_and_a_failed_download_names_it(tmp_path, offline):
    with pytest.raises(WeightsUnavailable, match="WILDMATCH_WEIGHTS/net/"):
        Source("maker/net").find()
    (tmp_path / "net").mkdir()
    (tmp_path / "net/model.safetensors").touch()
    assert Source("maker/net").find() == tmp_path / "net/model.safetensors"


@pytest.mark.parametrize("vetted", [None, DISK_SHA256])
@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickle_cannot_run_code(tmp_path, is_zip, vetted):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "net.pth"
    torch.save({"weight": Payload()}, path, _use_new_zipfile_serialization=is_zip)
    with pytest.raises(WeightsUnavailable, match=r"net\.pth does not hold"), loading(path, "a net"):
        read_tensors(path, vetted)
    assert not (tmp_path / "ran").exists()


def test_a_vetted_file_of_the_old_format_is_read_by_any_torch(tmp_path):
    path = tmp_path / "net.pth"
    torch.save({"weight": torch.ones(2)}, path, _use_new_zipfile_serialization=False)
    vetted = hashlib.sha256(path.read_bytes()).hexdigest()
    assert read_tensors(path, vetted)["weight"].tolist() == [1, 1]


def test_the_models_command(run, tmp_path, offline):
    assert "CC BY-NC" in run("models").out
    assert "kornia/aliked" in run("models", "--fetch", "aliked", status=2).err
    for name in ("aliked-n16.pth", "aliked_lightglue.pth"):
        (tmp_path / name).touch()
    assert " yes " in run("models", "--fetch", "aliked").out
    assert "miewid" in run("models", "nonesuch", status=2).err


def test_fetching_the_defaults_covers_frames(run, monkeypatch):
    fetched = []
    for kind in (Source, Download):
        monkeypatch.setattr(kind, "find", lambda source: fetched.append(source))
    assert "detr for hand-held photos" in run("models", "--fetch").out
    assert MODELS["megadetector"].sources[0] in fetched


def test_a_named_preset_stops_without_its_weights(run, drawn, offline):
    for preset in ("accurate", "wildmatch", "wildfusion"):
        assert "kornia/aliked" in run("match", drawn, "--preset", preset, status=2).err


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_hub_that_does_not_answer_is_soon_given_up(offline, monkeypatch, is_silent):
    monkeypatch.setattr(weights, "_SECONDS_FOR_AN_ANSWER", 0.2)
    if is_silent:
        offline.listen()
    started = time.monotonic()
    with pytest.raises(WeightsUnavailable, match="Go online"):
        NET.find()
    assert time.monotonic() - started < 15  # The library's retries take 23 s.


def test_the_pinned_revision_is_fetched_and_then_found_without_the_hub(server):
    publish(server, b"whole")
    assert (fetched := NET.find()).read_bytes() == b"whole"
    shutil.rmtree(server.folder)
    assert NET.on_disk() == NET.find() == fetched
    assert replace(NET, revision="b" * 40).on_disk() is None


def test_a_file_without_the_hash_that_the_hub_lists_is_not_kept(server):
    publish(server, b"wrong")
    with pytest.raises(WeightsUnavailable, match="published hash"):
        NET.find()
    assert NET.on_disk() is None
    publish(server, b"whole")
    assert NET.find().read_bytes() == b"whole"


@pytest.mark.parametrize("published", [b"whole", b"other"])
def test_a_copy_on_the_hub_is_compared_with_the_makers_file(server, caplog, published):
    publish(server, b"whole")
    replace(NET, sha256=sha256(published).hexdigest()).find()
    assert ("not the file" in caplog.text) == (published == b"other")


def test_a_download_that_was_cut_off_is_not_kept_as_whole(server):
    download = Download(f"{server.url}/net.pt", f"sha256:{sha256(b'whole').hexdigest()}")
    (server.folder / "net.pt").write_bytes(b"who")
    with pytest.raises(WeightsUnavailable, match="hash"):
        download.find()
    assert download.on_disk() is None
    (server.folder / "net.pt").write_bytes(b"whole")
    download.find().write_bytes(b"wh")
    assert download.find().read_bytes() == b"whole"


def test_a_wheel_is_imported_only_if_it_is_the_published_one(server, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    name = "spotted-1.0-py3-none-any.whl"
    for folder, spots in ((server.folder, 7), (tmp_path, 8)):
        with ZipFile(folder / name, "w") as archive:
            archive.writestr("spotted.py", f"SPOTS = {spots}")
    wheel = Wheel(f"{server.url}/{name}", f"sha256:{content_hash(server.folder / name)}")
    with pytest.raises(WeightsUnavailable, match="not the file"):
        wheel.make_importable()
    (tmp_path / name).unlink()
    wheel.make_importable()
    assert import_module("spotted").SPOTS == 7
