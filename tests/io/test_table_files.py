"""A table and its manifest."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import wildmatch
from tests.helpers import contents_of, read_csv
from wildmatch.io.manifests import read_manifest
from wildmatch.io.table_files import save_table


def save(name, out="t.csv", force=True, rejected=()):
    table = pd.DataFrame({"path": ["1.jpg"], "id": ["1.jpg"], "identity": [name]})
    save_table(table, Path(out), Path(name), {"rejected": list(rejected)}, ["source"], force)


def state():
    photos = wildmatch.load("t.csv")
    return photos.table["identity"].iloc[0], photos.root.name


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("fatal", range(3))
def test_both_change_or_neither(run, monkeypatch, fatal, is_killed):
    save("old")
    before, replace, calls = contents_of("."), Path.replace, iter(range(9))

    def failing(self, target):
        if not target.name.startswith("t."):
            return replace(self, target)
        # After a kill, nothing more is written.
        if (call := next(calls)) == fatal or (is_killed and call > fatal):
            raise KeyboardInterrupt
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", failing)
        save("new")
    assert state() == (("new", "new") if fatal == 2 else ("old", "old"))
    assert is_killed or fatal == 2 or contents_of(".") == before
    save("new", force=fatal < 2)
    assert state() == ("new", "new")
    assert b"sha256" not in Path("t.json").read_bytes()


def test_a_table_that_is_open_in_excel(run, monkeypatch):
    save("old")
    before, replace = contents_of("."), Path.replace

    def refusing(self, target):
        if target.name == "t.csv":
            raise PermissionError
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(wildmatch.InputError, match="Close it"):
        save("new")
    assert contents_of(".") == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("prepare table t.csv --out o.csv", "o.csv"),
        ("export t.csv --to mark --out o.inp", "o.inp"),
        ("export t.csv --to mark --out o.inp", "o-load.R"),
    ],
)
def test_force_keeps_what_we_did_not_write_and_nothing_else(run, command, name):
    def write(identity, *flags, status=0):
        Path("t.csv").write_text(f"path,identity,date\n1.jpg,{identity},2024-03-01\n")
        run(*command.split(), *flags, status=status)
        return sorted(file.read_text() for file in Path().glob("*-corrected-*"))

    Path(name).write_text("mine")
    assert write("a", status=2) == []
    assert write("a", "--force") == write("b", "--force") == ["mine"]
    Path(name).write_text("edited")
    assert write("c", "--force") == ["edited", "mine"]


def test_rejections_outlast_other_commands(run):
    Path("photos").mkdir()
    table = pd.DataFrame({"path": ["1", "2"], "id": ["1", "2"], "identity": "a"})
    save_table(table, Path("g.csv"), Path("photos"), {"rejected": [["3", "a"]]}, ["x"], False)
    with pytest.raises(wildmatch.InputError, match="--force"):
        save_table(table, Path("g.csv"), Path("photos"), {}, ["x"], False)
    run("prepare", "closed-split", "g.csv")
    assert read_manifest(Path("split.csv"))["rejected"] == [["3", "a"]]
    read_csv("g.csv").to_excel("g.xlsx", index=False)
    flags = "--root", ".", "--out", "g.csv", "--force"
    assert "g.json is an input" in run("prepare", "closed-split", "g.xlsx", *flags, status=2).err


def test_a_copy_finds_its_photos_unless_they_could_be_in_two_places(run):
    for name in ("a", "b"):
        Path(name).mkdir()
        Path(name, "1.jpg").touch()
    save("a")
    read_csv("t.csv").to_excel("copy.xlsx", index=False)
    shutil.copy("t.csv", "t (2).csv")
    for name in ("copy.xlsx", "t (2).csv"):
        assert wildmatch.load(name).root == Path("a").absolute()
    Path("t.csv").rename("renamed.csv")
    assert wildmatch.load("renamed.csv").root == Path("a").absolute()
    Path("t.json").unlink()
    save("a", "one.csv")
    save("b", "two.csv")
    with pytest.raises(wildmatch.InputError, match=r"could be in .* to copy\.json"):
        wildmatch.load("copy.xlsx")
