"""What differs between Linux, macOS and Windows. scripts/try-windows runs these under Wine too."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS_FLAGS
from wildmatch import shell, storage
from wildmatch.io.photos import locate


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such limit")
def test_more_files_are_mapped_than_macos_lets_a_process_open(tmp_path):
    def mapped():
        return sum(one.path.startswith(str(tmp_path)) for one in psutil.Process().memory_maps())

    files = [tmp_path / str(number) for number in range(300)]
    for number, file in enumerate(files):
        storage.write_arrays(file, {"number": np.array([number])}, "test", 1)
    before = psutil.Process().num_fds()
    views = [storage.map_arrays(file, "test", 1)["number"][:1] for file in files]
    assert psutil.Process().num_fds() <= before
    assert np.concatenate(views).tolist() == list(range(300))
    assert not views[0].flags.writeable
    if sys.platform == "linux":
        assert mapped() == 300
        del views[1:]
        assert mapped() == 1


def test_photos_on_another_drive(run, drawn, tmp_path):
    if (checkout := Path(__file__).parents[1]).drive == tmp_path.drive:
        pytest.skip("needs the checkout and the temporary folder on different Windows drives")
    flags = "--preset", "fast", *NO_WEIGHTS_FLAGS
    with TemporaryDirectory(dir=checkout) as card:
        known = shutil.copytree(drawn, Path(card, "K"), ignore=lambda *_: ["5.jpg", "metadata.csv"])
        Path("new").mkdir()
        shutil.copy(drawn / "cat-03/5.jpg", "new")
        run("identify", known, "--query", "new", "--out", "run", *flags)
        run("enrol", "run", "--out", "gallery.csv")
        for folder in (known, "new"):
            run("add", "study", folder, *flags)
        for data in ("gallery.csv", "study"):
            files = locate(wildmatch.load(data))
            assert len(files) >= 32 and all(file and file.is_file() for file in files)


def test_a_pipe_gets_every_letter_of_a_name(tmp_path):
    name = "Kočka 猫"
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONIOENCODING"}
    environment["WILDMATCH_CACHE"] = str(tmp_path / name)
    for stream, arguments in (("stdout", ["cache"]), ("stderr", ["history", name])):
        command = [sys.executable, "-m", "wildmatch", *arguments]
        finished = subprocess.run(command, capture_output=True, env=environment, cwd=tmp_path)
        assert name in getattr(finished, stream).decode()


@pytest.mark.parametrize(
    ("argument", "typed"),
    [
        (r"C:\lynx\Kočka-2", r"C:\lynx\Kočka-2"),
        (r"D:\Jo's cats & dogs", '"D:\\Jo\'s cats & dogs"'),
        ("a,b", '"a,b"'),
        ("Jo's $(cats)", "'Jo''s $(cats)'"),
    ],
)
def test_a_suggested_command_can_be_pasted_on_windows(monkeypatch, argument, typed):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell.quoted(argument) == typed


def test_a_file_that_a_virus_scanner_holds_is_waited_for(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError] * 2

    def held(self, target):
        if refusals:
            raise refusals.pop()
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(sys, "platform", "win32")
    storage.write_bytes(tmp_path / "a.csv", b"new")
    assert [file.name for file in tmp_path.iterdir()] == ["a.csv"]


def test_an_extra_comes_from_where_wildmatch_came_from(tmp_path, monkeypatch):
    (installed := tmp_path / "wildmatch-1.dist-info").mkdir()
    origin = {"url": "https://example.org/w", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (installed / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    source = " @ git+https://example.org/w@abc"
    assert shlex.split(shell.command_for_extra("heic"))[-1] == f"wildmatch[heic]{source}"

    (tmp_path / "uv-receipt.toml").write_text(
        '[tool]\nrequirements = [{name = "wildmatch", extras = ["video"]}]\n'
    )
    *command, wanted = shlex.split(shell.command_for_extra("heic"))
    assert command == ["uv", "tool", "install", "--torch-backend", "auto"]
    assert wanted == f"wildmatch[heic,video]{source}"
