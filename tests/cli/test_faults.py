"""Whatever goes wrong, the next run gives the clean answer, and the input is as it was."""

import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest

import wildmatch
from tests.helpers import NO_WEIGHTS, NO_WEIGHTS_FLAGS, contents_of, read_csv
from wildmatch import storage
from wildmatch.io import tables


def start(*arguments, limit=None):
    resource = limit and pytest.importorskip("resource", reason="Windows sets no such limits")
    command = [sys.executable, "-m", "wildmatch", *map(str, arguments)]
    limited = limit and (lambda: resource.setrlimit(getattr(resource, limit[0]), (limit[1],) * 2))
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        command, stdout=-3, stderr=-1, text=True, preexec_fn=limited, env=one_thread
    )


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("command", "answer"),
    [("match", "matches.csv"), ("identify", "identities.csv"), ("check", "check.csv")],
)
def test_stopping_between_any_two_files(run, drawn, monkeypatch, command, answer):
    """benchmarks/test_faults.py kills real processes, at random moments."""
    flags = drawn, "--preset", "fast", *NO_WEIGHTS_FLAGS
    run(command, *flags, "--out", "clean")
    replace, before = Path.replace, contents_of(drawn)
    for fatal in (answer, "run.json", "report.html"):

        def dying(self, target, fatal=fatal):
            if Path(target).name == fatal:
                raise Killed
            return replace(self, target)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Path, "replace", dying)
            run(command, *flags, "--out", "r")
        if fatal != "report.html":
            assert "run.json" in run("report", "r", status=2).err
    run(command, *flags, "--out", "r")
    assert "holds a run" in run(command, *flags, "--out", "r", status=2).err
    assert Path("r", answer).read_bytes() == Path("clean", answer).read_bytes()
    assert contents_of("r").keys() == contents_of("clean").keys()
    assert contents_of(drawn) == before


def test_a_full_disk_and_then_two_commands_on_one_cache(run, drawn, empty_cache):
    flags = drawn, "--preset", "fast", *NO_WEIGHTS_FLAGS, "--out"
    full = "RLIMIT_FSIZE", 4000
    said = start("match", *flags, "a", limit=full).communicate()[1]
    assert "WILDMATCH_CACHE" in said
    assert "Traceback" not in said
    for process in [start("match", *flags, out) for out in "ab"]:
        assert not process.wait(), process.stderr.read()
    said = start("match", *flags, "c", limit=full).communicate()[1]
    assert "scores.npz cannot be written" in said
    run("match", *flags, "c")
    assert len({Path(out, "matches.csv").read_bytes() for out in "abc"}) == 1
    assert not list(Path().rglob("*.part"))


def test_a_file_that_is_open_in_excel(tmp_path, monkeypatch, caplog):
    replace, path = Path.replace, tmp_path / "t.json"
    path.write_text("open")

    def refusing(self, target):
        if target == path:
            raise PermissionError
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refusing)
    storage.write_json(path, {})
    (other,) = tmp_path.glob("t-*.json")
    assert (path.read_text(), other.read_text()) == ("open", "{}\n")
    assert other.name in caplog.text


def test_input_past_a_limit_is_refused_in_little_memory(run, empty_cache):
    with Path("huge.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    Path("long.csv").write_text("path\n" + "a\n" * (tables.MAX_ROWS + 100))
    Path("mac.csv").write_bytes(Path("long.csv").read_bytes().replace(b"\n", b"\r"))
    with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as workbook:
        workbook.writestr("xl/sharedStrings.xml", " ")
        workbook.filelist[0].file_size = tables.MAX_TABLE_BYTES + 1
    rows = (f"{n}.jpg,{n},{'query' if n % 2 else 'database'}\n" for n in range(30_000))
    Path("wide.csv").write_text("path,identity,split\n" + "".join(rows))
    cap = "RLIMIT_DATA", 600_000_000
    for name in ("huge.csv", "long.csv", "mac.csv", "bomb.xlsx", "wide.csv"):
        process = start("match", name, "--k", "all", limit=cap)
        assert "limit" in process.communicate()[1]
        assert process.returncode == 2
    with pytest.raises(wildmatch.InputError, match="at most"):
        wildmatch.ops.pack([np.broadcast_to(1.0, (10**9, 128))], [[]])


def test_the_cache_is_shown_and_pruned(run, drawn, empty_cache, on_a_laptop):
    table = read_csv(drawn / "metadata.csv")[:10]
    for mask in ("none", "centre"):
        wildmatch.match(wildmatch.load(table, root=drawn), **NO_WEIGHTS | {"mask": mask})
    (empty_cache / "weights").mkdir()
    for name in ("weights/w.pth", "weights/.a.pth.1.part", "mine.txt"):
        (empty_cache / name).touch()
    for file in empty_cache.rglob("*"):
        os.utime(file, (time.time() - 40 * 86400,) * 2)
    wildmatch.match(wildmatch.load(table, root=drawn), **NO_WEIGHTS)
    assert all(word in run("cache").out for word in ("sift", "fits", "weights", "killed"))

    def kinds():
        """A job's folder may hold several shards."""
        files = map(Path, contents_of(empty_cache))
        found = {file.parent.name if file.suffix == ".shard" else file.name for file in files}
        return sorted(name.partition("-")[0] for name in found)

    run("cache", "--prune")
    assert kinds() == ["fits", "mine.txt", "scores", "shortlist", "sift", "w.pth"]
    run("cache", "--clear")
    assert kinds() == ["mine.txt", "w.pth"]
