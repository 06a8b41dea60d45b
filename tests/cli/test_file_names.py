"""Names and links that a file system allows, and that text files and `pathlib` trip over."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS_FLAGS
from wildmatch.io.photos import locate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs names of any bytes")
NAMES = ["caf\udce9.jpg", "a\nb.jpg", "c\rd.jpg", "\ne.jpg", " f.jpg"]


def test_a_run_of_such_photos_reopens(run, drawn):
    home = Path(os.fsdecode(b"\xe9t\xe9"))
    known, new = home / "known", home / "new"
    new.mkdir(parents=True)
    for number, name in enumerate(NAMES, 1):
        photos = shutil.copytree(drawn / f"cat-0{number}", known / name.removesuffix(".jpg"))
        (photos / "5.jpg").rename(new / name)
    for loop in (new / "loop.jpg", photos / "loop.jpg", known / "loop"):
        loop.symlink_to(loop.name)
    (known / "above").symlink_to(".")
    run("identify", known, "--query", new, "--out", "r", "--preset", "fast", *NO_WEIGHTS_FLAGS)
    result = wildmatch.evaluate("r")
    assert {file.name for file in locate(result.queries)} == {*NAMES, "loop.jpg"}
    assert list(result.matches.skipped["path"].str[-8:]) == ["loop.jpg"] * 2
    run("enrol", "r", "--out", "gallery.csv")
    enrolled = {file.name for file in locate(wildmatch.load("gallery.csv"))}
    assert enrolled >= set(NAMES)


@pytest.mark.parametrize(
    "command",
    ["match loop", "match . --out loop", "match . --out loop/r", "report loop", "evaluate loop"],
)
def test_a_loop_as_an_argument(run, command):
    Path("loop").symlink_to("loop")
    assert "loop" in run(*command.split(), status=2).err
