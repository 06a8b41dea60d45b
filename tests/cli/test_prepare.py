import json
import shutil
import sys
from types import SimpleNamespace
from unittest.mock import Mock, create_autospec

import kagglehub
import pandas as pd
import pytest
import requests
from kagglehub import exceptions
from kagglehub.cache import Cache
from kagglehub.handle import CompetitionHandle, DatasetHandle

import wildmatch
from tests.helpers import NO_WEIGHTS_FLAGS, read_csv
from wildmatch.io.photos import locate


def test_unseen_split_then_match_with_no_data_named(run, drawn, tmp_path):
    shutil.copytree(drawn, tmp_path, dirs_exist_ok=True)
    read_csv("metadata.csv").drop(columns="split").to_csv("metadata.csv", index=False)
    assert "current folder" in run("prepare", "unseen-split").err
    assert "split.csv" in run("match", "--k", "250", *NO_WEIGHTS_FLAGS).err
    (metrics,) = tmp_path.glob("runs/*/metrics.json")
    assert json.loads(metrics.read_bytes())["queries"] == 32
    assert json.loads(metrics.read_bytes())["top1"] > 0.9


def test_a_split_finds_its_photos_after_both_have_moved(run, drawn, tmp_path):
    shutil.copytree(drawn, tmp_path / "old/photos")
    run("prepare", "time-split", "old/photos", "--out", "old/splits/s.csv")
    (tmp_path / "old").rename(tmp_path / "new")
    assert all(locate(wildmatch.load("new/splits/s.csv")))
    assert json.loads(run("stats", "new/splits/s.csv", "--json").out) == {
        **{"gallery_images": 32, "query_images": 8, "gallery_ids": 8, "query_ids": 8},
        **{"median": 4, "max": 4, "top10_share": 1 / 8, "single_share": 0},
    }


def test_only_the_same_split_is_overwritten_without_force(run, drawn, tmp_path):
    run("prepare", "closed-split", drawn)
    before = (tmp_path / "split.csv").read_bytes()
    run("prepare", "closed-split", drawn)
    assert "--force" in run("prepare", "open-split", drawn, status=2).err
    assert "input" in run("prepare", "open-split", "split.csv", "--force", status=2).err
    assert (tmp_path / "split.csv").read_bytes() == before
    run("prepare", "open-split", drawn, "--force")
    assert json.loads((tmp_path / "split.json").read_bytes())["protocol"] == "open-split"


def test_leaks_are_reported_and_the_unseen_split_drops_them(run, tmp_path):
    for name, content in {"a": "same", "b": "same", "c": "else"}.items():
        (tmp_path / f"{name}.jpg").write_text(content)
    (tmp_path / "metadata.csv").write_text(
        "path,identity,date,encounter\na.jpg,x,2020-01-01,1\nb.jpg,x,2020-01-02,2\nc.jpg,x,2020-01-02,1\n"
        "d.jpg,x,2020-01-02,3\n"
    )
    assert "Leak" in run("prepare", "time-split", "--out", "t.csv").err
    leaks = json.loads((tmp_path / "t.json").read_bytes())["leaks"]
    assert leaks == {"file": ["b.jpg"], "encounter": ["c.jpg"]}
    assert "file is in the gallery" in run("prepare", "unseen-split").out
    assert list(read_csv("split.csv")["path"]) == ["a.jpg", "c.jpg", "d.jpg"]


def test_dates_must_be_settled_only_where_they_are_needed(run, tmp_path):
    (tmp_path / "t.csv").write_text("path,identity,date\na,x,01/02/2020\nb,x,02/01/2020\n")
    run("prepare", "closed-split", "t.csv", "--out", "closed.csv")
    assert "--day-first" in run("prepare", "time-split", "t.csv", status=2).err
    run("prepare", "time-split", "t.csv", "--day-first")
    assert list(read_csv("split.csv")["split"]) == ["query", "database"]
    run("prepare", "unseen-split", "split.csv", "--split-column", "none", "--out", "again.csv")


@pytest.fixture
def disk(tmp_path, monkeypatch):
    usage = SimpleNamespace(free=50e9)
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "kaggle"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


@pytest.fixture
def published(tmp_path):
    """One small folder that has the layout of every source."""
    folder = tmp_path / "copy"
    folder.mkdir()
    base = pd.DataFrame({"path": [f"images/{row}.jpg" for row in range(6)], "name": list("111222")})
    days = ["01", "02", "02"] * 2
    collection = pd.concat(
        base.assign(identity=f"{name}_" + base["name"], dataset=name, orientation="left")
        .assign(date=[f"2020-03-{day}" for day in days], split=["train"] * 5 + ["test"])
        .drop(columns="name")
        for name in ("NyalaData", "SalamanderID2025")
    )
    collection.to_csv(folder / "metadata.csv", index=False)
    (folder / "lynx").mkdir()
    base.rename(columns={"name": "unique_name"}).assign(
        encounter=list("877654"),
        date=["02-01-2020", "01-02-2020", "01-02-2020", "01-03-2020", "03-01-2020", "04-01-2020"],
        mask='{"size": [2, 2], "counts": "04"}',
        **{"split-time_closed": ["train", "train", "test"] * 2},
        **{"split-time_open": ["train"] * 3 + ["test"] * 3},
    ).to_csv(folder / "lynx/CzechLynxDataset-Metadata-Real.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("name", "below", "expected"),
    [
        ("Nyala", "", "qddqdd"),
        ("salamander", "", "dqqdqq"),
        ("CzechLynx", "lynx", "ddqddq"),
        ("czechlynx-unseen", "lynx", "qdq"),
        ("animalclef-2026", "", "dddddq" * 2),
    ],
)
def test_published_layouts(run, published, empty_cache, name, below, expected):
    printed = run("prepare", "download", name, "--from", published / below)
    assert "Licence:" in printed.out
    assert "not the published split" in printed.err
    found = "".join(read_csv("split.csv")["split"].str[0])
    assert sorted(found) == sorted(expected) if name == "Nyala" else found == expected
    assert run("prepare", "status").out.count("photos missing") == 1


def test_the_real_nyala_table_is_found_to_be_as_published(run, real_data, empty_cache, tmp_path):
    table = read_csv(real_data / "nyala/metadata.csv")
    table = table.assign(path=f"{real_data}/nyala/" + table["path"], dataset="NyalaData")
    table.assign(identity="NyalaData_" + table["identity"]).to_csv("metadata.csv", index=False)
    assert "are the published ones" in run("prepare", "download", "nyala", "--from", tmp_path).out
    assert run("prepare", "status").out.splitlines()[1].split()[:3] == [
        "nyala",
        "closed-split",
        "ready",
    ]


@pytest.mark.parametrize(
    ("name", "function", "handle"),
    [
        ("nyala", "dataset_download", "wildlifedatasets/wildlifereid-10k"),
        ("salamander", "competition_download", "animal-clef-2025"),
    ],
)
def test_downloads_go_through_kagglehub(
    run, published, empty_cache, disk, monkeypatch, name, function, handle
):
    fetch = create_autospec(getattr(kagglehub, function), return_value=str(published))
    monkeypatch.setattr(kagglehub, function, fetch)
    run("prepare", "download", name)
    fetch.assert_called_once_with(handle)


@pytest.mark.parametrize(
    ("name", "size", "handle"),
    [
        ("nyala", 24.8, DatasetHandle("wildlifedatasets", "wildlifereid-10k", 6)),
        ("salamander", 1.9, CompetitionHandle("animal-clef-2025")),
    ],
)
def test_a_download_needs_room_for_the_archive_and_its_content(
    run, published, empty_cache, disk, monkeypatch, name, size, handle
):
    fetch = Mock(return_value=str(published))
    for function in ("dataset_download", "competition_download"):
        monkeypatch.setattr(kagglehub, function, fetch)
    command = "prepare", "download", name, "--force"
    disk.free = 1.9e9 * size
    assert "KAGGLEHUB_CACHE" in run(*command, status=2).err
    fetch.assert_not_called()
    disk.free = 2.1e9 * size
    assert f"about {size} GB" in run(*command).err

    disk.free = 0
    Cache().mark_as_complete(handle)
    assert "GB" not in run(*command).err


def refusal(status):
    response = requests.Response()
    response.status_code = status
    return exceptions.KaggleApiHTTPError("refused", response)


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        (exceptions.UnauthenticatedError(), "KAGGLE_API_TOKEN"),
        (refusal(401), "KAGGLE_API_TOKEN"),
        (refusal(403), "animal-clef-2025/rules"),
        (requests.ConnectionError("no route"), "Check the network"),
    ],
)
def test_a_failed_download_says_what_to_do(run, disk, monkeypatch, error, cure):
    fetch = create_autospec(kagglehub.competition_download, side_effect=error)
    monkeypatch.setattr(kagglehub, "competition_download", fetch)
    assert cure in run("prepare", "download", "salamander", status=2).err


def test_a_missing_extra_and_an_unknown_name(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "kagglehub", None)
    assert "wildmatch[download] @ " in run("prepare", "download", "hyena", status=2).err
    assert "whale-shark" in run("prepare", "download", "yeti", status=2).err
